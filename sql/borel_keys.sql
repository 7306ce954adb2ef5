-- Keys that need no fitting.
\pset format unaligned
\pset null NULL

-- 1/4 = .01 and 2/4 = .10 give .0110; in base 3, 1/9 = .01 and 5/9 = .12 give .0112 = 14/81.
SELECT borel_reduce(ARRAY[1, 2], 0, 4), borel_reduce(ARRAY[1, 20], ARRAY[0, 0], ARRAY[4, 40]);
SELECT borel_reduce_groups(ARRAY[1, 5, 3], 2, 0, 9) = ARRAY[14 / 81::float8, 1 / 3::float8];
SELECT borel_reduce_groups(ARRAY[1, 2, 3, 0], 2, 0, 4, base => 2);
-- Squeezed, 0 is .1, 1 is .11 and -1 is .01.
SELECT borel_reduce(ARRAY[0]), borel_reduce(ARRAY[1, -1]), borel_reduce(ARRAY[-1e300]),
    borel_reduce(ARRAY[1e300]) < 1, borel_reduce(ARRAY[-1e-300]) < 0.5;
SELECT borel_reduce('101'::bitvec), borel_reduce(B'01'), borel_reduce(repeat('1100', 26)::bitvec);

-- Untyped literals, other number types, and bounds that change from row to row.
SELECT borel_reduce('{1, -1}'), borel_reduce(' 101 '), borel_reduce('{1,2}', '{0,0}', ' {4,4} '),
    borel_reduce('{1,2}', '0', '4'), borel_reduce('{1,2}'::real[], 0.0, 4::bigint),
    borel_reduce(NULL::float8[]);
SELECT borel_reduce('{1,2}', '{0,0}', format('{%s,%s}', hi, hi)),
    borel_reduce('{1,2}', '0', hi::text), borel_reduce('{1,2}', ARRAY[0, 0], ARRAY[hi, hi])
FROM unnest('{4,4,8}'::int[]) hi;

-- Bounds in a PL/pgSQL variable change where they lie; long ones are compressed.
DO $$
DECLARE hi float8[] := '{4,4}';
BEGIN
    FOR i IN 1..2 LOOP
        hi[1] := 4 * i;
        RAISE NOTICE '%', borel_reduce('{1,2}', '{0,0}'::float8[], hi);
    END LOOP;
END $$;
CREATE TEMP TABLE bounds AS
SELECT array_fill(0::float8, '{999}') lo, array_fill(top, '{999}') hi
FROM unnest('{1,1,4}'::float8[]) top;
SELECT borel_reduce(array_fill(1::float8, '{999}'), lo, hi), pg_column_size(hi) < 999 FROM bounds;

-- Against exact arithmetic on numeric.
SELECT setseed(0.25);
CREATE TEMP TABLE points AS
SELECT d, n, ARRAY(SELECT floor(random() * 1000) FROM generate_series(1, d) WHERE n > 0)::int[] v
FROM unnest('{1,2,3,4,16,51,52}'::int[]) d, generate_series(1, 30) n;
SELECT count(*), count(*) FILTER (WHERE borel_reduce(v, 0, 1000) * 2 ^ 52 = (
    SELECT sum(div(v[t % d + 1] * 2::numeric ^ (t / d + 1), 1000) % 2 * 2::numeric ^ (51 - t))
    FROM generate_series(0, 51) t)) AS exact
FROM points;

-- One coordinate through lo, the last double below hi, hi and beyond: the top does not wrap.
SELECT x, borel_reduce(ARRAY[x], 0, 10), borel_reduce(ARRAY[x, 5, 5, 5], 0, 10)
FROM unnest('{-1e300,0,5e-324,5,9.999999999999998,10,11,1e300}'::float8[]) x;

-- A constant column, and bounds whose difference overflows.
SELECT borel_reduce('{7,2}', '{7,0}', '{7,4}'), borel_reduce('{9,2}', '{7,0}', '{7,4}'),
    borel_reduce('{0}', -1.7e308, 1.7e308), borel_expand(0.25, '{7,0}', '{7,4}');

