-- Near-duplicate pairs.

CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8)
    RETURNS TABLE (a text, b text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8)
    IS 'every pair of rows within a radius, once';

-- Not STRICT: id_type is given as a NULL of the type.
CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8, id_type anyelement)
    RETURNS TABLE (a anyelement, b anyelement, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8, anyelement)
    IS 'every pair of rows within a radius, once, with ids in their own type';

