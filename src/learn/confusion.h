/* Counts of (actual, predicted) classes. */
#ifndef KB_LEARN_CONFUSION_H
#define KB_LEARN_CONFUSION_H

#include "utils/array.h"

#include "core/math/rowset.h"
#include "access/classes.h"

#define KNN_NO_CLASS (-1)

typedef struct KnnConfusion
{
	KbClasses *actual;
	KbClasses *predicted;
	KbRowSet *cells;
	MemoryContext context;
} KnnConfusion;

extern KnnConfusion knn_confusion_new(KbClasses *actual, KbClasses *predicted);
extern void knn_confusion_add(KnnConfusion *confusion, int actual, int predicted, double rows);

/* A text[] of actual, predicted (or NULL) and count, cell after cell, in the labels' order. */
extern ArrayType *knn_confusion_cells(KnnConfusion *confusion);

/* Such an array as the function's rows. */
extern void knn_return_confusion(FunctionCallInfo fcinfo, ArrayType *cells);

#endif
