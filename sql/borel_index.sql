-- borel_index, and the plans that use B-trees on Borel keys. borel_differential checks their answers.
\pset format unaligned
\pset null NULL
\set SHOW_CONTEXT never
CREATE SCHEMA borel_index;
SET search_path = borel_index, public;

-- A 100 x 100 lattice in scrambled order, so that each count is known.
CREATE TABLE trips (id int, x int, y float8, day date) WITH (autovacuum_enabled = off);
INSERT INTO trips SELECT id, id / 100, id % 100, date '2024-01-01' + id % 7 FROM generate_series(0, 9999) id ORDER BY hashint4(id);
SELECT borel_index('trips', ' X , "y"');
SELECT amname FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE relname = 'trips_borel_idx';
VACUUM ANALYZE trips;

EXPLAIN (COSTS OFF) SELECT id FROM trips WHERE x BETWEEN 20 AND 24 AND y < 3 AND day > '2024-01-02';
EXPLAIN (COSTS OFF) SELECT id FROM trips WHERE ARRAY[x, y] <-> '{20, 5}' < 2;
EXPLAIN (COSTS OFF) SELECT id FROM trips WHERE x > 30 ORDER BY ARRAY[x, y] <-> '{20, 5}', id LIMIT 3;
SELECT id FROM trips WHERE x > 30 ORDER BY ARRAY[x, y] <-> '{20, 5}', id LIMIT 3;

