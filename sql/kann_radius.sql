-- Radius conditions give what a table scan gives.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE items AS
SELECT id, v, bitvec_project(v, 64) AS code
FROM (SELECT id, CASE WHEN id % 1000 = 0 THEN NULL WHEN id % 1000 = 500 THEN array_fill(0, '{8}') ELSE near(id % 40, 8) END AS v
      FROM generate_series(1, 10000) id) s;
CALL index_all('items');
ANALYZE items;
SELECT from_row(m, 'items', 1) AS d FROM metrics m WHERE metric = 'l2' \gset
SELECT from_row(m, 'items', 1) AS h FROM metrics m WHERE metric = 'hamming' \gset
SELECT v AS q, code AS c FROM items WHERE id = 1 \gset

-- The settings that make a LIMIT approximate play no part.
SET kann.recall = 0.1;
SET kann.slack = 5;

-- The radius is some row's very distance.
SELECT metric, n, within(format('items WHERE %s <= %L', d, r)) >= n AS closed,
       within(format('items WHERE %s < %L', d, r)) < n AS open,
       within(format('items WHERE %s = %L', d, r)) > 0 AS boundary
FROM metrics m, from_row(m, 'items', 1) d, by_table(format('SELECT id, %s AS d FROM items ORDER BY 2', d)) t,
     unnest('{1, 300}'::int[]) n, float8(t.ds[n]) r;
RESET kann.slack;

-- Odd radii, and a zero vector as the centre. NaN is the greatest number.
SELECT metric, array_agg(within(format('items WHERE %s <= (SELECT %L::float8)', from_row(m, 'items', 1), r)) ORDER BY n)
           AS "NaN, inf, -inf, -100, NULL",
       within(format('items WHERE %s < ''NaN''', from_row(m, 'items', 1))) AS numbers,
       within(format('items WHERE %s <= 1e9', from_row(m, 'items', 500))) AS around_zero
FROM metrics m, unnest('{NaN, Infinity, -Infinity, -100, NULL}'::float8[]) WITH ORDINALITY u(r, n)
GROUP BY m, metric ORDER BY 1;

-- Every spelling of one condition.
SELECT count(*) AS spellings, count(DISTINCT n) AS answers, min(n) > 10 AS some
FROM unnest(ARRAY[
    :'h' || ' <= 8', :'h' || ' <= 8.5', :'h' || ' < 9::bigint', :'h' || ' <= 8::real', '8 >= ' || :'h',
    '9::real > ' || :'h', 'NOT ' || :'h' || ' > 8', :'h' || ' BETWEEN 0 AND 8', :'h' || ' <= 20 AND ' || :'h' || ' <= 8',
    format('%L <~> code <= 8', :'c'), format('knn_within(code, %L, 8)', :'c'), format('knn_within(%L, code, 8)', :'c'),
    'knn_within(code, (SELECT code FROM items WHERE id = 1), (SELECT 8))']) condition,
    within('items WHERE ' || condition) n;
SELECT within(format('items WHERE knn_within(v, %L, 0.7) AND %s <= 8 AND id %% 3 = 0', :'q', :'h')) > 0 AS two_balls,
       within('items WHERE knn_within(v, (SELECT NULL::float8[]), 1)') AS null_centre;

-- The ball operator goes through the access method's bitmap scan.
SELECT within(format('items WHERE code <<@>> (%L, 8, 4)::kann_bitvec_ball', :'c'), node => 'kann Bitmap')
           = within('items WHERE ' || :'h' || ' <= 8') AS same,
       within(format('items WHERE v <<@>> (%L, 1, 3)::kann_float8_ball', :'q'), node => 'kann Bitmap') > 0 AS another_metric;

-- What is no radius condition is left to a table scan.
SELECT nodes('SELECT id FROM items WHERE ' || condition) FROM unnest(ARRAY[
    :'h' || ' > 8', :'h' || ' <= id', :'h' || ' <= 8 * random()', 'code <~> ~code <= 8',
    :'h' || ' <= 8 OR id = 5']) condition;

-- With an ordering, by the same distance or another; the limit may exceed the ball.
SELECT metric, ordered(source, d, 10) AS few, ordered(source, d, 1000) AS all, ordered(source, d) AS unlimited,
       ordered(source, from_row(m, 'items', 41), 10) AS other_centre
FROM metrics m, from_row(m, 'items', 1) d, by_table(format('SELECT id, %s AS d FROM items ORDER BY 2', d)) t,
     format('items WHERE %s < %L', d, t.ds[200]) source;
SELECT ordered(format('items WHERE v <<@>> (%L, 0.8, 0)::kann_float8_ball', :'q'), :'d', 100) AS by_ball,
       ordered('items WHERE ' || :'d' || ' > 1', :'d', 10) AS beyond;

-- Joins, with NULL centres and a radius for each query.
CREATE TABLE probes AS SELECT id AS probe, v AS pv, code AS pcode, id % 11 AS r FROM items WHERE id % 250 IN (0, 1);
ANALYZE probes;
SELECT within(source, 'probe * 20000 + coalesce(id, 0)') > 80 AS joined FROM unnest(ARRAY[
    'probes JOIN items ON code <~> pcode <= 4', 'probes JOIN items ON knn_within(pv, v, 0.4)',
    'probes JOIN items ON r > pcode <~> code AND id <> probe', 'probes LEFT JOIN items ON v <=> pv < r / 200.0',
    'probes, LATERAL (SELECT id FROM items WHERE code <%> pcode <= 0.1 OFFSET 0) n']) source;
SELECT within('probes WHERE NOT EXISTS (SELECT FROM items WHERE id <> probe AND code <~> pcode <= 2)', 'probe') > 0
       AS anti_join;

-- A generic plan, and a bitmap too large to be exact.
SET plan_cache_mode = force_generic_plan;
PREPARE around(bitvec, float8) AS SELECT id, 0::float8 AS d FROM items WHERE code <~> $1 <= $2 ORDER BY id;
SELECT by_index(format('EXECUTE around(%L, %s)', :'c', r), true)
       = by_table(format('SELECT id, 0::float8 AS d FROM items WHERE %s <= %s ORDER BY id', :'h', r)) AS same
FROM unnest('{0, 8, 64}'::int[]) r;
RESET plan_cache_mode;
SET work_mem = '64kB';
SELECT within('items WHERE ' || :'d' || ' <= 100');

DROP SCHEMA kann_test CASCADE;
