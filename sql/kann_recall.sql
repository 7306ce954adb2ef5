-- How near the approximate answers come: kann.recall, kann.slack, and the parity sketches.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all
SELECT class('cosine') AS cosine \gset

CREATE TABLE drawn AS
SELECT id, stored(v) AS v, stored(bitvec_project(v, 256)) AS code
FROM (SELECT id, near(id % 150, 24, 1.2) AS v FROM generate_series(1, 14100) id) s;
CREATE VIEW unseen AS SELECT * FROM drawn WHERE id > 14000;
CREATE TABLE items AS SELECT * FROM drawn WHERE id <= 14000;
CALL index_all('items');
VACUUM ANALYZE items;

-- NULL if recall is within 0.01 of the setting, give or take two standard errors of independent misses.
CREATE FUNCTION shortfall(index text, setting float8, k int, queries text, count int, filter text DEFAULT NULL)
RETURNS text LANGUAGE sql SET kann.recall = 1 AS $$
    SELECT set_config('kann.recall', setting::text, true);
    SELECT format('%s at %s for k = %s %s', recall, setting, k, filter)
    FROM kann_recall(index::regclass, k, queries || ' LIMIT ' || count, filter)
    WHERE (recall >= setting - 0.01 - 2 * sqrt(setting * (1 - setting) / count / k)) IS NOT TRUE
$$;

-- kann_recall agrees with a count made here, and leaves the settings as they were.
SET kann.recall = 0.5;
SELECT sum(cardinality(ARRAY(SELECT unnest(i.ids) INTERSECT SELECT unnest(t.ids)))) / 200.0 AS counted
FROM (SELECT id FROM unseen LIMIT 20) q, metrics m,
     format('SELECT id, %s AS d FROM items WHERE id %% 2 = 0 ORDER BY d LIMIT 10', from_row(m, 'unseen', q.id)) query,
     by_index(query, false) i, by_table(query) t
WHERE metric = 'l2' \gset
SELECT recall = :counted AS agrees, recall < 1 AS approximate, mean_ms > 0 AND exact_ms > 0 AS timed
FROM kann_recall('items_l2', 10, 'SELECT v FROM unseen LIMIT 20', 'id % 2 = 0');
SELECT current_setting('kann.recall') AS recall, current_setting('enable_sort') AS sort;

-- A sampled row always finds itself, which would make this 1 if it counted.
SET kann.recall = 0.01;
SELECT recall < 1 AS left_out FROM kann_recall('items_l2', 1);

-- Clustered data.
SELECT metric, string_agg(shortfall('items_' || metric, setting, k, format('SELECT %s FROM unseen', col), count), ', ')
FROM metrics, (VALUES (0.9, 1, 100), (0.98, 10, 60), (0.995, 10, 40), (0.98, 100, 15), (0.9, 1000, 4))
     c(setting, k, count)
GROUP BY 1 ORDER BY 1;

-- Filters that pass 50%, 5% and 0.5%, and two that go with position.
SELECT metric, string_agg(shortfall('items_' || metric, 0.9, 10, format('SELECT %s FROM unseen', col), 25, filter), ', ')
FROM metrics, unnest(ARRAY['id > 7000', 'id <= 700', 'id <= 70', 'id % 150 < 8', '(v::float8[])[1] > 0.8']) filter
WHERE metric IN ('l2', 'ip', 'hamming') GROUP BY 1 ORDER BY 1;

-- Gaussian noise, in a built index and a grown one.
CREATE TABLE gaussian (id int, v :reals);
CREATE INDEX gaussian_grown ON gaussian USING kann (v);
INSERT INTO gaussian SELECT id, noise(32 + 0 * id) FROM generate_series(1, 12000) id;
CREATE INDEX gaussian_built ON gaussian USING kann (v :cosine);
SELECT index, string_agg(shortfall(index, setting, 10, 'SELECT noise(32) FROM generate_series(1, 100)', 50, filter), ', ')
FROM unnest('{gaussian_built, gaussian_grown}'::text[]) index,
     (VALUES (0.9, NULL), (0.98, NULL), (0.9, 'id % 20 = 0')) c(setting, filter)
GROUP BY 1 ORDER BY 1;

-- Queries from clusters that the table lacks.
CREATE TABLE tight AS
SELECT id, stored(v) AS v, stored(bitvec_project(v, 128)) AS code
FROM (SELECT id, near(id % 100, 24) AS v FROM generate_series(1, 15000) id) s;
CREATE INDEX tight_v ON tight USING kann (v);
CREATE INDEX tight_code ON tight USING kann (code);
SELECT shortfall('tight_v', 0.9, 10, 'SELECT near(n, 24) FROM generate_series(1000, 2000) n', 60) AS l2,
       shortfall('tight_code', 0.9, 10, 'SELECT bitvec_project(near(n, 24), 128) FROM generate_series(1000, 2000) n', 60) AS hamming;

-- Near-copies, whose codes err alike.
CREATE TABLE copies AS SELECT id, stored(near(id % 200, 32, 1e-5)) AS v FROM generate_series(1, 6000) id;
CREATE INDEX copies_v ON copies USING kann (v :cosine);
RESET kann.recall;
SELECT shortfall('copies_v', 0.98, 10, 'SELECT v FROM copies', 100),
       string_agg(DISTINCT ordered('copies', format('v <=> %L', stored(near(n, 32))), 10), ', ')
