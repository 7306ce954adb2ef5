/* Executing and explaining a BorelScan. */
#include "postgres.h"

#include <math.h>

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "borel/scan/box.h"
#include "borel/scan/nearest.h"
#include "borel/scan/scan.h"
#include "compat.h"

typedef struct BorelScanState
{
	CustomScanState node;
	const BorelPlan *plan;
	KbUnitScale scale;
	List *operands;
	ExprState *recheck;
	ExprState *filter;   /* the plan's qual, which must be tested before a distance is computed */
	ExprState *distance; /* NULL for a box search */

	BorelTree tree;
	IndexFetchTableData *fetch;
	int64 fetches;

	/* The current search. */
	MemoryContext context;
	bool started;
	BorelQuery query;
	BorelBoxWalk box;
	BorelNearest *nearest;
} BorelScanState;

static List *
expressions(const CustomScanState *node, int which)
{
	return list_nth(((CustomScan *) node->ss.ps.plan)->custom_exprs, which);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	BorelScanState *state = (BorelScanState *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	Relation table = node->ss.ss_currentRelation;
	PlanState *parent = &node->ss.ps;
	int dims;

	/* The node was set up for virtual tuples, which have no system columns; do it again. */
	parent->subPlan = NIL;
	parent->qual = NULL;
	ExecInitScanTupleSlot(estate, &node->ss, RelationGetDescr(table), table_slot_callbacks(table));
	ExecAssignScanProjectionInfo(&node->ss);
	state->filter = ExecInitQual(plan->scan.plan.qual, parent);
	state->recheck = ExecInitQual(expressions(node, BOREL_RECHECKS), parent);
	state->operands = ExecInitExprList(expressions(node, BOREL_OPERANDS), parent);
	if (expressions(node, BOREL_DISTANCE) != NIL)
		state->distance = ExecInitExpr(linitial(expressions(node, BOREL_DISTANCE)), parent);
	state->plan =
		(const BorelPlan *) DatumGetPointer(linitial_node(Const, plan->custom_private)->constvalue);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	(void) borel_key_scale(state->plan->kind, list_copy_tail(plan->custom_private, 1),
						   &state->scale, &dims);
	state->tree = (BorelTree){
		index_open(state->plan->index, exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode),
		estate->es_snapshot, state->plan->kind != BOREL_TOTAL};
	state->fetch = table_index_fetch_begin(table);
	state->context =
		AllocSetContextCreate(CurrentMemoryContext, "BorelScan", ALLOCSET_DEFAULT_SIZES);
	state->box = (BorelBoxWalk){&state->tree, &state->query, table};
	state->box.index_only = state->plan->index_only && state->filter == NULL &&
							parent->ps_ProjInfo != NULL &&
							!contain_var_clause((Node *) plan->scan.plan.targetlist);
}

/* Evaluates the operands, and starts a search. */
static void
start_search(BorelScanState *state)
{
	const BorelPlan *plan = state->plan;
	MemoryContext caller = MemoryContextSwitchTo(state->context);

	MemoryContextReset(state->context);
	borel_query_begin(&state->query, plan->kind, state->scale, plan->dims, plan->vector);
	for (int c = 0; c < plan->count; c++)
	{
		NullableDatum operands[2];

		for (int i = 0; i < 2; i++)
			operands[i].value = ExecEvalExpr(list_nth(state->operands, 2 * c + i),
											 state->node.ss.ps.ps_ExprContext, &operands[i].isnull);
		borel_query_add(&state->query, &plan->conditions[c], operands);
	}
	borel_tree_begin(&state->tree);
	if (state->distance != NULL)
		state->nearest = borel_nearest_begin(&state->tree, &state->query);
	else
		borel_box_begin(&state->box);
	state->started = true;
	MemoryContextSwitchTo(caller);
}

/* Does the row in `slot` meet all clauses? `inner` says that its key answers the rechecks. */
static bool
passes(BorelScanState *state, TupleTableSlot *slot, bool inner)
{
	ExprContext *context = state->node.ss.ps.ps_ExprContext;

	context->ecxt_scantuple = slot;
	ResetExprContext(context);
	if (!inner && !ExecQual(state->recheck, context))
	{
		InstrCountFiltered2(state, 1);
		return false;
	}
	if (ExecQual(state->filter, context))
		return true;
	InstrCountFiltered1(state, 1);
	return false;
}

/* Puts the visible version of an index entry's row in the scan slot, and tests it. */
static bool
fetch_row(BorelScanState *state, ItemPointer tid, bool inner)
{
	TupleTableSlot *slot = state->node.ss.ss_ScanTupleSlot;
	bool again = false;

	CHECK_FOR_INTERRUPTS();
	state->fetches++;
	if (!table_index_fetch_tuple(state->fetch, tid, state->tree.snapshot, slot, &again, NULL))
		return false;
	pgstat_count_heap_fetch(state->tree.index);
	return passes(state, slot, inner);
}

static TupleTableSlot *
next_in_box(ScanState *node)
{
	BorelScanState *state = (BorelScanState *) node;
	BorelBoxWalk *box = &state->box;
	ItemPointerData tid;

	if (!state->started)
		start_search(state);
	while (box->counted > 0 || box->position < box->count || borel_box_fill(box))
	{
		/* Nothing reads this row's columns. */
		if (box->counted > 0)
		{
			box->counted--;
			return TupIsNull(node->ss_ScanTupleSlot) ? ExecStoreAllNullTuple(node->ss_ScanTupleSlot)
													 : node->ss_ScanTupleSlot;
		}

		const bool inner = borel_box_take(box, &tid);

		if (fetch_row(state, &tid, inner))
			return node->ss_ScanTupleSlot;
	}
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

static TupleTableSlot *
next_nearest(ScanState *node)
{
	BorelScanState *state = (BorelScanState *) node;
	TupleTableSlot *slot = node->ss_ScanTupleSlot;
	ItemPointerData tid;
	BorelStep step;

	if (!state->started)
		start_search(state);
	while ((step = borel_nearest_next(state->nearest, &tid)) != BOREL_DONE)
	{
		bool null;

		if (step == BOREL_NEAREST)
		{
			if (!table_tuple_fetch_row_version(node->ss_currentRelation, &tid, state->tree.snapshot,
											   slot))
				elog(ERROR, "could not fetch a row again");
			return slot;
		}
		if (!fetch_row(state, &tid, false))
			continue;
		if (step == BOREL_UNMEASURED)
			return slot;

		const Datum distance =
			ExecEvalExprSwitchContext(state->distance, node->ps.ps_ExprContext, &null);

		borel_nearest_queue(state->nearest, &slot->tts_tid,
							null ? INFINITY : DatumGetFloat8(distance));
	}
	return ExecClearTuple(slot);
}

/* For EvalPlanQual. */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	return passes((BorelScanState *) node, slot, false);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, ((BorelScanState *) node)->distance ? next_nearest : next_in_box,
					recheck_row);
}

