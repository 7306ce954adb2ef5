/* Grows one tree on binned rows and their gradients. */
#ifndef KB_CORE_LEARN_GROW_H
#define KB_CORE_LEARN_GROW_H

#include "core/learn/trees.h"

/* A Hessian, then KB_GRADIENTS gradients. */
#define KB_GRADIENTS 3
typedef float KbGradient __attribute__((vector_size(16), aligned(4)));

/* Of many thresholds, a tree tries one in this many. That is faster, and smooths the ensemble. */
#define KB_THRESHOLD_STEP 4

typedef struct KbInput
{
	int coordinate;
	int bins;
	bool unordered; /* may a split set one bin against the rest? */
} KbInput;

typedef struct KbGrower
{
	const uint8_t *bins; /* input_count for each row */
	KbInput *inputs;
	int input_count;
	int depth;
	float regularization; /* added to each sum of Hessians */
	float least_hessian;  /* of a child */

	/* For the next tree. */
	KbGradient *gradients; /* by row */
	uint32_t *rows;        /* the rows to use, which it reorders */
	int *active;           /* the inputs to use */
	int active_count;
	int phase; /* below KB_THRESHOLD_STEP */

	uint32_t *spare_rows;
	int *offsets; /* of each active input's bins in a histogram, and their end */
	KbGradient *histograms[KB_MAX_TREE_DEPTH];
} KbGrower;

/* Allocates the arrays from `gradients` on, for this many rows. */
extern void kb_grower_allocate(const KbAllocator *allocator, KbGrower *grower, int rows);

/* Writes 2^depth splits, and the gain of each. */
extern void kb_grow_tree(KbGrower *grower, int row_count, KbSplit *splits, float *gains);

#endif
