/* Making the contents of cells from rows. All of it is allocated in the current context. */
#ifndef KB_INDEX_CELL_BUILDER_H
#define KB_INDEX_CELL_BUILDER_H

#include "core/cluster/points.h"
#include "index/tuple.h"

/* As yet no points, in the form that rows of this level have: a value's bits, or else its point. */
extern KbPoints kann_points(const KannDescriptor *desc, int level);

static inline const void *
kann_item(KbPoints points, const KannValue *value)
{
	return points.form == KB_DOUBLES ? value->point : value->data;
}

/* The live rows of a cell that the caller's lock keeps in place, as they are stored. */
extern KannCellBuilder kann_builder_load(KannCell *cell);

/*
 * A cell's rows, for the next two functions. Those decode a row from the builder each time that
 * they read it: all the points together would be eight times its size, and not fit in the cache.
 */
extern void kann_builder_values(const KannIndex *index, const KannCellBuilder *builder,
								KannValue *values);

/* A cell of these values, of which there is at least one, around their centroid. */
extern KannCellBuilder kann_builder_make(const KannIndex *index, int level, KannValue *values,
										 int count);

/* Orders two or more values into two clusters by 2-means, and returns the size of the first. */
extern int kann_bisect(const KannIndex *index, int level, KannValue *values, int count);

/* What a locked cell's rows are coded against; NULL if they need nothing. */
extern double *kann_stored_centroid(KannCell *cell);

/* Where a parent should place a locked cell. */
extern const double *kann_routing_centroid(KannIndex *index, KannCell *cell);

#endif
