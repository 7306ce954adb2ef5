-- The rules of the vote, through the aggregates and on tiny tables.
\pset null (null)
CREATE SCHEMA vote;
SET search_path = vote, public;

-- A tied vote goes to the nearest member, whatever the names and the order of the rows.
CREATE TABLE two (v float8[], label text);
INSERT INTO two VALUES ('{1}', 'A'), ('{3}', 'B');
CREATE VIEW swapped AS SELECT v, translate(label, 'AB', 'BA') AS label FROM two;
CREATE TABLE reversed AS SELECT * FROM two ORDER BY v DESC;
SELECT t, knn_classify(t, 'v', 'label', '{0}', 2) FROM unnest('{two,swapped,reversed}'::regclass[]) t;

-- Only then to the smaller label, in the order of its type.
CREATE TYPE size AS ENUM ('small', 'large');
SELECT knn_vote(n, 1), knn_vote(n::text, 1) AS as_text, knn_vote(s, 1) AS enum, pg_typeof(knn_vote(s, 1))
FROM (VALUES (10, 'large'::size), (9, 'small')) t (n, s);

-- Neighbours at distance 0 take the whole vote.
CREATE TABLE line (v float8[], target int);
INSERT INTO line VALUES ('{0}', 10), ('{4}', 50), ('{5}', 60);
SELECT knn_regress('line', 'v', 'target', '{0}', 3, 'distance');
INSERT INTO line VALUES ('{0}', 20);
SELECT knn_regress('line', 'v', 'target', '{0}', 3, 'distance');
SELECT knn_mean(target, v[1], knn_weight(v[1])), knn_mean(target, v[1]) AS uniform FROM line;
SELECT knn_weight(0), knn_weight(4), knn_weight('NaN');

-- Rows tied with the k-th share its place: here three rows share two places.
CREATE TABLE ties (v float8[], label text);
INSERT INTO ties VALUES ('{1,0}', 'a'), ('{2,0}', 'b'), ('{0,2}', 'b'), ('{-2,0}', 'c'), ('{9,9}', 'c');
SELECT class, round(9 * probability::numeric, 9) AS ninths FROM knn_proba('ties', 'v', 'label', '{0,0}', 3);
-- However many they are: 1 + 1000/4000 for a, 3000/4000 for b.
CREATE TABLE crowd AS
SELECT ARRAY[least(i, 1)] AS v, CASE WHEN i % 4 = 0 THEN 'a' ELSE 'b' END AS label FROM generate_series(0, 4000) i;
SELECT * FROM knn_proba('crowd', 'v', 'label', '{0}', 2);

-- Fewer rows than k; no rows; NULLs do not vote; a zero vector has no cosine.
SELECT * FROM knn_proba('two', 'v', 'label', '{0}', 50);
CREATE TABLE nobody AS SELECT * FROM (VALUES ('{0}'::float8[], NULL), (NULL, 'x')) t (v, label);
SELECT knn_classify('nobody', 'v', 'label', '{0}'), knn_classify('two', 'v', 'label', NULL),
       (SELECT count(*) FROM knn_proba('nobody', 'v', 'label', '{0}')) AS classes,
       knn_regress('line', 'v', 'target', '{1}', 4, metric => 'cosine') AS cosine,
       knn_regress('line', 'v', 'target', '{0}', 4, metric => 'cosine') AS zero_query;
SELECT knn_vote(label, d, w), knn_mean(d, d, w)
FROM (VALUES (NULL, NULL, 1), ('a', NULL, 1), ('b', 1, NULL), ('c', 1, 0), ('d', 'NaN'::float8, 1)) t (label, d, w);
SELECT knn_vote(1, 1), knn_mean(1, 1) WHERE false;

-- Labels of any type with equality, spelled as their cast to text spells them.
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b text);
CREATE TABLE kinds (v float8[], b bool, n numeric, c char(4), d positive, a int[], p pair, bits bit(2), x xid);
INSERT INTO kinds VALUES ('{1}', false, 2, 'no', 1, '{1}', (1, 'a'), '00', '1'),
    ('{2}', true, 1.00, 'ab', 7, '{1,2}', (2, NULL), '10', '5'), ('{3}', true, 1.0, 'ab ', 7, '{1,2}', (2, NULL), '10', '5');
SELECT l, knn_classify('kinds', 'v', l, '{0}', 3) || '.' FROM unnest('{b,n,c,d,a,p,bits,x}'::name[]) l;
SELECT knn_vote(d, v[1]), knn_vote(p, v[1]), knn_vote(repeat(c, 9000), v[1]) = repeat('ab', 9000) AS long FROM kinds;
SELECT knn_vote((i % 40000)::money, abs(i - 20000))::numeric::int AS many FROM generate_series(7, 40010) i;

-- Long labels, nearly all distinct, spill past work_mem. The winner is one of those spilled.
SET work_mem = '64kB';
SELECT right(knn_vote(repeat('x', 1000) || CASE WHEN i > 19997 THEN 15000 ELSE i END, i), 6) AS winner,
       right(knn_vote(repeat('x', 1000) || 30000 - i, 1), 6) AS least_of_a_tie,
       max(CASE WHEN i = 20000 THEN (SELECT sum(total_bytes) + 0 * i FROM pg_backend_memory_contexts) END) < 15e6 AS bounded
FROM generate_series(1, 20000) i;
RESET work_mem;

-- Class weights, groups, windows, and weights and values near the ends of the range.
SELECT knn_vote(label, 1, CASE label WHEN 'a' THEN 3 ELSE 1 END) FROM ties;
SELECT i, knn_vote(i / 2, 10 - i) OVER w, knn_mean(i, i) OVER w FROM generate_series(1, 5) i WINDOW w AS (ORDER BY i ROWS 2 PRECEDING);
SELECT knn_mean(x, 1, 1e308), knn_vote(x, 1, 1e308) FROM unnest('{1e308,1.5e308,1.5e308,1e308}'::float8[]) x;
CREATE TABLE tiny AS SELECT * FROM (VALUES ('{5e-324}'::float8[], 0), ('{1.5e-323}', 4)) t (v, target);
SELECT knn_regress('tiny', 'v', 'target', '{0}', 2, 'distance');

SELECT knn_vote(1, 1, -1);
SELECT knn_vote('{}'::json, 1);
SELECT knn_weight(-1);
SELECT knn_mean(x, x) FROM (SELECT generate_series(0, 1 << 24) AS x) s;

SET client_min_messages = warning;
DROP SCHEMA vote CASCADE;
