-- Bad input, extreme input, options, operator classes and privileges.
\set ECHO none
\i test/kann_setup.sql
\set ECHO all

-- A bad vector draws the same error at build, at insert and in each kind of query.
CREATE TABLE good (id int, v float8[]);
INSERT INTO good VALUES (1, '{1,2}'), (2, '{3,4}');
CREATE INDEX good_v ON good USING kann (v);
CREATE TABLE bare (LIKE good);
INSERT INTO bare TABLE good;
SET enable_seqscan = off;
SELECT left(bad::text, 14) AS bad, string_agg(DISTINCT error_of(format(statement, bad)), ' / ') AS error
FROM (VALUES ('{1,NaN}'::float8[]), ('{Infinity,1}'), ('{1,-Infinity}'), ('{1,NULL}'), ('{}'), ('{{1},{2}}'),
             (array_fill(1, '{16001}')), ('{1,2,3}')) b(bad),
     unnest(ARRAY['INSERT INTO bare VALUES (3, %L); CREATE INDEX bare_v ON bare USING kann (v)',
                  'INSERT INTO good VALUES (3, %L)', 'UPDATE good SET v = %L',
                  'SELECT FROM good ORDER BY v <-> %L LIMIT 1', 'SELECT FROM good ORDER BY v <-> %L',
                  'SELECT FROM good WHERE v <-> %L <= 1']) statement
GROUP BY b.bad ORDER BY left(bad::text, 14) COLLATE "C";
RESET enable_seqscan;

-- By COPY, in text and in binary.
\getenv results PG_ABS_BUILDDIR
\set file :results '/kann_input.copy'
COPY good FROM stdin;
3	{5,6}
4	{nan,1}
\.
COPY (VALUES (3, '{5,6}'::float8[]), (4, '{1,inf}')) TO STDOUT (FORMAT binary) \g :file
\set copy '\\copy good FROM ' :'file' ' (FORMAT binary)'
:copy
SELECT ids FROM by_index('SELECT id FROM good ORDER BY v <-> ''[0:1]={4,4}'' LIMIT 5', false);

-- One length to an index, until it is rebuilt.
CREATE TABLE codes (id int, code bitvec);
CREATE INDEX codes_code ON codes USING kann (code);
SELECT rows, cells, length, bytes_per_row FROM kann_info('codes_code');
INSERT INTO codes VALUES (1, '0101');
INSERT INTO codes VALUES (2, '01010');
SELECT error_of('SELECT by_index(''SELECT id FROM codes ORDER BY code <~> ''''01'''' LIMIT 1'', false)');
TRUNCATE codes;
INSERT INTO codes VALUES (2, '01010');
SELECT rows, cells, length, format_version FROM kann_info('codes_code');

