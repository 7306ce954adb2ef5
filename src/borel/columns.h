/* Columns of numbers, dates and times, and vector columns, read as the coordinates of a key. */
#ifndef KB_BOREL_COLUMNS_H
#define KB_BOREL_COLUMNS_H

#include "core/borel/grid.h"
#include "types/vector_type.h"

/* The columns that a call of borel_key names. */
typedef struct BorelColumns
{
	int count;
	Oid types[KB_TOTAL_MAX_DIMS]; /* beneath any domain */
	const KbVectorType *vector;   /* if the one column is a vector of numbers */
} BorelColumns;

/* One row's coordinates. */
typedef struct BorelPoint
{
	int dims;     /* 0 for a NULL vector */
	uint32 nulls; /* a bit for each NULL coordinate, which is NaN in x */
	bool shifted; /* is it an array whose first subscript is not 1? */
	double x[KB_TOTAL_MAX_DIMS];
} BorelPoint;

/* Is it a base type of numbers, dates or times? */
extern bool borel_is_coordinate_type(Oid type);

/*
 * A value of such a type, as a double that never decreases as the value grows. Dates and times are
 * in microseconds.
 */
extern double borel_coordinate(Datum value, Oid type);

/* Raises an error unless a key can be made of columns of these types. */
extern BorelColumns borel_columns(const Oid *types, int count);

extern void borel_read_point(const BorelColumns *columns, const NullableDatum *values,
							 BorelPoint *point);

#endif
