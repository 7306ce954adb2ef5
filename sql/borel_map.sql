-- Fitting maps, and the type that holds them.
\pset format unaligned
\pset null NULL

-- Three blobs in the first two coordinates; the third is noise, and a thousand times as wide.
CREATE TEMP TABLE blobs AS
SELECT id, id % 3 AS blob, ARRAY[(id % 3 = 1)::int + id * 37 % 101 / 500.0,
    (id % 3 = 2)::int + id * 53 % 103 / 500.0, id * 71 % 997]::float8[] AS v
FROM generate_series(1, 600) id;
CREATE TEMP TABLE maps AS
SELECT unnest(ARRAY['quantiles', 'plain', 'labelled']) AS name,
    unnest(ARRAY[borel_fit_quantiles(v), borel_fit(v), borel_fit(v, blob)]) AS map
FROM blobs;
SELECT name, i.* FROM maps, borel_map_info(map) i;

-- In key order, the blob seldom changes; under labels, only twice.
SELECT name, count(*) FILTER (WHERE changed) AS changes, count(DISTINCT key) AS keys,
    min(key) >= 0 AND max(key) < 1 AS in_range
FROM (SELECT name, key, blob <> lag(blob) OVER (PARTITION BY name ORDER BY key) AS changed
      FROM maps, blobs, borel_reduce(v, map) key WHERE name <> 'quantiles') s
GROUP BY name ORDER BY name;

-- Row order, repeats, NULLs and the names and type of the classes change nothing.
SELECT borel_fit_quantiles(v)::text = (SELECT map::text FROM maps WHERE name = 'quantiles'),
    borel_fit(v)::text = (SELECT map::text FROM maps WHERE name = 'plain'),
    borel_fit(v, md5(blob::text))::text = (SELECT map::text FROM maps WHERE name = 'labelled')
FROM (SELECT v, blob FROM (TABLE blobs UNION ALL TABLE blobs ORDER BY id DESC) s
      UNION ALL SELECT NULL, 1) s;
SELECT borel_fit(v, id % 7 ORDER BY id)::text = borel_fit(v, id % 7 ORDER BY -id)::text
FROM (SELECT id, ARRAY[id % 20] v FROM blobs) s;

-- Equal labels are one class however they are spelled, even when there are as many as a map takes.
CREATE TABLE spelled AS SELECT i, ARRAY[i % 2500] AS v, round(i % 2048, 1 - i / 2048) AS label FROM generate_series(0, 4095) i;
SELECT (borel_map_info(borel_fit(v, label ORDER BY i))).classes,
       borel_fit(v, label ORDER BY i)::text = borel_fit(v, label::int ORDER BY i DESC)::text AS same_map
FROM spelled;
DROP TABLE spelled;

-- Classes that no single coordinate tells apart (an exclusive or), beside four of noise.
CREATE TEMP TABLE xor AS
SELECT id, v, (v[1] > 0) <> (v[2] > 0) AS label
FROM (SELECT id, ARRAY(SELECT hashint4(id * 6 + i) FROM generate_series(1, 6) i)::float8[] v
      FROM generate_series(1, 1500) id) s;
CREATE TEMP TABLE xor_keys AS
SELECT id, label, borel_reduce(v, (SELECT borel_fit(v, label) FROM xor WHERE id <= 1200)) AS key
FROM xor;
CREATE TEMP VIEW xor_train AS SELECT * FROM xor_keys WHERE id <= 1200;
SELECT avg((borel_classify('xor_train', 'key', 'label', key) = label::text)::int) > 0.9 AS learnt
FROM xor_keys WHERE id > 1200;

-- One wild row does not flatten its column.
SELECT count(DISTINCT borel_reduce(v, m.quantiles)), count(DISTINCT borel_reduce(v, 0, 1e12)),
    max((borel_transform(v, m.cells))[1]) - min((borel_transform(v, m.cells))[1]) > 1 AS spread
