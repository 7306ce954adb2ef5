/* knn_vote and knn_mean: the vote among whatever rows a query supplies. */
#include "postgres.h"

#include <math.h>

#include "access/classes.h"

/* Twice as many would not fit one allocation. */
#define MAX_VOTERS (1 << 24)

typedef struct VoteState
{
	KbClasses *classes; /* NULL for a mean */
	KbNeighbor *voters;
	int count;
	int capacity;
	double heaviest;
} VoteState;

static double
weight_argument(FunctionCallInfo fcinfo)
{
	double weight = PG_NARGS() < 4 ? 1 : PG_ARGISNULL(3) ? 0 : PG_GETARG_FLOAT8(3);

	if (!(weight >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a weight cannot be %s", isnan(weight) ? "NaN" : "negative"));
	return weight;
}

static Datum
add_voter(FunctionCallInfo fcinfo, bool labelled)
{
	MemoryContext context;
	VoteState *state;
	double weight = weight_argument(fcinfo);

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "a vote's step was called outside an aggregate");
	if (PG_ARGISNULL(0))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		state = palloc0(sizeof *state);
		state->capacity = 8;
		state->voters = palloc(state->capacity * sizeof(KbNeighbor));
		if (labelled)
			state->classes =
				kb_classes_new(get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GET_COLLATION());
		MemoryContextSwitchTo(caller);
	}
	else
		state = (VoteState *) PG_GETARG_POINTER(0);

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || isnan(PG_GETARG_FLOAT8(2)) || weight == 0)
		PG_RETURN_POINTER(state);

	if (state->count == MAX_VOTERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a vote cannot have more than %d rows", MAX_VOTERS),
				errhint("Pass only the nearest rows, with ORDER BY and LIMIT."));
	if (state->count == state->capacity)
	{
		state->voters = repalloc(state->voters, sizeof(KbNeighbor) * 2 * state->capacity);
		state->capacity *= 2;
	}
	state->voters[state->count++] =
		(KbNeighbor){.distance = PG_GETARG_FLOAT8(2),
					 .weight = weight,
					 .value = labelled ? kb_class_number(state->classes, PG_GETARG_DATUM(1))
									   : PG_GETARG_FLOAT8(1)};
	state->heaviest = Max(state->heaviest, weight);
	PG_RETURN_POINTER(state);
}

/* A copy, since a window calls the final function again. Infinite weights take the whole vote. */
static int
copy_voters(FunctionCallInfo fcinfo, KbNeighbor **voters)
{
	const VoteState *state = PG_ARGISNULL(0) ? NULL : (VoteState *) PG_GETARG_POINTER(0);
	int count = 0, exponent;

	if (state == NULL)
		return 0;
	*voters = palloc(state->count * sizeof(KbNeighbor));
	(void) frexp(state->heaviest, &exponent);
	for (int i = 0; i < state->count; i++)
	{
		KbNeighbor voter = state->voters[i];

		if (isinf(state->heaviest))
			voter.weight = isinf(voter.weight) ? 1 : 0;
		else
			voter.weight = ldexp(voter.weight, -exponent); /* so that no sum overflows */
		if (voter.weight > 0)
			(*voters)[count++] = voter;
	}
	return kb_vote_merge(*voters, count);
}

PG_FUNCTION_INFO_V1(knn_vote_step);
Datum
knn_vote_step(PG_FUNCTION_ARGS)
{
	return add_voter(fcinfo, true);
}

PG_FUNCTION_INFO_V1(knn_vote_final);
Datum
knn_vote_final(PG_FUNCTION_ARGS)
{
	KbNeighbor *voters;
	int count = copy_voters(fcinfo, &voters);
	KbClasses *classes;

	if (count == 0)
		PG_RETURN_NULL();
	classes = ((VoteState *) PG_GETARG_POINTER(0))->classes;
	kb_vote_tally(voters, count, kb_class_order(classes));
	return kb_class_label(classes, (int) voters[0].value);
}

PG_FUNCTION_INFO_V1(knn_mean_step);
Datum
knn_mean_step(PG_FUNCTION_ARGS)
{
	return add_voter(fcinfo, false);
}

PG_FUNCTION_INFO_V1(knn_mean_final);
Datum
knn_mean_final(PG_FUNCTION_ARGS)
{
	KbNeighbor *voters;
	int count = copy_voters(fcinfo, &voters);

	if (count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_vote_mean(voters, count));
}

PG_FUNCTION_INFO_V1(knn_weight);
Datum
knn_weight(PG_FUNCTION_ARGS)
{
	double distance = PG_GETARG_FLOAT8(0);

	if (distance < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a negative distance has no inverse-distance weight"));
	PG_RETURN_FLOAT8(isnan(distance) ? 0 : distance == 0 ? INFINITY : 1 / distance);
}
