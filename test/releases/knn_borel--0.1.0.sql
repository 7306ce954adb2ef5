\echo Use "CREATE EXTENSION knn_borel" to load this file. \quit

-- The bitvec type.

CREATE TYPE @extschema@.bitvec;

CREATE FUNCTION bitvec_in(cstring, oid, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_in(cstring, oid, integer) IS 'text input';

CREATE FUNCTION bitvec_out(bitvec) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_out(bitvec) IS 'text output';

CREATE FUNCTION bitvec_recv(internal, oid, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_recv(internal, oid, integer) IS 'binary input';

CREATE FUNCTION bitvec_send(bitvec) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_send(bitvec) IS 'binary output';

CREATE FUNCTION bitvec_typmod_in(cstring[]) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_typmod_in(cstring[]) IS 'length modifier input';

-- With main storage, a wide row's other columns are compressed and moved out first.
CREATE TYPE @extschema@.bitvec (
    INPUT = bitvec_in, OUTPUT = bitvec_out, RECEIVE = bitvec_recv, SEND = bitvec_send,
    TYPMOD_IN = bitvec_typmod_in, STORAGE = main
);
COMMENT ON TYPE bitvec IS 'a vector of 1 to 65,536 bits';

CREATE FUNCTION length(bitvec) RETURNS integer
    AS 'MODULE_PATHNAME', 'bitvec_length' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION length(bitvec) IS 'number of bits';

CREATE FUNCTION bit_count(bitvec) RETURNS bigint
    AS 'MODULE_PATHNAME', 'bitvec_bit_count' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bit_count(bitvec) IS 'number of set bits';

-- Casts and conversions of bitvec.

CREATE FUNCTION bitvec(bitvec, integer) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_check_length' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bitvec, integer) IS 'check the length';
CREATE CAST (bitvec AS bitvec) WITH FUNCTION bitvec(bitvec, integer) AS IMPLICIT;
COMMENT ON CAST (bitvec AS bitvec) IS 'check the length';

-- Implicit, so that B'0101' and X'1f' work as operands. An implicit cast from varbit would make
-- pgvector's operators on bit ambiguous for varbit operands.
CREATE FUNCTION bitvec(bit) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bit) IS 'the same bits';
CREATE CAST (bit AS bitvec) WITH FUNCTION bitvec(bit) AS IMPLICIT;
COMMENT ON CAST (bit AS bitvec) IS 'the same bits';

CREATE FUNCTION bitvec(varbit) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(varbit) IS 'the same bits';
CREATE CAST (varbit AS bitvec) WITH FUNCTION bitvec(varbit) AS ASSIGNMENT;
COMMENT ON CAST (varbit AS bitvec) IS 'the same bits';

CREATE FUNCTION bitvec(bytea) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_bytea' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bytea) IS 'eight bits a byte, the high bit first';
CREATE CAST (bytea AS bitvec) WITH FUNCTION bitvec(bytea) AS ASSIGNMENT;
COMMENT ON CAST (bytea AS bitvec) IS 'eight bits a byte, the high bit first';

CREATE FUNCTION bitvec(bigint) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_bigint' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(bigint) IS '64 bits, the sign bit first';
CREATE CAST (bigint AS bitvec) WITH FUNCTION bitvec(bigint) AS ASSIGNMENT;
COMMENT ON CAST (bigint AS bitvec) IS '64 bits, the sign bit first';

CREATE FUNCTION bitvec(integer) RETURNS bitvec
    AS 'MODULE_PATHNAME', 'bitvec_from_int' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec(integer) IS '64 bits, as from bigint';
CREATE CAST (integer AS bitvec) WITH FUNCTION bitvec(integer) AS ASSIGNMENT;
COMMENT ON CAST (integer AS bitvec) IS '64 bits, as from bigint';

CREATE FUNCTION bitvec_to_bit(bitvec) RETURNS bit
    AS 'MODULE_PATHNAME', 'bitvec_to_varbit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bit(bitvec) IS 'the same bits';
CREATE CAST (bitvec AS bit) WITH FUNCTION bitvec_to_bit(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bit) IS 'the same bits';

CREATE FUNCTION bitvec_to_varbit(bitvec) RETURNS varbit
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_varbit(bitvec) IS 'the same bits';
CREATE CAST (bitvec AS varbit) WITH FUNCTION bitvec_to_varbit(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS varbit) IS 'the same bits';

CREATE FUNCTION bitvec_to_bytea(bitvec) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bytea(bitvec) IS 'eight bits a byte, the high bit first';
CREATE CAST (bitvec AS bytea) WITH FUNCTION bitvec_to_bytea(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bytea) IS 'eight bits a byte, the high bit first';

CREATE FUNCTION bitvec_to_bigint(bitvec) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_bigint(bitvec) IS 'up to 64 bits as a number';
CREATE CAST (bitvec AS bigint) WITH FUNCTION bitvec_to_bigint(bitvec) AS ASSIGNMENT;
COMMENT ON CAST (bitvec AS bigint) IS 'up to 64 bits as a number';

CREATE FUNCTION bitvec_from_hex(text) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_hex(text) IS 'four bits for each hexadecimal digit';

CREATE FUNCTION bitvec_to_hex(bitvec) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_to_hex(bitvec) IS 'lower-case hexadecimal digits';

CREATE FUNCTION bitvec_from_uint(value numeric, bits integer DEFAULT 64) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_from_uint(value numeric, bits integer)
    IS 'an unsigned number, the high bit first';

-- Comparison, hashing and bitwise operators of bitvec.

CREATE FUNCTION bitvec_eq(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_eq(bitvec, bitvec) IS 'equal';
CREATE OPERATOR @extschema@.= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES);
COMMENT ON OPERATOR = (bitvec, bitvec) IS 'equal';

CREATE FUNCTION bitvec_ne(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_ne(bitvec, bitvec) IS 'not equal';
CREATE OPERATOR @extschema@.<> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel);
COMMENT ON OPERATOR <> (bitvec, bitvec) IS 'not equal';

CREATE FUNCTION bitvec_lt(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_lt(bitvec, bitvec) IS 'less than';
CREATE OPERATOR @extschema@.< (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_lt,
    COMMUTATOR = >, NEGATOR = >=, RESTRICT = scalarltsel, JOIN = scalarltjoinsel);
COMMENT ON OPERATOR < (bitvec, bitvec) IS 'less than';

CREATE FUNCTION bitvec_le(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_le(bitvec, bitvec) IS 'less than or equal';
CREATE OPERATOR @extschema@.<= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_le,
    COMMUTATOR = >=, NEGATOR = >, RESTRICT = scalarlesel, JOIN = scalarlejoinsel);
COMMENT ON OPERATOR <= (bitvec, bitvec) IS 'less than or equal';

CREATE FUNCTION bitvec_gt(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_gt(bitvec, bitvec) IS 'greater than';
CREATE OPERATOR @extschema@.> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_gt,
    COMMUTATOR = <, NEGATOR = <=, RESTRICT = scalargtsel, JOIN = scalargtjoinsel);
COMMENT ON OPERATOR > (bitvec, bitvec) IS 'greater than';

CREATE FUNCTION bitvec_ge(bitvec, bitvec) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_ge(bitvec, bitvec) IS 'greater than or equal';
CREATE OPERATOR @extschema@.>= (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_ge,
    COMMUTATOR = <=, NEGATOR = <, RESTRICT = scalargesel, JOIN = scalargejoinsel);
COMMENT ON OPERATOR >= (bitvec, bitvec) IS 'greater than or equal';

CREATE FUNCTION bitvec_cmp(bitvec, bitvec) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_cmp(bitvec, bitvec) IS 'B-tree comparison';

CREATE OPERATOR CLASS bitvec_ops DEFAULT FOR TYPE bitvec USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 bitvec_cmp(bitvec, bitvec), FUNCTION 4 btequalimage(oid);
COMMENT ON OPERATOR CLASS bitvec_ops USING btree IS 'the order of varbit';
COMMENT ON OPERATOR FAMILY bitvec_ops USING btree IS 'the order of varbit';

CREATE FUNCTION bitvec_hash(bitvec) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_hash(bitvec) IS 'hash';

CREATE FUNCTION bitvec_hash_extended(bitvec, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_hash_extended(bitvec, bigint) IS 'seeded hash';

CREATE OPERATOR CLASS bitvec_ops DEFAULT FOR TYPE bitvec USING hash AS
    OPERATOR 1 =, FUNCTION 1 bitvec_hash(bitvec), FUNCTION 2 bitvec_hash_extended(bitvec, bigint);
COMMENT ON OPERATOR CLASS bitvec_ops USING hash IS 'equality';
COMMENT ON OPERATOR FAMILY bitvec_ops USING hash IS 'equality';

CREATE FUNCTION bitvec_and(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_and(bitvec, bitvec) IS 'bitwise and';
CREATE OPERATOR @extschema@.& (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_and, COMMUTATOR = &);
COMMENT ON OPERATOR & (bitvec, bitvec) IS 'bitwise and';

CREATE FUNCTION bitvec_or(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_or(bitvec, bitvec) IS 'bitwise or';
CREATE OPERATOR @extschema@.| (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_or, COMMUTATOR = |);
COMMENT ON OPERATOR | (bitvec, bitvec) IS 'bitwise or';

CREATE FUNCTION bitvec_xor(bitvec, bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_xor(bitvec, bitvec) IS 'bitwise exclusive or';
CREATE OPERATOR @extschema@.# (LEFTARG = bitvec, RIGHTARG = bitvec,
    FUNCTION = bitvec_xor, COMMUTATOR = #);
COMMENT ON OPERATOR # (bitvec, bitvec) IS 'bitwise exclusive or';

CREATE FUNCTION bitvec_not(bitvec) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitvec_not(bitvec) IS 'bitwise not';
CREATE OPERATOR @extschema@.~ (RIGHTARG = bitvec, FUNCTION = bitvec_not);
COMMENT ON OPERATOR ~ (NONE, bitvec) IS 'bitwise not';

-- Distances.

CREATE FUNCTION bitvec_hamming(bitvec, bitvec) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION bitvec_hamming(bitvec, bitvec) IS 'Hamming distance';
CREATE OPERATOR @extschema@.<~> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_hamming,
    COMMUTATOR = <~>);
COMMENT ON OPERATOR <~> (bitvec, bitvec) IS 'Hamming distance';

CREATE FUNCTION bitvec_jaccard(bitvec, bitvec) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION bitvec_jaccard(bitvec, bitvec) IS 'Jaccard distance';
CREATE OPERATOR @extschema@.<%> (LEFTARG = bitvec, RIGHTARG = bitvec, FUNCTION = bitvec_jaccard,
    COMMUTATOR = <%>);
COMMENT ON OPERATOR <%> (bitvec, bitvec) IS 'Jaccard distance';

CREATE FUNCTION knn_l2_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_l2_distance(float8[], float8[]) IS 'Euclidean distance';
CREATE OPERATOR @extschema@.<-> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_l2_distance,
    COMMUTATOR = <->);
COMMENT ON OPERATOR <-> (float8[], float8[]) IS 'Euclidean distance';

CREATE FUNCTION knn_cosine_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_cosine_distance(float8[], float8[]) IS 'cosine distance';
CREATE OPERATOR @extschema@.<=> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_cosine_distance,
    COMMUTATOR = <=>);
COMMENT ON OPERATOR <=> (float8[], float8[]) IS 'cosine distance';

CREATE FUNCTION knn_negative_inner_product(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_negative_inner_product(float8[], float8[]) IS 'negative inner product';
CREATE OPERATOR @extschema@.<#> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_negative_inner_product,
    COMMUTATOR = <#>);
COMMENT ON OPERATOR <#> (float8[], float8[]) IS 'negative inner product';

CREATE FUNCTION knn_l1_distance(float8[], float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION knn_l1_distance(float8[], float8[]) IS 'L1 distance';
CREATE OPERATOR @extschema@.<+> (LEFTARG = float8[], RIGHTARG = float8[],
    FUNCTION = knn_l1_distance,
    COMMUTATOR = <+>);
COMMENT ON OPERATOR <+> (float8[], float8[]) IS 'L1 distance';

-- Not STRICT, and with no SET clause, so that the planner inlines them and sees the operator.
-- Their names are bound when they are created.
CREATE FUNCTION knn_within(a bitvec, b bitvec, radius float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (a OPERATOR(@extschema@.<~>) b) OPERATOR(pg_catalog.<=) radius;
COMMENT ON FUNCTION knn_within(bitvec, bitvec, float8)
    IS 'is the Hamming distance at most the radius?';

CREATE FUNCTION knn_within(a float8[], b float8[], radius float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (a OPERATOR(@extschema@.<->) b) OPERATOR(pg_catalog.<=) radius;
COMMENT ON FUNCTION knn_within(float8[], float8[], float8)
    IS 'is the Euclidean distance at most the radius?';

-- Maps into the Hamming cube.

CREATE FUNCTION bitvec_quantize(float8[]) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION bitvec_quantize(float8[]) IS 'a set bit for each coordinate above zero';

CREATE FUNCTION bitvec_project(v float8[], bits integer, seed bigint DEFAULT 0) RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION bitvec_project(v float8[], bits integer, seed bigint)
    IS 'sides of random hyperplanes: Hamming distance tracks the angle';

CREATE FUNCTION bitvec_sketch(v bitvec, range integer, bits integer, seed bigint DEFAULT 0)
    RETURNS bitvec
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION bitvec_sketch(v bitvec, range integer, bits integer, seed bigint)
    IS 'v times a random Bernoulli(1/range) matrix, mod 2';

-- Near-duplicate pairs.

CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8)
    RETURNS TABLE (a text, b text, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8)
    IS 'every pair of rows within a Hamming radius, once';

-- Not STRICT: id_type is given as a NULL of the type.
CREATE FUNCTION knn_pairs(tbl regclass, id name, features name, radius float8, id_type anyelement)
    RETURNS TABLE (a anyelement, b anyelement, distance float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION knn_pairs(regclass, name, name, float8, anyelement)
    IS 'every pair of rows within a Hamming radius, once, with ids in their own type';

-- The kann index.

CREATE FUNCTION kann_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION kann_handler(internal) IS 'kann access method handler';
CREATE ACCESS METHOD kann TYPE INDEX HANDLER kann_handler;
COMMENT ON ACCESS METHOD kann IS 'nearest-neighbour and radius search';

-- The planner turns "distance <= radius" into these operators, which an index can be given.
CREATE TYPE @extschema@.kann_float8_ball AS (centre float8[], radius float8, metric int);
COMMENT ON TYPE kann_float8_ball IS 'a radius condition, as an index is given it';
CREATE FUNCTION kann_in_ball(float8[], kann_float8_ball) RETURNS boolean
    AS 'MODULE_PATHNAME', 'kann_float8_in_ball' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION kann_in_ball(float8[], kann_float8_ball) IS 'is the vector in the ball?';
CREATE OPERATOR @extschema@.<<@>> (LEFTARG = float8[], RIGHTARG = kann_float8_ball, FUNCTION = kann_in_ball,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR <<@>> (float8[], kann_float8_ball) IS 'is the vector in the ball?';

CREATE TYPE @extschema@.kann_bitvec_ball AS (centre bitvec, radius float8, metric int);
COMMENT ON TYPE kann_bitvec_ball IS 'a radius condition, as an index is given it';
CREATE FUNCTION kann_in_ball(bitvec, kann_bitvec_ball) RETURNS boolean
    AS 'MODULE_PATHNAME', 'kann_bitvec_in_ball' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 3;
COMMENT ON FUNCTION kann_in_ball(bitvec, kann_bitvec_ball) IS 'is the vector in the ball?';
CREATE OPERATOR @extschema@.<<@>> (LEFTARG = bitvec, RIGHTARG = kann_bitvec_ball, FUNCTION = kann_in_ball,
    RESTRICT = contsel, JOIN = contjoinsel);
COMMENT ON OPERATOR <<@>> (bitvec, kann_bitvec_ball) IS 'is the vector in the ball?';

CREATE OPERATOR CLASS float8_l2_ops DEFAULT FOR TYPE float8[] USING kann AS
    OPERATOR 1 <-> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_l2_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_l2_ops USING kann IS 'Euclidean distance';
COMMENT ON OPERATOR FAMILY float8_l2_ops USING kann IS 'Euclidean distance';

CREATE OPERATOR CLASS float8_cosine_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <=> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_cosine_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_cosine_ops USING kann IS 'cosine distance';
COMMENT ON OPERATOR FAMILY float8_cosine_ops USING kann IS 'cosine distance';

CREATE OPERATOR CLASS float8_ip_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <#> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_negative_inner_product(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_ip_ops USING kann IS 'negative inner product';
COMMENT ON OPERATOR FAMILY float8_ip_ops USING kann IS 'negative inner product';

CREATE OPERATOR CLASS float8_l1_ops FOR TYPE float8[] USING kann AS
    OPERATOR 1 <+> (float8[], float8[]) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (float8[], kann_float8_ball),
    FUNCTION 1 knn_l1_distance(float8[], float8[]);
COMMENT ON OPERATOR CLASS float8_l1_ops USING kann IS 'L1 distance';
COMMENT ON OPERATOR FAMILY float8_l1_ops USING kann IS 'L1 distance';

CREATE OPERATOR CLASS bitvec_hamming_ops DEFAULT FOR TYPE bitvec USING kann AS
    OPERATOR 1 <~> (bitvec, bitvec) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (bitvec, kann_bitvec_ball),
    FUNCTION 1 bitvec_hamming(bitvec, bitvec);
COMMENT ON OPERATOR CLASS bitvec_hamming_ops USING kann IS 'Hamming distance';
COMMENT ON OPERATOR FAMILY bitvec_hamming_ops USING kann IS 'Hamming distance';

CREATE OPERATOR CLASS bitvec_jaccard_ops FOR TYPE bitvec USING kann AS
    OPERATOR 1 <%> (bitvec, bitvec) FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 2 <<@>> (bitvec, kann_bitvec_ball),
    FUNCTION 1 bitvec_jaccard(bitvec, bitvec);
COMMENT ON OPERATOR CLASS bitvec_jaccard_ops USING kann IS 'Jaccard distance';
COMMENT ON OPERATOR FAMILY bitvec_jaccard_ops USING kann IS 'Jaccard distance';

CREATE FUNCTION kann_info(index regclass, OUT rows bigint, OUT cells bigint, OUT depth int,
        OUT sketch_ranges int[], OUT sketch_bits int, OUT bytes_per_row float8,
        OUT format_version int, OUT length int, OUT repeats int)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION kann_info(regclass) IS 'the size and structure of a kann index';

CREATE FUNCTION kann_check(index regclass, heapallindexed bool DEFAULT false) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION kann_check(regclass, bool) IS 'raise an error if a kann index is corrupt';

-- Measuring an index.

CREATE FUNCTION kann_recall(index regclass, k int DEFAULT 10, queries text DEFAULT NULL,
        filter text DEFAULT NULL, OUT recall float8, OUT mean_ms float8, OUT exact_ms float8)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION kann_recall(regclass, int, text, text)
    IS 'the recall and speed of a kann index under the current settings, against exact search';

-- What a distance costs, so that the planner can weigh the index against a sort.

CREATE FUNCTION kann_distance_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION kann_distance_support(internal) IS 'planner support for distances on float8[]';

ALTER FUNCTION knn_l2_distance(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_cosine_distance(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_negative_inner_product(float8[], float8[]) SUPPORT kann_distance_support;
ALTER FUNCTION knn_l1_distance(float8[], float8[]) SUPPORT kann_distance_support;

-- The vote, over any rows.

CREATE FUNCTION knn_weight(distance float8) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION knn_weight(distance float8) IS 'inverse-distance weight; infinite at 0';

CREATE FUNCTION knn_mean_final(internal) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_mean_final(internal) IS 'end of knn_mean';

CREATE FUNCTION knn_vote_step(internal, anyelement, float8) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_vote_step(internal, anyelement, float8) IS 'step of knn_vote';

CREATE FUNCTION knn_vote_final(internal, anyelement, float8) RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_vote_final(internal, anyelement, float8) IS 'end of knn_vote';

CREATE AGGREGATE @extschema@.knn_vote(label anyelement, distance float8) (
    SFUNC = @extschema@.knn_vote_step, STYPE = internal,
    FINALFUNC = @extschema@.knn_vote_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_vote(anyelement, float8)
    IS 'the label that wins the vote; a tie goes to the nearest';

CREATE FUNCTION knn_mean_step(internal, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_mean_step(internal, float8, float8) IS 'step of knn_mean';

CREATE AGGREGATE @extschema@.knn_mean(value float8, distance float8) (
    SFUNC = @extschema@.knn_mean_step, STYPE = internal,
    FINALFUNC = @extschema@.knn_mean_final, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_mean(float8, float8) IS 'the mean of the neighbours';

CREATE FUNCTION knn_vote_step(internal, anyelement, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_vote_step(internal, anyelement, float8, float8) IS 'step of knn_vote';

CREATE FUNCTION knn_vote_final(internal, anyelement, float8, float8) RETURNS anyelement
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_vote_final(internal, anyelement, float8, float8) IS 'end of knn_vote';

CREATE AGGREGATE @extschema@.knn_vote(label anyelement, distance float8, weight float8) (
    SFUNC = @extschema@.knn_vote_step, STYPE = internal,
    FINALFUNC = @extschema@.knn_vote_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_vote(anyelement, float8, float8)
    IS 'the label that wins the weighted vote; a tie goes to the nearest';

CREATE FUNCTION knn_mean_step(internal, float8, float8, float8) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION knn_mean_step(internal, float8, float8, float8) IS 'step of knn_mean';

CREATE AGGREGATE @extschema@.knn_mean(value float8, distance float8, weight float8) (
    SFUNC = @extschema@.knn_mean_step, STYPE = internal,
    FINALFUNC = @extschema@.knn_mean_final, PARALLEL = SAFE);
COMMENT ON AGGREGATE knn_mean(float8, float8, float8) IS 'the weighted mean of the neighbours';
-- Classification and regression on a table as it stands. Not STRICT: metric may be NULL.
-- PARALLEL RESTRICTED, since the table may be temporary or foreign.

CREATE FUNCTION knn_classify(train regclass, features name, label name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, float8[], integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_classify(train regclass, features name, label name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, bitvec, integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_classify(train regclass, features name, label name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_classify(regclass, name, name, text, integer, text, text)
    IS 'the label that the k nearest rows vote for';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, float8[], integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, bitvec, integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_proba(train regclass, features name, label name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, name, name, text, integer, text, text)
    IS 'the vote of the k nearest rows, likeliest class first';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query float8[],
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, float8[], integer, text, text)
    IS 'the mean target of the k nearest rows';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query bitvec,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, bitvec, integer, text, text)
    IS 'the mean target of the k nearest rows';

CREATE FUNCTION knn_regress(train regclass, features name, target name, query text,
        k integer DEFAULT 5, weights text DEFAULT 'uniform', metric text DEFAULT NULL)
    RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, name, name, text, integer, text, text)
    IS 'the mean target of the k nearest rows';
-- Training. src/learn/recipe.h describes a model's table.

-- The attributes are in the order that src/learn/recipe.c gives them.
CREATE TYPE @extschema@.knn_recipe AS (
    format integer,
    train text, features name[], label text, id text,
    k integer, scale text, metric text, weights text, score text,
    length integer, knots float8[], shift float8[], gain float8[], matrix float8[],
    candidates float8[], confusion text[]);
COMMENT ON TYPE knn_recipe IS 'what knn_train was asked for, and what it fitted and chose';

CREATE TYPE @extschema@.knn_training AS (
    model regclass, rows bigint, dimensions integer,
    scale text, metric text, k integer, weights text, score float8);
COMMENT ON TYPE knn_training IS 'the choices of knn_train, and their score';

CREATE FUNCTION knn_train(model text, train regclass, features text DEFAULT NULL,
        label name DEFAULT NULL, id name DEFAULT NULL, k integer DEFAULT NULL,
        scale text DEFAULT 'auto', score text DEFAULT 'accuracy', metric text DEFAULT NULL,
        weights text DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_train(text, regclass, text, name, name, integer, text, text, text, text)
    IS 'chooses a scaling, k and weights by leave-one-out, and stores a model';

CREATE FUNCTION knn_train(model text, train regclass, features name[], label name,
        id name DEFAULT NULL, k integer DEFAULT NULL, scale text DEFAULT 'auto',
        score text DEFAULT 'accuracy', metric text DEFAULT NULL, weights text DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_train(text, regclass, name[], name, name, integer, text, text, text, text)
    IS 'the same, on a list of numeric columns';

CREATE FUNCTION knn_refresh(model regclass, train regclass DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_refresh(regclass, regclass)
    IS 'trains a model again, with the arguments that it was made with';
-- Using a model. A query is a vector, its text, or a row whose columns are matched by name.

CREATE FUNCTION knn_predict(model regclass, query float8[])
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, float8[])
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query bitvec)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, bitvec)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query text)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, text)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_predict(model regclass, query record)
    RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_predict(regclass, record)
    IS 'the label that a model predicts';

CREATE FUNCTION knn_proba(model regclass, query float8[])
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, float8[])
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query bitvec)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, bitvec)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query text)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, text)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_proba(model regclass, query record)
    RETURNS TABLE (class text, probability float8)
    AS 'MODULE_PATHNAME', 'knn_model_proba' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 3;
COMMENT ON FUNCTION knn_proba(regclass, record)
    IS 'the vote of a model, likeliest class first';

CREATE FUNCTION knn_regress(model regclass, query float8[])
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, float8[])
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query bitvec)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, bitvec)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query text)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, text)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_regress(model regclass, query record)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'knn_model_regress' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_regress(regclass, record)
    IS 'the number that a regression model predicts';

CREATE FUNCTION knn_neighbors(model regclass, query float8[])
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, float8[])
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query bitvec)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, bitvec)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query text)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, text)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_neighbors(model regclass, query record)
    RETURNS TABLE (id text, class text, distance float8, weight float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION knn_neighbors(regclass, record)
    IS 'the rows behind a prediction, and their shares of the vote';

CREATE FUNCTION knn_scale(model regclass, query float8[])
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, float8[])
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_scale(model regclass, query text)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, text)
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_scale(model regclass, query record)
    RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_scale(regclass, record)
    IS 'a query, scaled as the features in a model are';

