-- Casts and conversions of bitvec.

CREATE FUNCTION bitvec(bitvec, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_check_length' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bitvec, integer) IS 'check the length';
CREATE CAST (bitvec AS bitvec) WITH FUNCTION bitvec(bitvec, integer) AS IMPLICIT;
COMMENT ON CAST (bitvec AS bitvec) IS 'check the length';

-- Implicit, so that B'0101' and X'1f' work as operands. An implicit cast from varbit would make
-- pgvector's operators on bit ambiguous for varbit operands.
CREATE FUNCTION bitvec(bit) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bit) IS 'the same bits';
CREATE CAST (bit AS bitvec) WITH FUNCTION bitvec(bit) AS IMPLICIT;
COMMENT ON CAST (bit AS bitvec) IS 'the same bits';

CREATE FUNCTION bitvec(varbit) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(varbit) IS 'the same bits';
CREATE CAST (varbit AS bitvec) WITH FUNCTION bitvec(varbit) AS ASSIGNMENT;
COMMENT ON CAST (varbit AS bitvec) IS 'the same bits';

CREATE FUNCTION bitvec(bytea) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_bytea' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bytea) IS 'eight bits a byte, the high bit first';
CREATE CAST (bytea AS bitvec) WITH FUNCTION bitvec(bytea) AS ASSIGNMENT;
COMMENT ON CAST (bytea AS bitvec) IS 'eight bits a byte, the high bit first';

CREATE FUNCTION bitvec(bigint) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_bigint' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bigint) IS '64 bits, the sign bit first';
CREATE CAST (bigint AS bitvec) WITH FUNCTION bitvec(bigint) AS ASSIGNMENT;
COMMENT ON CAST (bigint AS bitvec) IS '64 bits, the sign bit first';

CREATE FUNCTION bitvec(integer) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_int' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(integer) IS '64 bits, as from bigint';
CREATE CAST (integer AS bitvec) WITH FUNCTION bitvec(integer) AS ASSIGNMENT;
COMMENT ON CAST (integer AS bitvec) IS '64 bits, as from bigint';

CREATE FUNCTION bitvec_to_bit(bitvec) RETURNS bit
    AS 'MODULE_PATHNAME', 'bitvec_to_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bit(bitvec) IS 'the same bits';
CREATE CAST (bitvec AS bit) WITH FUNCTION bitvec_to_bit(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bit) IS 'the same bits';

CREATE FUNCTION bitvec_to_varbit(bitvec) RETURNS varbit
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_varbit(bitvec) IS 'the same bits';
CREATE CAST (bitvec AS varbit) WITH FUNCTION bitvec_to_varbit(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS varbit) IS 'the same bits';

CREATE FUNCTION bitvec_to_bytea(bitvec) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bytea(bitvec) IS 'eight bits a byte, the high bit first';
CREATE CAST (bitvec AS bytea) WITH FUNCTION bitvec_to_bytea(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bytea) IS 'eight bits a byte, the high bit first';

CREATE FUNCTION bitvec_to_bigint(bitvec) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bigint(bitvec) IS 'up to 64 bits as a number';
CREATE CAST (bitvec AS bigint) WITH FUNCTION bitvec_to_bigint(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bigint) IS 'up to 64 bits as a number';

CREATE FUNCTION bitvec_from_hex(text) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_hex(text) IS 'four bits for each hexadecimal digit';

CREATE FUNCTION bitvec_to_hex(bitvec) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_hex(bitvec) IS 'lower-case hexadecimal digits';

CREATE FUNCTION bitvec_from_uint(value numeric, bits integer DEFAULT 64) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_uint(value numeric, bits integer)
    IS 'an unsigned number, the high bit first';

