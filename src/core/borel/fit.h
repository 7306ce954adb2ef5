/*
 * Fitting a map. Only +, -, *, / and square roots are used, in a fixed order, so one sample gives
 * the same map on every CPU.
 */
#ifndef KB_CORE_BOREL_FIT_H
#define KB_CORE_BOREL_FIT_H

#include "core/borel/map.h"
#include "core/math/rowset.h"

#define KB_MAP_MAX_CLASSES 2048

/* Collects the rows to fit to. Add each with 0 copies, so that duplicates change nothing. */
static inline KbRowSet *
kb_fit_rowset(int dims, const KbAllocator *allocator)
{
	const int limit = dims <= 128 ? 32768 : (1 << 22) / dims;

	return kb_rowset_new(allocator, dims * (int) sizeof(double), true, limit, KB_CLASSES);
}

/* The sample is not empty. */
extern KbMap *kb_fit_quantiles(const KbSample *sample, const KbAllocator *allocator);

/*
 * A small map of quantiles for an index's definition. The sample may be empty, and values that are
 * not finite are passed over. The knots are rounded, since any role can read the definition.
 */
extern KbMap *kb_fit_index_map(const KbSample *sample, const KbAllocator *allocator);

/* A map of cells, for a sample that is not empty, with at most KB_MAP_MAX_CLASSES labels. Leaves
 * working memory for the allocator to free. */
extern KbMap *kb_fit_cells(const KbSample *sample, bool labelled, const KbAllocator *allocator);

#endif
