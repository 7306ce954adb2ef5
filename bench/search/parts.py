"""The parts of the benchmark. Each measures one data set, and yields rows of results."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .datasets import QUERIES, TAGS, Dataset, distances
from .memory import Faiss
from .server import Connection, Server, configured
from .tables import HNSW, HNSW_PLAIN, IVFFLAT, KANN, KANN_OWN, OPERATORS, System, Table
from .timing import Loop, Row, Search, Sweepable, latencies, sweep

# The headline: embeddings of sentences, searched with those of questions.
TEXT = ("retrieval", "passages", "passages768", "passages1536")
REAL = (
    "fashion",
    "sift",
    "words",
    "orb",
    "fingerprints",
    "sentences",
    "text768",
    "text1536",
)
# Never used for tuning, so that their figures say what to expect on new data.
HELD_ASIDE = ("mpnet", "hog", "akaze")
VARIANTS = ("kann_own", "kann_avx2", "kann_no_sketch", "kann_parity")
SYSTEMS = ("kann", *VARIANTS, "hnsw", "hnsw_plain", "ivfflat", "faiss")
MAIN_SYSTEMS = ("kann", "hnsw", "ivfflat")
FILTERS = (500, 50, 5)
AVX2 = {"kann.kernel": "avx2"}


@dataclass(frozen=True)
class Bench:
    server: Server
    db: Connection
    data: Dataset
    systems: Sequence[str]
    queries: int

    def table(self, system: System, variant: str = "") -> Table:
        return Table(self.server, self.data, system, variant)

    def ready(self, system: System, variant: str = "", options: str = "") -> Table:
        table = self.table(system, variant)
        table.ensure_index(self.db, options)
        table.warm(self.db)
        return table

    def chosen(self, *systems: System) -> list[System]:
        """Those that were asked for. PLAIN changes nothing where vectors are stored inline."""
        toasted = not self.data.binary and self.data.dimensions > 500
        return [s for s in systems if s.name in self.systems and (toasted or s is not HNSW_PLAIN)]

    def metrics(self) -> Sequence[str]:
        return ("hamming", "jaccard") if self.data.binary else ("l2", "cosine", "ip", "l1")

    def drop(self, table: Table) -> None:
        self.db.execute(f"DROP TABLE {table.name}")


Part = Callable[[Bench], Iterator[Row]]
PARTS: dict[str, tuple[Part, Sequence[str]]] = {}


def part(*sets: str) -> Callable[[Part], Part]:
    """Register a part, with the sets that it runs on by default."""

    def register(function: Part) -> Part:
        PARTS[function.__name__] = function, sets
        return function

    return register


def case(name: str, rows: Iterator[Row]) -> Iterator[Row]:
    return (row | {"case": name} for row in rows)


@part(*TEXT, *REAL, *HELD_ASIDE)
def prepare(b: Bench) -> Iterator[Row]:
    """Make what later runs reuse: the data, the peers' indexes, the true neighbours of filters."""
    for system in b.chosen(HNSW, HNSW_PLAIN, IVFFLAT):
        b.table(system).ensure_index(b.db)
    if "faiss" in b.systems:
        Faiss(b.data)
    for tags in FILTERS:
        b.data.exact(b.data.metric, tags, 10)
    return iter([])


@part(*TEXT, *REAL, *HELD_ASIDE)
def build(b: Bench) -> Iterator[Row]:
    """Build time and size. kann is always rebuilt; the peers only if missing."""
    for system in b.chosen(KANN, HNSW, IVFFLAT):
        table = b.table(system)
        table.ensure_rows(b.db)
        if table.ours:
            table.warm(b.db)
        yield {"system": system.name} | (table.build if table.ours else table.ensure_index)(b.db)


@part(*TEXT, *REAL, *HELD_ASIDE)
def headline(b: Bench) -> Iterator[Row]:
    """Top-10 inside the server, every system, up to recall 0.99."""
    tables = [b.ready(system) for system in b.chosen(KANN, KANN_OWN, HNSW, HNSW_PLAIN, IVFFLAT)]
    searches: list[Sweepable] = [Search(b.db, table) for table in tables]
    if "kann_avx2" in b.systems:
        searches.append(Search(b.db, b.ready(KANN), label="kann_avx2", settings=AVX2))
    for variant, bits in ("no_sketch", 0), ("parity", 512):
        if f"kann_{variant}" in b.systems and b.data.name == "fingerprints":
            table = b.ready(KANN, variant, f"WITH (sketch_bits = {bits})")
            searches.append(Search(b.db, table, label=f"kann_{variant}"))
    if "faiss" in b.systems:
        searches.append(Faiss(b.data))
    return sweep(searches, 0.99, b.queries)


