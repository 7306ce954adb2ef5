/* Columns read as coordinates, and the two functions that take them: borel_key and borel_within. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "access/names.h"
#include "borel/arguments.h"
#include "borel/columns.h"
#include "types/number.h"

bool
borel_is_coordinate_type(Oid type)
{
	return kb_is_number_type(type) || type == DATEOID || type == TIMESTAMPOID ||
		   type == TIMESTAMPTZOID || type == TIMEOID || type == TIMETZOID || type == INTERVALOID;
}

double
borel_coordinate(Datum value, Oid type)
{
	const Interval *span = DatumGetIntervalP(value);
	const TimeTzADT *time = DatumGetTimeTzADTP(value);

	switch (type)
	{
		case TIMEOID:
			return (double) DatumGetTimeADT(value);
		case DATEOID:
			return DATE_NOT_FINITE(DatumGetDateADT(value))
					   ? copysign(INFINITY, DatumGetDateADT(value))
					   : DatumGetDateADT(value) * (double) USECS_PER_DAY;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value))
					   ? copysign(INFINITY, (double) DatumGetTimestamp(value))
					   : (double) DatumGetTimestamp(value);
		case TIMETZOID:
			return (double) (time->time + time->zone * USECS_PER_SEC);
		case INTERVALOID:
			return (double) (((int128) span->month * DAYS_PER_MONTH + span->day) * USECS_PER_DAY +
							 span->time);
		default:
			return kb_number_value(value, type);
	}
}

static void
check_dims(int dims)
{
	if (dims > KB_TOTAL_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a Borel index can have at most %d coordinates, not %d", KB_TOTAL_MAX_DIMS,
					   dims),
				errhint("Use a kann index for longer vectors."));
}

BorelColumns
borel_columns(const Oid *types, int count)
{
	BorelColumns columns = {count};

	check_dims(count);
	for (int i = 0; i < count; i++)
	{
		columns.types[i] = getBaseType(types[i]);
		if (borel_is_coordinate_type(columns.types[i]))
			continue;
		columns.vector = kb_vector_type(types[i]);
		if (count > 1 || columns.vector == NULL || columns.vector->bits)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column %d of a Borel index cannot have type %s", i + 1,
						   format_type_be(types[i])),
					errhint("Name columns of numbers, dates and times, or one vector of numbers."));
	}
	return columns;
}

/* Unlike kb_vector, this takes NULL, NaN and infinity, so that an index refuses no such row. */
static void
read_array(ArrayType *array, BorelPoint *point)
{
	ArrayIterator elements = array_create_iterator(array, 0, NULL);
	Datum value;
	bool null;

	if (ARR_NDIM(array) != 1)
		(void) kb_vector(PointerGetDatum(array)); /* for its error */
	check_dims(point->dims = ARR_DIMS(array)[0]);
	point->shifted = ARR_LBOUND(array)[0] != 1;
	for (int i = 0; array_iterate(elements, &value, &null); i++)
	{
		point->x[i] = null ? NAN : borel_coordinate(value, ARR_ELEMTYPE(array));
		point->nulls |= (uint32) null << i;
	}
}

void
borel_read_point(const BorelColumns *columns, const NullableDatum *values, BorelPoint *point)
{
	point->dims = columns->vector != NULL ? 0 : columns->count;
	point->nulls = 0;
	point->shifted = false;
	for (int i = 0; i < point->dims; i++)
	{
		point->x[i] = values[i].isnull ? NAN : borel_coordinate(values[i].value, columns->types[i]);
		point->nulls |= (uint32) values[i].isnull << i;
	}
	if (columns->vector == NULL || values[0].isnull)
		return;
	if (columns->vector == &kb_array_type)
		read_array(DatumGetArrayTypeP(values[0].value), point);
	else
	{
		const double *x = columns->vector->view(values[0].value, &point->dims);

		check_dims(point->dims);
		memcpy(point->x, x, sizeof(double) * point->dims);
	}
}

/*
 * borel_key(map, columns...): the key of borel_index, on a total grid. An array with other
 * subscripts than 1 to n has a NULL key, since v[i] is then not its coordinate i; every search
 * reads those rows.
 */
PG_FUNCTION_INFO_V1(borel_key);
Datum
borel_key(PG_FUNCTION_ARGS)
{
	BorelColumns *columns = &borel_site(fcinfo)->columns;
	const KbMap *map = PG_ARGISNULL(0) ? NULL : borel_map_argument(fcinfo, 0);
	BorelPoint point = {0};
	KbGrid grid;
	uint64 key = 0;

	if (map == NULL || map->kind != KB_MAP_QUANTILES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("borel_key needs a map of quantiles"),
				errhint("Make the index with borel_index."));
	if (columns->count == 0)
	{
		Oid types[FUNC_MAX_ARGS];

		for (int i = 1; i < PG_NARGS(); i++)
			types[i - 1] = get_fn_expr_argtype(fcinfo->flinfo, i);
		*columns = borel_columns(types, PG_NARGS() - 1);
	}
	borel_read_point(columns, fcinfo->args + 1, &point);
	if (point.dims == 0)
		PG_RETURN_INT64(KB_NULL_KEY - 1);
	borel_check_length(point.dims, map->dims, "the map's vectors");
	if (point.shifted)
		PG_RETURN_NULL();

	kb_grid_init(&grid, kb_map_ranks(map, 0), map->dims, true);
	for (int i = 0; i < map->dims; i++)
		key |= point.nulls >> i & 1 ? grid.masks[i] : kb_grid_part(&grid, i, point.x[i]);
	PG_RETURN_INT64((int64) key);
}

/* The AND of v[i] >= box_lo[i] and v[i] <= box_hi[i], over the bounds that are given and finite. */
PG_FUNCTION_INFO_V1(borel_within);
Datum
borel_within(PG_FUNCTION_ARGS)
{
	bool inside = true, unknown = false;
	BorelNumbers v;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	v = borel_numbers(PG_GETARG_DATUM(0));
	for (int upper = 0; upper < 2; upper++)
	{
		const double open = upper ? INFINITY : -INFINITY;
		double *bounds;

		if (PG_ARGISNULL(1 + upper))
			continue;
		borel_check_length(v.dims, borel_read_corner(PG_GETARG_DATUM(1 + upper), open, &bounds),
						   upper ? "box_hi" : "box_lo");
		for (int i = 0, at = 0; i < v.dims; at += borel_is_present(v, i++))
			if (bounds[i] != open && borel_is_present(v, i))
				inside &=
					upper ? float8_le(v.values[at], bounds[i]) : float8_ge(v.values[at], bounds[i]);
			else
				unknown |= bounds[i] != open;
	}
	fcinfo->isnull = inside && unknown;
	PG_RETURN_BOOL(inside);
}

/* Answers no request. Asking loads the library, whose hook then finds the B-trees on Borel keys. */
PG_FUNCTION_INFO_V1(borel_support);
Datum
borel_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}