-- The shortest and the longest vectors, and those at the edges of words and blocks.
CREATE FUNCTION trial(dims int, bits int, count int, vector text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    verdict text;
BEGIN
    CREATE TEMP TABLE t (id int, v float8[], code bitvec);
    ALTER TABLE t ALTER v SET STORAGE external;
    EXECUTE format('INSERT INTO t SELECT id, v, bitvec_project(noise(4 + 0 * id), $2) '
                   'FROM (SELECT id, %s AS v FROM generate_series(1, 2 * $3) id OFFSET 0) s', vector)
    USING dims, bits, count;
    CREATE TEMP TABLE later AS SELECT * FROM t WHERE id > count;
    DELETE FROM t WHERE id > count;
    CALL index_all('t');
    INSERT INTO t TABLE later;
    SELECT string_agg(DISTINCT nullif(metric || ': ' || ordered('t', from_row(m, 't', 2), 7), metric || ': ok'), ', ')
    INTO verdict FROM metrics m;
    PERFORM kann_check(('t_' || metric)::regclass, true) FROM metrics;
    DROP TABLE t, later;
    RETURN coalesce(verdict, 'ok');
END $$;
SELECT dims, bits, trial(dims, bits, least(40, 100000 / dims), 'near(id % 3, $1)')
FROM (VALUES (1, 1), (2, 7), (7, 8), (31, 9), (32, 63), (33, 64), (65, 65), (255, 1023), (256, 1024), (1000, 1025),
             (1025, 4097), (16000, 65536)) l(dims, bits);

-- A distance that overflows is an error if it is selected, as without the index.
CREATE TABLE huge (id int, v float8[]);
INSERT INTO huge VALUES (1, '{1e308,1e308}'), (2, '{-1e308,-1e308}'), (3, '{1e308,9e307}'), (4, '{0,0}');
CREATE INDEX ON huge USING kann (v);
SELECT ids FROM by_index('SELECT id FROM huge ORDER BY v <-> ''{1e308,1e308}'' LIMIT 3', false);
SELECT error_of('SELECT by_index(''SELECT id, v <-> ''''{1e308,1e308}'''' AS d FROM huge ORDER BY d LIMIT 4'', true)');

-- Definitions that cannot work, and settings out of range.
SELECT error_of(statement) FROM unnest(ARRAY[
    'CREATE INDEX ON good USING kann (id)', 'CREATE INDEX ON good USING kann (v, v)',
    'CREATE UNIQUE INDEX ON good USING kann (v)', 'CREATE INDEX ON good USING kann (v) INCLUDE (id)',
    'CREATE INDEX ON good USING kann (v bitvec_hamming_ops)', 'CREATE INDEX ON good USING kann (v DESC)',
    'CREATE INDEX ON good USING kann (v) WITH (sketch_bits = 64)', 'CREATE INDEX ON good USING kann (v) WITH (lists = 10)',
    'CREATE INDEX ON codes USING kann (code) WITH (sketch_bits = 100000)',
    'CREATE INDEX ON codes USING kann (code) WITH (repeats = 0)', 'CLUSTER good USING good_v',
    'SET kann.slack = -1', 'SET kann.slack = ''NaN''', 'SET kann.slack = lots', 'SET kann.slack = ''OFF''']) statement;
SELECT left(error_of('SET ' || setting), 5) FROM unnest(ARRAY[
    'kann.recall = 0', 'kann.recall = 1.5', 'kann.confidence = 1', 'kann.recal = 1']) setting;

-- amvalidate.
CREATE OPERATOR CLASS own_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <+> FOR ORDER BY float_ops, FUNCTION 1 knn_l1_distance(float8[], float8[]);
CREATE OPERATOR CLASS no_function_ops FOR TYPE float8[] USING kann AS OPERATOR 1 <-> FOR ORDER BY float_ops;
CREATE OPERATOR CLASS no_operator_ops FOR TYPE float8[] USING kann AS FUNCTION 1 knn_l2_distance(float8[], float8[]);
CREATE OPERATOR CLASS mismatched_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <+> FOR ORDER BY float_ops, FUNCTION 1 knn_l2_distance(float8[], float8[]);
CREATE OPERATOR CLASS wrong_sort_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <-> FOR ORDER BY integer_ops, FUNCTION 1 knn_l2_distance(float8[], float8[]);
CREATE OPERATOR CLASS wrong_ball_ops FOR TYPE bitvec USING kann AS
    OPERATOR 1 <~> FOR ORDER BY float_ops, OPERATOR 2 =, FUNCTION 1 bitvec_hamming(bitvec, bitvec);
CREATE OPERATOR CLASS point_ops FOR TYPE point USING kann AS
    OPERATOR 1 <-> FOR ORDER BY float_ops, FUNCTION 1 point_distance(point, point);
SELECT opcname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE amname = 'kann' ORDER BY opcname;
CREATE INDEX ON good USING kann (point(id, id) point_ops);
CREATE INDEX ON bare USING kann (v own_ops);
SELECT ordered('bare WHERE v <+> ''{0,0}'' < 5', 'v <+> ''{0,0}''', 5);

-- The functions that take an index.
CREATE INDEX good_id ON good (id);
CREATE TABLE parted (v float8[]) PARTITION BY LIST ((v IS NULL));
CREATE INDEX parted_v ON parted USING kann (v);
SELECT error_of('SELECT ' || call) FROM unnest(ARRAY[
    'kann_info(''good'')', 'kann_info(''good_id'')', 'kann_info(''parted_v'')', 'kann_recall(''good_id'')',
    'kann_recall(''good_v'', 0)', 'kann_recall(''good_v'', queries => ''SELECT v, id FROM good'')',
    'kann_recall(''good_v'', queries => ''SELECT ARRAY[1]'')', 'kann_recall(''good_v'', filter => ''nonsense'')',
    'kann_recall(''good_v'', filter => ''true); DELETE FROM good WHERE (true'')']) call;
SELECT error_of('SELECT kann_info(0)');
SELECT (kann_recall('parted_v')).recall AS no_rows, (kann_recall('good_v', 2147483647)).recall AS all_rows,
       (kann_recall('good_v', filter => 'false')).recall AS none_pass, kann_recall(NULL) AS no_index,
       (kann_recall('good_v', 1, E'VALUES (''{0,0}'') -- a comment\n;', 'id > 1 -- another')).recall AS as_typed;

-- They need the right to see the rows.
CREATE ROLE regress_kann_reader;
CREATE VIEW tries AS
SELECT name, error_of(format('SELECT %s(''good_v'')', name)) FROM unnest('{kann_info, kann_check, kann_recall}'::text[]) name;
GRANT SELECT ON tries TO regress_kann_reader;
SET ROLE regress_kann_reader;
TABLE tries;
RESET ROLE;
GRANT SELECT ON good TO regress_kann_reader;
SET ROLE regress_kann_reader;
TABLE tries;
RESET ROLE;
ALTER TABLE good ENABLE ROW LEVEL SECURITY;
SET ROLE regress_kann_reader;
TABLE tries;
SELECT recall FROM kann_recall('good_v');
RESET ROLE;
ALTER TABLE good OWNER TO regress_kann_reader;
SET ROLE regress_kann_reader;
TABLE tries;
RESET ROLE;
DROP OWNED BY regress_kann_reader;
DROP ROLE regress_kann_reader;

DROP SCHEMA kann_test CASCADE;
