/* Finds the nearest training rows, query after query, for the length of one statement. */
#ifndef KB_LEARN_SEARCH_H
#define KB_LEARN_SEARCH_H

#include "learn/training_reader.h"

typedef struct KnnSearch KnnSearch;

typedef struct KnnNeighbors
{
	KbNeighbor *voters; /* sorted; the caller may change them, until the next search */
	int count;
	KbClasses *classes; /* NULL for regression targets */
	text **ids;         /* by a voter's `row`, if the reader has an id, which must then be text */
} KnnNeighbors;

/* kann.cache_size, in kilobytes. */
extern int knn_cache_size;

/* Indexed by "is the vote weighted by distance?". */
extern const char *const knn_weights_names[];

extern void knn_define_settings(void);

/*
 * What a function keeps between calls: NULL unless the last call was for the same table, in this
 * statement and under this role.
 */
extern void *knn_kept_state(FunctionCallInfo fcinfo, Oid table);

/* Forgets it, and switches to an empty context for the new state, which it returns zeroed. */
extern void *knn_keep_state(FunctionCallInfo fcinfo, Oid table, size_t size);

/* Lives in the current memory context. */
extern KnnSearch *knn_search_new(const KnnReader *reader, KbMetric metric);

/* The k nearest rows, and those tied with the last. */
extern KnnNeighbors knn_find(KnnSearch *search, KnnPoint query, Datum vector, int k);

/*
 * result.c: weighted neighbours as the result of a SQL function. With none, NULL or no rows. The
 * label of a regression is its mean, as text.
 */
extern Datum knn_return_label(FunctionCallInfo fcinfo, KnnNeighbors weighted);
extern Datum knn_return_mean(FunctionCallInfo fcinfo, KnnNeighbors weighted);
extern Datum knn_return_probabilities(FunctionCallInfo fcinfo, KnnNeighbors weighted);
extern Datum knn_value_text(KbClasses *classes, double value);

#endif
