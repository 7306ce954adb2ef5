-- Borel keys that need no fitting. A text overload is what an untyped literal resolves to.

CREATE FUNCTION borel_reduce(v float8[]) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_squeezed' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[]) IS 'one sortable number in [0, 1) for any vector';

CREATE FUNCTION borel_reduce(v float8[], lo float8[], hi float8[]) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], float8[], float8[])
    IS 'the min-max key, with bounds for each coordinate';

CREATE FUNCTION borel_reduce(v float8[], lo float8, hi float8) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], float8, float8)
    IS 'the min-max key, with the same bounds for all coordinates';

CREATE FUNCTION borel_reduce(v float8[], lo text, hi text) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], text, text)
    IS 'the min-max key, with bounds as untyped literals';

CREATE FUNCTION borel_reduce(v bitvec) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bits' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(bitvec) IS 'the bits as the binary digits of one number';

CREATE FUNCTION borel_reduce(v text) RETURNS float8
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN CASE WHEN pg_catalog.translate(v, '{[(,', '') OPERATOR(pg_catalog.<>) v COLLATE pg_catalog."C"
                THEN @extschema@.borel_reduce(@extschema@.knn_vector(v))
                ELSE @extschema@.borel_reduce(v::@extschema@.bitvec) END;
COMMENT ON FUNCTION borel_reduce(text) IS 'the key of an array or a bitvec, as an untyped literal';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo float8[], hi float8[],
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, float8[], float8[], integer)
    IS 'a key for each group of coordinates, with bounds for each coordinate';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo float8, hi float8,
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, float8, float8, integer)
    IS 'a key for each group of coordinates, with the same bounds for all coordinates';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo text, hi text,
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, text, text, integer)
    IS 'a key for each group of coordinates, with bounds as untyped literals';

CREATE FUNCTION borel_expand(key float8, lo float8[], hi float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_expand(float8, float8[], float8[])
    IS 'the centre of a min-max key''s box';

CREATE FUNCTION borel_encode(v float8[]) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_encode(float8[]) IS 'the lossless, sortable interleaving';

CREATE FUNCTION borel_decode(code bytea) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_decode(bytea) IS 'the inverse of borel_encode';
