#include <math.h>

#include "core/search/kdtree.h"
#include "core/simd/kernels.h"
#include "core/math/random.h"

#define FAN 32
#define MAX_LEVELS 7
#define SPLIT_SAMPLE 48

/* A score stops growing once every lane is past the limit; that is tested this often. */
#define STRETCH 16

/* Scores a node's children, and returns a bit for each one within the limit. */
typedef uint32_t (*Scorer)(const float *query, const float *node, int dims, float limit,
						   float *scores);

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
	uint32_t *order; /* the caller's number for each point */
	Scorer score[2]; /* of points, of boxes */
};

static inline __attribute__((always_inline)) uint32_t
score(const float *restrict query, const float *restrict node, int dims, float limit,
	  float *restrict scores, bool boxes, bool l1)
{
	float sums[FAN] = {0};
	uint32_t within = 0;

	for (int i = 0; i < dims;)
	{
		for (int end = i + STRETCH < dims ? i + STRETCH : dims; i < end; i++)
		{
			const float *row = node + (size_t) i * FAN * (boxes ? 2 : 1);
			float q = query[i];

#pragma GCC unroll 1
			for (int c = 0; c < FAN; c++)
			{
				float nearest = row[c], gap;

				if (boxes)
				{
					nearest = nearest > q ? nearest : q;
					nearest = nearest < row[FAN + c] ? nearest : row[FAN + c];
				}
				gap = nearest - q;
				sums[c] += l1 ? fabsf(gap) : gap * gap;
			}
		}
		within = 0;
#pragma GCC unroll 1
		for (int c = 0; c < FAN; c++)
			within |= (uint32_t) (sums[c] <= limit) << c;
		if (within == 0)
			return 0;
	}
	for (int c = 0; c < FAN; c++)
		scores[c] = sums[c];
	return within;
}

#define SCORER(name, target, boxes, l1)                                                            \
	target static uint32_t name(const float *query, const float *node, int dims, float limit,      \
								float *scores)                                                     \
	{                                                                                              \
		return score(query, node, dims, limit, scores, boxes, l1);                                 \
	}
#define SCORERS(isa, target)                                                                       \
	SCORER(isa##_points_l2, target, false, false)                                                  \
	SCORER(isa##_boxes_l2, target, true, false)                                                    \
	SCORER(isa##_points_l1, target, false, true)                                                   \
	SCORER(isa##_boxes_l1, target, true, true)                                                     \
	static const Scorer isa[2][2] = {{isa##_points_l2, isa##_boxes_l2},                            \
									 {isa##_points_l1, isa##_boxes_l1}};

SCORERS(portable, )
#ifdef __x86_64__
SCORERS(avx2, KB_TARGET_AVX2)
SCORERS(avx512, KB_TARGET_AVX512)
#endif

static Scorer
choose_scorer(bool l1, bool boxes)
{
#ifdef __x86_64__
	if (kb_kernels->isa == KB_ISA_AVX512)
		return avx512[l1][boxes];
	if (kb_kernels->isa == KB_ISA_AVX2)
		return avx2[l1][boxes];
#endif
	return portable[l1][boxes];
}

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
						.score = {choose_scorer(l1, false), choose_scorer(l1, true)}};
	add_level(allocator, tree, count);
	for (int n = 0; n < count; n++)
	{
		float *lane = tree->nodes[0] + n / FAN * node_size(tree, 0) + n % FAN;

		tree->order[n] = items[n].point;
		for (size_t i = 0; i < (size_t) dims; i++)
			lane[i * FAN] = points[(size_t) items[n].point * dims + i];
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
							   tree->dims, walk->limit, scores) &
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
