-- Small cases of the faults that similarity search is known for.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- A join that keeps two files far from the query.
CREATE TABLE files AS SELECT file, 'file ' || file AS name FROM generate_series(0, 499) file;
CREATE TABLE chunks AS
SELECT id, id % 500 AS file, ARRAY[id % 500 + random(), random(), random(), random()] AS v
FROM generate_series(1, 50000) id;
CREATE INDEX ON chunks USING kann (v);
ANALYZE files, chunks;
SELECT ordered('chunks JOIN files USING (file) WHERE name IN (''file 400'', ''file 499'')',
               'v <-> ''{0,0,0,0}''', 10);

-- A tenant with exactly ten rows, near the query.
CREATE TABLE docs AS
SELECT id, (id % 10000 = 0)::int AS tenant,
       CASE WHEN id % 10000 = 0 THEN id ELSE hashint8extended(id, 0) END::bigint::bitvec AS code
FROM generate_series(1, 100000) id;
CREATE INDEX ON docs USING kann (code);
SELECT ARRAY(SELECT unnest(ids) ORDER BY 1)
FROM by_index('SELECT id FROM docs WHERE tenant = 1 ORDER BY code <~> 0::bigint::bitvec LIMIT 10', false);

-- Equality is not the index's business, with or without a B-tree.
SET enable_seqscan = off;
\set equal 'SELECT id FROM docs WHERE code = 20000::bigint::bitvec'
:equal;
CREATE INDEX ON docs (code);
:equal;
SELECT nodes(:'equal');
RESET enable_seqscan;

-- Four partitions, one with its columns in another order.
CREATE TABLE parts (id int, v float8[]) PARTITION BY RANGE (id);
CREATE TABLE part0 PARTITION OF parts FOR VALUES FROM (0) TO (5000);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (5000) TO (10000);
CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (10000) TO (15000);
CREATE TABLE part3 (v float8[], id int);
ALTER TABLE parts ATTACH PARTITION part3 FOR VALUES FROM (15000) TO (20000);
INSERT INTO parts SELECT id, near(id % 20, 4) FROM generate_series(0, 19999) id;
CREATE INDEX parts_v ON parts USING kann (v);
ANALYZE parts;
\set d 'v <-> ''{0,0,0,0}'''
SELECT ordered('parts', :'d') AS whole, ordered('parts', :'d', 1000) AS limited,
       ordered('parts WHERE id < 100', :'d', 10) AS pruned,
       ordered('parts WHERE id >= (SELECT 9000)', :'d', 10) AS pruned_late,
       ordered('parts', :'d', 10, 0, 'FOR UPDATE') AS locked,
       within('parts WHERE ' || :'d' || ' < 0.5') > 0 AS radius;
SELECT nodes('SELECT id FROM parts ORDER BY ' || :'d' || ', id LIMIT 10');
SELECT recall > 0.95 AS recalled FROM kann_recall('parts_v');
SELECT (by_table('SELECT id, ' || :'d' || ' AS d FROM parts ORDER BY d LIMIT 1')).ids[1] AS nearest \gset
BEGIN;
DECLARE locked CURSOR FOR SELECT FROM parts ORDER BY :d LIMIT 50 FOR UPDATE;
MOVE locked;
DELETE FROM parts WHERE CURRENT OF locked RETURNING id = :nearest AS nearest;
ROLLBACK;

-- One partition without the index, as while indexes are attached one by one.
DROP INDEX parts_v;
CREATE INDEX ON part0 USING kann (v);
CREATE INDEX ON part3 USING kann (v);
SELECT ordered('parts', :'d', 100), ordered('(TABLE part0 UNION ALL SELECT id, v FROM part3) u', :'d', 100);

-- 3,000 rows within a radius, half of them identical and on its boundary, and 30,000 outside.
CREATE TABLE ring AS
SELECT id, CASE WHEN id <= 1500 THEN '{3,4}' ELSE ARRAY[r * cos(id), r * sin(id)] END AS v
FROM (SELECT id, CASE WHEN id <= 3000 THEN 4.999 * random() ELSE 5.001 + random() END AS r
      FROM generate_series(1, 33000) id) s;
CREATE INDEX ON ring USING kann (v);
SELECT within('ring WHERE v <-> ''{0,0}'' <= 5') AS closed, within('ring WHERE v <-> ''{0,0}'' < 5') AS open;

-- The 2,000 rows nearest to the queries are deleted, and not vacuumed.
CREATE TABLE thinned WITH (autovacuum_enabled = off) AS
SELECT id, near(id % 30, 12) AS v FROM generate_series(1, 12000) id;
CREATE INDEX thinned_v ON thinned USING kann (v);
VACUUM thinned;
SELECT near(0, 12, 0) AS centre \gset
DELETE FROM thinned WHERE id IN (SELECT id FROM thinned ORDER BY (v <-> :'centre') + 0 LIMIT 2000);
SELECT ordered('thinned', 'v <-> ' || quote_literal(:'centre'), 10);
SELECT recall >= 0.96 AS recalled
FROM kann_recall('thinned_v', 10, 'SELECT near(0, 12) FROM generate_series(1, 100)');

-- Updated rows are found by their new vectors, and not twice.
UPDATE thinned SET v = near(0, 12) WHERE id % 20 = 0;
UPDATE thinned SET id = -id WHERE id % 7 = 0;
SELECT ordered('thinned', 'v <-> ' || quote_literal(:'centre'), k) FROM unnest('{10, 1000, NULL}'::int[]) k;

