/* Chooses a model's encoding, metric, k and weights. */
#ifndef KB_LEARN_TUNE_H
#define KB_LEARN_TUNE_H

#include "learn/folds.h"
#include "learn/metadata.h"

typedef struct KnnTuning
{
	double score;    /* of the chosen model, by the request's measure; NaN if there is none */
	KnnFolds *folds; /* if the model is boosted */
} KnnTuning;

/* Fills in the rest of the metadata from its request and schema. Reports at level `progress`. */
extern KnnTuning knn_tune(const KnnSample *sample, KnnMetadata *metadata, int progress);

#endif