CREATE FUNCTION knn_evaluate(model regclass)
    RETURNS TABLE (scale text, k integer, weights text, accuracy float8, balanced_accuracy float8,
        rmse float8, metric text)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 200;
COMMENT ON FUNCTION knn_evaluate(regclass)
    IS 'the candidates that training scored, best first';

CREATE FUNCTION knn_confusion(model regclass, test regclass DEFAULT NULL)
    RETURNS TABLE (actual text, predicted text, count bigint)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100;
COMMENT ON FUNCTION knn_confusion(regclass, regclass)
    IS 'the confusion matrix on a test table, or by leave-one-out';
-- Is k-NN meaningful on this data?

CREATE FUNCTION knn_instability(train regclass, features name, k integer DEFAULT 20,
        c float8 DEFAULT 0.5, metric text DEFAULT NULL, OUT radius float8, OUT mean_count float8,
        OUT median_count float8, OUT unstable_share float8, OUT intrinsic_dimension float8,
        OUT rows bigint, OUT queries bigint)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION knn_instability(regclass, name, integer, float8, text)
    IS 'how many rows lie within 1 + c times the k-NN radius';

CREATE FUNCTION knn_margin_profile(train regclass, features name, label name,
        metric text DEFAULT NULL)
    RETURNS TABLE (radius float8, share float8)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100;
