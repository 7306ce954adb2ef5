-- Long vectors, whose sketches cover only some dimensions.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- The index is built on a third of the rows, so that its cells have split by the end.
CREATE TABLE t (id int, v :reals) WITH (autovacuum_enabled = off);
ALTER TABLE t ALTER v SET STORAGE PLAIN;
INSERT INTO t SELECT id, stored(near(id % 7, 545, 2)) FROM generate_series(1, 1000) id;
DELETE FROM metrics WHERE col = 'code';
CALL index_all('t');
INSERT INTO t SELECT id, stored(near(id % 7, 545, 2)) FROM generate_series(1001, 3000) id;
-- Rows that are closer together than a code's step, on a grid, constant, and huge.
INSERT INTO t SELECT -n, stored(a[1:544] || a[545] + n * 1e-9) FROM t, CAST(v AS float8[]) a, generate_series(1, 5) n WHERE id = 1;
INSERT INTO t SELECT -10, stored(array_agg(round(x * 4) / 4)) FROM t, unnest(v::float8[]) x WHERE id = 1;
INSERT INTO t VALUES (-11, stored(array_fill(0.5::float8, '{545}'))), (-12, clamped(near(1, 544) || 1e100::float8));

SELECT metric, ordered('t', d, 40), within(format('t WHERE %s <= %L', d, ds[20])), kann_check(('t_' || metric)::regclass, true)
FROM metrics m, from_row(m, 't', 1) d, by_table(format('SELECT id, %s AS d FROM t ORDER BY 2', d))
ORDER BY metric;
DROP TABLE t;

-- The codes choose the rows, so only those returned are read from the table. The first row has no say in that.
CREATE TABLE t (id int, v float8[]);
CREATE INDEX ON t USING kann (v);
INSERT INTO t SELECT 0, array_agg(i % 256) FROM generate_series(1, 300) i;
INSERT INTO t SELECT id, near(id % 7, 300, 2) FROM generate_series(1, 5000) id;
CREATE TABLE other (LIKE t INCLUDING INDEXES);
INSERT INTO other SELECT * FROM t WHERE id > 0;
SELECT abs(pg_indexes_size('t')::float8 / pg_indexes_size('other') - 1) < 0.15 AS same_size;
SET enable_seqscan = off;
CREATE FUNCTION effort(counter text) RETURNS numeric LANGUAGE sql AS $$
    SELECT avg((scan(format('SELECT v <-> %L AS d FROM t ORDER BY d LIMIT 20', v)) -> counter)::int)
    FROM t WHERE id BETWEEN 1 AND 30
$$;
SELECT effort('Vectors Fetched') BETWEEN 20 AND 24 AS few_reads;

-- An exact search drops most rows by a prefix of their codes.
SET kann.recall = 1;
SELECT effort('Rows Reranked') < effort('Rows Scored') / 2 AS few_reranked,
       ordered('t', format('v <-> %L', near(1, 300)), 10);

-- Codes on a grid are lossless, and give the operator's distance with no read of the table.
DROP TABLE t;
CREATE TABLE t AS SELECT id, stored(ARRAY(SELECT round(40 * x) FROM unnest(near(id % 7, 300, 2)) x)) AS v
FROM generate_series(1, 1000) id;
CREATE INDEX ON t USING kann (v);
SELECT effort('Vectors Fetched') = 0 AS no_reads, ordered('t', from_row(m, 't', 1), 10) FROM metrics m WHERE metric = 'l2';

DROP SCHEMA kann_test CASCADE;
