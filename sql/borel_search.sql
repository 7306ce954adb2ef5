-- Box ranges, neighbours and classification through a B-tree.
\pset format unaligned
\pset null NULL

CREATE SCHEMA borel_search;
SET search_path = borel_search, public;

CREATE TABLE raw AS
SELECT id, ARRAY(SELECT (hashint4(id * 3 + i) & 1023) ^ i / 1024 ^ (i - 1)
                 FROM generate_series(1, 3) i) AS v
FROM generate_series(1, 20000) id;
CREATE TABLE maps AS SELECT borel_fit(v) AS cells, borel_fit_quantiles(v) AS quantiles FROM raw;
CREATE TABLE points AS
SELECT id, v, v[1] > 512 AS label, borel_reduce(v, 0, 1024) AS key,
    borel_reduce(v, quantiles) AS rank_key, borel_reduce(v, cells) AS cell_key
FROM raw, maps;
CREATE INDEX by_key ON points (key);
CREATE INDEX by_rank ON points (rank_key);
CREATE INDEX by_cell ON points (cell_key);
VACUUM ANALYZE points;

-- A quadrant is one range; a half across the second coordinate is two; a point is one key.
SELECT * FROM borel_ranges('{2,0}', '{4,1.99999999}', 0, 4);
SELECT * FROM borel_ranges('{0,2}', '{4,4}', '{0,0}', '{4,4}');
SELECT * FROM borel_ranges('{0,2}', '{4,4}', ARRAY[0, 0], ARRAY[4, 4], max_ranges => 1);
SELECT * FROM borel_ranges('{1,2}', '{1,2}', 0, 4);
-- A NULL or infinite bound is no bound: the right half is one range.
SELECT * FROM borel_ranges('{2,NULL}', '{Infinity,NULL}', 0, 4);
SELECT * FROM borel_ranges('[2, -inf]', '[null, 4]', '[0 0]', '[4 4]');

-- Boxes with rows on their corners, some reaching past the bounds: no row is missed or repeated.
CREATE TABLE boxes AS
SELECT id, v AS lo, ARRAY(SELECT x + id * 10 FROM unnest(v) x) AS hi FROM raw WHERE id <= 20;
CREATE FUNCTION inside(v float8[], lo float8[], hi float8[]) RETURNS bool
RETURN v[1] BETWEEN lo[1] AND hi[1] AND v[2] BETWEEN lo[2] AND hi[2] AND v[3] BETWEEN lo[3] AND hi[3];
SELECT count(*) AS wanted FROM boxes, points WHERE inside(v, lo, hi);
SELECT count(*) FILTER (WHERE inside(v, lo, hi)) AS found,
    count(*) <= 2 * count(*) FILTER (WHERE inside(v, lo, hi)) AS tight
FROM boxes, LATERAL (SELECT v FROM borel_ranges(lo, hi, 0, 1024) JOIN points
                     ON key BETWEEN key_lo AND key_hi OFFSET 0) s;
SELECT count(*) AS found
FROM boxes, maps, LATERAL (SELECT v FROM borel_ranges(lo, hi, quantiles, 5) JOIN points
                           ON rank_key BETWEEN key_lo AND key_hi OFFSET 0) s
WHERE inside(v, lo, hi);

EXPLAIN (COSTS OFF) SELECT id FROM borel_ranges('{1,1,1}', '{50,50,50}', 0, 1024)
JOIN points ON key BETWEEN key_lo AND key_hi;
EXPLAIN (COSTS OFF) SELECT id FROM borel_ranges('{1,1,1}', '{50,50,50}', 0, 1024),
    LATERAL (SELECT * FROM points WHERE key BETWEEN key_lo AND key_hi OFFSET 0) r;

-- A row lies in the first range of its own vector, and in one range only.
SELECT count(*) FROM maps, points, borel_ranges(cells, v, 1) own, borel_ranges(cells, v) near
WHERE id <= 200 AND cell_key BETWEEN own.key_lo AND own.key_hi
    AND cell_key BETWEEN near.key_lo AND near.key_hi;
SELECT count(*), min(key_lo), max(key_hi) > 0.999999 FROM maps, borel_ranges(cells, '{1,1,1}', 99999);

-- Against exact search. Under quantiles the search is exact itself.
CREATE TABLE queries AS SELECT id, ARRAY[v[1] + 0.3, v[2] + 0.7, v[3]] AS q FROM raw WHERE id <= 20;
CREATE TABLE exact AS
SELECT queries.id AS query, n.* FROM queries,
    LATERAL (SELECT id::text, v <-> q AS distance FROM points ORDER BY 2 LIMIT 10) n;
