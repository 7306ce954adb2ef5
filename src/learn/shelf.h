/* Writes a model's table. SPI must be connected. */
#ifndef KB_LEARN_SHELF_H
#define KB_LEARN_SHELF_H

#include "learn/recipe.h"

/* An empty table that only its owner can read. `source` has an id. */
extern Oid knn_create_model(const KnnSource *source, const KnnRequest *request, Oid schema,
							const char *name);

/* Replaces the table's rows, and indexes them. Returns the number of training rows. */
extern int64 knn_fill_model(FunctionCallInfo fcinfo, Oid model, bool is_new,
							const KnnSource *source, const KnnRecipe *recipe, int progress);

#endif
