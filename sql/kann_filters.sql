-- Generated conditions give a table scan's rows, through filter columns and through prefilters.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
CREATE DOMAIN score AS int;

-- One of n numbers, or now and then NULL.
CREATE FUNCTION draw(n int) RETURNS int LANGUAGE sql RETURN CASE WHEN random() > 0.05 THEN floor(random() * n) END;
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))::int];

-- Some texts, numbers and arrays are too long for the index to store.
CREATE VIEW fresh AS
SELECT (draw(9) - 4)::int2 AS small, draw(400) - 200 AS tenant, (draw(40) - 20) * 3000000000 AS big,
       md5(draw(30)::text)::uuid AS uid, one_of('a', 'A', 'é', '', repeat('long', 12)) || draw(9) AS word,
       (one_of('a', 'B', 'b', 'Z') || draw(3))::varchar(9) COLLATE "POSIX" AS code, one_of('x', 'x ', 'y', NULL)::char(3) AS padded,
       one_of('sad', 'calm', 'glad', NULL)::mood AS mood, date '1999-12-01' + draw(60) AS day,
       timestamptz '1999-12-30' + draw(90) * interval '1 hour' AS moment,
       draw(20) * one_of('1', '1.00', '0.5', '1.' || repeat('1', 90))::numeric AS price,
       one_of('0', '-0', '1.5', '-2', 'NaN', 'Infinity', NULL)::real AS weight, draw(2) = 1 AS flag, draw(9)::score AS score,
       ARRAY(SELECT draw(40) FROM generate_series(1, one_of('0', '1', '2', '3', '25')::int)) AS tags,
       jsonb_build_object('source', 's' || draw(50)) AS meta;
CREATE FUNCTION fresh() RETURNS SETOF fresh LANGUAGE plpgsql ROWS 1 AS $$ BEGIN RETURN QUERY TABLE fresh; END $$;
CREATE TABLE t WITH (autovacuum_enabled = off, fillfactor = 90) AS
SELECT id, CASE WHEN id % 500 > 0 THEN near(id % 40, 6) END AS v, 0 AS version, (f).*
FROM (SELECT id, fresh() AS f FROM generate_series(1, 9000) id) s;

CREATE TABLE columns AS
SELECT unnest('{small, tenant, big, uid, word, code, padded, mood, day, moment, price, weight, score, meta->>''source''}'::text[]) AS name;

