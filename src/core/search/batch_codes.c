/*
 * Scanning a tile of real vectors for many queries. Under the Euclidean metrics and the inner
 * product this is a matrix product in bytes: each query is rounded, whole or as a residual from the
 * tile's centroid, and the errors of both roundings give certain bounds by the triangle and
 * Cauchy-Schwarz inequalities.
 */
#include <float.h>

#include "core/search/batch_scan.h"
#include "core/simd/blocks.h"

/* An approximate search trusts a rounding error to this many standard deviations. */
#define ERROR_DEVIATIONS 3.0

/* Under L1, this many queries share the work of expanding a block to floats. */
#define L1_QUERIES 64

/* A query's first limit is selected from at most this many rows, and at least 4 k. */
#define SEED_ROWS 1024

/* A query in the units in which it meets one tile. */
typedef struct Prepared
{
	KbBatchQuery *query;
	double unit;   /* of its distances, or of its inner products */
	double ratio;  /* the tile's unit over the query's */
	double square; /* a lower bound on the part of a squared distance that no row changes */
	double slack;  /* what its upper bound has more */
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
} Scan;

/* Turns signed levels into unsigned ones, and back. */
static inline void
flip_signs(uint32_t *to, const uint32_t *from, int words)
{
	for (int w = 0; w < words; w++)
		to[w] = from[w] ^ 0x80808080U;
}