BEGIN;
CREATE VIEW scans AS
SELECT pg_stat_get_xact_numscans('points'::regclass) AS whole_table,
    pg_stat_get_xact_numscans('by_key'::regclass) AS by_key,
    pg_stat_get_xact_numscans('by_rank'::regclass) AS by_rank,
    pg_stat_get_xact_numscans('by_cell'::regclass) AS by_cell;
CREATE TABLE earlier AS TABLE scans;
SELECT count(*), count(exact.id) >= 196 AS recalled
FROM maps CROSS JOIN queries CROSS JOIN borel_neighbors('points', 'id', 'cell_key', 'v', cells, q) n
LEFT JOIN exact ON (query, exact.id, exact.distance) = (queries.id, n.id, n.distance);
SELECT count(*), count(exact.id) AS recalled
FROM maps CROSS JOIN queries CROSS JOIN borel_neighbors('points', 'id', 'rank_key', 'v', quantiles, q) n
LEFT JOIN exact ON (query, exact.id, exact.distance) = (queries.id, n.id, n.distance);
SELECT count(borel_classify('points', 'key', 'label', borel_reduce(q, 0, 1024))) FROM queries;
-- All of that went through the indexes, and each vote took two scans.
SELECT s.whole_table - e.whole_table AS whole_table, s.by_key - e.by_key AS by_key,
    s.by_rank > e.by_rank AS by_rank, s.by_cell > e.by_cell AS by_cell
FROM scans s, earlier e;
COMMIT;

SELECT ARRAY(SELECT distance FROM borel_neighbors('points', 'id', 'cell_key', 'v', cells, '{9,9,9}', 5,
                                                  metric => ' Map '))
     = ARRAY(SELECT borel_transform(v, cells) <-> (SELECT borel_transform('{9,9,9}', cells))
             FROM points ORDER BY 1 LIMIT 5) AS by_the_maps_metric
FROM maps;

-- k rows come back whenever there are k, however few and far; NULLs are passed over.
CREATE VIEW few AS
SELECT id, CASE WHEN id > 1 THEN v::real[] END AS v, cell_key, rank_key FROM points WHERE id <= 8;
SELECT k, (SELECT count(*) FROM borel_neighbors('few', 'id', 'cell_key', 'v', cells, '{0,0,0}', k, 1)),
    (SELECT count(*) FROM borel_neighbors('few', 'id', 'rank_key', 'v', quantiles, '{1e300,0,0}', k))
FROM maps, unnest('{1,7,8,2147483647}'::int[]) k;

-- The line against the same vote written in SQL.
SELECT count(*) FILTER (WHERE borel_classify('points', 'key', 'label', x, 7) = (
    SELECT knn_vote(label, d)::text
    FROM (SELECT label, abs(key - x) d FROM points ORDER BY 2 LIMIT 7) n)) AS agree
FROM queries, borel_reduce(ARRAY[511.9, q[2], q[3]], 0, 1024) x;

-- A tied vote goes to the nearest member, whatever the names and the order of the rows.
CREATE TABLE line (key float8, label text);
INSERT INTO line VALUES (1, 'B'), (3, 'A'), (0.5, NULL), (NULL, 'C');
SELECT borel_classify('line', 'key', 'label', 0, 2), borel_classify('line', 'KEY', 'label', 4, 99),
    borel_classify('line', 'key', 'label', 2, 1) AS smaller_label;
-- Rows tied with the k-th share its place, on both sides: 101 of the 201 are Z.
INSERT INTO line SELECT 10, 'Y' FROM generate_series(1, 100);
INSERT INTO line SELECT 10 + n % 2 * 2, 'Z' FROM generate_series(1, 101) n;
SELECT borel_classify('line', 'key', 'label', 11, 1), borel_classify('line', 'key', 'label', 10, 3);
CREATE TABLE nothing (LIKE points);
SELECT borel_classify('nothing', 'key', 'label', 0.5),
    (SELECT count(*) FROM borel_neighbors('nothing', 'id', 'cell_key', 'v', cells, '{0,0,0}'))
FROM maps;

