-- Tanimoto and Jaccard thresholds skip rows by their counts of ones, and lose none.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- A row has the first few bits of its family, so some pairs are exactly at the bound of their counts.
CREATE FUNCTION prefix(id int, bits int) RETURNS bitvec LANGUAGE sql
RETURN sparse(id % 5, bits, (hashint4(id) & 2147483647) % 60, 0);
CREATE TABLE prints (id int, short bitvec, long bitvec) WITH (autovacuum_enabled = off);
INSERT INTO prints SELECT id, prefix(id, 300), prefix(id, 1100) FROM generate_series(1, 2500) id;
CREATE INDEX prints_short ON prints USING kann (short bitvec_jaccard_ops);
CREATE INDEX prints_long ON prints USING kann (long bitvec_jaccard_ops);

CREATE VIEW searches AS
SELECT col, threshold, sum(within(source)) AS found,
       avg((scan('SELECT id FROM ' || source) ->> 'Rows Scored')::int) / (SELECT count(*) FROM prints) AS scored
FROM (VALUES ('short', 300), ('long', 1100)) c(col, bits), unnest('{0, 0.5, 0.9, 1}'::float8[]) threshold,
     unnest('{0, 10, 20, 50}'::int[]) ones,
     format('prints WHERE bitvec_tanimoto(%s, %L) >= %s', col, sparse(1, bits, ones, 0), threshold) source
GROUP BY 1, 2 ORDER BY 1, 2;
SET enable_seqscan = off;
SELECT col, threshold, found, scored < 0.5 AS pruned FROM searches WHERE threshold <> 0.5;

-- Inserts follow the sorted rows; splits, merges and compaction sort them in.
INSERT INTO prints SELECT id, prefix(id, 300), prefix(id, 1100) FROM generate_series(2501, 4000) id;
SELECT sum(found), kann_check('prints_short', true), kann_check('prints_long', true) FROM searches;
DELETE FROM prints WHERE id % 3 = 0 OR id % 5 = 2;
VACUUM prints;
SELECT sum(found), kann_check('prints_short', true), kann_check('prints_long', true) FROM searches;
SELECT ordered('prints', format('long <%%> %L', sparse(1, 1100, 30, 2)), 20);

DROP SCHEMA kann_test CASCADE;
