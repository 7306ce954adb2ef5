-- Indexes grown on awkward data, in several orders, keep kann.recall and the guarantee of kann.slack.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE clean AS SELECT id, near(id % 60, 64, 1) AS v FROM generate_series(1, 5100) id;
CREATE TABLE queries AS SELECT * FROM clean WHERE id > 5000;
DELETE FROM clean WHERE id > 5000;

-- NULL if both hold, to within the error of 100 queries.
CREATE FUNCTION shortfall(tbl text) RETURNS text LANGUAGE plpgsql
SET kann.recall = 0.9 SET kann.slack = off AS $$
DECLARE
    query text := format('SELECT q.id, n.d FROM queries q, LATERAL (SELECT v <-> q.v AS d FROM %s ORDER BY d LIMIT 1 OFFSET 9) n',
                         tbl);
    share float8 := recall FROM kann_recall((tbl || '_v_idx')::regclass, 10, 'SELECT v FROM queries');
    beyond int;
BEGIN
    SET LOCAL kann.recall = 1;
    CREATE TEMP TABLE radii AS SELECT * FROM by_index(query, true);
    SET LOCAL kann.recall = 0.9;
    SET LOCAL kann.slack = 0.01;
    beyond := count(*) FROM radii, unnest((by_index(query, true)).ds, ds) u(d, radius) WHERE d > 1.01 * radius;
    DROP TABLE radii;
    RETURN CASE WHEN share < 0.88 OR beyond > 2 THEN format('recall %s, %s beyond the slack', share, beyond) END;
END $$;

CREATE FUNCTION grow(dirt text, ordering text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    fault text;
BEGIN
    CREATE TABLE t (id int, v float8[]) WITH (autovacuum_enabled = off);
    CREATE INDEX ON t USING kann (v);
    EXECUTE format('INSERT INTO t SELECT * FROM (TABLE clean UNION ALL %s) s ORDER BY %s', dirt, ordering);
    fault := shortfall('t');
    DELETE FROM t WHERE id <= 0;
    fault := concat_ws('; after the delete, ', fault, shortfall('t'));
    DROP TABLE t;
    RETURN fault;
END $$;

SELECT name, string_agg(nullif(grow(dirt, ordering), ''), '; ') AS faults FROM (VALUES
    ('one outlier', 'SELECT 0, array_fill(1e12::float8, ''{64}'')'),
    ('one huge coordinate', 'SELECT 0, near(1, 63) || 1e20::float8'),
    ('zeros', 'SELECT -i, array_fill(0::float8, ''{64}'') FROM generate_series(1, 5000) i'),
    ('duplicates', 'SELECT -id, v FROM clean, generate_series(1, 300) WHERE id <= 10'),
    ('heavy tails', 'SELECT -id, ARRAY(SELECT x / random() ^ 3 FROM unnest(v) x) FROM clean WHERE id <= 500'),
    ('drift', 'SELECT -id, ARRAY(SELECT x + id / 100.0 FROM unnest(v) x) FROM clean WHERE id <= 3000')
) c(name, dirt), unnest('{id, hashint4(id)}'::text[]) ordering
GROUP BY name ORDER BY name;

-- An early outlier among rows with no clusters.
SELECT FROM setseed(0.1);
CREATE TABLE early (id int, v float8[]);
CREATE INDEX ON early USING kann (v);
INSERT INTO early SELECT id, CASE id WHEN 7 THEN array_fill(1e12::float8, '{16}') ELSE noise(16 + 0 * id) END
FROM generate_series(1, 5000) id;
SELECT recall >= 0.98 AS met FROM kann_recall('early_v_idx', 10, 'SELECT noise(16) FROM generate_series(1, 200)');

-- At the default setting: queries unlike the rows, and rows that a new model has replaced.
CREATE FUNCTION embedding(topic int, spread float8, turn int) RETURNS float8[] LANGUAGE sql
RETURN ARRAY(SELECT x / ((i + turn) % 48 + 1) ^ 0.4 FROM unnest(near(topic, 48, spread)) WITH ORDINALITY u(x, i));
CREATE TABLE texts AS SELECT id, embedding(id % 300, 1, 0) AS v FROM generate_series(1, 30000) id;
CREATE TABLE unlike AS SELECT embedding(1000 + n % 300, 1, 24) FROM generate_series(1, 600) n;
CREATE INDEX texts_ip ON texts USING kann (v float8_ip_ops);
SELECT recall >= 0.98 AS met FROM kann_recall('texts_ip', 10, 'TABLE unlike');
DROP INDEX texts_ip;
CREATE INDEX texts_cosine ON texts USING kann (v float8_cosine_ops);
SELECT recall >= 0.98 AS met FROM kann_recall('texts_cosine', 10, 'TABLE unlike');
-- The new model's topics are looser, so the old recall curve stops too early.
UPDATE texts SET v = embedding(1000 + id % 300, 1.5, 24);
SELECT recall >= 0.98 AS met
FROM kann_recall('texts_cosine', 10, 'SELECT embedding(1000 + n, 1.5, 24) FROM generate_series(0, 299) n');

-- The same, with many more cells than the 13 that every search reads, and no clusters to help.
CREATE TABLE large AS SELECT id, noise(12 + 0 * id) AS v FROM generate_series(1, 90000) id;
CREATE INDEX ON large USING kann (v);
SELECT cells > 60 AS many_cells, recall >= 0.97 AS met, recall < 1 AS approximate
FROM kann_info('large_v_idx'), kann_recall('large_v_idx', 10, 'SELECT noise(12) FROM generate_series(1, 200)');

-- kann_recall measures the index that it is given, and counts a repeated vector once.
CREATE INDEX large_other ON large USING kann (v) WITH (seed = 1);
BEGIN;
SELECT recall > 0.9 AS measured FROM kann_recall('large_v_idx', 1, 'SELECT noise(12)  FROM generate_series(1, 30)');
SELECT pg_stat_get_xact_numscans('large_other'::regclass) AS other_scans;
SELECT recall > 0.9 AS measured FROM kann_recall('large_other', 1, 'SELECT noise(12) FROM generate_series(1, 30)');
SELECT pg_stat_get_xact_numscans('large_other'::regclass) >= 30 AS other_scanned;
COMMIT;
CREATE TABLE padded AS TABLE clean UNION ALL SELECT -i, array_fill(0::float8, '{64}') FROM generate_series(1, 45000) i;
CREATE INDEX ON padded USING kann (v);
SET kann.recall = 0.01;
SELECT sampled.recall < 0.9 AS not_flattered, abs(sampled.recall - clean.recall) < 0.1 AS as_for_clean_rows
FROM kann_recall('padded_v_idx') sampled, kann_recall('padded_v_idx', 10, 'SELECT v FROM queries') clean;

DROP SCHEMA kann_test CASCADE;
