/* The aggregates that fit a map. */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "borel/arguments.h"
#include "core/borel/fit.h"
#include "learn/classes.h"
#include "types/allocator.h"

typedef struct FitState
{
	KbSample sample;
	KnnClasses *classes; /* NULL without labels */
	uint64 *tokens;      /* by class number */
} FitState;

/*
 * Rows that differ only in their label are sorted by this. A class's number would do to tell them
 * apart, but it depends on the order of the rows, so the label's hash goes first.
 */
static uint64
label_token(FitState *state, Datum label)
{
	int known = knn_class_count(state->classes);
	int number = knn_class_number(state->classes, label);

	if (number >= KB_MAP_MAX_CLASSES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a map cannot be fitted to more than %d classes", KB_MAP_MAX_CLASSES),
				errhint("Group the labels, or fit without them."));

	text *name = knn_class_text(state->classes, number);
	uint64 hash = hash_bytes((const uint8 *) VARDATA_ANY(name), (int) VARSIZE_ANY_EXHDR(name));
	uint64 token = hash << 32 | number;

	/* A class can change its spelling, as from 1.0 to 1, and must remain one class. */
	if (number < known && token != state->tokens[number])
		for (int row = 0; row < state->sample.count; row++)
			if (state->sample.rows[row].label == state->tokens[number])
				state->sample.rows[row].label = token;
	return state->tokens[number] = token;
}

/* Skips a row whose vector or label is NULL. */
PG_FUNCTION_INFO_V1(borel_fit_step);
Datum
borel_fit_step(PG_FUNCTION_ARGS)
{
	const bool labelled = PG_NARGS() > 2;
	FitState *state = PG_ARGISNULL(0) ? NULL : (FitState *) PG_GETARG_POINTER(0);
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "borel_fit_step called outside an aggregate");
	if (PG_ARGISNULL(1) || (labelled && PG_ARGISNULL(2)))
	{
		fcinfo->isnull = state == NULL;
		PG_RETURN_POINTER(state);
	}

	KbVector v = borel_vector(PG_GETARG_DATUM(1), state ? state->sample.dims : 0, "earlier rows");

	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		state = palloc0(sizeof *state);
		state->sample = kb_sample(v.dims);
		if (labelled)
		{
			state->classes =
				knn_classes_new(get_fn_expr_argtype(fcinfo->flinfo, 2), PG_GET_COLLATION());
			state->tokens = palloc(KB_MAP_MAX_CLASSES * sizeof(uint64));
		}
		MemoryContextSwitchTo(caller);
	}

	uint64 label = labelled ? label_token(state, PG_GETARG_DATUM(2)) : 0;
	MemoryContext caller = MemoryContextSwitchTo(context);

	kb_sample_add(&state->sample, v.x, label, &kb_palloc);
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(state);
}

static Datum
finish(FitState *state, KbMapKind kind)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "borel_fit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);

	kb_sample_settle(&state->sample);

	KbMap *map = kind == KB_MAP_QUANTILES
					 ? kb_fit_quantiles(&state->sample, &kb_palloc)
					 : kb_fit_cells(&state->sample, state->classes != NULL, &kb_palloc);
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
