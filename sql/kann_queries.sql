-- The promises, in every shape of query. The table is large enough for approximate search.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE items AS
SELECT id, id % 100 AS shop, v, bitvec_project(v, 256) AS code
FROM (SELECT id, CASE WHEN id % 1000 > 0 THEN near(id % 40, 12) END AS v FROM generate_series(1, 12000) id) s;
CALL index_all('items');
ANALYZE items;
SELECT bool_and(cells > 4) AS approximate FROM metrics, kann_info(('items_' || metric)::regclass);
SELECT from_row(m, 'items', 1) AS d FROM metrics m WHERE metric = 'l2' \gset
SELECT from_row(m, 'items', 1) AS h FROM metrics m WHERE metric = 'hamming' \gset
SELECT v AS q FROM items WHERE id = 1 \gset

-- A low recall makes late arrivals common.
SET kann.recall = 0.3;

SELECT metric, ordered('items', d, 10) AS top, ordered('items', d, 300, 50) AS page,
       ordered('items WHERE shop = 7', d, 20) AS filtered,
       ordered('items WHERE shop = 0', d, 115) AS to_nulls
FROM metrics m, from_row(m, 'items', 1) d;

-- Limits.
SELECT k, skip, ordered('items', :'d', k, skip)
FROM (VALUES (1, 0), (NULL, 0), (NULL, 11990), (5, 11998), (5, 20000), (9223372036854775807, 1)) l(k, skip);
SELECT id FROM items ORDER BY :d LIMIT 0;
SELECT count(*) FROM (SELECT FROM items ORDER BY :d LIMIT NULL) s;
SELECT count(*) FROM (SELECT FROM items ORDER BY :d LIMIT (SELECT NULL::int)) s;
SELECT id FROM items ORDER BY :d LIMIT -1;

-- Filters: passing none, few or far rows, and those that the scan cannot apply itself.
CREATE TABLE shops AS SELECT shop, shop % 10 AS town FROM generate_series(0, 99) shop;
ALTER TABLE shops ADD PRIMARY KEY (shop);
ANALYZE shops;
CREATE FUNCTION is_odd(int) RETURNS bool VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN $1 % 2 = 1; END';
SELECT source, ordered(source, :'d', 25) FROM unnest(ARRAY[
    'items WHERE shop < 0', 'items WHERE id IN (5, 1000, 9000)', 'items WHERE id % 40 = 22',
    'items WHERE v IS NULL', 'items WHERE is_odd(shop / 10)', 'items WHERE ctid > ''(50,0)''',
    'items WHERE tableoid > 0 AND now() IS NOT NULL', 'items WHERE shop = (SELECT 3)',
    'items WHERE shop NOT IN (SELECT shop FROM shops WHERE town > 0)',
    'items WHERE (SELECT town FROM shops s WHERE s.shop = items.shop) = 4',
    'items WHERE EXISTS (SELECT FROM shops s WHERE s.shop = items.shop AND town = 4)',
    'items JOIN shops USING (shop) WHERE town = 4', 'items LEFT JOIN shops USING (shop)']) source;

-- The query on the left, from a subquery, of another number type, and NULL.
SELECT ordered('items', distance, 10) FROM unnest(ARRAY[
    quote_literal(:'q') || ' <-> v', 'v <-> (SELECT v FROM items WHERE id = 2)',
    'v <-> ARRAY[1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0]', 'v <-> (SELECT NULL::float8[])',
    'code <~> (SELECT NULL::bitvec)', 'v <=> array_fill(0, ''{12}'')']) distance;

-- The query from a joined relation. Only one that cannot have two rows leaves the order to the index.
CREATE UNIQUE INDEX items_id ON items (id);
CREATE FUNCTION embed(int) RETURNS float8[] STABLE LANGUAGE plpgsql AS 'BEGIN RETURN near($1, 12, 0); END';
SELECT source, ordered('items, ' || source, 'items.v <-> w', 10), ordered('items, ' || source, 'items.v <-> w', 10, 10) AS next
FROM unnest(ARRAY[
    'items AS q (n, s, w) WHERE n = 2', 'items AS q (n, s, w) WHERE n = 2 AND id <> n AND shop = s',
    'items AS q (n, s, w) WHERE n = 1000', 'items AS q (n, s, w) WHERE n = 0', 'embed(3) w',
    '(SELECT v FROM items WHERE shop = 2 ORDER BY id LIMIT 1) q (w)', '(SELECT min(v) FROM items) q (w)',
    'embed(3) w, shops WHERE shops.shop = items.shop AND town < 5']) source;
