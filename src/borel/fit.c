/* The aggregates that fit a map. */
#include "postgres.h"

#include "utils/memutils.h"

#include "borel/arguments.h"
#include "core/borel/fit.h"
#include "access/classes.h"
#include "types/allocator.h"

typedef struct FitState
{
	KbRowSet *rows;
	int dims;
	KbClasses *classes; /* NULL without labels */
} FitState;

/* Skips a row whose label, vector or any coordinate is NULL. */
PG_FUNCTION_INFO_V1(borel_fit_step);
Datum
borel_fit_step(PG_FUNCTION_ARGS)
{
	const bool labelled = PG_NARGS() > 2;
	FitState *state = PG_ARGISNULL(0) ? NULL : (FitState *) PG_GETARG_POINTER(0);
	MemoryContext context;
	KbVector v;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "borel_fit_step called outside an aggregate");
	if (PG_ARGISNULL(1) || (labelled && PG_ARGISNULL(2)) ||
		!borel_row_vector(PG_GETARG_DATUM(1), state ? state->dims : 0, "earlier rows", &v))
	{
		fcinfo->isnull = state == NULL;
		PG_RETURN_POINTER(state);
	}
	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		state = palloc0(sizeof *state);
		state->dims = v.dims;
		state->rows = kb_fit_rowset(v.dims, &kb_palloc);
		if (labelled)
			state->classes =
				kb_classes_new(get_fn_expr_argtype(fcinfo->flinfo, 2), PG_GET_COLLATION());
		MemoryContextSwitchTo(caller);
	}

	const int label = labelled ? kb_class_number(state->classes, PG_GETARG_DATUM(2)) : 0;
	MemoryContext caller = MemoryContextSwitchTo(context);

	if (label >= KB_MAP_MAX_CLASSES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a map cannot be fitted to more than %d classes", KB_MAP_MAX_CLASSES),
				errhint("Group the labels, or fit without them."));
	kb_rowset_add(state->rows, v.x, label, 0);
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(state);
}

static Datum
finish(FitState *state, KbMapKind kind)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "borel_fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	const KbSample sample = kb_rowset_sample(state->rows);
	KbMap *map = kind == KB_MAP_QUANTILES
					 ? kb_fit_quantiles(&sample, &kb_palloc)
					 : kb_fit_cells(&sample, state->classes != NULL, &kb_palloc);
	const Size bytes = kb_map_bytes(map);

	MemoryContextSwitchTo(caller);
	map = memcpy(palloc(bytes), map, bytes);
	SET_VARSIZE(map, bytes);
	MemoryContextDelete(work);
	return PointerGetDatum(map);
}

PG_FUNCTION_INFO_V1(borel_fit_final);
Datum
borel_fit_final(PG_FUNCTION_ARGS)
{
	return finish((FitState *) PG_GETARG_POINTER(0), KB_MAP_CELLS);
}

PG_FUNCTION_INFO_V1(borel_fit_quantiles_final);
Datum
borel_fit_quantiles_final(PG_FUNCTION_ARGS)
{
	return finish((FitState *) PG_GETARG_POINTER(0), KB_MAP_QUANTILES);
}