COMMENT ON FUNCTION knn_margin_profile(regclass, name, name, text)
    IS 'the share of rows within each radius of another class';
-- Borel keys that need no fitting. A text overload is what an untyped literal resolves to.

CREATE FUNCTION borel_reduce(v float8[]) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_squeezed' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[]) IS 'one sortable number in [0, 1) for any vector';

CREATE FUNCTION borel_reduce(v float8[], lo float8[], hi float8[]) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], float8[], float8[])
    IS 'the min-max key, with bounds for each coordinate';

CREATE FUNCTION borel_reduce(v float8[], lo float8, hi float8) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], float8, float8)
    IS 'the min-max key, with the same bounds for all coordinates';

CREATE FUNCTION borel_reduce(v float8[], lo text, hi text) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bounded' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(float8[], text, text)
    IS 'the min-max key, with bounds as untyped literals';

CREATE FUNCTION borel_reduce(v bitvec) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_bits' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_reduce(bitvec) IS 'the bits as the binary digits of one number';

CREATE FUNCTION borel_reduce(v text) RETURNS float8
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN CASE WHEN pg_catalog.strpos(v, '{') OPERATOR(pg_catalog.>) 0
                THEN @extschema@.borel_reduce(v::pg_catalog.float8[])
                ELSE @extschema@.borel_reduce(v::@extschema@.bitvec) END;
