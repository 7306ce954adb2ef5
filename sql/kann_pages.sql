-- Pages, cursors, volatile functions, hybrid search and row security.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE t AS
SELECT id, id % 100 AS shop, 'word' || id % 300 AS body, v, bitvec_project(v, 256) AS code
FROM (SELECT id, CASE WHEN id % 1000 > 0 THEN near(id % 40, 12) END AS v FROM generate_series(1, 12000) id) s;
CREATE TABLE shops AS SELECT shop, shop % 4 AS kind FROM generate_series(0, 99) shop;
CREATE INDEX ON shops (shop);
CREATE INDEX t_v ON t USING kann (v);
CREATE INDEX t_code ON t USING kann (code, shop);
CREATE INDEX ON t (body);
ANALYZE t, shops;
SELECT format('v <-> %L', q) AS d, format('code <~> %L', bitvec_project(q, 256)) AS h FROM near(77, 12) q \gset
SET enable_seqscan = off;
SET enable_sort = off;
SET kann.recall = 0.3;

-- Pages of each size, read one query at a time, hold the same 120 different rows.
CREATE FUNCTION paged(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    size int;
    ids int[];
    whole int[];
    r record;
BEGIN
    ASSERT scan(query || ' LIMIT 120') ->> 'Search' = 'approximate', query;
    FOREACH size IN ARRAY '{120, 40, 15, 8, 3}'::int[] LOOP
        ids := '{}';
        FOR skip IN 0 .. 119 BY size LOOP
            FOR r IN EXECUTE format('%s LIMIT %s OFFSET %s', query, size, skip) LOOP
                ids := ids || r.id;
            END LOOP;
        END LOOP;
        ids := ARRAY(SELECT DISTINCT unnest(ids) ORDER BY 1);
        whole := coalesce(whole, ids);
        IF cardinality(ids) <> 120 OR ids <> whole THEN
            RETURN format('%s rows in pages of %s', cardinality(ids), size);
        END IF;
    END LOOP;
    RETURN 'ok';
END $$;
SELECT query, paged(format(query, :'d')) AS reals, paged(format(query, :'h')) AS bits FROM (VALUES
    ('SELECT id FROM t ORDER BY %s'),
    ('SELECT id FROM t ORDER BY %s, id'),
    ('SELECT id FROM t ORDER BY 1 - (%s) DESC'),
    ('SELECT id FROM t WHERE shop < 30 ORDER BY %s'),
    ('SELECT id FROM t WHERE id %% 61 = 0 ORDER BY %s'),
    ('SELECT id FROM t WHERE body < ''word15'' ORDER BY %s'),
    ('SELECT id FROM t JOIN shops USING (shop) WHERE kind = 1 ORDER BY %s'),
    ('SELECT id FROM t JOIN shops USING (shop) ORDER BY %s, kind, id'),
    ('SELECT id %% 500 AS id FROM t GROUP BY 1 ORDER BY min(%s)')) q (query);

-- A cursor locks only the rows that it has given. WHERE CURRENT OF finds them, with or without locks.
BEGIN;
SELECT nodes('SELECT id FROM t ORDER BY ' || :'d' || ' LIMIT 50 FOR UPDATE SKIP LOCKED');
DECLARE c CURSOR FOR SELECT id FROM t ORDER BY :d LIMIT 50 FOR UPDATE SKIP LOCKED;
FETCH 1 FROM c \gset
SELECT array_agg(id) = ARRAY[:id] AS one_locked FROM t WHERE xmax <> 0;
UPDATE t SET shop = shop WHERE CURRENT OF c RETURNING id = :id AS current;
DECLARE plain NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY :d LIMIT 50;
MOVE 3 IN plain;
FETCH 1 FROM plain \gset
DELETE FROM t WHERE CURRENT OF plain RETURNING id = :id AS current;
DECLARE sorted NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY :d, id LIMIT 50;
MOVE 1 IN sorted;
SELECT error_of('DELETE FROM t WHERE CURRENT OF sorted');
ROLLBACK;

-- A volatile function runs once for each row, in the order of output.
CREATE SEQUENCE calls;
SELECT rest, setval('calls', 1, false) AS first,
       (by_index(format('SELECT nextval(''calls'')::int AS id FROM %s LIMIT 30', format(rest, :'d')), false)).ids
           = ARRAY(SELECT generate_series(1, 30)) AS in_order, currval('calls') AS calls
FROM (VALUES ('t ORDER BY %s'), ('t ORDER BY %s, t.id'), ('t JOIN shops USING (shop) WHERE kind = 1 ORDER BY %s'),
             ('t WHERE random() < 2 ORDER BY %s'), ('(SELECT * FROM t ORDER BY %s) s')) q (rest);

-- Reciprocal rank fusion.
SELECT format($$
    WITH by_vector AS (SELECT id, rank() OVER (ORDER BY %1$s) FROM t ORDER BY %1$s LIMIT 40),
         by_text AS (SELECT id, rank() OVER (ORDER BY ts_rank(to_tsvector('simple', body), q) DESC, id)
                     FROM t, to_tsquery('simple', 'word7') q WHERE to_tsvector('simple', body) @@ q ORDER BY 2 LIMIT 40)
    SELECT id, sum(1 / (60.0 + rank))::float8 AS d FROM (TABLE by_vector UNION ALL TABLE by_text) r
    GROUP BY id ORDER BY d DESC, id LIMIT 10$$, :'d') AS fusion \gset
SELECT scan(:'fusion') ->> 'Search' AS search, scan(:'fusion') ->> 'k' AS k;
SET kann.recall = 1;
SELECT by_index(:'fusion', true) = by_table(:'fusion') AS same;

-- Under each kind of policy, nothing that a role can ask for differs when hidden rows crowd its vector.
CREATE ROLE regress_kann_tenant;
GRANT SELECT ON t, shops TO regress_kann_tenant;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE FUNCTION own_shop() RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN 7; END';
CREATE POLICY own ON t USING (true);
CREATE FUNCTION observe(distance text) RETURNS text[] LANGUAGE plpgsql
SET role = regress_kann_tenant SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    query text;
    seen text[];
BEGIN
    FOREACH query IN ARRAY ARRAY[
        'SELECT id FROM t ORDER BY @ LIMIT 5', 'SELECT id FROM t WHERE @ < 0.1',
        'SELECT id FROM t WHERE random() < 2 ORDER BY @, id LIMIT 5',
        'SELECT id FROM t WHERE 1 / (@) > 0 ORDER BY @ LIMIT 5', 'SELECT id FROM t WHERE ln(@) < -3',
        'SELECT id FROM t ORDER BY sqrt((@) + (SELECT -0.1::float8)) LIMIT 5']
    LOOP
        query := replace(query, '@', distance);
        seen := seen || error_of(query);
        -- PostgreSQL's own scans count the same hidden rows for any vector.
        seen := seen || jsonb_path_query_array(plan(query, 'ANALYZE, TIMING false, COSTS false, BUFFERS false'),
                                               'strict $.** ? (@."Custom Plan Provider" == "KannScan")')::text;
    END LOOP;
    RETURN seen;
END $$;
CREATE FUNCTION leaks(policy text, distance text, OUT scans bigint, OUT differences bigint) LANGUAGE plpgsql AS $$
DECLARE
    before text[];
BEGIN
    EXECUTE format('ALTER POLICY own ON t USING (%s)', policy);
    before := observe(distance);
    EXECUTE format('INSERT INTO t SELECT -1, 8, '''', %s FROM generate_series(1, 100)', substr(distance, 6));
    SELECT count(*) FILTER (WHERE a ~ 'KannScan'), count(*) FILTER (WHERE a <> b) INTO scans, differences
    FROM unnest(before, observe(distance)) s (a, b);
    DELETE FROM t WHERE id = -1;
END $$;
SELECT policy, l.* FROM (VALUES ('shop = 7'), ('shop = own_shop()'), ('body = ''word7'''),
                                ('EXISTS (SELECT FROM shops s WHERE s.shop = t.shop AND kind = 3)')) p (policy),
     leaks(policy, :'d') l;
SET ROLE regress_kann_tenant;
SELECT error_of($$SELECT kann_info('t_v')$$) UNION ALL SELECT error_of($$SELECT kann_check('t_v')$$);
SELECT recall IS NULL AS none_hidden FROM kann_recall('t_v', filter => 'shop = 8', queries => 'SELECT near(1, 12)');
RESET ROLE;

DROP SCHEMA kann_test CASCADE;
DROP ROLE regress_kann_tenant;
