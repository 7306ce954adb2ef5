/*
 * Scanning a tile for many queries. Under the Euclidean metrics and the inner product this is a
 * matrix product in bytes: each query's residual from the tile's centroid is rounded, and the
 * errors of both roundings give certain bounds by the triangle and Cauchy-Schwarz inequalities.
 */
#include "core/search/batch.h"

#include <float.h>

#include "core/simd/blocks.h"

/* An approximate search trusts a rounding error to this many standard deviations. */
#define ERROR_DEVIATIONS 3.0

/* Bit vectors are filtered this many at a time, so that the limit falls on the way. */
#define FIRST_BIT_ROWS 64
#define BIT_ROWS 1024

/* Under L1, this many queries share the work of expanding a block to floats. */
#define L1_QUERIES 64

/* A query in the units in which it meets one tile. */
typedef struct Prepared
{
	KbBatchQuery *query;
	double unit;   /* of its distances, or of its inner products */
	double ratio;  /* the tile's unit over the query's */
	double square; /* the squared length of the rounded query */
	double error;  /* what its rounding adds to the error of a bound */
	double shift;  /* inner product: the distance to the centroid, and that one's rounding error */
	double shift_error;
} Prepared;

typedef struct Scan
{
	KbBatch *batch;
	KbTileScan request;
	double rounding;  /* the relative error of the true distance */
	double underflow; /* and its absolute error */
	double drift;
	double isotropy; /* the share of an error's length that may lie along one direction */
	float *narrow;   /* padded with zeros */
	double centroid_length;
} Scan;

static double
rounding_of(const KbBatch *batch)
{
	return (batch->single ? 0x1.1p-23 : 4e-16) * (batch->length + 8);
}

double
kb_batch_reach(const KbBatch *batch, const KbBatchQuery *query)
{
	if (batch->metric == KB_INNER ? query->limit == -INFINITY : query->limit < 0)
		return -1;
	if (batch->metric == KB_INNER || kb_metric_on_bits(batch->metric))
		return INFINITY;
	if (batch->metric == KB_COSINE)
		return sqrt(2 * (query->limit + rounding_of(batch)));
	return query->limit * (1 + 1e-11 + rounding_of(batch)) + (batch->single ? 0x1p-66 : 0);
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

/* Takes a row with bounds on its distance. */
static inline void
consider(const Scan *scan, KbBatchQuery *query, int row, KbBounds bounds)
{
	const KbTileScan *request = &scan->request;
	const uint64_t ref = request->tile->refs[row];

	if (!(bounds.high - bounds.low < INFINITY))
		bounds = (KbBounds){-INFINITY, INFINITY};
	if (bounds.low > query->limit || ref < query->first_ref ||
		(request->is_visible != NULL && !request->is_visible(request->argument, row)))
		return;
	/* Only true distances can show that k rows equal the query, which ends its search. */
	if (bounds.low == 0 && query->upper.k > 0 && query->upper.count == query->upper.k &&
		bounds.high > 0)
		scan->batch->resolve(
			scan->batch, &(KbBatchCandidate){ref, (uint32_t) (query - scan->batch->queries)}, 1);
	else
		kb_batch_add(scan->batch, query, ref, bounds.low);
	if (query->upper.k > 0 && !request->repeats && bounds.high < kb_topk_threshold(&query->upper) &&
		kb_topk_push(&query->upper, bounds.high, request->cell))
		kb_batch_lower_limit(scan->batch, query, kb_topk_threshold(&query->upper));
}

/* The first row of the first block that holds a row for this query. */
static int
first_row(const KbTile *tile, const KbBatchQuery *query)
{
	int row = 0;

	while (row + KB_BLOCK_POINTS < tile->count &&
		   tile->refs[row + KB_BLOCK_POINTS] < query->first_ref)
		row += KB_BLOCK_POINTS;
	return row;
}

static void
scan_bits(const Scan *scan, KbBatchQuery *query)
{
	const KbTile *tile = scan->request.tile;
	const bool jaccard = tile->metric == KB_JACCARD;
	const uint32_t ones =
		jaccard ? kb_kernels->ones((const uint8_t *) query->bits, 4 * tile->words) : 0;
	KbBitFilter filter = {query->bits, tile->words, jaccard};
	KbHit hits[BIT_ROWS];

	for (int row = first_row(tile, query), rows; row < tile->count && query->limit >= 0;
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
			consider(scan, query, (int) hit->row, (KbBounds){distance, distance});
		}
	}
}

