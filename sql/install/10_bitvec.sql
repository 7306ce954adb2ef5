-- The bitvec type.

CREATE TYPE @extschema@.bitvec;

CREATE FUNCTION bitvec_in(cstring, oid, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_in(cstring, oid, integer) IS 'text input';

CREATE FUNCTION bitvec_out(bitvec) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_out(bitvec) IS 'text output';

CREATE FUNCTION bitvec_recv(internal, oid, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_recv(internal, oid, integer) IS 'binary input';

CREATE FUNCTION bitvec_send(bitvec) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_send(bitvec) IS 'binary output';

CREATE FUNCTION bitvec_typmod_in(cstring[]) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_typmod_in(cstring[]) IS 'length modifier input';

-- With main storage, a wide row's other columns are compressed and moved out first.
CREATE TYPE @extschema@.bitvec (
    INPUT = bitvec_in, OUTPUT = bitvec_out, RECEIVE = bitvec_recv, SEND = bitvec_send,
    TYPMOD_IN = bitvec_typmod_in, STORAGE = main
);
COMMENT ON TYPE bitvec IS 'a vector of 1 to 65,536 bits';

CREATE FUNCTION length(bitvec) RETURNS integer
    AS 'MODULE_PATHNAME', 'bitvec_length' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION length(bitvec) IS 'number of bits';

CREATE FUNCTION bit_count(bitvec) RETURNS bigint
    AS 'MODULE_PATHNAME', 'bitvec_bit_count' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bit_count(bitvec) IS 'number of set bits';

