# A BorelScan takes predicate locks, and tests its conditions again on a row that was updated meanwhile.

setup
{
	CREATE TABLE spots AS SELECT id, id / 50 AS x, id % 50 AS y FROM generate_series(0, 2499) id;
	CREATE TABLE no_spots (x int, y int);
	CREATE INDEX ON no_spots (borel_reduce(ARRAY[x, y], 0, 50));
	SELECT borel_index('spots', 'x, y');
}

teardown { DROP TABLE spots, no_spots; }

session a
setup { SET enable_seqscan = off; }
step a_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_plan { EXPLAIN (COSTS OFF) SELECT count(*) FROM spots WHERE x > 60 AND y > 60; }
step a_box { SELECT count(*) FROM spots WHERE x > 60 AND y > 60; }
step a_empty { SELECT count(*) FROM no_spots WHERE x > 0; }
step a_insert { INSERT INTO spots VALUES (-1, -5, -5); }
step a_move { BEGIN; UPDATE spots SET x = 9 WHERE id = 0; UPDATE spots SET id = -1 WHERE id = 1; }
step a_commit { COMMIT; }

session b
setup { SET enable_seqscan = off; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_nearest { SELECT id FROM spots ORDER BY ARRAY[x, y]::float8[] <-> ARRAY[-5, -5]::float8[] LIMIT 1; }
step b_insert { INSERT INTO spots VALUES (-2, 70, 70); }
step b_insert_first { INSERT INTO no_spots VALUES (1, 1); }
step b_delete { DELETE FROM spots WHERE x = 0 AND y <= 1 RETURNING id; }
step b_commit { COMMIT; }

# Write skew: each inserts a row that the other's search would have found.
permutation a_serializable b_serializable a_plan a_box b_nearest a_insert b_insert a_commit b_commit
permutation a_serializable b_serializable a_empty b_nearest a_insert b_insert_first a_commit b_commit

# Of two updated rows, only the one that is still in the box is deleted.
permutation a_move b_delete a_commit