const KbRoundedPoint *
kb_round_point(const double *point, int dims, void *out)
{
	KbRoundedPoint *whole = out;
	float narrow[KB_TILE_MAX_DIMS + 16];

	whole->unit = kb_unit_of(kb_kernels->widest_gap(point, kb_zeros, dims));
	kb_kernels->narrow(point, kb_zeros, 1 / whole->unit, dims, narrow);
	memset(narrow + dims, 0, 16 * sizeof(float));
	whole->rounded = kb_kernels->round_query(narrow, dims, whole->levels);
	flip_signs(whole->levels, whole->levels, (dims + 3) / 4);
	return whole;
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

/* The product of the rounded query, in its own unit, with a loose tile's centroid, in the tile's.
 */
static double
centroid_product(const KbTile *tile, const KbRoundedPoint *whole)
{
	return -(double) whole->rounded.step * kb_kernels->code_sum(KB_SUM_PRODUCTS, tile->zero,
																(const uint8_t *) whole->levels,
																NULL, -128, 1, tile->length);
}

/* The length of a rounded query, and a bound on its distance from the true one. */
static double
rounded_length(KbRounded rounded, double *error)
{
	const double length = sqrt(rounded.square) * rounded.step;

	*error = rounded.error * rounded.step * 1.001 + 5e-7 * length + 1e-15;
	return length;
}

/* Fills the group's next place under the inner product. False if the tile is out of reach. */
static bool
prepare_product(const Scan *scan, KbCodeFilter *f, Prepared *p)
{
	const KbTile *tile = scan->request.tile;
	const KbRoundedPoint *whole = p->query->whole;
	double error, length = rounded_length(whole->rounded, &error) * (1 + 1e-6);

	/* |q.r - q'.r'| <= |q - q'| |r| + |q'| |r - r'| */
	length += error;
	f->scale[f->count] = whole->rounded.step;
	f->square[f->count] = 0;
	f->spread[f->count] = (float) (length * 1.001);
	p->error = (error + scan->drift * length) *
			   ((tile->radius + (tile->loose ? tile->offset : 0)) / tile->unit);
	p->unit = whole->unit * tile->unit;
	p->shift = tile->loose
				   ? -centroid_product(tile, whole) * p->unit
				   : kb_float_distance(KB_INNER, p->query->point, tile->centroid, tile->length);
	length *= whole->unit;
	p->shift_error = length * scan->rounding * (tile->offset + tile->radius) + 0x1p-1000 +
					 scan->underflow * scan->underflow;
	if (whole->rounded.square == 0 && whole->rounded.error == 0)
		p->unit = p->shift_error = 0;
	if (!isfinite(p->shift))
		p->shift = NAN;
	return tile->loose || !(p->shift - p->shift_error - length * tile->radius > p->query->limit);
}

/* The same for a loose tile: |q - c - r|^2 = |q|^2 - 2 q.c - 2 q.r + |c + r|^2. */
static bool
prepare_whole(const Scan *scan, KbCodeFilter *f, Prepared *p)
{
	const KbTile *tile = scan->request.tile;
	const KbRoundedPoint *whole = p->query->whole;
	double scale, length, extent;

	p->unit = whole->unit > tile->unit ? whole->unit : tile->unit;
	p->ratio = tile->unit / p->unit;
	scale = whole->unit / p->unit;
	length = rounded_length(whole->rounded, &p->error) * scale;
	extent = (tile->offset + tile->radius) / p->unit;
	p->error = p->error * scale + 1e-15;
	p->slack = 6 * scan->drift * (length * length + extent * extent);
	p->square =
		length * length - 2 * scale * p->ratio * centroid_product(tile, whole) - p->slack / 3;
	f->scale[f->count] = (float) (2 * whole->rounded.step * scale * p->ratio);
	f->square[f->count] = (float) (p->ratio * p->ratio);
	return p->query->limit >= 0;
}

/* The same for any other tile, from whose centroid the query is measured and rounded anew. */
static bool
prepare_residual(const Scan *scan, KbCodeFilter *f, Prepared *p, uint32_t *levels)
{
	KbRounded rounded;
	double length;

	if (!narrow_residual(scan, p, scan->narrow))
		return false;
	rounded = kb_kernels->round_query(scan->narrow, scan->request.tile->length, levels);
	length = rounded_length(rounded, &p->error);
	p->square = length * length * (1 - scan->drift);
	f->sum[f->count] = rounded.sum;
	f->scale[f->count] = (float) (2 * rounded.step * p->ratio);
	f->square[f->count] = (float) (p->ratio * p->ratio);
	return true;
}

static inline bool
takes_whole(const KbTile *tile)
{
	return tile->loose || tile->metric == KB_INNER;
}

/* Puts a query in the next place of the group, unless the tile is out of its reach. */
static bool
join_group(const Scan *scan, KbCodeFilter *f, Prepared *p, KbBatchQuery *query)
{
	const KbTile *tile = scan->request.tile;
	uint32_t *levels = (uint32_t *) f->levels + (size_t) f->count * f->words;

	*p = (Prepared){query};
	if (!takes_whole(tile))
		return prepare_residual(scan, f, p, levels);
	flip_signs(levels, query->whole->levels, tile->words);
	f->sum[f->count] = query->whole->rounded.sum;
	return tile->metric == KB_INNER ? prepare_product(scan, f, p) : prepare_whole(scan, f, p);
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
		limit = reach * reach * (1 + 1e-6) - p->square;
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
code_bounds(const Scan *scan, const KbCodeFilter *f, int at, const Prepared *p, int row,
			double cross)
{
	const KbTile *tile = scan->request.tile;
	double error = *kb_tile_trailers(tile, row, KB_CODE_ERROR), square, low, high;

	if (tile->metric == KB_INNER)
	{
		error =
			(f->spread[at] * error + p->error) * fmin(scan->isotropy, 1) * p->unit + p->shift_error;
		return (KbBounds){p->shift - cross * p->unit - error, p->shift - cross * p->unit + error};
	}
	square =
		p->square + f->square[at] * (*kb_tile_trailers(tile, row, KB_CODE_BASE) + error * error);
	low = square > cross ? sqrt(square - cross) : 0;
	high = square - cross + 3 * scan->drift * fabs(square) + p->slack;
	high = high > 0 ? sqrt(high) : 0;
	error = error * p->ratio + p->error;
	/* An isotropic error adds its square, and has only a little of its length along the gap. */
	if (error < low * (1 - scan->isotropy))
		error *= scan->isotropy + error / low;
	return true_bounds(scan, p, low - error, high + error);
}

/* One query of a group, with its products with the tile's first rows. */
typedef struct Seed
{
	const Scan *scan;
	const KbCodeFilter *filter;
	const Prepared *prepared;
	int at;
	const float *crosses;
	int rows; /* whole blocks */
} Seed;

/*
 * Gives a query its first limit: the greatest upper bound of the k or so rows that score least.
 * Otherwise some k ln(rows / k) rows would pass through its queue, each by a mispredicted branch.
 */
static inline __attribute__((always_inline)) void
seed_limit(const Seed *seed)
{
	const KbTileScan *request = &seed->scan->request;
	const float *crosses = seed->crosses;
	const float square = seed->filter->square[seed->at];
	const int k = seed->prepared->query->upper.k;
	float scores[SEED_ROWS], least[KB_BLOCK_POINTS], low = INFINITY, cut = -INFINITY;
	double limit = -INFINITY;
	int taken = 0;

	for (int i = 0; i < KB_BLOCK_POINTS; i++)
		least[i] = INFINITY;
	for (int first = 0; first < seed->rows; first += KB_BLOCK_POINTS)
		for (int i = 0; i < KB_BLOCK_POINTS; i++)
		{
			const float score = square * kb_tile_trailers(request->tile, first, KB_CODE_BASE)[i] -
								crosses[first + i];

			scores[first + i] = score;
			least[i] = score < least[i] ? score : least[i];
		}
	/* The least scores of the lanes, or else the first k, bracket the k-th least. */
	for (int i = 0; i < KB_BLOCK_POINTS; i++)
	{
		low = least[i] < low ? least[i] : low;
		cut = least[i] > cut ? least[i] : cut;
	}
	for (int i = 0; k > KB_BLOCK_POINTS && i < k; i++)
		cut = scores[i] > cut ? scores[i] : cut;
	cut = kb_select_cut(scores, seed->rows, k, low, cut);
	for (int first = 0; first < seed->rows; first += KB_BLOCK_POINTS)
	{
		uint32_t chosen = 0;

		for (int i = 0; i < KB_BLOCK_POINTS; i++)
			chosen |= (uint32_t) (scores[first + i] <= cut) << i;
		for (; chosen != 0; chosen &= chosen - 1)
		{
			const int row = first + __builtin_ctz(chosen);
			const double high =
				code_bounds(seed->scan, seed->filter, seed->at, seed->prepared, row, crosses[row])
					.high;

			if (!isfinite(high) ||
				(request->is_visible != NULL && !request->is_visible(request->argument, row)))
				continue;
			limit = high > limit ? high : limit;
			taken++;
		}
	}
	if (taken >= k)
		seed->prepared->query->limit = limit;
}

KB_VARIANTS(seed_limit, const Seed *);

/* Seeds the queries of a group whose first query has no limit yet. */
static void
seed_group(const Scan *scan, KbCodeFilter *f, const Prepared *group)
{
	const KbTile *tile = scan->request.tile;
	const int rows =
		tile->count < SEED_ROWS ? tile->count - tile->count % KB_BLOCK_POINTS : SEED_ROWS;
	const int k = group->query->upper.k, count = f->count;
	float crosses[KB_GROUP_QUERIES][SEED_ROWS];

	if (group->query->limit < INFINITY || k == 0 || rows / 4 < k || scan->request.repeats)
		return;
	for (int first = 0; first < rows; first += KB_BLOCK_POINTS)
	{
		kb_kernels->filter_codes(f, kb_tile_block(tile, first));
		for (int at = 0; at < count; at++)
			memcpy(crosses[at] + first, f->cross[at], sizeof f->cross[at]);
	}
	for (int at = 0; at < count; at++)
		if (group[at].query->limit == INFINITY)
			seed_limit_for[kb_kernels->isa](&(Seed){scan, f, &group[at], at, crosses[at], rows});
}

/* Has the next block's scan prefetch what a query will need. */
static inline void
prefetch_query(const KbTile *tile, KbCodeFilter *f, const KbBatchQuery *query)
{
	/* A word stands for four levels or doubles. A fifth byte covers the rounded point's header. */
	f->ahead = takes_whole(tile) ? (const char *) query->whole : (const char *) query->point;
	f->ahead_step = takes_whole(tile) ? 5 : 4 * sizeof(double);
	__builtin_prefetch(query->upper.entries);
}

/* Scans the tile for a group. Meanwhile the queries from `next` on stream in, one a block. */
static void
scan_group(const Scan *scan, KbCodeFilter *f, const Prepared *group, int next)
{
	const KbTileScan *request = &scan->request;
	const KbTile *tile = request->tile;
	const int count = f->count;
	const int end =
		next + KB_GROUP_QUERIES < request->count ? next + KB_GROUP_QUERIES : request->count;

	scan->batch->allocator->check_interrupts();
	seed_group(scan, f, group);
	for (int at = 0; at < KB_GROUP_QUERIES; at++)
		set_limit(scan, f, at, &group[at < count ? at : 0]);
	for (int i = end; i < end + KB_GROUP_QUERIES && i < request->count; i++)
	{
		__builtin_prefetch(&scan->batch->queries[request->queries[i]]);
		__builtin_prefetch(&scan->batch->queries[request->queries[i]].upper.count);
	}
	for (int first = kb_batch_first_row(tile, group->query); first < tile->count;
		 first += KB_BLOCK_POINTS)
	{
		const int left = tile->count - first;
		const uint32_t rows = left < KB_BLOCK_POINTS ? (1U << left) - 1 : UINT32_MAX;

		f->ahead_step = 0;
		if (next < end)
			prefetch_query(tile, f, &scan->batch->queries[request->queries[next++]]);
		if (!kb_kernels->filter_codes(f, kb_tile_block(tile, first)))
			continue;
		for (int at = 0; at < count; at++)
		{
			const double before = group[at].query->limit;

			for (uint32_t rest = f->passed[at] & rows; rest != 0; rest &= rest - 1)
			{
				const int row = first + __builtin_ctz(rest);

				kb_batch_consider(
					scan->batch, &scan->request, group[at].query, row,
					code_bounds(scan, f, at, &group[at], row, f->cross[at][row - first]));
			}
			if (group[at].query->limit != before)
				set_limit(scan, f, at, &group[at]);
		}
	}
}

static void
scan_codes(const Scan *scan, uint32_t *levels)
{
	const KbTileScan *request = &scan->request;
	KbCodeFilter filter = {levels, request->tile->words, .ahead = (const char *) levels};
	Prepared group[KB_GROUP_QUERIES];

	for (int i = 0, count = 0; i < request->count; i++, filter.count = count)
	{
		if (join_group(scan, &filter, &group[count], &scan->batch->queries[request->queries[i]]))
			count++;
		if (count == KB_GROUP_QUERIES || (count > 0 && i + 1 == request->count))
		{
			filter.count = count;
			scan_group(scan, &filter, group, i + 1);
			count = 0;
		}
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
		const double error = *kb_tile_trailers(tile, row, KB_CODE_ERROR) + p->error;

		kb_batch_consider(scan->batch, &scan->request, p->query, row,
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

			*p = (Prepared){&scan->batch->queries[request->queries[i]]};
			if (narrow_residual(scan, p, residuals + count * dims))
				count++;
			p->error = 2e-7 * sqrt(p->square * (double) dims) + 1e-15;
		}
		for (int first = count > 0 ? kb_batch_first_row(request->tile, group->query) : INT32_MAX;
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
kb_batch_scan_codes(KbBatch *batch, const KbTileScan *request)
{
	const KbTile *tile = request->tile;
	const size_t padded = kb_padded(tile->length);
	Scan scan = {.batch = batch,
				 .request = *request,
				 .rounding = kb_batch_rounding(batch),
				 .underflow = batch->single ? 0x1p-66 : 0,
				 .drift = kb_tile_drift(tile->length),
				 .isotropy = batch->approximate ? ERROR_DEVIATIONS / sqrt(tile->length) : 1};
	char *memory;

	memory = batch->allocator->alloc(
		sizeof(float) * padded * (tile->metric == KB_L1 ? KB_BLOCK_POINTS + L1_QUERIES : 4) + 64);
	scan.narrow = (float *) (memory + -(uintptr_t) memory % 64);
	if (tile->metric == KB_L1)
		scan_l1(&scan, scan.narrow);
	else
		scan_codes(&scan, (uint32_t *) scan.narrow + padded);
	batch->allocator->release(memory);
}
