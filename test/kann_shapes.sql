-- Generates queries of every shape that KannScan serves, for any vector type, and compares each with
-- a table scan. It follows test/kann_setup.sql. $1 is the vector, $2 an operand and $3 the limit.

-- Sort keys on the distance @. `signed` says that it is monotone for a negative distance too.
CREATE TABLE keys (key text, descending bool, signed bool DEFAULT true);
INSERT INTO keys VALUES
    ('@', false), ('1 - @', true), ('-@', true), ('@ * -1', true), ('@ * $2', false), ('@ / $2 + 1', false),
    ('$2 - @', true), ('(2 - @) / 2 * 100', true), ('exp(-@ / 64)', true), ('@::real', false),
    ('round(@::numeric, 1)', false), ('(1 - @)::numeric(9, 2)', true), ('floor(@ * 8)', false);
INSERT INTO keys VALUES
    ('1 / (1 + @)', true, false), ('$2 / ($2 + @)', true, false), ('sqrt(@)', false, false),
    ('@ ^ 2', false, false), ('ln(1 + @)', false, false), ('1 - @ ^ $2', true, false);

-- {key} is a sort key, {order} the key with its direction, {dir} the direction, {best} min or max,
-- {where} a condition and {id} an optional tie-break. Each gives the columns id and d.
CREATE TABLE shapes (shape text, query text);
INSERT INTO shapes VALUES
    ('plain', 'SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY {order} {id} LIMIT $3'),
    ('offset', 'SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY d {dir}, id LIMIT $3 OFFSET 7'),
    ('subquery', 'SELECT * FROM (SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY d {dir} {id}) s LIMIT $3'),
    ('order outside', 'SELECT * FROM (SELECT id, {key}::float8 AS d FROM t WHERE {where}) s ORDER BY d {dir} {id} LIMIT $3'),
    ('view', 'SELECT id, {key}::float8 AS d FROM viewed WHERE {where} ORDER BY {order} {id} LIMIT $3'),
    ('CTE', 'WITH c AS (SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY d {dir} {id}) SELECT * FROM c LIMIT $3'),
    ('function', 'SELECT id, {key}::float8 AS d FROM inlined(3) WHERE {where} ORDER BY {order} {id} LIMIT $3'),
    ('outer filter', 'SELECT * FROM (SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY d {dir}) s
                      WHERE id % 3 > 0 LIMIT $3'),
    ('window', 'SELECT id, {key}::float8 AS d, rank() OVER (ORDER BY {order}) FROM t WHERE {where}
                ORDER BY {order} LIMIT $3'),
    ('run condition', 'SELECT id, d FROM (SELECT id, {key}::float8 AS d, row_number() OVER (ORDER BY {order} {id}) AS n
                                          FROM t WHERE {where}) s WHERE n <= $3'),
    ('distinct', 'SELECT DISTINCT id, {key}::float8 AS d FROM t JOIN tags USING (doc) WHERE {where}
                  ORDER BY d {dir} {id} LIMIT $3'),
    ('groups', 'SELECT doc AS id, {best}({fixed}::float8) AS d FROM t WHERE {where} GROUP BY doc ORDER BY d {dir} {id} LIMIT $3'),
    ('join', 'SELECT id, {key}::float8 AS d FROM t JOIN docs USING (doc) WHERE kind < 2 AND {where}
              ORDER BY {order} {id} LIMIT $3'),
    ('left join', 'SELECT id, {key}::float8 AS d, kind FROM t LEFT JOIN docs USING (doc) WHERE {where}
                   ORDER BY {order} {id} LIMIT $3'),
    ('semi-join', 'SELECT id, {key}::float8 AS d FROM t WHERE doc IN (SELECT doc FROM docs WHERE kind = 1) AND {where}
                   ORDER BY {order} {id} LIMIT $3'),
    ('partitions', 'SELECT id, {key}::float8 AS d FROM parts WHERE {where} ORDER BY {order} {id} LIMIT $3'),
    ('partitioned groups', 'SELECT doc AS id, {best}({fixed}::float8) AS d FROM parts WHERE {where} GROUP BY doc
                            ORDER BY d {dir} {id} LIMIT $3'),
    ('row locks', 'SELECT id, {key}::float8 AS d FROM t WHERE {where} ORDER BY {order} {id} LIMIT $3 FOR SHARE');

CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))::int];

CREATE FUNCTION rows_of(statement text, OUT ids int[], OUT ds float8[], OUT plan jsonb) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    r record;
BEGIN
    plan := plan(statement);
    ids := '{}';
    ds := '{}';
    FOR r IN EXECUTE statement LOOP
        ids := ids || r.id;
        ds := ds || r.d;
    END LOOP;
END $$;

-- The rows that do not tie with the last, and so do not depend on how ties fall.
CREATE FUNCTION untied(ids int[], ds float8[]) RETURNS int[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM unnest(ids, ds) r(id, d) WHERE d IS DISTINCT FROM ds[cardinality(ds)] ORDER BY id);

-- What is wrong with a query, or NULL. With `served` it must use the index, and may be approximate.
CREATE FUNCTION fault(query text, type text, vector text, operand float8, k int, generic bool,
                      served bool DEFAULT true) RETURNS text
LANGUAGE plpgsql SET kann.recall = 1 AS $$
DECLARE
    literal text := replace(replace(replace(query, '$1', format('%L::%s', vector, type)),
                                    '$2', format('%L::float8', operand)), '$3', k::text);
    statement text := CASE WHEN generic THEN format('EXECUTE shape(%L, %L, %s)', vector, operand, k) ELSE literal END;
    truth record := by_table(literal);
    got record;
    fault text;
BEGIN
    EXECUTE format('PREPARE shape(%s, float8, int) AS %s', type, query);
    got := rows_of(statement);
    fault := CASE
        WHEN served AND NOT got.plan @? '$.** ? (@."Custom Plan Provider" == "KannScan")' THEN 'no KannScan'
        WHEN got.ds <> truth.ds THEN 'other distances'
        WHEN untied(got.ids, got.ds) <> untied(truth.ids, truth.ds) THEN 'other rows'
        WHEN query ~ ', id( LIMIT|\))' AND got.ids <> truth.ids THEN 'other ties' END;
    IF fault IS NULL AND served THEN
        SET LOCAL kann.recall = 0.2;
        got := rows_of(statement);
        fault := CASE
            WHEN NOT got.plan @? '$.** ? (@.Search == "approximate")' THEN 'not approximate'
            WHEN cardinality(got.ids) <> cardinality(truth.ids) THEN 'a short page'
            WHEN (SELECT count(DISTINCT id) FROM unnest(got.ids) id) <> cardinality(got.ids) THEN 'a row twice'
            WHEN got.ds <> ARRAY(SELECT d FROM unnest(got.ds) d ORDER BY CASE WHEN query ~ 'DESC' THEN d END DESC, d)
             AND got.ds <> ARRAY(SELECT d FROM unnest(got.ds) d ORDER BY d DESC NULLS LAST) THEN 'out of order' END;
    END IF;
    DEALLOCATE shape;
    RETURN fault || format(': %s; $2 = %s, $3 = %s, generic %s, $1 = %s', query, operand, k, generic, vector);
END $$;

-- Makes the tables. `value` is an expression on the float8[] p, which may be NULL, zero or another row's.
CREATE PROCEDURE make_tables(type text, value text, classes text[]) LANGUAGE plpgsql AS $$
DECLARE
    class text;
BEGIN
    DROP TABLE IF EXISTS parts CASCADE;
    EXECUTE format('CREATE TABLE parts (id int, doc int, v %s) PARTITION BY RANGE (id)', type);
    CREATE TABLE t PARTITION OF parts FOR VALUES FROM (1) TO (10001);
    CREATE TABLE rest PARTITION OF parts DEFAULT;
    EXECUTE format('INSERT INTO parts SELECT id, id %% 301, (%s)::%s FROM points', value, type);
    FOREACH class IN ARRAY classes LOOP
        EXECUTE format('CREATE INDEX ON parts USING kann (v %s)', class);
    END LOOP;
    ANALYZE parts;
    CREATE VIEW viewed AS SELECT * FROM t WHERE id % 7 > 0;
    CREATE FUNCTION inlined(n int) RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE id % n > 0';
END $$;

CREATE TABLE points AS
SELECT id, CASE WHEN id % 1301 = 0 THEN NULL
                WHEN id % 1103 = 0 THEN array_fill(0::float8, '{6}')
                WHEN id % 5 = 0 THEN near(id % 200, 6, 0)
                ELSE near(id % 200, 6) END AS p
FROM generate_series(1, 10300) id;
CREATE TABLE docs AS SELECT doc, doc % 5 AS kind FROM generate_series(0, 280) doc;
CREATE TABLE tags AS SELECT doc FROM docs, generate_series(1, kind);
ALTER TABLE docs ADD PRIMARY KEY (doc);
CREATE INDEX ON tags (doc);
ANALYZE docs, tags;

-- The faults in one query of each shape, and in thresholds and keys that the index must not misread.
-- `score`, if given, is a function that falls as the distance rises.
CREATE FUNCTION faults(op text, function text, score text DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    type text := format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'v';
    s shapes;
    k keys;
    vector text;
    distance text;
    bound text;
    threshold text;
    query text;
BEGIN
    FOR s IN TABLE shapes LOOP
        SELECT * INTO k FROM keys WHERE signed OR op <> '<#>' ORDER BY random() LIMIT 1;
        distance := one_of('(v ' || op || ' $1)', '($1 ' || op || ' v)', '(' || function || '(v, $1))');
        k.key := '(' || replace(k.key, '@', distance) || ')';
        IF score IS NOT NULL AND random() < 0.3 THEN
            k := (score || '(v, $1)', true, true);
        END IF;
        vector := v FROM t WHERE id = (SELECT one_of('1103', '5', '10', '1', '2', '3', '4', '6')::int);

        -- The threshold is some row's own value.
        query := replace(replace(k.key, '$1', format('%L::%s', vector, type)), '$2', '1.5::float8');
        EXECUTE format('SELECT format(''%%L::%%s'', d, pg_typeof(d)) FROM (SELECT %s AS d FROM t WHERE id %% 1103 > 0 AND v IS NOT NULL
                        ORDER BY 1 %s OFFSET %s LIMIT 1) s', query, CASE WHEN k.descending THEN 'DESC' END,
                       one_of('0', '3', '30', '300')) INTO bound;
        threshold := CASE WHEN k.descending THEN one_of('%s > %s', '%s >= %s', '%2$s <= %1$s')
                          ELSE one_of('%s < %s', '%s <= %s', '%2$s >= %1$s') END;
        PERFORM within('t WHERE ' || format(one_of(threshold, threshold, '%s = %s'), query, bound));

        query := replace(s.query, '{where}', one_of('true', 'true', 'doc % 4 = 1', format(threshold, k.key, bound)));
        query := replace(query, '{order}', '{key} {dir}');
        query := replace(query, '{key}', k.key);
        query := replace(query, '{fixed}', replace(k.key, '$2', '1.5::float8'));
        query := replace(query, '{dir}', CASE WHEN k.descending THEN one_of('DESC', 'DESC NULLS LAST') ELSE '' END);
        query := replace(query, '{best}', CASE WHEN k.descending THEN 'max' ELSE 'min' END);
        query := replace(query, '{id}', one_of('', ', id'));
        RETURN QUERY SELECT f FROM fault(query, type, vector, 1.5, one_of('1', '10', '40')::int, random() < 0.5) f
                     WHERE f IS NOT NULL;
    END LOOP;

    -- A generic plan cannot know that these operands break the order.
    vector := v FROM t WHERE id = 1;
    RETURN QUERY
    SELECT f FROM (VALUES
        ('SELECT id, @ * $2 AS d FROM t ORDER BY d, id LIMIT $3', one_of('-1', '0', 'NaN', NULL)),
        ('SELECT id, (floor(@ * 4) + $2) ^ 2 AS d FROM t ORDER BY d, id LIMIT $3', '-3.4'),
        ('SELECT id, 1 / (@ + $2) AS d FROM t ORDER BY d DESC, id LIMIT $3', '-0.4321'),
        ('SELECT id, abs(@ - $2) AS d FROM t ORDER BY d, id LIMIT $3', '0.5'),
        ('SELECT id, @ AS d FROM t WHERE @ * $2 < -0.5 ORDER BY d, id LIMIT $3', '-1'),
        ('SELECT id, @ AS d FROM t WHERE (@ + $2) ^ 2 < 0.1 ORDER BY d, id LIMIT $3', '-0.7'),
        ('SELECT doc AS id, min(@) * $2 AS d FROM t GROUP BY doc ORDER BY d, id LIMIT $3', '-1'),
        ('SELECT doc AS id, max(@) AS d FROM t GROUP BY doc ORDER BY d, id LIMIT $3', '1'),
        ('SELECT doc AS id, min(@) AS d FROM parts GROUP BY doc ORDER BY floor(min(@) / 64), id LIMIT $3', '1')
    ) q (text, operand), fault(replace(text, '@', '(v ' || op || ' $1)'), type, vector, operand::float8, 20, true, false) f
    WHERE f IS NOT NULL;
END $$;
