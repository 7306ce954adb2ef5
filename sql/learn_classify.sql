-- knn_classify, knn_proba and knn_regress on live tables.
\pset null (null)
\set VERBOSITY terse
CREATE SCHEMA live;
SET search_path = live, public;

-- Points on a grid, so that ties and duplicates are common.
CREATE TABLE points AS
SELECT i AS id, v, bitvec_from_uint(hashint4(i) & 4095, 12) AS code, (v[1] + v[2] + i % 3)::int % 4 AS label
FROM generate_series(1, 1260) i,
     LATERAL (SELECT ARRAY[hashint4(i) & 7, hashint4(-i) & 15, 1 + i % 5]::float8[]) a (v);
CREATE TABLE train AS SELECT * FROM points WHERE id <= 1200;
CREATE TABLE test AS SELECT * FROM points WHERE id > 1200;
ANALYZE train;

-- The rule in plain SQL: each row's share of the vote.
CREATE FUNCTION shares(distances float8[], k int, weights text) RETURNS TABLE (id bigint, share float8) AS $$
    SELECT id, w / sum(w) OVER () FROM (
        SELECT id, least(1, (k - before) / tied) * CASE WHEN weights = 'uniform' THEN 1
                   WHEN min(d) OVER () = 0 THEN (d = 0)::int ELSE 1 / d END AS w
        FROM (SELECT id, d, rank() OVER o - 1 AS before, count(*) OVER (o RANGE CURRENT ROW)::float8 AS tied
              FROM unnest(distances) WITH ORDINALITY u (d, id) WINDOW o AS (ORDER BY d)) ranked
        WHERE before < k) seated
    WHERE w > 0
$$ LANGUAGE sql;
CREATE TABLE truth AS
SELECT m.metric, weights, q.id, t.label::text AS class, sum(share) AS probability, sum(share * t.id) AS mean
FROM unnest('{l2,l1,cosine,hamming,jaccard}'::text[]) m (metric), unnest('{uniform,distance}'::text[]) weights, test q,
     shares(ARRAY(SELECT CASE metric WHEN 'l2' THEN v <-> q.v WHEN 'l1' THEN v <+> q.v WHEN 'cosine' THEN v <=> q.v
                         WHEN 'hamming' THEN code <~> q.code ELSE code <%> q.code END FROM train ORDER BY id), 7, weights) s
     JOIN train t ON t.id = s.id
GROUP BY 1, 2, 3, 4;

-- Counts the answers that differ from it, for all the metrics.
CREATE FUNCTION errors(t regclass, OUT compared bigint, OUT probabilities bigint, OUT labels bigint, OUT means bigint) AS $$
    WITH asked AS MATERIALIZED (
        SELECT metric, weights, id, CASE WHEN bits THEN 'code' ELSE 'v' END::name AS features,
               CASE WHEN bits THEN code::text ELSE v::text END AS query, sum(mean) AS mean,
               jsonb_object_agg(class, probability) AS p, max(probability) AS top
        FROM truth JOIN test USING (id), LATERAL (SELECT metric IN ('hamming', 'jaccard')) b (bits)
        GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3)
    SELECT count(*),
        count(*) FILTER (WHERE (SELECT sum(least(probability, coalesce((p ->> class)::float8, 0))) > 1 - 1e-12
            FROM knn_proba(t, features, 'label', query, 7, weights, metric)) IS NOT TRUE),
        count(*) FILTER (WHERE (p ->> knn_classify(t, features, 'label', query, 7, weights, metric))::float8 > top - 1e-12 IS NOT TRUE),
        count(*) FILTER (WHERE abs(knn_regress(t, features, 'id', query, 7, weights, metric) - mean) < 1e-9 IS NOT TRUE)
    FROM asked
$$ LANGUAGE sql;

CREATE FUNCTION scans(r regclass) RETURNS bigint RETURN pg_stat_get_xact_numscans(r);

-- In memory, which takes only a few scans.
BEGIN;
SELECT scans('train') AS before \gset
SELECT * FROM errors('train');
SELECT scans('train') - :before < 600 AS few_scans;
COMMIT;

-- Through a view and through partitions.
CREATE VIEW backwards AS SELECT * FROM train ORDER BY id DESC;
SELECT * FROM errors('backwards');
CREATE TABLE parts (LIKE train) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts SELECT * FROM train;
ANALYZE parts;
SELECT * FROM errors('parts');