-- One field of the plan's scan node, after running the query.
CREATE FUNCTION scan(query text, field text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.** ? (exists(@."Relation Name"))') ->> field;
END $$;

-- The table is visited only for rows that can match, and for a count, not for those that must.
SELECT scan('SELECT id FROM trips WHERE x BETWEEN 48 AND 52 AND y BETWEEN 47.5 AND 51.5', 'Heap Fetches') AS for_20_rows,
    scan('SELECT id FROM trips ORDER BY ARRAY[x, y] <-> ''{50.3, 50.4}'' LIMIT 4', 'Heap Fetches') AS for_4_nearest,
    scan('SELECT count(*) FROM trips WHERE x BETWEEN 48 AND 52 AND y BETWEEN 47.5 AND 51.5', 'Index Leaves')::int <= 8 AS reads_few_of_28_leaves;

-- A table scan, or another index, is chosen where it is better. So are settings obeyed.
CREATE INDEX by_y ON trips (y);
SELECT scan('SELECT id FROM trips WHERE x > 5 AND y > 5', 'Node Type') AS wide,
    scan('SELECT y FROM trips WHERE y = 5', 'Index Name') AS one_column,
    scan('SELECT id FROM trips ORDER BY ARRAY[x, y] <-> ''{1, 1}'' DESC LIMIT 1', 'Node Type') AS farthest,
    scan('SELECT id FROM trips WHERE borel_within(ARRAY[x, y], ''{10, 10}'', ''{19, 29}'')', 'Plan Rows')::int BETWEEN 150 AND 250 AS about_200;
DROP INDEX by_y;
SET enable_indexscan = off;
SELECT scan('SELECT id FROM trips WHERE x = 5 AND y = 5', 'Node Type');
RESET enable_indexscan;

-- Arithmetic on a distance.
SELECT scan(query, 'Index'), scan(query, 'Actual Rows')::numeric::int AS found FROM unnest(ARRAY[
    $$SELECT id FROM trips WHERE 111 * (ARRAY[x, y] <-> '{20, 5}') <= 111$$,
    $$SELECT id FROM trips WHERE 1 / (1 + (ARRAY[x, y] <-> '{20, 5}')) > 0.4$$,
    $$SELECT id FROM trips WHERE ARRAY[x, y] <+> '{20, 5}' > 170$$,
    $$SELECT id FROM trips ORDER BY 111 * (ARRAY[x, y] <-> '{20, 5}') LIMIT 2$$,
    $$SELECT id FROM trips ORDER BY -2 * (ARRAY[x, y] <-> '{20, 5}') LIMIT 2$$]) query;

-- Parameters, NULL among them, and joins.
SET plan_cache_mode = force_generic_plan;
PREPARE box (int, float8) AS SELECT count(*) FROM trips WHERE x BETWEEN $1 AND $1 + 2 AND y BETWEEN $2 AND $2 + 4;
PREPARE near (float8[]) AS SELECT count(*), min(d) FROM (SELECT ARRAY[x, y] <-> $1 d FROM trips ORDER BY d LIMIT 5) s;
SELECT scan('EXECUTE box(1, 1)', 'Index'), scan('EXECUTE near(''{1, 1}'')', 'Index');
EXECUTE box(98, 0);
EXECUTE box(NULL, 0);
EXECUTE near('{-3, -4}');
EXECUTE near(NULL);
EXECUTE near('{1, 2, 3}');
RESET plan_cache_mode;
CREATE TABLE stops AS SELECT i * 10 AS a, i * 7::float8 AS b FROM generate_series(1, 5) i;
ANALYZE stops;
EXPLAIN (COSTS OFF) SELECT count(*) FROM stops JOIN trips ON x BETWEEN a AND a + 1 AND y BETWEEN b - 1 AND b + 1;
SELECT count(*) FROM stops JOIN trips ON x BETWEEN a AND a + 1 AND y BETWEEN b - 1 AND b + 1;
EXPLAIN (COSTS OFF) SELECT id FROM stops LEFT JOIN trips ON x = a AND y = b;
SELECT array_agg(id ORDER BY id) FROM stops LEFT JOIN trips ON x = a AND y = b;
EXPLAIN (COSTS OFF) SELECT count(*) FROM stops JOIN trips ON ARRAY[x, y] <-> ARRAY[a, b] <= 1;
SELECT count(*) FROM stops JOIN trips ON ARRAY[x, y] <-> ARRAY[a, b] <= 1;
SELECT array_agg(id ORDER BY id) FROM stops, LATERAL (SELECT id FROM trips ORDER BY ARRAY[x, y] <-> ARRAY[a, b + 0.9] LIMIT 1) s;
SELECT count(*) FROM trips WHERE x = (SELECT min(a) FROM stops) AND y <= (SELECT max(b) FROM stops WHERE a < 15) AND EXISTS (SELECT FROM stops WHERE b = y OFFSET 0);

-- Writing, locking and scrolling.
BEGIN;
EXPLAIN (COSTS OFF) UPDATE trips SET y = y + 1 WHERE x = 7 AND y BETWEEN 10 AND 12;
WITH moved AS (UPDATE trips SET y = y + 1 WHERE x = 7 AND y BETWEEN 10 AND 12 RETURNING y) SELECT sum(y) FROM moved;
DECLARE locked CURSOR FOR SELECT id, tableoid::regclass FROM trips WHERE x = 7 AND y = 13 AND id = 712 FOR UPDATE;
FETCH locked;
DELETE FROM trips WHERE CURRENT OF locked RETURNING id;
DECLARE scrolled SCROLL CURSOR FOR SELECT id FROM trips ORDER BY ARRAY[x, y] <-> '{0.1, 0.2}' LIMIT 3;
FETCH LAST FROM scrolled;
FETCH PRIOR FROM scrolled;
ROLLBACK;

-- A row with a NULL coordinate is stored, and found by conditions on the others.
INSERT INTO trips VALUES (-1, 1000, NULL);
SELECT id FROM trips WHERE x > 500;
SELECT id FROM trips WHERE borel_within(ARRAY[x, y], '{500, NULL}', '{Infinity, Infinity}');
SELECT borel_within('{1, NULL}', '{0, 0}', NULL), borel_within('{1, NULL}', '{2, 0}', NULL), borel_within('{1, NULL}', '{0, NULL}', '{1, Infinity}'),
    borel_within(NULL, NULL, NULL), borel_within('{1}', '{2}', '{0}');
DELETE FROM trips WHERE id = -1;

-- Row security: a leaky function sees no hidden row, and the index is still used.
CREATE FUNCTION leak(id int) RETURNS bool LANGUAGE plpgsql COST 0.0001 AS $$ BEGIN RAISE NOTICE 'saw %', id; RETURN true; END $$;
CREATE ROLE regress_borel_guest;
GRANT USAGE ON SCHEMA borel_index TO regress_borel_guest;
GRANT SELECT ON trips TO regress_borel_guest;
ALTER TABLE trips ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON trips USING (id % 2 = 0);
SET ROLE regress_borel_guest;
EXPLAIN (COSTS OFF) SELECT id FROM trips WHERE leak(id) AND x = 3 AND y BETWEEN 1 AND 3;
SELECT id FROM trips WHERE leak(id) AND x = 3 AND y BETWEEN 1 AND 3;
EXPLAIN (COSTS OFF) SELECT count(*) FROM trips WHERE borel_within(ARRAY[x, y], '{3, 1}', '{4, 3}') AND x::numeric > 2;
SELECT count(*) FROM trips WHERE borel_within(ARRAY[x, y], '{3, 1}', '{4, 3}');
SELECT id FROM trips ORDER BY ARRAY[x, y] <-> '{3, 1.1}' LIMIT 1;
SELECT borel_index('trips', 'x, y');
RESET ROLE;

-- Partitions, one of them made later and with its columns in another order.
CREATE TABLE parts (id int, x int, y float8) PARTITION BY LIST ((id % 2));
CREATE TABLE evens PARTITION OF parts FOR VALUES IN (0);
INSERT INTO parts SELECT id, x, y FROM trips WHERE id % 2 = 0;
SELECT borel_index('parts', ARRAY['x', 'y'], name => 'Odd "name"');
CREATE TABLE odds AS SELECT y, x, id FROM trips WHERE id % 2 = 1;
ALTER TABLE parts ATTACH PARTITION odds FOR VALUES IN (1);
ANALYZE parts;
SELECT scan('SELECT id FROM parts ORDER BY ARRAY[x, y] <-> ''{5.1, 5.3}'' LIMIT 3', 'Order By') IS NOT NULL AS ordered;
SELECT id FROM parts ORDER BY ARRAY[x, y] <-> '{5.1, 5.3}' LIMIT 3;
EXPLAIN (COSTS OFF) SELECT id FROM stops JOIN parts ON x BETWEEN a AND a AND y BETWEEN b AND b;
SELECT array_agg(id ORDER BY id) FROM stops JOIN parts ON x BETWEEN a AND a AND y BETWEEN b AND b;

-- A partial index serves only queries that imply its predicate; a map of cells serves none.
CREATE TABLE kept AS SELECT id, ARRAY[x, y] AS v FROM trips;
SELECT borel_keep('borel_index."Cell map"', borel_fit(v)) FROM kept WHERE id % 50 = 0;
ALTER TABLE kept ADD cell float8 GENERATED ALWAYS AS (borel_reduce(v, "Cell map"())) STORED;
CREATE INDEX ON kept (cell);
CREATE INDEX early ON kept (borel_reduce(v, 0, 100)) WHERE id < 5000;
ANALYZE kept;
SELECT scan('SELECT * FROM kept WHERE borel_within(v, ''{1, 1}'', ''{2, 2}'') AND id < 4000', 'Index') AS implied,
    scan('SELECT * FROM kept WHERE borel_within(v, ''{1, 1}'', ''{2, 2}'')', 'Node Type') AS not_implied;
SELECT * FROM borel_neighbors('kept', 'id', 'cell', 'v', "Cell map"(), '{7, 7}', 1);
SELECT borel_keep('"Cell map"', "Cell map"());

-- Small tables from here on. An index may be made before its rows.
SET enable_seqscan = off;
CREATE TABLE later (a bigint, b timestamptz);
SELECT borel_index('later', 'a, b');
SELECT count(*) FROM later WHERE a > 0;
INSERT INTO later VALUES (9007199254740992, '2030-01-01'), (9007199254740993, '2030-01-01');
SELECT a, scan('SELECT a FROM later WHERE a > 0', 'Index') FROM later WHERE a > 9007199254740992 AND b > now();

-- v[1] need not be an array's first element.
CREATE TABLE shifted (v real[]);
SELECT borel_index('shifted', 'v');
INSERT INTO shifted VALUES ('{1, 2}'), ('[0:1]={2, 1}'), ('{2, NaN}'), (NULL);
SELECT borel_index('shifted', 'v');
SELECT v, scan('SELECT v FROM shifted WHERE v[1] = 1', 'Index') FROM shifted WHERE v[1] = 1;
SELECT v FROM shifted WHERE borel_within(v, '{2, 0}', '{2, 5}');
INSERT INTO shifted VALUES ('{1, 2, 3}');

-- Keys of over 52 coordinates narrow nothing, and still give the right rows.
CREATE TABLE pooled AS SELECT id, array_fill(id::float8, '{60}') AS v FROM generate_series(1, 9) id;
CREATE INDEX ON pooled (borel_reduce(v, 0, 10));
SELECT id FROM pooled ORDER BY v <-> (SELECT array_fill(4.2::float8, '{60}')) LIMIT 2;
SELECT id FROM pooled WHERE borel_within(v, (SELECT array_fill(8.5::float8, '{60}')), NULL);

-- The largest definitions fit in the catalog, whatever their values.
CREATE TABLE noise AS
SELECT ARRAY(SELECT 1e15 + hashint4(id * 16 + i) / 7e3 FROM generate_series(1, 16) i)::float8[] AS v FROM generate_series(1, 300) id;
SELECT borel_index('noise', 'v');
CREATE TABLE longer AS SELECT v || 1::float8 AS v, 'a'::text AS t, 1 AS n FROM noise;

SELECT borel_index('longer', 'v');
SELECT borel_index('longer', 'n, t');
SELECT borel_index('longer', 'n, nope');
SELECT borel_index('longer', '{n, N}');
SELECT borel_index('longer', '');
SELECT borel_index('longer', NULL::text);
SELECT borel_index('longer', 'n', 'later');
SELECT borel_key("Cell map"(), 1, 2);
SELECT borel_within('{1, 2}', '{0}', NULL);
SELECT borel_within('{1}', '{NaN}', NULL);

SET client_min_messages = warning;
DROP SCHEMA borel_index CASCADE;
DROP ROLE regress_borel_guest;
