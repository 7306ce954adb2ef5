-- Kinds of table, the commands that rebuild an index, and who may call kann_check.
\set ECHO none
\i test/live.sql
\set ECHO all

CREATE VIEW live.rows AS
SELECT i AS id, CASE WHEN i % 100 > 0 THEN live.point(i, 40) END AS v FROM generate_series(1, 2500) i;

CREATE TEMP TABLE temporary AS SELECT * FROM live.rows WHERE id <= 500;
CREATE INDEX temporary_i ON temporary USING kann (v);
INSERT INTO temporary SELECT * FROM live.rows WHERE id > 500;
DELETE FROM temporary WHERE id % 2 = 0;
VACUUM temporary;
SELECT live.sound('temporary_i');

CREATE TEMP TABLE fleeting (id int, v float8[]) ON COMMIT DELETE ROWS;
CREATE INDEX fleeting_i ON fleeting USING kann (v);
BEGIN;
INSERT INTO fleeting TABLE temporary;
SELECT live.sound('fleeting_i');
COMMIT;
SELECT rows, length FROM kann_info('fleeting_i');

CREATE UNLOGGED TABLE t (id int PRIMARY KEY, v float8[]);
CREATE INDEX i ON t USING kann (v);
INSERT INTO t TABLE live.rows;
SELECT live.sound('i');
ALTER TABLE t SET LOGGED;
SELECT live.sound('i');

-- Rows of a transaction that rolls back stay in the index until VACUUM, and are never returned.
BEGIN;
INSERT INTO t SELECT -id, v FROM t;
SAVEPOINT s;
TRUNCATE t;
INSERT INTO t VALUES (1, '{1,2}');
SELECT rows, length FROM kann_info('i');
ROLLBACK TO s;
SELECT rows, length, live.sound('i') FROM kann_info('i');
ROLLBACK;
SELECT live.sound('i');

UPDATE t SET v = live.point(id + 5000, 40) WHERE id % 3 = 0;
INSERT INTO t TABLE live.rows ON CONFLICT (id) DO UPDATE SET v = excluded.v WHERE t.id % 5 = 0;
SELECT live.sound('i'), live.strays('i');
CLUSTER t USING t_pkey;
SELECT rows, live.sound('i') FROM kann_info('i');
CLUSTER t USING i;
VACUUM FULL t;
SELECT rows, live.sound('i') FROM kann_info('i');
REINDEX INDEX CONCURRENTLY i;
SELECT rows, live.sound('i'), live.strays('i') FROM kann_info('i');
DROP INDEX CONCURRENTLY i;
CREATE INDEX CONCURRENTLY i ON t USING kann (v float8_l1_ops);
SELECT rows, live.sound('i') FROM kann_info('i');
DELETE FROM t WHERE id % 4 = 0;
SET min_parallel_index_scan_size = 0;
VACUUM (PARALLEL 2) t;
SELECT rows, live.sound('i') FROM kann_info('i');

-- A failed insert leaves no lock behind, and the good rows stay.
INSERT INTO t VALUES (0, '{1,2}');
INSERT INTO t VALUES (0, array_fill('NaN'::float8, '{40}'));
INSERT INTO t VALUES (0, array_fill('Infinity'::float8, '{40}'));
SELECT count(*) FROM pg_locks WHERE relation = 'i'::regclass AND locktype = 'tuple';
SELECT rows, live.sound('i') FROM kann_info('i');

-- Splits read vectors back from the table, also through an expression and past a predicate.
CREATE TABLE singles (id int, v real[]);
CREATE INDEX singles_i ON singles USING kann ((v::float8[])) WHERE id % 4 > 0;
INSERT INTO singles SELECT i, ARRAY[live.noise(i, 1), live.noise(i, 2), live.noise(i, 3)] || 2 ^ (-i / 100.0::float8) * 1e12
FROM generate_series(1, 9000) i;
SELECT rows, cells > 2 AS split, kann_check('singles_i', true) FROM kann_info('singles_i');

-- kann_check notices rows that the index lacks, and rows that have changed behind its back.
UPDATE pg_index SET indisready = false WHERE indexrelid = 'i'::regclass;
UPDATE t SET v = live.point(0, 40) WHERE id = 1;
INSERT INTO t SELECT -id, v FROM t WHERE id < 100;
UPDATE pg_index SET indisready = true WHERE indexrelid = 'i'::regclass;
SELECT kann_check('i');
DO $$ BEGIN
    PERFORM kann_check('i', true);
EXCEPTION WHEN index_corrupted THEN
    RAISE NOTICE '%', split_part(SQLERRM, ':', 1);
END $$;

SELECT kann_check('t');
SELECT kann_check('t_pkey');
CREATE ROLE regress_kann_reader;
GRANT SELECT ON t TO regress_kann_reader;
SET ROLE regress_kann_reader;
SELECT kann_check('i');
RESET ROLE;

TRUNCATE t;
SELECT rows, cells, depth, length, kann_check('i', true) FROM kann_info('i');

DROP TABLE t, singles;
DROP ROLE regress_kann_reader;
SET client_min_messages = warning;
DROP SCHEMA live CASCADE;
