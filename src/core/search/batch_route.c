/* Routing a batch of queries to cells: which cells each wants, pass by pass. */
#include "core/search/batch_route.h"

#include "core/cluster/points.h"
#include "core/math/random.h"
#include "core/simd/blocks.h"

/* Queries that meet the centroids at a time. */
#define ROUTED_TOGETHER 32

/* Covers the rounding of a distance to a centroid, which is summed in floats. */
#define FLOAT_MARGIN 1.002F

/*
 * From this many dimensions, an approximate search measures centroids in bytes, whose rounding
 * errors average out. A distance below this share of the query's offset is then redone in floats.
 */
#define BYTE_DIMS 96
#define FINEST_BYTES 0.25F
#define BYTE_MARGIN 1.02F

/* A k-th distance below this share of the query's offset is too fine for floats to rank cells. */
#define FINEST_RADIUS 1e-5

/* Calibration searches one query in this many exactly, within these bounds. */
#define SAMPLE_SHARE 32
#define SAMPLE_LEAST 256
#define SAMPLE_MOST 1024

/* The first pass reads this many cells for each query, and one more for every so many rows wanted.
 */
#define FIRST_CELLS 2
#define ROWS_PER_CELL 32

/* A query that finds under k rows there reads this many times as far, before the last pass. */
#define SHORT_GROWTH 8

typedef struct Route
{
	float nearest; /* the least of its distances */
	float done;    /* the cells up to this distance have been dealt with */
	float offset;  /* its length in the frame */
	KbCurveQuery query;
} Route;

struct KbRouter
{
	KbBatch *batch;
	const KbCells *cells;
	int k;
	double missed;

	float *blocks;      /* the centroids, while they are measured */
	float *byte_blocks; /* and the same in bytes, or NULL */
	float margin;

	double unit;      /* of the floats below */
	float *radii;     /* of the cells */
	size_t stride;    /* of a query's row in: */
	float *distances; /* squared, to each centroid; under the inner product, positive stand-ins */
	Route *routes;

	size_t words;     /* of a cell's row in: */
	uint64_t *wanted; /* a bit for each query */
	int *list;
};

/* Distances are not negative, so they order as their bits do. */
static inline int32_t
bits_of(float x)
{
	int32_t bits;

	memcpy(&bits, &x, sizeof bits);
	return bits;
}

static inline float
float_of(int32_t bits)
{
	float x;

	memcpy(&x, &bits, sizeof x);
	return x;
}

/* Maps a query's products with the centroids to [1, 2], the greatest first. */
static void
rank_products(float *products, int count)
{
	float least = INFINITY, greatest = -INFINITY;

	for (int c = 0; c < count; c++)
	{
		least = fminf(least, products[c]);
		greatest = fmaxf(greatest, products[c]);
	}
	for (int c = 0; c < count; c++)
		products[c] = 1 + (greatest - products[c]) / (greatest - least + 1e-30F);
}

static int
byte_words(int dims)
{
	return (dims + 3) / 4 + KB_BYTE_TRAILER;
}

/* Fills a group of queries' rows of `distances`. `group` is scratch for their points, twice over.
 */
