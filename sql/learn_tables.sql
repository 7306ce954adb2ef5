-- Models of ordinary tables: mixed columns, blanks, rare classes and the reports.
\pset null (null)
\set VERBOSITY terse
CREATE SCHEMA tables;
SET search_path = tables, public;
CREATE FUNCTION uniform(i int, j int) RETURNS float8 IMMUTABLE RETURN (hashint4(i * 16 + j) / 2.0::float8 ^ 31 + 1) / 2;

-- The risk depends on a category, a boolean together with a number, a weekday, an enum and a blank.
CREATE TYPE tier AS ENUM ('low', 'mid', 'high');
CREATE DOMAIN fee AS money;
CREATE TABLE everyone AS
SELECT *, uniform(row_no, 9) < risk AS churned FROM (
    SELECT *, 1 / (1 + exp(4.5 - 3 * (plan = 'Pay As You Go')::int - 4 * (late AND usage > 0.5)::int - 3 * (extract(isodow FROM joined) > 5)::int
                           - 2 * (tier = 'high')::int - 3 * (age IS NULL)::int)) AS risk FROM (
        SELECT i AS row_no, 'Customer ' || i AS name, md5(i::text)::uuid AS token, 'wrote to us about order ' || i AS note, '{}'::json AS extra,
               (ARRAY['Basic', 'Family', 'Pay As You Go'])[1 + floor(3 * uniform(i, 0))] AS plan, uniform(i, 1) < 0.5 AS late,
               round(uniform(i, 2)::numeric, 3) AS usage, date '2020-01-01' + (700 * uniform(i, 3))::int AS joined,
               (enum_range(NULL::tier))[1 + floor(3 * uniform(i, 4))] AS tier, CASE WHEN uniform(i, 5) < 0.8 THEN (20 + 50 * uniform(i, 6))::int END AS age,
               (100 * uniform(i, 7))::numeric::fee AS fee, make_interval(mins => (99 * uniform(i, 8))::int) AS wait,
               ARRAY[uniform(i, 10), uniform(i, 11)] AS embedding, array_fill(1, ARRAY[1 + i % 3]) AS tags, 'EU' AS region, NULL::int AS unset
        FROM generate_series(1, 2000) i) a) b;
CREATE TABLE customers AS SELECT * FROM everyone WHERE row_no <= 800;
CREATE TABLE later AS SELECT * FROM everyone WHERE row_no > 800;

SELECT rows, dimensions, scale, score AS own FROM knn_train('m', 'customers', label => 'churned', exclude => '{risk}') \gset
SELECT :rows AS rows, :dimensions AS dimensions, :'scale' AS scale;
SELECT name, type, used, reason, importance > 0.05 AS matters FROM knn_features('m');

-- Near the best possible, and as good as training said. The measures against plain SQL.
CREATE TABLE answers AS SELECT churned, risk, knn_predict('m', l, l.churned) AS predicted, knn_probability('m', l, 'true') AS p FROM later l;
SELECT rows, accuracy > (SELECT avg(((risk > 0.5) = churned)::int) FROM later) - 0.05 AS near_best, abs(accuracy - :own) < 0.03 AS honest,
       abs(accuracy - (SELECT avg((predicted = churned)::int) FROM answers)) < 1e-12 AS accuracy,
       abs(balanced_accuracy - (SELECT avg(r) FROM (SELECT avg((predicted = churned)::int) r FROM answers GROUP BY churned) r)) < 1e-12 AS balanced,
       abs(auc - (SELECT avg((sign(a.p - b.p) + 1) / 2) FROM answers a, answers b WHERE a.churned AND NOT b.churned)) < 1e-5 AS auc,
       abs(log_loss + (SELECT avg(ln(CASE WHEN churned THEN p ELSE 1 - p END)) FROM answers)) < 1e-9 AS log_loss,
       abs(baseline - (SELECT avg((NOT churned)::int) FROM later)) < 1e-12 AS baseline, rmse, mae, r2
FROM knn_score('m', 'later');
SELECT width_bucket(p, 0, 1, 3), abs(avg(p) - avg(risk)) < 0.06 AS calibrated FROM answers GROUP BY 1 ORDER BY 1;

-- A single neighbour votes 0 or 1; calibration makes that the rate at which it is right.
SELECT score AS single FROM knn_train('one', 'customers', 'plan, late, usage', 'churned', k => 1, scale => 'standard') \gset
SELECT abs(max(probability) - :single) < 0.01 AS calibrated FROM later l, knn_proba('one', l) WHERE row_no = 801;