FROM blobs, (SELECT borel_fit_quantiles(v) quantiles, borel_fit(v) cells
             FROM (SELECT v FROM blobs UNION ALL SELECT '{1e12,1e12,1e12}') s) m;

-- Ranks. A value that many rows share gets their middle rank.
SELECT x, round((borel_transform(ARRAY[x, x], map))[1]::numeric, 2) AS rank_of_cubes,
    round((borel_transform(ARRAY[x, x], map))[2]::numeric, 2) AS rank_of_flags
FROM (SELECT borel_fit_quantiles(ARRAY[n ^ 3, (n > 800)::int]) map
      FROM generate_series(1, 1000) n) m, unnest('{-1,0,1,1e6,125e6,1e9,1e300}'::float8[]) x;

-- Few rows, one class, a class for each row, labels with no hash; by groups and as a window.
SELECT borel_fit(v), borel_fit_quantiles(v), borel_fit(v, blob) FROM blobs WHERE false;
SELECT borel_fit(v, NULL::int) FROM blobs;
SELECT (borel_map_info(borel_fit(v))).cells, (borel_map_info(borel_fit(v, 'a'::text))).classes,
    borel_reduce('{1,1,1}', borel_fit_quantiles(v)) < 1
FROM blobs WHERE id = 1;
SELECT (borel_map_info(borel_fit(v, id))).classes, (borel_map_info(borel_fit(v, blob::bit(2)))).classes
FROM blobs;
SELECT blob, (borel_map_info(borel_fit(v))).cells FROM blobs GROUP BY blob ORDER BY blob;
SELECT bool_and(running = (SELECT borel_fit(v)::text FROM blobs b WHERE b.id <= s.id))
FROM (SELECT id, (borel_fit(v) OVER (ORDER BY id))::text AS running FROM blobs WHERE id <= 40) s;

-- The text form: wrapped lines are read, and every change of one character is refused.
SELECT name, left(map::text, 7),
    (E' \n' || regexp_replace(map::text, '(.{60})', E'\\1\n', 'g'))::borel_map::text = map::text
