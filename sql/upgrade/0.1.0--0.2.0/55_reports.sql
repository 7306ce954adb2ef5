-- Judging and explaining a model, and its answers in the types of the user's columns.

CREATE FUNCTION knn_features(model regclass)
    RETURNS TABLE (name text, type text, used boolean, reason text, importance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 20;
COMMENT ON FUNCTION knn_features(regclass)
    IS 'how a model uses each column of its training table';

CREATE FUNCTION knn_score(model regclass, test regclass DEFAULT NULL, OUT rows bigint,
        OUT accuracy float8, OUT balanced_accuracy float8, OUT auc float8, OUT log_loss float8,
        OUT rmse float8, OUT mae float8, OUT r2 float8, OUT baseline float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_score(regclass, regclass)
    IS 'the measures of a model on a test table, or by leave-one-out';

CREATE FUNCTION knn_cross_validate(model regclass)
    RETURNS TABLE (id text, actual text, predicted text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_cross_validate(regclass)
    IS 'each training row, predicted without it';

CREATE FUNCTION knn_probability(model regclass, query float8[], class text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_probability(regclass, float8[], text)
    IS 'the calibrated probability of one class';

CREATE FUNCTION knn_probability(model regclass, query bitvec, class text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_probability(regclass, bitvec, text)
    IS 'the calibrated probability of one class';

CREATE FUNCTION knn_probability(model regclass, query text, class text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_probability(regclass, text, text)
    IS 'the calibrated probability of one class';

CREATE FUNCTION knn_probability(model regclass, query record, class text)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_probability(regclass, record, text)
    IS 'the calibrated probability of one class';

CREATE FUNCTION knn_explain(model regclass, query float8[])
    RETURNS TABLE (name text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 100000 ROWS 20;
COMMENT ON FUNCTION knn_explain(regclass, float8[])
    IS 'what each column did to an answer';

CREATE FUNCTION knn_explain(model regclass, query bitvec)
    RETURNS TABLE (name text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 100000 ROWS 20;
COMMENT ON FUNCTION knn_explain(regclass, bitvec)
    IS 'what each column did to an answer';

CREATE FUNCTION knn_explain(model regclass, query text)
    RETURNS TABLE (name text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 100000 ROWS 20;
COMMENT ON FUNCTION knn_explain(regclass, text)
    IS 'what each column did to an answer';

CREATE FUNCTION knn_explain(model regclass, query record)
    RETURNS TABLE (name text, value text, effect float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 100000 ROWS 20;
COMMENT ON FUNCTION knn_explain(regclass, record)
    IS 'what each column did to an answer';

-- Not STRICT: the last argument gives only a type, and may be NULL.

CREATE FUNCTION knn_cross_validate(model regclass, id_type anyelement)
    RETURNS TABLE (id anyelement, actual text, predicted text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_cross_validate(regclass, anyelement)
    IS 'each training row, predicted without it, with ids in their own type';

CREATE FUNCTION knn_predict(model regclass, query float8[], label_type anyelement)
    RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, float8[], anyelement)
    IS 'the label that a model predicts, in its own type';

CREATE FUNCTION knn_predict(model regclass, query bitvec, label_type anyelement)
    RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, bitvec, anyelement)
    IS 'the label that a model predicts, in its own type';

CREATE FUNCTION knn_predict(model regclass, query text, label_type anyelement)
    RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, text, anyelement)
    IS 'the label that a model predicts, in its own type';

CREATE FUNCTION knn_predict(model regclass, query record, label_type anyelement)
    RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, record, anyelement)
    IS 'the label that a model predicts, in its own type';

CREATE FUNCTION knn_neighbors(model regclass, query float8[], id_type anyelement)
    RETURNS TABLE (id anyelement, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, float8[], anyelement)
    IS 'the rows behind a prediction, with ids in their own type';

CREATE FUNCTION knn_neighbors(model regclass, query bitvec, id_type anyelement)
    RETURNS TABLE (id anyelement, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, bitvec, anyelement)
    IS 'the rows behind a prediction, with ids in their own type';

CREATE FUNCTION knn_neighbors(model regclass, query text, id_type anyelement)
    RETURNS TABLE (id anyelement, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, text, anyelement)
    IS 'the rows behind a prediction, with ids in their own type';

CREATE FUNCTION knn_neighbors(model regclass, query record, id_type anyelement)
    RETURNS TABLE (id anyelement, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, record, anyelement)
    IS 'the rows behind a prediction, with ids in their own type';
