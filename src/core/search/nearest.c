/*
 * Exact nearest neighbours in memory, by filter and rerank. A k-d tree over the rows' projections
 * bounds the distance to each row that it visits. The k least upper bounds set the radius, and the
 * few rows whose lower bound is within it get their true distance. Bit strings, and points too
 * extreme for floats, are scanned.
 */
#include <string.h>

#include "core/math/topk.h"
#include "core/search/kdtree.h"
#include "core/search/projection.h"
#include "core/simd/kernels.h"
#include "core/search/nearest.h"

/* A row waits for this many visits while its code is fetched from memory. */
#define DELAY 8

struct KbNearest
{
	KbWalk walk; /* first, so that a visit can find the rest */
	const KbAllocator *allocator;
	KbMetric metric;
	const KbRow *rows;
	int count;
	int bytes;

	KbProjection projection;
	KbBoxTree *tree; /* or NULL */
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
visit(KbWalk *walk, uint32_t row, float score)
{
	KbNearest *nearest = (KbNearest *) walk;
	double bounds[2];

	kb_distance_bounds(&nearest->projection, row, score, bounds);
	consider(nearest, row, bounds[0], bounds[1], nearest->copies[row]);
	walk->limit = kb_score_limit(&nearest->projection, nearest->radius);
}

static void
prefetch_and_visit(KbWalk *walk, uint32_t row, float score)
{
	KbNearest *nearest = (KbNearest *) walk;
	const char *code = nearest->projection.codes + row * nearest->projection.code_size;
	uint32_t *place = &nearest->waiting[nearest->visits % DELAY];

	for (size_t at = 0; at < nearest->projection.code_size; at += 64)
		__builtin_prefetch(code + at);
	if (nearest->visits++ >= DELAY)
		visit(walk, *place, 0);
	*place = row;
}

static void
walk_tree(KbNearest *nearest)
{
	nearest->visits = 0;
	kb_boxtree_walk(nearest->tree, &nearest->walk);
	for (int i = 0; i < nearest->visits && i < DELAY; i++)
		visit(&nearest->walk, nearest->waiting[i], 0);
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
	nearest->tree = kb_boxtree_build(allocator, points, nearest->count,
									 nearest->projection.projected_dims, nearest->metric == KB_L1);
	allocator->release(points);
	nearest->walk = (KbWalk){.query = nearest->projection.projected,
							 .visit = nearest->projection.codes ? prefetch_and_visit : visit};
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
	if (count > 0 && !kb_metric_on_bits(metric))
		build_tree(nearest);
	return nearest;
}

size_t
kb_nearest_row_memory(int bytes)
{
	/* The point, its projection before and after the tree is built, and the tables. */
	return (size_t) bytes * 2 + 96;
}

/* Gives the rows that are left their true distances, and keeps those that have a place. */
static int
rerank(KbNearest *nearest, const void *query, int k)
{
	KbNeighbor *found = nearest->found;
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

	if (nearest->tree != NULL && kb_project(&nearest->projection, query))
		walk_tree(nearest);
	else
		for (int n = 0; n < nearest->count; n++)
		{
			const KbRow *row = &nearest->rows[n];
			double distance = kb_point_distance(nearest->metric, query, row->point, nearest->bytes);

			consider(nearest, n, distance, distance, row->copies < k ? (int) row->copies : k);
		}
	*voters = nearest->found;
	return rerank(nearest, query, k);
}
