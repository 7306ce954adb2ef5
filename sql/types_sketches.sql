-- Maps into the Hamming cube. Their statistics are tested in test/unit.
\pset format unaligned

SELECT bitvec_quantize('{1,-1,0,-0,5e-324,2,-2,3,4}'), bitvec_quantize(ARRAY[1, -1]);

-- Users store these bits, so they must be the same on every CPU and in every release.
SELECT seed, bitvec_to_hex(bitvec_project('{1,-2,3.5}', 64, seed)) AS projection,
       bitvec_to_hex(bitvec_sketch('xdeadbeef01', 16, 64, seed)) AS sketch
FROM generate_series(-1, 1) seed;
SELECT bitvec_project('{1,-2,3.5}', 9), bitvec_sketch('xdeadbeef01', 16, 64) =
       bitvec_sketch(v => 'xdeadbeef01', range => 16, bits => 64, seed => 0) AS default_seed;

SELECT bitvec_project('{0,0}', 4) AS zero,
       bitvec_project('{1e300,2e300}', 256) = bitvec_project('{1e-300,2e-300}', 256) AS any_size,
       bitvec_project('{1,2}', 257) = ~bitvec_project('{-1,-2}', 257) AS opposite,
       bitvec_sketch('0111', 1, 3) AS odd_parity, bitvec_sketch('0110', 1, 3) AS even_parity;

SELECT degrees, abs((bitvec_project('{1,0}', 65536) <~>
                     bitvec_project(ARRAY[cosd(degrees), sind(degrees)], 65536)) / 65536 * 180 -
                    degrees) < 1 AS tracks_angle
FROM unnest(ARRAY[5, 60, 90, 170]) degrees;

-- One call site whose arguments change from row to row, against a new call site for each row.
CREATE FUNCTION pg_temp.alone(call text) RETURNS bitvec LANGUAGE plpgsql AS $$
DECLARE
    result bitvec;
BEGIN
    EXECUTE 'SELECT ' || call INTO result;
    RETURN result;
END $$;
SELECT bool_and(bitvec_project(v, bits, seed) =
                pg_temp.alone(format('bitvec_project(%L, %s, %s)', v, bits, seed))) AS projections,
       bool_and(bitvec_sketch(code, range, bits, seed) = pg_temp.alone(
           format('bitvec_sketch(%L, %s, %s, %s)', code, range, bits, seed))) AS sketches
FROM (SELECT array_fill(i - 50.5, ARRAY[1 + i / 2 % 2 * 300]) AS v,
             repeat(md5(i::text), 1 + i / 3 % 2) AS hex,
             10 + i / 5 % 2 * 300 AS bits, i / 7 % 2 AS seed, 3 + i / 11 % 2 AS range
      FROM generate_series(1, 100) i) arguments, bitvec_from_hex(hex) code;

SELECT bitvec_quantize('{1,NaN}');
SELECT bitvec_project('{-Infinity}', 8);
SELECT bitvec_project('{}', 8);
SELECT bitvec_project('{1}', 0);
SELECT bitvec_sketch('1', 0, 8);
SELECT bitvec_sketch('1', 2, 65537);
