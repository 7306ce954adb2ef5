-- The column types under test, by the environment's TYPES: float8 (the default), float4, vector or halfvec.
-- Data is made as float8[] or bitvec, and passed through stored().
\set family float8
\getenv family TYPES
SELECT reals, bits, bit_family, largest, smallest, bit_family = 'bit' AS pgvector
FROM (VALUES ('float8', 'float8[]', 'bitvec', 'bitvec', 1e308, 0),
             ('float4', 'real[]', 'bitvec', 'bitvec', 1e38, 1e-44),
             ('vector', 'vector', '"bit"', 'bit', 1e38, 1e-44),
             ('halfvec', 'halfvec', '"bit"', 'bit', 65504, 0)) t(family, reals, bits, bit_family, largest, smallest)
WHERE family = :'family' \gset
\if :pgvector
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS knn_borel_vector SCHEMA public CASCADE;
\endif

-- An operator class's name.
CREATE FUNCTION class(metric text) RETURNS text IMMUTABLE
RETURN concat(CASE WHEN metric IN ('hamming', 'jaccard') THEN :'bit_family' ELSE :'family' END, '_', metric, '_ops');

CREATE FUNCTION stored(code bitvec) RETURNS :bits IMMUTABLE PARALLEL SAFE RETURN code:::bits;

CREATE FUNCTION stored(v float8[]) RETURNS :reals IMMUTABLE PARALLEL SAFE RETURN v:::reals;

-- The same, for numbers that the type may be unable to hold.
CREATE FUNCTION clamped(v float8[]) RETURNS :reals IMMUTABLE
RETURN ARRAY(SELECT CASE WHEN abs(x) < :smallest THEN 0 ELSE greatest(least(x, :largest), -:largest) END
             FROM unnest(v) x):::reals;

-- The power that takes a magnitude from float8's range to the type's.
CREATE FUNCTION type_range() RETURNS float8 IMMUTABLE RETURN log(:largest) / 308;