SELECT query, scan(query || ' ORDER BY v <-> w LIMIT 10') ->> 'Search' AS search FROM unnest(ARRAY[
    'WITH q AS (SELECT v AS w FROM items WHERE id = 2) SELECT id FROM items, q',
    'WITH q AS MATERIALIZED (SELECT embed(3) AS w) SELECT id FROM items CROSS JOIN q',
    'WITH q AS (SELECT v AS w FROM items WHERE shop = 2 AND id < 200) SELECT id FROM items, q',
    'SELECT id FROM items, (SELECT v FROM items LIMIT 2) q (w)',
    'SELECT id FROM items LEFT JOIN embed(3) w ON shop = 1']) query;
DROP INDEX items_id;

-- Further sort keys, and ties.
CREATE FUNCTION as_exact(query text) RETURNS bool LANGUAGE sql SET kann.recall = 1
RETURN by_index(query, true) = by_table(query);
SELECT as_exact(format('SELECT id, %s AS d FROM items ORDER BY %s', :'h', rest)) FROM unnest(ARRAY[
    'd, id LIMIT 200', 'd, id DESC LIMIT 7 OFFSET 100', 'd, id', 'd, ' || :'d' || ', id LIMIT 50',
    'd, code <~> (SELECT code FROM items WHERE id = 2), id LIMIT 50']) rest;
SELECT cardinality(ids) AS rows, ids = ARRAY(SELECT id FROM unnest(ids, ds) u(id, d) ORDER BY d, id) AS sorted
FROM by_index(format('SELECT id, %s AS d FROM items ORDER BY d, id LIMIT 500', :'h'), true);
\set ties 'SELECT id, ' :h ' AS d FROM items ORDER BY d FETCH FIRST 100 ROWS WITH TIES'
SELECT cardinality(ds) >= 100 AS enough, ds = ARRAY(SELECT unnest(ds) ORDER BY 1) AS sorted
FROM by_index(:'ties', true);
SET kann.recall = 1;
SELECT cardinality(i.ds) > 100 AS tied, i.ds = t.ds AS same FROM by_index(:'ties', true) i, by_table(:'ties') t;

-- Exact pages fit together, though most of their edges fall among ties.
SELECT array_agg(id ORDER BY page, n) = (by_index(format('SELECT id FROM items ORDER BY %s LIMIT 300', :'h'), false)).ids
       AS stable
FROM generate_series(0, 29) page,
     by_index(format('SELECT id FROM items ORDER BY %s LIMIT 10 OFFSET %s', :'h', 10 * page), false),
     unnest(ids) WITH ORDINALITY u(id, n);
SET kann.recall = 0.3;

-- Only a LIMIT on the ordered rows themselves allows approximation.
SELECT by_index(query, true) = by_table(query) AS exact FROM unnest(ARRAY[
    'SELECT 0 AS id, min(' || :'d' || ') AS d FROM items WHERE shop = 50',
    'SELECT id, lead(id) OVER (ORDER BY ' || :'d' || ')::float8 AS d FROM items ORDER BY ' || :'d' || ' LIMIT 500']) query;

-- What is selected: expressions of the distance, other distances, and volatile calls.
CREATE SEQUENCE counter;
SELECT count(*), bool_and(a = 1 - d AND b = (d > 1)::int AND c = d AND h = eh AND x + 1 = y) AS right
FROM (SELECT id, 1 - (:d) AS a, CASE (:d) > 1 WHEN true THEN 1 ELSE 0 END AS b, (SELECT :d) AS c, :h AS h,
             nextval('counter') AS x, nextval('counter') AS y
      FROM items ORDER BY :d LIMIT 50) s
JOIN LATERAL (SELECT :d AS d, :h AS eh FROM items WHERE id = s.id OFFSET 0) e(d, eh) ON true;

-- A k-NN join, in which some queries are NULL and the limit varies.
\set join 'SELECT n.id, n.d FROM items q, LATERAL (SELECT id, v <-> q.v AS d FROM items WHERE shop <> q.shop ORDER BY d LIMIT q.id % 7) n WHERE q.id % 500 = 0'
SELECT cardinality(i.ids) = cardinality(t.ids) AS complete FROM by_index(:'join', true) i, by_table(:'join') t;
SET kann.recall = 1;
SELECT i.ds = t.ds AS same FROM by_index(:'join', true) i, by_table(:'join') t;
SET kann.recall = 0.3;

