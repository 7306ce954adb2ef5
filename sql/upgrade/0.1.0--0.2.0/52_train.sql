-- The last two attributes now hold all the fitted parts of a model, and knn_train gains "exclude".

ALTER TYPE @extschema@.knn_recipe RENAME ATTRIBUTE candidates TO numbers;
ALTER TYPE @extschema@.knn_recipe RENAME ATTRIBUTE confusion TO strings;

DROP FUNCTION @extschema@.knn_train(text, regclass, text, name, name, integer, text, text, text, text);
DROP FUNCTION @extschema@.knn_train(text, regclass, name[], name, name, integer, text, text, text, text);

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
