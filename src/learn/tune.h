/* Chooses a model's scaling, metric, k and weights. */
#ifndef KB_LEARN_TUNE_H
#define KB_LEARN_TUNE_H

#include "learn/metadata.h"

/*
 * Fills in a model's metadata from its request, on the reader's rows or a sample of them. Returns
 * the level at which to report progress.
 */
extern int knn_tune(const KnnReader *reader, KnnMetadata *metadata);

#endif
