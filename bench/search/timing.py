"""Time queries, inside the server or from clients, and sweep each system's knob."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np
from psycopg import pq

from .datasets import TAGS
from .makers import Array
from .server import Connection, configured, value
from .tables import IVFFLAT, OPERATORS, Table

Row = dict[str, Any]

# Only the peer is pushed toward its index; kann has to be chosen by the planner.
PEER_SETTINGS = {"enable_seqscan": "off", "jit": "off"}
TABLE_SCAN = {
    "enable_seqscan": "on",
    "enable_indexscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}
ITERATIVE = {
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.max_scan_tuples": 1_000_000,
    "hnsw.scan_mem_multiplier": 100,
    "ivfflat.iterative_scan": "relaxed_order",
}

# Each statement's ids are followed by -1 - its microseconds. The vector is a field of a record:
# PL/pgSQL would expand an array variable, and every use would flatten it again.
LOOP = """
CREATE FUNCTION pg_temp.{name}(first int, count int)
RETURNS TABLE (id int, distance float8, body text) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    given record;
    started timestamptz;
BEGIN
    FOR given IN SELECT id, tag, {detoasted} AS v FROM {source}
                 WHERE id >= first AND id < first + count LOOP
        PERFORM set_config('bench.n', given.id::text, false);
        started := clock_timestamp();
        {statement};
        id := -1 - date_part('epoch', clock_timestamp() - started) * 1e6;
        RETURN NEXT;
    END LOOP;
END $$"""
loop_names = (f"loop_{n}" for n in itertools.count())


class Loop:
    """Runs a statement inside the server for rows of `source`, which it sees as `given`."""

    def __init__(self, db: Connection, source: str, detoasted: str, statement: str) -> None:
        self.db, self.name = db, next(loop_names)
        db.execute(
            LOOP.format(name=self.name, source=source, detoasted=detoasted, statement=statement)
        )

    def run(self, count: int, first: int = 0) -> tuple[Array, list[list[int]]]:
        """Each statement's milliseconds and ids."""
        call = f"pg_temp.{self.name}({first}, {count})"
        output = np.array(value(self.db, f"SELECT ARRAY(SELECT id FROM {call})"))
        ends = np.flatnonzero(output < 0)
        found = [part[:-1].tolist() for part in np.split(output, ends + 1)[:-1]]
        return (-1 - output[ends]) / 1000, found


def latencies(ms: Array) -> Row:
    p50, p99 = np.percentile(ms, [50, 99])
    return {"queries": len(ms), "ms": ms.mean(), "p50": p50, "p99": p99}


class Sweepable(Protocol):
    default: float | None
    ladder: Sequence[float]

    def inside(self, setting: float, queries: int) -> Row: ...


