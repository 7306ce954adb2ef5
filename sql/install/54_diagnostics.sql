-- Is k-NN meaningful on this data?

CREATE FUNCTION knn_instability(train regclass, features name, k integer DEFAULT 20,
        c float8 DEFAULT 0.5, metric text DEFAULT NULL, OUT radius float8, OUT mean_count float8,
        OUT median_count float8, OUT unstable_share float8, OUT intrinsic_dimension float8,
        OUT rows bigint, OUT queries bigint)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_instability(regclass, name, integer, float8, text)
    IS 'how many rows lie within 1 + c times the k-NN radius';

CREATE FUNCTION knn_margin_profile(train regclass, features name, label name,
        metric text DEFAULT NULL)
    RETURNS TABLE (radius float8, share float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100;
COMMENT ON FUNCTION knn_margin_profile(regclass, name, name, text)
    IS 'the share of rows within each radius of another class';
