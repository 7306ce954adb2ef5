# An index's first vector fixes its length at once, for every session, committed or not.

setup
{
	CREATE TABLE t (v float8[]);
	CREATE INDEX i ON t USING kann (v);
}

teardown
{
	DROP TABLE t;
}

session a
step a_insert { BEGIN; INSERT INTO t VALUES (ARRAY[1,2]::float8[]); }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
setup { SET enable_seqscan = off; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT v FROM t ORDER BY v <-> ARRAY[0,0]::float8[] LIMIT 5; }
step b_other_length { INSERT INTO t VALUES (ARRAY[1,2,3]::float8[]); }
step b_insert { INSERT INTO t VALUES (ARRAY[3,4]::float8[]); }
step b_search { SELECT v FROM t ORDER BY v <-> ARRAY[0,0]::float8[] LIMIT 5; }
step b_commit { SELECT pg_stat_get_xact_numscans('i'::regclass) > 0 AS by_index; COMMIT; }
step b_reindex { REINDEX INDEX i; }

permutation b_snapshot a_insert b_insert a_commit b_search b_commit b_search
permutation a_insert b_other_length a_abort b_reindex b_other_length
