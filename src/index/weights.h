/* Leaves under Jaccard keep their rows in order of weight, the count of ones. */
#ifndef KB_INDEX_WEIGHTS_H
#define KB_INDEX_WEIGHTS_H

#include "index/descriptor.h"

/* Sorts a leaf's tuples into new memory, and sets its weights. Leaves any other cell as it is. */
extern void kann_order_by_weight(const KannDescriptor *desc, KannCellBuilder *builder);

typedef struct KannRows
{
	int first, end;
} KannRows;

/* Of the rows that are in order, a range that holds all those with these weights. */
extern KannRows kann_rows_weighing(const KannWeights *weights, double least, double most);

/* The weight of a leaf's tuple. */
extern double kann_tuple_weight(const KannDescriptor *desc, const char *tuple);

#endif
