#include <math.h>

#include "core/search/kdtree.h"
#include "core/simd/blocks.h"
#include "core/math/random.h"

#define FAN KB_BLOCK_POINTS
#define MAX_LEVELS 7
#define SPLIT_SAMPLE 48

/*
 * Child c of node n is point, or node, n * FAN + c of the level below. Level 0 holds coordinate i
 * of child c at [i * FAN + c]; the others hold a low and a high row for each coordinate.
 */
struct KbBoxTree
{
	int dims;
	int levels;
	int children[MAX_LEVELS];
	float *nodes[MAX_LEVELS];
	uint32_t *order;        /* the caller's number for each point */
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
		items[n].key = builder->points[(size_t) items[n].point * builder->dims + coordinate];

	/* Cut between whole nodes, so that each is one box of the k-d tree. */
	while (unit <= (count - 1) / FAN)
		unit *= FAN;
	left = ((count - 1) / unit + 1) / 2 * unit;
	select_least(builder, items, count, left);
	split(builder, items, left);
	split(builder, items + left, count - left);
}

static size_t
node_size(const KbBoxTree *tree, int level)
{
	return (size_t) tree->dims * FAN * (level == 0 ? 1 : 2);
}

static int
child_count(const KbBoxTree *tree, int level, int node)
{
	int rest = tree->children[level] - node * FAN;

	return rest < FAN ? rest : FAN;
}

static void
add_level(const KbAllocator *allocator, KbBoxTree *tree, int children)
{
	size_t bytes = (children + FAN - 1) / FAN * node_size(tree, tree->levels) * sizeof(float);
	char *memory = allocator->alloc(bytes + 63);

	tree->children[tree->levels] = children;
	tree->nodes[tree->levels++] = (float *) (memory + (-(uintptr_t) memory & 63));
}

/* Writes the box of one node into its parent. */
static void
enclose(KbBoxTree *tree, int level, int node)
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

KbBoxTree *
kb_boxtree_build(const KbAllocator *allocator, const float *points, int count, int dims, bool l1)
{
	KbBoxTree *tree = allocator->alloc(sizeof *tree);
	Item *items = allocator->alloc(count * sizeof *items);
	Builder builder = {allocator, points, dims, allocator->alloc(sizeof(float) * 2 * dims),
					   kb_random(0, 0)};

	for (int n = 0; n < count; n++)
		items[n].point = n;
	split(&builder, items, count);

	*tree = (KbBoxTree){.dims = dims,
						.order = allocator->alloc(count * sizeof(uint32_t)),
						.score = {kb_kernels->score_blocks[KB_POINTS_L2 + l1],
								  kb_kernels->score_blocks[KB_BOXES_L2 + l1]}};
	add_level(allocator, tree, count);
	for (int n = 0; n < count; n++)
	{
		tree->order[n] = items[n].point;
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

static void
descend(const KbBoxTree *tree, KbWalk *walk, int level, int node)
{
	float scores[FAN];
	uint32_t left =
		tree->score[level > 0](walk->query, tree->nodes[level] + node * node_size(tree, level),
							   tree->dims, FAN, walk->limit, scores) &
		UINT32_MAX >> (FAN - child_count(tree, level, node));

	/* The nearest few go first, to lower the limit; sorting the others would not pay. */
	for (int visited = 0; left != 0; visited++)
	{
		int child = __builtin_ctz(left);

		if (visited < (level > 0 ? 4 : 0))
			for (uint32_t rest = left; rest != 0; rest &= rest - 1)
				child = scores[__builtin_ctz(rest)] < scores[child] ? __builtin_ctz(rest) : child;
		left &= ~(1U << child);
		if (scores[child] > walk->limit)
			continue;
		if (level > 0)
			descend(tree, walk, level - 1, node * FAN + child);
		else
			walk->visit(walk, tree->order[node * FAN + child], scores[child]);
	}
}

void
kb_boxtree_walk(const KbBoxTree *tree, KbWalk *walk)
{
	descend(tree, walk, tree->levels - 1, 0);
}
