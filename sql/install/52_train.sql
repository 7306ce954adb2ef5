-- Training. src/learn/metadata.h describes a model's table.

-- The attributes are in the order that src/learn/metadata.c gives them.
CREATE TYPE @extschema@.knn_recipe AS (
    format integer,
    train text, features name[], label text, id text,
    k integer, scale text, metric text, weights text, score text,
    length integer, knots float8[], shift float8[], gain float8[], matrix float8[],
    numbers float8[], strings text[]);
COMMENT ON TYPE knn_recipe IS 'what knn_train was asked for, and what it fitted and chose';

CREATE TYPE @extschema@.knn_training AS (
    model regclass, rows bigint, dimensions integer,
    scale text, metric text, k integer, weights text, score float8);
COMMENT ON TYPE knn_training IS 'the choices of knn_train, and their score';

CREATE FUNCTION knn_train(model text, train regclass, features text DEFAULT NULL,
        label name DEFAULT NULL, id name DEFAULT NULL, k integer DEFAULT NULL,
        scale text DEFAULT 'auto', score text DEFAULT 'accuracy', metric text DEFAULT NULL,
        weights text DEFAULT NULL, exclude name[] DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_train(text, regclass, text, name, name, integer, text, text, text, text, name[])
    IS 'chooses the columns, their encoding, k and weights, and stores a model';

CREATE FUNCTION knn_train(model text, train regclass, features name[], label name,
        id name DEFAULT NULL, k integer DEFAULT NULL, scale text DEFAULT 'auto',
        score text DEFAULT 'accuracy', metric text DEFAULT NULL, weights text DEFAULT NULL,
        exclude name[] DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_train(text, regclass, name[], name, name, integer, text, text, text, text, name[])
    IS 'the same, on a list of columns';

CREATE FUNCTION knn_refresh(model regclass, train regclass DEFAULT NULL)
    RETURNS knn_training
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION knn_refresh(regclass, regclass)
    IS 'trains a model again, with the arguments that it was made with';
