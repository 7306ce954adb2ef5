-- bitvec: input, casts and operators. PostgreSQL's own bit strings are the reference.
\pset format unaligned
\set SHOW_CONTEXT never

-- Each statement's result, or its SQLSTATE and message.
CREATE FUNCTION pg_temp.try(expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT (%s)::text', expression) INTO result;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

SELECT input, pg_temp.try(format('%L::bitvec', input))
FROM unnest(ARRAY['0101', '  1 ', 'x1f', 'X1F', ' 0xAb0 ', '\x00ff', '', ' ', 'x', '012', '0101 0101',
                  'x1g', '1f', '-1']) input;
SELECT E'\t10\r\n'::bitvec;
SELECT '01010101010121'::bitvec;

SELECT expression, pg_temp.try(expression) FROM unnest(ARRAY[
    $$'0101'::bitvec(4)$$, $$'0101'::bitvec(3)$$, $$'0101'::bitvec::bitvec(5)$$,
    $$'1'::bitvec(0)$$, $$'1'::bitvec(65537)$$, $$'1'::bitvec(1, 1)$$,
    $$length(repeat('1', 65536)::bitvec)$$, $$repeat('1', 65537)::bitvec$$,
    $$bitvec_from_hex(repeat('f', 16385))$$,
    $$bitvec_from_hex(' 0B1 ')$$, $$bitvec_from_hex('0x10')$$, $$bitvec_from_hex('1h')$$,
    $$bitvec_to_hex('x0AbC1')$$, $$bitvec_to_hex('101')$$,
    $$B''::bitvec$$, $$''::bytea::bitvec$$, $$'\x80ff'::bytea::bitvec$$, $$'x80ff'::bitvec::bytea$$,
    $$'x80f'::bitvec::bytea$$, $$'101'::bitvec::bigint$$, $$repeat('0', 65)::bitvec::bigint$$,
    $$bitvec_to_hex((-2)::bitvec)$$, $$bitvec_to_hex(bitvec_from_uint(18446744073709551615))$$,
    $$bitvec_from_uint(18446744073709551616)$$, $$bitvec_from_uint(5, 3)$$,
    $$bitvec_from_uint(8, 3)$$, $$bitvec_from_uint(5.00, bits => 9)$$, $$bitvec_from_uint(0, 1)$$,
    $$bitvec_from_uint(5.01)$$, $$bitvec_from_uint(-1)$$, $$bitvec_from_uint('NaN')$$,
    $$bitvec_from_uint('Infinity')$$, $$bitvec_from_uint(1, 0)$$,
    $$bitvec_to_hex(bitvec_from_uint(2::numeric ^ 99 + 255, 100))$$,
    $$bitvec_from_uint(1e100000, 65536)$$,
    $$'01'::bitvec & '011'$$, $$'01'::bitvec <~> '011'$$, $$'01'::bitvec <%> '011'$$,
    $$'000'::bitvec <%> '000'$$, $$'x1f'::bitvec <~> X'11'$$, $$B'0110' <%> '0011'::bitvec$$
]) expression;

-- A column takes each kind of value without a cast, and checks its length.
CREATE TEMP TABLE hashes (code bitvec(64));
INSERT INTO hashes VALUES (5), (-5000000000), ('x0000000000000005'), (5::bit(64)),
    (5::bit(64)::varbit), ('\x0000000000000005'::bytea);
INSERT INTO hashes VALUES (B'101');
SELECT code::bigint, count(*) FROM hashes GROUP BY code ORDER BY code;
SELECT format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = 'hashes'::regclass AND attnum = 1;

SELECT bool_and(n::bitvec::varbit = n::bit(64) AND n::bitvec::bigint = n AND
                bitvec_to_hex(n::bitvec) = lpad(to_hex(n), 16, '0') AND
                bitvec_from_uint(mod(n + 2::numeric ^ 64, 2::numeric ^ 64)) = n::bitvec) AS numbers
FROM (SELECT hashint8extended(i, 0) >> i % 64 FROM generate_series(1, 500) i) drawn(n);

-- Dense and sparse values of many lengths; the longest are compressed or out of line.
CREATE TEMP TABLE samples AS
SELECT row_number() OVER () AS id, bits, bits::bitvec AS code
FROM unnest(ARRAY[1, 7, 8, 9, 63, 64, 65, 511, 999, 4096, 30001, 65536]) n,
     generate_series(1, 4) variant, LATERAL (
    SELECT substring(('x' || string_agg(CASE WHEN variant <= 2 OR i % 50 = 0
                                             THEN md5(i || ' ' || variant) ELSE repeat('0', 32) END,
                                        '' ORDER BY i))::varbit FOR n)::varbit AS bits
    FROM generate_series(0, n / 128) i) drawn;

SELECT count(*), bool_and(code::text = bits::text AND bits::text::bitvec = code) AS as_text,
       bool_and(bitvec_send(code) = varbit_send(bits)) AS as_binary,
       bool_and(length(code) = length(bits) AND bit_count(code) = bit_count(bits)) AS counts,
       bool_and(~code = (~bits)::bitvec AND code::varbit = bits) AS complement
FROM samples;

SELECT count(*),
       bool_and(a.code & b.code = (a.bits & b.bits)::bitvec AND
                a.code | b.code = (a.bits | b.bits)::bitvec AND
                a.code # b.code = (a.bits # b.bits)::bitvec) AS bitwise,
       bool_and(a.code <~> b.code = bit_count(a.bits # b.bits)) AS hamming,
       bool_and(a.code <%> b.code = bit_count(a.bits # b.bits)::float8 /
                                    greatest(bit_count(a.bits | b.bits), 1)) AS jaccard
FROM samples a JOIN samples b ON length(a.bits) = length(b.bits);

SELECT bool_and((a.code = b.code, a.code <> b.code, a.code < b.code, a.code <= b.code,
                 a.code > b.code, a.code >= b.code) =
                (a.bits = b.bits, a.bits <> b.bits, a.bits < b.bits, a.bits <= b.bits,
                 a.bits > b.bits, a.bits >= b.bits)) AS comparisons,
       bool_and((bitvec_hash(a.code) = bitvec_hash(b.code)) = (a.bits = b.bits)) AS hashes,
       bool_and(bitvec_hash_extended(a.code, 0)::bit(32) = bitvec_hash(a.code)::bit(32)) AS seed_0
FROM samples a, samples b;
SELECT '1'::bitvec < '10' AS shorter_first, bitvec_hash('1') <> bitvec_hash('10') AS hashed_apart;

-- Equality through each operator class.
SELECT opcname, amname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE opcname = 'bitvec_ops' ORDER BY amname;
CREATE TEMP TABLE keys AS SELECT (i % 500)::bit(9)::bitvec AS code FROM generate_series(1, 1500) i;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
CREATE INDEX by_hash ON keys USING hash (code);
EXPLAIN (COSTS OFF) SELECT count(*) FROM keys WHERE code = '000000101';
SELECT count(*) FROM keys WHERE code = '000000101';
CREATE INDEX by_order ON keys (code);
EXPLAIN (COSTS OFF) SELECT count(*) FROM keys WHERE code < '000000101';
SELECT count(*) FROM keys WHERE code < '000000101';
RESET ALL;

-- A fingerprint stays plain and in line, even when it is the largest value of a wide row.
CREATE TEMP TABLE wide AS
SELECT repeat('0', 4096)::bitvec AS code, t AS a, t AS b, t AS c, t AS d, t AS e
FROM (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 12) i) filler(t);
SELECT pg_column_size(code), pg_column_compression(code) IS NULL AS plain FROM wide;

-- An integer is the same 64 bits in whichever type a driver sends it.
SELECT expression, pg_temp.try(expression) FROM unnest(ARRAY[
    $$bitvec_to_hex((-2)::smallint::bitvec)$$, $$bitvec_to_hex((-2)::numeric::bitvec)$$,
    $$bitvec_to_hex(18446744073709551614::bitvec)$$, $$18446744073709551616::bitvec$$,
    $$bitvec_to_hex((-9223372036854775808)::numeric::bitvec)$$, $$(-9223372036854775809)::bitvec$$,
    $$1.5::bitvec$$, $$(-1.5)::bitvec$$, $$'NaN'::numeric::bitvec$$,
    $$knn_vector('[1, 2]')$$, $$knn_vector(ARRAY[1.5, 2])$$, $$knn_vector(ARRAY['a'])$$
]) expression;

-- Each of these mistakes gets its own remedy.
SELECT '[0.5, 1]'::text::bitvec;
SELECT '12345'::text::bitvec;
SELECT 5::bitvec(32);

-- A role that is no superuser installs the extension, and its B-tree serves under row security.
CREATE ROLE regress_bitvec_owner;
CREATE DATABASE regress_bitvec OWNER regress_bitvec_owner;
\set first_database :DBNAME
\connect regress_bitvec
SET ROLE regress_bitvec_owner;
CREATE EXTENSION knn_borel;
CREATE TABLE secrets AS SELECT i AS id, i::bitvec AS code FROM generate_series(1, 2000) i;
CREATE INDEX by_code ON secrets (code);
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY even ON secrets USING (id % 2 = 0);
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM secrets WHERE code > 5::bitvec AND code <= 8::bitvec;
SELECT id FROM secrets WHERE code > 5::bitvec AND code <= 8::bitvec;
\connect :first_database
DROP DATABASE regress_bitvec;
DROP ROLE regress_bitvec_owner;