static void
measure_group(KbRouter *router, KbPoints queries, int first, float *group)
{
	const int dims = queries.dims, cells = router->cells->count, words = byte_words(dims);
	const int count =
		queries.count - first < ROUTED_TOGETHER ? queries.count - first : ROUTED_TOGETHER;
	const float *blocks = router->blocks;
	float *rows = router->distances + first * router->stride;
	float *bytes = group + (size_t) ROUTED_TOGETHER * dims;
	float out[ROUTED_TOGETHER][KB_BLOCK_POINTS];

	for (int q = 0; q < count && router->batch->metric == KB_INNER; q++)
	{
		const double *point = queries.item[first + q];

		kb_kernels->narrow(point, kb_zeros, kb_unit_scale(point, dims), dims, group);
		kb_block_scores(KB_POINTS_DOT, group, blocks, dims, cells, rows + q * router->stride);
		rank_products(rows + q * router->stride, cells);
	}
	if (router->batch->metric == KB_INNER)
		return;
	for (int q = 0; q < count; q++)
	{
		const float *point =
			memcpy(group + (size_t) q * dims, kb_point(&queries, first + q), sizeof(float) * dims);

		router->routes[first + q].offset = sqrtf(kb_squared_distance(point, kb_float_zeros, dims));
		if (router->byte_blocks != NULL)
			kb_kernels->to_bytes(point, kb_float_zeros, dims, false, bytes + (size_t) q * words);
	}
	for (int c = 0; c < cells; c += KB_BLOCK_POINTS)
	{
		const float *block = blocks + (size_t) c * dims;

		if (router->byte_blocks != NULL)
			kb_kernels->block_distances(KB_BYTES_L2, bytes, count,
										router->byte_blocks + (size_t) c * words, words, out[0]);
		else
			kb_kernels->block_distances(KB_POINTS_L2_FUSED, group, count, block, dims, out[0]);
		for (int q = 0; q < count; q++)
		{
			const float finest = FINEST_BYTES * router->routes[first + q].offset;
			int near = 0;

			for (int i = 0; i < KB_BLOCK_POINTS; i++)
				near += !(out[q][i] > finest * finest);
			if (near > 0 && router->byte_blocks != NULL)
				kb_kernels->block_distances(KB_POINTS_L2_FUSED, group + (size_t) q * dims, 1, block,
											dims, out[q]);
			memcpy(rows + q * router->stride + c, out[q], sizeof out[q]);
		}
	}
}

/* Finds the distance from every query to every centroid. */
static void
measure(KbRouter *router)
{
	const KbAllocator *allocator = router->batch->allocator;
	const KbCells *cells = router->cells;
	const int dims = cells->dims, count = router->batch->count;
	const bool bytes = router->missed > 0 && dims >= BYTE_DIMS && router->batch->metric != KB_INNER;
	const int words = bytes ? byte_words(dims) : 0;
	char *memory =
		allocator->alloc(sizeof(float) * (dims + words) * (router->stride + ROUTED_TOGETHER) + 64);
	float *blocks = (float *) (memory + -(uintptr_t) memory % 64);
	float *group = blocks + (dims + words) * router->stride;
	KbPoints points = {KB_DOUBLES, dims, dims * (int) sizeof(double), cells->count,
					   (const void **) cells->centroids};

	router->blocks = blocks;
	router->byte_blocks = bytes ? blocks + dims * router->stride : NULL;
	router->margin = bytes ? BYTE_MARGIN : FLOAT_MARGIN;
	kb_points_frame(allocator, &points, NULL);
	router->unit = points.frame->unit;
	router->radii = allocator->alloc(sizeof(float) * cells->count);
	for (int c = 0; c < cells->count; c++)
	{
		const float *centroid = kb_point(&points, c);

		kb_block_put(blocks, dims, c, centroid);
		if (bytes)
		{
			kb_kernels->to_bytes(centroid, kb_float_zeros, dims, true, group);
			kb_block_put(router->byte_blocks, words, c, group);
		}
		router->radii[c] = (float) fmin(cells->radii[c] / router->unit, 1e30) +
						   1e-6F * sqrtf(kb_squared_distance(centroid, kb_float_zeros, dims)) +
						   1e-18F;
	}

	points.count = count;
	points.item = allocator->alloc(sizeof(void *) * count);
	for (int q = 0; q < count; q++)
		points.item[q] = router->batch->queries[q].point;
	router->distances = allocator->alloc(sizeof(float) * router->stride * count);
	for (int first = 0; first < count; first += ROUTED_TOGETHER)
	{
		allocator->check_interrupts();
		measure_group(router, points, first, group);
	}
	for (int q = 0; q < count; q++)
	{
		const float *row = router->distances + q * router->stride;

		router->routes[q].nearest = row[kb_kernels->argmin(row, cells->count)];
		router->routes[q].done = -1;
		router->routes[q].query = (KbCurveQuery){router->batch->metric, dims, 1};
		if (router->batch->metric == KB_INNER)
			router->routes[q].query.length =
				kb_float_distance(KB_L2, points.item[q], kb_zeros, dims);
	}
	allocator->release(points.item);
	allocator->release(memory);
}

