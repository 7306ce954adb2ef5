-- Distances on float8[], knn_within, and arguments in every stored form.
\pset format unaligned
\set SHOW_CONTEXT never

-- Each distance, or its SQLSTATE and message.
CREATE FUNCTION pg_temp.distances(a float8[], b float8[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    operator text;
    result text;
    results text[];
BEGIN
    FOREACH operator IN ARRAY '{<->,<=>,<#>,<+>}'::text[] LOOP
        BEGIN
            EXECUTE format('SELECT $1 %s $2', operator) INTO result USING a, b;
        EXCEPTION WHEN OTHERS THEN
            result := SQLSTATE || ' ' || SQLERRM;
        END;
        results := results || result;
    END LOOP;
    RETURN CASE WHEN result = ALL (results) THEN 'all: ' || result
                ELSE array_to_string(results, ', ') END;
END $$;

SET extra_float_digits = 0;
SELECT a, b, pg_temp.distances(a::float8[], b::float8[]) AS "L2, cosine, inner product, L1"
FROM (VALUES ('{3,0}', '{0,4}'), ('{1,2}', '{-3,-6}'), ('{0.1,0.7}', '{0.3,2.1}'),
             ('{0,0}', '{3,4}'), ('[5:6]={3,0}', '{0,4}'),
             ('{3e-300,0}', '{0,4e-300}'), ('{3e300,0}', '{0,4e300}'), ('{5e-324}', '{0}'),
             ('{1e-300,1e-300}', '{1e300,0}'), ('{1e300,2,1e300}', '{1e300,3,-1e300}'),
             ('{100000000,100000000}', '{100000000.375,100000000.5}'), ('{1e308}', '{-1e308}'),
             ('{1,2}', '{1,2,3}'), ('{}', '{}'), ('{{1,2},{3,4}}', '{1,2,3,4}'),
             ('{1,NULL}', '{1,2}'), ('{0,0}', '{1,NaN}'), ('{Infinity}', '{Infinity}'),
             ('{0}', '{-Infinity}')) cases(a, b);
RESET extra_float_digits;
SELECT n, pg_temp.distances(array_fill(1, ARRAY[n]), array_fill(2, ARRAY[n]))
FROM generate_series(16000, 16001) n;

-- Other number types, and an untyped literal beside a typed operand.
SELECT ARRAY[1, 2] <-> ARRAY[4, 6] AS ints, ARRAY[1.5, 2] <+> '{0,0}' AS numerics,
       '{1,2}' <#> ARRAY[3, 4]::real[] AS reals, ARRAY[1, 0]::bigint[] <=> ARRAY[0, 0.5] AS mixed,
       ARRAY[1] <-> NULL IS NULL AS strict;
SELECT v FROM (VALUES (ARRAY[0, 0]), (ARRAY[-1, 0]), (NULL), (ARRAY[1, 0])) t(v)
ORDER BY v <=> '{1,0}';

-- Short-header, plain, compressed and out-of-line arrays, against arithmetic in SQL. The outer
-- row reaches the operator as a parameter that changes at each rescan.
CREATE TEMP TABLE points AS
SELECT dims, variant, array_agg(CASE WHEN variant % 2 = 0 THEN (i * variant % 3)::float8
                                     ELSE sin(i * variant) END ORDER BY i) AS v
FROM unnest(ARRAY[1, 13, 14, 100, 700]) dims, generate_series(1, 4) variant,
     generate_series(1, dims) i
GROUP BY dims, variant;
SELECT DISTINCT dims, pg_column_compression(v) IS NOT NULL AS compressed,
       pg_column_size(v) > 2100 AS out_of_line FROM points WHERE dims >= 100 ORDER BY 1, 2;
SELECT count(*), bool_and(abs(l2 - sqrt(squares)) < 1e-9) AS l2,
       bool_and(abs(cosine - (1 - dot / sqrt(aa * bb))) < 1e-9) AS cosine,
       bool_and(abs(inner_product + dot) < 1e-9) AS inner_product,
       bool_and(abs(l1 - gaps) < 1e-9) AS l1
FROM points a,
     LATERAL (SELECT b.v, b.v <-> a.v AS l2, a.v <=> b.v AS cosine, b.v <#> a.v AS inner_product,
                     a.v <+> b.v AS l1 FROM points b WHERE b.dims = a.dims OFFSET 0) b,
     LATERAL (SELECT sum((x - y) ^ 2) AS squares, sum(x * y) AS dot, sum(x * x) AS aa,
                     sum(y * y) AS bb, sum(abs(x - y)) AS gaps FROM unnest(a.v, b.v) t(x, y)) sums;

-- A PL/pgSQL array changes in place between calls.
DO $$
DECLARE
    v float8[] := '{0,0}';
BEGIN
    FOR i IN 1..3 LOOP
        RAISE NOTICE '%', v <+> '{1,1}';
        v[2] := 10 * i;
    END LOOP;
    v[1] := NULL;
    v[1] := 2;
    RAISE NOTICE '%', v <+> '{1,1}';
    v[1] := NULL;
    RAISE NOTICE '%', v <+> '{1,1}';
END $$;

-- knn_within includes its boundary, and is inlined under any search_path.
SELECT r, knn_within(ARRAY[0, 0], '{3,4}', r) AS floats, knn_within(X'1f', 'x00', r) AS bits
FROM unnest(ARRAY[4.999, 5, NULL]) r;
CREATE TEMP TABLE items (code bitvec, v float8[]);
SET search_path = '';
EXPLAIN (COSTS OFF)
SELECT FROM items WHERE public.knn_within(code, '01', 1) AND public.knn_within(v, '{1}', 2);
