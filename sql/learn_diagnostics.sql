-- knn_instability and knn_margin_profile.
\pset null (null)
\set VERBOSITY terse
CREATE SCHEMA survey;
SET search_path = survey, public;
CREATE FUNCTION noise(i int, dims int) RETURNS float8[] IMMUTABLE
    RETURN ARRAY(SELECT hashint4(i * 128 + j) / 2.0::float8 ^ 31 FROM generate_series(1, dims) j);

-- Against plain SQL, on rows of which 50 have a duplicate.
CREATE TABLE cloud AS SELECT i AS id, noise(i % 200, 4) AS v, i % 3 AS label FROM generate_series(1, 250) i;
WITH radii AS MATERIALIZED (
    SELECT id, v, (SELECT a.v <-> b.v FROM cloud b WHERE b.id <> a.id ORDER BY 1 OFFSET 19 LIMIT 1) AS r FROM cloud a),
balls AS (SELECT r, (SELECT count(*) - 1 FROM cloud b WHERE a.v <-> b.v <= 1.7 * r) AS n FROM radii a),
truth AS (SELECT avg(r) AS r, avg(n) AS mean, percentile_cont(0.5) WITHIN GROUP (ORDER BY n) AS median,
                 avg((n >= 249 / 2.0)::int) AS share FROM balls)
SELECT abs(radius - r) < 1e-12 AS radius, abs(mean_count - mean) < 1e-9 AS mean, median_count = median AS median,
       abs(unstable_share - share) < 1e-12 AND share > 0 AS share, rows, queries
FROM truth, knn_instability('cloud', 'v', c => 0.7);

WITH margins AS MATERIALIZED (SELECT (SELECT min(a.v <-> b.v) FROM cloud b WHERE b.label <> a.label) AS m FROM cloud a)
SELECT count(*) BETWEEN 30 AND 100 AS steps, min(radius), max(share),
       bool_and(abs(share - (SELECT avg((m <= radius)::int) FROM margins)) < 1e-12) AS shares
FROM knn_margin_profile('cloud', 'v', 'label');

-- A plane in 64 dimensions is stable; noise in all 64 is not.
CREATE TABLE shapes AS SELECT noise(i, 2) || array_fill(0::float8, '{62}') AS plane, noise(i, 64) AS ball FROM generate_series(1, 1000) i;
SELECT unstable_share, round(intrinsic_dimension) AS dimension FROM knn_instability('shapes', 'plane');
SELECT unstable_share, intrinsic_dimension > 20 AS high FROM knn_instability('shapes', 'ball');

CREATE TABLE "Odd ""name""; x" ("Odd ""v""; x" bitvec, "Odd ""l""; x" text);
\set odd '''"Odd ""name""; x"'', ''Odd "v"; x'''
SELECT * FROM knn_instability(:odd);
INSERT INTO "Odd ""name""; x" VALUES ('0000', 'a');
SELECT * FROM knn_instability(:odd);
SELECT * FROM knn_margin_profile(:odd, 'Odd "l"; x');
INSERT INTO "Odd ""name""; x" VALUES ('0001', 'b'), ('1110', 'a'), (NULL, 'b'), ('0000', NULL);
SELECT * FROM knn_margin_profile(:odd, 'Odd "l"; x');
SELECT radius, mean_count FROM knn_instability(:odd, 1, 0);

SELECT * FROM knn_instability('cloud', 'w');
SELECT * FROM knn_instability('cloud', 'v', -1);
SELECT * FROM knn_instability('cloud', 'v', c => 'NaN');

SET client_min_messages = warning;
DROP SCHEMA survey CASCADE;
