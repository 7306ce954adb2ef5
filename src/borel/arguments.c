#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "borel/arguments.h"
#include "types/detoast.h"

StaticAssertDecl(KB_MAP_MAX_DIMS == KB_MAX_DIMS, "any vector can be fitted");

BorelSite *
borel_site(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(BorelSite));
	return function->fn_extra;
}

/* Fetches a toasted argument once for all the calls that pass it. `slot` is 0 or 1. */
static Datum
fetch_once(FunctionCallInfo fcinfo, int argument, int slot)
{
	struct varlena *value = PG_GETARG_RAW_VARLENA_P(argument);
	LOCAL_FCINFO(call, 2);

	if (!VARATT_IS_EXTENDED(value))
		return PointerGetDatum(value);
	call->flinfo = &borel_site(fcinfo)->fetched;
	call->flinfo->fn_mcxt = fcinfo->flinfo->fn_mcxt;
	call->args[slot] = fcinfo->args[argument];
	return PointerGetDatum(kb_detoast_argument(call, slot));
}

static void
parse_bound(BorelTextBound *bound, Datum value, MemoryContext context)
{
	text *source = DatumGetTextP(value);

	if (bound->source != NULL && VARSIZE(bound->source) == VARSIZE(source) &&
		memcmp(bound->source, source, VARSIZE(source)) == 0)
		return;

	char *string = text_to_cstring(source);
	bool array = strchr(string, '{') != NULL;
	Datum parsed = OidInputFunctionCall(array ? F_ARRAY_IN : F_FLOAT8IN, string, FLOAT8OID, -1);
	MemoryContext caller = MemoryContextSwitchTo(context);
	BorelTextBound old = *bound;

	*bound = (BorelTextBound){DatumGetTextPCopy(value),
							  datumCopy(parsed, !array && FLOAT8PASSBYVAL, array ? -1 : 8),
							  array ? FLOAT8ARRAYOID : FLOAT8OID};
	MemoryContextSwitchTo(caller);
	if (old.source != NULL)
		pfree(old.source);
	if (old.type == FLOAT8ARRAYOID)
		pfree(DatumGetPointer(old.value));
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

void
borel_bounds(FunctionCallInfo fcinfo, int first, BorelBounds *bounds)
{
	BorelSite *site = borel_site(fcinfo);
	Datum values[2] = {PG_GETARG_DATUM(first), PG_GETARG_DATUM(first + 1)};

	if (!OidIsValid(site->bound_type))
	{
		Oid *types;
		int count;

		get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
		site->bound_type = types[first];
	}

	Oid type = site->bound_type;

	if (type == FLOAT8ARRAYOID)
	{
		for (int i = 0; i < 2; i++)
			values[i] = fetch_once(fcinfo, first + i, i);
	}
	else if (type == TEXTOID)
	{
		for (int i = 0; i < 2; i++)
		{
			parse_bound(&site->text_bounds[i], values[i], fcinfo->flinfo->fn_mcxt);
			values[i] = site->text_bounds[i].value;
		}
		type = site->text_bounds[0].type;
		if (type != site->text_bounds[1].type)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("lo and hi must be both numbers or both arrays"));
	}

	if (type == FLOAT8OID)
	{
		for (int i = 0; i < 2; i++)
		{
			bounds->numbers[i] = DatumGetFloat8(values[i]);
			if (!isfinite(bounds->numbers[i]))
				ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
						errmsg("%s cannot be %s", i == 0 ? "lo" : "hi",
							   isnan(bounds->numbers[i]) ? "NaN" : "infinity"));
		}
		bounds->dims = 0;
		bounds->scale = (KbUnitScale){KB_UNIT_BOUNDS, 0, bounds->numbers, bounds->numbers + 1};
	}
	else
	{
		KbVector lo = kb_vector(values[0]), hi = borel_vector(values[1], lo.dims, "lo");

		bounds->dims = lo.dims;
		bounds->scale = (KbUnitScale){KB_UNIT_BOUNDS, 1, lo.x, hi.x};
	}
	borel_check_order(bounds->scale.lo, bounds->scale.hi, Max(bounds->dims, 1), "");
}

KbVector
borel_vector(Datum value, int dims, const char *other)
{
	KbVector vector = kb_vector(value);

	if (dims != 0 && vector.dims != dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vectors have different lengths: %d and %d", vector.dims, dims),
				errdetail("The length of %s is %d.", other, dims));
	return vector;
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
	const KbMap *map = (const KbMap *) DatumGetPointer(fetch_once(fcinfo, argument, 0));

	if (map->format != KB_MAP_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this release cannot read a borel_map of format %d", map->format));
	return map;
}

KbMapSpace
borel_space(FunctionCallInfo fcinfo, int argument)
{
	text *given = PG_GETARG_TEXT_PP(argument);
	char *name = TextDatumGetCString(DirectFunctionCall1(btrim1, PointerGetDatum(given)));

	if (pg_strcasecmp(name, "l2") == 0)
		return KB_SPACE_PLAIN;
	if (pg_strcasecmp(name, "map") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown metric \"%s\"", name), errhint("Use l2 or map."));
	return KB_SPACE_FITTED;
}

Datum
borel_new_vector(int dims, double **x)
{
	const Size bytes = ARR_OVERHEAD_NONULLS(1) + dims * sizeof(double);
	ArrayType *array = palloc0(bytes);

	SET_VARSIZE(array, bytes);
	ARR_NDIM(array) = 1;
	ARR_ELEMTYPE(array) = FLOAT8OID;
	ARR_DIMS(array)[0] = dims;
	ARR_LBOUND(array)[0] = 1;
	*x = (double *) ARR_DATA_PTR(array);
	return PointerGetDatum(array);
}
