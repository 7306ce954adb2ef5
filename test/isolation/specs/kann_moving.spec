# Cells split, merge and give up their pages under a reader, which must see each row once.
# The index expression can hold a session inside the index, wherever that reads the table.

setup
{
	CREATE FUNCTION gate(id int, v float8[]) RETURNS float8[] IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
	BEGIN
		IF id > nullif(current_setting('test.gated', true), '')::int THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN v;
	END $$;
	CREATE TABLE t (id int, v float8[]) WITH (autovacuum_enabled = off, vacuum_truncate = off);
	CREATE INDEX i ON t USING kann (gate(id, v));
	INSERT INTO t SELECT i, ARRAY[i, sin(i), cos(i)] FROM generate_series(1, 12000) i;
	DELETE FROM t WHERE id % 10 > 0 OR id BETWEEN 3000 AND 9000;
	CREATE VIEW ordered AS SELECT id FROM t ORDER BY gate(id, v) <-> ARRAY[0,0,0]::float8[];
}

teardown
{
	DROP TABLE t CASCADE;
	DROP FUNCTION gate;
}

session reader
setup { SET enable_seqscan = off; SET enable_sort = off; SET kann.recall = 1; }
step gated { SET test.gated = 0; }
step gated_later { SET test.gated = 1500; }
step open { BEGIN; DECLARE c CURSOR FOR SELECT count(*) OVER (ROWS UNBOUNDED PRECEDING) AS n, id FROM ordered; FETCH 2 FROM c; }
step rest { MOVE 596 IN c; FETCH ALL FROM c; SELECT pg_stat_get_xact_numscans('i'::regclass) > 0 AS by_index; COMMIT; }
step nearest
{
	SELECT count(DISTINCT id), sum(id) FROM (
		SELECT id FROM t WHERE gate(id, v) IS NOT NULL ORDER BY gate(id, v) <-> ARRAY[0,0,0]::float8[] LIMIT 400) s;
}
step everything { SELECT count(*), count(DISTINCT id), sum(id) FROM ordered; }
step filtered
{
	SELECT count(*), count(DISTINCT id), sum(id) FROM (
		SELECT id FROM t WHERE gate(id, v) IS NOT NULL ORDER BY gate(id, v) <-> ARRAY[0,0,0]::float8[] LIMIT 8192) s;
}
teardown { RESET test.gated; }

session writer
setup { SET client_min_messages = warning; }
step close_gate { SELECT pg_advisory_lock(1); }
step open_gate { SELECT pg_advisory_unlock(1); }
step vacuum { VACUUM t; }
step refill { INSERT INTO t SELECT -i, ARRAY[i, 1, 1] FROM generate_series(1, 12000) i; }
step verify { SELECT kann_check('i', true); }

# 599 rows are left. The ids of the nearest 400 are 10..2990 and 9010..10010, and sum to 1409010.
permutation open vacuum refill rest verify
permutation close_gate gated nearest vacuum refill open_gate verify
permutation close_gate gated everything refill vacuum open_gate verify
# The reader is held after it has read some cells.
permutation close_gate gated_later filtered refill vacuum open_gate verify
permutation close_gate gated_later filtered vacuum refill open_gate verify
