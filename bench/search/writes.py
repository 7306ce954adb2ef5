"""The parts of the benchmark that change a table."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from .datasets import QUERIES
from .parts import Bench, part
from .server import configured, value
from .tables import HNSW, KANN, Table
from .timing import Loop, Row, Search, latencies, sweep

# Inserts one writer's share of the rows, in transactions of ten.
WRITER = """
DO $$
DECLARE
    given record;
BEGIN
    SET synchronous_commit = off;
    FOR given IN SELECT id, tag, v FROM {source} WHERE id >= {first} AND id % {count} = {n} LOOP
        INSERT INTO {table} VALUES (given.id, given.tag, given.v);
        IF given.id / {count} % 10 = 0 THEN COMMIT; END IF;
    END LOOP;
END $$"""


@contextmanager
def without_fsync(b: Bench) -> Iterator[None]:
    """Any insert may wait for a flush of the WAL, which would hide the index's own delays."""
    b.db.execute("ALTER SYSTEM SET fsync = off")
    b.db.execute("SELECT pg_reload_conf()")
    try:
        yield
    finally:
        b.db.execute("ALTER SYSTEM RESET fsync")
        b.db.execute("SELECT pg_reload_conf()")


def insert(b: Bench, table: Table, first: int, rows: int) -> Row:
    """Index `first` rows, then insert `rows` more, a statement each, from a new connection.

    Two passes do the same work for the same row. Waits for the WAL's files fall on other rows each
    time, so the worst of each row's lesser time, `recurring_ms`, is the index's own. Loading the
    libraries is not timed.
    """
    source = b.table(table.system)
    source.ensure_rows(b.db)
    statement = f"INSERT INTO {table.name} VALUES (given.id, given.tag, given.v)"
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    times = []
    for _ in range(2):
        table.load(b.db, first)
        with configured(b.db, {"max_parallel_maintenance_workers": 0}):
            table.build(b.db)
        start = value(b.db, position)
        with without_fsync(b), b.server.connect() as db:
            db.execute("LOAD 'knn_borel'; LOAD 'vector'")
            times.append(Loop(db, source.name, table.detoasted, statement).run(rows, first)[0])
        wal = value(b.db, position) - start
    ms = np.array(times)
    return {
        "insert_ms": ms.mean(),
        "worst_ms": ms.max(),
        "recurring_ms": ms.min(0).max(),
        "wal_bytes": float(wal) / ms.shape[1],
    }


@part("sift", "orb")
def writes(b: Bench) -> Iterator[Row]:
    """Index 5,000 rows, insert 5,000 more, delete a tenth of all, and VACUUM."""
    for system in b.chosen(KANN, HNSW):
        table = b.table(system, "writes")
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
    row = insert(b, table, 0, len(b.data.base)) | {"mb": table.megabytes(b.db)}
    table.warm(b.db)
    searches = [Search(b.db, b.ready(KANN)), Search(b.db, table, label="kann_grown")]
    for point in sweep(searches, 0.95, QUERIES):
        yield point | (row if point["system"] == "kann_grown" else {})
    b.drop(table)


@part("sift", "retrieval")
def concurrent(b: Bench) -> Iterator[Row]:
    """Top-10 on one core, while one or two writers on the others insert half of the set."""
    source, table, half = b.table(KANN), b.table(KANN, "concurrent"), len(b.data.base) // 2
    source.ensure_rows(b.db)
    cores = sorted(os.sched_getaffinity(0))

    def write(n: int, count: int) -> None:
        with b.server.connect() as db:
            os.sched_setaffinity(db.info.backend_pid, cores[1:])
            db.execute(
                WRITER.format(source=source.name, table=table.name, first=half, n=n, count=count)
            )

    def half_full() -> Search:
        table.load(b.db, half)
        table.build(b.db)
        table.warm(b.db)
        return Search(b.db, table)

    def idle(search: Search) -> Row:
        return latencies(np.concatenate([search.loop.run(QUERIES)[0] for _ in range(5)]))

    def beside(search: Search, count: int) -> Row:
        passes = []
        with ThreadPoolExecutor(count) as pool:
            writers = [pool.submit(write, n, count) for n in range(count)]
            while not any(writer.done() for writer in writers):
                passes.append(search.loop.run(QUERIES)[0])
            for writer in writers:
                writer.result()
        return latencies(np.concatenate(passes))

    for (pid,) in b.db.execute("SELECT pid FROM pg_stat_activity"):
        os.sched_setaffinity(pid, cores[:1] if pid == b.db.info.backend_pid else cores[1:])
    # With two cores, two writers share one, and each is descheduled with its pages locked.
    yield {"system": "kann", "case": "beside one writer"} | beside(half_full(), 1)
    search = half_full()
    yield {"system": "kann", "case": "before"} | idle(search)
    yield {"system": "kann", "case": "beside writers"} | beside(search, 2)
    table.warm(b.db)
    yield {"system": "kann", "case": "after"} | idle(search)
    for (pid,) in b.db.execute("SELECT pid FROM pg_stat_activity"):
        os.sched_setaffinity(pid, cores)
    b.drop(table)
