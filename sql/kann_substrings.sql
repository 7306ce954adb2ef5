-- WITH (radius = r): searches through the substring tables give what a table scan gives.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- Codes in families of about 20, each with up to 4 bits of its own.
CREATE FUNCTION code(id int, bits int) RETURNS bitvec IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    code varbit := substr(('x' || repeat(md5((id % 400)::text) || md5((-id % 400)::text), bits / 256 + 1))::varbit::text, 1, bits);
BEGIN
    FOR i IN 1 .. id % 997 % 5 LOOP
        code := set_bit(code, (hashint4(5 * id + i) & 2147483647) % bits, (hashint4(-5 * id - i) & 1));
    END LOOP;
    RETURN code;
END $$;
CREATE FUNCTION pages(source text) RETURNS int LANGUAGE sql SET enable_seqscan = off
RETURN (scan('SELECT id FROM ' || source) ->> 'Substring Pages Read')::int;

-- The rows within each radius of a few rows, if the tables give just those of a table scan.
CREATE FUNCTION balls(tbl text, op text, radius int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    centre text;
    source text;
    counts int[] := array_fill(0, ARRAY[radius + 1]);
BEGIN
    FOR centre IN EXECUTE format('SELECT code::text FROM %s WHERE code IS NOT NULL ORDER BY hashint4(id) LIMIT 3', tbl) LOOP
        FOR r IN 0 .. radius LOOP
            source := format('%s WHERE code %s %L <= %s', tbl, op, centre, r);
            ASSERT pages(source) > 0, source;
            counts[r + 1] := counts[r + 1] + within(source);
        END LOOP;
    END LOOP;
    RETURN counts;
END $$;

CREATE TABLE hashes (id int, tag int, code bitvec) WITH (autovacuum_enabled = off);
INSERT INTO hashes SELECT id, id % 3, CASE WHEN id % 500 > 0 THEN code(id, 64) END FROM generate_series(1, 8000) id;
CREATE INDEX hashes_code ON hashes USING kann (code, tag) WITH (radius = 3);
ANALYZE hashes;
SELECT balls('hashes', '<~>', 3), kann_check('hashes_code', true);
SELECT format('code <~> %L', code) AS d, code AS c FROM hashes WHERE id = 1 \gset

-- The planner chooses them, and a greater radius searches the cells.
EXPLAIN (COSTS false) SELECT id FROM hashes WHERE code <~> 'x9e3779b97f4a7c15' <= 3 ORDER BY code <~> 'x9e3779b97f4a7c15' LIMIT 5;
SELECT pages(source), within(source) FROM format('hashes WHERE %s <= 4', :'d') source;

-- Other spellings, filters, orders and limits. The answers are exact at any recall.
SET kann.recall = 0.1;
SELECT pages(source) > 0 AS by_tables, within(source), ordered(source, :'d', 3) AS few,
       ordered(source, :'d', 5, 4) AS page, ordered(source, :'d') AS all
FROM unnest(ARRAY[:'d' || ' < 3.5', :'d' || ' = 2', :'d' || ' BETWEEN 1 AND 3', '1 - (' || :'d' || ') / 64 >= 0.96',
                  format('knn_within(code, %L, 3)', :'c'), :'d' || ' <= 3 AND tag = 1', :'d' || ' <= 3 AND id % 7 > 2']) condition,
     concat('hashes WHERE ', condition) source;
RESET kann.recall;
SELECT within(format('hashes WHERE code <<@>> (%L, 2, 4)::kann_bitvec_ball', :'c'), node => 'kann Bitmap')
           = within('hashes WHERE ' || :'d' || ' <= 2') AS by_bitmap,
       within('hashes WHERE ' || :'d' || ' <= -1') AS negative,
       error_of($$SELECT within('hashes WHERE code <~> ''0101'' <= 1')$$) AS another_length;

-- A join with a radius for each row, on both sides of the option, and NULL centres.
CREATE TABLE probes AS SELECT id AS probe, code AS centre, id % 7 AS r FROM hashes WHERE id % 125 = 0;
ANALYZE probes;
SELECT within('probes JOIN hashes ON code <~> centre <= r', 'probe * 10000 + id');

-- Inserts split the nodes, and VACUUM removes keys, whose places in the table are then reused.
DELETE FROM hashes WHERE id % 3 = 0;
VACUUM hashes;
INSERT INTO hashes SELECT id, 0, code(id * 7, 64) FROM generate_series(8001, 12000) id;
UPDATE hashes SET code = ~code WHERE id % 10 = 0;
SELECT balls('hashes', '<~>', 3), kann_check('hashes_code', true);

-- A cursor that is open while the nodes split gives its own rows once.
BEGIN;
SET LOCAL enable_seqscan = off;
SELECT within('hashes WHERE ' || :'d' || ' <= 3');
DECLARE near CURSOR FOR SELECT id FROM hashes WHERE :d <= 3;
MOVE 1 IN near;
INSERT INTO hashes SELECT id, 0, code(1 + id * 400, 64) FROM generate_series(12001, 14000) id;
MOVE ALL IN near;
SELECT :ROW_COUNT + 1 AS rows;
ROLLBACK;

-- An index grown from empty, at lengths that are odd, long, and folded. Each takes the last one's place.
CREATE TABLE grown (id int, code bitvec) WITH (autovacuum_enabled = off);
CREATE INDEX grown_code ON grown USING kann (code) WITH (radius = 5);
SELECT within($$grown WHERE code <~> '0101' <= 1$$) AS empty;
SELECT 'DELETE FROM grown', format('INSERT INTO grown SELECT id, code(id, %s) FROM generate_series(1, %s) id', bits, rows),
       format('SELECT %s AS bits, balls(''grown'', ''<~>'', %s), kann_check(''grown_code'', true)', bits, radius), 'VACUUM grown'
FROM (VALUES (37, 2000, 1), (256, 2000, 5), (2000, 3000, 5)) t(bits, rows, radius) \gexec
SELECT pages(source) > 0 AS by_tables, ordered(source, d, 3) AS few, ordered(source, d) AS all
FROM format('code <~> %L', code(1, 2000)) d, format('grown WHERE %s <= 3', d) source;

-- Skew. A search reads the copies of one code only if they are in its answer, and only up to its limit.
CREATE TABLE skewed AS
SELECT id, (CASE id % 3 WHEN 0 THEN 0 WHEN 1 THEN h & 4294967295 ELSE h & -4294967296 END)::bitvec AS code
FROM generate_series(1, 60000) id, hashint8extended(id, 0) h;
SET maintenance_work_mem = '1MB';
CREATE INDEX ON skewed USING kann (code) WITH (radius = 3);
RESET maintenance_work_mem;
SELECT pages(format('skewed WHERE code <~> %L <= 3', 0::bigint::bitvec)) > 150 AS all_copies,
       pages(format('skewed WHERE code <~> %L <= 3 LIMIT 1', 0::bigint::bitvec)) < 5 AS one_copy,
       pages(format('skewed WHERE code <~> %L <= 3 ORDER BY code <~> %1$L LIMIT 1', 1::bigint::bitvec)) < 10 AS nearest_copy;
SELECT max(pages(format('skewed WHERE code <~> %L <= 3', (15::bigint << shift)::bitvec))) < 30 AS just_outside
FROM generate_series(0, 60, 3) shift;
SELECT max(pages(format('skewed WHERE code <~> %L <= 3', code))) < 20 AS half_clear
FROM skewed WHERE id < 30 AND id % 3 > 0;

-- The option's limits.
CREATE INDEX ON grown USING kann (code) WITH (radius = 64);
SET client_min_messages = notice;
CREATE INDEX ON probes USING kann (centre bitvec_jaccard_ops) WITH (radius = 3);
SET client_min_messages = warning;

DROP SCHEMA kann_test CASCADE;
