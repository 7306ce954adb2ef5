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