/* Leaves the query's residual in `out`. False if no row of the tile is within its limit. */
static bool
narrow_residual(const Scan *scan, Prepared *p, float *out)
{
	const KbTile *tile = scan->request.tile;
	const double *point = p->query->point, reach = kb_batch_reach(scan->batch, p->query);

	if (reach < 0)
		return false;
	p->unit = tile->unit;
	p->square = kb_kernels->narrow(point, tile->centroid, 1 / p->unit, tile->length, out);
	if (!(p->square < KB_FLOAT_REACH * KB_FLOAT_REACH))
	{
		p->unit = kb_unit_of(kb_kernels->widest_gap(point, tile->centroid, tile->length));
		p->square = kb_kernels->narrow(point, tile->centroid, 1 / p->unit, tile->length, out);
	}
	p->ratio = tile->unit / p->unit;
	return !(sqrt(p->square) * (1 - 1e-6) * p->unit - tile->radius > reach);
}

/* The same for the whole query, under the inner product. */
static bool
narrow_whole(const Scan *scan, Prepared *p, float *out)
{
	const KbTile *tile = scan->request.tile;
	const double *point = p->query->point;
	const double unit = kb_unit_of(kb_kernels->widest_gap(point, kb_zeros, tile->length));
	double length;

	p->square = kb_kernels->narrow(point, kb_zeros, 1 / unit, tile->length, out);
	length = sqrt(p->square) * (1 + 1e-6) * unit;
	p->unit = unit * tile->unit;
	p->shift = kb_float_distance(KB_INNER, point, tile->centroid, tile->length);
	p->shift_error = length * scan->rounding * (scan->centroid_length + tile->radius) + 0x1p-1000 +
					 scan->underflow * scan->underflow;
	if (p->square == 0)
		p->unit = p->shift_error = 0;
	if (!isfinite(p->shift))
		p->shift = NAN;
	return !(p->shift - p->shift_error - length * tile->radius > p->query->limit);
}

/* Rounds a query into the next place of the group, unless the tile is out of its reach. */
static void
join_group(const Scan *scan, KbCodeFilter *f, Prepared *group, KbBatchQuery *query)
{
	const KbTile *tile = scan->request.tile;
	const bool inner = tile->metric == KB_INNER;
	const int at = f->count;
	Prepared *p = &group[at];
	KbRounded rounded;

	p->query = query;
	if (!(inner ? narrow_whole : narrow_residual)(scan, p, scan->narrow))
		return;
	rounded = kb_kernels->round_query(scan->narrow, tile->length,
									  (uint32_t *) f->levels + (size_t) at * f->words);
	p->error = rounded.error * rounded.step * 1.001 + 4e-7 * sqrt(p->square) + 1e-15;
	f->sum[at] = rounded.sum;
	if (inner)
	{
		/* |q.r - q'.r'| <= |q - q'| |r| + |q'| |r - r'| */
		const double length = sqrt(p->square) * (1 + 1e-6) + p->error;

		f->scale[at] = rounded.step;
		f->square[at] = 0;
		f->spread[at] = (float) (length * 1.001);
		p->error = (p->error + scan->drift * length) * (tile->radius / tile->unit);
	}
	else
	{
		f->scale[at] = (float) (2 * rounded.step * p->ratio);
		f->square[at] = (float) (p->ratio * p->ratio);
		p->square = (double) rounded.square * rounded.step * rounded.step;
	}
	f->count++;
}

/* Makes the filter keep the rows that may be within the query's limit. */
static inline void
set_limit(const Scan *scan, KbCodeFilter *f, int at, const Prepared *p)
{
	double limit;

	if (scan->batch->metric == KB_INNER)
		limit = (p->query->limit - p->shift + p->shift_error) / p->unit + p->error;
	else
	{
		double reach = kb_batch_reach(scan->batch, p->query) / p->unit;
		/* The share of the errors that code_bounds will allow for, at most. */
		double share =
			scan->isotropy + (scan->request.tile->widest_error * p->ratio + p->error) / reach;

		share = share < 1 ? share : 1;
		reach += p->error * share;
		f->spread[at] = (float) (2.001 * p->ratio * share * (reach < 1e15 ? reach : 1e15));
		limit = reach * reach * (1 + 1e-6) - p->square * (1 - scan->drift);
		limit = p->query->limit < 0 ? -FLT_MAX : limit;
	}
	f->limit[at] = limit < 1e30 ? (float) (limit + 1e-6 * fabs(limit)) : INFINITY;
}

