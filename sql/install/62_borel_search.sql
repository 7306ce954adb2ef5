-- Search by Borel key.

-- The planner takes a join on one range for a ninth of the table, which is more than all the
-- ranges of a query hold together. Counting each range would bring on JIT and parallel workers.
CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo float8[], hi float8[],
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], float8[], float8[], integer)
    IS 'key ranges that cover a box, with bounds for each coordinate';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo float8, hi float8,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], float8, float8, integer)
    IS 'key ranges that cover a box, with the same bounds for all coordinates';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo text, hi text,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], text, text, integer)
    IS 'key ranges that cover a box, with bounds as untyped literals';

CREATE FUNCTION borel_ranges(box_lo text, box_hi text, lo text, hi text,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1
    BEGIN ATOMIC
        SELECT * FROM @extschema@.borel_ranges(@extschema@.knn_vector(box_lo),
                                               @extschema@.knn_vector(box_hi), lo, hi, max_ranges);
    END;
COMMENT ON FUNCTION borel_ranges(text, text, text, text, integer)
    IS 'key ranges that cover a box, with corners and bounds as untyped literals';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], map borel_map,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_ranked'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], borel_map, integer)
    IS 'key ranges that cover a box, under a map of quantiles';

CREATE FUNCTION borel_ranges(map borel_map, query float8[], cells integer DEFAULT 8,
        metric text DEFAULT 'l2') RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_near'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(borel_map, float8[], integer, text)
    IS 'the key ranges where a query''s neighbours lie';

-- On a large table its query is overestimated, and compiling it takes longer than running it.
CREATE FUNCTION borel_neighbors(tbl regclass, id name, key name, features name, map borel_map,
        query float8[], k integer DEFAULT 10, cells integer DEFAULT 0, metric text DEFAULT 'l2')
    RETURNS TABLE (id text, distance float8)
    AS 'MODULE_PATHNAME'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 10000 ROWS 10 SET jit = off;
COMMENT ON FUNCTION borel_neighbors(regclass, name, name, name, borel_map, float8[], integer, integer, text)
    IS 'nearest rows, through a B-tree on their keys';

CREATE FUNCTION borel_classify(train regclass, key name, label name, query_key float8,
        k integer DEFAULT 5) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION borel_classify(regclass, name, name, float8, integer)
    IS 'the vote of the k nearest keys';
