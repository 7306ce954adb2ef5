-- Comparison, hashing and bitwise operators of bitvec.

CREATE FUNCTION bitvec_eq(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_eq(bitvec, bitvec) IS 'equal';
CREATE OPERATOR @extschema@.= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES);
COMMENT ON OPERATOR = (bitvec, bitvec) IS 'equal';

CREATE FUNCTION bitvec_ne(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_ne(bitvec, bitvec) IS 'not equal';
CREATE OPERATOR @extschema@.<> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel);
COMMENT ON OPERATOR <> (bitvec, bitvec) IS 'not equal';

CREATE FUNCTION bitvec_lt(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_lt(bitvec, bitvec) IS 'less than';
CREATE OPERATOR @extschema@.< (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_lt,
    COMMUTATOR = >, NEGATOR = >=, RESTRICT = scalarltsel, JOIN = scalarltjoinsel);
COMMENT ON OPERATOR < (bitvec, bitvec) IS 'less than';

CREATE FUNCTION bitvec_le(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_le(bitvec, bitvec) IS 'less than or equal';
CREATE OPERATOR @extschema@.<= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_le,
    COMMUTATOR = >=, NEGATOR = >, RESTRICT = scalarlesel, JOIN = scalarlejoinsel);
COMMENT ON OPERATOR <= (bitvec, bitvec) IS 'less than or equal';

CREATE FUNCTION bitvec_gt(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_gt(bitvec, bitvec) IS 'greater than';
CREATE OPERATOR @extschema@.> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_gt,
    COMMUTATOR = <, NEGATOR = <=, RESTRICT = scalargtsel, JOIN = scalargtjoinsel);
COMMENT ON OPERATOR > (bitvec, bitvec) IS 'greater than';

CREATE FUNCTION bitvec_ge(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_ge(bitvec, bitvec) IS 'greater than or equal';
CREATE OPERATOR @extschema@.>= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_ge,
    COMMUTATOR = <=, NEGATOR = <, RESTRICT = scalargesel, JOIN = scalargejoinsel);
COMMENT ON OPERATOR >= (bitvec, bitvec) IS 'greater than or equal';

CREATE FUNCTION bitvec_cmp(bitvec, bitvec) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_cmp(bitvec, bitvec) IS 'B-tree comparison';

CREATE OPERATOR CLASS bitvec_ops DEFAULT FOR TYPE bitvec USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 bitvec_cmp(bitvec, bitvec), FUNCTION 4 btequalimage(oid);
COMMENT ON OPERATOR CLASS bitvec_ops USING btree IS 'the order of varbit';
COMMENT ON OPERATOR FAMILY bitvec_ops USING btree IS 'the order of varbit';

CREATE FUNCTION bitvec_hash(bitvec) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_hash(bitvec) IS 'hash';

CREATE FUNCTION bitvec_hash_extended(bitvec, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_hash_extended(bitvec, bigint) IS 'seeded hash';

CREATE OPERATOR CLASS bitvec_ops DEFAULT FOR TYPE bitvec USING hash AS
    OPERATOR 1 =, FUNCTION 1 bitvec_hash(bitvec), FUNCTION 2 bitvec_hash_extended(bitvec, bigint);
COMMENT ON OPERATOR CLASS bitvec_ops USING hash IS 'equality';
COMMENT ON OPERATOR FAMILY bitvec_ops USING hash IS 'equality';

CREATE FUNCTION bitvec_and(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_and(bitvec, bitvec) IS 'bitwise and';
CREATE OPERATOR @extschema@.& (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_and, COMMUTATOR = &);
COMMENT ON OPERATOR & (bitvec, bitvec) IS 'bitwise and';

CREATE FUNCTION bitvec_or(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_or(bitvec, bitvec) IS 'bitwise or';
CREATE OPERATOR @extschema@.| (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_or, COMMUTATOR = |);
COMMENT ON OPERATOR | (bitvec, bitvec) IS 'bitwise or';

CREATE FUNCTION bitvec_xor(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_xor(bitvec, bitvec) IS 'bitwise exclusive or';
CREATE OPERATOR @extschema@.# (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_xor, COMMUTATOR = #);
COMMENT ON OPERATOR # (bitvec, bitvec) IS 'bitwise exclusive or';

CREATE FUNCTION bitvec_not(bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_not(bitvec) IS 'bitwise not';
CREATE OPERATOR @extschema@.~ (RIGHTARG = bitvec, FUNCTION = bitvec_not);
COMMENT ON OPERATOR ~ (NONE, bitvec) IS 'bitwise not';

