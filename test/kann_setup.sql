-- What the sql/kann_*.sql tests share. It all goes in the schema kann_test, which each test drops.
SET client_min_messages = warning;
CREATE SCHEMA kann_test;
GRANT USAGE ON SCHEMA kann_test TO PUBLIC;
SET search_path = kann_test, public;
SET jit = off;
SET max_parallel_workers_per_gather = 0;
-- The cells of a parallel build depend on which process read which rows.
SET max_parallel_maintenance_workers = 0;
DO $$ BEGIN PERFORM setseed(0.5); END $$;
\i test/types.sql

CREATE FUNCTION noise(dims int) RETURNS float8[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())
                 FROM generate_series(1, dims))
$$;

-- A point of the given cluster, whose centre lies in [-1, 1] on every axis.
CREATE FUNCTION near(cluster int, dims int, spread float8 DEFAULT 0.5) RETURNS float8[]
LANGUAGE sql AS $$
    SELECT ARRAY(SELECT hashint4(cluster * 16001 + i) / 2147483648::float8 + spread * (random() - random())
                 FROM generate_series(1, dims) i)
$$;

-- `ones` bits that the cluster fixes, and `stray` more at random.
CREATE FUNCTION sparse(cluster int, bits int, ones int, stray int) RETURNS bitvec
LANGUAGE plpgsql AS $$
DECLARE
    code varbit := repeat('0', bits);
BEGIN
    FOR i IN 1 .. ones LOOP
        code := set_bit(code, (hashint4(cluster * 16001 + i) & 2147483647) % bits, 1);
    END LOOP;
    FOR i IN 1 .. stray LOOP
        code := set_bit(code, floor(random() * bits)::int, 1);
    END LOOP;
    RETURN code;
END $$;

CREATE FUNCTION plan(query text, options text DEFAULT 'COSTS false') RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    result json;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT json, %s) %s', options, query) INTO result;
    RETURN result -> 0 -> 'Plan';
END $$;

-- The plan's nodes, from the top down, with "kann" before a bitmap scan of a kann index.
CREATE FUNCTION nodes(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat((SELECT 'kann ' FROM pg_class c JOIN pg_am a ON a.oid = relam
                              WHERE c.oid = to_regclass(quote_ident(n ->> 'Index Name')) AND amname = 'kann'
                                AND n ->> 'Node Type' <> 'Custom Scan'),
                             coalesce(n ->> 'Custom Plan Provider', n ->> 'Node Type')), ', ')
    FROM jsonb_path_query(plan(query), 'strict $.** ? (exists (@."Node Type"))') n
$$;

