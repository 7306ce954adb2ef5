-- Distances.

CREATE FUNCTION bitvec_hamming(bitvec, bitvec) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION bitvec_hamming(bitvec, bitvec) IS 'Hamming distance';
CREATE OPERATOR @extschema@.<~> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_hamming,
    COMMUTATOR = <~>);
COMMENT ON OPERATOR <~> (bitvec, bitvec) IS 'Hamming distance';

CREATE FUNCTION bitvec_jaccard(bitvec, bitvec) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION bitvec_jaccard(bitvec, bitvec) IS 'Jaccard distance';
CREATE OPERATOR @extschema@.<%> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_jaccard,
    COMMUTATOR = <%>);
COMMENT ON OPERATOR <%> (bitvec, bitvec) IS 'Jaccard distance';

CREATE FUNCTION knn_l2_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_l2_distance(float8[], float8[]) IS 'Euclidean distance';
CREATE OPERATOR @extschema@.<-> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_l2_distance,
    COMMUTATOR = <->);
COMMENT ON OPERATOR <-> (float8[], float8[]) IS 'Euclidean distance';

CREATE FUNCTION knn_cosine_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_cosine_distance(float8[], float8[]) IS 'cosine distance';
CREATE OPERATOR @extschema@.<=> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_cosine_distance,
    COMMUTATOR = <=>);
COMMENT ON OPERATOR <=> (float8[], float8[]) IS 'cosine distance';

CREATE FUNCTION knn_negative_inner_product(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_negative_inner_product(float8[], float8[]) IS 'negative inner product';
CREATE OPERATOR @extschema@.<#> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_negative_inner_product,
    COMMUTATOR = <#>);
COMMENT ON OPERATOR <#> (float8[], float8[]) IS 'negative inner product';

CREATE FUNCTION knn_l1_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_l1_distance(float8[], float8[]) IS 'L1 distance';
CREATE OPERATOR @extschema@.<+> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_l1_distance,
    COMMUTATOR = <+>);
COMMENT ON OPERATOR <+> (float8[], float8[]) IS 'L1 distance';

-- Not STRICT, and with no SET clause, so that the planner inlines them and sees the operator.
-- Their names are bound when they are created.
CREATE FUNCTION knn_within(a bitvec, b bitvec, radius float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (a OPERATOR(@extschema@.<~>) b) OPERATOR(pg_catalog.<=) radius;
COMMENT ON FUNCTION knn_within(bitvec, bitvec, float8)
    IS 'is the Hamming distance at most the radius?';

CREATE FUNCTION knn_within(a float8[], b float8[], radius float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (a OPERATOR(@extschema@.<->) b) OPERATOR(pg_catalog.<=) radius;
COMMENT ON FUNCTION knn_within(float8[], float8[], float8)
    IS 'is the Euclidean distance at most the radius?';

