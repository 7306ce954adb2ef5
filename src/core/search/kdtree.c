/* A k-d tree (Friedman, Bentley and Finkel, 1977) with wide nodes, in interleaved blocks. */
#include <math.h>

#include "core/search/kdtree.h"
#include "core/simd/blocks.h"
#include "core/math/random.h"

#define FAN KB_BLOCK_POINTS
#define MAX_LEVELS 7
#define SPLIT_SAMPLE 48
#define SORTED_CHILDREN 6

/* Of each leaf, in a tree too large for the cache. */
#define PREFETCHED_FLOATS 192
#define LARGE_TREE_FLOATS (1 << 19)

/*
 * Child c of node n is point, or node, n * FAN + c of the level below. Level 0 holds coordinate i
 * of child c at [i * FAN + c]; the others hold a low and a high row for each coordinate.
 */
struct KbKdTree
{
	int dims;
	int levels;
	bool large;
	int children[MAX_LEVELS];
	float *nodes[MAX_LEVELS];
	KbBlockScorer score[2]; /* of points, of boxes */
};

typedef struct Item
{
	float key;
	uint32_t point;
} Item;

typedef struct Builder
{
	const KbAllocator *allocator;
	const float *points;
	int dims;
	float *sums; /* 2 * dims */
	KbRandom random;
} Builder;

static int
widest_coordinate(Builder *builder, const Item *items, int count)
{
	int dims = builder->dims, step = count / SPLIT_SAMPLE + 1, best = 0;
	float *restrict last = builder->sums, *restrict spread = last + dims;

	for (int i = 0; i < dims; i++)
	{
		last[i] = builder->points[(size_t) items[count - 1].point * dims + i];
		spread[i] = 0;
	}
	/* Absolute gaps, so that a few outliers do not choose the split. */
	for (int n = 0; n < count; n += step)
	{
		const float *x = builder->points + (size_t) items[n].point * dims;

		for (int i = 0; i < dims; i++)
		{
			spread[i] += fabsf(x[i] - last[i]);
			last[i] = x[i];
		}
	}
	for (int i = 1; i < dims; i++)
		if (spread[i] > spread[best])
			best = i;
	return best;
}

/* Moves keys below `pivot`, or not above it, to the front, without branching on them. */
static inline int
partition(Item *items, int from, int to, float pivot, bool equal_too)
{
	for (int i = from; i < to; i++)
	{
		Item item = items[i];

		items[i] = items[from];
		items[from] = item;
		from += equal_too ? item.key <= pivot : item.key < pivot;
	}
	return from;
}

/* Puts the `left` least keys first. */
static void
select_least(Builder *builder, Item *items, int count, int left)
{
	for (int from = 0, to = count; from < left && left < to;)
	{
		float pivot = items[from + kb_random_below(&builder->random, to - from)].key;
		int middle = partition(items, from, to, pivot, false);

		if (middle >= left)
			to = middle;
		else
			from = middle > from ? middle : partition(items, from, to, pivot, true);
	}
}

static void
split(Builder *builder, Item *items, int count)
{
	int unit = FAN, coordinate, left;

	if (count <= FAN)
		return;
	builder->allocator->check_interrupts();
	coordinate = widest_coordinate(builder, items, count);
	for (int n = 0; n < count; n++)
	{
		const float *x = builder->points + (size_t) items[n].point * builder->dims;

		/* Points that tie at the cut are divided by their first coordinate, not at random. */
		items[n].key = x[coordinate] + x[0] * 0x1p-10F;
	}

	/* Cut between whole nodes, so that each is one box of the k-d tree. */
	while (unit <= (count - 1) / FAN)
		unit *= FAN;
	left = ((count - 1) / unit + 1) / 2 * unit;
	select_least(builder, items, count, left);
	split(builder, items, left);
	split(builder, items + left, count - left);
}

static size_t
node_size(const KbKdTree *tree, int level)
{
	return (size_t) tree->dims * FAN * (level == 0 ? 1 : 2);
}

static int
child_count(const KbKdTree *tree, int level, int node)
{
	int rest = tree->children[level] - node * FAN;

	return rest < FAN ? rest : FAN;
}

static void
add_level(const KbAllocator *allocator, KbKdTree *tree, int children)
{
	size_t bytes = (children + FAN - 1) / FAN * node_size(tree, tree->levels) * sizeof(float);
	char *memory = allocator->alloc(bytes + 63);

	tree->children[tree->levels] = children;
	tree->nodes[tree->levels++] = (float *) (memory + (-(uintptr_t) memory & 63));
}

