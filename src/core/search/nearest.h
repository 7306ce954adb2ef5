/* Exact nearest neighbours among rows in memory, ties included. */
#ifndef KB_CORE_SEARCH_NEAREST_H
#define KB_CORE_SEARCH_NEAREST_H

#include "core/math/distance.h"
#include "core/math/rowset.h"
#include "core/search/flat.h"
#include "core/search/neighbor.h"

typedef struct KbNearest KbNearest;

/* The true distance between two points of `bytes` bytes. */
static inline double
kb_point_distance(KbMetric metric, const void *a, const void *b, int bytes)
{
	return kb_metric_on_bits(metric) ? kb_bit_distance(metric, a, b, bytes)
									 : kb_float_distance(metric, a, b, bytes / 8);
}

/*
 * For any metric but KB_INNER. Keeps `rows`. There is no destructor: the allocator reclaims the
 * memory as a whole.
 */
extern KbNearest *kb_nearest_new(const KbAllocator *allocator, KbMetric metric, const KbRow *rows,
								 int count, int bytes);

/* About how much memory one row takes, in a KbRowSet and a KbNearest together. */
extern size_t kb_nearest_row_memory(int bytes);

/*
 * The k nearest rows, counting copies, and every row tied with the last, nearest first. A row at a
 * NaN distance is no neighbour. The caller may change the voters, which last until the next
 * search. May take memory from the allocator, which must last as long as `nearest`.
 */
extern int kb_nearest_find(KbNearest *nearest, const void *query, int k, KbNeighbor **voters);

/* The most queries that kb_nearest_expect takes. */
#define KB_EXPECTED_QUERIES KB_FLAT_QUERIES

/*
 * Says which queries come next, with at most this k. Where it is faster they are searched for
 * together, now. No result depends on it. May take memory, as kb_nearest_find does.
 */
extern void kb_nearest_expect(KbNearest *nearest, const void *const *queries, int count, int k);

#endif