static inline __attribute__((always_inline)) int
rank_at(const KbRouter *router, int query, float distance)
{
	const float *row = router->distances + query * router->stride;
	int rank = 0;

	for (int c = 0; c < router->cells->count; c++)
		rank += row[c] <= distance;
	return rank;
}

static double
termination_score(const KbRouter *router, int query, float distance, int rank)
{
	const KbCellVisit visit = {rank, sqrtf(distance) * router->unit,
							   sqrtf(router->routes[query].nearest) * router->unit};

	return kb_termination_score(router->routes[query].query, visit,
								router->batch->queries[query].limit);
}

/* One query's part in a pass. */
typedef struct Step
{
	KbRouter *router;
	int query;
	int most;     /* cells, over all passes so far */
	double depth; /* the greatest termination score of a cell that is read */
} Step;

/* The distance up to which cells are read, by bisection. It may take in one cell too many. */
static inline __attribute__((always_inline)) float
find_cut(const Step *step, double depth, double least)
{
	const KbRouter *router = step->router;
	const float *row = router->distances + step->query * router->stride;
	const Route *route = &router->routes[step->query];
	int32_t low = bits_of(route->done < 0 ? route->nearest : route->done), high = low;
	int low_rank = 1, high_rank = router->cells->count;

	if (step->most >= high_rank && isinf(depth))
		return INFINITY;
	for (int c = 0; c < router->cells->count; c++)
		high = bits_of(row[c]) > high ? bits_of(row[c]) : high;
	while (high_rank - low_rank > 1 && high - low > 1)
	{
		const int32_t middle = low + (high - low) / 2;
		const int rank = rank_at(router, step->query, float_of(middle));
		const bool read = rank <= step->most &&
						  (rank <= least || !(termination_score(router, step->query,
																float_of(middle), rank) > depth));

		*(read ? &low : &high) = middle;
		*(read ? &low_rank : &high_rank) = rank;
	}
	return float_of(high);
}

/* Marks the cells that one query wants in this pass. */
static inline __attribute__((always_inline)) void
choose_cells(const Step *step)
{
	KbRouter *router = step->router;
	const KbRecallCurve *curve = router->cells->curve;
	const KbBatchQuery *query = &router->batch->queries[step->query];
	const float *restrict row = router->distances + step->query * router->stride;
	const float *restrict radii = router->radii;
	const int cells = router->cells->count;
	Route *route = &router->routes[step->query];
	const double reach = kb_batch_reach(router->batch, query) / router->unit;
	const float within = (float) fmin(reach, 1e30), done = route->done, margin = router->margin;
	double depth = step->depth, least = 0;
	float cut;

	if (reach < 0)
		return;
	if (isinf(query->limit) || reach < FINEST_RADIUS * route->offset)
		depth = INFINITY;
	if (curve != NULL && isfinite(depth))
	{
		depth *= kb_curve_radius_ratio(curve, route->query, router->k, query->limit);
		least = ceil(cells * kb_curve_ood_share(curve, route->query, router->k, query->limit,
												router->missed));
	}
	route->done = cut = fmaxf(find_cut(step, depth, least), done);
	for (int first = 0; first < cells && cut > done; first += 32)
	{
		uint32_t chosen = 0;

		for (int i = 0; i < (cells - first < 32 ? cells - first : 32); i++)
		{
			const float distance = row[first + i], ball = (radii[first + i] + within) * margin;

			chosen |= (uint32_t) ((distance > done) & (distance <= cut) & (distance <= ball * ball))
					  << i;
		}
		for (; chosen != 0; chosen &= chosen - 1)
			router->wanted[(first + __builtin_ctz(chosen)) * router->words + step->query / 64] |=
				UINT64_C(1) << step->query % 64;
	}
}

KB_VARIANTS(choose_cells, const Step *);

KbTileScan
kb_router_scan(KbRouter *router, int cell)
{
	const bool all = cell < 0 || router->wanted == NULL;
	KbTileScan scan = {.cell = cell, .queries = router->list};

	for (; all && scan.count < router->batch->count; scan.count++)
		router->list[scan.count] = scan.count;
	for (size_t w = 0; !all && w < router->words; w++)
		for (uint64_t rest = router->wanted[cell * router->words + w]; rest != 0; rest &= rest - 1)
			router->list[scan.count++] = (int) w * 64 + __builtin_ctzll(rest);
	return scan;
}

