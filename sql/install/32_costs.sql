-- What a distance costs, so that the planner can weigh the index against a sort.

CREATE FUNCTION kann_distance_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION kann_distance_support(internal) IS 'planner support for distances on float8[]';

ALTER FUNCTION knn_l2_distance(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_cosine_distance(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_negative_inner_product(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_l1_distance(float8[], float8[]) SUPPORT kann_distance_support;

