"""The part of the benchmark that searches with few shared buffers."""

import time
from collections.abc import Iterator

from .parts import Bench, part
from .server import Connection, value
from .tables import HNSW, KANN
from .timing import Row, Search

QUERIES = 100
MODES = {"direct reads": "--debug_io_direct=data", "kernel's cache": ""}


def read_requests(db: Connection) -> int:
    db.execute("SELECT pg_stat_force_next_flush()")
    time.sleep(0.01)
    return int(value(db, "SELECT sum(reads) FROM pg_stat_io WHERE backend_type = 'client backend'"))


@part("passages")
def cold(b: Bench) -> Iterator[Row]:
    """Top-10 with shared_buffers at a tenth of the kann index, with and without debug_io_direct."""
    tables = [b.table(system) for system in b.chosen(KANN, HNSW)]
    megabytes = b.table(KANN).ensure_index(b.db)["mb"] / 10
    try:
        for mode, option in MODES.items():
            b.server.restart(f"--shared_buffers={megabytes:.0f}MB {option}")
            with b.server.connect() as db:
                for table in tables:
                    if not option:
                        table.warm(db)
                    search = Search(db, table)
                    for setting in search.ladder[2:]:
                        before = read_requests(db)
                        row = search.inside(setting, QUERIES)
                        yield row | {"case": mode, "reads": (read_requests(db) - before) / QUERIES}
                        if row["recall"] >= 0.95:
                            break
    finally:
        b.server.restart()
