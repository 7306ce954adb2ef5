-- The joins' arguments, ids and privileges, and knn_centroid.
\pset format unaligned
\pset null NULL

CREATE TABLE shops (id int, name text, at float8[], whole int[], code bitvec, hash bigint, bits bit(3));
INSERT INTO shops VALUES (1, 'a', '{0,0}', '{0,0}', '000', 0, '000'), (2, 'b', '{3,4}', '{3,4}', '011', 3, '011'),
    (3, NULL, '{0,1}', '{0,1}', '010', 2, '010'), (4, 'd', NULL, NULL, NULL, NULL, NULL);
CREATE VIEW "Odd ""name""; x" AS SELECT 7::bigint AS "Odd ""id""; x", '{3,0}'::real[] AS "at; x";

SELECT * FROM knn_join('shops', 'Name', 'AT', '"Odd ""name""; x"', 'Odd "id"; x', 'at; x');
SELECT *, pg_typeof(id) FROM knn_join('shops', 'id', 'whole', '"Odd ""name""; x"', 'Odd "id"; x', 'at; x',
                                      k => 1, metric => ' IP ', id_type => NULL::bigint);
SELECT * FROM knn_graph('shops', 'ctid', 'at', 1, id_type => NULL::tid);
SELECT * FROM knn_graph('shops', 'name', 'at', 5, 'cosine');
SELECT * FROM knn_graph('shops', 'id', 'hash', 1) WHERE query_id <> '3';
SELECT * FROM knn_join('shops', 'id', 'bits', 'shops', 'id', 'code', 1);
SELECT * FROM knn_pairs('shops', 'id', 'at', 4.5) ORDER BY distance;
SELECT * FROM knn_pairs('shops', 'id', 'at', -4, 'ip', NULL::int);
SELECT * FROM knn_pairs('shops', 'name', 'code', 0.5, metric => 'jaccard');
SELECT * FROM knn_pairs('shops', 'id', 'at', 1, NULL::text);

-- Only the row itself is left out, though another has its id or its vector.
CREATE VIEW same AS SELECT * FROM (VALUES (1, '{1}'::float8[]), (1, '{1}'), (1, '{2}'), (NULL, '{1}')) t (id, v);
SELECT query_id, id, distance FROM knn_graph('same', 'id', 'v', 3) ORDER BY query_id, distance, id;

-- Nothing to find, and NULL arguments.
CREATE TABLE nothing (id int, v float8[]);
CREATE INDEX ON nothing USING kann (v);
SELECT (SELECT count(*) FROM knn_join('nothing', 'id', 'v', 'shops', 'id', 'at')),
       (SELECT count(*) FROM knn_join('shops', 'id', 'at', 'nothing', 'id', 'v')),
       (SELECT count(*) FROM knn_graph('shops', 'id', 'at', NULL)),
       (SELECT count(*) FROM knn_graph(NULL, 'id', 'at'));

\set VERBOSITY terse
SELECT * FROM knn_graph('shops', 'id', 'at', 0);
SELECT * FROM knn_graph('shops', 'id', 'at', 1, 'hamming');
SELECT * FROM knn_graph('shops', 'id', 'at', 1, 'nearest');
SELECT * FROM knn_graph('shops', 'id', 'id');
SELECT * FROM knn_graph('shops', 'id', 'name');
SELECT * FROM knn_graph('shops', 'missing', 'at');
SELECT * FROM knn_graph('shops', 'id', 'at', 1, NULL::uuid);
SELECT * FROM knn_join('shops', 'id', 'at', 'shops', 'id', 'code');
SELECT * FROM knn_join('shops', 'id', 'at', 'same', 'id', 'v');
SELECT * FROM knn_pairs('shops', 'id', 'at', -1, 'l2');
CREATE VIEW bad AS SELECT 1 AS id, '{1,NaN}'::float8[] AS nan, '{1,NULL}'::float8[] AS blank;
SELECT * FROM knn_join('shops', 'id', 'at', 'bad', 'id', 'nan');
SELECT * FROM knn_join('bad', 'id', 'blank', 'shops', 'id', 'at');

