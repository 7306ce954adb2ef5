/*
 * Cross-fitting. A boosted model stores each training row as encoded by trees that were fitted
 * without it, so that stored rows relate to their labels just as new rows do.
 */
#ifndef KB_LEARN_FOLDS_H
#define KB_LEARN_FOLDS_H

#include "core/learn/trees.h"
#include "learn/sample.h"

typedef struct KnnFolds
{
	const KnnSample *sample;
	int count;
	KbExamples examples; /* row n is in fold n % count */
	KbTrees *trees;      /* for each fold, then for new rows */
	double *importance;  /* by coordinate */
	struct KnnPlace *places;
} KnnFolds;

/* `rival_error` is the error rate of the best candidate so far, or NaN. */
extern KnnFolds *knn_fit_folds(const KnnSample *sample, double rival_error);

/* The trees for a row of the training table. Call it once for each copy of the row. */
extern const KbTrees *knn_trees_for_row(KnnFolds *folds, KnnPoint point, double value);

#endif
