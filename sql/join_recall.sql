-- Approximate joins reach kann.recall, with an index and without.
\set ECHO none
\i test/kann_setup.sql
\i test/join_setup.sql
\set ECHO all
\pset format unaligned
SET max_parallel_maintenance_workers = 0;

CREATE TABLE t AS SELECT id, near(id % 300, 24, 1) AS v FROM generate_series(1, 9000) id;
CREATE TABLE unlike AS SELECT id, noise(24) AS v FROM generate_series(1, 2400) id;
CREATE TABLE bits AS SELECT id, bitvec_project(v, 128) AS v FROM t;

-- All true neighbours, from the exact join that join_exact checks. Is recall reached, but not 1?
CREATE FUNCTION reached(call text, OUT indexed boolean, OUT at_08 boolean, OUT approximate boolean, OUT at_098 boolean)
LANGUAGE plpgsql AS $$
DECLARE
    scans numeric := index_scans('t') + index_scans('bits');
    measure text := format('SELECT avg((j.distance <= truth.distance)::int) FROM %s j JOIN truth USING (query_id)', call);
    recall float8;
BEGIN
    PERFORM set_config('kann.recall', '1', true);
    EXECUTE format('CREATE TEMP TABLE truth AS SELECT query_id, distance FROM %s WHERE rank = 10', call);
    PERFORM set_config('kann.recall', '0.8', true);
    EXECUTE measure INTO recall;
    at_08 := recall >= 0.8;
    approximate := recall < 1;
    PERFORM set_config('kann.recall', '0.98', true);
    EXECUTE measure INTO recall;
    at_098 := recall >= 0.98;
    indexed := index_scans('t') + index_scans('bits') > scans;
    DROP TABLE truth;
END $$;

CREATE VIEW outcomes AS
SELECT metric, r.* FROM unnest('{l2,cosine,ip,l1}'::text[]) metric,
    reached(format($$knn_join('t', 'id', 'v', 'unlike', 'id', 'v', 10, %L, NULL::int)$$, metric)) r
UNION ALL
SELECT metric, r.* FROM unnest('{hamming,jaccard}'::text[]) metric,
    reached(format($$knn_graph('bits', 'id', 'v', 10, %L, NULL::int)$$, metric)) r;
TABLE outcomes;
CREATE INDEX ON t USING kann (v float8_l2_ops);
CREATE INDEX ON t USING kann (v float8_cosine_ops);
CREATE INDEX ON t USING kann (v float8_ip_ops);
CREATE INDEX ON t USING kann (v float8_l1_ops);
CREATE INDEX ON bits USING kann (v bitvec_hamming_ops);
CREATE INDEX ON bits USING kann (v bitvec_jaccard_ops);
TABLE outcomes;

-- Rows that differ by less than their codes can tell, and many equal rows, lose nothing.
CREATE TABLE twins AS
SELECT id, near(id % 50, 24, CASE WHEN id % 2 = 0 THEN 1e-6 ELSE 0 END) AS v FROM generate_series(1, 4000) id;
SELECT method, wrong, recall >= 0.98 FROM against_sql('twins', NULL, 'l2', 10, 199);
CREATE INDEX ON twins USING kann (v);
SELECT method, wrong, recall >= 0.98 FROM against_sql('twins', NULL, 'l2', 10, 199);

-- Wide vectors are routed in bytes. A third of these lie in a clump that bytes cannot tell apart.
CREATE TABLE wide AS
SELECT id, ARRAY(SELECT CASE WHEN id % 3 = 0 THEN 3 + x / 1e4 ELSE x END FROM unnest(near(id % 200, 96, 1)) x) AS v
FROM generate_series(1, 6000) id;
SELECT method, wrong, recall >= 0.98 FROM against_sql('wide', NULL, 'l2', 10, 149);
CREATE INDEX ON wide USING kann (v);
SELECT method, wrong, recall >= 0.98 FROM against_sql('wide', NULL, 'l2', 10, 149);

DROP SCHEMA kann_test CASCADE;
