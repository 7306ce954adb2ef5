-- The plans that default settings give, and what they cost in memory.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE items AS
SELECT id, id % 2000 AS shop, v, bitvec_project(v, 64) AS code
FROM (SELECT id, near(id % 100, 8) AS v FROM generate_series(1, 30000) id OFFSET 0) s;
CREATE INDEX ON items USING kann (v);
CREATE INDEX ON items USING kann (code);
CREATE INDEX ON items (shop);
VACUUM ANALYZE items;
SELECT from_row(m, 'items', 1) AS d FROM metrics m WHERE metric = 'l2' \gset
SELECT from_row(m, 'items', 1) AS h FROM metrics m WHERE metric = 'hamming' \gset

CREATE FUNCTION chosen(query text) RETURNS text LANGUAGE sql
RETURN CASE WHEN nodes(query) ~* 'kann' THEN 'kann' WHEN nodes(query) ~ 'Index' THEN 'btree' ELSE 'table' END;

SELECT rest, chosen('SELECT id FROM items ' || replace(rest, '$', :'d')) AS l2,
       chosen('SELECT id FROM items ' || replace(rest, '$', :'h')) AS hamming
FROM unnest(ARRAY['ORDER BY $ LIMIT 10', 'ORDER BY $ LIMIT 1000', 'ORDER BY $, id LIMIT 10', 'ORDER BY $ LIMIT (SELECT 10)',
                  'WHERE shop < 1000 ORDER BY $ LIMIT 10', 'WHERE shop < 200 ORDER BY $ LIMIT 10',
                  'WHERE shop = 7 ORDER BY $ LIMIT 10', 'ORDER BY $ DESC LIMIT 10', 'WHERE $ <= 0.1', 'WHERE $ <= 64',
                  'WHERE $ <= 64 AND shop = 7']) rest;
SELECT chosen('SELECT count(*) FROM items') <> 'kann' AS count,
       chosen('SELECT FROM items a JOIN items b ON a.code <~> b.code <= 2') AS radius_join;
SET kann.recall = 1;
SELECT chosen('SELECT id FROM items ORDER BY ' || :'d' || ' LIMIT 10') AS exact;
RESET kann.recall;

-- A filter without statistics is taken to pass few rows, but may pass many.
CREATE TABLE tagged AS SELECT jsonb_build_object('topic', id % 3) AS meta, v, repeat('x', 1000) FROM items WHERE id <= 5000;
CREATE INDEX ON tagged USING kann (v);
ANALYZE tagged;
SELECT chosen('SELECT * FROM tagged WHERE meta ->> ''topic'' = ''1'' ORDER BY ' || :'d' || ' LIMIT 10');

-- A KannSort is there only if more than the scan decides the page.
SELECT nodes('SELECT id FROM items WHERE id > 5 ORDER BY ' || :'d' || rest)
FROM unnest(ARRAY[' LIMIT 10', ', id LIMIT 10', ' LIMIT 10 FOR UPDATE']) rest;

-- EXPLAIN ANALYZE follows the search as it narrows.
SELECT (p -> 'Cells Read')::int BETWEEN 1 AND cells / 2 AS cells, (p -> 'Rows Scored')::int < 15000 AS scored,
       (p -> 'Rows Reranked')::int BETWEEN 10 AND (p -> 'Rows Scored')::int / 2 AS reranked,
       (p -> 'Vectors Fetched')::int <= (p -> 'Rows Reranked')::int AS fetched
FROM scan('SELECT id FROM items ORDER BY ' || :'d' || ' LIMIT 10') p, kann_info('items_v_idx');

-- A thousand rows, never analysed, inline and in TOAST.
CREATE TABLE small (id int, v float8[], wide float8[], code bitvec) WITH (autovacuum_enabled = off);
CREATE INDEX ON small USING kann (v);
CREATE INDEX ON small USING kann (wide);
CREATE INDEX ON small USING kann (code);
INSERT INTO small SELECT id, v, near(id, 400), code FROM items WHERE id <= 1000;
SELECT chosen(format('SELECT id FROM small ORDER BY %s LIMIT 10', d))
FROM unnest(ARRAY[:'d', :'h', format('wide <-> %L', near(1, 400))]) d;

-- Once ANALYZE has seen that vectors are in TOAST, sorting by them is known to cost more.
ANALYZE small;
SELECT (plan('SELECT wide <-> wide FROM small', 'COSTS') -> 'Total Cost')::float8
       > 5 * (plan('SELECT v <-> v FROM small', 'COSTS') -> 'Total Cost')::float8 AS dearer;

-- A k-NN join of 3,000 probes stays under the default jit_above_cost.
SELECT rest, chosen(query), (plan(query, 'COSTS') -> 'Total Cost')::float8 < 100000 AS cheap
FROM unnest(ARRAY['ORDER BY v <-> q.v LIMIT 10', 'ORDER BY v <-> q.v LIMIT q.shop % 10',
                  'WHERE shop < 200 ORDER BY v <-> q.v LIMIT 10']) rest,
     format('SELECT n.id FROM items q, LATERAL (SELECT id FROM items %s) n WHERE q.id <= 3000', rest) query;

-- Memory, as seen from inside a join, is the same at its end as near its start.
CREATE FUNCTION memory() RETURNS numeric VOLATILE LANGUAGE sql
AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
CREATE FUNCTION growth(probe text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT max(bytes) - min(bytes) FROM (SELECT CASE WHEN q.id %% 2000 = 0 THEN memory() END AS bytes '
                         'FROM items q, LATERAL (%s) n WHERE q.id <= 10000) s', probe);
    bytes numeric;
BEGIN
    PERFORM require_plan(query, 'KannScan'), memory();
    EXECUTE query INTO bytes;
    RETURN bytes;
END $$;
SET enable_memoize = off;
SELECT growth(probe) < 150000 AS flat FROM unnest(ARRAY[
    'SELECT v <-> q.v FROM items WHERE id % 2 = 0 ORDER BY 1 LIMIT 2',
    'SELECT FROM items ORDER BY code <~> q.code, id LIMIT 1',
    'SELECT FROM items WHERE code <~> q.code <= 0 AND id >= q.id OFFSET 0']) probe;

DROP SCHEMA kann_test CASCADE;
