-- Searches that visit every cell, shared with parallel workers.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

CREATE TABLE t AS
SELECT id, v, bitvec_project(v, 128) AS code FROM generate_series(1, 9000) id, near(id % 30, 12, 2) v;
INSERT INTO t (id) VALUES (0);
CALL index_all('t');
DELETE FROM t WHERE id % 10 = 3;
ANALYZE t;

-- An earlier search's workers may still hold their slots, so this asks until it gets those expected.
CREATE FUNCTION work(query text, expected int DEFAULT 0, OUT workers int, OUT cells int) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
    FOR try IN 1 .. 200 LOOP
        PERFORM pg_sleep(0.05 * sign(expected));
        SELECT coalesce((p ->> 'Workers Launched')::int, 0), (p ->> 'Cells Read')::int INTO workers, cells
        FROM plan(query, 'ANALYZE') p;
        EXIT WHEN workers >= expected;
    END LOOP;
END $$;
SELECT format('SELECT id FROM t ORDER BY %s LIMIT 10', from_row(m, 't', 1)) AS nearest, from_row(m, 't', 1) AS d
FROM metrics m WHERE metric = 'l2' \gset

-- A short search starts none.
SET kann.recall = 1;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 1e6;
SELECT workers FROM work(:'nearest');

-- With the leader only taking matches, every row past the first cells comes through a worker.
SET parallel_setup_cost = 0;
SET parallel_leader_participation = off;
SELECT workers, cells = (kann_info('t_l2')).cells AS each_cell_once FROM work(:'nearest', 2);
SET client_min_messages = debug1;
SET enable_seqscan = off;
SELECT count(*) > 0 AS found FROM t WHERE :d <= 3;
RESET enable_seqscan;
SET client_min_messages = warning;

SELECT metric, ordered('t', d, 10) AS nearest, ordered('t WHERE id % 50 = 1', d, 20) AS filtered,
       within(format('t WHERE %s <= %L', d, radius)) >= 3000 AS radius
FROM metrics m, from_row(m, 't', 1) d,
     LATERAL (SELECT ds[3000] FROM by_table(format('SELECT id, %s AS d FROM t ORDER BY 2', d))) r(radius)
ORDER BY metric;
SELECT ordered('t', :'d') AS all_rows;

-- With the leader's help, with too few workers to be had, and with none.
RESET parallel_leader_participation;
SELECT ordered('t', :'d', 100);
SET parallel_leader_participation = off;
SET max_parallel_workers = 1;
SELECT workers, ordered('t', :'d', 100) FROM work(:'nearest', 1);
SET max_parallel_workers = 0;
SELECT workers, ordered('t', :'d', 100) FROM work(:'nearest');
RESET max_parallel_workers;

ALTER TABLE t SET (parallel_workers = 0);
SELECT workers FROM work(:'nearest');
ALTER TABLE t RESET (parallel_workers);

-- Parallel mode forbids what an unsafe filter may do, and workers cannot read a temporary table.
CREATE FUNCTION is_odd(id int) RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN 1 / (id % 2) = 1;
EXCEPTION WHEN division_by_zero THEN
    RETURN false;
END $$;
SELECT workers, ordered('t WHERE is_odd(id)', :'d', 10)
FROM work(replace(:'nearest', 'FROM t', 'FROM t WHERE is_odd(id)'));
CREATE TEMP TABLE mine AS TABLE t;
CREATE INDEX ON mine USING kann (v);
SELECT workers, ordered('mine', :'d', 10) FROM work(replace(:'nearest', 'FROM t', 'FROM mine'));

-- An error in the leader leaves parallel mode, and a statement that writes may search too.
SET enable_seqscan = off;
SELECT error_of(format('SELECT id FROM t WHERE 1 / (id - 5000) > 5 ORDER BY %s LIMIT 1', :'d'));
BEGIN;
INSERT INTO t SELECT -id, v FROM t ORDER BY :d LIMIT 5;
SELECT count(*) FROM (SELECT id FROM t ORDER BY :d LIMIT 10) s WHERE id < 0;
ROLLBACK;

DROP TABLE mine;
DROP SCHEMA kann_test CASCADE;
