/*
 * The boosted encoding. A row becomes what gradient-boosted trees predict for it, followed by its
 * most important inputs, so that its neighbours both have a like outcome and look like it.
 */
#ifndef KB_CORE_LEARN_TREES_H
#define KB_CORE_LEARN_TREES_H

#include "core/learn/binning.h"

#define KB_MAX_TREE_DEPTH 8
#define KB_MAX_TREE_OUTPUTS 64
#define KB_MAX_TREE_INPUTS 4096
#define KB_MAX_KEPT_INPUTS 8

/* A row goes to the second child unless its input lies in [low, low + width]. */
typedef struct KbSplit
{
	uint16_t input;
	uint8_t low;
	uint8_t width;
} KbSplit;

/* Its coordinate is gain * (bin / step), in integer division. */
typedef struct KbKeptInput
{
	int input;
	int step;
	double gain;
} KbKeptInput;

typedef struct KbTrees
{
	int dims;
	KbBinning *binnings;

	/* Each tree is complete. The children of node n, from 1, are 2n and 2n + 1. */
	int count;
	int depth;
	int outputs;     /* 1 for a regression or two classes, else one for each class */
	KbSplit *splits; /* 2^depth for each tree; the first is not used */
	float *leaves;   /* 2^depth * outputs for each tree */

	/* A regression's prediction is mean + unit * output. */
	bool regression;
	double mean;
	double unit;

	int kept_count;
	KbKeptInput kept[KB_MAX_KEPT_INPUTS];
} KbTrees;

static inline bool
kb_goes_right(KbSplit split, const uint8_t *bins)
{
	return (uint8_t) (bins[split.input] - split.low) > split.width;
}

/*
 * Finds the leaves, from 2^depth, of KB_TREE_LANES pairs of a tree and a row. The pairs are
 * `tree_step` splits and `row_step` bytes apart. Descending together hides the latency of each
 * step.
 */
#define KB_TREE_LANES 8

static inline __attribute__((always_inline)) void
kb_find_leaves(const KbSplit *splits, size_t tree_step, const uint8_t *bins, size_t row_step,
			   int depth, uint32_t nodes[KB_TREE_LANES])
{
	for (int lane = 0; lane < KB_TREE_LANES; lane++)
		nodes[lane] = 1;
	for (int level = 0; level < depth; level++)
#pragma GCC unroll 8
		for (int lane = 0; lane < KB_TREE_LANES; lane++)
			nodes[lane] = 2 * nodes[lane] + kb_goes_right(splits[lane * tree_step + nodes[lane]],
														  bins + lane * row_step);
}

/* Turns outputs into class probabilities. One output is the log-odds of class 1, and gives that. */
extern void kb_softmax(const float *outputs, int count, float *probabilities);

static inline int
kb_trees_dims(const KbTrees *trees)
{
	return trees->outputs + trees->kept_count;
}

/* For a regression, out[0] is the prediction. `count` is a multiple of KB_TREE_LANES. */
extern void kb_trees_encode(const KbTrees *trees, const double *x, double *out);

#endif
