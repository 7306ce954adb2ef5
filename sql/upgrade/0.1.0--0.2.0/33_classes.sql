-- More that kann can index and search by.

CREATE FUNCTION bitvec_tanimoto(bitvec, bitvec) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION bitvec_tanimoto(bitvec, bitvec) IS 'Tanimoto similarity';

-- A real[] uses the operators of float8[], to which it is cast exactly.
CREATE OPERATOR CLASS float4_l2_ops DEFAULT FOR TYPE real[] USING kann AS
    OPERATOR 1 <-> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    FUNCTION 1 (real[], real[]) knn_l2_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float4_l2_ops USING kann IS 'Euclidean distance';

CREATE OPERATOR CLASS float4_cosine_ops FOR TYPE real[] USING kann AS
    OPERATOR 1 <=> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    FUNCTION 1 (real[], real[]) knn_cosine_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float4_cosine_ops USING kann IS 'cosine distance';

CREATE OPERATOR CLASS float4_ip_ops FOR TYPE real[] USING kann AS
    OPERATOR 1 <#> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    FUNCTION 1 (real[], real[]) knn_negative_inner_product(float8[], float8[]);
COMMENT ON OPERATOR CLASS float4_ip_ops USING kann IS 'negative inner product';

CREATE OPERATOR CLASS float4_l1_ops FOR TYPE real[] USING kann AS
    OPERATOR 1 <+> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    FUNCTION 1 (real[], real[]) knn_l1_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float4_l1_ops USING kann IS 'L1 distance';

CREATE OPERATOR CLASS filter_ops DEFAULT FOR TYPE anyelement USING kann AS STORAGE anyelement;
COMMENT ON OPERATOR CLASS filter_ops USING kann IS 'a filter column, after the vector';
