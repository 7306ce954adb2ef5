/* Reading and checking the arguments that the Borel functions share. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "borel/arguments.h"
#include "access/call.h"
#include "types/detoast.h"
#include "types/vector_text.h"
#include "access/names.h"

StaticAssertDecl(KB_MAP_MAX_DIMS == KB_MAX_DIMS, "any vector can be fitted");

BorelSite *
borel_site(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
	{
		BorelSite *site = MemoryContextAllocZero(function->fn_mcxt, sizeof *site);

		site->plans[0].context = site->plans[1].context = function->fn_mcxt;
		function->fn_extra = site;
	}
	return function->fn_extra;
}

void
borel_check_order(const double *lo, const double *hi, int count, const char *prefix)
{
	for (int i = 0; i < count; i++)
		if (lo[i] > hi[i])
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%slo cannot be above %shi", prefix, prefix),
					errdetail("In coordinate %d they are %s and %s.", i + 1,
							  float8out_internal(lo[i]), float8out_internal(hi[i])));
}

double
borel_finite(Datum value, const char *name)
{
	const double x = DatumGetFloat8(value);

	if (!isfinite(x))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("%s cannot be %s", name, isnan(x) ? "NaN" : "infinity"));
	return x;
}

static void
take_numbers(BorelLastBounds *last, const Datum values[2])
{
	last->numbers[0] = borel_finite(values[0], "lo");
	last->numbers[1] = borel_finite(values[1], "hi");
	borel_check_order(last->numbers, last->numbers + 1, 1, "");
	last->bounds = (BorelBounds){{KB_UNIT_BOUNDS, 0, last->numbers, last->numbers + 1}, 0};
}

static void
take_arrays(BorelLastBounds *last, const Datum values[2])
{
	KbVector lo = kb_vector(values[0]), hi = borel_vector(values[1], lo.dims, "lo");

	borel_check_order(lo.x, hi.x, lo.dims, "");
	last->bounds = (BorelBounds){{KB_UNIT_BOUNDS, 1, lo.x, hi.x}, lo.dims};
}

static void
take_text(BorelLastBounds *last, const Datum values[2])
{
	char *texts[2] = {TextDatumGetCString(values[0]), TextDatumGetCString(values[1])};
	const bool arrays = strpbrk(texts[0], "{[(,") != NULL;
	Datum parsed[2];

	if (arrays != (strpbrk(texts[1], "{[(,") != NULL))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("lo and hi must be both numbers or both arrays"),
				errhint("Write them as 0 and 100, or as '{0, 0}' and '{100, 60}'."));
	for (int i = 0; i < 2; i++)
		parsed[i] = arrays ? kb_parse_vector(texts[i])
						   : DirectFunctionCall1(float8in, CStringGetDatum(texts[i]));
	(arrays ? take_arrays : take_numbers)(last, parsed);
}

void
borel_take_bounds(BorelLastBounds *last, const Datum values[2])
{
	(last->type == FLOAT8OID ? take_numbers
	 : last->type == TEXTOID ? take_text
							 : take_arrays)(last, values);
}

/* An argument, detoasted through one of the call site's two caches. */
static Datum
plain_argument(FunctionCallInfo fcinfo, int argument, int cache)
{
	LOCAL_FCINFO(call, 2);

	if (!VARATT_IS_EXTENDED(PG_GETARG_POINTER(argument)))
		return PG_GETARG_DATUM(argument);
	call->flinfo = &borel_site(fcinfo)->fetched;
	call->flinfo->fn_mcxt = fcinfo->flinfo->fn_mcxt;
	call->args[cache] = fcinfo->args[argument];
	return PointerGetDatum(kb_detoast_argument(call, cache));
}

const BorelBounds *
borel_bounds(FunctionCallInfo fcinfo, int first)
{
	BorelLastBounds *last = &borel_site(fcinfo)->last;
	Datum values[2] = {PG_GETARG_DATUM(first), PG_GETARG_DATUM(first + 1)};

	if (last->context == NULL)
	{
		last->type = kb_argument_type(fcinfo, first);
		last->context =
			AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "Borel bounds", ALLOCSET_SMALL_SIZES);
	}
	bool same = last->given[0] != 0;

	for (int i = 0; i < 2 && last->type != FLOAT8OID; i++)
	{
		values[i] = plain_argument(fcinfo, first + i, i);
		same = same && datumIsEqual(last->given[i], values[i], false, -1);
	}
	if (last->type == FLOAT8OID)
		take_numbers(last, values);
	else if (!same)
	{
		MemoryContext caller = MemoryContextSwitchTo(last->context);

		last->given[0] = 0;
		MemoryContextReset(last->context);
		for (int i = 0; i < 2; i++)
			values[i] = datumCopy(values[i], false, -1);
		borel_take_bounds(last, values);
		memcpy(last->given, values, sizeof values);
		MemoryContextSwitchTo(caller);
	}
	return &last->bounds;
}

KbVector
borel_vector(Datum value, int dims, const char *other)
{
	KbVector vector = kb_vector(value);

	borel_check_length(vector.dims, dims, other);
	return vector;
}

void
borel_check_length(int length, int dims, const char *other)
{
	if (dims != 0 && length != dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vectors have different lengths: %d and %d", length, dims),
				errdetail("The length of %s is %d.", other, dims));
}

bool
borel_row_vector(Datum value, int dims, const char *other, KbVector *vector)
{
	ArrayType *array = DatumGetArrayTypeP(value);

	if (ARR_HASNULL(array) && array_contains_nulls(array))
		return false;
	*vector = borel_vector(PointerGetDatum(array), dims, other);
	return true;
}

BorelNumbers
borel_numbers(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);

	if (ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] > KB_MAX_DIMS)
		(void) kb_vector(value); /* for its error */
	return (BorelNumbers){ARR_DIMS(array)[0], (const double *) ARR_DATA_PTR(array),
						  ARR_NULLBITMAP(array)};
}

int
borel_read_corner(Datum value, double open, double **x)
{
	BorelNumbers corner = borel_numbers(value);

	*x = palloc(sizeof(double) * corner.dims);
	for (int i = 0; i < corner.dims; i++)
	{
		const double bound = borel_is_present(corner, i) ? *corner.values++ : open;

		if (isnan(bound))
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("a bound of a box cannot be NaN"),
					errhint("Write NULL or infinity for no bound."));
		(*x)[i] = bound;
	}
	return corner.dims;
}

int
borel_int_within(FunctionCallInfo fcinfo, int argument, const char *name, int least, int greatest)
{
	int value = PG_GETARG_INT32(argument);

	if (value < least || value > greatest)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at %s %d, not %d", name, value < least ? "least" : "most",
					   value < least ? least : greatest, value));
	return value;
}

const KbMap *
borel_map_argument(FunctionCallInfo fcinfo, int argument)
{
	/* Input has checked the rest, but pg_upgrade brings a value over as it is. */
	const KbMap *map = (const KbMap *) DatumGetPointer(plain_argument(fcinfo, argument, 0));

	if (map->format != KB_MAP_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this release cannot read a borel_map of format %d", map->format));
	return map;
}

KbMapSpace
borel_space(FunctionCallInfo fcinfo, int argument)
{
	static const char *const names[KB_SPACES + 1] = {
		[KB_SPACE_PLAIN] = "l2", [KB_SPACE_FITTED] = "map"};

	return kb_parse_word("metric", kb_text_argument(fcinfo, argument), names);
}
