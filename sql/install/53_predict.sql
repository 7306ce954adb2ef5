-- Using a model. A query is a vector, its text, or a row whose columns are matched by name.

CREATE FUNCTION knn_predict(model regclass, query float8[])
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, float8[])
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query bitvec)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, bitvec)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query text)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, text)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query record)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, record)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_proba(model regclass, query float8[])
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, float8[])
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query bitvec)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, bitvec)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query text)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, text)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query record)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, record)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_regress(model regclass, query float8[])
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, float8[])
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query bitvec)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, bitvec)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query text)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, text)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query record)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, record)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_neighbors(model regclass, query float8[])
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, float8[])
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query bitvec)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, bitvec)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query text)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, text)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query record)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, record)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_scale(model regclass, query float8[])
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, float8[])
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_scale(model regclass, query text)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, text)
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_scale(model regclass, query record)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, record)
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_evaluate(model regclass)
    RETURNS TABLE (scale text, k integer, weights text, accuracy float8, balanced_accuracy float8,
        rmse float8, metric text)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 200;
COMMENT ON FUNCTION knn_evaluate(regclass)
    IS 'the candidates that training scored, best first';

CREATE FUNCTION knn_confusion(model regclass, test regclass DEFAULT NULL)
    RETURNS TABLE (actual text, predicted text, count bigint)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100;
COMMENT ON FUNCTION knn_confusion(regclass, regclass)
    IS 'the confusion matrix on a test table, or by leave-one-out';