/* Which queries calibrate? One in each run of `every`, so that no period in the input matters. */
static bool
in_sample(int query, int every)
{
	return (uint64_t) (query % every) == kb_mix(query / every) % every;
}

/* Runs the passes for the queries that are in the sample, or for the others. */
static void
run_passes(KbRouter *router, int every, bool sample, double depth)
{
	KbBatch *batch = router->batch;
	const int first = FIRST_CELLS + batch->queries->upper.k / ROWS_PER_CELL;
	const int ranks[] = {first, SHORT_GROWTH * first, INT32_MAX};

	for (int pass = 0; pass < 3; pass++)
	{
		bool any = pass == 2;

		memset(router->wanted, 0, sizeof(uint64_t) * router->words * router->cells->count);
		for (int q = 0; q < batch->count; q++)
		{
			batch->allocator->check_interrupts();
			/* The earlier passes only serve to give a query a limit. */
			if (sample != (every > 0 && in_sample(q, every)) ||
				(pass < 2 &&
				 (batch->queries[q].limit < INFINITY || batch->queries[q].upper.k == 0)))
				continue;
			choose_cells_for[kb_kernels->isa](&(Step){router, q, ranks[pass], depth});
			any = true;
		}
		if (any)
			router->cells->pass(router->cells->argument, batch, router, !sample && pass == 2);
	}
}

/*
 * The least depth at which the sample, searched exactly, would have missed few enough of its rows,
 * with a margin of standard errors.
 */
static double
calibrate(const KbRouter *router, int every)
{
	const KbBatch *batch = router->batch;
	const int most = (batch->count / every + 1) * batch->queries->upper.k;
	KbTopK scores = {batch->allocator->alloc(sizeof(KbTopKEntry) * most), most};
	int *misses = batch->allocator->alloc(sizeof(int) * batch->count);
	double depth = INFINITY, sum = 1, squares = 1;

	for (int q = 0; q < batch->count; q++)
		for (int i = 0; in_sample(q, every) && i < batch->queries[q].upper.count; i++)
		{
			const float distance =
				router->distances[q * router->stride + batch->queries[q].upper.entries[i].item];
			const double score =
				termination_score(router, q, distance, rank_at(router, q, distance));

			batch->allocator->check_interrupts();
			kb_topk_push(&scores, score > 0 && batch->queries[q].limit != 0 ? -score : 0, q);
		}
	kb_topk_sort(&scores);
	for (int i = 0; i < scores.count && sum + 2.5 * sqrt(squares) <= router->missed * scores.count;
		 i++)
	{
		depth = -scores.entries[i].key;
		sum++;
		squares += 2 * misses[scores.entries[i].item]++ + 1;
	}
	return depth;
}

void
kb_batch_search(KbBatch *batch, const KbCells *cells, int k, double missed)
{
	const KbAllocator *allocator = batch->allocator;
	KbRouter router = {batch,
					   cells,
					   k,
					   missed,
					   .stride = kb_padded(cells->count),
					   .words = ((size_t) batch->count + 63) / 64,
					   .list = allocator->alloc(sizeof(int) * batch->count)};
	double depth = INFINITY;
	int every = 0;

	if (cells->centroids == NULL || cells->count == 0)
	{
		cells->pass(cells->argument, batch, &router, true);
		return;
	}
	router.routes = allocator->alloc(sizeof(Route) * batch->count);
	router.wanted = allocator->alloc(sizeof(uint64_t) * router.words * cells->count);
	measure(&router);
	if (missed > 0 && cells->curve != NULL)
		depth = kb_curve_depth(cells->curve, KB_TERMINATION_SCORE, k, missed, cells->count);
	else if (missed > 0 && batch->count >= 2 * SAMPLE_LEAST)
	{
		every = batch->count /
				(int) fmin(fmax((double) batch->count / SAMPLE_SHARE, SAMPLE_LEAST), SAMPLE_MOST);
		run_passes(&router, every, true, INFINITY);
		depth = calibrate(&router, every);
	}
	run_passes(&router, every, false, depth);
}
