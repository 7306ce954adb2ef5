\timing on

-- 1. SEARCH. Index 60,000 images of clothes, each of 784 pixels.
CREATE INDEX images_kann ON images USING kann (pixels);

-- Take an image that is not among them, and find its nearest neighbours.
SELECT id, kind FROM new_images WHERE id = 1;
SELECT id, kind, pixels <-> (SELECT pixels FROM new_images WHERE id = 1) AS distance
FROM images ORDER BY distance LIMIT 5;

-- The planner chose the index by itself.
EXPLAIN (COSTS OFF)
SELECT id FROM images ORDER BY pixels <-> (SELECT pixels FROM new_images WHERE id = 1) LIMIT 5;

-- The share of the true 10 nearest that it finds, and milliseconds a query, beside exact search.
SELECT * FROM kann_recall('images_kann', k => 10, queries => 'SELECT pixels FROM new_images LIMIT 100');

-- The instruction set in use.
SHOW kann.kernel;

-- 2. CLASSIFICATION. Each row has 19 measurements of a patch of an outdoor photograph.
SELECT * FROM knn_train('surface_model', 'regions', label => 'surface');

-- Where it goes wrong, by leave-one-out.
SELECT * FROM knn_confusion('surface_model') \crosstabview

-- Why it predicts what it does for a new row.
SELECT r.surface AS truth, n.* FROM new_regions r, knn_neighbors('surface_model', r) n WHERE r.id = 1;

-- Score all the new rows.
SELECT count(*), round(avg((knn_predict('surface_model', r) = surface)::int), 3) AS accuracy
FROM new_regions r;

-- 3. BOREL KEYS. Reduce a patch's colour to one double, and put that in an ordinary B-tree.
CREATE TABLE colours AS
SELECT id, surface, rgb, borel_reduce(rgb, 0, 256) AS key
FROM regions, LATERAL (SELECT ARRAY[rawred_mean, rawgreen_mean, rawblue_mean]) colour (rgb);
CREATE INDEX ON colours (key);
ANALYZE colours;

-- A box of colours is a few ranges of keys. What is light blue?
PREPARE light_blue AS SELECT surface, count(*)
FROM borel_ranges('{100,110,130}', '{120,130,150}', 0, 256) JOIN colours ON key BETWEEN key_lo AND key_hi
WHERE rgb[1] BETWEEN 100 AND 120 AND rgb[2] BETWEEN 110 AND 130 AND rgb[3] BETWEEN 130 AND 150
GROUP BY surface;
EXECUTE light_blue;
EXPLAIN (COSTS OFF) EXECUTE light_blue \g (format=unaligned)

-- Near keys are near colours, so the B-tree classifies too. What is dark green?
SELECT borel_classify('colours', 'key', 'surface', borel_reduce('{12,20,13}'::float8[], 0, 256));
