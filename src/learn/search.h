/* Finds the nearest training rows, query after query, for the length of one statement. */
#ifndef KB_LEARN_SEARCH_H
#define KB_LEARN_SEARCH_H

#include "learn/training_reader.h"

/* Up to this many bytes of vectors, an exact search in memory is faster than the index. */
#define KNN_SMALL_TABLE (16 * 1024 * 1024)

typedef struct KnnSearch KnnSearch;

typedef struct KnnNeighbors
{
	KbNeighbor *voters; /* sorted; the caller may change them, until the next search */
	int count;
	KbClasses *classes;  /* NULL for regression targets */
	text *(*details)[2]; /* by a voter's `row`, if the reader has any */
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

/*
 * Lives in the current memory context. With `low_dimensional`, the rows lie so close to a space of
 * few dimensions that an exact search is fast at any size.
 */
extern KnnSearch *knn_search_new(const KnnReader *reader, KbMetric metric, bool low_dimensional);

/* The k nearest rows, and those tied with the last. */
extern KnnNeighbors knn_find(KnnSearch *search, KnnPoint query, int k);

/* As kb_nearest_expect, once the table is in memory. The queries have this length. */
extern void knn_expect(KnnSearch *search, const void *const *queries, int count, int length, int k);

/* A class as text, or without classes a number, in the current context. */
extern Datum knn_value_text(KbClasses *classes, double value);

#endif
