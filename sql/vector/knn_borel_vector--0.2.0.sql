\echo Use "CREATE EXTENSION knn_borel_vector CASCADE" to load this file. \quit

-- Every name of pgvector's is qualified by its schema, which PostgreSQL 15 cannot substitute.
DO $script$
DECLARE
    theirs pg_catalog.regnamespace := extnamespace FROM pg_catalog.pg_extension
        WHERE extname OPERATOR(pg_catalog.=) 'vector';
    ours pg_catalog.regnamespace := extnamespace FROM pg_catalog.pg_extension
        WHERE extname OPERATOR(pg_catalog.=) 'knn_borel';
    class record;
BEGIN
    FOR class IN SELECT * FROM (VALUES
        ('vector', 'l2', '<->', 'l2_distance', 'Euclidean distance'),
        ('vector', 'cosine', '<=>', 'cosine_distance', 'cosine distance'),
        ('vector', 'ip', '<#>', 'vector_negative_inner_product', 'negative inner product'),
        ('vector', 'l1', '<+>', 'l1_distance', 'L1 distance'),
        ('halfvec', 'l2', '<->', 'l2_distance', 'Euclidean distance'),
        ('halfvec', 'cosine', '<=>', 'cosine_distance', 'cosine distance'),
        ('halfvec', 'ip', '<#>', 'halfvec_negative_inner_product', 'negative inner product'),
        ('halfvec', 'l1', '<+>', 'l1_distance', 'L1 distance'),
        ('bit', 'hamming', '<~>', 'hamming_distance', 'Hamming distance'),
        ('bit', 'jaccard', '<%>', 'jaccard_distance', 'Jaccard distance')
    ) c (type, metric, operator, function, comment) LOOP
        EXECUTE pg_catalog.format($$
            CREATE OPERATOR CLASS @extschema@.%1$s_%2$s_ops %6$s FOR TYPE %7$s.%1$s USING kann AS
                OPERATOR 1 %8$s.%3$s (%7$s.%1$s, %7$s.%1$s) FOR ORDER BY pg_catalog.float_ops,
                FUNCTION 1 %8$s.%4$s(%7$s.%1$s, %7$s.%1$s);
            COMMENT ON OPERATOR CLASS @extschema@.%1$s_%2$s_ops USING kann IS %5$L$$,
            class.type, class.metric, class.operator, class.function, class.comment,
            CASE WHEN class.metric OPERATOR(pg_catalog.=) ANY ('{l2,hamming}') THEN 'DEFAULT' END,
            CASE WHEN class.type OPERATOR(pg_catalog.=) 'bit' THEN 'pg_catalog' ELSE theirs END,
            theirs);
    END LOOP;

    -- These let every function of knn_borel take the types.
    FOR class IN SELECT * FROM (VALUES ('vector'), ('halfvec')) c (type) LOOP
        EXECUTE pg_catalog.format($$
            CREATE FUNCTION @extschema@.knn_%1$s_to_float8(%2$s.%1$s) RETURNS pg_catalog.float8[]
                AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
            COMMENT ON FUNCTION @extschema@.knn_%1$s_to_float8(%2$s.%1$s) IS 'the same numbers';
            CREATE CAST (%2$s.%1$s AS pg_catalog.float8[])
                WITH FUNCTION @extschema@.knn_%1$s_to_float8(%2$s.%1$s) AS IMPLICIT;
            COMMENT ON CAST (%2$s.%1$s AS pg_catalog.float8[]) IS 'the same numbers';

            CREATE FUNCTION @extschema@.knn_centroid_%1$s(pg_catalog.float8[]) RETURNS %2$s.%1$s
                LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN %3$s.knn_centroid_mean($1)::%2$s.%1$s;
            COMMENT ON FUNCTION @extschema@.knn_centroid_%1$s(pg_catalog.float8[]) IS 'for knn_centroid: the mean';
            CREATE AGGREGATE @extschema@.knn_centroid(v %2$s.%1$s) (
                STYPE = pg_catalog.float8[], INITCOND = '{}', SFUNC = %3$s.knn_centroid_add,
                COMBINEFUNC = %3$s.knn_centroid_combine, FINALFUNC = @extschema@.knn_centroid_%1$s, PARALLEL = SAFE);
            COMMENT ON AGGREGATE @extschema@.knn_centroid(%2$s.%1$s) IS 'the mean vector'$$,
            class.type, theirs, ours);
    END LOOP;
END $script$;
