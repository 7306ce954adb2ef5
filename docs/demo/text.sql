\timing on

-- 1. TEXT SEARCH. WordNet's foods and drinks, with each definition's embedding in a vector(384) column of pgvector.
CREATE EXTENSION knn_borel_vector CASCADE;
CREATE INDEX foods_kann ON foods USING kann (embedding vector_cosine_ops);

-- The three nearest in meaning to each question, by pgvector's own operator.
PREPARE answers AS SELECT question, name, left(definition, 60) AS definition, round(distance::numeric, 2) AS distance
FROM questions q, LATERAL (SELECT *, embedding <=> q.embedding AS distance FROM foods ORDER BY distance LIMIT 3) nearest;
EXECUTE answers;
EXPLAIN (COSTS OFF) EXECUTE answers;

