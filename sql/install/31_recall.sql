-- Measuring an index.

CREATE FUNCTION kann_recall(index regclass, k int DEFAULT 10, queries text DEFAULT NULL,
        filter text DEFAULT NULL, OUT recall float8, OUT mean_ms float8, OUT exact_ms float8)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION kann_recall(regclass, int, text, text)
    IS 'the recall and speed of a kann index under the current settings, against exact search';

