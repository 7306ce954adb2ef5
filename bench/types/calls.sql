-- Nanoseconds a call, over a table: the scan's time with the call, less its time without.
--
--   test/cluster run psql -f bench/types/calls.sql
\ir timing.sql

CREATE FUNCTION pg_temp.per_call(tbl text, call text) RETURNS numeric LANGUAGE sql AS $$
    SELECT round((with_call.ms - bare.ms) * 1e6 / bare.result)
    FROM pg_temp.timed(format('SELECT count(v) FROM %I', tbl), 5) bare,
         pg_temp.timed(format('SELECT count(%s) FROM %I', replace(call, '$1',
                              format('(SELECT v FROM %I LIMIT 1)', tbl)), tbl), 5) with_call
$$;

-- Uniform random values, in default storage.
SELECT format('CREATE TEMP TABLE bits%s AS
    SELECT v, v::text AS binary_digits, bitvec_to_hex(v) AS hex FROM (
        SELECT bitvec_from_hex(left(string_agg(md5(random()::text), ''''), %1$s / 4)) AS v
        FROM generate_series(1, %s) i, generate_series(0, %1$s / 128) GROUP BY i) codes;
    CREATE TEMP TABLE codes%1$s AS SELECT v FROM bits%1$s', bits, count)
FROM (VALUES (64, 100000), (4096, 4000), (65536, 200)) sizes(bits, count) \gexec

SELECT format('CREATE TEMP TABLE floats%s AS SELECT array_agg(random() - 0.5) AS v
    FROM generate_series(1, %s) i, generate_series(1, %1$s) GROUP BY i', dims, count)
FROM (VALUES (8, 100000), (128, 10000), (768, 2000), (16000, 100)) sizes(dims, count) \gexec

SELECT call, pg_temp.per_call(tbl || 64, call) AS "64 bits",
       pg_temp.per_call(tbl || 4096, call) AS "4,096",
       pg_temp.per_call(tbl || 65536, call) AS "65,536"
FROM (VALUES ('codes', 'v <~> $1'), ('codes', 'v <%> $1'), ('codes', 'v # $1'),
             ('codes', 'v::text'), ('codes', 'bitvec_to_hex(v)'),
             ('bits', 'binary_digits::bitvec'), ('bits', 'bitvec_from_hex(hex)'),
             ('codes', 'bitvec_sketch(v, 16, 256)'),
             ('codes', 'bitvec_sketch(v, 256, 256)')) calls(tbl, call);

-- cardinality does nothing but fetch the array.
SELECT call, pg_temp.per_call('floats8', call) AS "8 dimensions",
       pg_temp.per_call('floats128', call) AS "128", pg_temp.per_call('floats768', call) AS "768",
       pg_temp.per_call('floats16000', call) AS "16,000"
FROM unnest(ARRAY['cardinality(v)', 'v <-> $1', 'v <=> $1', 'v <#> $1', 'v <+> $1',
                  'bitvec_quantize(v)', 'bitvec_project(v, 256)', 'bitvec_project(v, 4096)']) call;