-- Generic plans read the limit and the settings when they run.
SET plan_cache_mode = force_generic_plan;
PREPARE nearest(float8[], int, int, int) AS
SELECT id, v <-> $1 AS d FROM items WHERE shop >= $4 ORDER BY d LIMIT $2 OFFSET $3;
SELECT k, skip, cardinality(ids) AS rows, ds = ARRAY(SELECT unnest(ds) ORDER BY 1) AS sorted
FROM (VALUES (:'q', 10, 0), (:'q', 0, 0), (:'q', NULL, NULL), (:'q', 700, 5), (NULL, 3, 0)) p(q, k, skip),
     by_index(format('EXECUTE nearest(%L, %L, %L, 50)', q, k, skip), true);
SET kann.recall = 1;
SELECT by_index(format('EXECUTE nearest(%L, 700, 0, 50)', :'q'), true)
       = by_table(format('SELECT id, %s AS d FROM items WHERE shop >= 50 ORDER BY d LIMIT 700', :'d')) AS exact;
RESET plan_cache_mode;

-- Cursors, backwards too.
SELECT ids[1] AS first, ids[2] AS second, ids[100] AS last
FROM by_table(format('SELECT id, %s AS d FROM items ORDER BY d LIMIT 100', :'d')) \gset
SET enable_seqscan = off;
BEGIN;
DECLARE limited SCROLL CURSOR WITH HOLD FOR
SELECT id = :first AS first, id = :second AS second, id = :last AS last FROM items ORDER BY :d LIMIT 100;
DECLARE whole SCROLL CURSOR FOR SELECT id = :second AS second FROM items ORDER BY :d;
FETCH LAST limited;
FETCH ABSOLUTE 2 limited;
MOVE 2000 whole;
FETCH RELATIVE -1998 whole;
COMMIT;
FETCH PRIOR limited;
CLOSE limited;
SET kann.recall = 0.3;

-- Row locks. CURRENT OF means the row last fetched, not the one last locked.
SELECT lock, ordered('items WHERE shop < 50', :'d', 30, 0, lock)
FROM unnest('{FOR UPDATE, FOR UPDATE SKIP LOCKED, FOR SHARE NOWAIT}'::text[]) lock;
BEGIN;
DECLARE locked CURSOR FOR SELECT id FROM items ORDER BY :d LIMIT 5 FOR UPDATE;
FETCH locked;
UPDATE items SET shop = -1 WHERE CURRENT OF locked RETURNING id;
WITH taken AS (DELETE FROM items WHERE ctid = ANY (ARRAY(SELECT ctid FROM items ORDER BY :d LIMIT 5 FOR UPDATE SKIP LOCKED))
               RETURNING id)
SELECT count(*), bool_or(id = 1) AS nearest FROM taken;
SELECT ordered('items', :'d', 10);
ROLLBACK;

-- The index has no values to give to an index-only scan, even of no columns.
VACUUM items;
SELECT count(*), nodes('SELECT count(*) FROM items') !~ 'Only' AS avoided FROM items;
RESET enable_seqscan;

-- Row security. The leaky function must meet no hidden row.
CREATE ROLE regress_kann_tenant;
GRANT SELECT ON items TO regress_kann_tenant;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON items USING (shop = 7);
CREATE FUNCTION leaky(shop int) RETURNS bool STABLE COST 0.001 LANGUAGE plpgsql
AS 'BEGIN ASSERT shop = 7; RETURN true; END';
SET ROLE regress_kann_tenant;
SELECT ordered('items WHERE leaky(shop)', :'d', 10), ordered('items', :'d'),
       within('items WHERE leaky(shop) AND ' || :'d' || ' < 100');
RESET ROLE;
DROP OWNED BY regress_kann_tenant;
DROP ROLE regress_kann_tenant;

-- With little memory, long answers come from a sort on disk.
SET work_mem = '64kB';
SELECT metric, ordered('items', d) AS whole, ordered('items WHERE shop < 90', d, 3000) AS limited
FROM metrics m, from_row(m, 'items', 1) d WHERE metric IN ('cosine', 'jaccard');
SELECT (plan('SELECT id FROM items ORDER BY ' || :'d' || ' LIMIT 5000', 'ANALYZE, BUFFERS') -> 'Temp Written Blocks')::int > 0
       AS spilled;

DROP SCHEMA kann_test CASCADE;