-- Names stay names, and one call site may be given one table after another.
CREATE VIEW "Odd ""name""; x" AS
SELECT id AS "Odd ""id""; x", cell_key AS "Odd ""name""; x", v AS "order", 'odd' AS label FROM points;
SELECT borel_classify(t, key, 'label', 1, 1)
FROM (VALUES ('"Odd ""name""; x"'::regclass, 'Odd "name"; x'), ('line', 'key')) s(t, key);
SELECT n.* FROM maps, raw,
    borel_neighbors('"Odd ""name""; x"', 'Odd "id"; x', 'Odd "name"; x', 'order', cells, v, 1) n
WHERE raw.id = 77;

-- Range partitions by key.
CREATE TABLE parts (LIKE points) PARTITION BY RANGE (key);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (0.5);
CREATE TABLE high PARTITION OF parts FOR VALUES FROM (0.5) TO (1);
INSERT INTO parts SELECT * FROM points WHERE id <= 500;
SELECT borel_classify('parts', 'key', 'label', 0.2), borel_classify('parts', 'key', 'label', 0.7);

-- The caller's rights and row security hold.
CREATE ROLE regress_borel_reader;
GRANT USAGE ON SCHEMA borel_search TO regress_borel_reader;
GRANT SELECT ON maps, line TO regress_borel_reader;
GRANT SELECT (id, v, cell_key) ON points TO regress_borel_reader;
ALTER TABLE line ENABLE ROW LEVEL SECURITY;
ALTER TABLE points ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_a ON line USING (label = 'A');
CREATE POLICY two ON points USING (id IN (5, 6));
SET ROLE regress_borel_reader;
SELECT borel_classify('line', 'key', 'label', 10);
SELECT id FROM maps, borel_neighbors('points', 'id', 'cell_key', 'v', cells, '{0,0,0}') ORDER BY id;
\set VERBOSITY terse
SELECT borel_classify('points', 'cell_key', 'label', 0.5);
RESET ROLE;

-- Any map but the one that made the keys is an error.
CREATE TABLE refitted AS SELECT borel_fit(v) AS cells, borel_fit_quantiles(v) AS quantiles FROM raw WHERE id % 9 = 0;
SELECT n.* FROM refitted, borel_neighbors('points', 'id', 'cell_key', 'v', cells, '{9,9,9}') n;
SELECT n.* FROM refitted, borel_neighbors('points', 'id', 'rank_key', 'v', quantiles, '{9,9,9}') n;
SELECT n.* FROM maps, borel_neighbors('points', 'id', 'key', 'v', quantiles, '{500,500,500}') n;

\set VERBOSITY default
\set SHOW_CONTEXT never
SELECT borel_classify('line', 'key', 'nope', 0);
SELECT borel_classify('line', 'label', 'label', 0);
SELECT borel_classify('by_key', 'key', 'key', 0);
SELECT borel_classify('line', 'key', 'label', 'NaN');
SELECT borel_classify('line', 'key', 'label', 0, 0);
INSERT INTO line VALUES ('NaN', 'N');
SELECT borel_classify('line', 'key', 'label', 99);
CREATE VIEW rounded AS SELECT id, rank_key::real, v FROM points;
SELECT n.* FROM maps, borel_neighbors('rounded', 'id', 'rank_key', 'v', quantiles, '{0,0,0}') n;
SELECT n.* FROM maps, borel_neighbors('points', 'id', 'cell_key', 'id', cells, '{0,0,0}') n;
SELECT n.* FROM maps, borel_neighbors('points', 'id', 'cell_key', 'v', cells, '{0,0}') n;
SELECT n.* FROM maps, borel_neighbors('points', 'id', 'cell_key', 'v', cells, '{0,0,0}', metric => 'l3') n;
SELECT n.* FROM maps, borel_neighbors('points', 'id', 'rank_key', 'v', quantiles, '{0,0,0}', metric => 'map') n;
SELECT * FROM borel_ranges('{2,0}', '{1,1}', 0, 4);
SELECT * FROM borel_ranges('{0,0}', '{1}', 0, 4);
SELECT * FROM borel_ranges('{0,0}', '{1,NaN}', 0, 4);
SELECT * FROM borel_ranges('{0,0}', '{1,1}', 0, 4, 0);
SELECT * FROM borel_ranges('{0,0}', '{1,1}', 0, 4, 65537);
SELECT r.* FROM maps, borel_ranges('{0,0,0}', '{1,1,1}', cells) r;
SELECT r.* FROM maps, borel_ranges(quantiles, '{0,0,0}') r;

SET client_min_messages = warning;
DROP SCHEMA borel_search CASCADE;
DROP ROLE regress_borel_reader;
