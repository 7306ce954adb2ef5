"""One data set in one system: its table, its index, and the cost of building that."""

import contextlib
import json
import os
import struct
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .datasets import TAGS, Dataset
from .makers import Array
from .server import Connection, Server, value

OPERATORS = {
    "l2": "<->",
    "cosine": "<=>",
    "ip": "<#>",
    "l1": "<+>",
    "hamming": "<~>",
    "jaccard": "<%>",
}


@dataclass(frozen=True)
class System:
    name: str
    method: str
    knob: str
    ladder: tuple[float, ...]
    storage: str = ""
    own_types: bool = False  # float8[] and bitvec, in place of pgvector's vector and bit
    filter_columns: str = ""


EF_SEARCH = (10, 20, 40, 80, 160, 320, 640, 1000)
RECALLS = (0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
KANN = System("kann", "kann", "kann.recall", RECALLS)
KANN_OWN = System("kann_own", "kann", "kann.recall", RECALLS, own_types=True)
KANN_COLUMNS = System(
    "kann_columns",
    "kann",
    "kann.recall",
    RECALLS,
    filter_columns=", half, tenant, bucket, topic, subtopic, doc",
)
HNSW = System("hnsw", "hnsw", "hnsw.ef_search", EF_SEARCH)
HNSW_PLAIN = System("hnsw_plain", "hnsw", "hnsw.ef_search", EF_SEARCH, "STORAGE PLAIN")
IVFFLAT = System("ivfflat", "ivfflat", "ivfflat.probes", tuple(2**i for i in range(10)))


def records(*columns: Any) -> Array:
    """Rows of bytes, from byte strings that every row shares and arrays with a row each."""
    rows = len(columns[-1])
    parts = [
        np.tile(np.frombuffer(c, np.uint8), (rows, 1))
        if isinstance(c, bytes)
        else c.reshape(rows, -1).view(np.uint8)
        for c in columns
    ]
    return np.hstack(parts)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Table:
    """Columns (id, tag, v, body), where id is the row's place in the data set.

    Systems that take the same column share the table, and each has its own index on it.
    """

    def __init__(self, server: Server, data: Dataset, system: System, variant: str = "") -> None:
        self.server, self.data, self.system, self.metric = server, data, system, data.metric
        self.ours = system.method == "kann"
        if data.binary:
            self.type = "bitvec" if system.own_types else "bit"
        else:
            self.type = "float8[]" if system.own_types else "vector"
        parts = [data.name, self.type.removesuffix("[]"), "plain" * bool(system.storage), variant]
        self.name = "_".join(filter(None, parts))
        self.index = f"{self.name}_{system.method}" + "_columns" * bool(system.filter_columns)
        self.column = self.type if self.type == "float8[]" else f"{self.type}({data.dimensions})"
        # An expression that copies v out of TOAST, so that no timing includes fetching it.
        self.detoasted = (
            "v | v" if data.binary else "v[:]" if system.own_types else "subvector(v, 1, 16000)"
        )

    def encode(self, rows: Array) -> Array:
        """Each row in the column type's binary format."""
        dimensions = self.data.dimensions
        if self.data.binary:
            return records(struct.pack(">i", dimensions), rows)
        if self.type == "vector":
            return records(struct.pack(">hh", dimensions, 0), rows.astype(">f4"))
        elements = np.empty(rows.shape, [("length", ">i4"), ("value", ">f8")])
        elements["length"], elements["value"] = 8, rows
        return records(struct.pack(">5i", 1, 0, 701, dimensions, 1), elements)

    def copy(self, db: Connection, target: str, rows: Array) -> None:
        four = struct.pack(">i", 4)
        with db.cursor().copy(f"COPY {target} (id, tag, v) FROM STDIN (FORMAT binary)") as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
            for start in range(0, len(rows), 5000):
                v = self.encode(rows[start : start + 5000])
                ids = np.arange(start, start + len(v))
                head = (b"\0\3" + four, ids.astype(">i4"), four, (ids % TAGS).astype(">i4"))
                copy.write(records(*head, struct.pack(">i", v.shape[1]), v).tobytes())
            copy.write(b"\xff\xff")

    def load(self, db: Connection, rows: int | None = None) -> None:
        with db.transaction():
            db.execute(f"DROP TABLE IF EXISTS {self.name}")
            db.execute(
                f"CREATE TABLE {self.name} (id int, tag int, v {self.column} {self.system.storage},"
                " body text DEFAULT repeat(md5(random()::text), 8))"
            )
            self.copy(db, self.name, self.data.base[:rows])
        if rows != 0:
            db.execute(f"VACUUM (FREEZE, ANALYZE) {self.name}")

    def build(self, db: Connection, options: str = "") -> dict[str, float]:
        """Make the index anew. Its comment keeps the cost, for runs that reuse it."""
        if self.system is IVFFLAT:
            options = f"WITH (lists = {len(self.data.base) // 1000})"  # pgvector's advice
        opclass = f"{self.type.removesuffix('[]')}_{self.metric}_ops"
        db.execute(f"DROP INDEX IF EXISTS {self.index}")
        leader, done = db.info.backend_pid, threading.Event()
        workers: dict[int, float] = {}

        def watch_workers() -> None:
            with self.server.connect() as watcher:
                sql = "SELECT pid FROM pg_stat_activity WHERE leader_pid = %s"
                while not done.wait(0.03):
                    for (pid,) in watcher.execute(sql, [leader], prepare=True):
                        with contextlib.suppress(OSError):
                            workers[pid] = cpu_seconds(pid)

        thread = threading.Thread(target=watch_workers, daemon=True)
        thread.start()
        # Workers are granted by heap size, and toasted vectors leave the heap tiny.
        db.execute("SET min_parallel_table_scan_size = 1")
        start, cpu = time.perf_counter(), cpu_seconds(leader)
        using = f"{self.system.method} (v {opclass}{self.system.filter_columns}) {options}"
        db.execute(f"CREATE INDEX {self.index} ON {self.name} USING {using}")
        seconds = time.perf_counter() - start
        done.set()
        cost = {
            "seconds": seconds,
            "cpu_seconds": cpu_seconds(leader) - cpu + sum(workers.values()),
            "mb": self.megabytes(db),
        }
        db.execute("RESET min_parallel_table_scan_size")
        db.execute(f"COMMENT ON INDEX {self.index} IS '{json.dumps(cost)}'")
        print(f"built {self.index} in {seconds:.1f} s", file=sys.stderr)
        return cost

    def activate(self, db: Connection) -> None:
        """Hide the other systems' indexes on the vector column from the planner."""
        db.execute(
            """UPDATE pg_index SET indisvalid = NOT indisvalid
               WHERE indrelid = %s::regclass AND indisvalid <> (indexrelid = to_regclass(%s))
                 AND indkey[0] = 3""",
            [self.name, self.index],
        )

    def megabytes(self, db: Connection) -> float:
        return float(value(db, "SELECT pg_relation_size(%s)", self.index) / 2**20)

    def ensure_rows(self, db: Connection) -> None:
        """Load the table unless it is whole: dropping the extension takes bitvec columns along."""
        sql = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attname = 'v'"
        if not value(db, sql, self.name):
            self.load(db)

    def ensure_index(self, db: Connection, options: str = "") -> dict[str, float]:
        self.ensure_rows(db)
        cost = value(db, "SELECT obj_description(to_regclass(%s), 'pg_class')", self.index)
        return dict(json.loads(cost)) if cost else self.build(db, options)

    def warm(self, db: Connection) -> None:
        """Bring every page into shared buffers, and into this backend's page tables."""
        db.execute(
            """SELECT count(get_raw_page(c.oid::regclass::text, block))
               FROM pg_class c, generate_series(0, pg_relation_size(c.oid) / 8192 - 1) block,
                    (SELECT ARRAY[oid, reltoastrelid] AS heaps
                     FROM pg_class WHERE oid = %s::regclass) t
               WHERE c.oid = ANY (heaps)
                  OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ANY (heaps))""",
            [self.name],
        )