@part(*TEXT, *REAL, *HELD_ASIDE)
def k(b: Bench) -> Iterator[Row]:
    """The 100 nearest."""
    searches = [Search(b.db, b.ready(system), k=100) for system in b.chosen(KANN, HNSW)]
    if "kann_avx2" in b.systems:
        searches.append(Search(b.db, b.ready(KANN), k=100, label="kann_avx2", settings=AVX2))
    return case("k = 100", sweep(searches, 0.95, b.queries // 3))


@part(*TEXT, *REAL, *HELD_ASIDE)
def floor(b: Bench) -> Iterator[Row]:
    """What any index must pay: fetching the k nearest rows by TID, and their distances."""
    table = b.ready(KANN)
    distance = f"v {OPERATORS[table.metric]} given.v"
    queries = Search(b.db, table).source
    for count in 10, 100:
        b.db.execute(
            f"""CREATE TEMP TABLE known_{count} AS SELECT id, v,
                    ARRAY(SELECT ctid FROM {table.name} ORDER BY {distance} LIMIT {count}) AS tag
                FROM {queries} given WHERE id < {b.queries} ORDER BY id"""
        )
        statement = (
            f"RETURN QUERY SELECT id, {distance} AS d, body FROM {table.name}"
            " WHERE ctid = ANY (given.tag) ORDER BY d"
        )
        loop = Loop(b.db, f"known_{count}", table.detoasted, statement)
        yield {"system": "floor", "case": f"k = {count}"} | latencies(loop.run(b.queries)[0])


@part(*TEXT, *REAL)
def client(b: Bench) -> Iterator[Row]:
    """Top-10 from one and two clients, prepared and not, at the settings around recall 0.95."""
    searches = [Search(b.db, b.ready(system)) for system in b.chosen(KANN, HNSW)]
    points = []
    with b.server.connect() as second:
        for search in searches:
            search.table.warm(second)
            search.default = None
            points += [(search, row) for row in list(sweep([search], 0.95, 200))[-2:]]
        for clients, prepared in itertools.product([[b.db], [b.db, second]], [True, False]):
            name = f"{'prepared' if prepared else 'unprepared'}, {len(clients)} at a time"
            for search, row in points:
                timed = search.from_clients(clients, prepared, row["setting"], 200)
                yield row | timed | {"case": name}


@part(*TEXT, *REAL)
def exact(b: Bench) -> Iterator[Row]:
    """Exact top-10 against pgvector's table scan."""
    ours = Search(b.db, b.ready(KANN), settings={"kann.recall": 1}).inside(None, 50)
    if ours["recall"] < 1:
        raise RuntimeError(f"exact search has recall {ours['recall']}")
    yield ours
    yield Search(b.db, b.ready(HNSW), label="pgvector_scan", indexed=False).inside(None, 5)


@part("hashes")
def radius(b: Bench) -> Iterator[Row]:
    """Every row within 8 bits, against our table scan and pgvector's."""
    ours, peer = b.ready(KANN), b.table(HNSW)
    peer.ensure_rows(b.db)
    peer.warm(b.db)
    for table, label in (ours, "kann"), (ours, "kann_scan"), (peer, "pgvector_scan"):
        search = Search(b.db, table, radius=8, label=label, indexed=label == "kann")
        row, found = search.run(None, 300 if search.indexed else 10)
        for ids, query in zip(found[:100], b.data.queries, strict=False):
            inside = np.flatnonzero(distances("hamming", b.data.base, query) <= 8)
            if sorted(ids) != inside.tolist():
                raise RuntimeError(f"{label} found {len(ids)} rows of {len(inside)}")
        yield row


@part("fashion", "sift", "words", "orb")
def tiny(b: Bench) -> Iterator[Row]:
    """A table of 1,000 rows, without the index and with it."""
    table = b.table(KANN, "tiny")
    table.load(b.db, 1000)
    b.db.execute("LOAD 'knn_borel'")
    yield Search(b.db, table, label="kann_scan", indexed=None).run(None, 200)[0]
    table.build(b.db)
    yield Search(b.db, table, indexed=None).run(None, 200)[0]
    b.drop(table)


@part("fashion", "sift", "words", "orb")
def first(b: Bench) -> Iterator[Row]:
    """A new connection's first query, and its next ones."""
    for system in b.chosen(KANN, HNSW):
        search = Search(b.db, b.ready(system))
        trials = []
        for trial in range(9):
            with b.server.connect() as db:
                spans = search.send(db, False, b.data.queries[trial * 20 :][:20])
                trials.append(spans[:, 1] - spans[:, 0])
                search.assert_client_plan(db)
        ms = np.array(trials)
        yield {"system": system.name, "first_ms": np.median(ms[:, 0]), "ms": np.median(ms[:, 1:])}


@part("dct1m", "dct10m", "orb1m", "orb10m")
def scaling(b: Bench) -> Iterator[Row]:
    """Build and search with maintenance_work_mem at 256 MB."""
    table = b.table(KANN)
    table.ensure_rows(b.db)
    table.warm(b.db)
    with configured(b.db, {"maintenance_work_mem": "256MB"}):
        cost = table.build(b.db)
    return (row | cost for row in sweep([Search(b.db, b.ready(KANN))], 0.95, QUERIES))


@part(*REAL, "retrieval", "gaussian")
def grid(b: Bench) -> Iterator[Row]:
    """Recall against kann.recall, for every metric, filter and k. It needs no quiet machine."""
    table = b.table(KANN, "grid")
    table.load(b.db)
    queries = {1: 300, 10: 100, 100: 30, 1000: 10}
    for metric in b.metrics():
        table.metric = metric
        table.build(b.db)
        for tags, count in itertools.product((TAGS, *FILTERS), queries):
            search = Search(b.db, table, k=count, tags=tags, indexed=None)
            for setting in 0.9, 0.98, 0.995:
                shape = {"metric": metric, "share": tags / TAGS, "k": count}
                yield search.inside(setting, queries[count]) | shape
    b.drop(table)