-- With no memory to use, a query at a time: the same bits.
CREATE VIEW answers AS
SELECT id, p.*, knn_regress('train', 'v', 'id', v, 7, 'distance') FROM test, knn_proba('train', 'v', 'label', v, 7, 'distance') p;
CREATE TABLE remembered AS TABLE answers;
SET kann.cache_size = 0;
BEGIN;
SELECT scans('train') AS before \gset
SELECT count(*) AS different FROM (TABLE answers EXCEPT TABLE remembered) d;
SELECT scans('train') - :before >= 120 AS a_scan_each;
COMMIT;

-- The same when the planner's estimate fits the memory and the rows do not.
CREATE VIEW underestimated AS SELECT * FROM train WHERE id + 0 = id;
SET kann.cache_size = '32kB';
SELECT count(*) AS different FROM (
    SELECT id, knn_regress('underestimated', 'v', 'id', v, 7, 'distance') FROM test
    EXCEPT SELECT id, knn_regress FROM remembered) d;
RESET kann.cache_size;

-- With indexes: exact on a small table, by the index alone and with the switch to memory.
CREATE TABLE indexed AS TABLE train;
CREATE INDEX by_l2 ON indexed USING kann (v);
CREATE INDEX ON indexed USING kann (v float8_l1_ops);
CREATE INDEX ON indexed USING kann (v float8_cosine_ops);
CREATE INDEX ON indexed USING kann (code);
CREATE INDEX ON indexed USING kann (code bitvec_jaccard_ops);
SELECT * FROM errors('indexed');
BEGIN;
SET LOCAL kann.cache_size = 0;
SET LOCAL kann.recall = 1;
SET LOCAL enable_seqscan = off;
SELECT scans('indexed') AS before, scans('by_l2') AS index_before \gset
SELECT * FROM errors('indexed');
SELECT scans('indexed') - :before AS table_scans, scans('by_l2') - :index_before >= 360 AS used_index;
COMMIT;

-- A single query uses the index, and leaves the settings as they were; a chosen slack always uses it.
BEGIN;
SELECT scans('by_l2') AS before \gset
SELECT knn_classify('indexed', 'v', 'label', '{0.1,0.2,0.3}') = knn_classify('train', 'v', 'label', '{0.1,0.2,0.3}') AS same;
SELECT scans('by_l2') > :before AS used_index, current_setting('kann.recall') AS recall;
SET LOCAL kann.slack = 0.5;
SELECT count(knn_classify('indexed', 'v', 'label', v)) FROM test;
SELECT scans('by_l2') - :before > 60 AS used_index;
COMMIT;

-- Crowds of duplicates go to memory even where the index was asked for.
CREATE TABLE crowds AS SELECT ARRAY[i % 2]::float8[] AS v, i % 4 AS target FROM generate_series(1, 3000) i;
CREATE INDEX crowd_index ON crowds USING kann (v);
BEGIN;
SET LOCAL kann.slack = 0.5;
SELECT scans('crowds') + scans('crowd_index') AS before \gset
SELECT round(knn_regress('crowds', 'v', 'target', ARRAY[i % 2])::numeric, 9), count(*) FROM generate_series(1, 200) i GROUP BY 1 ORDER BY 1;
SELECT scans('crowds') + scans('crowd_index') - :before < 200 AS few_scans;
COMMIT;

-- What is held in memory does not outlive its statement, even in one PL/pgSQL expression.
CREATE TABLE changing AS SELECT ARRAY[i] AS v, 0 AS target FROM generate_series(1, 20) i;
CREATE FUNCTION follow() RETURNS float8 AS $$
DECLARE total float8 := 0;
BEGIN
    FOR i IN 1..30 LOOP
        UPDATE changing SET target = i;
        total := total + knn_regress('changing', 'v', 'target', '{1}') - i;
        total := total + (SELECT avg(knn_regress('changing', 'v', 'target', v)) FROM changing) - i;
    END LOOP;
    RETURN total;
END $$ LANGUAGE plpgsql;
SELECT follow() AS stale;

-- Other number types, a plain number, bit strings, odd names and loose spelling.
CREATE TABLE "Odd ""name""; x" ("Odd ""v""; x" real[], n numeric[], plain int, bits varbit, "Odd ""l""; x" text, doc json);
INSERT INTO "Odd ""name""; x" VALUES ('{0,0}', '{0,0}', 0, '000', 'low'), ('{5,5}', '{5,5}', 5, '111', 'high');
\set odd '''"Odd ""name""; x"'''
SELECT knn_classify(:odd, 'Odd "v"; x', 'Odd "l"; x', ARRAY[4, 4], 1) AS reals,
       knn_classify(:odd, 'N', 'Odd "l"; x', ' [1, 1] ', 1, ' Distance ', 'L1') AS numerics,
       knn_classify(:odd, 'plain', 'Odd "l"; x', ARRAY[4.5], 1) AS plain,
       knn_classify(:odd, 'bits', 'Odd "l"; x', '001'::bitvec, 1) AS bits;

