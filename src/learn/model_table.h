/* Writes a model's table. SPI must be connected. */
#ifndef KB_LEARN_MODEL_TABLE_H
#define KB_LEARN_MODEL_TABLE_H

#include "learn/metadata.h"

/* An empty table that only its owner can read. `reader` has an id. */
extern Oid knn_create_model(const KnnReader *reader, const KnnRequest *request, Oid schema,
							const char *name);

/* Replaces the table's rows, and indexes them. Returns the number of training rows. */
extern int64 knn_fill_model(FunctionCallInfo fcinfo, Oid model, bool is_new,
							const KnnReader *reader, const KnnMetadata *metadata, int progress);

#endif