/* From bounds on the distance between points, in the query's unit, to the true distance's. */
static inline KbBounds
true_bounds(const Scan *scan, const Prepared *p, double low, double high)
{
	low = low > 0 ? low * p->unit : 0;
	high *= p->unit;
	if (scan->batch->metric == KB_COSINE)
	{
		low = low * low / 2 - scan->rounding;
		high = high * high / 2 + scan->rounding;
	}
	else
	{
		low = low * (1 - scan->rounding) - scan->underflow;
		high = high * (1 + scan->rounding) + scan->underflow;
	}
	return (KbBounds){low > 0 ? low : 0, high};
}

static inline KbBounds
code_bounds(const Scan *scan, const KbCodeFilter *f, int at, const Prepared *p, int row)
{
	const KbTile *tile = scan->request.tile;
	const double cross = f->cross[at][row % KB_BLOCK_POINTS];
	double error = kb_tile_trailer(tile, row, KB_CODE_ERROR), square, low, high;

	if (tile->metric == KB_INNER)
	{
		error =
			(f->spread[at] * error + p->error) * fmin(scan->isotropy, 1) * p->unit + p->shift_error;
		return (KbBounds){p->shift - cross * p->unit - error, p->shift - cross * p->unit + error};
	}
	square = p->square * (1 - scan->drift) +
			 f->square[at] * (kb_tile_trailer(tile, row, KB_CODE_BASE) + error * error);
	low = square > cross ? sqrt(square - cross) : 0;
	high = square - cross + 3 * scan->drift * fabs(square);
	high = high > 0 ? sqrt(high) : 0;
	error = error * p->ratio + p->error;
	/* An isotropic error adds its square, and has only a little of its length along the gap. */
	if (error < low * (1 - scan->isotropy))
		error *= scan->isotropy + error / low;
	return true_bounds(scan, p, low - error, high + error);
}

/* Scans the tile for a group. Meanwhile the points of the queries from `next` on stream in, one a
 * block. */
static void
scan_group(const Scan *scan, KbCodeFilter *f, const Prepared *group, int next)
{
	const KbTileScan *request = &scan->request;
	const KbTile *tile = request->tile;
	const int end =
		next + KB_GROUP_QUERIES < request->count ? next + KB_GROUP_QUERIES : request->count;

	scan->batch->allocator->check_interrupts();
	for (int at = 0; at < KB_GROUP_QUERIES; at++)
		set_limit(scan, f, at, &group[at < f->count ? at : 0]);
	for (int i = end; i < end + KB_GROUP_QUERIES && i < request->count; i++)
		__builtin_prefetch(&scan->batch->queries[request->queries[i]]);
	for (int first = first_row(tile, group->query); first < tile->count; first += KB_BLOCK_POINTS)
	{
		const int left = tile->count - first;
		const uint32_t rows = left < KB_BLOCK_POINTS ? (1U << left) - 1 : UINT32_MAX;

		f->ahead = next < end ? (const char *) scan->batch->queries[request->queries[next++]].point
							  : (const char *) f->levels;
		if (!kb_kernels->filter_codes(f, kb_tile_block(tile, first)))
			continue;
		for (int at = 0; at < f->count; at++)
		{
			const double before = group[at].query->limit;

			for (uint32_t rest = f->passed[at] & rows; rest != 0; rest &= rest - 1)
			{
				const int row = first + __builtin_ctz(rest);

				consider(scan, group[at].query, row, code_bounds(scan, f, at, &group[at], row));
			}
			if (group[at].query->limit != before)
				set_limit(scan, f, at, &group[at]);
		}
	}
	f->count = 0;
}