COMMENT ON FUNCTION borel_reduce(text) IS 'the key of an array or a bitvec, as an untyped literal';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo float8[], hi float8[],
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, float8[], float8[], integer)
    IS 'a key for each group of coordinates, with bounds for each coordinate';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo float8, hi float8,
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, float8, float8, integer)
    IS 'a key for each group of coordinates, with the same bounds for all coordinates';

CREATE FUNCTION borel_reduce_groups(v float8[], group_size integer, lo text, hi text,
        base integer DEFAULT 3) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 200;
COMMENT ON FUNCTION borel_reduce_groups(float8[], integer, text, text, integer)
    IS 'a key for each group of coordinates, with bounds as untyped literals';

CREATE FUNCTION borel_expand(key float8, lo float8[], hi float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION borel_expand(float8, float8[], float8[])
    IS 'the centre of a min-max key''s box';

CREATE FUNCTION borel_encode(v float8[]) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_encode(float8[]) IS 'the lossless, sortable interleaving';

CREATE FUNCTION borel_decode(code bytea) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_decode(bytea) IS 'the inverse of borel_encode';
-- Fitted Borel reductions.

CREATE TYPE @extschema@.borel_map;

CREATE FUNCTION borel_map_in(cstring) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_in(cstring) IS 'text input';

CREATE FUNCTION borel_map_out(borel_map) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_out(borel_map) IS 'text output';

CREATE FUNCTION borel_map_recv(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_recv(internal) IS 'binary input';

CREATE FUNCTION borel_map_send(borel_map) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_send(borel_map) IS 'binary output';

CREATE TYPE @extschema@.borel_map (
    INPUT = borel_map_in, OUTPUT = borel_map_out, RECEIVE = borel_map_recv, SEND = borel_map_send,
    ALIGNMENT = double, STORAGE = external
);
COMMENT ON TYPE borel_map IS 'a fitted reduction of vectors to one number';

CREATE FUNCTION borel_map_info(map borel_map, OUT kind text, OUT dimensions integer,
        OUT cells integer, OUT classes integer, OUT l2_cells integer, OUT map_cells integer,
        OUT bytes integer, OUT format integer)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_map_info(borel_map) IS 'what a map holds';

CREATE FUNCTION borel_reduce(v float8[], map borel_map) RETURNS float8
    AS 'MODULE_PATHNAME', 'borel_reduce_mapped' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 500;
COMMENT ON FUNCTION borel_reduce(float8[], borel_map) IS 'the fitted key';

CREATE FUNCTION borel_transform(v float8[], map borel_map) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION borel_transform(float8[], borel_map)
    IS 'a vector in the space where the map keeps neighbours together';

CREATE FUNCTION borel_fit_step(internal, float8[]) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_step(internal, float8[]) IS 'aggregate transition';

CREATE FUNCTION borel_fit_step(internal, float8[], anyelement) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_step(internal, float8[], anyelement) IS 'aggregate transition';

CREATE FUNCTION borel_fit_final(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_final(internal) IS 'aggregate result';

CREATE FUNCTION borel_fit_quantiles_final(internal) RETURNS borel_map
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION borel_fit_quantiles_final(internal) IS 'aggregate result';

CREATE AGGREGATE @extschema@.borel_fit(v float8[]) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit(float8[]) IS 'a map that keeps neighbours together';

CREATE AGGREGATE @extschema@.borel_fit(v float8[], label anyelement) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit(float8[], anyelement)
    IS 'a map that keeps neighbours together and classes apart';

CREATE AGGREGATE @extschema@.borel_fit_quantiles(v float8[]) (
    SFUNC = @extschema@.borel_fit_step, STYPE = internal, SSPACE = 1000000,
    FINALFUNC = @extschema@.borel_fit_quantiles_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE borel_fit_quantiles(float8[])
    IS 'a monotone map that scales each coordinate by rank';
-- Search by Borel key.

-- The planner takes a join on one range for a ninth of the table, which is more than all the
-- ranges of a query hold together. Counting each range would bring on JIT and parallel workers.
CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo float8[], hi float8[],
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], float8[], float8[], integer)
    IS 'key ranges that cover a box, with bounds for each coordinate';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo float8, hi float8,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], float8, float8, integer)
    IS 'key ranges that cover a box, with the same bounds for all coordinates';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], lo text, hi text,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_bounded'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], text, text, integer)
    IS 'key ranges that cover a box, with bounds as untyped literals';

