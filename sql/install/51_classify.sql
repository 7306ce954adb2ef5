-- Classification and regression on a table as it stands. Not STRICT: metric may be NULL.
-- PARALLEL RESTRICTED, since the table may be temporary or foreign.

CREATE FUNCTION knn_classify(train regclass, features name, label name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, float8[], integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_classify(train regclass, features name, label name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, bitvec, integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_classify(train regclass, features name, label name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, text, integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, float8[], integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, bitvec, integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, text, integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, float8[], integer, text, text)
    IS 'the mean target of the k nearest rows';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, bitvec, integer, text, text)
    IS 'the mean target of the k nearest rows';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, text, integer, text, text)
    IS 'the mean target of the k nearest rows';
