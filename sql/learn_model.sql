-- Trained models.
\pset null (null)
\set VERBOSITY terse
CREATE SCHEMA models;
SET search_path = models, public;
CREATE FUNCTION noise(i int, j int) RETURNS float8 IMMUTABLE RETURN hashint4(i * 16 + j) / 2.0::float8 ^ 31;

-- The class lies in a small feature, beside a huge useless one, a constant and the keys.
CREATE TABLE owners (id int PRIMARY KEY);
INSERT INTO owners VALUES (1);
CREATE TABLE plants (number int PRIMARY KEY, owner int REFERENCES owners, width real, mass numeric, legs int, note text, kind text);
INSERT INTO plants SELECT i, 1, i % 3 + 0.4 * noise(i, 0), round(1e6 * noise(i, 1)), 4, 'x', (ARRAY['fern', 'moss', 'reed'])[i % 3 + 1]
FROM generate_series(1, 360) i;
CREATE TABLE unseen AS SELECT kind, legs, mass::float8, width FROM plants WHERE number > 300;
DELETE FROM plants WHERE number > 300;

SELECT model, rows, dimensions, scale <> 'none' AS scaled, score FROM knn_train('m', 'plants', label => 'kind');
SELECT (recipe).features, (recipe).id FROM m WHERE features IS NULL;
SELECT * FROM knn_confusion('m');
SELECT * FROM knn_confusion('m', 'unseen');
SELECT count(*) FILTER (WHERE knn_predict('m', u) = kind) AS rows,
       count(*) FILTER (WHERE knn_predict('m', ARRAY[width, mass, legs]) = kind) AS vectors FROM unseen u;
SELECT scale, max(accuracy) > 0.9 AS good FROM knn_evaluate('m') GROUP BY 1 ORDER BY 1;
SELECT metric, count(DISTINCT scale) AS scales FROM knn_evaluate('m') GROUP BY 1 ORDER BY 1;
SELECT knn_predict('m', '{1, 0, 4}'), (SELECT knn_predict('m', r) FROM (SELECT 4 AS legs, '0' AS "MASS", 2 AS width) r) AS loose,
       (SELECT knn_predict('m', r) FROM (SELECT 4 AS legs, NULL::int AS mass, 2 AS width) r) AS null_feature,
       knn_predict('m', '{1e308, -1e308, 0}') IS NOT NULL AS far_away;

-- Standardising, and leave-one-out, against plain SQL.
SELECT k, weights, score AS loo FROM knn_train('s', 'plants', ARRAY['width', 'mass'], 'kind', k => 1, scale => 'Standard', weights => 'uniform') \gset
CREATE TABLE standard AS
SELECT number, kind, ARRAY[(width - avg(width) OVER ()) / stddev_pop(width) OVER (), (mass - avg(mass) OVER ()) / stddev_pop(mass) OVER ()]::float8[] AS v FROM plants;
SELECT max(v <-> features) < 1e-12 AS same_features, bool_and(features = knn_scale('s', p)) AS same_as_queries
FROM standard JOIN s ON s.id = number JOIN plants p USING (number);
SELECT abs(avg((kind = (SELECT kind FROM standard b WHERE b.number <> a.number ORDER BY a.v <-> b.v LIMIT 1))::int) - :loo) < 1e-9 AS same_score FROM standard a;

-- Each scaling's score is its model's confusion matrix, and the neighbours rank the classes as the model does.
CREATE TABLE blurred AS SELECT i AS id, ARRAY[i % 3 + noise(i, 0), noise(i, 1), noise(i, 2) ^ 3] AS v, i % 3 AS label FROM generate_series(1, 200) i;
CREATE TABLE trained AS SELECT t.* FROM unnest('{none,standard,weighted,rank,weighted_rank,nca,boosted}'::text[]) s,
    knn_train('by_' || s, 'blurred', 'v', 'label', scale => s) t;
