-- Parameters as clients send them. Each conversion is a function, which postgres_fdw can ship.

CREATE FUNCTION knn_vector(text) RETURNS float8[]
    AS 'MODULE_PATHNAME', 'knn_vector_from_text' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION knn_vector(text) IS 'a vector as JSON, pgvector, NumPy or PostgreSQL prints it';

CREATE FUNCTION knn_vector(anyarray) RETURNS float8[]
    AS 'MODULE_PATHNAME', 'knn_vector_from_array' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION knn_vector(anyarray) IS 'an array of numbers as float8[]';

-- Drivers choose an integer's type by its size, from smallint to numeric.
CREATE FUNCTION bitvec_from_smallint(smallint) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_smallint(smallint) IS '64 bits, as from bigint';
CREATE CAST (smallint AS bitvec) WITH FUNCTION bitvec_from_smallint(smallint) AS ASSIGNMENT;
COMMENT ON CAST (smallint AS bitvec) IS '64 bits, as from bigint';

CREATE FUNCTION bitvec_from_numeric(numeric) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_numeric(numeric) IS '64 bits, signed or unsigned';
CREATE CAST (numeric AS bitvec) WITH FUNCTION bitvec_from_numeric(numeric) AS ASSIGNMENT;
COMMENT ON CAST (numeric AS bitvec) IS '64 bits, signed or unsigned';

