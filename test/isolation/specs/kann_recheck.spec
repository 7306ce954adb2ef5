# A statement that waits for a row tests the row's new version, whichever side KannScan is on.

setup
{
	CREATE TABLE t (id int, v float8[]);
	CREATE TABLE counts (id int PRIMARY KEY, n int);
	INSERT INTO t SELECT i, ARRAY[i, 0] FROM generate_series(1, 100) i;
	INSERT INTO counts SELECT id, 0 FROM t;
	CREATE INDEX i ON t USING kann (v);
}

teardown { DROP TABLE t, counts; }

session writer
setup { BEGIN; }
step count { UPDATE counts SET n = 10 WHERE id = 2; }
step move { UPDATE t SET v = ARRAY[id * id * id / 2.0, 0] WHERE id IN (1, 2); }
step commit { COMMIT; }

session waiter
setup { BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; }
step join
{
	WITH u AS (UPDATE counts c SET n = n + (v <-> ARRAY[0, 0]::float8[]) FROM t
	           WHERE t.id = c.id AND v <-> ARRAY[0, 0]::float8[] <= 3 RETURNING c.*)
	SELECT * FROM u ORDER BY id;
}
step lock
{
	SELECT id, v <-> ARRAY[0, 0]::float8[] AS d FROM t WHERE v <-> ARRAY[0, 0]::float8[] <= 3
	ORDER BY d LIMIT 2 FOR UPDATE;
}
step used { SELECT pg_stat_get_xact_numscans('i'::regclass) > 0 AS by_index; COMMIT; }

permutation count join commit used
permutation move lock commit used
