-- Random tables and queries, against a table scan. For more: psql -v first=100 -v last=999 -f THIS_FILE
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE FUNCTION pick(VARIADIC choices anycompatiblearray) RETURNS anycompatible LANGUAGE sql
AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';

-- SQL for a random vector, in terms of id.
CREATE FUNCTION draw_reals(metric text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    dims int := pick(1, 2, 3, 5, 8, 17, 33, 70, 251, 545);
    shape text := pick('x', 'x', 'round(4 * x)', 'round(100 * x) / 100', 'greatest(x - 0.8, 0)', 'x * 10 ^ -(i % 9)',
                       'x * (1 + id % 50)', 'x ^ 9');
    size text := pick('1', '1', '1e-300', '1e-150', '1e150', '1e300', '10 ^ (id % 7 * 50 - 150)',
                      'CASE WHEN id % 97 = 0 THEN 1e30 ELSE 1 END');
BEGIN
    -- No distance may overflow, and float8's own product refuses to underflow.
    IF (size = '1e300' AND metric = 'ip') OR (size = '1e-300' AND shape = 'x ^ 9') THEN
        size := '1e100';
    END IF;
    RETURN format('clamped(ARRAY(SELECT (%s)::float8 * (%s)::float8 ^ type_range() + %s ^ type_range() '
                  'FROM unnest(near(id %% %s, %s, %s)) WITH ORDINALITY u(x, i)))',
                  shape, size, pick(0, 0, 0, 0, 1e8), pick(1, 5, 200), dims, pick(1e-6, 0.3, 0.3, 2));
END $$;

CREATE FUNCTION draw_bits() RETURNS text LANGUAGE sql AS $$
    SELECT pick(format('bitvec_project(near(id %% %s, 6), %s)', pick(1, 50), pick(1, 5, 32, 64, 100, 256, 1024, 1500)),
                format('sparse(id %% %s, %s, %s, id %% %s)', pick(1, 300), pick(40, 700, 2048, 5000), pick(0, 5, 20), pick(3, 20)))
$$;

-- Returns the count of cells, or raises an error that says what was drawn.
CREATE FUNCTION trial(seed int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    m metrics;
    vector text;
    make_index text;
    count int;
    built int;
    d text;
    source text;
    verdict text;
    radii float8[];
    cells int;
BEGIN
    PERFORM setseed(hashint4(seed) / 2147483648::float8);
    SELECT * INTO m FROM metrics ORDER BY metric OFFSET seed % 6;
    vector := CASE m.col WHEN 'v' THEN draw_reals(m.metric) ELSE format('stored(%s)', draw_bits()) END;
    count := pick(3, 300, 6000, 6000, 9000);
    built := count * pick(0, 0.1, 1, 1);
    make_index := format('CREATE INDEX t_index ON t USING kann (%s %s) WITH (seed = %s %s)', m.col, m.class, seed,
                         CASE WHEN m.col = 'code' THEN pick('', '', ', sketch_bits = 64, repeats = 2', ', sketch_bits = 0') END);

    -- Some rows share a vector, and some have none.
    EXECUTE format('CREATE TEMP TABLE drawn AS WITH pool AS MATERIALIZED (SELECT id, %s AS x FROM generate_series(0, $1) id) '
                   'SELECT n AS id, CASE WHEN n %% $3 > 0 THEN x END AS %s FROM generate_series(1, $1 + 3) n JOIN pool '
                   'ON id = CASE WHEN n > $1 THEN 0 WHEN n %% 10 < $2 THEN n %% 3 ELSE n END ORDER BY %s',
                   vector, m.col, pick('1', '2'))
    USING count, pick(0, 0, 1, 9), pick(5, 100000, 100000);
    CREATE TEMP TABLE t AS SELECT * FROM drawn WHERE id <= built;
    EXECUTE make_index;
    INSERT INTO t SELECT * FROM drawn WHERE id > built AND id <= count;
    EXECUTE 'DELETE FROM t WHERE ' || pick('false', 'id % 40 = 0', 'id % 2 = 0', 'id % 50 > 1');

    FOR i IN 1 .. 4 LOOP
        PERFORM set_config('kann.recall', pick('0.98', '0.9', '0.1'), true),
                set_config('kann.slack', pick('off', 'off', 'off', '0.5'), true),
                set_config('work_mem', pick('4MB', '64kB'), true);
        d := from_row(m, 'drawn', pick(1, count / 2, count + 1));
        CONTINUE WHEN d LIKE '%NULL';
        source := 't WHERE ' || pick('true', 'true', 'id % 2 = 1', 'id % 200 = 1', 'id > ' || count - 20,
                                     'id % 3 = 1 AND random() >= 0');
        radii := (by_table(format('SELECT id, %s AS d FROM t ORDER BY 2 LIMIT 1 OFFSET %s', d, pick(0, 2, 30, 200)))).ds;
        IF i % 2 = 0 AND radii[1] IS NOT NULL THEN
            source := format('%s AND %s %s %L', source, d, pick('<', '<='), radii[1]);
            PERFORM within(source);
        END IF;
        verdict := ordered(source, d, pick(1, 10, 10, 100, 1500, NULL), pick(0, 0, 0, 13));
        IF verdict <> 'ok' THEN
            RAISE '% for % ORDER BY %', verdict, source, d;
        END IF;
    END LOOP;
    PERFORM kann_check('t_index', true);
    cells := (kann_info('t_index')).cells;
    DROP TABLE t, drawn;
    RETURN cells;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'seed %: % of % rows, % built, of %: %', seed, m.metric, count, built, vector, left(SQLERRM, 300);
    RETURN NULL;
END $$;

\if :{?first}
\else
\set first 1
\set last 18
\endif
SELECT count(cells) AS passed, count(*) FILTER (WHERE cells > 4) > count(*) / 6 AS many_approximate
FROM generate_series(:first, :last) seed, trial(seed) cells;

DROP SCHEMA kann_test CASCADE;