SELECT scale, score BETWEEN 0.55 AND 0.8 AS plausible,
       (SELECT abs(sum(count) FILTER (WHERE actual = predicted) / sum(count) - score) < 1e-9 FROM knn_confusion(model)) AS confusion,
       (SELECT accuracy = score FROM knn_evaluate(model) LIMIT 1) AS best,
       (SELECT array_agg(class ORDER BY probability DESC, class) = array_agg(class ORDER BY round(w::numeric, 9) DESC NULLS LAST, class) AND abs(sum(w) - 1) + abs(sum(probability) - 1) < 1e-9
        FROM knn_proba(model, '{0.5,0,0}')
        FULL JOIN (SELECT class, sum(weight) AS w FROM knn_neighbors(model, '{0.5,0,0}') GROUP BY 1) n USING (class)) AS explained
FROM trained;

-- The order of the rows and the names of the classes change nothing.
CREATE TABLE mirrored AS SELECT id, v, 2 - label AS label FROM blurred ORDER BY id DESC;
SELECT a.score = b.score AS same FROM knn_train('a', 'blurred', 'v', 'label') a, knn_train('b', 'mirrored', 'v', 'label') b;
SELECT count(*) AS different FROM ((SELECT * FROM knn_evaluate('a') EXCEPT SELECT * FROM knn_evaluate('b'))) d;
SELECT bool_and(a.features = b.features) AS same_features FROM a JOIN b USING (id);

-- Nor where classes share points.
CREATE TABLE rivals AS SELECT i % 7 AS x, i * i % 11 AS y, i % 5 AS z, (noise(i, 0) > 0)::int + (i % 7 > 3)::int AS label FROM generate_series(1, 900) i;
CREATE TABLE reordered AS SELECT x, y, z, (label + 1) % 3 AS label FROM rivals ORDER BY rivals.label DESC;
SELECT count(*) FROM knn_train('c', 'rivals', 'label', scale => 'nca') c, knn_train('d', 'reordered', 'label', scale => 'nca') d;
SELECT (c.recipe).matrix = (d.recipe).matrix AS same_map FROM c, d WHERE c.features IS NULL AND d.features IS NULL;

-- Equal class means (a chessboard) must not erase the features; random labels must not look learnt.
CREATE TABLE board AS SELECT i % 20 AS x, i / 20 * 1000 AS y, (i % 20 < 10) = (i < 200) AS white FROM generate_series(0, 399) i;
SELECT score > 0.95 AS learnt FROM knn_train('chess', 'board', 'white');
CREATE TABLE nonsense AS SELECT ARRAY(SELECT noise(i, j) FROM generate_series(0, 14) j) AS v, noise(i, 15) > 0 AS label FROM generate_series(1, 120) i;
SELECT dimensions, score < 0.7 AS honest FROM knn_train('guess', 'nonsense', 'label', scale => 'nca');

-- A row's copies are left out with it; other labels at its point are not.
CREATE TABLE twins (id text, x int, label text);
INSERT INTO twins VALUES ('p', 0, 'a'), ('q', 0, 'a'), ('r', 1, 'b'), ('s', 5, 'c'), ('t', 5, 'd');
SELECT score FROM knn_train('twin', 'twins', 'x', 'label', k => 1, scale => 'none');
SELECT * FROM knn_confusion('twin');
SELECT * FROM knn_neighbors('twin', '{4}');
INSERT INTO twins VALUES ('u', NULL, 'a'), ('v', 1, NULL);
SELECT * FROM knn_confusion('twin', 'twins');

-- Noise stays noise: stored twice, a few times at random, or under new row numbers.
CREATE TABLE once AS SELECT i AS id, noise(i, 0) AS x, noise(i, 1) AS y, noise(i, 2) > 0 AS label, 1000 * noise(i, 3) AS price FROM generate_series(1, 300) i;
CREATE VIEW twice AS SELECT x, y, label, price FROM once, generate_series(1, 2);
CREATE VIEW uneven AS SELECT row_number() OVER () AS line, x, y, label, price FROM once, generate_series(0, id % 4);
SELECT t, (SELECT score < 0.6 AND (SELECT abs(accuracy - score) < 0.02 FROM knn_score(model)) FROM knn_train(t || '_class', t::regclass, 'label', exclude => '{price}')) AS chance,
       (SELECT score > 500 FROM knn_train(t || '_price', t::regclass, 'price', score => 'rmse', exclude => '{label}')) AS spread
