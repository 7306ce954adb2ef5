"""The part of the benchmark that times query shapes against the plain query."""

from collections.abc import Iterator

import numpy as np

from .parts import Bench, part
from .tables import KANN, OPERATORS
from .timing import Row, Search

# Each asks for ten rows of (id, distance, body) from table {t}, whose distance is {d}.
# {r} is half of the usual distance to the tenth nearest row, so that few queries get ten.
SHAPES = {
    "plain": "SELECT id, {d} AS d, body FROM {t} ORDER BY d LIMIT 10",
    "score": "SELECT id, 1 - {d} AS s, body FROM {t} ORDER BY s DESC LIMIT 10",
    "threshold": "SELECT id, {d} AS d, body FROM {t} WHERE 1 - {d} > -1000 ORDER BY d LIMIT 10",
    "tight threshold": "SELECT id, {d} AS d, body FROM {t} WHERE {d} < {r} ORDER BY d LIMIT 10",
    "function": "SELECT id, {f} AS d, body FROM {t} ORDER BY d LIMIT 10",
    "tie-break": "SELECT id, {d} AS d, body FROM {t} ORDER BY d, id LIMIT 10",
    "outer limit": "SELECT * FROM (SELECT id, {d} AS d, body FROM {t} ORDER BY d) s LIMIT 10",
    "rank": "SELECT id, rank() OVER (ORDER BY {d})::float8, body FROM {t} ORDER BY {d} LIMIT 10",
    "row_number filter": "SELECT id, d, body FROM (SELECT id, {d} AS d, body,"
    " row_number() OVER (ORDER BY {d}) AS n FROM {t}) s WHERE n <= 10",
    "DISTINCT and join": "SELECT DISTINCT id, {d} AS d, body FROM {t} JOIN labels USING (id)"
    " ORDER BY d LIMIT 10",
    "groups": "SELECT id / 4, min({d}) AS d, ''::text FROM {t} GROUP BY 1 ORDER BY d LIMIT 10",
}


@part("retrieval", "sift", "orb")
def shapes(b: Bench) -> Iterator[Row]:
    """Each query shape at the default recall: the best of five turns."""
    table = b.ready(KANN)
    b.db.execute(f"CREATE TEMP TABLE labels AS SELECT id, tag FROM {table.name}")
    b.db.execute("ALTER TABLE labels ADD PRIMARY KEY (id); ANALYZE labels")
    names = {
        "t": table.name,
        "d": f"(v {OPERATORS[table.metric]} $1)",
        "r": np.median(b.data.truth[:, 9]) / 2,
        "f": f"{table.metric}_distance(v, $1)",
    }
    searches = [Search(b.db, table, sql=s.format(**names), label=n) for n, s in SHAPES.items()]
    turns = [[search.run(None, b.queries)[0] for search in searches] for _ in range(5)]
    for rows in zip(*turns, strict=True):
        yield min(rows, key=lambda row: float(row["ms"]))
