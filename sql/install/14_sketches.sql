-- Maps into the Hamming cube.

CREATE FUNCTION bitvec_quantize(float8[]) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION bitvec_quantize(float8[]) IS 'a set bit for each coordinate above zero';

CREATE FUNCTION bitvec_project(v float8[], bits integer, seed bigint DEFAULT 0) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION bitvec_project(v float8[], bits integer, seed bigint)
    IS 'sides of random hyperplanes: Hamming distance tracks the angle';

CREATE FUNCTION bitvec_sketch(v bitvec, range integer, bits integer, seed bigint DEFAULT 0)
    RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION bitvec_sketch(v bitvec, range integer, bits integer, seed bigint)
    IS 'v times a random Bernoulli(1/range) matrix, mod 2';