FROM unnest('{twice,uneven}'::text[]) t;

-- Where rows repeat because there are few values, the copies stay. The rule is right 9 times in 10.
CREATE TABLE parity AS SELECT i % 2 AS a, i / 2 % 3 AS b, i / 6 % 20 AS c, ((i + i / 2 % 3 + i / 6 % 20) % 2 = 0) <> (noise(i, 0) > 0.8) AS label FROM generate_series(1, 2400) i;
SELECT score BETWEEN 0.87 AND 0.92 AS learnt FROM knn_train('repeats', 'parity', 'label');

-- -0 trains the same model as 0.
CREATE TABLE signed AS SELECT ARRAY(SELECT noise(i, j) * (noise(i, j + 4) > 0.5)::int FROM generate_series(0, 3) j) AS v, noise(i, 0) > 0 AS label FROM generate_series(1, 200) i;
CREATE TABLE unsigned AS SELECT ARRAY(SELECT x + 0 FROM unnest(v) x) AS v, label FROM signed;
SELECT count(*) FROM knn_train('minus', 'signed', 'label') a, knn_train('plus', 'unsigned', 'label') b;
SELECT (SELECT array_agg(e) FROM knn_evaluate('minus') e) = (SELECT array_agg(e) FROM knn_evaluate('plus') e) AS same;

-- A rare class: accuracy is best served by ignoring it, balanced accuracy is not.
CREATE TABLE rare AS SELECT noise(i, 0) AS x, noise(i, 0) > 0.7 AND noise(i, 1) > 0.4 AS label FROM generate_series(1, 600) i;
SELECT count(*) FROM knn_train('plain', 'rare', 'label') p, knn_train('fair', 'rare', 'label', score => 'balanced_accuracy') f;
SELECT f.balanced_accuracy > p.balanced_accuracy AS fairer, f.accuracy < p.accuracy AS at_a_price,
       (SELECT abs(avg(recall) - f.balanced_accuracy) < 1e-9 FROM (SELECT sum(count) FILTER (WHERE actual = predicted) / sum(count) AS recall
        FROM knn_confusion('fair') GROUP BY actual) r) AS mean_recall
FROM (SELECT * FROM knn_evaluate('fair') LIMIT 1) f, (SELECT * FROM knn_evaluate('plain') LIMIT 1) p;

-- Regression. With k = 1, the errors on the four rows are 10, 10, 25 and 20.
CREATE TABLE prices AS SELECT * FROM (VALUES (0, 10), (0, 20), (1, 40), (3, 60)) t (x, price);
SELECT score = sqrt((100 + 100 + 625 + 400) / 4.0::float8) AS rmse FROM knn_train('price', 'prices', 'price', k => 1, scale => 'none', score => 'rmse');
SELECT knn_regress('price', '{0}'), knn_predict('price', '{3}');
CREATE TABLE curve AS SELECT noise(i, 0) AS x, 1000 * noise(i, 1) AS junk, 10 * noise(i, 0) AS y FROM generate_series(1, 300) i;
SELECT score < 0.3 AS close FROM knn_train('fit', 'curve', 'y', score => 'rmse');

-- By cosine, parallel rows predict one another, with errors 30, 0 and 30. A zero vector is not scored.
CREATE TABLE rays AS SELECT * FROM (VALUES ('{1,1}'::float8[], 10), ('{2,2}', 30), ('{4,4}', 50)) t (v, y);
SELECT round(score::numeric ^ 2, 6) AS squared FROM knn_train('ray', 'rays', 'v', 'y', k => 1, scale => 'none', score => 'rmse', metric => 'cosine');
INSERT INTO rays VALUES ('{0,0}', 1000);
SELECT round(score::numeric ^ 2, 6) AS squared FROM knn_refresh('ray');