-- Privileges and row security hold where an index could be read directly, and in workers.
CREATE TABLE secret AS SELECT id, id AS hidden, ARRAY[id, 0]::float8[] AS v FROM generate_series(1, 50) id;
CREATE INDEX ON secret USING kann (v);
CREATE ROLE regress_join_reader;
GRANT SELECT ON shops TO regress_join_reader;
SET ROLE regress_join_reader;
SELECT * FROM knn_join('secret', 'id', 'v', 'shops', 'id', 'at');
SELECT * FROM knn_join('shops', 'id', 'at', 'secret', 'id', 'v');
RESET ROLE;
GRANT SELECT (id, v) ON secret TO regress_join_reader;
SET ROLE regress_join_reader;
SELECT * FROM knn_join('secret', 'hidden', 'v', 'shops', 'id', 'at');
SELECT * FROM knn_join('secret', 'id', 'v', 'shops', 'id', 'at', 1);
RESET ROLE;
ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON secret USING (id > current_setting('regress.least')::int);
SET ROLE regress_join_reader;
SET regress.least = 48;
SET search_path = '';
SET parallel_setup_cost = 0;
SELECT * FROM public.knn_join('public.secret', 'id', 'v', 'public.shops', 'id', 'at', 1) ORDER BY 1;
SELECT * FROM public.knn_graph('public.secret', 'id', 'v') ORDER BY 1;
SELECT * FROM public.knn_pairs('public.secret', 'id', 'v', 99);
RESET search_path;
RESET ROLE;

-- Workers cannot read a temporary table, and their errors are the join's.
CREATE TEMP TABLE fleeting AS SELECT id, at FROM shops;
CREATE INDEX ON fleeting USING kann (at);
SELECT count(*) FROM knn_graph('fleeting', 'id', 'at');
SELECT count(*) FROM knn_join('shops', 'id', 'at', 'fleeting', 'id', 'at');
INSERT INTO nothing VALUES (1, '{1,2}');
CREATE VIEW uneven AS SELECT * FROM (VALUES (1, '{1,2}'::float8[]), (2, '{1}')) t (id, v);
SELECT * FROM knn_join('nothing', 'id', 'v', 'uneven', 'id', 'v');
RESET parallel_setup_cost;

-- A long join can be cancelled, and many equal rows do not make one long.
CREATE VIEW crowd AS SELECT id, '{1,1}'::float8[] AS v FROM generate_series(1, 50000) id;
SET statement_timeout = '100ms';
SELECT count(*) FROM knn_pairs('crowd', 'id', 'v', 1);
RESET statement_timeout;
SELECT count(*), max(distance) FROM knn_graph('crowd', 'id', 'v', 2);
SELECT count(*), max(distance) FROM knn_graph('crowd', 'id', 'v', 2, 'cosine');

-- knn_centroid.
SELECT knn_centroid(at), knn_centroid(whole), knn_centroid(code), knn_centroid(bits), pg_typeof(knn_centroid(bits))
FROM shops;
SELECT knn_centroid(at), knn_centroid(code) FROM shops WHERE id < 3;
SELECT knn_centroid(at), knn_centroid(code) FROM shops WHERE id > 3;
SELECT id, knn_centroid(at) OVER (ORDER BY id) FROM shops;
SELECT knn_centroid(v) FROM uneven;
SELECT knn_centroid(nan) FROM bad;
SELECT knn_centroid('{1e308}'::float8[]) FROM shops;
SELECT knn_centroid_mean('{1}');
SELECT knn_centroid_add('{}', 1);
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET max_parallel_workers_per_gather = 1;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS false) SELECT knn_centroid(v) FROM secret;
SELECT knn_centroid(v) FROM secret;

SET client_min_messages = warning;
DROP TABLE shops, nothing, secret;
DROP VIEW "Odd ""name""; x", same, bad, uneven, crowd;
DROP ROLE regress_join_reader;
