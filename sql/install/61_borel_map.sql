-- Fitted Borel reductions.

CREATE TYPE @extschema@.borel_map;

CREATE FUNCTION borel_map_in(cstring) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_in(cstring) IS 'text input';

CREATE FUNCTION borel_map_out(borel_map) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_out(borel_map) IS 'text output';

CREATE FUNCTION borel_map_recv(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_recv(internal) IS 'binary input';

CREATE FUNCTION borel_map_send(borel_map) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_send(borel_map) IS 'binary output';

CREATE TYPE @extschema@.borel_map (
    INPUT = borel_map_in, OUTPUT = borel_map_out, RECEIVE = borel_map_recv, SEND = borel_map_send,
    ALIGNMENT = double, STORAGE = external
);
COMMENT ON TYPE borel_map IS 'a fitted reduction of vectors to one number';

CREATE FUNCTION borel_map_info(map borel_map, OUT kind text, OUT dimensions integer,
        OUT cells integer, OUT classes integer, OUT l2_cells integer, OUT map_cells integer,
        OUT bytes integer, OUT format integer)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_info(borel_map) IS 'what a map holds';

CREATE FUNCTION borel_reduce(v float8[], map borel_map) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_mapped' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 500;
COMMENT ON FUNCTION borel_reduce(float8[], borel_map) IS 'the fitted key';

CREATE FUNCTION borel_transform(v float8[], map borel_map) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_transform(float8[], borel_map)
    IS 'a vector in the space where the map keeps neighbours together';

CREATE FUNCTION borel_fit_step(internal, float8[]) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_step(internal, float8[]) IS 'aggregate transition';

CREATE FUNCTION borel_fit_step(internal, float8[], anyelement) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_step(internal, float8[], anyelement) IS 'aggregate transition';

CREATE FUNCTION borel_fit_final(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_final(internal) IS 'aggregate result';

CREATE FUNCTION borel_fit_quantiles_final(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_quantiles_final(internal) IS 'aggregate result';

CREATE AGGREGATE @extschema@.borel_fit(v float8[]) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit(float8[]) IS 'a map that keeps neighbours together';

CREATE AGGREGATE @extschema@.borel_fit(v float8[], label anyelement) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit(float8[], anyelement)
    IS 'a map that keeps neighbours together and classes apart';

CREATE AGGREGATE @extschema@.borel_fit_quantiles(v float8[]) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_quantiles_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit_quantiles(float8[])
    IS 'a monotone map that scales each coordinate by rank';