-- Letter case, spaces, unseen levels and blanks.
CREATE VIEW sloppy AS SELECT E' \t' || upper(replace(plan, ' ', '  ')) || ' ' AS "Plan", late::text, usage::text, joined::text, tier::text, age, fee, wait, embedding::text, churned::text FROM later;
SELECT (SELECT array_agg(c) FROM knn_confusion('m', 'sloppy') c) = (SELECT array_agg(c) FROM knn_confusion('m', 'later') c) AS same_confusion,
       (SELECT array_agg(knn_probability('m', s, ' T')) FROM sloppy s) = (SELECT array_agg(p) FROM answers) AS same_probabilities;
SELECT knn_predict('m', c) IS NOT NULL AS answered FROM jsonb_populate_recordset(NULL::customers, '[{}, {"plan": "never seen", "joined": "infinity", "usage": "NaN"}]') c;
SELECT knn_predict('m', '{1,2,3}');
SELECT knn_predict('m', '{1,2,3,4,5,6,7,8,9,10}');
SELECT knn_probability('m', l, 'maybe') FROM later l;

-- Neighbours join back by the identifier that training found, and resemble the query.
SELECT count(*) > 0 AS found, bool_and(n.class = c.churned::text) AS their_labels, abs(sum(weight) - 1) < 1e-9 AS whole_vote
FROM later l, knn_neighbors('m', l, l.row_no) n JOIN customers c ON c.row_no = n.id WHERE l.row_no = 801;

-- The causes of one risky customer's answer.
SELECT e.name, value FROM jsonb_populate_record(NULL::customers,
    '{"plan": "Pay As You Go", "late": false, "usage": 0.2, "joined": "2020-06-03", "tier": "low", "fee": "5", "wait": "1 hour", "embedding": [0.5, 0.5]}') c,
    knn_explain('m', c) e WHERE effect > 0.15 ORDER BY 1;

-- Cross-validation finds labels that were flipped.
CREATE TABLE flipped AS SELECT row_no AS id, plan, usage, fee, (plan = 'Basic' OR usage > 0.7) <> (row_no % 100 = 0) AS label FROM customers WHERE row_no <= 400;
SELECT count(*) FROM knn_train('f', 'flipped', 'label');
SELECT array_agg(id ORDER BY id) FROM (SELECT id FROM knn_cross_validate('f', NULL::int) WHERE actual <> predicted ORDER BY probability DESC LIMIT 4) w;

-- A rare class. Where x > 0.8 it has a quarter of the rows, so plain accuracy never predicts it.
CREATE TABLE loans AS SELECT uniform(i, 0) AS x, 'b' || i % 3 AS branch, uniform(i, 1) < CASE WHEN uniform(i, 0) > 0.8 THEN 0.25 ELSE 0.01 END AS bad FROM generate_series(1, 1000) i;
SELECT s, round(balanced_accuracy::numeric, 1) AS balanced, auc > 0.8 AS ranks, round(baseline::numeric, 2) AS baseline,
       abs(score - CASE s WHEN 'auc' THEN auc WHEN 'accuracy' THEN accuracy ELSE balanced_accuracy END) < 0.005 AS as_reported,
       (SELECT abs(avg(knn_probability(model, l, 'true') - bad::int)) < 0.02 FROM loans l) AS calibrated
FROM unnest('{accuracy,balanced_accuracy,auc}'::text[]) s, knn_train(s, 'loans', 'bad', score => s), knn_score(model);

-- A regression on a category of 150 levels and a curve. The noise has a deviation of 2.9.
CREATE TABLE sales AS SELECT i AS id, 'shop ' || shop AS shop, x, 100 * uniform(shop, 5) + 100 * x * x + 10 * uniform(i, 2) AS amount
FROM generate_series(1, 2500) i, LATERAL (SELECT (149 * uniform(i, 0))::int AS shop, uniform(i, 1) AS x) s;
CREATE TABLE new_sales AS SELECT * FROM sales WHERE id > 2000;
DELETE FROM sales WHERE id > 2000;
SELECT scale FROM knn_train('r', 'sales', 'amount', score => 'rmse');
SELECT rows, accuracy, rmse < 9 AS close, abs(rmse - a.squared) + abs(mae - a.absolute) + abs(r2 - a.explained) + abs(baseline - a.constant) < 1e-9 AS as_in_sql
FROM knn_score('r', 'new_sales'),
     (SELECT sqrt(avg(e ^ 2)) AS squared, avg(abs(e)) AS absolute, 1 - avg(e ^ 2) / var_pop(amount) AS explained, sqrt(avg((amount - (SELECT avg(amount) FROM sales)) ^ 2)) AS constant
      FROM (SELECT amount, knn_regress('r', s) - amount AS e FROM new_sales s) e) a;