-- Past 52 dimensions, no coordinate is ignored.
SELECT d, count(*) FILTER (WHERE
    borel_reduce(ARRAY(SELECT CASE j WHEN i THEN 1 ELSE 0.49 END FROM generate_series(1, d) j), 0, 1)
    > 0) AS heard
FROM unnest('{53,200}'::int[]) d, generate_series(1, d) i GROUP BY d ORDER BY d;
SELECT borel_reduce(array_fill(0.75::float8, '{16000}'), 0, 1),
    cardinality(borel_reduce_groups(array_fill(1::float8, '{16000}'), 2147483647, 0, 1));

SELECT bool_and(borel_reduce(borel_expand(key, lo, hi), lo, hi) = key)
FROM points, array_fill(0::float8, ARRAY[d]) lo, array_fill(1024::float8, ARRAY[d]) hi,
    borel_reduce(v, lo, hi) key;

-- The lossless form.
SELECT borel_encode('{1}'), borel_encode('{-1}'), borel_encode('{0,-0}');
SELECT borel_decode(borel_encode('{5e-324,-1.7976931348623157e308,0.1}'));
SELECT bool_and(borel_decode(borel_encode(v)) = v::float8[]),
    count(DISTINCT borel_encode(v)) = count(DISTINCT v)
FROM points;
SELECT array_agg(x ORDER BY borel_encode(ARRAY[x, 1]))
FROM unnest('{3,-1e300,0,1e-300,-2,1e300}'::float8[]) x;

-- Text is read as other programs print it.
SELECT borel_reduce('[1, -1]'), borel_reduce(E'[ 1.e+00\n -1. ]'), borel_reduce('{1,2}', '[0, 0]', '[4. 4.]'),
    borel_reduce_groups('{1,2}', 2, '[0, 0]', '(4, 4)', 2);

-- A NULL coordinate gives a NULL key, and is passed over in fitting.
CREATE TEMP TABLE gaps (x float8, y float8, key float8 GENERATED ALWAYS AS (borel_reduce(ARRAY[x, y], 0, 4)) STORED);
INSERT INTO gaps VALUES (1, 2), (3, NULL) RETURNING *;
SELECT borel_reduce(v), borel_reduce(v, map), borel_transform(v, map), borel_encode(v), borel_reduce_groups(v, 1, 0, 1),
    map::text = (SELECT borel_fit('{1,2}')::text) AS fitted_to_the_other_row
FROM (SELECT ARRAY[1, NULL]::float8[] AS v, borel_fit(ARRAY[x, y]) AS map FROM gaps) s;

\set VERBOSITY default
\set SHOW_CONTEXT never
SELECT borel_reduce('[1. 2. ... 9.]');
SELECT borel_reduce('{1,NaN}'::float8[]);
SELECT borel_reduce('{1,Infinity}', 0, 1);
SELECT borel_reduce('{}', 0, 1);
SELECT borel_encode('{{1},{2}}');
SELECT borel_reduce('{1}', 'NaN'::float8, 1);
SELECT borel_reduce('{1}', 0, 'Infinity'::float8);
SELECT borel_reduce('{1}', '{0}', '{NULL}');
SELECT borel_reduce('{1}', '0', '{1}');
SELECT borel_reduce('{1}', 'low', 'high');
SELECT borel_reduce('{1,2}', 2, 1);
SELECT borel_reduce('{1,2}', '{0,5}', '{4,4}');
SELECT borel_reduce('{1,2}', '{0,0}', '{4}');
SELECT borel_reduce('{1,2,3}', '{0,0}', '{4,4}');
SELECT borel_reduce_groups('{1}', 0, 0, 1);
SELECT borel_reduce_groups('{1}', 1, 0, 1, 1);
SELECT borel_reduce_groups('{1}', 1, 0, 1, 257);
SELECT borel_expand(1, '{0}', '{1}');
SELECT borel_expand('NaN', '{0}', '{1}');
SELECT borel_decode('');
SELECT borel_decode('\x0102');
SELECT borel_decode('\xffffffffffffffff');
