-- Data and checks for the tests of a changing kann index. A table under test has columns id and v.
CREATE SCHEMA live;
SET max_parallel_maintenance_workers = 0;
SET search_path = live, public;
\i test/types.sql
RESET search_path;

CREATE FUNCTION live.noise(seed bigint, i int) RETURNS float8 IMMUTABLE PARALLEL SAFE
    RETURN hashint8extended(seed, i) / 9.3e18::float8;

-- Points around 40 centres.
CREATE FUNCTION live.point(seed bigint, dims int) RETURNS float8[] IMMUTABLE PARALLEL SAFE
    RETURN ARRAY(SELECT live.noise(-1 - seed % 40, i) + 0.7 * live.noise(seed, i)
                 FROM (SELECT generate_series(1, dims) i) s);

CREATE FUNCTION live.code(seed bigint, bits int) RETURNS bitvec IMMUTABLE PARALLEL SAFE
    RETURN bitvec_project(live.point(seed, 8), bits);

CREATE FUNCTION live.describe(index regclass, OUT tbl regclass, OUT op name, OUT type text)
STABLE BEGIN ATOMIC
    SELECT indrelid, oprname, format_type(oprleft, -1)
    FROM pg_index, pg_opclass c, pg_amop, pg_operator o
    WHERE indexrelid = index AND c.oid = indclass[0] AND amopfamily = opcfamily
      AND amopstrategy = 1 AND o.oid = amopopr;
END;

-- These are STABLE, so all that one statement calls share its snapshot.
CREATE FUNCTION live.by_table(query text) RETURNS text STABLE LANGUAGE plpgsql
SET enable_indexscan = off SET enable_bitmapscan = off SET enable_seqscan = on SET jit = off AS $$
DECLARE
    answer text;
BEGIN
    EXECUTE query INTO answer;
    RETURN answer;
END $$;

CREATE FUNCTION live.by_index(index regclass, query text) RETURNS text STABLE LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    scans bigint := pg_stat_get_xact_numscans(index);
    answer text;
BEGIN
    EXECUTE query INTO answer;
    ASSERT pg_stat_get_xact_numscans(index) > scans, format('%s was not used by %s', index, query);
    RETURN answer;
END $$;

CREATE FUNCTION live.compare(index regclass, query text) RETURNS void STABLE LANGUAGE plpgsql AS $$
DECLARE
    found text := live.by_index(index, query);
    truth text := live.by_table(query);
BEGIN
    ASSERT found IS NOT DISTINCT FROM truth, format('%s gave %s, not %s', query, found, truth);
END $$;

-- Near the row that `pick` chooses, the index must answer as a table scan does.
CREATE FUNCTION live.agrees(index regclass, pick int DEFAULT 0, condition text DEFAULT 'true')
RETURNS boolean STABLE LANGUAGE plpgsql SET kann.recall = 0.98 AS $$
DECLARE
    d record := live.describe(index);
    distance text := format('v %s %L::%s', d.op, live.by_table(format(
        'SELECT v FROM %s WHERE v IS NOT NULL ORDER BY live.noise(id, %s) LIMIT 1', d.tbl, pick)),
        d.type);
    ordered text := format('SELECT id, %s AS d FROM %s WHERE %s ORDER BY d', distance, d.tbl, condition);
    radius text := live.by_table(format('SELECT max(d) FROM (%s LIMIT 50) s', ordered));
BEGIN
    PERFORM live.compare(index, format(
        'SELECT (count(*), count(DISTINCT id), sum(hashint8(id))) FROM (%s) s', ordered));
    PERFORM live.compare(index, format('SELECT count(DISTINCT id) FROM (%s LIMIT 20) s', ordered));
    PERFORM live.compare(index, format(
        'SELECT (count(*), sum(hashint8(id))) FROM %s WHERE %s AND %s <= %L',
        d.tbl, condition, distance, radius));
    -- The radius that substring tables serve, if there are any.
    PERFORM live.compare(index, format(
        'SELECT (count(*), sum(hashint8(id))) FROM %s WHERE %s AND %s <= %s', d.tbl, condition, distance, option_value))
    FROM pg_class, pg_options_to_table(reloptions) WHERE oid = index AND option_name = 'radius';
    PERFORM set_config('kann.recall', '1', true);
    PERFORM live.compare(index, format('SELECT array_agg(d) FROM (%s LIMIT 20) s', ordered));
    RETURN true;
END $$;

CREATE FUNCTION live.sound(index regclass) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM kann_check(index, true);
    RETURN live.agrees(index);
END $$;

-- How many rows, of every `step`-th id, a default search for their own vector does not find.
CREATE FUNCTION live.strays(index regclass, step int DEFAULT 1) RETURNS bigint STABLE
BEGIN ATOMIC
    SELECT live.by_index(index, format(
        'SELECT count(*) FROM %1$s q WHERE id %% %3$s = 0 AND v IS NOT NULL
         AND (SELECT v %2$s q.v FROM %1$s ORDER BY 1 LIMIT 1) > 1e-12', tbl, op, step))::bigint
    FROM live.describe(index);
END;