static void
restart_scan(CustomScanState *node)
{
	((BorelScanState *) node)->started = false;
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	BorelScanState *state = (BorelScanState *) node;

	if (state->fetch == NULL)
		return;
	borel_box_end(&state->box);
	table_index_fetch_end(state->fetch);
	index_close(state->tree.index, NoLock);
}

static void
explain_expressions(CustomScanState *node, int which, const char *label, List *ancestors,
					ExplainState *es)
{
	if (expressions(node, which) != NIL)
		ExplainPropertyText(
			label,
			deparse_expression(
				(Node *) make_ands_explicit(expressions(node, which)),
				set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors), es->verbose,
				false),
			es);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const BorelScanState *state = (BorelScanState *) node;

	ExplainPropertyText("Index", get_rel_name(state->plan->index), es);
	explain_expressions(node, BOREL_CLAUSES, "Index Cond", ancestors, es);
	explain_expressions(node, BOREL_DISTANCE, "Order By", ancestors, es);
	if (!es->analyze)
		return;
	ExplainPropertyInteger("Index Leaves", NULL, state->tree.leaves_read, es);
	ExplainPropertyInteger("Heap Fetches", NULL, state->fetches, es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "BorelScan",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = execute_scan,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = restart_scan,
											  .ExplainCustomScan = explain_scan};
	CustomScanState *node = (CustomScanState *) newNode(sizeof(BorelScanState), T_CustomScanState);

	node->methods = &methods;
	return (Node *) node;
}

const CustomScanMethods borel_scan_methods = {"BorelScan", create_state};