static void
scan_codes(const Scan *scan, uint32_t *levels)
{
	const KbTileScan *request = &scan->request;
	KbCodeFilter filter = {levels, request->tile->words};
	Prepared group[KB_GROUP_QUERIES];

	for (int i = 0; i < request->count; i++)
	{
		join_group(scan, &filter, group, &scan->batch->queries[request->queries[i]]);
		if (filter.count == KB_GROUP_QUERIES || (filter.count > 0 && i + 1 == request->count))
			scan_group(scan, &filter, group, i + 1);
	}
}

/* Scores one query against the block from row `first`, which `expanded` holds in floats. */
static void
scan_l1_block(const Scan *scan, const Prepared *p, const float *residual, const float *expanded,
			  int first)
{
	const KbTile *tile = scan->request.tile;
	const double margin = 1 + 1.2e-7 * (tile->length + 8);
	const double limit =
		kb_batch_reach(scan->batch, p->query) / p->unit + p->error + tile->widest_error;
	const int left = tile->count - first;
	float scores[KB_BLOCK_POINTS];
	uint32_t rest = left < KB_BLOCK_POINTS ? (1U << left) - 1 : UINT32_MAX;

	/* A query too far off for the tile's unit tells none of its rows apart. */
	if (p->ratio == 1)
		rest &= kb_kernels->score_blocks[KB_POINTS_L1](
			residual, expanded, tile->length, KB_BLOCK_POINTS,
			limit < 1e30 ? (float) (limit * margin) : INFINITY, scores);
	for (; rest != 0; rest &= rest - 1)
	{
		const int row = first + __builtin_ctz(rest);
		const double score = p->ratio == 1 ? scores[row - first] : NAN;
		const double error = kb_tile_trailer(tile, row, KB_CODE_ERROR) + p->error;

		consider(scan, p->query, row,
				 true_bounds(scan, p, score / margin - error, score * margin + error));
	}
}

/* L1 is no matrix product, so codes are expanded to floats. */
static void
scan_l1(const Scan *scan, float *expanded)
{
	const KbTileScan *request = &scan->request;
	const size_t dims = request->tile->length;
	float *residuals = expanded + dims * KB_BLOCK_POINTS;
	Prepared group[L1_QUERIES];

	for (int i = 0, count = 0; i < request->count; count = 0)
	{
		for (; i < request->count && count < L1_QUERIES; i++)
		{
			Prepared *p = &group[count];

			p->query = &scan->batch->queries[request->queries[i]];
			count += narrow_residual(scan, p, residuals + count * dims);
			p->error = 2e-7 * sqrt(p->square * (double) dims) + 1e-15;
		}
		for (int first = count > 0 ? first_row(request->tile, group->query) : INT32_MAX;
			 first < request->tile->count; first += KB_BLOCK_POINTS)
		{
			scan->batch->allocator->check_interrupts();
			kb_tile_expand(request->tile, first, expanded);
			for (int at = 0; at < count; at++)
				scan_l1_block(scan, &group[at], residuals + at * dims, expanded, first);
		}
	}
}

void
kb_batch_scan(KbBatch *batch, const KbTileScan *request)
{
	const KbTile *tile = request->tile;
	const size_t padded = kb_padded(tile->length);
	Scan scan = {.batch = batch,
				 .request = *request,
				 .rounding = rounding_of(batch),
				 .underflow = batch->single ? 0x1p-66 : 0,
				 .drift = kb_tile_drift(tile->length),
				 .isotropy = batch->approximate ? ERROR_DEVIATIONS / sqrt(tile->length) : 1};
	char *memory;

	if (kb_metric_on_bits(tile->metric))
	{
		for (int i = 0; i < request->count; i++)
		{
			batch->allocator->check_interrupts();
			scan_bits(&scan, &batch->queries[request->queries[i]]);
		}
		return;
	}
	memory = batch->allocator->alloc(
		sizeof(float) * padded * (tile->metric == KB_L1 ? KB_BLOCK_POINTS + L1_QUERIES : 4) + 64);
	scan.narrow = (float *) (memory + -(uintptr_t) memory % 64);
	if (tile->metric == KB_INNER)
		scan.centroid_length = kb_float_distance(KB_L2, tile->centroid, kb_zeros, tile->length);
	if (tile->metric == KB_L1)
		scan_l1(&scan, scan.narrow);
	else
		scan_codes(&scan, (uint32_t *) scan.narrow + padded);
	batch->allocator->release(memory);
}
