/* A flat index of rows in memory: the tiles of batch.h, which every query scans. */
#ifndef KB_CORE_SEARCH_FLAT_H
#define KB_CORE_SEARCH_FLAT_H

#include "core/math/rowset.h"
#include "core/search/batch.h"

/* The most queries that are worth searching for together. */
#define KB_FLAT_QUERIES 256

typedef struct KbFlat KbFlat;

/* For one or more rows of `bytes` bytes, under any metric but KB_INNER. NULL if one is too large.
 */
extern KbFlat *kb_flat_new(const KbAllocator *allocator, KbMetric metric, const KbRow *rows,
						   int count, int bytes);

/* Searches for up to KB_FLAT_QUERIES queries, and keeps the outcome until the next search. */
extern void kb_flat_search(KbFlat *flat, const void *const *queries, int count, int k);

/*
 * If the last search covered this query and k, points to some rows that include its k nearest and
 * all that tie with them, and returns their number. Otherwise returns -1.
 */
extern int kb_flat_candidates(KbFlat *flat, const void *query, int k, const uint32_t **rows);

#endif
