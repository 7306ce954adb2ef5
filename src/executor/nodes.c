/* What the two plan nodes share. */
#include "postgres.h"

#include "executor/executor.h"

#include "executor/nodes.h"

/* The Limit above has refused a negative number by now. */
static bool
evaluate(ExprState *expression, ExprContext *context, int64 *result)
{
	bool null = true;
	const Datum value = expression ? ExecEvalExprSwitchContext(expression, context, &null) : 0;

	*result = null ? 0 : Max(DatumGetInt64(value), 0);
	return !null;
}

bool
kann_evaluate_limit(ExprState *count, ExprState *offset, ExprContext *context, int64 *rows,
					int64 *skipped)
{
	evaluate(offset, context, skipped);
	return evaluate(count, context, rows);
}

void
kann_pass_changed_params(CustomScanState *node)
{
	for (int i = 0; node->ss.ps.chgParam != NULL && i < list_length(node->custom_ps); i++)
		UpdateChangedParamSet(list_nth(node->custom_ps, i), node->ss.ps.chgParam);
}
