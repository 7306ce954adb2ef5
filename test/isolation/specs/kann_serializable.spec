# Each transaction adds a vector if it finds none near it. Both cannot commit.

setup
{
	CREATE TABLE t (v float8[]);
	INSERT INTO t SELECT ARRAY[i, 0] FROM generate_series(1, 100) i;
	CREATE INDEX i ON t USING kann (v);
}

teardown
{
	DROP TABLE t;
}

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step a_nearest { SELECT v FROM t ORDER BY v <-> ARRAY[0,50]::float8[] LIMIT 1; }
step a_insert { INSERT INTO t VALUES (ARRAY[0,50]::float8[]); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step b_radius { SELECT v FROM t WHERE v <-> ARRAY[0,51]::float8[] <= 2; }
step b_locks { SELECT DISTINCT locktype FROM pg_locks WHERE mode = 'SIReadLock' AND relation = 'i'::regclass AND pid = pg_backend_pid(); }
step b_insert { INSERT INTO t VALUES (ARRAY[0,51]::float8[]); }
step b_commit { COMMIT; }

permutation a_nearest b_radius b_locks a_insert b_insert a_commit b_commit
permutation a_nearest a_insert b_radius b_insert b_commit a_commit
permutation a_nearest a_insert a_commit b_radius b_commit
