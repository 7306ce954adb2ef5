/*
 * Exact nearest neighbours in memory, by filter and rerank. A k-d tree over the rows' projections
 * bounds the distance to each row that it visits. The k least upper bounds set the radius, and the
 * few rows whose lower bound is within it get their true distance.
 *
 * Bit strings and wide points get their candidates from a flat index instead, as joins do. That
 * reads every row, so the tree is kept where it prunes: for narrow points, and for wide ones that
 * PCA makes narrow once many queries have come one at a time, as a scalar function's do. Points too
 * extreme for either are scanned.
 */
#include <string.h>

#include "core/math/topk.h"
#include "core/search/kdtree.h"
#include "core/search/projection.h"
#include "core/simd/kernels.h"
#include "core/search/nearest.h"

/* A row waits for this many visits while its code is fetched from memory. */
#define DELAY 8

/* Points up to this size are copied in the tree's order, so that neighbours share cache lines. */
#define MAX_COPIED_BYTES 128

/* A tree of wide points takes about as long to build as this many lone searches of the flat index.
 */
#define LONE_SEARCHES 32

struct KbNearest
{
	KbWalk walk; /* first, so that a visit can find the rest */
	const KbAllocator *allocator;
	KbMetric metric;
	const KbRow *rows;
	int count;
	int bytes;

	KbFlat *flat; /* or NULL */
	int lone_searches;

	KbProjection projection;
	KbKdTree *tree;  /* or NULL */
	uint32_t *order; /* the row at each place in the tree */
	uint8_t *copies; /* at most the row's; 0 for a row that has no distance to anything */

	/* The search in progress. */
	KbTopK upper_bounds;
	int k_capacity;
	double radius;
	KbNeighbor *found; /* `distance` is a lower bound, until the end */
	int found_count;
	int found_capacity;
	uint32_t waiting[DELAY];
	int visits;

	/* In place of those, where a score alone bounds the distance: the rows within the limit. */
	float *scores;
	uint32_t *places;
	int reserve;
	int reserve_capacity;
	int select_at;
};

static void
drop_beyond_radius(KbNearest *nearest)
{
	int kept = 0;

	for (int i = 0; i < nearest->found_count; i++)
	{
		nearest->found[kept] = nearest->found[i];
		kept += nearest->found[i].distance <= nearest->radius;
	}
	nearest->found_count = kept;
}

static void
grow_candidates(KbNearest *nearest)
{
	KbNeighbor *old = nearest->found;

	nearest->allocator->check_interrupts();
	drop_beyond_radius(nearest);
	if (nearest->found_count < nearest->found_capacity / 2)
		return;
	nearest->found_capacity *= 2;
	nearest->found = nearest->allocator->alloc(nearest->found_capacity * sizeof *old);
	memcpy(nearest->found, old, nearest->found_count * sizeof *old);
	nearest->allocator->release(old);
}

/* Takes a row whose distance lies between `least` and `most`. */
static inline void
consider(KbNearest *nearest, uint32_t row, double least, double most, int copies)
{
	if (!(least <= nearest->radius))
		return;
	if (nearest->found_count == nearest->found_capacity)
		grow_candidates(nearest);
	nearest->found[nearest->found_count++] = (KbNeighbor){.distance = least, .row = row};
	for (; copies > 0 && most < nearest->radius; copies--)
	{
		kb_topk_push(&nearest->upper_bounds, most, 0);
		nearest->radius = kb_topk_threshold(&nearest->upper_bounds);
	}
}

static void
visit_row(KbNearest *nearest, uint32_t row, float score)
{
	double bounds[2];

	kb_distance_bounds(&nearest->projection, row, score, bounds);
	consider(nearest, row, bounds[0], bounds[1], nearest->copies[row]);
	nearest->walk.limit = kb_score_limit(&nearest->projection, nearest->radius);
}

static void
prefetch_and_visit(KbNearest *nearest, uint32_t row)
{
	const char *code = nearest->projection.codes + row * nearest->projection.code_size;
	uint32_t *place = &nearest->waiting[nearest->visits % DELAY];

	for (size_t at = 0; at < nearest->projection.code_size; at += 64)
		__builtin_prefetch(code + at);
	if (nearest->visits++ >= DELAY)
		visit_row(nearest, *place, 0);
	*place = row;
}

static void
visit_rows(KbWalk *walk, uint32_t first, uint32_t within, const float *scores)
{
	KbNearest *nearest = (KbNearest *) walk;

	for (; within != 0; within &= within - 1)
	{
		const int i = __builtin_ctz(within);

		if (scores[i] > walk->limit)
			continue;
		if (nearest->projection.codes != NULL)
			prefetch_and_visit(nearest, nearest->order[first + i]);
		else
			visit_row(nearest, nearest->order[first + i], scores[i]);
	}
}