CREATE FUNCTION borel_ranges(box_lo text, box_hi text, lo text, hi text,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1
    BEGIN ATOMIC
        SELECT * FROM @extschema@.borel_ranges(box_lo::pg_catalog.float8[],
                                               box_hi::pg_catalog.float8[], lo, hi, max_ranges);
    END;
COMMENT ON FUNCTION borel_ranges(text, text, text, text, integer)
    IS 'key ranges that cover a box, with corners and bounds as untyped literals';

CREATE FUNCTION borel_ranges(box_lo float8[], box_hi float8[], map borel_map,
        max_ranges integer DEFAULT 64) RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_ranked'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(float8[], float8[], borel_map, integer)
    IS 'key ranges that cover a box, under a map of quantiles';

CREATE FUNCTION borel_ranges(map borel_map, query float8[], cells integer DEFAULT 8,
        metric text DEFAULT 'l2') RETURNS TABLE (key_lo float8, key_hi float8)
    AS 'MODULE_PATHNAME', 'borel_ranges_near'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000 ROWS 1;
COMMENT ON FUNCTION borel_ranges(borel_map, float8[], integer, text)
    IS 'the key ranges where a query''s neighbours lie';

-- On a large table its query is overestimated, and compiling it takes longer than running it.
CREATE FUNCTION borel_neighbors(tbl regclass, id name, key name, features name, map borel_map,
        query float8[], k integer DEFAULT 10, cells integer DEFAULT 0, metric text DEFAULT 'l2')
    RETURNS TABLE (id text, distance float8)
    AS 'MODULE_PATHNAME'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 10000 ROWS 10 SET jit = off;
COMMENT ON FUNCTION borel_neighbors(regclass, name, name, name, borel_map, float8[], integer, integer, text)
    IS 'nearest rows, through a B-tree on their keys';

CREATE FUNCTION borel_classify(train regclass, key name, label name, query_key float8,
        k integer DEFAULT 5) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000;
COMMENT ON FUNCTION borel_classify(regclass, name, name, float8, integer)
    IS 'the vote of the k nearest keys';
