/* A batch's candidates, and scanning a tile of bit vectors. batch_codes.c scans real vectors. */
#include "core/search/batch_scan.h"

#include <float.h>

/* Bit vectors are filtered this many at a time, so that the limit falls on the way. */
#define FIRST_BIT_ROWS 64
#define BIT_ROWS 1024

double
kb_batch_reach(const KbBatch *batch, const KbBatchQuery *query)
{
	if (batch->metric == KB_INNER ? query->limit == -INFINITY : query->limit < 0)
		return -1;
	if (batch->metric == KB_INNER || kb_metric_on_bits(batch->metric))
		return INFINITY;
	if (batch->metric == KB_COSINE)
		return sqrt(2 * (query->limit + kb_batch_rounding(batch)));
	return query->limit * (1 + 1e-11 + kb_batch_rounding(batch)) + (batch->single ? 0x1p-66 : 0);
}

static void
drop_candidates(KbBatch *batch)
{
	int kept = 0;

	for (int i = 0; i < batch->candidate_count; i++)
	{
		const KbBatchCandidate candidate = batch->candidates[i];
		const KbTopK *upper = &batch->queries[candidate.query].upper;

		batch->candidates[kept] = candidate;
		kept += upper->k == 0 || candidate.low <= kb_topk_threshold(upper);
	}
	batch->candidate_count = kept;
}

void
kb_batch_flush(KbBatch *batch)
{
	drop_candidates(batch);
	batch->resolve(batch, batch->candidates, batch->candidate_count);
	batch->candidate_count = 0;
}

void
kb_batch_add(KbBatch *batch, const KbBatchQuery *query, uint64_t ref, double low)
{
	/* Rounded down, whatever its magnitude. */
	low = fmin(low - fabs(low) * 1e-7 - FLT_MIN, FLT_MAX);
	batch->candidates[batch->candidate_count++] = (KbBatchCandidate){
		ref, (uint32_t) (query - batch->queries), low > -FLT_MAX ? (float) low : -INFINITY};
	if (batch->candidate_count < batch->candidate_capacity)
		return;
	drop_candidates(batch);
	if (batch->candidate_count > batch->candidate_capacity / 2)
		kb_batch_flush(batch);
}

static void
scan_bits(KbBatch *batch, const KbTileScan *request, KbBatchQuery *query)
{
	const KbTile *tile = request->tile;
	const bool jaccard = tile->metric == KB_JACCARD;
	const uint32_t ones =
		jaccard ? kb_kernels->ones((const uint8_t *) query->bits, 4 * tile->words) : 0;
	KbBitFilter filter = {query->bits, tile->words, jaccard};
	KbHit hits[BIT_ROWS];

	for (int row = kb_batch_first_row(tile, query), rows; row < tile->count && query->limit >= 0;
		 row += rows)
	{
		const uint32_t *blocks = (const uint32_t *) tile->blocks;
		const double limit = fmin(query->limit, jaccard ? 1 : tile->length);
		int found;

		rows = row < FIRST_BIT_ROWS && isinf(query->limit) ? FIRST_BIT_ROWS : BIT_ROWS;
		rows = rows < tile->count - row ? rows : tile->count - row;
		/* 2h / (ones + h) <= limit, solved for the Hamming distance h. */
		filter.slope = (float) (limit / (2 - limit) * (1 + 1e-6));
		filter.base = jaccard ? filter.slope * (float) ones : (float) (int) limit;
		found = kb_kernels->filter_bits(&filter, blocks + (size_t) row * tile->row_words, row, rows,
										hits);
		for (const KbHit *hit = hits; hit < hits + found; hit++)
		{
			const size_t lane = hit->row % KB_BLOCK_ROWS;
			double distance = hit->score;

			if (jaccard)
				distance = kb_jaccard(
					(uint32_t) hit->score,
					ones + (uint32_t) tile->blocks[(hit->row - lane) * tile->row_words +
												   (size_t) tile->words * KB_BLOCK_ROWS + lane]);
			kb_batch_consider(batch, request, query, (int) hit->row,
							  (KbBounds){distance, distance});
		}
	}
}

void
kb_batch_scan(KbBatch *batch, const KbTileScan *request)
{
	if (!kb_metric_on_bits(batch->metric))
	{
		kb_batch_scan_codes(batch, request);
		return;
	}
	for (int i = 0; i < request->count; i++)
	{
		batch->allocator->check_interrupts();
		scan_bits(batch, request, &batch->queries[request->queries[i]]);
	}
}
