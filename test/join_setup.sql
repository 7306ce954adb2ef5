-- What the tests of joins share, after kann_setup.sql. Tables have the columns (id, v).

CREATE FUNCTION operator_of(metric text) RETURNS text LANGUAGE sql
RETURN '{"l2": "<->", "cosine": "<=>", "ip": "<#>", "l1": "<+>", "hamming": "<~>", "jaccard": "<%>"}'::json ->> metric;

-- How the last calls searched, from the scans that they added to the table's indexes.
CREATE FUNCTION index_scans(tbl regclass) RETURNS numeric LANGUAGE sql
RETURN (SELECT coalesce(sum(pg_stat_get_xact_numscans(indexrelid)), 0) FROM pg_index
        WHERE indrelid = tbl OR indrelid IN (SELECT relid FROM pg_partition_tree(tbl)));

/*
 * knn_join, or with no queries knn_graph, beside plain SQL, for the queries whose id is a multiple of
 * `every`. `wrong` counts rows that repeat, are misranked, or have not the operator's distance, and
 * rows that are missing altogether. `recall` is the share that are no further than the true k-th.
 */
CREATE FUNCTION against_sql(tbl regclass, queries regclass, metric text, k int, every int DEFAULT 1,
                            OUT method text, OUT wrong bigint, OUT recall float8)
LANGUAGE plpgsql AS $$
DECLARE
    scans numeric := index_scans(tbl);
    answered bigint;
BEGIN
    CREATE TEMP TABLE answer (query_id int, id int, distance float8, rank int);
    IF queries IS NULL THEN
        INSERT INTO answer SELECT * FROM knn_graph(tbl, 'id', 'v', k, metric, NULL::int);
    ELSE
        INSERT INTO answer SELECT * FROM knn_join(tbl, 'id', 'v', queries, 'id', 'v', k, metric, NULL::int);
    END IF;
    scans := index_scans(tbl) - scans;
    answered := count(DISTINCT query_id) FROM answer;
    method := CASE WHEN scans = 0 THEN 'table' WHEN scans < answered THEN 'index' ELSE 'query' END;
    EXECUTE format($sql$
        WITH distances AS MATERIALIZED (
            SELECT q.id AS query_id, t.id, t.v %3$s q.v AS distance FROM %1$s t, %2$s q
            WHERE q.id %% $2 = 0 AND (t.id <> q.id OR NOT $3)),
        truth AS (
            SELECT query_id, count(*) AS wanted, max(distance) AS last
            FROM (SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY distance) FROM distances
                  WHERE distance <> 'NaN') d
            WHERE row_number <= $1 GROUP BY query_id),
        found AS (
            SELECT query_id, count(*) AS given, count(DISTINCT id) FILTER (WHERE a.distance = d.distance AND rank = place) AS sound,
                   count(*) FILTER (WHERE a.distance <= last) AS near
            FROM (SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY distance, rank) AS place
                  FROM answer WHERE query_id %% $2 = 0) a
            LEFT JOIN distances d USING (query_id, id) LEFT JOIN truth USING (query_id) GROUP BY query_id)
        SELECT sum(greatest(given, wanted) - coalesce(sound, 0)), sum(near)::float8 / sum(wanted)
        FROM truth FULL JOIN found USING (query_id)$sql$, tbl, coalesce(queries, tbl), operator_of(metric))
    INTO wrong, recall USING k, every, queries IS NULL;
    DROP TABLE answer;
END $$;

-- knn_pairs beside a self-join, for the smaller ids that are multiples of `every`, at the radius of their n-th pair.
CREATE FUNCTION pairs_against_sql(tbl regclass, metric text, n int, every int DEFAULT 1, OUT any_pairs boolean, OUT wrong bigint)
LANGUAGE plpgsql AS $$
DECLARE
    radius float8;
BEGIN
    EXECUTE format('SELECT a.v %2$s b.v FROM %1$s a, %1$s b WHERE a.id < b.id AND a.id %% $2 = 0 ORDER BY 1 OFFSET $1 LIMIT 1',
                   tbl, operator_of(metric)) INTO radius USING n, every;
    EXECUTE format($sql$
        WITH joined AS (SELECT a.id, b.id, a.v %2$s b.v FROM %1$s a, %1$s b
                        WHERE a.id %% $4 = 0 AND CASE WHEN a.id < b.id THEN (a.v %2$s b.v) + 0 <= $2 END),
             found AS (SELECT * FROM knn_pairs($1, 'id', 'v', $2, $3, NULL::int) WHERE a %% $4 = 0)
        SELECT EXISTS (TABLE joined), count(*)
        FROM ((TABLE joined EXCEPT ALL TABLE found) UNION ALL (TABLE found EXCEPT ALL TABLE joined)) difference
        $sql$, tbl, operator_of(metric))
    INTO any_pairs, wrong USING tbl, radius, metric, every;
END $$;

-- Each metric without an index and with one, exactly: a join, a graph, and pairs.
CREATE FUNCTION every_way(tbl regclass, queries regclass, opclass text, metrics text[], every int)
RETURNS TABLE (metric text, methods text, wrong numeric, recall float8, pairs text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('kann.recall', '1', true);
    FOREACH metric IN ARRAY metrics LOOP
        pairs := pairs_against_sql(tbl, metric, 60, every);
        CREATE TEMP TABLE outcomes AS
        SELECT o.* FROM unnest(ARRAY[queries, NULL], ARRAY[1, every]) w (q, n), against_sql(tbl, q, metric, 7, n) o;
        EXECUTE format('CREATE INDEX every_way ON %s USING kann (v %s_%s_ops)', tbl, opclass, metric);
        INSERT INTO outcomes
        SELECT o.* FROM unnest(ARRAY[queries, NULL], ARRAY[1, every]) w (q, n), against_sql(tbl, q, metric, 7, n) o;
        SELECT string_agg(o.method, ' '), sum(o.wrong), min(o.recall) INTO methods, wrong, recall FROM outcomes o;
        RETURN NEXT;
        DROP TABLE outcomes;
        DROP INDEX every_way;
    END LOOP;
END $$;
