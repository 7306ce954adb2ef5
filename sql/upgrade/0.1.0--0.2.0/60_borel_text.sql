-- Vectors given as text may be in any common notation.

CREATE OR REPLACE FUNCTION borel_reduce(v text) RETURNS float8
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN CASE WHEN pg_catalog.translate(v, '{[(,', '') OPERATOR(pg_catalog.<>) v COLLATE pg_catalog."C"
                THEN @extschema@.borel_reduce(@extschema@.knn_vector(v))
                ELSE @extschema@.borel_reduce(v::@extschema@.bitvec) END;

CREATE OR REPLACE FUNCTION borel_ranges(box_lo text, box_hi text, lo text, hi text,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1
    BEGIN ATOMIC
        SELECT * FROM @extschema@.borel_ranges(@extschema@.knn_vector(box_lo),
                                               @extschema@.knn_vector(box_hi), lo, hi, max_ranges);
    END;