/* Lowers the limit to a little over the k-th least score, and drops the rows beyond it. */
static inline __attribute__((always_inline)) void
select_reserve(KbNearest *nearest)
{
	const int k = nearest->upper_bounds.k, count = nearest->reserve;
	float *restrict scores = nearest->scores, high = nearest->walk.limit;
	uint32_t *restrict places = nearest->places;
	double bounds[2];
	int kept = 0;

	if (high == INFINITY)
		for (int n = 0; n < count; n++)
			high = n == 0 || scores[n] > high ? scores[n] : high;
	kb_distance_bounds(&nearest->projection, 0, kb_select_cut(scores, count, k, 0, high), bounds);
	high = nearest->walk.limit =
		fminf(nearest->walk.limit, kb_score_limit(&nearest->projection, bounds[1]));
	for (int n = 0; n < count; n++)
	{
		const float score = scores[n];

		scores[kept] = score;
		places[kept] = places[n];
		kept += score <= high;
	}
	nearest->reserve = kept;
	nearest->select_at = 2 * kept;
}

KB_VARIANTS(select_reserve, KbNearest *);

/* Makes the capacity of the reserve, and of the candidates, at least `count`. */
static void
grow_reserve(KbNearest *nearest, int count)
{
	const KbAllocator *allocator = nearest->allocator;
	float *old = nearest->scores;
	const uint32_t *old_places = nearest->places;

	nearest->reserve_capacity = 2 * count;
	nearest->found_capacity = 2 * count;
	nearest->scores = allocator->alloc(sizeof(float) * 4 * count);
	nearest->places = (uint32_t *) nearest->scores + nearest->reserve_capacity;
	if (old != NULL)
	{
		memcpy(nearest->scores, old, nearest->reserve * sizeof *old);
		memcpy(nearest->places, old_places, nearest->reserve * sizeof(uint32_t));
		allocator->release(old);
	}
	allocator->release(nearest->found);
	nearest->found = allocator->alloc(nearest->found_capacity * sizeof(KbNeighbor));
}

static void
reserve_rows(KbWalk *walk, uint32_t first, uint32_t within, const float *scores)
{
	KbNearest *nearest = (KbNearest *) walk;
	int count = nearest->reserve;

	if (count + KB_BLOCK_POINTS > nearest->reserve_capacity)
		grow_reserve(nearest, count + 8 * KB_BLOCK_POINTS);
	for (; within != 0; within &= within - 1, count++)
	{
		nearest->scores[count] = scores[__builtin_ctz(within)];
		nearest->places[count] = first + __builtin_ctz(within);
	}
	nearest->reserve = count;
	if (count >= nearest->select_at)
		select_reserve_for[kb_kernels->isa](nearest);
}

/* Leaves the candidates in `found`. */
static void
walk_tree(KbNearest *nearest)
{
	nearest->visits = nearest->reserve = 0;
	nearest->select_at = nearest->upper_bounds.k;
	kb_kdtree_walk(nearest->tree, &nearest->walk);
	for (int i = 0; i < nearest->visits && i < DELAY; i++)
		visit_row(nearest, nearest->waiting[i], 0);
	if (nearest->reserve > nearest->upper_bounds.k)
		select_reserve_for[kb_kernels->isa](nearest);
	for (int n = 0; n < nearest->reserve; n++)
	{
		nearest->found[nearest->found_count++] = (KbNeighbor){.row = nearest->places[n]};
		__builtin_prefetch(&nearest->rows[nearest->places[n]]);
		if (nearest->bytes <= MAX_COPIED_BYTES)
			__builtin_prefetch((const char *) (nearest->rows + nearest->count) +
							   (size_t) nearest->places[n] * nearest->bytes);
	}
}

/* Replaces the rows with a copy in the tree's order. */
static void
reorder_rows(KbNearest *nearest)
{
	const size_t bytes = nearest->bytes <= MAX_COPIED_BYTES ? nearest->bytes : 0;
	KbRow *rows = nearest->allocator->alloc(nearest->count * (sizeof *rows + bytes));
	char *points = (char *) (rows + nearest->count);

	for (int n = 0; n < nearest->count; n++)
		rows[n] = nearest->rows[nearest->order[n]];
	for (int n = 0; n < nearest->count && bytes > 0; n++)
		rows[n].point = memcpy(points + n * bytes, rows[n].point, bytes);
	nearest->rows = rows;
}

static void
build_tree(KbNearest *nearest)
{
	const KbAllocator *allocator = nearest->allocator;
	int dims = nearest->bytes / 8;
	float *points = kb_projection_build(allocator, &nearest->projection, nearest->metric,
										nearest->rows, nearest->count, dims);

	if (points == NULL)
		return;
	nearest->order = allocator->alloc(nearest->count * sizeof(uint32_t));
	nearest->tree =
		kb_kdtree_build(allocator, points, nearest->count, nearest->projection.projected_dims,
						nearest->metric == KB_L1, nearest->order);
	allocator->release(points);
	nearest->walk = (KbWalk){nearest->projection.projected, INFINITY, visit_rows};
	/* Under cosine, a zero vector has a score but no distance. */
	if (nearest->projection.axis_count == 0 && nearest->metric != KB_COSINE)
	{
		nearest->walk.visit = reserve_rows;
		reorder_rows(nearest);
		return;
	}
	nearest->copies = allocator->alloc(nearest->count);
	for (int n = 0; n < nearest->count; n++)
	{
		const KbRow *row = &nearest->rows[n];

		if (nearest->metric != KB_COSINE || kb_kernels->dot(row->point, row->point, dims) > 0)
			nearest->copies[n] = row->copies < UINT8_MAX ? (uint8_t) row->copies : UINT8_MAX;
	}
}

