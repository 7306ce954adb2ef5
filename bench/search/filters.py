"""The part of the benchmark that times filtered searches."""

from collections.abc import Iterator

import numpy as np

from .parts import Bench, part
from .server import value
from .tables import HNSW, KANN, KANN_COLUMNS, OPERATORS, Table
from .timing import ITERATIVE, Row, Search

QUERIES = 100

# The role, if any, and what follows the table's name. `given.id` numbers the query.
FILTERS = {
    "none": ("", ""),
    "equality, 50%": ("", "WHERE half = given.id % 2"),
    "range, 5%": ("", "WHERE bucket BETWEEN given.id * 9 AND given.id * 9 + 499"),
    "list, 2%": ("", "WHERE tenant = ANY (ARRAY[given.id % 50, 50 + given.id % 50, 100, 150])"),
    "equality, 0.5%": ("", "WHERE tenant = given.id % 200"),
    "equality, 0.01%": ("", "WHERE bucket = given.id"),
    "topic, 7%": ("", "WHERE topic = given.id % 14"),
    "topic, 0.5%": ("", "WHERE subtopic = given.id % 200"),
    "jsonb, 1%": ("", "WHERE meta @> jsonb_build_object('source', given.id % 100)"),
    "join, 0.3%": ("", "JOIN grants USING (doc) WHERE person = given.id % 300"),
    "policy, 0.5%": ("by_tenant", ""),
    "policy with EXISTS, 0.3%": ("by_grant", ""),
}

SCHEMA = """
ALTER TABLE {t} ADD half int, ADD tenant int, ADD bucket int, ADD topic int, ADD subtopic int,
    ADD doc int, ADD meta jsonb;
UPDATE {t} SET half = id % 2, tenant = id % 200, bucket = id % 10000, doc = id / 10,
    topic = l.topic, subtopic = l.subtopic, meta = jsonb_build_object('source', id / 7 % 100)
FROM topics l WHERE l.n = id + 1;
CREATE INDEX ON {t} (half);
CREATE INDEX ON {t} (tenant);
CREATE INDEX ON {t} (bucket);
CREATE INDEX ON {t} (topic);
CREATE INDEX ON {t} (subtopic);
CREATE INDEX ON {t} (doc);
CREATE INDEX ON {t} USING gin (meta jsonb_path_ops);
CREATE TABLE grants AS SELECT DISTINCT abs(hashint4(doc)) % 300 AS person, doc FROM {t};
ALTER TABLE grants ADD PRIMARY KEY (person, doc);
CREATE ROLE by_tenant;
CREATE ROLE by_grant;
GRANT SELECT ON {t}, grants TO by_tenant, by_grant;
ALTER TABLE {t} ENABLE ROW LEVEL SECURITY;
CREATE POLICY tenant ON {t} TO by_tenant USING (tenant = current_setting('bench.n')::int % 200);
CREATE POLICY granted ON {t} TO by_grant USING (EXISTS (
    SELECT FROM grants g WHERE g.doc = {t}.doc AND person = current_setting('bench.n')::int % 300))
"""


def make_table(b: Bench, table: Table) -> None:
    """A row's topic is the nearest of the first 14 rows, and its subtopic of the first 200."""
    table.load(b.db)
    similarity = b.data.base @ b.data.base[:200].T
    b.db.execute(
        "CREATE TEMP TABLE topics AS"
        " SELECT * FROM unnest(%s::int[], %s::int[]) WITH ORDINALITY l (topic, subtopic, n)",
        [similarity[:, :count].argmax(1).tolist() for count in (14, 200)],
    )
    b.db.execute(SCHEMA.format(t=table.name))
    b.db.execute(f"VACUUM FULL {table.name}")
    b.db.execute(f"VACUUM (FREEZE, ANALYZE) {table.name}, grants")


def climb(search: Search, truth: list[list[int]], give_up_ms: float) -> Iterator[Row]:
    """Steps up the ladder to recall 0.95, or until the exact plan is the faster."""
    for setting in search.ladder:
        row, found = search.run(setting, 4)
        if row["ms"] < 3 * give_up_ms:
            row, found = min(
                (search.run(setting, QUERIES) for _ in range(3)), key=lambda r: r[0]["ms"]
            )
        shares = [len({*f} & {*t}) / len(t) for f, t in zip(found, truth, strict=False) if t]
        yield row | {"recall": np.mean(shares)}
        if np.mean(shares) >= 0.95 or row["ms"] > give_up_ms:
            return


@part("retrieval")
def filtered(b: Bench) -> Iterator[Row]:
    """Top-10 under filters, against iterative scans and the plan without a vector index."""
    if not value(b.db, "SELECT to_regclass('grants')"):
        make_table(b, b.table(KANN, "filters"))
    tables = [b.ready(system, "filters") for system in (KANN, KANN_COLUMNS, HNSW)]
    unindexed = b.table(KANN, "filters")
    unindexed.index = "grants_pkey"
    for name, (role, rest) in FILTERS.items():
        sql = (
            f"SELECT id, v {OPERATORS[b.data.metric]} $1 AS distance, body"
            f" FROM {unindexed.name} {rest} ORDER BY distance LIMIT 10"
        )
        settings = {"role": role or "none"}
        exact = Search(b.db, unindexed, sql=sql, label="no_index", settings=settings, indexed=None)
        row, truth = exact.run(None, QUERIES)
        if row["ms"] < 5:
            row = min((exact.run(None, QUERIES)[0] for _ in range(3)), key=lambda r: r["ms"])
        yield row | {"recall": 1, "case": name}
        for table in tables:
            forced = {} if table.ours else ITERATIVE | {"enable_sort": "off"}
            search = Search(b.db, table, sql=sql, settings=settings | forced, indexed=None)
            for point in climb(search, truth, np.inf if table.ours else row["ms"]):
                yield point | {"case": name}
