"""The parts of the benchmark that change a table."""

import time
from collections.abc import Iterator

from .datasets import QUERIES
from .parts import Bench, part
from .server import value
from .tables import HNSW, KANN, Table
from .timing import Loop, Row, Search, sweep


def insert(b: Bench, table: Table, first: int, rows: int) -> Row:
    """Insert rows of the data set one statement at a time, in one transaction."""
    source = b.table(table.system)
    source.ensure_rows(b.db)
    statement = f"INSERT INTO {table.name} VALUES (given.id, given.tag, given.v)"
    loop = Loop(b.db, source.name, table.detoasted, statement)
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    start = value(b.db, position)
    ms, _ = loop.run(rows, first)
    wal = value(b.db, position) - start
    return {"insert_ms": ms.mean(), "worst_ms": ms.max(), "wal_bytes": float(wal) / len(ms)}


@part("sift", "orb")
def writes(b: Bench) -> Iterator[Row]:
    """Index 5,000 rows, insert 5,000 more, delete a tenth of all, and VACUUM."""
    for system in b.chosen(KANN, HNSW):
        table = b.table(system, "writes")
        table.load(b.db, 5000)
        table.build(b.db)
        row = insert(b, table, 5000, 5000)
        b.db.execute(f"DELETE FROM {table.name} WHERE id % 10 = 0")
        start = time.perf_counter()
        b.db.execute(f"VACUUM (INDEX_CLEANUP ON) {table.name}")
        yield row | {"system": system.name, "vacuum_ms": (time.perf_counter() - start) * 1000}
        b.drop(table)


@part("fashion", "sift", "fingerprints")
def grown(b: Bench) -> Iterator[Row]:
    """An index grown from empty by inserts, with no VACUUM or ANALYZE, against a fresh one."""
    table = b.table(KANN, "grown")
    table.load(b.db, 0)
    table.build(b.db)
    row = insert(b, table, 0, len(b.data.base)) | {"mb": table.megabytes(b.db)}
    table.warm(b.db)
    searches = [Search(b.db, b.ready(KANN)), Search(b.db, table, label="kann_grown")]
    for point in sweep(searches, 0.95, QUERIES):
        yield point | (row if point["system"] == "kann_grown" else {})
    b.drop(table)
