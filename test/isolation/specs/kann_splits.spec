# A split in progress holds back only the writers of its own cell.
# The index expression holds the splitter where it reads a full cell's vectors from the table again.

setup
{
	CREATE FUNCTION gate(id int, v float8[]) RETURNS float8[] IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF id < 0 AND current_setting('test.gated', true) <> '' THEN
			PERFORM pg_advisory_xact_lock_shared(1);
			ASSERT current_setting('test.gated') = 'pass', 'the split fails';
		END IF;
		RETURN v;
	END $$;
	CREATE TABLE t (id int, v float8[]) WITH (autovacuum_enabled = off);
	INSERT INTO t SELECT i, ARRAY[i, sin(i), cos(i)] FROM generate_series(1, 6000) i;
	CREATE INDEX i ON t USING kann (gate(id, v));

	-- So close together that their codes, made far from the centroid, will not do after a split.
	CREATE FUNCTION crowd(i int) RETURNS float8[] RETURN ARRAY[-500 + 1e-6 * sin(i), 70 + 1e-6 * cos(i), 333.3];
	INSERT INTO t SELECT -i, crowd(i) FROM generate_series(1, 300) i;
	CREATE TABLE start AS SELECT cells FROM kann_info('i');
}

teardown
{
	DROP TABLE t, start;
	DROP FUNCTION gate, crowd;
}

session splitter
setup { SET test.gated = pass; }
step doom { SET test.gated = fail; }
step split { INSERT INTO t SELECT 10000 + i, crowd(i) FROM generate_series(301, 4000) i; }

session neighbour
step same_cell { INSERT INTO t VALUES (20000, crowd(0)); }

session other
setup { SET enable_seqscan = off; SET client_min_messages = warning; }
step close_gate { SELECT pg_advisory_lock(1); }
step open_gate { SELECT pg_advisory_unlock(1); }
step mark { UPDATE start SET cells = (SELECT cells FROM kann_info('i')); }
step split_elsewhere
{
	INSERT INTO t SELECT 30000 + i, ARRAY[5900 + i / 50.0, sin(i), cos(i)] FROM generate_series(1, 4000) i;
	SELECT i.cells > start.cells AS has_split FROM kann_info('i') i, start;
}
step vacuum { VACUUM t; }
step verify { SELECT kann_check('i', true), count(*) FROM t WHERE gate(id, v) <-> crowd(0) < 1; }

permutation close_gate split mark split_elsewhere verify same_cell(split) open_gate verify
permutation close_gate doom split same_cell(split) open_gate vacuum verify