-- Many ties, directly and through a materialised CTE.
CREATE TABLE tied AS SELECT 20001 - id AS id, (hashint4(id) & 255)::bit(8)::bitvec AS code FROM generate_series(1, 20000) id;
CREATE INDEX ON tied USING kann (code);
SELECT cardinality(ids) AS rows, ids = ARRAY(SELECT id FROM unnest(ids, ds) u(id, d) ORDER BY d, id) AS sorted
FROM unnest(ARRAY[
    'SELECT id, code <~> ''x0f'' AS d FROM tied ORDER BY d, id LIMIT 200',
    'WITH c AS MATERIALIZED (SELECT id, code <~> ''x0f'' AS d FROM tied ORDER BY d LIMIT 200) SELECT * FROM c ORDER BY d, id',
    'WITH c AS MATERIALIZED (SELECT id, code <~> ''x0f'' AS d FROM tied ORDER BY d, id LIMIT 200) SELECT * FROM c ORDER BY d, id'
    ]) query, by_index(query, true);

-- Five ordinary vectors, one all-zero and two NULL, in built indexes and in grown ones.
CREATE TABLE few (id int, v float8[], code bitvec);
INSERT INTO few VALUES (1, NULL, NULL), (2, '{0,0}', '0000'), (3, '{1,0}', '1000'), (4, '{1,2}', '1100'),
    (5, '{-3,1}', '0111'), (6, '{0,-4}', '0001'), (7, '{5,6}', '1111'), (8, NULL, NULL);
CREATE TABLE grown (LIKE few);
CALL index_all('few');
CALL index_all('grown');
SELECT bool_and(ordered('grown', from_row(m, 'few', 3), 5) = 'ok') AS empty FROM metrics m;
INSERT INTO grown SELECT * FROM few WHERE id <= 2;
SELECT bool_and(ordered('grown', from_row(m, 'few', 3), 5) = 'ok') AS only_null_and_zero FROM metrics m;
INSERT INTO grown SELECT * FROM few WHERE id > 2;
SELECT metric, string_agg(DISTINCT ordered(tbl, from_row(m, tbl, query), k), ', ')
FROM metrics m, unnest('{few, grown}'::text[]) tbl, generate_series(2, 4) query, unnest('{8, 6, NULL}'::int[]) k
GROUP BY 1 ORDER BY 1;
SELECT ds FROM by_index('SELECT id, v <=> ''{1,0}'' AS d FROM few WHERE id NOT IN (4, 5, 7) ORDER BY d LIMIT 8', true);

-- A lateral self-join in which some queries are NULL.
SELECT metric, cardinality(i.ds) AS rows, i.ds = t.ds AS same
FROM metrics, format('SELECT n.* FROM few q, LATERAL (SELECT id, %1$s %2$s q.%1$s AS d FROM few ORDER BY d LIMIT 3) n', col, op) query,
     by_index(query, true) i, by_table(query) t;

-- Expression and partial indexes, a real[] column, a domain, and odd names.
CREATE DOMAIN embedding AS float8[] CHECK (cardinality(VALUE) = 12);
CREATE TABLE "Odd ""name""; x" AS
SELECT id, v::real[] AS "Odd ""name""; x", v::embedding AS e FROM thinned;
\set odd '"Odd ""name""; x"'
CREATE INDEX cast_index ON :odd USING kann ((:odd::float8[]));
CREATE INDEX partial_index ON :odd USING kann (e float8_cosine_ops) WHERE id > 0;
CREATE INDEX projected_index ON :odd USING kann (bitvec_project(e, 128));
SELECT index, ordered(source, d, 20), recall > 0.95 AS recalled,
       within(format('%s AND %s <= %s', source, d, radius)) BETWEEN 1 AND 5000 AS radius
FROM (VALUES ('cast_index', 'true', format('%s <-> %L::float8[]', :'odd', :'centre'), 0.8),
             ('partial_index', 'id > 100', format('e <=> %L', :'centre'), 0.1),
             ('projected_index', 'true', format('bitvec_project(e, 128) <~> bitvec_project(%L, 128)', :'centre'), 20))
     i(index, condition, d, radius),
     concat(:'odd', ' WHERE ', condition) source, kann_recall(index::regclass);
SELECT nodes(format('SELECT id FROM %s ORDER BY e <=> %L LIMIT 5', :'odd', :'centre')) AS outside_predicate;

-- A partial index can also stand in for its predicate.
SELECT within(:'odd' || ' WHERE id > 0', node => 'kann Bitmap') = count(*) FILTER (WHERE id > 0) AS same FROM :odd;

-- Scans whose own session splits the cells under them, from a tree of one cell.
CREATE TABLE busy AS SELECT id, near(id % 10, 4) AS v FROM generate_series(1, 300) id;
CREATE INDEX ON busy USING kann (v);
WITH added AS (INSERT INTO busy SELECT 1000 * q.id + n.id, near(n.id % 10, 4)
               FROM busy q, LATERAL (SELECT id FROM busy ORDER BY v <-> q.v LIMIT 30) n RETURNING id)
SELECT count(*), count(DISTINCT id) AS different, max(id % 1000) <= 300 AS old FROM added;
CREATE FUNCTION read_while_writing(query text) RETURNS bool LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    wanted float8[] := (by_table(query)).ds;
    got float8[];
    r record;
BEGIN
    PERFORM require_plan(query, 'KannScan');
    FOR r IN EXECUTE query LOOP
        got := got || r.d;
        INSERT INTO busy VALUES (-r.id, near(0, 4));
    END LOOP;
    RETURN got = wanted;
END $$;
SELECT read_while_writing('SELECT id, ' || :'d' || ' AS d FROM busy ORDER BY d');

-- A connection's first statement loads the library in time for its hooks.
\connect
SET client_min_messages = warning;
EXPLAIN (COSTS false) SELECT id FROM kann_test.busy ORDER BY v <-> '{0,0,0,0}' LIMIT 5;

DROP SCHEMA kann_test CASCADE;
