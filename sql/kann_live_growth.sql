-- Indexes made on empty tables and grown by inserts alone, with no VACUUM or ANALYZE.
\set ECHO none
\i test/live.sql
\set ECHO all

-- `vector` is an expression in i. Queries are made by it too, from numbers between the rows'.
CREATE FUNCTION live.grow(type text, class text, rows int, vector text,
    OUT split boolean, OUT complete boolean, OUT sound boolean, OUT strays bigint, OUT recall text)
LANGUAGE plpgsql AS $$
DECLARE
    share float8;
BEGIN
    EXECUTE format('CREATE TEMP TABLE t (id int, v %s); CREATE INDEX i ON t USING kann (v %s)', type, class);
    EXECUTE format('INSERT INTO t SELECT i, %s FROM generate_series(0, 7 * %s - 1, 7) i', vector, rows);
    SELECT cells > 8, k.rows = grow.rows INTO split, complete FROM kann_info('i') k;
    sound := live.sound('i');
    strays := CASE WHEN class <> 'float8_ip_ops' THEN live.strays('i', 11) END;
    share := r.recall FROM kann_recall('i', 10, format(
        'SELECT %s FROM generate_series(1, 7 * %s, 7 * (%2$s / 300 | 1) + 14) i', vector, rows)) r;
    -- kann.recall is 0.98; 300 queries measure it to within about 0.01.
    recall := CASE WHEN share >= 0.97 THEN 'met' ELSE share::text END;
    DROP TABLE t;
END $$;

SELECT data, g.* FROM (VALUES
    ('clusters', 'float8[]', 'float8_l2_ops', 20000, 'live.point(i, 16)'),
    ('clusters, cosine', 'float8[]', 'float8_cosine_ops', 16000, 'live.point(i, 48)'),
    ('clusters, inner product', 'float8[]', 'float8_ip_ops', 16000, 'live.point(i, 48)'),
    ('clusters, L1', 'float8[]', 'float8_l1_ops', 16000, 'live.point(i, 48)'),
    ('clusters, wide', 'float8[]', 'float8_l2_ops', 8000, 'live.point(i, 400)'),
    ('sorted line', 'float8[]', 'float8_l2_ops', 20000, 'ARRAY[i]::float8[]'),
    ('sorted, growing scale', 'float8[]', 'float8_l2_ops', 20000, 'ARRAY[1.0002 ^ i::float8, live.noise(i, 1)]'),
    ('sorted by cluster', 'float8[]', 'float8_l2_ops', 16000, 'live.point(i * 40 + i / 2100, 48)'),
    ('drift', 'float8[]', 'float8_l2_ops', 20000, 'live.point(i, 3) || i / 5e3::float8'),
    ('drift, wide', 'float8[]', 'float8_l2_ops', 8000, 'live.point(i, 400) || i / 1e3::float8'),
    ('all equal', 'float8[]', 'float8_l2_ops', 14000, '''{1,2,3}''::float8[]'),
    ('half equal, wide', 'float8[]', 'float8_l2_ops', 7000, 'live.point(i * (i % 2), 400)'),
    ('hashes', 'bitvec', 'bitvec_hamming_ops', 24000, 'hashint8extended(i, 0)::bitvec'),
    ('few values', 'bitvec', 'bitvec_hamming_ops', 24000, 'bitvec_from_uint(i % 5, 3)'),
    ('sorted bits', 'bitvec', 'bitvec_hamming_ops', 24000, 'i::bigint::bitvec'),
    ('codes, Jaccard', 'bitvec', 'bitvec_jaccard_ops', 8000, 'live.code(i, 256)'),
    ('long codes', 'bitvec', 'bitvec_hamming_ops', 5000, 'live.code(i, 2048)')
) cases (data, type, class, rows, vector), live.grow(type, class, rows, vector) g;

-- The longest vectors take several pages, and several WAL records, for one row.
CREATE TABLE t (id int, v float8[]);
CREATE INDEX i ON t USING kann (v);
INSERT INTO t SELECT i, array_fill(i % 7 * 0.3, '{15990}')::float8[] || live.point(i, 10) FROM generate_series(1, 40) i;
DELETE FROM t WHERE id % 3 = 0;
VACUUM t;
SELECT live.sound('i'), live.strays('i');
DROP TABLE t;

-- A row still finds itself when many later copies of it have come and gone.
CREATE TABLE t (id int, v bitvec);
CREATE INDEX i ON t USING kann (v);
INSERT INTO t SELECT i, hashint8extended(i, 0)::bitvec FROM generate_series(1, 15000) i;
INSERT INTO t SELECT -1, v FROM t, generate_series(1, 40) WHERE id <= 200;
DELETE FROM t WHERE id < 0;
VACUUM t;
SET kann.recall = 0.01;
SELECT live.strays('i');
RESET kann.recall;
DROP TABLE t;

SET client_min_messages = warning;
DROP SCHEMA live CASCADE;
