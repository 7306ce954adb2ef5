-- knn_join, knn_graph and knn_pairs against plain SQL, at kann.recall = 1.
\set ECHO none
\i test/kann_setup.sql
\i test/join_setup.sql
\set ECHO all
\pset format unaligned
SET max_parallel_maintenance_workers = 0;
SET kann.recall = 1;
\set reals '''{l2,cosine,ip,l1}'''

-- Clusters, with NULLs, zero vectors and copies among both rows and queries.
CREATE TABLE t AS
SELECT id, CASE WHEN id % 97 = 0 THEN NULL WHEN id % 89 = 0 THEN array_fill(0::float8, '{21}')
                ELSE near(id % 30, 21, CASE WHEN id % 7 = 0 THEN 0 ELSE 0.5 END) END AS v
FROM generate_series(1, 2300) id;
CREATE TABLE q AS
SELECT id, CASE WHEN id % 2 = 0 THEN v ELSE noise(21) END AS v FROM t WHERE id <= 10 OR id IN (14, 178, 194);
SELECT * FROM every_way('t', 'q', 'float8', :reals, 171);

-- real[], wide enough for 12-bit codes and TOAST, with queries of another type.
CREATE TABLE wide AS SELECT id, near(id % 5, 520)::real[] AS v FROM generate_series(1, 120) id;
CREATE TABLE wide_q AS SELECT id, noise(520)::numeric[] AS v FROM generate_series(1, 5) id;
SELECT * FROM every_way('wide', 'wide_q', 'float4', :reals, 40);

-- Points of a small grid, which nearly all tie, and far from the origin.
CREATE TABLE grid AS
SELECT id, ARRAY[hashint4(id) & 31, hashint4(-id) & 31, 1e9]::float8[] AS v FROM generate_series(1, 2100) id;
CREATE VIEW grid_q AS SELECT * FROM grid WHERE id <= 12;
SELECT * FROM every_way('grid', 'grid_q', 'float8', '{l2,l1}', 200);

-- Magnitudes from 1e-150 to 1e150 side by side, and rows too large for any bounds.
CREATE TABLE extreme AS
SELECT id, ARRAY(SELECT x * 10::float8 ^ (id % 7 * 50 - 150) FROM unnest(noise(5)) x) AS v FROM generate_series(1, 300) id;
CREATE VIEW extreme_q AS SELECT * FROM extreme WHERE id <= 14;
SELECT * FROM every_way('extreme', 'extreme_q', 'float8', :reals, 11);
UPDATE extreme SET v[1] = 1e305 * (1 + id / 1e3) WHERE id % 33 = 0 OR id = 2;
SELECT * FROM every_way('extreme', 'extreme_q', 'float8', '{l2,cosine,l1}', 11);

-- Cells as wide as their vectors are long, which take queries rounded whole: here of any magnitude, and zero.
CREATE TABLE loose AS SELECT id, ARRAY(SELECT x + 0.3 FROM unnest(noise(99)) x WHERE id > 0) AS v FROM generate_series(1, 200) id;
CREATE VIEW loose_q AS
SELECT id, ARRAY(SELECT x * ('{0,1e-150,1e-3,1,-1,1e3,1e150}'::float8[])[id] FROM unnest(v) x) AS v FROM loose WHERE id <= 7;
SELECT * FROM every_way('loose', 'loose_q', 'float8', '{l2,cosine,ip}', 40);

-- Short and long bit strings, some all zeros.
CREATE TABLE short AS
SELECT id, CASE WHEN id % 97 <> 0 THEN sparse(id % 40, 61, (id % 50 > 0)::int * 12, id % 5) END AS v
FROM generate_series(1, 2200) id;
CREATE VIEW short_q AS SELECT * FROM short WHERE id <= 12 OR id IN (50, 97);
SELECT * FROM every_way('short', 'short_q', 'bitvec', '{hamming,jaccard}', 150);
CREATE TABLE long AS SELECT id, sparse(id % 9, 2051, 20, 9) AS v FROM generate_series(1, 300) id;
CREATE VIEW long_q AS SELECT * FROM long WHERE id <= 12;
SELECT * FROM every_way('long', 'long_q', 'bitvec', '{hamming,jaccard}', 30);

-- Dead and moved rows, before and after VACUUM; k of one, and of more than there are rows.
CREATE INDEX t_v ON t USING kann (v);
DELETE FROM t WHERE id % 3 = 0;
UPDATE t SET v = noise(21) WHERE id % 10 = 1;
UPDATE t SET id = id + 10000 WHERE id % 10 = 2;
SELECT k, o.* FROM unnest('{1,40,5000}'::int[]) k, against_sql('t', 'q', 'l2', k) o;
VACUUM t;
SELECT * FROM against_sql('t', 'q', 'l2', 10);

-- Batches and chunks, in the least memory, and a result that spills.
CREATE TABLE big AS SELECT id, near(id % 9, 200) AS v FROM generate_series(1, 1100) id;
SET maintenance_work_mem = '1MB';
SET work_mem = '64kB';
SELECT * FROM against_sql('big', 'big', 'l2', 5, 150);
SELECT * FROM against_sql('big', NULL, 'cosine', 5, 150);
SELECT * FROM pairs_against_sql('big', 'l2', 60, 150);
CREATE INDEX ON big USING kann (v);
SELECT * FROM against_sql('big', NULL, 'l2', 5, 150);

-- The same in parallel workers.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET client_min_messages = debug1;
SELECT count(*) FROM knn_graph('big', 'id', 'v', 3);
SET client_min_messages = warning;
SELECT * FROM against_sql('big', NULL, 'l2', 5, 149);
SELECT * FROM against_sql('big', 'big', 'cosine', 5, 149);
SELECT * FROM against_sql('big', NULL, 'cosine', 5, 149);
SELECT * FROM pairs_against_sql('big', 'l2', 60, 149);
SET max_parallel_workers = 0;
SELECT * FROM against_sql('t', 'q', 'l2', 10);
RESET max_parallel_workers;
RESET parallel_setup_cost;
RESET work_mem;
RESET maintenance_work_mem;

-- Partitions and views, whose own indexes serve a few queries.
SET max_parallel_workers_per_gather = 0;
CREATE TABLE parts (id int, v float8[]) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts SELECT id, noise(21) FROM generate_series(1, 3000) id;
CREATE INDEX ON parts USING kann (v);
ANALYZE parts;
SELECT * FROM against_sql('parts', 'q', 'l2', 5);
SELECT * FROM against_sql('parts', NULL, 'l2', 5, 500);
CREATE VIEW odd AS SELECT * FROM t WHERE id % 2 = 1;
SELECT wrong, recall FROM against_sql('odd', 'q', 'l2', 5);

-- A partial index, and the index of a table with children, lack some rows.
CREATE TABLE child () INHERITS (t);
INSERT INTO child SELECT id + 20000, v FROM q;
SELECT wrong, recall FROM against_sql('t', 'q', 'l2', 5);
CREATE INDEX ON grid USING kann (v) WHERE id > 1000;
SELECT * FROM against_sql('grid', 'grid_q', 'l2', 5);

DROP SCHEMA kann_test CASCADE;
