-- Set-up for the SQL benchmarks: one process, no JIT, seeded data, and a timer.
\set ON_ERROR_STOP on
\set QUIET on
CREATE EXTENSION IF NOT EXISTS knn_borel;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET temp_buffers = '512MB';
SELECT setseed(0) \gset

-- Runs a query that returns one number. Gives that number, and the time of the fastest run.
CREATE FUNCTION pg_temp.timed(query text, runs int, OUT result float8, OUT ms float8)
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz;
BEGIN
    FOR run IN 1..runs LOOP
        began := clock_timestamp();
        EXECUTE query INTO result;
        ms := least(ms, extract(epoch FROM clock_timestamp() - began) * 1000);
    END LOOP;
END $$;