-- A quantity given as a class draws a notice.
SELECT rows FROM knn_train('mistaken', 'curve', 'y', k => 1, scale => 'none');

-- Columns written as in a select list.
SELECT count(*) FROM knn_train('listed', 'plants', ' Width, "mass" ', ' kind ', '"number"', k => 1, scale => 'none');
SELECT (recipe).features, (recipe).label, (recipe).id FROM listed WHERE features IS NULL;
SELECT knn_train('bad', 'plants', 'width', 'kind, note');

-- Bit strings.
CREATE TABLE hashes AS SELECT bitvec_from_uint((i % 2) * 65280 # (1 << i % 16), 16) AS code, i % 2 AS label FROM generate_series(1, 40) i;
SELECT dimensions, scale, score FROM knn_train('bits', 'hashes', 'label');
SELECT knn_predict('bits', 'xfe01'), (SELECT bool_and(knn_predict('bits', h) = label::text) FROM hashes h) AS rows;
CREATE TABLE fixed_bits AS SELECT code::text::bit(16) AS code, label FROM hashes;
SELECT dimensions, score, knn_predict(model, 'xfe01') FROM knn_train('bits16', 'fixed_bits', 'label');

-- No rows, one row, one class, only constants, fewer rows than k, extreme magnitudes.
CREATE TABLE e0 (x float8, y float8, label text);
CREATE TABLE e1 AS SELECT 1 AS x, 2 AS y, 'only' AS label;
CREATE TABLE e2 AS SELECT i AS x, -i AS y, 'only' AS label FROM generate_series(1, 50) i;
CREATE TABLE e3 AS SELECT 0.1 AS x, 7 AS y, CASE WHEN i < 10 THEN 'few' ELSE 'many' END AS label FROM generate_series(1, 50) i;
CREATE TABLE e4 AS SELECT noise(i, 0) * 1e300 AS x, (i % 2) * 1e-300::float8 AS y, (i % 2)::text AS label FROM generate_series(1, 50) i;
SELECT t.model, rows, score, knn_predict(t.model, '{0,0}') FROM generate_series(1, 4) i, knn_train('edge' || i, ('e' || i)::regclass, 'label') t;
SELECT k, score, knn_predict(model, '{0,0}') FROM knn_train('edge5', 'e3', 'label', k => 500);
SELECT knn_train('edge0', 'e0', 'x, y', 'label');
INSERT INTO e0 VALUES (1, 1, NULL);
SELECT knn_train('edge0', 'e0', 'x, y', 'label');

-- Refreshing; and a model stands without its training table.
INSERT INTO e0 VALUES (0, 0, 'new');
SELECT rows FROM knn_train('edge0', 'e0', 'x, y', 'label', k => 1);
CREATE INDEX by_label ON edge0 (label);
CREATE INDEX by_angle ON edge0 USING kann (features float8_cosine_ops);
INSERT INTO e0 VALUES (9, 9, 'far');
UPDATE edge0 SET recipe.metric = 'l1' WHERE features IS NULL;
SELECT rows, metric FROM knn_refresh('edge0');
SELECT indexrelid::regclass::text, opcname FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0] WHERE indrelid = 'edge0'::regclass ORDER BY 1;
TRUNCATE e0;
SELECT rows FROM knn_refresh('edge0');
DROP TABLE e0;
ALTER TABLE edge0 RENAME TO renamed;
SELECT knn_predict('renamed', '{1,1}');
SELECT knn_refresh('renamed');
SELECT rows FROM knn_refresh('renamed', 'e2');
ALTER TABLE e2 ALTER label TYPE int USING 1;
SELECT knn_refresh('renamed');
SELECT knn_predict('renamed', '{1,1}');

