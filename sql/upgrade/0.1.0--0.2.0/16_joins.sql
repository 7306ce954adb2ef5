-- Many queries at once. The joins are not STRICT: id_type is given as a NULL of the type.
-- It needs overloads, since a polymorphic result cannot take its type from a default.

CREATE FUNCTION knn_join(tbl regclass, id name, features name,
                         queries regclass, query_id name, query_features name,
                         k int DEFAULT 10, metric text DEFAULT NULL)
    RETURNS TABLE (query_id text, id text, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_join(regclass, name, name, regclass, name, name, int, text)
    IS 'the k nearest rows to each query';

CREATE FUNCTION knn_join(tbl regclass, id name, features name,
                         queries regclass, query_id name, query_features name,
                         k int, id_type anyelement)
    RETURNS TABLE (query_id anyelement, id anyelement, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_join(regclass, name, name, regclass, name, name, int, anyelement)
    IS 'the k nearest rows to each query, with ids in their own type';

CREATE FUNCTION knn_join(tbl regclass, id name, features name,
                         queries regclass, query_id name, query_features name,
                         k int, metric text, id_type anyelement)
    RETURNS TABLE (query_id anyelement, id anyelement, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_join(regclass, name, name, regclass, name, name, int, text, anyelement)
    IS 'the k nearest rows to each query, with ids in their own type';

CREATE FUNCTION knn_graph(tbl regclass, id name, features name,
                          k int DEFAULT 10, metric text DEFAULT NULL)
    RETURNS TABLE (query_id text, id text, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_graph(regclass, name, name, int, text)
    IS 'the k nearest other rows to each row';

CREATE FUNCTION knn_graph(tbl regclass, id name, features name,
                          k int, id_type anyelement)
    RETURNS TABLE (query_id anyelement, id anyelement, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_graph(regclass, name, name, int, anyelement)
    IS 'the k nearest other rows to each row, with ids in their own type';

CREATE FUNCTION knn_graph(tbl regclass, id name, features name,
                          k int, metric text, id_type anyelement)
    RETURNS TABLE (query_id anyelement, id anyelement, distance float8, rank int)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_graph(regclass, name, name, int, text, anyelement)
    IS 'the k nearest other rows to each row, with ids in their own type';

CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8, metric text)
    RETURNS TABLE (a text, b text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8, text)
    IS 'every pair of rows within a radius, once';

CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8, metric text,
                          id_type anyelement)
    RETURNS TABLE (a anyelement, b anyelement, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8, text, anyelement)
    IS 'every pair of rows within a radius, once, with ids in their own type';

COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8)
    IS 'every pair of rows within a radius, once';
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8, anyelement)
    IS 'every pair of rows within a radius, once, with ids in their own type';

CREATE FUNCTION knn_centroid_add(float8[], anyelement) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION knn_centroid_add(float8[], anyelement) IS 'for knn_centroid: adds a vector';

CREATE FUNCTION knn_centroid_combine(float8[], float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION knn_centroid_combine(float8[], float8[]) IS 'for knn_centroid: adds two states';

CREATE FUNCTION knn_centroid_mean(float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION knn_centroid_mean(float8[]) IS 'for knn_centroid: the mean';

CREATE FUNCTION knn_centroid_majority(float8[]) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION knn_centroid_majority(float8[]) IS 'for knn_centroid: the majority';

CREATE FUNCTION knn_centroid_varbit(float8[]) RETURNS varbit
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN @extschema@.knn_centroid_majority($1)::pg_catalog.varbit;
COMMENT ON FUNCTION knn_centroid_varbit(float8[]) IS 'for knn_centroid: the majority';

CREATE AGGREGATE @extschema@.knn_centroid(v float8[]) (
    STYPE = float8[], INITCOND = '{}', SFUNC = @extschema@.knn_centroid_add,
    COMBINEFUNC = @extschema@.knn_centroid_combine,
    FINALFUNC = @extschema@.knn_centroid_mean, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_centroid(float8[]) IS 'the mean vector';

CREATE AGGREGATE @extschema@.knn_centroid(v bitvec) (
    STYPE = float8[], INITCOND = '{}', SFUNC = @extschema@.knn_centroid_add,
    COMBINEFUNC = @extschema@.knn_centroid_combine,
    FINALFUNC = @extschema@.knn_centroid_majority, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_centroid(bitvec) IS 'the bits that most rows have';

CREATE AGGREGATE @extschema@.knn_centroid(v varbit) (
    STYPE = float8[], INITCOND = '{}', SFUNC = @extschema@.knn_centroid_add,
    COMBINEFUNC = @extschema@.knn_centroid_combine,
    FINALFUNC = @extschema@.knn_centroid_varbit, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.knn_centroid(varbit) IS 'the bits that most rows have';