/* Writes the box of one node into its parent. */
static void
enclose(KbKdTree *tree, int level, int node)
{
	const float *low = tree->nodes[level] + node * node_size(tree, level);
	float *box = tree->nodes[level + 1] + node / FAN * node_size(tree, level + 1) + node % FAN;
	int count = child_count(tree, level, node), high = level == 0 ? 0 : FAN;

	for (int i = 0; i < tree->dims; i++, low += FAN + high, box += FAN + FAN)
	{
		float least = INFINITY, greatest = -INFINITY;

		for (int c = 0; c < count; c++)
		{
			least = low[c] < least ? low[c] : least;
			greatest = low[high + c] > greatest ? low[high + c] : greatest;
		}
		box[0] = least;
		box[FAN] = greatest;
	}
}

KbKdTree *
kb_kdtree_build(const KbAllocator *allocator, const float *points, int count, int dims, bool l1,
				uint32_t *order)
{
	KbKdTree *tree = allocator->alloc(sizeof *tree);
	Item *items = allocator->alloc(count * sizeof *items);
	Builder builder = {allocator, points, dims, allocator->alloc(sizeof(float) * 2 * dims),
					   kb_random(0, 0)};

	for (int n = 0; n < count; n++)
		items[n].point = n;
	split(&builder, items, count);

	*tree = (KbKdTree){.dims = dims,
					   .large = (size_t) count * dims > LARGE_TREE_FLOATS,

					   .score = {kb_kernels->score_blocks[KB_POINTS_L2 + l1],
								 kb_kernels->score_blocks[KB_BOXES_L2 + l1]}};
	add_level(allocator, tree, count);
	for (int n = 0; n < count; n++)
	{
		order[n] = items[n].point;
		kb_block_put(tree->nodes[0], dims, n, points + (size_t) items[n].point * dims);
	}
	while (count > FAN)
	{
		count = (count + FAN - 1) / FAN;
		add_level(allocator, tree, count);
		for (int node = 0; node < count; node++)
			enclose(tree, tree->levels - 2, node);
		allocator->check_interrupts();
	}
	allocator->release(items);
	allocator->release(builder.sums);
	return tree;
}

/* Starts to fetch those of a node's leaves that are within the limit, and returns them. */
static uint32_t
prefetch_leaves(const KbKdTree *tree, const KbWalk *walk, int node, uint32_t leaves,
				const float *scores)
{
	for (int child = 0; child < FAN; child++)
		leaves &= ~((uint32_t) (scores[child] > walk->limit) << child);
	for (uint32_t rest = leaves; rest != 0; rest &= rest - 1)
		for (size_t at = 0; at < node_size(tree, 0) && at < PREFETCHED_FLOATS; at += 16)
			__builtin_prefetch(tree->nodes[0] +
							   (node * FAN + __builtin_ctz(rest)) * node_size(tree, 0) + at);
	return leaves;
}

static void
descend(const KbKdTree *tree, KbWalk *walk, int level, int node)
{
	bool prefetching = level == 1 && tree->large;
	float scores[FAN];
	uint32_t left =
		tree->score[level > 0](walk->query, tree->nodes[level] + node * node_size(tree, level),
							   tree->dims, FAN, walk->limit, scores) &
		UINT32_MAX >> (FAN - child_count(tree, level, node));

	if (level == 0 && left != 0)
		walk->visit(walk, node * FAN, left, scores);

	/* The nearest few go first, to lower the limit; sorting the others would not pay. */
	for (int visited = 0; level > 0 && left != 0; visited++)
	{
		int child = __builtin_ctz(left);

		if (visited < SORTED_CHILDREN)
			for (uint32_t rest = left; rest != 0; rest &= rest - 1)
				child = scores[__builtin_ctz(rest)] < scores[child] ? __builtin_ctz(rest) : child;
		if (prefetching && walk->limit < INFINITY)
		{
			left = prefetch_leaves(tree, walk, node, left, scores);
			prefetching = false;
		}
		left &= ~(1U << child);
		if (scores[child] <= walk->limit)
			descend(tree, walk, level - 1, node * FAN + child);
	}
}

void
kb_kdtree_walk(const KbKdTree *tree, KbWalk *walk)
{
	descend(tree, walk, tree->levels - 1, 0);
}
