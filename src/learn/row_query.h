/* A query given as a row, whose columns are matched to a model's by name. */
#ifndef KB_LEARN_ROW_QUERY_H
#define KB_LEARN_ROW_QUERY_H

#include "learn/training_reader.h"

typedef struct KnnRowQuery KnnRowQuery;

/* Lives in the current memory context. */
extern KnnRowQuery *knn_row_query_new(List *features, Oid vector_type);

/* The row's features as a vector. False if one of them is NULL. */
extern bool knn_row_vector(KnnRowQuery *query, Datum row, Datum *vector);

#endif