KbNearest *
kb_nearest_new(const KbAllocator *allocator, KbMetric metric, const KbRow *rows, int count,
			   int bytes)
{
	KbNearest *nearest = allocator->alloc(sizeof *nearest);

	*nearest = (KbNearest){.allocator = allocator,
						   .metric = metric,
						   .rows = rows,
						   .count = count,
						   .bytes = bytes,
						   .found_capacity = 256};
	nearest->found = allocator->alloc(nearest->found_capacity * sizeof(KbNeighbor));
	if (count > 0 && (kb_metric_on_bits(metric) || (metric != KB_L1 && bytes / 8 > KB_MAX_AXES)))
		nearest->flat = kb_flat_new(allocator, metric, rows, count, bytes);
	else if (count > 0)
		build_tree(nearest);
	return nearest;
}

size_t
kb_nearest_row_memory(int bytes)
{
	/* The point, its projection before and after the tree is built, its copy, and the tables. */
	return (size_t) bytes * (bytes <= MAX_COPIED_BYTES ? 3 : 2) + 128;
}

/* Gives the rows that are left their true distances, and keeps those that have a place. */
static int
rerank(KbNearest *nearest, const void *query, int k, KbNeighbor **voters)
{
	KbNeighbor *found = *voters = nearest->found;
	int count = 0, kept = 0;

	drop_beyond_radius(nearest);
	for (int i = 0; i < nearest->found_count; i++)
		__builtin_prefetch(nearest->rows[found[i].row].point);
	for (int i = 0; i < nearest->found_count; i++)
	{
		const KbRow *row = &nearest->rows[found[i].row];

		found[count] =
			(KbNeighbor){kb_point_distance(nearest->metric, query, row->point, nearest->bytes),
						 row->copies, row->value, found[i].row};
		count += !isnan(found[count].distance);
	}
	kb_neighbors_sort(found, count);
	for (double rows = 0;
		 kept < count && (rows < k || found[kept].distance == found[kept - 1].distance);)
		rows += found[kept++].weight;
	return kept;
}

void
kb_nearest_expect(KbNearest *nearest, const void *const *queries, int count, int k)
{
	if (nearest->flat != NULL)
		kb_flat_search(nearest->flat, queries, count, k < nearest->count ? k : nearest->count);
}

/* Leaves the flat index's candidates in `found`. False if it has none, or the tree is faster. */
static bool
search_flat(KbNearest *nearest, const void *query, int k)
{
	const uint32_t *rows;
	int count;

	k = k < nearest->count ? k : nearest->count;
	count = kb_flat_candidates(nearest->flat, query, k, &rows);
	if (count < 0 && !kb_metric_on_bits(nearest->metric) &&
		nearest->lone_searches < LONE_SEARCHES && ++nearest->lone_searches == LONE_SEARCHES)
		build_tree(nearest);
	if (count < 0 && nearest->tree == NULL)
	{
		kb_flat_search(nearest->flat, &query, 1, k);
		count = kb_flat_candidates(nearest->flat, query, k, &rows);
	}
	for (int i = 0; i < count; i++)
		consider(nearest, rows[i], 0, INFINITY, 0);
	return count >= 0;
}

int
kb_nearest_find(KbNearest *nearest, const void *query, int k, KbNeighbor **voters)
{
	nearest->allocator->check_interrupts();
	if (k > nearest->k_capacity)
	{
		nearest->k_capacity = 2 * k;
		nearest->upper_bounds.entries = nearest->allocator->alloc(sizeof(KbTopKEntry) * 2 * k);
	}
	nearest->upper_bounds = (KbTopK){nearest->upper_bounds.entries, k};
	nearest->found_count = 0;
	nearest->radius = nearest->walk.limit = INFINITY;

	if (nearest->flat != NULL && search_flat(nearest, query, k))
		return rerank(nearest, query, k, voters);
	if (nearest->tree != NULL && kb_project(&nearest->projection, query))
		walk_tree(nearest);
	else
		for (int n = 0; n < nearest->count; n++)
		{
			const KbRow *row = &nearest->rows[n];
			double distance = kb_point_distance(nearest->metric, query, row->point, nearest->bytes);

			consider(nearest, n, distance, distance, row->copies < k ? (int) row->copies : k);
		}
	return rerank(nearest, query, k, voters);
}
