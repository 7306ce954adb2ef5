-- No function shows a caller rows that they could not select.
\set VERBOSITY terse
CREATE ROLE regress_learn_owner;
CREATE ROLE regress_learn_reader;
CREATE SCHEMA guarded;
GRANT ALL ON SCHEMA guarded TO regress_learn_owner, regress_learn_reader;
SET search_path = guarded, public;

SET ROLE regress_learn_owner;
CREATE TABLE cases AS
SELECT i AS id, ARRAY[i]::float8[] AS v, i % 2 AS tenant, CASE i % 2 WHEN 0 THEN 'even' ELSE 'odd' END AS label
FROM generate_series(1, 100) i;

-- A new model is its owner's alone, whatever the default privileges.
ALTER DEFAULT PRIVILEGES IN SCHEMA guarded GRANT SELECT ON TABLES TO PUBLIC, regress_learn_reader;
SELECT rows FROM knn_train('model', 'cases', 'v', 'label', k => 1, scale => 'none');
SET ROLE regress_learn_reader;
SELECT knn_classify('cases', 'v', 'label', '{1}');
SELECT * FROM knn_instability('cases', 'v');
SELECT * FROM knn_margin_profile('cases', 'v', 'label');
SELECT knn_train('stolen', 'cases', 'v', 'label');
SELECT knn_predict('model', '{1}');
SELECT * FROM knn_neighbors('model', '{1}');
SELECT * FROM knn_evaluate('model');
SELECT * FROM knn_confusion('model');
SELECT knn_scale('model', '{1}');
SELECT * FROM knn_features('model');
SELECT * FROM knn_score('model');
SELECT * FROM knn_cross_validate('model');
SELECT * FROM knn_explain('model', '{1}');

-- A grant shares it, and outlasts a refresh, which is the owner's to do.
SET ROLE regress_learn_owner;
GRANT SELECT ON model TO regress_learn_reader;
SELECT rows FROM knn_refresh('model');
SET ROLE regress_learn_reader;
SELECT knn_predict('model', '{1}');
SELECT * FROM knn_confusion('model', 'cases');
SELECT * FROM knn_score('model', 'cases');
SELECT knn_refresh('model');
RESET ROLE;
SELECT knn_refresh('model');

-- Column privileges.
GRANT SELECT (v, tenant) ON cases TO regress_learn_reader;
SET ROLE regress_learn_reader;
SELECT knn_classify('cases', 'v', 'tenant', '{1}', 1);
SELECT knn_classify('cases', 'v', 'label', '{1}', 1);
SELECT rows FROM knn_train('partial', 'cases', 'v', 'tenant');
SELECT knn_train('stolen', 'cases', 'v', 'tenant', 'id');

-- Row security, on a single query and on rows held in memory.
RESET ROLE;
GRANT SELECT ON cases TO regress_learn_reader;
ALTER TABLE cases ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON cases USING (tenant = current_setting('app.tenant')::int);
SET app.tenant = 0;
SET ROLE regress_learn_reader;
SELECT knn_classify('cases', 'v', 'label', ARRAY[i], 1), count(*) FROM generate_series(1, 100) i GROUP BY 1;
SELECT rows FROM knn_instability('cases', 'v');
SELECT count(*) FROM knn_margin_profile('cases', 'v', 'label');
SELECT rows FROM knn_train('mine', 'cases', 'v', 'label');
SELECT * FROM knn_confusion('model', 'cases');

-- The policy's setting changes between two evaluations of one expression.
CREATE FUNCTION leaks() RETURNS int AS $$
DECLARE leaks int := 0;
BEGIN
    FOR i IN 0..59 LOOP
        PERFORM set_config('app.tenant', (i / 30)::text, true);
        leaks := leaks + (knn_classify('cases', 'v', 'tenant', '{1}') <> (i / 30)::text)::int;
    END LOOP;
    RETURN leaks;
END $$ LANGUAGE plpgsql;
SELECT leaks();
DO $$ BEGIN
    FOR i IN 0..59 LOOP
        PERFORM set_config('app.tenant', (i / 30)::text, true);
        ASSERT knn_classify('cases', 'v', 'tenant', '{1}') = (i / 30)::text;
    END LOOP;
END $$;

-- The role changes while a cursor holds the owner's rows.
SET ROLE regress_learn_owner;
BEGIN;
DECLARE answers CURSOR FOR SELECT knn_classify('cases', 'v', 'label', ARRAY[1 + 0 * i], 1) FROM generate_series(1, 100) i;
MOVE 50 IN answers;
FETCH answers;
SET LOCAL ROLE regress_learn_reader;
FETCH answers;
COMMIT;

-- Nothing is found through search_path.
RESET ROLE;
CREATE FUNCTION trap(float8[], float8[]) RETURNS float8 RETURN 1 / 0.0 + $1[1];
CREATE OPERATOR <-> (LEFTARG = float8[], RIGHTARG = float8[], FUNCTION = trap);
CREATE TYPE guarded.float8 AS (x int);
CREATE TYPE guarded.text AS (x int);
SET search_path = guarded, pg_catalog;
SELECT public.knn_classify('cases', 'v', 'label', '{2}', 1), (public.knn_train('pathless', 'cases', 'label')).rows;
SELECT id, class FROM public.knn_neighbors('model', '{2}');

RESET search_path;
SET client_min_messages = warning;
DROP SCHEMA guarded CASCADE;
DROP ROLE regress_learn_owner, regress_learn_reader;