-- Odd names stay names.
CREATE DOMAIN word AS text NOT NULL;
CREATE TEMP TABLE "Odd ""name""; x" ("Odd ""id""; x" int, "Odd ""f""; x" int, g int, "Odd ""l""; x" word);
INSERT INTO "Odd ""name""; x" VALUES (1, 0, 0, 'a'), (2, 9, 9, 'b');
SELECT model FROM knn_train('Odd "model"; x', '"Odd ""name""; x"', '{"Odd \"f\"; x", G}', 'Odd "l"; x', 'Odd "id"; x', 1);
SELECT n.* FROM "Odd ""name""; x" o, knn_neighbors('"Odd ""model""; x"', o) n;
SELECT rows FROM knn_refresh('"Odd ""model""; x"');
SELECT * FROM knn_confusion('"Odd ""model""; x"', '"Odd ""name""; x"');

SELECT knn_train('m', 'plants', 'kind');
SELECT knn_train('bad', 'plants');
SELECT knn_train('bad', 'plants', ARRAY['width', 'height'], 'kind');
SELECT knn_train('bad', 'plants', ARRAY['width', 'Width'], 'kind');
SELECT knn_train('bad', 'plants', ARRAY['width', 'legs'], 'legs');
SELECT knn_train('bad', 'plants', 'kind', scale => 'log');
SELECT knn_train('bad', 'plants', 'kind', score => 'rmse');
SELECT knn_train('bad', 'owners', 'id');
SELECT knn_train('bad', 'hashes', 'label', scale => 'rank');
INSERT INTO blurred VALUES (0, '{1,2}', 0);
SELECT knn_train('bad', 'blurred', 'v', 'label');
INSERT INTO curve VALUES (0, 0, 'NaN');
SELECT knn_train('bad', 'curve', 'y', score => 'rmse');
UPDATE curve SET y = 'Infinity' WHERE y = 'NaN';
SELECT knn_train('bad', 'curve', ARRAY['junk', 'y'], 'x', score => 'rmse');
SELECT knn_predict('plants', '{1}');
SELECT knn_predict('m', '{1,2}');
SELECT knn_predict('m', '01'::bitvec);
SELECT knn_predict('m', r) FROM (SELECT 1 AS width) r;
SELECT knn_predict('m', r) FROM (SELECT 1 AS width, now() AS mass, 1 AS legs) r;
SELECT knn_predict('m', r) FROM (SELECT 1 AS width, 1 AS mass, 2 AS width) r;
SELECT knn_regress('m', '{1,2,3}');
SELECT * FROM knn_proba('price', '{1}');
UPDATE by_boosted SET recipe.numbers = (recipe).numbers[:400] WHERE features IS NULL;
SELECT knn_predict('by_boosted', '{1,2,3}');
UPDATE s SET recipe.gain = '{1}' WHERE features IS NULL;
SELECT knn_predict('s', '{1,2}');
UPDATE s SET recipe.format = 3 WHERE features IS NULL;
SELECT knn_predict('s', '{1,2}');
DELETE FROM s WHERE features IS NULL;
SELECT knn_predict('s', '{1,2}');

-- A repeated column is refused in a row that lacks nothing.
SELECT knn_predict('m', r) FROM (SELECT 1 AS width, 1 AS mass, 4 AS legs, 2 AS width) r;

-- Noise stored twice scores as noise with its features named too. Features held as text give the same answers.
SELECT score < 0.6 AS chance FROM knn_train('doubled', 'twice', 'x, y', 'label');
SELECT score > 500 AS spread FROM knn_train('doubled_price', 'twice', 'x, y', 'price', score => 'rmse');
CREATE VIEW as_text AS SELECT x::text, y::text, label FROM once;
SELECT array_agg((actual, predicted, count)::text ORDER BY actual, predicted) =
       ARRAY(SELECT (label::text, p, count(*))::text FROM as_text t, knn_predict('doubled', t) p GROUP BY label, p ORDER BY label, p) AS agree
FROM knn_confusion('doubled', 'as_text');

SET client_min_messages = warning;
DROP SCHEMA models CASCADE;
