/* Making the contents of cells from rows. All of it is allocated in the current context. */
#ifndef KB_INDEX_CELL_BUILDER_H
#define KB_INDEX_CELL_BUILDER_H

#include "core/cluster/points.h"
#include "index/descriptor.h"

/* As yet no points, in the form that rows of this level have: a value's bits, or else its point. */
extern KbPoints kann_points(const KannDescriptor *desc, int level);

/* kann_value, except that a bit vector gets no point: kann_points needs none. */
extern KannValue kann_row_value(const KannDescriptor *desc, const void *data, double *buffer);

static inline const void *
kann_item(KbPoints points, const KannValue *value)
{
	return points.form == KB_DOUBLES ? value->point : value->data;
}

/* The live rows of a cell that the caller's lock keeps in place, as they are stored. */
extern KannCellBuilder kann_builder_load(KannIndex *index, KannCell *cell);

/* Decodes a draft's rows. Bit vectors get no point. */
extern void kann_builder_values(const KannIndex *index, const KannCellBuilder *builder,
								KannValue *values);

/* A cell of these values, of which there is at least one, around their centre. */
extern KannCellBuilder kann_builder_make(const KannIndex *index, int level, const KannValue *values,
										 int count);

/* Chooses a leaf's ladder from its rows, and sketches them. */
extern void kann_builder_add_ladder(const KannDescriptor *desc, KannCellBuilder *builder);

/* Orders two or more values into two clusters, and returns the size of the first. */
extern int kann_bisect(const KannIndex *index, int level, KannValue *values, int count);

/* What a locked cell's rows are coded against; NULL if they need nothing. */
extern double *kann_stored_centroid(KannCell *cell);

/* Where a parent should place a locked cell. */
extern const double *kann_routing_centroid(KannIndex *index, KannCell *cell);

#endif
