/* Turns conditions and the values of their operands into a box and distances in key space. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "borel/arguments.h"
#include "borel/scan/query.h"

bool
borel_key_scale(BorelKeyKind kind, List *constants, KbUnitScale *scale, int *dims)
{
	*scale = (KbUnitScale){.kind = KB_UNIT_SQUEEZE};
	*dims = 0;
	if (kind == BOREL_BOUNDED)
	{
		const Const *lo = linitial(constants), *hi = lsecond(constants);
		BorelLastBounds *parsed = palloc0(sizeof *parsed);

		parsed->type = lo->consttype;
		borel_take_bounds(parsed, (Datum[]){lo->constvalue, hi->constvalue});
		*scale = parsed->bounds.scale;
		*dims = parsed->bounds.dims;
	}
	else if (kind != BOREL_SQUEEZED)
	{
		const KbMap *map =
			(const KbMap *) PG_DETOAST_DATUM(linitial_node(Const, constants)->constvalue);

		*scale = kb_map_ranks(map, 0);
		*dims = map->dims;
		return map->format == KB_MAP_FORMAT && map->kind == KB_MAP_QUANTILES;
	}
	return true;
}

void
borel_query_begin(BorelQuery *query, BorelKeyKind kind, KbUnitScale scale, int dims, bool vector)
{
	*query = (BorelQuery){.grid.scale = scale, .box = KB_WHOLE_BOX, .vector = vector};
	if (dims > 0)
		kb_grid_init(&query->grid, scale, dims, kind == BOREL_TOTAL);
}

static bool
is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/*
 * The operand of a comparison on the column's scale, within *error. Only where the two differ in
 * having a time zone is that more than a conversion to double.
 */
static double
comparison_value(const BorelCondition *condition, Datum value, double *error)
{
	const Oid type = condition->operand_type;
	const double x = borel_coordinate(value, type);
	int overflow;

	*error = 0;
	if ((type == TIMESTAMPTZOID) == (condition->column_type == TIMESTAMPTZOID) || isinf(x))
		return x;

	/* The operator converts the side that has no zone. Near the ends of time that may overflow. */
	if (fabs(x) > 1e17)
		*error = 8.0 * USECS_PER_DAY;
	else if (type == DATEOID)
		return (double) date2timestamptz_opt_overflow(DatumGetDateADT(value), &overflow);
	else if (type == TIMESTAMPOID)
		return (double) timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow);
	else
	{
		/* Local time is not monotone in UTC: a zone's offset has jumped by up to a day. */
		*error = 25.0 * USECS_PER_HOUR;
		return (double) DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, value));
	}
	return x;
}

static void
add_comparison(BorelQuery *query, const BorelCondition *condition, Datum value)
{
	const StrategyNumber strategy = condition->strategy;
	const bool strict = strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber;
	double error, step = 0;
	const double x = comparison_value(condition, value, &error);

	/* Whole numbers have a next value, so a row on the boundary can often be decided by its key. */
	if (is_integer_type(condition->column_type) && is_integer_type(condition->operand_type) &&
		fabs(x) < 0x1p52)
		step = 1;
	else if (condition->column_type == DATEOID && condition->operand_type == DATEOID &&
			 fabs(x) < 1e17)
		step = USECS_PER_DAY;

	const double outward = error - (strict ? step : 0), inward = error - (strict ? 0 : step);

	if (strategy >= BTEqualStrategyNumber)
		kb_box_bound(&query->grid, &query->box, condition->coordinates[0], false, x - outward,
					 x + inward);
	if (strategy <= BTEqualStrategyNumber)
		kb_box_bound(&query->grid, &query->box, condition->coordinates[0], true, x + outward,
					 x - inward);
}

/* Checks an operand's length, which may be the first to tell that of the key's vectors. */
static bool
accept_length(BorelQuery *query, const BorelCondition *condition, int length)
{
	if (query->grid.dims == 0 && length <= KB_KEY_BITS)
		kb_grid_init(&query->grid, query->grid.scale, length, false);
	query->too_long |= query->grid.dims == 0;
	if (!query->too_long)
		kb_check_same_length(condition->count > 0 ? condition->count : query->grid.dims, length);
	return !query->too_long;
}

static int
coordinate_of(const BorelCondition *condition, int element)
{
	return condition->count > 0 ? condition->coordinates[element] : element;
}

static void
add_box(BorelQuery *query, const BorelCondition *condition, const NullableDatum corners[2])
{
	bool bounded = false;

	for (int upper = 0; upper < 2; upper++)
	{
		const double open = upper ? INFINITY : -INFINITY;
		double *x;
		const int length =
			corners[upper].isnull ? 0 : borel_read_corner(corners[upper].value, open, &x);

		if (length == 0 || !accept_length(query, condition, length))
			continue;
		for (int i = 0; i < length; i++)
			if (x[i] != open)
			{
				const double error =
					condition->single && isfinite(x[i]) ? copysign(x[i] * 0x1p-22, open) : 0;

				kb_box_bound(&query->grid, &query->box, coordinate_of(condition, i), upper,
							 x[i] + error, x[i] - error);
				bounded = true;
			}
	}

	/* Even a box with no bounds rejects a NULL vector. */
	query->box.has_inner &= bounded;
}

/* Returns false if the vector gives no origin. */
static bool
read_origin(BorelQuery *query, const BorelCondition *condition, NullableDatum vector,
			KbOrigin *origin)
{
	int length;
	const double *x =
		vector.isnull ? NULL : kb_vector_type(condition->operand_type)->view(vector.value, &length);

	if (x == NULL || !accept_length(query, condition, length))
		return false;
	*origin = (KbOrigin){.l1 = condition->l1, .single = condition->single};
	for (int i = 0; i < length; i++)
		kb_origin_set(&query->grid, origin, coordinate_of(condition, i), x[i]);
	return true;
}

void
borel_query_add(BorelQuery *query, const BorelCondition *condition, const NullableDatum operands[2])
{
	if (condition->kind == BOREL_ORDER)
		(void) read_origin(query, condition, operands[0], &query->origin);
	else if (condition->kind == BOREL_BOX)
		add_box(query, condition, operands);
	else if (operands[0].isnull || (condition->kind == BOREL_BALL && operands[1].isnull))
		query->box.empty = true;
	else if (condition->kind == BOREL_COMPARISON)
		add_comparison(query, condition, operands[0].value);
	/* Every distance is below NaN. Of several balls, all but the last give only their boxes. */
	else if (!isnan(DatumGetFloat8(operands[1].value)) &&
			 read_origin(query, condition, operands[0], &query->centre))
	{
		query->radius = DatumGetFloat8(operands[1].value);
		kb_box_ball(&query->grid, &query->box, &query->centre, query->radius);
	}
}

bool
borel_query_wants_nulls(const BorelQuery *query)
{
	/* Under borel_key only an array with odd subscripts has one, and under borel_reduce a NULL
	 * does. */
	if (query->grid.total)
		return query->vector;
	return !query->box.empty &&
		   (query->grid.dims == 0 || query->box.bounded != ((uint64) 1 << query->grid.dims) - 1);
}
