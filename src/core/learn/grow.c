/*
 * Grows one tree on binned rows, by the second-order gain (Chen and Guestrin, 2016). Only the
 * smaller child's histogram is counted, and the larger is the rest of its parent's (Ke et al.,
 * 2017).
 */
#include <string.h>

#include "core/learn/grow.h"

#define FEW_BINS 12

typedef struct Best
{
	KbSplit split;
	float score;
	KbGradient left;
} Best;

void
kb_grower_allocate(const KbAllocator *allocator, KbGrower *grower, int rows)
{
	size_t bins = 0;

	for (int i = 0; i < grower->input_count; i++)
		bins += grower->inputs[i].bins;
	grower->gradients = allocator->alloc(rows * sizeof(KbGradient));
	grower->rows = allocator->alloc(rows * sizeof(uint32_t));
	grower->spare_rows = allocator->alloc(rows * sizeof(uint32_t));
	grower->active = allocator->alloc(grower->input_count * sizeof(int));
	grower->offsets = allocator->alloc((grower->input_count + 1) * sizeof(int));
	for (int level = 0; level < grower->depth; level++)
		grower->histograms[level] = allocator->alloc(bins * sizeof(KbGradient));
}

static void
count_rows(const KbGrower *grower, const uint32_t *rows, int count, KbGradient *restrict histogram)
{
	const int *restrict active = grower->active, *restrict offsets = grower->offsets;
	const int inputs = grower->active_count;

	memset(histogram, 0, offsets[inputs] * sizeof *histogram);
	for (int n = 0; n < count; n++)
	{
		const uint8_t *restrict bins = grower->bins + (size_t) rows[n] * grower->input_count;
		const KbGradient gradient = grower->gradients[rows[n]];

#pragma GCC unroll 4
		for (int i = 0; i < inputs; i++)
			histogram[offsets[i] + bins[active[i]]] += gradient;
	}
}

static inline float
squared_gradient(KbGradient sums)
{
	sums *= sums;
	return sums[1] + sums[2] + sums[3];
}

static inline void
try_split(const KbGrower *grower, KbGradient left, KbGradient total, KbSplit split, Best *best)
{
	const KbGradient right = total - left;
	const float a = left[0] + grower->regularization, b = right[0] + grower->regularization;
	const float scaled = squared_gradient(left) * b + squared_gradient(right) * a;

	if (scaled > best->score * a * b && left[0] >= grower->least_hessian &&
		right[0] >= grower->least_hessian)
		*best = (Best){split, scaled / (a * b), left};
}

/* Tries each threshold with the missing values, in bin 0, on either side. */
static void
scan_input(const KbGrower *grower, int input, const KbGradient *bins, KbGradient total, Best *best)
{
	const KbInput *about = &grower->inputs[input];
	/* Subtraction leaves rounding error in bins that are empty. */
	const float empty = grower->least_hessian * 1e-3F;
	const bool missing = bins[0][0] > empty;
	const bool thinned = !about->unordered && about->bins > FEW_BINS;
	KbGradient below = {0};

	if (missing)
		try_split(grower, bins[0], total, (KbSplit){input, 0, 0}, best);
	for (int bin = 1; bin < about->bins; bin++)
	{
		below += bins[bin];
		if (thinned && bin % KB_THRESHOLD_STEP != grower->phase)
			continue;
		if (missing)
			try_split(grower, below + bins[0], total, (KbSplit){input, 0, bin}, best);
		/* With none in this node, missing values go to the larger side. */
		if (!missing && 2 * below[0] > total[0])
			try_split(grower, below, total, (KbSplit){input, 0, bin}, best);
		else
			try_split(grower, below, total, (KbSplit){input, 1, bin - 1}, best);
		if (about->unordered)
			try_split(grower, bins[bin], total, (KbSplit){input, bin, 0}, best);
	}
}

/* A stable partition without branches. Returns the number of rows that go left. */
static int
partition(const KbGrower *grower, uint32_t *rows, int count, KbSplit split)
{
	int left = 0, right = 0;

	for (int n = 0; n < count; n++)
	{
		const uint32_t row = rows[n];
		const bool goes_right =
			kb_goes_right(split, grower->bins + (size_t) row * grower->input_count);

		rows[left] = grower->spare_rows[right] = row;
		left += !goes_right;
		right += goes_right;
	}
	memcpy(rows + left, grower->spare_rows, right * sizeof *rows);
	return left;
}

typedef struct Node
{
	int number;
	uint32_t *rows;
	int count;
	KbGradient total;
	KbGradient *histogram;
} Node;

static void
grow_node(const KbGrower *grower, Node node, int level, KbSplit *splits, float *gains)
{
	const float unsplit = squared_gradient(node.total) / (node.total[0] + grower->regularization);
	Best best = {splits[node.number], unsplit};
	Node children[2];
	int left, small;

	if (node.total[0] < 2 * grower->least_hessian)
		return;
	for (int i = 0; i < grower->active_count; i++)
		scan_input(grower, grower->active[i], node.histogram + grower->offsets[i], node.total,
				   &best);
	splits[node.number] = best.split;
	gains[node.number] = best.score - unsplit;
	if (best.score == unsplit || level + 1 == grower->depth)
		return;

	left = partition(grower, node.rows, node.count, best.split);
	children[0] = (Node){2 * node.number, node.rows, left, best.left, node.histogram};
	children[1] = (Node){2 * node.number + 1, node.rows + left, node.count - left,
						 node.total - best.left, node.histogram};
	small = children[1].count < left;
	children[small].histogram = grower->histograms[level + 1];
	count_rows(grower, children[small].rows, children[small].count, children[small].histogram);
	for (int bin = 0; bin < grower->offsets[grower->active_count]; bin++)
		node.histogram[bin] -= children[small].histogram[bin];
	for (int side = 0; side < 2; side++)
		grow_node(grower, children[side], level + 1, splits, gains);
}

void
kb_grow_tree(KbGrower *grower, int row_count, KbSplit *splits, float *gains)
{
	Node root = {1, grower->rows, row_count, .histogram = grower->histograms[0]};

	/* A node that is not split sends every row left. */
	for (int node = 0; node < 1 << grower->depth; node++)
	{
		splits[node] = (KbSplit){0, 0, UINT8_MAX};
		gains[node] = 0;
	}
	for (int i = 0; i < grower->active_count; i++)
		grower->offsets[i + 1] = grower->offsets[i] + grower->inputs[grower->active[i]].bins;
	for (int n = 0; n < row_count; n++)
		root.total += grower->gradients[grower->rows[n]];
	count_rows(grower, root.rows, row_count, root.histogram);
	grow_node(grower, root, 0, splits, gains);
}