FROM generate_series(1, 12) n;

-- However low the setting, each stored vector finds itself.
SET kann.recall = 0.01;
CREATE TABLE grown (LIKE items);
CALL index_all('grown');
INSERT INTO grown SELECT * FROM items WHERE id <= 6000;
SELECT metric, tbl, (SELECT count(*) FROM unnest(ds) d WHERE d = 0) = cardinality(ds) AS found, cardinality(ds) AS rows
FROM metrics, unnest('{items, grown}'::text[]) tbl,
     by_index(format('SELECT n.* FROM %1$s q, LATERAL (SELECT id, %2$s %3$s q.%2$s AS d FROM %1$s ORDER BY d LIMIT 1) n '
                     'WHERE q.id %% 10 = 0 AND q.id <= 6000', tbl, col, op), true)
WHERE metric <> 'ip' ORDER BY 1, 2;
RESET kann.recall;

-- Long codes get parity sketches by themselves if their neighbours are too far for the fold; others only on request.
CREATE TABLE prints AS SELECT id, stored(sparse(id % 250, 4096, 40, 75)) AS code FROM generate_series(1, 4050) id;
CREATE TABLE probes AS SELECT * FROM prints WHERE id > 4000;
DELETE FROM prints WHERE id > 4000;
CREATE FUNCTION sketches(tbl text, class text, options text, OUT ranges bool, OUT bits int, OUT repeats int,
                         OUT explained bool, OUT shortfall text)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    m metrics := (SELECT m FROM metrics m WHERE metric = sketches.class);
    info record;
BEGIN
    EXECUTE format('CREATE INDEX tried ON %s USING kann (code %s) %s', tbl, m.class, 'WITH (' || options || ')');
    info := kann_info('tried');
    ranges := cardinality(info.sketch_ranges) > 1;
    bits := info.sketch_bits;
    repeats := info.repeats;
    explained := (scan(format('SELECT FROM %s ORDER BY %s LIMIT 10', tbl, from_row(m, tbl, 1)))
                  ->> 'Sketch Range')::int = ANY (info.sketch_ranges);
    shortfall := shortfall('tried', 0.98, 10, format('SELECT code FROM %s', replace(tbl, 'prints', 'probes')), 40);
    DROP INDEX tried;
END $$;
CREATE TABLE short AS SELECT id, code FROM items WHERE id <= 6000;
CREATE TABLE close AS SELECT id, stored(sparse(id % 25, 4096, 40, 10)) AS code FROM generate_series(1, 400) id;
SELECT tbl, class, options, ranges, CASE WHEN options IS NULL THEN sign(bits) ELSE bits END AS bits, repeats, explained, shortfall
FROM (VALUES ('prints', 'hamming', NULL), ('prints', 'jaccard', NULL), ('prints', 'hamming', 'sketch_bits = 0'),
             ('prints', 'hamming', 'sketch_bits = 128, repeats = 3, seed = -5'), ('short', 'hamming', NULL),
             ('short', 'hamming', 'sketch_bits = 32'), ('close', 'hamming', NULL)) c(tbl, class, options),
     sketches(tbl, class, options);

-- The (k, c) contract, over seeds: the share of queries that return a row beyond (1 + c) times the true radius.
CREATE FUNCTION failure_rate(tbl text, queries text, m metrics, options text, seeds int) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT q.id, n.d FROM (%s LIMIT 25) q, LATERAL (SELECT %2$s %3$s q.%2$s AS d FROM %4$s '
                         'ORDER BY d LIMIT 1 OFFSET 9) n', queries, m.col, m.op, tbl);
    radii float8[] := (by_table(query)).ds;
    failures int := 0;
BEGIN
    FOR seed IN 1 .. seeds LOOP
        EXECUTE format('CREATE INDEX tried ON %s USING kann (%s %s) WITH (seed = %s %s)', tbl, m.col, m.class, seed, options);
        failures := failures + (SELECT count(*) FROM unnest((by_index(query, true)).ds, radii) u(d, radius)
                                WHERE d > radius * (1 + current_setting('kann.slack')::float8));
        DROP INDEX tried;
    END LOOP;
    RETURN failures / 25.0 / seeds;
END $$;
CREATE TABLE points AS SELECT id, v FROM items WHERE id <= 6000;
SET kann.slack = 0.02;
SET kann.confidence = 0.95;
SELECT metric, failure_rate(tbl, queries, m, options, 3) <= 0.05 AS kept
FROM metrics m JOIN (VALUES ('hamming', 'prints', 'TABLE probes', ', sketch_bits = 64'), ('jaccard', 'prints', 'TABLE probes', ''),
                            ('l2', 'points', 'TABLE unseen', ''), ('cosine', 'points', 'TABLE unseen', ''),
                            ('l1', 'points', 'TABLE unseen', '')) c(metric, tbl, queries, options) USING (metric)
ORDER BY 1;

-- Slack leaves the inner product exact, and a recall of 1.
SET kann.slack = 10;
SELECT recall FROM kann_recall('items_ip', 10, 'SELECT v FROM unseen LIMIT 30');
SET kann.recall = 1;
SELECT ordered('items', from_row(m, 'unseen', 14001), 10) FROM metrics m WHERE metric = 'l2';

DROP SCHEMA kann_test CASCADE;
