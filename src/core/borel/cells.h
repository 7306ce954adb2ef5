/* The steps that place the cells of a map, and their shared state. */
#ifndef KB_CORE_BOREL_CELLS_H
#define KB_CORE_BOREL_CELLS_H

#include "core/allocator.h"

typedef struct KbCells
{
	const KbAllocator *allocator;
	int dims;

	int rows;
	float *x; /* the scaled sample, row after row, in random order */
	int *row_class;
	int classes; /* 1 without labels */

	int count;
	float *centroids; /* row after row, before mixing */
	int *class_start; /* a class's first cell; one more entry ends the last class */
	float *mix;       /* as in a map, or NULL */
	float *blocks;    /* the centroids after mixing, in interleaved blocks */

	float *mixed;     /* the point last given to kb_cells_measure, after mixing */
	float *distances; /* its squared distance to each centroid */
} KbCells;

/* About `target` centroids by k-means, shared among the classes by their size. */
extern void kb_cells_cluster(KbCells *cells, int target);

/* Moves the centroids, and learns `mix`, so that a row's nearest centroid is of its own class. */
extern void kb_cells_separate(KbCells *cells);

/* Sets `mixed` and `distances` for a scaled point. */
extern void kb_cells_measure(const KbCells *cells, const float *x);

/* Reorders `path`, ascending cell numbers, so that within a class near cells come together. */
extern void kb_cells_order(const KbCells *cells, int *path, int length);

#endif