SELECT bool_and(n.class::float8 = s.amount) AS their_targets FROM new_sales q, knn_neighbors('r', q, q.id) n JOIN sales s ON s.id = n.id WHERE q.id = 2001;
SELECT count(*), bool_and(actual::float8 = amount) AS their_targets, count(probability) AS probabilities FROM knn_cross_validate('r', 0) JOIN sales USING (id);

-- Where hundreds of rows tie, each is predicted by the mean of the others.
CREATE TABLE coarse AS SELECT i AS id, i % 2 = 0 AS x, i % 2 * 10 + uniform(i, 0) AS y FROM generate_series(1, 600) i;
SELECT count(*) FROM knn_train('c', 'coarse', 'x', 'y', score => 'rmse', scale => 'none', k => 3);
SELECT max(abs(predicted::float8 - others)) < 1e-9 AS left_out, max(abs(knn_regress('c', t) - mean)) < 1e-9 AS predicted
FROM knn_cross_validate('c', 0) JOIN (SELECT *, avg(y) OVER w AS mean, (sum(y) OVER w - y) / 299 AS others FROM coarse WINDOW w AS (PARTITION BY x)) t USING (id);

-- Identifiers in a table sorted by its label, and columns that give the label away.
CREATE TABLE sorted AS
SELECT 1000 + 3 * n + (n * n % 3) AS ticket, n::float8 AS "Unnamed: 0", 7919 * n * n AS "AccountID", 'T-' || n AS code, (1e6 * uniform(row_no, 12))::int AS income, usage, churned
FROM (SELECT *, row_number() OVER (ORDER BY churned, row_no) AS n FROM customers WHERE row_no <= 300) c;
SELECT score < 0.75 AS no_leak FROM knn_train('s', 'sorted', 'churned');
CREATE VIEW leaky AS SELECT usage, churned, CASE WHEN churned THEN joined END AS left_on, churned::int + usage / 2 AS refund FROM customers WHERE row_no <= 300;
SELECT score FROM knn_train('leak', 'leaky', 'churned');

-- A CSV file in text columns gives the same model as typed columns, however it is written.
CREATE TABLE typed AS SELECT row_no AS id, plan, late, usage, joined, age, round(fee::numeric * 99, 2) AS amount, churned FROM customers WHERE row_no <= 200;
CREATE TABLE american AS
SELECT id::text, plan || ' ' AS plan, upper(late::text) AS late, usage::text, to_char(joined, 'FMMM/FMDD/YYYY') AS joined, coalesce(age || '.0', 'NA') AS age,
       '$' || to_char(amount, 'FM9,990.00') AS amount, churned FROM typed;
CREATE TABLE european AS
SELECT id::text, lower(plan) AS plan, CASE WHEN late THEN 'Yes' ELSE 'No' END AS late, replace(usage::text, '.', ',') AS usage, to_char(joined, 'DD.MM.YYYY') AS joined,
       coalesce(age::text, '') AS age, translate(to_char(amount, 'FM9,990.00'), '.,', ',.') AS amount, churned FROM typed;
SET client_min_messages = warning;
SELECT count(DISTINCT (SELECT array_agg(e) FROM knn_evaluate(model) e)) AS classifiers FROM unnest('{typed,american,european}'::text[]) t, knn_train(t || '_m', t::regclass, 'churned');
SELECT count(DISTINCT score) AS regressions FROM unnest('{typed,american,european}'::text[]) t, knn_train(t || '_r', t::regclass, 'amount', score => 'rmse');
SELECT name, reason FROM knn_features('european_m');
SELECT bool_and(knn_scale('european_m', e) = knn_scale('typed_m', t)) AS same_rows FROM european e JOIN typed t ON t.id = e.id::int;
UPDATE american SET usage = 'about 5' WHERE id = '7';
UPDATE american SET joined = 1 + id::int % 12 || '/2/2020', amount = id || ',500';
SELECT rows FROM knn_train('doubtful', 'american', 'churned', k => 1, scale => 'none');
SELECT knn_predict('typed_m', a) FROM american a WHERE id = '7';
CREATE VIEW spelt AS SELECT usage, plan || CASE WHEN id = 9 THEN ' ' ELSE '' END AS plan FROM typed;
SELECT rows FROM knn_train('spelling', 'spelt', 'plan', k => 1, scale => 'none');
CREATE VIEW totalled AS SELECT usage, age FROM typed UNION ALL SELECT NULL, 9999;
SELECT count(*) FROM knn_train('total', 'totalled', 'age', score => 'rmse', k => 1, scale => 'none');

DROP SCHEMA tables CASCADE;
