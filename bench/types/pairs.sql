-- knn_pairs beside equal-substring buckets in plain SQL, on 64-bit hashes.
--
--   test/cluster run psql -f bench/types/pairs.sql
\ir timing.sql
SET work_mem = '256MB'; -- keeps the plain query's hash joins in memory

-- Uniform random hashes; every tenth is the one before it, with up to six bits flipped.
CREATE TEMP TABLE million AS
SELECT id, hash::bit(64) AS bits, hash, hash::bitvec AS code
FROM generate_series(1, 1000000) id, LATERAL (
    SELECT hashint8extended(id - (id % 10 = 0)::int, 0) # coalesce(bit_xor(
               1::bigint << (hashint8extended(id, flip) & 63)::int), 0) AS hash
    FROM generate_series(1, CASE WHEN id % 10 = 0 THEN id % 7 ELSE 0 END) flip) drawn;
CREATE TEMP TABLE small AS SELECT * FROM million WHERE id <= 50000;
CREATE TEMP TABLE medium AS SELECT * FROM million WHERE id <= 200000;
ANALYZE small, medium, million;

-- One hash join for each of five substrings; UNION drops the pairs that are found twice.
CREATE FUNCTION pg_temp.bucket_query(tbl text) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT count(*) FROM (%s) pairs', string_agg(format(
        'SELECT a.id, b.id FROM %1$I a JOIN %1$I b ON a.hash >> %2$s & 8191 = b.hash >> %2$s & 8191
         WHERE a.id < b.id AND bit_count(a.bits # b.bits) <= 4', tbl, shift), ' UNION '))
    FROM (SELECT part * 13 FROM generate_series(0, 4) part) parts(shift)
$$;

CREATE FUNCTION pg_temp.our_query(tbl text, radius int) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT count(*) FROM knn_pairs(%L, ''id'', ''code'', %s)', tbl, radius)
$$;

SELECT count AS rows, ours.result AS pairs, plain.result AS "pairs, plain SQL",
       round(ours.ms) AS "knn_pairs, ms", round(plain.ms) AS "plain SQL, ms",
       round(plain.ms / ours.ms) AS ratio
FROM (VALUES ('small', 50000), ('medium', 200000)) sizes(tbl, count),
     pg_temp.timed(pg_temp.our_query(tbl, 4), 3) ours,
     pg_temp.timed(pg_temp.bucket_query(tbl), 2) plain;

SELECT 1000000 AS rows, radius, result AS pairs, round(ms) AS "knn_pairs, ms"
FROM unnest(ARRAY[0, 4, 8]) radius, pg_temp.timed(pg_temp.our_query('million', radius), 2);
