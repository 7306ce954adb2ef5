/* What the scans of bit vectors and of real vectors share. */
#ifndef KB_CORE_SEARCH_BATCH_SCAN_H
#define KB_CORE_SEARCH_BATCH_SCAN_H

#include "core/search/batch.h"

/* The relative error of a true distance. */
static inline double
kb_batch_rounding(const KbBatch *batch)
{
	return (batch->single ? 0x1.1p-23 : 4e-16) * (batch->length + 8);
}

/* Takes a row with bounds on its distance. */
static inline void
kb_batch_consider(KbBatch *batch, const KbTileScan *request, KbBatchQuery *query, int row,
				  KbBounds bounds)
{
	const uint64_t ref = request->tile->refs[row];

	if (!(bounds.high - bounds.low < INFINITY))
		bounds = (KbBounds){-INFINITY, INFINITY};
	if (bounds.low > query->limit || ref < query->first_ref ||
		(request->is_visible != NULL && !request->is_visible(request->argument, row)))
		return;
	/* Only true distances can show that k rows equal the query, which ends its search. */
	if (bounds.low == 0 && query->upper.k > 0 && query->upper.count == query->upper.k &&
		bounds.high > 0)
		batch->resolve(batch, &(KbBatchCandidate){ref, (uint32_t) (query - batch->queries)}, 1);
	else
		kb_batch_add(batch, query, ref, bounds.low);
	if (query->upper.k > 0 && !request->repeats && bounds.high < kb_topk_threshold(&query->upper) &&
		kb_topk_push(&query->upper, bounds.high, request->cell))
		kb_batch_lower_limit(batch, query, kb_topk_threshold(&query->upper));
}

/* The first row of the first block that holds a row for this query. */
static inline int
kb_batch_first_row(const KbTile *tile, const KbBatchQuery *query)
{
	int row = 0;

	while (row + KB_BLOCK_POINTS < tile->count &&
		   tile->refs[row + KB_BLOCK_POINTS] < query->first_ref)
		row += KB_BLOCK_POINTS;
	return row;
}

extern void kb_batch_scan_codes(KbBatch *batch, const KbTileScan *request);

#endif