FROM maps;
CREATE FUNCTION pg_temp.is_refused(value text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    PERFORM value::borel_map;
    RETURN false;
EXCEPTION WHEN invalid_text_representation THEN
    RETURN true;
END $$;
SELECT bool_and(pg_temp.is_refused(left(t, i - 1))) AS cut,
    bool_and(pg_temp.is_refused(overlay(t PLACING CASE substr(t, i, 1) WHEN '/' THEN 'A' ELSE '/' END
                                        FROM i))) AS changed
FROM (SELECT borel_fit(v, blob)::text t FROM blobs WHERE id < 9) s, generate_series(1, length(t)) i;

-- Maps that users have stored: these keys must never change.
CREATE TEMP TABLE stored (cells borel_map, quantiles borel_map);
INSERT INTO stored VALUES (
'borel1:AQACAQIAAAAGAAAAAgACAAMAAAA1XrpJDALjP3Noke18P8U/i2zn+6nxwj81ZRVX3pHNP3uAuaad18w/cBR3P+UZd
z4AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACTpX4+cc5+PwAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAFKxU703FYu+fhfGPq0T2z4huvY/7G/1PwAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAWFSMvSIaSr6KYfg/cE0KQAHPCT+Vj6U+AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
ACX6Qm8fqXAvZAXKr1fCES9H8lMP/HBRz8AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPCoXLxIzFu9uzU/P6rDV
T9MG5M7HOCcvQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAXz2uPVfiyT3yGa89rSnHPYkwwz1rx7c9UmV3bg==',
'borel1:AQABAAEAAACBAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8
D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/AAAAAAAA8D8AAAAAAAAQQAAAAAAAABBAAAAAAAAAE
EAAAAAAAAAQQAAAAAAAABBAAAAAAAAAEEAAAAAAAAAQQAAAAAAAABBAAAAAAAAAEEAAAAAAAAAQQAAAAAAAABBAAAAAAAAAI
kAAAAAAAAAiQAAAAAAAACJAAAAAAAAAIkAAAAAAAAAiQAAAAAAAACJAAAAAAAAAIkAAAAAAAAAiQAAAAAAAACJAAAAAAAAAI
kAAAAAAAAAwQAAAAAAAADBAAAAAAAAAMEAAAAAAAAAwQAAAAAAAADBAAAAAAAAAMEAAAAAAAAAwQAAAAAAAADBAAAAAAAAAM
EAAAAAAAAAwQAAAAAAAADBAAAAAAAAAOUAAAAAAAAA5QAAAAAAAADlAAAAAAAAAOUAAAAAAAAA5QAAAAAAAADlAAAAAAAAAO
UAAAAAAAAA5QAAAAAAAADlAAAAAAAAAOUAAAAAAAAA5QAAAAAAAAEJAAAAAAAAAQkAAAAAAAABCQAAAAAAAAEJAAAAAAAAAQ
kAAAAAAAABCQAAAAAAAAEJAAAAAAAAAQkAAAAAAAABCQAAAAAAAAEJAAAAAAACASEAAAAAAAIBIQAAAAAAAgEhAAAAAAACAS
EAAAAAAAIBIQAAAAAAAgEhAAAAAAACASEAAAAAAAIBIQAAAAAAAgEhAAAAAAACASEAAAAAAAIBIQAAAAAAAAFBAAAAAAAAAU
EAAAAAAAABQQAAAAAAAAFBAAAAAAAAAUEAAAAAAAABQQAAAAAAAAFBAAAAAAAAAUEAAAAAAAABQQAAAAAAAAFBAAAAAAAAAU
EAAAAAAAEBUQAAAAAAAQFRAAAAAAABAVEAAAAAAAEBUQAAAAAAAQFRAAAAAAABAVEAAAAAAAEBUQAAAAAAAQFRAAAAAAABAV
EAAAAAAAEBUQAAAAAAAAFlAAAAAAAAAWUAAAAAAAABZQAAAAAAAAFlAAAAAAAAAWUAAAAAAAABZQAAAAAAAAFlAAAAAAAAAW
UAAAAAAAABZQAAAAAAAAFlAAAAAAAAAWUAAAAAAAEBeQAAAAAAAQF5AAAAAAABAXkAAAAAAAEBeQAAAAAAAQF5AAAAAAABAX
kAAAAAAAEBeQAAAAAAAQF5AAAAAAABAXkAAAAAAAEBeQAAAAAAAQF5AAAAAAAAAYkAAAAAAAABiQAAAAAAAAGJAAAAAAAAAY
kAAAAAAAABiQAAAAAAAAGJAAAAAAAAAYkAAAAAAAABiQAAAAAAAAGJAAAAAAAAAYkAAAAAAAABiQMblbBA=');
SELECT v, borel_reduce(v, cells) AS by_cells
FROM stored, (VALUES ('{0,0}'::float8[]), ('{1.1,0.1}'), ('{0.1,1.15}'), ('{-5,1e300}')) s(v);
SELECT x, borel_reduce(ARRAY[x], quantiles) AS by_ranks
FROM stored, unnest('{0,1,2.5,77,1e300}'::float8[]) x;

SELECT borel_reduce('{1,2}', map) FROM maps;
SELECT borel_fit(v) FROM (VALUES ('{1,2}'::float8[]), ('{1}')) s(v);
SELECT borel_fit('{NaN}');
SELECT borel_fit(v, to_json(id)) FROM blobs;
SELECT borel_fit(ARRAY[n], n) FROM generate_series(1, 3000) n;
SELECT 'borel2:AAAA'::text::borel_map;
SELECT 'borel1:AA?A'::text::borel_map;
SELECT 'borel1:'::text::borel_map;
SELECT left(map::text, 407)::borel_map FROM maps;
