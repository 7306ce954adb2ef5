# A reader finds a whole model, old or new, whenever a refresh commits or fails.

setup
{
	CREATE TABLE examples AS SELECT 1 AS x, 'old' AS label;
}
setup
{
	DO $$ BEGIN PERFORM knn_train('model', 'examples', 'label'); END $$;
	UPDATE examples SET label = 'new';
}

teardown
{
	DROP TABLE examples, model;
}

session owner
step begin_refresh { BEGIN; SELECT rows FROM knn_refresh('model'); }
step commit { COMMIT; }
step roll_back { ROLLBACK; }

session reader
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM examples; }
step predict { SELECT knn_predict('model', ARRAY[1]); }
step finish { COMMIT; }
step refresh_too { SELECT rows FROM knn_refresh('model'); }

permutation begin_refresh predict commit
permutation begin_refresh predict roll_back
permutation take_snapshot begin_refresh commit predict finish
permutation begin_refresh refresh_too commit predict
