-- B-trees on Borel keys, which the planner uses for boxes and nearest rows.

CREATE FUNCTION borel_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_support(internal) IS 'planner support: loads the library';

ALTER FUNCTION @extschema@.borel_reduce(float8[]) SUPPORT @extschema@.borel_support;
ALTER FUNCTION @extschema@.borel_reduce(float8[], float8[], float8[]) SUPPORT @extschema@.borel_support;
ALTER FUNCTION @extschema@.borel_reduce(float8[], float8, float8) SUPPORT @extschema@.borel_support;
ALTER FUNCTION @extschema@.borel_reduce(float8[], text, text) SUPPORT @extschema@.borel_support;
ALTER FUNCTION @extschema@.borel_reduce(float8[], @extschema@.borel_map) SUPPORT @extschema@.borel_support;

CREATE FUNCTION borel_key(map borel_map, VARIADIC features "any") RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 20 SUPPORT @extschema@.borel_support;
COMMENT ON FUNCTION borel_key(borel_map, "any") IS 'the key of a row in an index made by borel_index';

CREATE FUNCTION borel_within(v float8[], box_lo float8[], box_hi float8[]) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 20 SUPPORT @extschema@.borel_support;
COMMENT ON FUNCTION borel_within(float8[], float8[], float8[]) IS 'is the vector inside the box?';

CREATE FUNCTION borel_index(tbl regclass, features text, name text DEFAULT NULL) RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION borel_index(regclass, text, text) IS 'fit a map, and build a B-tree on its key';

CREATE FUNCTION borel_index(tbl regclass, features text[], name text DEFAULT NULL) RETURNS regclass
    AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION borel_index(regclass, text[], text) IS 'the same, with the columns as an array';

CREATE FUNCTION borel_keep(name text, map borel_map) RETURNS regprocedure
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;
COMMENT ON FUNCTION borel_keep(text, borel_map) IS 'keep a map as a function that returns it';