-- A value that the column has, as a literal of its type.
CREATE FUNCTION value_of(name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    literal text;
BEGIN
    EXECUTE format('SELECT format(''%%L::%%s'', %1$s, replace(pg_typeof(%1$s)::text, ''character'', ''bpchar''))
                    FROM sample WHERE id = $1', name) INTO literal USING 1 + floor(random() * 100);
    RETURN replace(literal, 'bpchar varying', 'varchar');
END $$;
CREATE TABLE sample AS SELECT * FROM t WHERE id <= 100;

CREATE FUNCTION condition(depth int) RETURNS text LANGUAGE plpgsql AS $body$
DECLARE
    name text := name FROM columns ORDER BY random() LIMIT 1;
BEGIN
    IF depth > 0 AND random() < 0.6 THEN
        RETURN format(one_of('(%s AND %s)', '(%s OR %s)', '(NOT (%s OR %s))', '(%s AND NOT %s)'),
                      condition(depth - 1), condition(depth - 1));
    END IF;
    RETURN '(' || CASE WHEN random() < 0.7
        THEN format(one_of('%s = %s', '%s = %s', '%s <> %s', '%s < %s', '%s >= %s', '%2$s < %1$s', '%2$s >= %1$s',
                           '%s BETWEEN %s AND %s', '%s IN (%s, %s)', '%s NOT IN (%s, %s)', '%s = ANY (ARRAY[%s, NULL, %s])',
                           '%s > ALL (ARRAY[%s, %s])', '%s <= ANY (ARRAY[%s, %s])', '%s = (SELECT %s)',
                           '%s IS NULL', '%s IS NOT NULL'), name, value_of(name), value_of(name))
        ELSE format(one_of('flag', 'NOT flag', 'flag IS NOT TRUE', 'flag IS FALSE', 'flag IS UNKNOWN',
                           'tags && ARRAY[%s, %s]', 'tags @> ARRAY[%s]', 'tags <@ ARRAY[%s, %s]', 'ARRAY[%s] <@ tags', $$tags = '{}'$$,
                           'small < 70000', 'tenant > -5000000000', 'tenant = 4294967296 + %s', 'big > %s', 'big IN (0, %s)',
                           $$tenant <> ALL ('{}')$$, $$tenant = ANY ('{}')$$, $$day < timestamp '2000-01-02 12:00'$$,
                           $$moment >= date '2000-01-01'$$, 'weight = 0::float8', $$word < 'b' COLLATE "C"$$,
                           $$word ^@ 'lo'$$, $$word = 'a1'::name$$, $$meta @> '{"source": "s%s"}'$$, 'id %% 97 = %s'),
                    floor(random() * 40), floor(random() * 40)) END || ')';
END $body$;

-- Tries so many conditions, in a search and in a radius. Gives the ways that the scans took, and any faults.
CREATE FUNCTION try(count int) RETURNS SETOF text LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    source text;
    distance text;
    query text;
    scan jsonb;
    truth record;
    got int[];
BEGIN
    FOR i IN 1 .. count LOOP
        source := 't WHERE ' || condition(2);
        distance := format('v <-> %L', near(i, 6));
        query := format('SELECT id, %s AS d FROM %s ORDER BY d, id LIMIT %s', distance, source, one_of('5', '50'));
        truth := by_table(query);
        SET LOCAL kann.recall = 1;
        EXECUTE format('SELECT ARRAY(SELECT id FROM (%s) s)', query) INTO got;
        IF got <> truth.ids THEN
            RETURN NEXT 'other rows: ' || query;
        END IF;
        SET LOCAL kann.recall = 0.5;
        scan := scan(query);
        IF scan IS NULL THEN
            CONTINUE WHEN nodes(query) !~ 'Scan';
            RETURN NEXT 'no KannScan: ' || query;
        ELSIF (plan(query, 'ANALYZE') ->> 'Actual Rows')::numeric <> cardinality(truth.ids) THEN
            RETURN NEXT 'a short page: ' || query;
        END IF;
        RETURN NEXT coalesce(scan ->> 'Prefilter', CASE WHEN scan ? 'Index Filter' THEN 'filter columns' ELSE 'candidates' END);
        PERFORM within(format('%s AND %s < 1.5', source, distance), node => 'Scan');
    END LOOP;
    RESET kann.recall;
END $$;

\set filters 'small, tenant, big, uid, word, code, padded, mood, (meta->>''source'')) INCLUDE (day, moment, price, weight, flag, score, tags'
CREATE INDEX built ON t USING kann (v, :filters);
ANALYZE t;
SELECT cells > 4 AS approximate, kann_check('built', true) FROM kann_info('built');
SELECT DISTINCT try(150) ORDER BY 1;

-- Grown by inserts, then with changed values, heap-only tuples and reused line pointers.
CREATE TABLE saved AS TABLE t;
TRUNCATE t;
INSERT INTO t TABLE saved;
UPDATE t SET tenant = tenant + 1, word = upper(word), flag = NOT flag, tags = tags[2:] WHERE id % 7 = 0;
DELETE FROM t WHERE v[1] > 0.5;
VACUUM t;
INSERT INTO t SELECT * FROM saved WHERE v[1] > 0.8;
UPDATE t SET version = 1 WHERE id % 11 = 0;
ANALYZE t;
SELECT kann_check('built', true);
SELECT DISTINCT try(100) ORDER BY 1;

-- Without filter columns: a table scan, and then other indexes, find the rows of a rare condition.
DROP INDEX built;
CREATE INDEX plain ON t USING kann (v);
UPDATE t SET version = 2 WHERE id % 13 = 0;
SELECT DISTINCT try(40) ORDER BY 1;
CREATE INDEX ON t (tenant);
CREATE INDEX ON t (uid);
CREATE INDEX ON t (word);
CREATE INDEX ON t (day, price);
CREATE INDEX ON t USING brin (moment);
CREATE INDEX ON t USING gin (tags);
CREATE INDEX ON t USING gin (meta);
UPDATE t SET version = 3 WHERE id % 17 = 0;
SELECT DISTINCT try(80) ORDER BY 1;

-- One generic plan for a tenant with no rows, a few and half of them; and keys from another table.
UPDATE t SET tenant = 1000 WHERE id % 2 = 0;
CREATE TABLE grants AS SELECT n % 50 AS person, n - 200 AS tenant FROM generate_series(0, 399) n UNION ALL VALUES (1, 1000), (2, NULL);
ANALYZE t, grants;
SET plan_cache_mode = force_generic_plan;
SET kann.recall = 1;
CREATE FUNCTION generic(condition text, value int) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    query text := format($q$SELECT id, v <-> '{0,0,0,0,0,0}' AS d FROM t WHERE %s ORDER BY d, id LIMIT 10$q$, condition);
    statement text := format('EXECUTE q(%L)', value);
    scan jsonb;
    got int[] := '{}';
    r record;
BEGIN
    EXECUTE 'PREPARE q(int) AS ' || query;
    scan := scan(statement);
    FOR r IN EXECUTE statement LOOP
        got := got || r.id;
    END LOOP;
    DEALLOCATE q;
    RETURN concat_ws(', ', CASE WHEN scan IS NULL THEN 'no KannScan'
                                WHEN got <> (by_table(replace(query, '$1', quote_nullable(value) || '::int'))).ids THEN 'other rows'
                                ELSE cardinality(got) || ' rows' END,
                     CASE WHEN scan ? 'Join Keys' THEN 'join keys' END, CASE WHEN scan ? 'Index Filter' THEN 'filter columns' END);
END $$;
CREATE VIEW tenants AS
SELECT value, generic('tenant = $1', value) AS equal,
       generic('tenant IN (SELECT tenant FROM grants WHERE person = $1)', value) AS semi_join,
       generic('tenant IN (SELECT tenant FROM grants WHERE person = (SELECT $1))', value) AS subquery,
       generic('tenant = ANY (ARRAY(SELECT tenant FROM grants WHERE person = $1))', value) AS list
FROM unnest('{1, 2, 999, 1000, NULL}'::int[]) value;
CREATE INDEX ON grants (tenant);
TABLE tenants;
DROP INDEX plain, t_tenant_idx;
CREATE INDEX ON t USING kann (v, tenant);
TABLE tenants;

-- The keys change with each row of an outer query.
SELECT $$SELECT n.* FROM generate_series(0, 5) p, LATERAL (
    SELECT id, v <-> '{0,0,0,0,0,0}' AS d FROM t JOIN grants USING (tenant)
    WHERE person = p ORDER BY d, id LIMIT 5) n$$ AS nested \gset
SET enable_seqscan = off;
SET enable_sort = off;
SELECT by_index(:'nested', true) = by_table(:'nested') AS same, scan(:'nested') ? 'Join Keys' AS join_keys;

-- A policy's subquery is never made a join, but gives keys too, if it can be run twice.
CREATE ROLE regress_kann_person;
GRANT SELECT ON t, grants TO regress_kann_person;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY granted ON t USING (true);
CREATE FUNCTION under(policy text, OUT keys bool, OUT verdict text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER POLICY granted ON t USING (%s)', policy);
    SET LOCAL ROLE regress_kann_person;
    keys := scan('SELECT id FROM t ORDER BY v <-> ''{0,0,0,0,0,0}'' LIMIT 10') ? 'Join Keys';
    verdict := string_agg(DISTINCT ordered('t', 'v <-> ''{0,0,0,0,0,0}''', 10), ', ')
               FROM unnest('{1, 2, 999, 1000}'::text[]) person WHERE set_config('test.person', person, true) <> '';
    RESET ROLE;
END $$;
RESET enable_seqscan;
SET test.person = 2;
CREATE VIEW policies AS SELECT u.* FROM (VALUES
    ('EXISTS (SELECT FROM grants g WHERE g.tenant = t.tenant AND person = current_setting(''test.person'')::int)'),
    ('tenant IN (SELECT tenant FROM grants WHERE person = (SELECT current_setting(''test.person'')::int))'),
    ('tenant IN (SELECT nullif(tenant, 2)::bigint FROM grants WHERE person < 9)'),
    ('tenant IN (SELECT tenant FROM grants WHERE person = 2 AND random() < 2)'),
    ('tenant NOT IN (SELECT tenant FROM grants WHERE person = 2)')) p (policy), under(policy) u;
TABLE policies;
CREATE INDEX ON t (tenant);
DROP INDEX t_v_tenant_idx;
CREATE INDEX ON t USING kann (v);
TABLE policies;

DROP SCHEMA kann_test CASCADE;
DROP ROLE regress_kann_person;
