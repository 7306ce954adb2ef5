"""Timings of Borel keys, inside the server, on uniform random points. Each is the best of 5."""

import argparse
import time

from db import Connection, connect, heading, line, make


def seconds(db: Connection, sql: str, repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        db.execute(sql)
        times.append(time.perf_counter() - began)
    return min(times)


def points(rows: int, dims: int, coordinate: str = "random()") -> str:
    vector = ", ".join([coordinate] * dims)
    return f"SELECT id, ARRAY[{vector}] v FROM generate_series(1, {rows}) id"


def time_keys(db: Connection) -> None:
    """ns a row, over cardinality(v), a trivial C function on the same array."""
    shapes = [
        (2, "random()"),
        (16, "random()"),
        (16, "floor(random() * 17) / 16"),
        (128, "random()"),
    ]
    calls = {
        "`borel_reduce(v)`": "borel_reduce(v)",
        "`borel_reduce(v, 0, 1)`": "borel_reduce(v, 0, 1)",
        "`borel_reduce(v, lo[], hi[])`": "borel_reduce(v, (SELECT lo FROM m), (SELECT hi FROM m))",
        "`borel_reduce(v, quantile map)`": "borel_reduce(v, (SELECT quantiles FROM m))",
        "`borel_reduce(v, map of cells)`": "borel_reduce(v, (SELECT cells FROM m))",
        "`borel_encode(v)`": "borel_encode(v)",
    }
    columns = []
    for dims, coordinate in shapes:
        rows = 100_000
        make(db, "p", points(rows, dims, coordinate))
        make(
            db,
            "m",
            f"""SELECT array_fill(0.0::float8, '{{{dims}}}') lo, borel_fit(v) cells,
                  array_fill(1.0::float8, '{{{dims}}}') hi, borel_fit_quantiles(v) quantiles
                FROM p""",
        )
        floor = seconds(db, "SELECT count(cardinality(v)) FROM p")
        times = [seconds(db, f"SELECT count({call}) FROM p") for call in calls.values()]
        columns.append([f"{(t - floor) / rows * 1e9:,.0f}" for t in times])
    heading("Added ns a row", "2", "16", "16, on a grid", "128")
    for name, *cells in zip(calls, *columns, strict=True):
        line([name, *cells])


def time_classify(db: Connection) -> None:
    indexes = ["(key)", "(key) INCLUDE (label)"]
    heading("µs a query", *(f"B-tree on `{index}`" for index in indexes))
    make(db, "q", "SELECT random() AS key FROM generate_series(1, 20000)")
    for rows in (100_000, 10_000_000):
        columns = "borel_reduce(v, 0, 1) AS key, v[1] > v[2] AS label"
        make(db, "t", f"SELECT {columns} FROM ({points(rows, 2)}) p")
        times = []
        for index in indexes:
            db.execute(f"DROP INDEX IF EXISTS t_key; CREATE INDEX t_key ON t {index}")
            votes = "SELECT count(borel_classify('t', 'key', 'label', key)) FROM q"
            times.append(seconds(db, votes))
        line([f"{rows:,} rows", *(f"{t / 20000 * 1e6:.1f}" for t in times)])


def time_neighbors(db: Connection, rows: int) -> None:
    make(db, "p", points(rows, 3))
    make(db, "q", points(200, 3))
    heading("Map", "Fit, s", "ms a query")
    for fit in ("borel_fit_quantiles", "borel_fit"):
        fitting = seconds(db, f"SELECT {fit}(v) IS NULL FROM p")
        make(db, "m", f"SELECT {fit}(v) AS map FROM p")
        make(db, "t", "SELECT p.*, borel_reduce(v, map) AS key FROM p, m", "key")
        search = "SELECT count(*) FROM q, m, borel_neighbors('t', 'id', 'key', 'v', map, v)"
        line([f"`{fit}`", f"{fitting:.2f}", f"{seconds(db, search) / 200 * 1e3:.2f}"])
    scan = seconds(db, "SELECT id FROM t ORDER BY v <-> '{0.5,0.5,0.5}' LIMIT 10")
    line(["none: a table scan", "", f"{scan * 1e3:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["keys", "classify", "neighbors"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="for neighbors")
    options = parser.parse_args()
    db = connect()
    db.execute("SELECT setseed(0.5)")
    db.execute("SET jit = off; SET max_parallel_workers_per_gather = 0")
    db.execute("SET max_parallel_maintenance_workers = 0; SET maintenance_work_mem = '1GB'")
    if options.part == "keys":
        time_keys(db)
    elif options.part == "classify":
        time_classify(db)
    else:
        time_neighbors(db, options.rows)


if __name__ == "__main__":
    main()