-- A vector as other programs print it. Only an exact match is at distance 0 from the first row.
CREATE TABLE pasted AS SELECT * FROM (VALUES ('{0.1,-0.002,4}'::float8[], 1), ('{0.1,-0.002,4.000001}', 0)) t (v, y);
SELECT count(*), min(knn_regress('pasted', 'v', 'y', q, 2, 'distance')) FROM unnest(ARRAY[
    '{0.1,-0.002,4}', '[0:2]={"0.1", -2e-3, " 4 "}', '[0.1,-0.002,4.0]', E'[ 0.1  -2.e-03\n  4. ]', '[[0.1 -0.002 4.]]',
    E'array([ 0.1, -0.002,\n 4. ], dtype=float32)', 'array([0.1, -0.002, 4.], shape=(3,))', 'tensor([0.1, -0.002, 4.0])',
    '[np.float64(0.1), np.float64(-0.002), np.float64(4.0)]', '(0.1, -0.002, +4,)', '0.1, -0.002, 4', E' .1\t-.002\t4\r\n']) q;
SELECT knn_regress('pasted', 'v', 'y', '[0.1 0.2 ... 0.9]');
SELECT knn_regress('pasted', 'v', 'y', '0,1 2,5');
SELECT knn_regress('pasted', 'v', 'y', '[1, 2, 3');
SELECT knn_regress('pasted', 'v', 'y', '[1,, 3]');
SELECT knn_regress('pasted', 'v', 'y', '[[1, 2, 3], [4, 5, 6]]');
SELECT knn_regress('pasted', 'v', 'y', '[1, 2, 3] 4');
SELECT knn_regress('pasted', 'v', 'y', '[1, two, 3]');
SELECT knn_regress('pasted', 'v', 'y', '[1, null, 3]');
SELECT knn_regress('pasted', 'v', 'y', '[]');

-- -0 is 0: these 256 rows are one point, and so fit in memory.
CREATE TABLE zeros AS SELECT ARRAY(SELECT 0::float8 * (1 - 2 * (i >> j & 1)) FROM generate_series(0, 7) j) AS v, 1 AS y FROM generate_series(0, 255) i;
BEGIN;
SET LOCAL kann.cache_size = '4kB';
SELECT scans('zeros') AS before \gset
CREATE VIEW few_zeros AS SELECT * FROM zeros WHERE y + 0 = y;
SELECT min(knn_regress('few_zeros', 'v', 'y', v)) FROM zeros;
SELECT scans('zeros') - :before < 20 AS few_scans;
COMMIT;

SELECT knn_classify('train', 'vv', 'label', '{1,2,3}');
SELECT knn_classify('train', 'v', 'lable', '{1,2,3}');
SELECT knn_classify('train', 'v', 'label', '{1,2}');
SELECT count(knn_classify('train', 'v', 'label', CASE WHEN id < 1260 THEN v ELSE '{1,2}' END)) FROM test;
SELECT knn_classify('train', 'v', 'label', '{1,2,NaN}');
SELECT knn_classify('train', 'v', 'label', '101'::bitvec);
SELECT knn_classify('train', 'v', 'label', '{1,2,3}', 0);
SELECT knn_classify('train', 'v', 'label', '{1,2,3}', 5, 'heavy');
SELECT knn_classify('train', 'v', 'label', '{1,2,3}', metric => 'hamming');
SELECT knn_classify(:odd, 'Odd "l"; x', 'plain', '{1}');
SELECT knn_classify(:odd, 'n', 'doc', '{1,2}');
SELECT knn_regress(:odd, 'n', 'Odd "l"; x', '{1,2}');
CREATE TABLE spoilt AS SELECT * FROM (VALUES (0, 'NaN'::float8), (5, 1)) t (x, y);
SELECT knn_regress('spoilt', 'x', 'y', '{4}', 1);
SELECT knn_regress('spoilt', 'x', 'y', '{4}', 2);
SELECT knn_classify('pg_class_oid_index', 'oid', 'oid', '{1}');

SET client_min_messages = warning;
DROP SCHEMA live CASCADE;
