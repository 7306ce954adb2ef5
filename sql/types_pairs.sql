-- knn_pairs.
\pset format unaligned
\pset null NULL

CREATE TEMP TABLE photos (id int, name text COLLATE "C", code bitvec);
INSERT INTO photos VALUES (10, 'b', '00000'), (9, 'c', '00001'), (3, 'a', '00001'),
    (4, 'd', '11111'), (5, 'e', NULL), (NULL, NULL, '11110');

-- `a` is the smaller id, in the id's own order.
SELECT * FROM knn_pairs('photos', 'id', 'code', 1.9) ORDER BY distance, a COLLATE "C";
SELECT * FROM knn_pairs('photos', 'Name', 'CODE', 0);
SELECT *, pg_typeof(a) FROM knn_pairs('photos', 'id', 'code', 0, NULL::int);
SELECT * FROM knn_pairs('photos', 'ctid', 'code', 0, NULL::tid);
SELECT count(*) FROM knn_pairs('photos', 'id', 'code', 'Infinity');
SELECT count(*) FROM knn_pairs('photos', 'id', 'code', NULL, NULL::int);

-- Views, ids with no order, hashes of other types, and odd names.
CREATE TEMP VIEW "Odd ""name""; x" AS
SELECT to_json(id) AS "Odd ""id""; x", code::bigint AS "Odd ""name""; x", code::varbit AS bits
FROM photos;
SELECT * FROM knn_pairs('"Odd ""name""; x"', 'Odd "id"; x', 'Odd "name"; x', 0);
SELECT * FROM knn_pairs('"Odd ""name""; x"', 'bits', 'bits', 0);
CREATE TEMP TABLE nothing (id int, code bitvec, v float8[]);
SELECT * FROM knn_pairs('nothing', 'id', 'code', 4);

\set VERBOSITY terse
SELECT * FROM knn_pairs('photos', 'id', 'code', -1);
SELECT * FROM knn_pairs('photos', 'id', 'code', 'NaN');
SELECT * FROM knn_pairs('photos', 'photos', 'code', 1);
SELECT * FROM knn_pairs(0, 'id', 'code', 1);
SELECT * FROM knn_pairs('nothing', 'id', 'id', 1);
SELECT * FROM knn_pairs('photos', 'id', 'code', 1, NULL::uuid);
INSERT INTO nothing VALUES (1, '01'), (2, '011');
SELECT * FROM knn_pairs('nothing', 'id', 'code', 1);

-- Privileges and row security.
CREATE ROLE regress_pairs_reader;
SET ROLE regress_pairs_reader;
SELECT * FROM knn_pairs('photos', 'id', 'code', 1);
RESET ROLE;
GRANT SELECT (id, code) ON photos TO regress_pairs_reader;
ALTER TABLE photos ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON photos USING (id >= 9);
SET ROLE regress_pairs_reader;
SET search_path = '';
SELECT * FROM public.knn_pairs('photos', 'id', 'code', 5);
SELECT * FROM public.knn_pairs('photos', 'name', 'code', 5);
RESET search_path;
RESET ROLE;
DROP OWNED BY regress_pairs_reader;
DROP ROLE regress_pairs_reader;

-- The number of pairs that a self-join finds, and how many rows knn_pairs loses, adds or repeats.
CREATE FUNCTION pg_temp.against_join(tbl regclass, radius int, OUT pairs bigint, OUT wrong bigint)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('WITH joined AS (SELECT a.id::text, b.id::text, a.code <~> b.code FROM %1$s a, %1$s b
                                    WHERE a.code <~> b.code <= $2 AND a.id < b.id),
                         found AS (SELECT * FROM knn_pairs($1, ''id'', ''code'', $2))
                    SELECT (SELECT count(*) FROM joined), count(*)
                    FROM ((TABLE joined EXCEPT ALL TABLE found)
                          UNION ALL (TABLE found EXCEPT ALL TABLE joined)) difference', tbl)
    INTO pairs, wrong USING tbl, radius;
END $$;

-- Clusters of near duplicates, and 100 equal rows.
CREATE TEMP TABLE clustered AS
SELECT i AS id, substring((hashint8extended(CASE WHEN i > 100 THEN i % 400 ELSE 0 END, 0) #
                           CASE WHEN i > 100 THEN hashint8extended(i, 1) & hashint8extended(i, 2) &
                                hashint8extended(i, 3) & hashint8extended(i, 4) ELSE 0 END)::bit(64)
                          FOR 61)::bitvec AS code
FROM generate_series(1, 1300) i;
SELECT radius, result.* FROM unnest(ARRAY[0, 2, 4, 17]) radius,
       pg_temp.against_join('clustered', radius) result;

-- Hashes kept as text are pointed to their conversion.
CREATE TEMP VIEW printed AS SELECT 1 AS id, 'ffd7'::varchar AS code;
SELECT * FROM knn_pairs('printed', 'id', 'code', 1);

-- Five billion equal pairs can be cancelled.
CREATE TEMP VIEW crowd AS SELECT id, 'x00'::bitvec AS code FROM generate_series(1, 100000) id;
SET statement_timeout = '100ms';
SELECT count(*) FROM knn_pairs('crowd', 'id', 'code', 1);
RESET statement_timeout;

-- Wide ids and codes overflow the least memory setting several times.
CREATE TEMP TABLE spilled AS
SELECT md5(id::text) || repeat('.', CASE WHEN id % 100 = 0 THEN 100000 ELSE 500 END) AS id,
       repeat(code::text, 150)::bitvec AS code
FROM clustered WHERE id > 500;
SET maintenance_work_mem = '1MB';
SELECT * FROM pg_temp.against_join('spilled', 900);
SET temp_file_limit = 0;
\set VERBOSITY sqlstate
SELECT count(*) FROM knn_pairs('spilled', 'id', 'code', 0);
