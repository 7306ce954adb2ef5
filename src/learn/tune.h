/* Chooses a model's scaling, metric, k and weights. */
#ifndef KB_LEARN_TUNE_H
#define KB_LEARN_TUNE_H

#include "learn/recipe.h"

/*
 * Fills in a recipe from its request, on the source's rows or a sample of them. Returns the level
 * at which to report progress.
 */
extern int knn_tune(const KnnSource *source, KnnRecipe *recipe);

#endif
