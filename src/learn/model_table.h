/* Writes a model's table. SPI must be connected. */
#ifndef KB_LEARN_MODEL_TABLE_H
#define KB_LEARN_MODEL_TABLE_H

#include "learn/tune.h"

/* One training of one model. */
typedef struct KnnTraining
{
	FunctionCallInfo fcinfo;
	Oid table;
	Oid model;
	KnnMetadata *metadata;
	const KnnSample *sample;
	KnnTuning tuning;
	int progress; /* the level of its reports */
} KnnTraining;

/* An empty table that only its owner can read. */
extern Oid knn_create_model(const KnnTraining *training, Oid schema, const char *name);

/*
 * Replaces the table's rows, and indexes them. `earlier` is the choice of the last training, or
 * NULL for a new table. Frees the sample before it builds the indexes. Returns the number of
 * training rows.
 */
extern int64 knn_fill_model(const KnnTraining *training, const KnnCandidate *earlier);

#endif
