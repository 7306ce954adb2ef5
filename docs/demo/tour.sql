\timing on

-- 2. IMAGE SEARCH. Index 60,000 images of clothes, each of 784 pixels.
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

-- 3. CLASSIFICATION. 700 loans, each with 13 text columns and 7 numbers, turned out good or bad.
SELECT checking_status, duration, purpose, credit_amount, employment, class FROM loans LIMIT 3;
SELECT * FROM knn_train('risk', 'loans', label => 'class');

-- How it does on 300 other loans, and the columns that matter most.
SELECT rows, accuracy, baseline, auc FROM knn_score('risk', 'new_loans');
SELECT * FROM knn_features('risk') WHERE used ORDER BY importance DESC LIMIT 4;

-- The riskiest new loan, why it is, and the earlier loans nearest to it.
SELECT id AS riskiest, knn_probability('risk', l, 'bad') FROM new_loans l ORDER BY 2 DESC, 1 LIMIT 1 \gset
SELECT id, checking_status, duration, credit_history, knn_predict('risk', l), class AS truth FROM new_loans l WHERE id = :riskiest;
SELECT e.* FROM new_loans l, knn_explain('risk', l) e WHERE l.id = :riskiest LIMIT 4;
SELECT old.id, old.checking_status, old.duration, old.credit_history, old.class
FROM new_loans l, knn_neighbors('risk', l, l.id) n JOIN loans old ON old.id = n.id
WHERE l.id = :riskiest ORDER BY n.distance LIMIT 5;

-- 4. BOREL KEYS. One call puts the colour of each patch of a photograph, three columns, in an ordinary B-tree.
SELECT borel_index('regions', 'rawred_mean, rawgreen_mean, rawblue_mean');

-- It serves ranges on all three at once. What is light blue?
PREPARE light_blue AS SELECT surface, count(*) FROM regions
WHERE rawred_mean BETWEEN 100 AND 120 AND rawgreen_mean BETWEEN 110 AND 130 AND rawblue_mean BETWEEN 130 AND 150
GROUP BY surface;
EXECUTE light_blue;
EXPLAIN (COSTS OFF) EXECUTE light_blue \g (format=unaligned)

-- And nearest rows. What is dark green?
SELECT id, surface FROM regions ORDER BY ARRAY[rawred_mean, rawgreen_mean, rawblue_mean] <-> '{12, 20, 13}' LIMIT 3;
