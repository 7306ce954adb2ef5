-- Milliseconds for each function that reads a table, on a small one and on one 50 times as large.
-- It shows fixed costs, and growth that is worse than the job needs.
--
--   test/cluster run -c shared_buffers=1GB psql -f bench/functions.sql
\ir types/timing.sql
SET client_min_messages = warning;

-- 32 dimensions in 20 overlapping clusters.
CREATE FUNCTION pg_temp.make(count int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS t, model;
    CREATE TABLE t AS
    SELECT id, id % 20 % 3 AS label, v, bitvec_project(v, 64) AS code, v[1] AS x, v[2] AS y
    FROM generate_series(1, count) id,
         LATERAL (SELECT ARRAY(SELECT sin(id % 20 * i) + 2 * random() - 1 FROM generate_series(1, 32) i)) e (v);
    ALTER TABLE t ADD PRIMARY KEY (id);
    CREATE VIEW few AS SELECT * FROM t WHERE id <= 100;
    ANALYZE t;
END $$;

CREATE FUNCTION pg_temp.run(statement text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 0;
END $$;

CREATE TEMP TABLE steps AS SELECT * FROM unnest(ARRAY[
    $$SELECT count(knn_classify('t', 'v', 'label', v)) FROM few$$,
    $$SELECT count(*) FROM knn_join('t', 'id', 'v', 'few', 'id', 'v')$$,
    $$CREATE INDEX t_v ON t USING kann (v)$$,
    $$SELECT count(knn_classify('t', 'v', 'label', v)) FROM few$$,
    $$SELECT count(knn_regress('t', 'v', 'x', v)) FROM few$$,
    $$SELECT count(*) FROM knn_join('t', 'id', 'v', 'few', 'id', 'v')$$,
    $$SELECT count(*) FROM knn_graph('t', 'id', 'v')$$,
    $$SELECT count(*) FROM knn_pairs('t', 'id', 'v', 2.2)$$,
    $$SELECT count(*) FROM knn_pairs('t', 'id', 'code', 3)$$,
    $$SELECT knn_centroid(v), knn_centroid(code) FROM t$$,
    $$SELECT knn_vote(label, x), knn_mean(y, x) FROM (SELECT label, abs(x) AS x, y FROM t) s$$,
    $$SELECT * FROM kann_info('t_v')$$,
    $$SELECT kann_check('t_v', true)$$,
    $$SELECT * FROM kann_recall('t_v')$$,
    $$ANALYZE t$$,
    $$SELECT * FROM knn_instability('t', 'v')$$,
    $$SELECT count(*) FROM knn_margin_profile('t', 'v', 'label')$$,
    $$SELECT * FROM knn_train('model', 't', features => 'v', label => 'label')$$,
    $$SELECT count(knn_predict('model', v)) FROM few$$,
    $$SELECT count(knn_predict('model', v)) FROM t WHERE id <= 2000$$,
    $$SELECT count(*) FROM few, knn_neighbors('model', v)$$,
    $$SELECT count(*) FROM few, knn_explain('model', v)$$,
    $$SELECT * FROM knn_score('model')$$,
    $$SELECT * FROM knn_score('model', 'few')$$,
    $$SELECT count(*) FROM knn_cross_validate('model')$$,
    $$SELECT count(*) FROM knn_confusion('model')$$,
    $$SELECT count(*) FROM knn_features('model')$$,
    $$SELECT borel_index('t', 'x, y')$$,
    $$SELECT borel_fit(v) IS NULL FROM t$$,
    $$SELECT borel_fit(v, label) IS NULL FROM t$$,
    $$SELECT borel_fit_quantiles(v) IS NULL FROM t$$
]) WITH ORDINALITY s (statement, n);

CREATE FUNCTION pg_temp.times(count int) RETURNS TABLE (n bigint, ms numeric) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_temp.make(count);
    RETURN QUERY SELECT s.n, round((pg_temp.timed(format('SELECT pg_temp.run(%L)', statement), 1)).ms::numeric, 1) FROM steps s;
    DROP VIEW few;
END $$;

CREATE TEMP TABLE small AS SELECT * FROM pg_temp.times(2000);
CREATE TEMP TABLE large AS SELECT * FROM pg_temp.times(100000);
SELECT statement, small.ms AS "2,000 rows", large.ms AS "100,000 rows"
FROM steps JOIN small USING (n) JOIN large USING (n) ORDER BY n;
