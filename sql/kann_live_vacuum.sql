-- VACUUM: space is reused and emptied cells are merged.
\set ECHO none
\i test/live.sql
\set ECHO all

-- Rows are deleted at random from two tables, and oldest first from two whose data drifts.
CREATE TABLE real_random (id int, v :reals) WITH (autovacuum_enabled = off);
CREATE TABLE real_oldest (LIKE real_random) WITH (autovacuum_enabled = off);
CREATE TABLE bits_random (id int, v :bits) WITH (autovacuum_enabled = off);
CREATE TABLE bits_oldest (LIKE bits_random) WITH (autovacuum_enabled = off);
CREATE VIEW live.tables (name, vector, victims) AS VALUES
    ('real_random', 'live.point(i, 48)', 'live.noise(id, max(id) OVER ())'),
    ('real_oldest', 'live.point(i, 47) || i / 300::float8', 'id'),
    ('bits_random', 'live.code(i, 256)', 'live.noise(id, max(id) OVER ())'),
    ('bits_oldest', 'bitvec_project(live.point(i, 4) || ARRAY[sin(i / 6e3), cos(i / 6e3)] || ARRAY[sin(i / 6e3), cos(i / 6e3)], 256)', 'id');

\set ECHO none
SELECT format('CREATE INDEX %s_i ON %1$s USING kann (v)', name),
       format('INSERT INTO %s SELECT i, live.stored(%s) FROM generate_series(1, 6000) i', name, vector)
FROM live.tables \gexec
SELECT format('DELETE FROM %s WHERE id IN (SELECT id FROM %1$s ORDER BY %s LIMIT 3000)', name, victims),
       format('VACUUM %s', name),
       format('INSERT INTO %s SELECT i, live.stored(%s) FROM generate_series(%s + 1, %3$s + 3000) i', name, vector, 3000 * (round + 1))
FROM generate_series(1, 10) round, live.tables ORDER BY round \gexec
\set ECHO all

-- After ten rounds of deleting half, VACUUM and refilling.
CREATE TABLE live.worn AS
SELECT name, i, pg_relation_size(i) AS size, live.sound(i), live.strays(i, 3), (kann_info(i)).rows
FROM live.tables, CAST(name || '_i' AS regclass) i;
SELECT format('REINDEX TABLE %s', name) FROM live.tables \gexec
SELECT name, sound, strays, rows,
       CASE WHEN ratio <= 1.5 THEN 'at most 1.5' ELSE ratio::text END AS times_fresh
FROM live.worn, CAST(size::float8 / pg_relation_size(i) AS float8) ratio;

-- Emptying a table leaves one cell, and filling it again needs few new pages.
DELETE FROM real_random;
VACUUM real_random;
SELECT rows, cells FROM kann_info('real_random_i');
SELECT pg_relation_size('real_random_i') AS before \gset
INSERT INTO real_random SELECT i, live.point(i, 48) FROM generate_series(1, 4000) i;
SELECT pg_relation_size('real_random_i') <= :before AS reused, live.sound('real_random_i');

-- Cells that keep a few rows each are merged too.
SELECT cells AS before FROM kann_info('real_oldest_i') \gset
DELETE FROM real_oldest WHERE id % 40 <> 0;
VACUUM real_oldest;
SELECT rows, cells < :before / 2 AS merged, live.sound('real_oldest_i') FROM kann_info('real_oldest_i');
SELECT reltuples FROM pg_class WHERE relname = 'real_oldest_i';

-- NULLs and zero vectors have cells of their own, even before the first vector.
CREATE TABLE t (id int, v :reals) WITH (autovacuum_enabled = off);
SELECT live.class('cosine') AS cosine \gset
CREATE INDEX i ON t USING kann (v :cosine);
INSERT INTO t SELECT generate_series(1, 13000);
DELETE FROM t WHERE id % 10 <> 0;
VACUUM t;
SELECT rows, length, kann_check('i', true) FROM kann_info('i');
INSERT INTO t SELECT i, ARRAY[i % 3, i % 2] FROM generate_series(13001, 19000) i;
DELETE FROM t WHERE id % 7 = 0;
VACUUM t;
SELECT rows = (SELECT count(*) FROM t) AS complete, live.sound('i') FROM kann_info('i');

DROP TABLE t, real_random, real_oldest, bits_random, bits_oldest;
SET client_min_messages = warning;
DROP SCHEMA live CASCADE;
