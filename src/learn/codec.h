/* The fitted parts of a model's metadata, as one array of numbers and one of strings. */
#ifndef KB_LEARN_CODEC_H
#define KB_LEARN_CODEC_H

#include "learn/metadata.h"

/* Raises the error for damaged metadata unless `valid`. A model's owner can write anything there.
 */
extern void knn_require(Oid model, bool valid, const char *field);

/* Makes a float8[] and a text[]. */
extern void knn_pack(KnnMetadata *metadata, Datum *numbers, Datum *strings);

/* Reads and checks them, for the metadata's format. `strings` may be NULL. */
extern void knn_unpack(Oid model, KnnMetadata *metadata, ArrayType *numbers, ArrayType *strings);

#endif
