/* From a table's datum to a value, and between values and the index tuples of a cell. */
#ifndef KB_INDEX_TUPLE_H
#define KB_INDEX_TUPLE_H

#include "index/descriptor.h"

/* A row, or a child cell's centroid, as the index sees it. */
typedef struct KannValue
{
	KannRef ref;
	const void *data;      /* its doubles or bits; NULL for doubles decoded from a cell */
	const double *point;   /* where it is routed */
	double recon_error;    /* how far the point may be from where it should be */
	const uint32 *filters; /* its filter columns, if it is a row of an index that has any */
	int list;              /* the list that it belongs in, with no point; 0 for the tree */

	/* From kann_builder_values. If this tuple is set, the point has not been filled in. */
	const char *tuple;
	const double *centroid; /* of the tuple's cell */
} KannValue;

/* For a value that has a point. */
static inline KbCurveQuery
kann_curve_query(const KannDescriptor *desc, const KannValue *value)
{
	return (KbCurveQuery){
		desc->metric, desc->dims,
		desc->metric == KB_INNER
			? kb_float_distance(KB_L2, value->point, desc->inner_coder.zeros, desc->dims)
			: 1};
}

/* Raises the error for a vector whose length is not the index's. */
KB_NORETURN extern void kann_wrong_length(const KannIndex *index, int length);

/*
 * The value may point into `data`, and into `buffer`, which holds a point. With no buffer, a bit
 * vector gets no point.
 */
extern KannValue kann_value(const KannDescriptor *desc, const void *data, double *buffer);

/*
 * The doubles or bits of a table's row, in the current context. NULL for a NULL, and for an invalid
 * vector or one of another length in a row that is not `alive`.
 */
extern const void *kann_row_data(const KannIndex *index, Datum *values, const bool *isnull,
								 bool alive, int *length);

/* The value of a row with that data, which must have the index's length if it is not NULL. */
extern KannValue kann_row_value(const KannIndex *index, ItemPointer tid, Datum *values,
								const bool *isnull, const void *data, int length, double *buffer);

/* For the exact-match table. */
extern uint32 kann_hash(const KannDescriptor *desc, const void *data);

/* Writes a tuple for a cell of this level, but for its rungs, and widens the ball. */
extern void kann_encode(const KannDescriptor *desc, int level, const double *centroid, KbBall *ball,
						const KannValue *value, char *tuple);

/* The value points into the tuple and the buffer, as kann_value's does. */
extern KannValue kann_decode(const KannDescriptor *desc, int level, const double *centroid,
							 const char *tuple, double *buffer);

/* The bits in a leaf's tuple. */
extern const uint8 *kann_tuple_bits(const KannDescriptor *desc, const char *tuple);

#endif
