-- The kann index.

CREATE FUNCTION kann_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION kann_handler(internal) IS 'kann access method handler';
CREATE ACCESS METHOD kann TYPE INDEX HANDLER kann_handler;
COMMENT ON ACCESS METHOD kann IS 'nearest-neighbour and radius search';

-- The planner turns "distance <= radius" into these operators, which an index can be given.
CREATE TYPE @extschema@.kann_float8_ball AS (centre float8[], radius float8, metric int);
COMMENT ON TYPE kann_float8_ball IS 'a radius condition, as an index is given it';
CREATE FUNCTION kann_in_ball(float8[], kann_float8_ball) RETURNS boolean
    AS 'MODULE_PATHNAME', 'kann_float8_in_ball' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION kann_in_ball(float8[], kann_float8_ball) IS 'is the vector in the ball?';
CREATE OPERATOR @extschema@.<<@>> (LEFTARG = float8[], RIGHTARG = kann_float8_ball, FUNCTION = kann_in_ball,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR <<@>> (float8[], kann_float8_ball) IS 'is the vector in the ball?';

CREATE TYPE @extschema@.kann_bitvec_ball AS (centre bitvec, radius float8, metric int);
COMMENT ON TYPE kann_bitvec_ball IS 'a radius condition, as an index is given it';
CREATE FUNCTION kann_in_ball(bitvec, kann_bitvec_ball) RETURNS boolean
    AS 'MODULE_PATHNAME', 'kann_bitvec_in_ball' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION kann_in_ball(bitvec, kann_bitvec_ball) IS 'is the vector in the ball?';
CREATE OPERATOR @extschema@.<<@>> (LEFTARG = bitvec, RIGHTARG = kann_bitvec_ball, FUNCTION = kann_in_ball,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR <<@>> (bitvec, kann_bitvec_ball) IS 'is the vector in the ball?';

CREATE OPERATOR CLASS float8_l2_ops DEFAULT FOR TYPE float8[] USING kann AS
    OPERATOR 1 <-> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_l2_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_l2_ops USING kann IS 'Euclidean distance';
COMMENT ON OPERATOR FAMILY float8_l2_ops USING kann IS 'Euclidean distance';

CREATE OPERATOR CLASS float8_cosine_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <=> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_cosine_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_cosine_ops USING kann IS 'cosine distance';
COMMENT ON OPERATOR FAMILY float8_cosine_ops USING kann IS 'cosine distance';

CREATE OPERATOR CLASS float8_ip_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <#> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_negative_inner_product(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_ip_ops USING kann IS 'negative inner product';
COMMENT ON OPERATOR FAMILY float8_ip_ops USING kann IS 'negative inner product';

CREATE OPERATOR CLASS float8_l1_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <+> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_l1_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_l1_ops USING kann IS 'L1 distance';
COMMENT ON OPERATOR FAMILY float8_l1_ops USING kann IS 'L1 distance';

CREATE OPERATOR CLASS bitvec_hamming_ops DEFAULT FOR TYPE bitvec USING kann AS
    OPERATOR 1 <~> (bitvec, bitvec) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (bitvec, kann_bitvec_ball),
    FUNCTION 1 bitvec_hamming(bitvec, bitvec);
COMMENT ON OPERATOR CLASS bitvec_hamming_ops USING kann IS 'Hamming distance';
COMMENT ON OPERATOR FAMILY bitvec_hamming_ops USING kann IS 'Hamming distance';

CREATE OPERATOR CLASS bitvec_jaccard_ops FOR TYPE bitvec USING kann AS
    OPERATOR 1 <%> (bitvec, bitvec) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (bitvec, kann_bitvec_ball),
    FUNCTION 1 bitvec_jaccard(bitvec, bitvec);
COMMENT ON OPERATOR CLASS bitvec_jaccard_ops USING kann IS 'Jaccard distance';
COMMENT ON OPERATOR FAMILY bitvec_jaccard_ops USING kann IS 'Jaccard distance';

CREATE FUNCTION kann_info(index regclass, OUT rows bigint, OUT cells bigint, OUT depth int,
        OUT sketch_ranges int[], OUT sketch_bits int, OUT bytes_per_row float8,
        OUT format_version int, OUT length int, OUT repeats int)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION kann_info(regclass) IS 'the size and structure of a kann index';

CREATE FUNCTION kann_check(index regclass, heapallindexed bool DEFAULT false) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION kann_check(regclass, bool) IS 'raise an error if a kann index is corrupt';