class Search:
    """One query shape on one table: the k nearest among tags under `tags`, or a radius."""

    def __init__(
        self,
        db: Connection,
        table: Table,
        *,
        k: int = 10,
        tags: int = TAGS,
        radius: float | None = None,
        sql: str = "",
        label: str = "",
        settings: Mapping[str, object] | None = None,
        indexed: bool | None = True,
    ) -> None:
        """`indexed` says whether every query must use the index, none may, or either will do.

        `sql` replaces the query. In it, $1 is the vector and `given.id` the query's number.
        """
        self.db, self.table, self.k, self.tags, self.indexed = db, table, k, tags, indexed
        self.label = label or table.system.name
        self.settings: dict[str, object] = {}
        if not table.ours:
            self.settings |= PEER_SETTINGS | (ITERATIVE if tags < TAGS else {})
        self.settings |= (TABLE_SCAN if indexed is False else {}) | dict(settings or {})

        distance = f"v {OPERATORS[table.metric]} $1"
        where = f"WHERE tag < {tags} " if tags < TAGS else ""
        self.sql = sql or f"SELECT id, {distance} AS distance, body FROM {table.name} " + (
            f"{where}ORDER BY distance LIMIT {k}"
            if radius is None
            else f"WHERE {distance} <= {radius}"
        )
        self.client_sql = self.sql.replace("$1", f"$1::{table.column}").encode()

        self.source = source = f"queries_{table.data.name}_{table.type.removesuffix('[]')}"
        if not value(db, "SELECT to_regclass(%s)", source):
            db.execute(
                f"CREATE TEMP TABLE {source} (id int, tag int, v {table.column} STORAGE EXTERNAL)"
            )
            table.copy(db, source, table.data.queries)
            db.execute(f"GRANT SELECT ON {source} TO PUBLIC")
        statement = "RETURN QUERY " + self.sql.replace("$1", "given.v")
        self.loop = Loop(db, f"(SELECT * FROM {source} ORDER BY id) s", table.detoasted, statement)
        table.activate(db)
        # PostgreSQL plans a statement's first five executions one by one.
        with configured(db, self.settings):
            self.loop.run(1 if indexed is False else 6, first=len(table.data.queries) - 6)

        default = float(value(db, "SELECT current_setting(%s)", table.system.knob))
        self.default: float | None = default
        self.ladder: Sequence[float] = sorted({*table.system.ladder, default})
        if table.system.method == "hnsw":
            # Without iterative scans, HNSW returns at most ef_search rows.
            self.ladder = sorted({max(k if tags == TAGS else 1, ef) for ef in (4, *self.ladder)})

    def knob(self, setting: float | None) -> dict[str, object]:
        return self.settings | ({} if setting is None else {self.table.system.knob: f"{setting:g}"})

    def run(self, setting: float | None, queries: int) -> tuple[Row, list[list[int]]]:
        """Time queries inside the server. The index's scan counter tells which plan ran."""
        scans = "SELECT coalesce(pg_stat_get_xact_numscans(to_regclass(%s)), 0)"
        self.table.activate(self.db)
        with configured(self.db, self.knob(setting)), self.db.transaction():
            before = value(self.db, scans, self.table.index)
            ms, found = self.loop.run(queries)
            used = value(self.db, scans, self.table.index) - before >= len(ms)
        if self.indexed not in (None, used):
            raise RuntimeError(
                f"{self.table.index} was {'' if used else 'not '}used by: {self.sql}"
            )
        return {"system": self.label, "setting": setting, "indexed": used} | latencies(ms), found

    def recall(self, found: list[list[int]]) -> Row:
        data, metric = self.table.data, self.table.metric
        shares = data.recalls(found, metric, data.exact(metric, self.tags, self.k))
        return {"recall": shares.mean(), "recall_error": shares.std() / len(shares) ** 0.5}

    def inside(self, setting: float | None, queries: int) -> Row:
        if self.table.system is IVFFLAT:
            queries = max(queries // 5, 20)  # It is too slow for more.
        row, found = self.run(setting, queries)
        return row | self.recall(found)

    def send(self, db: Connection, prepared: bool, queries: Array) -> Array:
        """Send queries through libpq with a binary parameter. When each began and ended, in ms."""
        if prepared:
            db.pgconn.prepare(b"", self.client_sql)
        spans = []
        for query in self.table.encode(queries):
            parameters = [query.tobytes()]
            start = time.perf_counter()
            if prepared:
                result = db.pgconn.exec_prepared(b"", parameters, [1])
            else:
                result = db.pgconn.exec_params(self.client_sql, parameters, None, [1])
            spans.append((start, time.perf_counter()))
            if result.status != pq.ExecStatus.TUPLES_OK:
                raise RuntimeError(result.error_message.decode())
        return np.asarray(np.multiply(spans, 1000))

    def assert_client_plan(self, db: Connection) -> None:
        query = self.table.encode(self.table.data.queries[:1]).tobytes()
        plan = db.pgconn.exec_params(b"EXPLAIN " + self.client_sql, [query], None, [1])
        if self.table.index not in str([plan.get_value(n, 0) for n in range(plan.ntuples)]):
            raise RuntimeError(f"{self.table.index} is not in the plan of: {self.sql}")

    def from_clients(
        self, clients: Sequence[Connection], prepared: bool, setting: float, queries: int
    ) -> Row:
        """Each client starts elsewhere in the queries; `ms` is 1 / their joint throughput."""
        self.table.activate(self.db)
        with ExitStack() as stack, ThreadPoolExecutor(len(clients)) as pool:
            for db in clients:
                stack.enter_context(configured(db, self.knob(setting)))
                self.assert_client_plan(db)
            rows = self.table.data.queries[:queries]
            turns = [np.roll(rows, n * queries // len(clients), 0) for n in range(len(clients))]
            spans = list(pool.map(self.send, clients, [prepared] * len(clients), turns))
        row = latencies(np.concatenate([span[:, 1] - span[:, 0] for span in spans]))
        return row | {"ms": 1 / sum(len(span) / (span[-1, 1] - span[0, 0]) for span in spans)}


def sweep(searches: Sequence[Sweepable], goal: float, queries: int) -> Iterator[Row]:
    """Take turns up the ladders, until each system has reached the goal and its default."""
    active = list(searches)
    for rung in itertools.count():
        active = [search for search in active if rung < len(search.ladder)]
        if not active:
            return
        for search in list(active):
            setting = search.ladder[rung]
            row = search.inside(setting, queries)
            yield row | {"default": setting == search.default}
            if row["recall"] >= goal and setting >= (search.default or 0):
                active.remove(search)
