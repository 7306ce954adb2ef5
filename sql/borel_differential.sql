-- Seeded random boxes, balls and nearest rows through each kind of Borel key, against a table scan.
\pset format unaligned
SELECT setseed(0.18);
SET timezone = 'UTC';
CREATE SCHEMA borel_differential;
SET search_path = borel_differential, public;
SET jit = off;

-- The answer of a table scan, after checking that a BorelScan gives the same.
CREATE FUNCTION answer(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan json;
    found text;
    wanted text;
BEGIN
    SET LOCAL enable_indexscan = on;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_sort = off;
    EXECUTE 'EXPLAIN (FORMAT json, COSTS OFF) ' || query INTO plan;
    ASSERT plan::text LIKE '%BorelScan%' AND plan::text NOT LIKE '%"Sort"%', 'no BorelScan: ' || query;
    EXECUTE query INTO found;
    SET LOCAL enable_indexscan = off;
    RESET enable_seqscan;
    RESET enable_sort;
    EXECUTE query INTO wanted;
    ASSERT found IS NOT DISTINCT FROM wanted, format('%s, not %s: %s', found, wanted, query);
    RETURN wanted;
END $$;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
RETURN choices[1 + floor(random() * cardinality(choices))];

-- Runs random queries on these coordinates, with bounds taken from the table's own rows.
CREATE FUNCTION compare(tbl text, vector text, coordinates text[], rounds int,
                        OUT boxes bigint, OUT balls bigint, OUT nearest bigint) LANGUAGE plpgsql AS $$
DECLARE
    a text[];
    b text[];
    box text;
    distance text;
    finite text := (SELECT string_agg(format('abs(%s::float8) < ''Infinity''', c), ' AND ') FROM unnest(coordinates) c);
    ids int[];
BEGIN
    boxes := 0; balls := 0; nearest := 0;
    EXECUTE format('SELECT array_agg(id ORDER BY id) FROM %s WHERE %s', tbl, finite) INTO ids;
    FOR round IN 1..rounds LOOP
        EXECUTE format('SELECT ARRAY[%1$s]::text[], (SELECT ARRAY[%1$s]::text[] FROM %2$s WHERE id = $2) FROM %2$s WHERE id = $1',
                       array_to_string(coordinates, '::text, ') || '::text', tbl)
        INTO a, b USING ids[1 + floor(random() * cardinality(ids))], ids[1 + floor(random() * cardinality(ids))];

        -- Comparisons, or borel_within; each side may be open.
        IF round % 2 = 0 AND tbl NOT LIKE 'reduced%' THEN
            SELECT string_agg(format(pick('%1$s BETWEEN SYMMETRIC %2$L AND %3$L AND %1$s IS NOT NULL', '%s >= %L', '%s > %L', '%s <= %L',
                                          '%2$L > %1$s', 'true', '%1$s > %2$L AND %1$s < ''Infinity''::float8'), c, x, y), ' AND ')
            INTO box FROM unnest(coordinates, a, b) u(c, x, y);
            box := format('%s %s %L AND %s', coordinates[1], pick('=', '>=', '<', '<='), b[1], box);
        ELSE
            SELECT format('borel_within(%s, %L, %L)', vector,
                          array_agg(pick(least(x::float8, y::float8)::text, least(x::float8, y::float8)::text, NULL, '-Infinity')),
                          array_agg(pick(greatest(x::float8, y::float8)::text, greatest(x::float8, y::float8)::text, NULL)))
            INTO box FROM unnest(a, b) u(x, y);
        END IF;
        boxes := boxes + answer(format('SELECT count(*) FROM %s WHERE %s', tbl, box))::int;
        PERFORM answer(format('SELECT sum(hashint4(id)) FROM %s WHERE %s', tbl, box));

        -- The origin is on a row, beside one, or far outside the table.
        SELECT format('%s %s %L::float8[]', vector, pick('<->', '<->', '<+>'), array_agg(x::float8 * factor))
        INTO distance FROM unnest(a) x, (SELECT pick('1', '1.001', '-30')::float8 OFFSET 0) f(factor);
        nearest := nearest + cardinality(answer(format(
            'SELECT array_agg(d) FROM (SELECT %s d FROM %s WHERE %s AND %s ORDER BY d LIMIT %s) s',
            distance, tbl, finite, pick('true', 'true', 'id % 7 = 0', format('(id = %s OR %s)', ids[1], box)), pick('1', '10', '300')))::float8[]);
        PERFORM answer(format('SELECT array_agg(d) FROM (SELECT %s d FROM %s WHERE %s AND %s ORDER BY d LIMIT 20) s',
                              distance, tbl, finite, box));

        -- A radius that some row lies on exactly.
        balls := balls + answer(format('SELECT count(*) FROM %s WHERE %s AND %s <= %L', tbl, finite, distance,
            answer(format('SELECT %s FROM %s WHERE %s ORDER BY 1 OFFSET 30 LIMIT 1', distance, tbl, finite))))::int;
    END LOOP;
END $$;

-- Skew, ties that fill several leaves, and after the fit: rows far outside it, NULL, NaN and infinity.
CREATE TABLE mixed (id int PRIMARY KEY, x float8, n int, r real, m numeric) WITH (autovacuum_enabled = off);
INSERT INTO mixed
SELECT id, exp(8 * random()) - 3, (id % 5 > 0)::int * floor(40 * random() ^ 3), random() - 0.5, round(random()::numeric, 2)
FROM generate_series(1, 1500) id;
SELECT borel_index('mixed', 'x, n, r, m');
INSERT INTO mixed SELECT id + 1500, x * 1e9, n - 1000, r * 1e20, -m FROM mixed WHERE id <= 200;
INSERT INTO mixed SELECT id, 1, 2, 0.25, 0.5 FROM generate_series(1701, 2000) id;
INSERT INTO mixed
SELECT id + 2000, pick(x::text, NULL, 'NaN', 'Infinity', '-Infinity')::float8, pick(n::text, NULL)::int, r, pick(m::text, 'NaN')::numeric
FROM mixed WHERE id <= 200;
DELETE FROM mixed WHERE id % 11 = 0;
VACUUM ANALYZE mixed;
UPDATE mixed SET x = x + 1 WHERE id BETWEEN 100 AND 200;
SELECT * FROM compare('mixed', 'ARRAY[x, n, r, m]', '{x,n,r,m}', 16);
-- Some of the columns, in another order; this array is rounded to real.
SELECT * FROM compare('mixed', 'ARRAY[m, r, n]::float8[]', '{m,r,n}', 4);
SELECT * FROM compare('mixed', '(ARRAY[m, r, n]::real[])::float8[]', '{m,r,n}', 6);

-- A vector column, in a B-tree of three levels.
CREATE TABLE vectors AS
SELECT id, CASE WHEN id % 50 > 0 THEN ARRAY[random() ^ 4, floor(random() * 6), CASE WHEN id % 40 > 0 THEN 1 / random() END] END AS v,
    repeat('x', 500) AS filler
FROM generate_series(1, 2000) id;
SELECT borel_index('vectors', 'v') AS plain_index \gset
DO $$ BEGIN
    EXECUTE replace(pg_get_indexdef('vectors_borel_idx'::regclass), 'vectors_borel_idx', 'deep') || ' INCLUDE (filler) WITH (fillfactor = 10)';
END $$;
DROP INDEX :plain_index;
VACUUM ANALYZE vectors;
SELECT * FROM compare('vectors', 'v', '{v[1],v[2],v[3]}', 8);

-- Hand-made keys of each kind, as expressions and as a generated column. Their bounds cut rows off.
CREATE TABLE reduced AS SELECT id, v FROM vectors;
CREATE INDEX squeezed ON reduced (borel_reduce(v)) WITH (fillfactor = 20);
VACUUM ANALYZE reduced;
SELECT * FROM compare('reduced', 'v', '{v[1],v[2],v[3]}', 6);
DROP INDEX squeezed;
CREATE INDEX bounded ON reduced (borel_reduce(v, '{0.1,2,0}', '{0.9,2,5}'), id);
SELECT * FROM compare('reduced', 'v', '{v[1],v[2],v[3]}', 6);
DROP INDEX bounded;
SELECT borel_keep('ranks', borel_fit_quantiles(v)) FROM reduced WHERE id < 500;
ALTER TABLE reduced ADD key float8 GENERATED ALWAYS AS (borel_reduce(v, ranks())) STORED;
CREATE INDEX ON reduced (key);
SELECT * FROM compare('reduced', 'v', '{v[1],v[2],v[3]}', 6);
CREATE TABLE pairs AS SELECT id, v[2]::int AS a, v[3] AS b FROM vectors;
CREATE INDEX ON pairs (borel_reduce(ARRAY[a, b], 0, 4)) WITH (fillfactor = 10);
VACUUM ANALYZE pairs;
SELECT * FROM compare('pairs', 'ARRAY[a, b]', '{a,b}', 8);
SELECT * FROM compare('pairs', 'ARRAY[a]::float8[]', '{a}', 4);

-- Every comparison between dates and times, across the days on which clocks change.
CREATE TABLE times AS
SELECT id, t::date AS d, t::timestamp AS ts, t AS tz, t::time AS tm, t::timetz AS tt, t - '2024-11-03' AS span
FROM generate_series(1, 300) id, LATERAL (SELECT timestamptz '2024-11-01 00:00+00' + id * interval '20 min') s(t);
SELECT borel_index('times', 'd, ts, tz'), borel_index('times', 'tm, tt, span');
INSERT INTO times VALUES (0, 'infinity', '-infinity', 'infinity');
VACUUM ANALYZE times;
SET timezone = 'America/New_York';
SELECT sum(answer(format('SELECT count(*) FROM times WHERE %s %s %s %L', c, op, type, bound))::int)
FROM unnest('{d,ts,tz}'::text[]) c, unnest('{<,<=,=,>=,>}'::text[]) op, unnest('{date,timestamp,timestamptz}'::text[]) type,
    unnest('{2024-11-03 01:20,infinity}'::text[]) bound;
SELECT sum(answer(format('SELECT count(*) FROM times WHERE %s %s %L', c, op, bound))::int)
FROM (VALUES ('tm', '13:20'), ('tt', '13:20+02'), ('span', '-1 day +26 hours')) s(c, bound), unnest('{<,<=,=,>=,>}'::text[]) op;

SET client_min_messages = warning;
DROP SCHEMA borel_differential CASCADE;