-- What EXPLAIN ANALYZE says of the query's first KannScan.
CREATE FUNCTION scan(query text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_path_query_first(plan(query, 'ANALYZE'), 'strict $.** ? (@."Custom Plan Provider" == "KannScan")');

CREATE FUNCTION require_plan(query text, node text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF strpos(nodes(query), node) = 0 THEN
        RAISE 'no % for %: %', node, query, nodes(query);
    END IF;
END $$;

-- The columns id and d of a query, in its own order.
CREATE FUNCTION by_table(query text, OUT ids int[], OUT ds float8[]) LANGUAGE plpgsql
SET enable_indexscan = off SET enable_bitmapscan = off SET enable_seqscan = on SET enable_sort = on AS $$
BEGIN
    EXECUTE format('SELECT coalesce(array_agg(id), ''{}''), coalesce(array_agg(d), ''{}'') FROM (%s) s', query)
    INTO ids, ds;
END $$;

-- The same through the index, with the query as the whole statement. It need not select d.
CREATE FUNCTION by_index(query text, with_d bool, OUT ids int[], OUT ds float8[]) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off SET enable_bitmapscan = off AS $$
DECLARE
    r record;
BEGIN
    PERFORM require_plan(query, 'KannScan');
    ids := '{}';
    ds := '{}';
    FOR r IN EXECUTE query LOOP
        ids := ids || r.id;
        IF with_d THEN
            ds := ds || r.d;
        END IF;
    END LOOP;
END $$;

-- Holds `SELECT id FROM source ORDER BY distance LIMIT k OFFSET skip` to the promises, at the
-- current recall and at 1, with and without the distance selected. Returns 'ok' or the fault.
CREATE FUNCTION ordered(source text, distance text, k bigint DEFAULT NULL, skip int DEFAULT 0,
                        suffix text DEFAULT '') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    rest text := concat(' FROM ', source, ' ORDER BY ', distance, ' LIMIT ' || k,
                        ' OFFSET ' || nullif(skip, 0), ' ', suffix);
    truth record := by_table(format('SELECT id, %s AS d FROM %s ORDER BY 2', distance, source));
    wanted float8[] := truth.ds[skip + 1 : least(skip + k::numeric, cardinality(truth.ds))::int];
    recall text := current_setting('kann.recall');
    got record;
    true_ds float8[];
    fault text;
BEGIN
    FOR variant IN 0 .. CASE WHEN k IS NULL THEN 1 ELSE 3 END LOOP
        PERFORM set_config('kann.recall', CASE WHEN variant < 2 THEN recall ELSE '1' END, true);
        got := by_index(concat('SELECT id', CASE WHEN variant % 2 = 1 THEN ', ' || distance || ' AS d' END, rest),
                        variant % 2 = 1);
        true_ds := ARRAY(SELECT d FROM unnest(got.ids) WITH ORDINALITY g(id, n)
                         JOIN unnest(truth.ids, truth.ds) t(id, d) USING (id) ORDER BY n);
        fault := CASE
            WHEN cardinality(got.ids) <> cardinality(wanted)
                THEN format('%s rows, not %s', cardinality(got.ids), cardinality(wanted))
            WHEN cardinality(true_ds) <> cardinality(wanted) THEN 'a row that does not qualify'
            WHEN (SELECT count(DISTINCT id) FROM unnest(got.ids) id) <> cardinality(wanted) THEN 'a row twice'
            WHEN true_ds <> ARRAY(SELECT unnest(true_ds) ORDER BY 1) THEN 'out of order'
            WHEN variant % 2 = 1 AND array_send(got.ds) <> array_send(true_ds) THEN 'a wrong distance'
            WHEN (variant >= 2 OR k IS NULL) AND true_ds <> wanted THEN 'not the nearest' END;
        EXIT WHEN fault IS NOT NULL;
    END LOOP;
    fault := fault || ' at recall ' || current_setting('kann.recall');
    PERFORM set_config('kann.recall', recall, true);
    RETURN coalesce(fault, 'ok');
END $$;

-- The count of rows in `source`, if the index gives a table scan's.
CREATE FUNCTION within(source text, id text DEFAULT 'id', node text DEFAULT 'KannScan') RETURNS int
LANGUAGE plpgsql SET enable_seqscan = off SET enable_indexscan = on AS $$
DECLARE
    query text := format('SELECT %s AS id, 0::float8 AS d FROM %s', id, source);
    wanted int[] := ARRAY(SELECT unnest((by_table(query)).ids) ORDER BY 1);
    got int[];
BEGIN
    PERFORM require_plan(query, node);
    EXECUTE format('SELECT ARRAY(SELECT id FROM (%s OFFSET 0) s ORDER BY 1)', query) INTO got;
    IF got <> wanted THEN
        RAISE '% gave % rows, and a table scan %: %', node, cardinality(got), cardinality(wanted), query;
    END IF;
    RETURN cardinality(wanted);
END $$;

-- A statement's SQLSTATE and message, or 'no error'.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

CREATE TABLE metrics (metric text, op text, class text, col text);
INSERT INTO metrics SELECT metric, op, class(metric), col FROM (VALUES
    ('l2', '<->', 'v'), ('cosine', '<=>', 'v'), ('ip', '<#>', 'v'), ('l1', '<+>', 'v'),
    ('hamming', '<~>', 'code'), ('jaccard', '<%>', 'code')) m(metric, op, col);

-- Makes an index named TABLE_METRIC for each metric, on the column v or code.
CREATE PROCEDURE index_all(tbl text) LANGUAGE plpgsql AS $$
DECLARE
    m metrics;
BEGIN
    FOR m IN TABLE metrics LOOP
        EXECUTE format('CREATE INDEX %I ON %I USING kann (%s %s)', tbl || '_' || m.metric, tbl, m.col, m.class);
    END LOOP;
END $$;

-- The distance from a table's row of this id, as SQL with a constant.
CREATE FUNCTION from_row(m metrics, tbl text, id int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    literal text;
BEGIN
    EXECUTE format('SELECT quote_nullable(%s) FROM %s WHERE id = $1', m.col, tbl) INTO literal USING id;
    RETURN format('%s %s %s', m.col, m.op, literal);
END $$;
