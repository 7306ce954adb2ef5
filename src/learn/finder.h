/* Finds a source's nearest rows, query after query, for the length of one statement. */
#ifndef KB_LEARN_FINDER_H
#define KB_LEARN_FINDER_H

#include "learn/source.h"

typedef struct KnnFinder KnnFinder;

typedef struct KnnNeighbors
{
	KbNeighbor *voters; /* sorted; the caller may change them, until the next search */
	int count;
	text **ids; /* by a voter's `row`, if the source has an id, which must then be text */
} KnnNeighbors;

/*
 * What a function keeps between calls: NULL unless the last call was for the same table, in this
 * statement and under this role.
 */
extern void *knn_kept_state(FunctionCallInfo fcinfo, Oid table);

/* Forgets it, and switches to an empty context for the new state, which it returns zeroed. */
extern void *knn_keep_state(FunctionCallInfo fcinfo, Oid table, size_t size);

/* Lives in the current memory context. */
extern KnnFinder *knn_finder_new(const KnnSource *source, KbMetric metric);

/* The k nearest rows, and those tied with the last. */
extern KnnNeighbors knn_find(KnnFinder *finder, KnnPoint query, Datum vector, int k);

#endif
