-- Long vectors, whose codes have 12 bits and whose sketches cover only some dimensions.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- The index is built on a third of the rows, so that its cells have split by the end.
CREATE TABLE t (id int, v float8[]) WITH (autovacuum_enabled = off);
ALTER TABLE t ALTER v SET STORAGE PLAIN;
INSERT INTO t SELECT id, near(id % 7, 545, 2) FROM generate_series(1, 1000) id;
DELETE FROM metrics WHERE col = 'code';
CALL index_all('t');
INSERT INTO t SELECT id, near(id % 7, 545, 2) FROM generate_series(1001, 3000) id;
-- Rows that are closer together than a code's step, on a grid, constant, and huge.
INSERT INTO t SELECT -n, v[1:544] || v[545] + n * 1e-9 FROM t, generate_series(1, 5) n WHERE id = 1;
INSERT INTO t SELECT -10, array_agg(round(x * 4) / 4) FROM t, unnest(v) x WHERE id = 1;
INSERT INTO t VALUES (-11, array_fill(0.5, '{545}')), (-12, near(1, 544) || 1e100::float8);

SELECT metric, ordered('t', d, 40), within(format('t WHERE %s <= %L', d, ds[20])), kann_check(('t_' || metric)::regclass, true)
FROM metrics m, from_row(m, 't', 1) d, by_table(format('SELECT id, %s AS d FROM t ORDER BY 2', d))
ORDER BY metric;
DROP TABLE t;

-- 12-bit codes settle most of an order without the table. It makes no difference that the first row needs none.
CREATE TABLE t AS SELECT id, near(id % 7, 300, 2) AS v FROM generate_series(1, 2000) id;
CREATE TABLE grid AS SELECT 0 AS id, array_agg(i % 256)::float8[] AS v FROM generate_series(1, 300) i UNION ALL TABLE t;
CREATE INDEX t_index ON t USING kann (v);
CREATE INDEX grid_index ON grid USING kann (v);
CREATE TABLE grown (LIKE grid);
CREATE INDEX ON grown USING kann (v);
INSERT INTO grown TABLE t;
CREATE TABLE grown_grid (LIKE grown INCLUDING INDEXES);
INSERT INTO grown_grid TABLE grid;
SET enable_seqscan = off;
CREATE FUNCTION fetched(tbl text) RETURNS bigint LANGUAGE sql AS $$
    SELECT sum((scan(format('SELECT id FROM %s ORDER BY v <-> %L LIMIT 5', tbl, v)) -> 'Vectors Fetched')::int)
    FROM t WHERE id <= 30
$$;
SELECT fetched('t') < 30 AS few_reads, fetched('grid') < 30 AS also, fetched('grown_grid') < 1.5 * fetched('grown') AS grown;
SELECT ordered(tbl, format('v <-> %L', near(1, 300)), 10) FROM unnest('{grid, grown_grid}'::text[]) tbl;

DROP SCHEMA kann_test CASCADE;
