/* KannScan: evaluates a query's operands, and gives the rows of a cursor with their distances. */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"

#include "executor/scan.h"
#include "index/am.h"

/* With more keys than this, the implied clause costs more to apply than it saves. */
#define MOST_KEYS 1024

static int
field(const KannScanState *scan, KannScanField which)
{
	return list_nth_int(((CustomScan *) scan->node.ss.ps.plan)->custom_private, which);
}

/* The planner made expressions refer to the scan slot. This makes them refer to the table's row. */
static Node *
on_table_row(Node *node, void *scan_tlist)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return (Node *) list_nth_node(TargetEntry, scan_tlist, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, on_table_row, scan_tlist);
}

static Node *
table_expr(const KannScanState *scan, KannScanExpr which)
{
	return on_table_row(kann_scan_expr(scan, which),
						((CustomScan *) scan->node.ss.ps.plan)->custom_scan_tlist);
}

/* A sort key that nobody selects is not worth detoasting a vector for. */
static bool
is_distance_read(const KannScanState *scan)
{
	const CustomScan *plan = (CustomScan *) scan->node.ss.ps.plan;
	Bitmapset *columns = NULL;
	ListCell *item;

	foreach (item, plan->scan.plan.targetlist)
		if (!(lfirst_node(TargetEntry, item)->resjunk && (scan->flags & KANN_SCAN_SORTS_PAGE)))
			pull_varattnos(lfirst(item), INDEX_VAR, &columns);
	pull_varattnos((Node *) plan->scan.plan.qual, INDEX_VAR, &columns);
	return bms_is_member(list_length(plan->custom_scan_tlist) - FirstLowInvalidHeapAttributeNumber,
						 columns);
}

static void
init_distance_exprs(KannScanState *scan, Index varno)
{
	PlanState *ps = &scan->node.ss.ps;
	List *bounds = (List *) table_expr(scan, KANN_SCAN_BOUNDS);
	ListCell *item;

	if (!kb_match_distance(NULL, varno, table_expr(scan, KANN_SCAN_KEY), &scan->key.match))
		elog(ERROR, "the key of a KannScan is not a distance");
	scan->key.operands = ExecInitExprList(scan->key.match.operands, ps);
	if (!kb_has_constant_operands(&scan->key.match))
		scan->key_value = ExecInitExpr((Expr *) table_expr(scan, KANN_SCAN_KEY), ps);
	scan->query = ExecInitExpr(scan->key.match.query, ps);
	scan->distance_qual = ExecInitQual(bounds, ps);
	foreach (item, bounds)
	{
		KannBoundExpr *bound = palloc(sizeof(KannBoundExpr));

		if (!kb_match_distance_bound(NULL, varno, lfirst(item), &bound->match))
			elog(ERROR, "a bound of a KannScan is not on a distance");
		bound->operands = ExecInitExprList(bound->match.operands, ps);
		scan->bounds = lappend(scan->bounds, bound);
	}
}

/* Sets up the expressions that read the table's row, whose slot is not of the scan slot's kind. */
static void
init_row_exprs(KannScanState *scan)
{
	PlanState *ps = &scan->node.ss.ps;
	const CustomScan *plan = (CustomScan *) ps->plan;
	ScalarArrayOpExpr *implied = (ScalarArrayOpExpr *) table_expr(scan, KANN_SCAN_IMPLIED);
	List *columns = list_copy(plan->custom_scan_tlist);
	TupleDesc scan_fields = ps->scandesc;

	ps->scandesc = RelationGetDescr(scan->node.ss.ss_currentRelation);
	ps->scanopsfixed = false;
	scan->qual = ExecInitQual((List *) table_expr(scan, KANN_SCAN_QUALS), ps);
	scan->columns = kann_column_filter(scan->index, plan->scan.scanrelid,
									   (List *) table_expr(scan, KANN_SCAN_COLUMNS), ps);
	init_distance_exprs(scan, plan->scan.scanrelid);
	if (implied != NULL)
	{
		scan->implied = ExecInitQual(list_make1(implied), ps);
		scan->keys = ExecInitExpr(lsecond(implied->args), ps);
	}
	if (scan->flags & KANN_SCAN_HAS_DISTANCE)
	{
		scan->distance = is_distance_read(scan)
							 ? ExecInitExpr(llast_node(TargetEntry, columns)->expr, ps)
							 : NULL;
		columns = list_delete_last(columns);
	}
	scan->fill = ExecBuildProjectionInfo(columns, scan->row_context, scan->node.ss.ss_ScanTupleSlot,
										 ps, ps->scandesc);
	ps->scandesc = scan_fields;
	ps->scanopsfixed = true;
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	KannScanState *scan = (KannScanState *) node;
	PlanState *ps = &node->ss.ps;
	const CustomScan *plan = (CustomScan *) ps->plan;

	scan->flags = field(scan, KANN_SCAN_FLAGS);
	scan->index = index_open((Oid) field(scan, KANN_SCAN_INDEX),
							 exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode);
	scan->row_context = CreateExprContext(estate);
	scan->count = ExecInitExpr((Expr *) kann_scan_expr(scan, KANN_SCAN_COUNT), ps);
	scan->offset = ExecInitExpr((Expr *) kann_scan_expr(scan, KANN_SCAN_OFFSET), ps);
	init_row_exprs(scan);
	if (estate->es_epq_active != NULL)
		scan->marked_row = table_slot_create(node->ss.ss_currentRelation, &estate->es_tupleTable);

	/* ExecScan is left only to fetch rows, since it gives the table's row and not the scan slot. */
	scan->project = ps->ps_ProjInfo;
	scan->volatile_qual = ps->qual;
	ps->ps_ProjInfo = NULL;
	ps->qual = NULL;
	if (plan->custom_plans != NIL)
	{
		scan->bitmap = ExecInitNode(linitial(plan->custom_plans), estate, eflags);
		node->custom_ps = list_make1(scan->bitmap);
	}
}

/* Sets a chain's operands, and *bound for a comparison. False if one is NULL. */
static bool
bind_operands(KannScanState *scan, KannBoundExpr *expr, double *bound)
{
	KbChain *chain = &expr->match.chain;
	ListCell *item;

	foreach (item, expr->operands)
	{
		const int i = foreach_current_index(item);
		ExprState *operand = lfirst(item);
		Datum value;
		bool null;

		if (operand == NULL)
			continue;
		value = ExecEvalExpr(operand, scan->row_context, &null);
		if (null)
			return false;
		*(i < chain->count ? &chain->steps[i].operand : bound) =
			kb_operand_value(value, exprType((Node *) operand->expr));
	}
	return true;
}

/* Turns the conditions on the distance into a radius. False if no row can meet them. */
static bool
bind_bounds(KannScanState *scan, KannRequest *request)
{
	ListCell *item;

	foreach (item, scan->bounds)
	{
		KannBoundExpr *expr = lfirst(item);
		KbBounds radius;
		double bound = 0;

		if (request->query_is_null || !bind_operands(scan, expr, &bound))
			return false;
		radius = kb_comparison_radius(&expr->match, bound);
		request->radius = Min(request->radius, radius.high);
		request->filter.inner_radius = Min(request->filter.inner_radius, radius.low);
		/* NaN is greater than every other number, and equal to itself. */
		request->nan_rows &= expr->match.strategy > BTEqualStrategyNumber || isnan(bound) ||
							 kb_chain_direction(&expr->match.chain) == 0;
		request->null_rows = false;
	}
	return true;
}

static bool
passes(void *argument, TupleTableSlot *slot, bool test_distance)
{
	KannScanState *scan = argument;
	ExprContext *context = scan->row_context;
	bool passed;

	context->ecxt_scantuple = slot;
	passed = (!scan->tests_keys || ExecQual(scan->implied, context)) &&
			 ExecQual(scan->qual, context) &&
			 (!test_distance || ExecQual(scan->distance_qual, context));
	ResetExprContext(context);
	scan->removed += !passed;
	return passed;
}

static TIDBitmap *
run_bitmap(void *argument)
{
	KannScanState *scan = argument;
	MemoryContext caller = MemoryContextSwitchTo(scan->node.ss.ps.state->es_query_cxt);
	Node *bitmap;

	ExecReScan(scan->bitmap);
	bitmap = MultiExecProcNode(scan->bitmap);
	MemoryContextSwitchTo(caller);
	return (TIDBitmap *) bitmap;
}

/* For a key whose operands turn out not to make it rise with the distance. */
static bool
sort_key(void *argument, TupleTableSlot *row, double *key)
{
	const KannScanState *scan = argument;
	MemoryContext caller = MemoryContextSwitchTo(scan->row_context->ecxt_per_tuple_memory);
	Datum value;
	bool null;

	scan->row_context->ecxt_scantuple = row;
	value = ExecEvalExpr(scan->key_value, scan->row_context, &null);
	*key = null ? 0 : kb_operand_value(value, exprType((Node *) scan->key_value->expr));
	if (scan->flags & KANN_SCAN_DESCENDING)
		*key = -*key;
	MemoryContextSwitchTo(caller);
	ResetExprContext(scan->row_context);
	return !null;
}

static bool
has_few_keys(KannScanState *scan)
{
	bool null;
	ArrayType *keys = DatumGetArrayTypeP(ExecEvalExpr(scan->keys, scan->row_context, &null));

	Assert(!null);
	return ArrayGetNItems(ARR_NDIM(keys), ARR_DIMS(keys)) <= MOST_KEYS;
}

static void
bind_limit(KannScanState *scan, KannRequest *request)
{
	int64 count, offset;

	request->effort = kann_effort;
	if (!kann_evaluate_limit(scan->count, scan->offset, scan->row_context, &count, &offset))
	{
		request->effort.recall = 1;
		return;
	}
	request->expected_rows =
		ceil(Max((double) count + (double) offset, 1) * field(scan, KANN_SCAN_ROWS_EACH) / 100);
	if (scan->flags & KANN_SCAN_READS_TIES)
		request->expected_rows +=
			scan->key.match.function->type->bits ? request->expected_rows + 4 : 1;
	if (scan->flags & KANN_SCAN_SORTS_PAGE)
	{
		request->page_offset = offset;
		request->page_rows = count;
	}
}

static void
start(KannScanState *scan)
{
	EState *estate = scan->node.ss.ps.state;
	const int direction = scan->flags & KANN_SCAN_DESCENDING ? -1 : 1;
	KannRequest request = {
		.function = scan->key.match.function,
		.radius = INFINITY,
		.nan_rows = true,
		.null_rows = !(scan->flags & KANN_SCAN_NO_NULLS),
		.filter = {scan->qual != NULL, scan->bounds != NIL, INFINITY, passes, scan},
		.bitmap_first = scan->flags & KANN_SCAN_BITMAP_FIRST,
		.ordered = scan->flags & KANN_SCAN_ORDERED,
		.nan_first = scan->flags & KANN_SCAN_DESCENDING,
		.nulls_first = scan->flags & KANN_SCAN_NULLS_FIRST,
		.argument = scan,
		.wants_distance = scan->distance != NULL,
	};
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	if (scan->cursor == NULL)
		scan->cursor =
			kann_cursor_open(scan->index, scan->node.ss.ss_currentRelation, estate->es_snapshot);
	MemoryContextSwitchTo(kann_cursor_reset(scan->cursor));
	scan->started = true;
	request.query = ExecEvalExpr(scan->query, scan->row_context, &request.query_is_null);
	bind_limit(scan, &request);
	if (request.ordered && scan->key_value != NULL &&
		bind_operands(scan, &scan->key, &(double){0}) &&
		kb_chain_direction(&scan->key.match.chain) != direction)
		request.sort_key = sort_key;
	scan->tests_keys = scan->keys != NULL && has_few_keys(scan);
	request.filter.any |= scan->tests_keys;
	if (scan->bitmap != NULL && (scan->keys == NULL || scan->tests_keys))
		request.bitmap = run_bitmap;
	request.columns = scan->columns;
	if (request.columns != NULL)
		kann_column_filter_bind(request.columns);
	if (bind_bounds(scan, &request))
		kann_cursor_start(scan->cursor, &request);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	KannScanState *scan = (KannScanState *) node;

	if (!scan->started)
		start(scan);
	return kann_cursor_next(scan->cursor);
}

/* EvalPlanQual: does the row's newest version still qualify? */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	return passes(node, slot, true);
}

/* EvalPlanQual fetches a row that is not locked into the scan slot, so that must be the table's. */
static TupleTableSlot *
fetch_row(KannScanState *scan)
{
	ScanState *node = &scan->node.ss;
	TupleTableSlot *scan_slot = node->ss_ScanTupleSlot, *row;

	if (scan->marked_row != NULL)
		node->ss_ScanTupleSlot = scan->marked_row;
	row = ExecScan(node, next_row, recheck_row);
	node->ss_ScanTupleSlot = scan_slot;
	return row;
}

static void
fill_scan_slot(KannScanState *scan, TupleTableSlot *row)
{
	TupleTableSlot *slot = scan->node.ss.ss_ScanTupleSlot;
	const int last = slot->tts_tupleDescriptor->natts - 1;
	double distance;

	ResetExprContext(scan->row_context);
	scan->row_context->ecxt_scantuple = row;
	ExecProject(scan->fill);
	slot->tts_tid = row->tts_tid;
	slot->tts_tableOid = row->tts_tableOid;
	if (scan->flags & KANN_SCAN_HAS_DISTANCE)
		slot->tts_isnull[last] = scan->distance == NULL;
	if (scan->distance != NULL)
		slot->tts_values[last] = scan->started && kann_cursor_distance(scan->cursor, &distance)
									 ? Float8GetDatum(distance)
									 : ExecEvalExprSwitchContext(scan->distance, scan->row_context,
																 &slot->tts_isnull[last]);
}

static TupleTableSlot *
exec_scan(CustomScanState *node)
{
	KannScanState *scan = (KannScanState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;

	/* Volatile quals are tested once, on rows in the order of output. */
	for (;;)
	{
		TupleTableSlot *row = fetch_row(scan);

		if (TupIsNull(row))
			return NULL;
		fill_scan_slot(scan, row);
		context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
		if (ExecQual(scan->volatile_qual, context))
			return scan->project ? ExecProject(scan->project) : node->ss.ss_ScanTupleSlot;
		if (!(scan->flags & KANN_SCAN_ROW_SECURITY))
			InstrCountFiltered1(node, 1);
	}
}

static void
rescan(CustomScanState *node)
{
	((KannScanState *) node)->started = false;
	kann_pass_changed_params(node);
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	KannScanState *scan = (KannScanState *) node;

	if (scan->cursor != NULL)
		kann_cursor_close(scan->cursor);
	ExecEndNode(scan->bitmap);
	index_close(scan->index, NoLock);
}

static Node *
create_scan(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "KannScan",
		.BeginCustomScan = begin_scan,
		.ExecCustomScan = exec_scan,
		.EndCustomScan = end_scan,
		.ReScanCustomScan = rescan,
		.ExplainCustomScan = kann_explain_scan,
	};
	KannScanState *scan = (KannScanState *) newNode(sizeof(KannScanState), T_CustomScanState);

	scan->node.methods = &methods;
	return (Node *) scan;
}

const CustomScanMethods kann_scan_methods = {"KannScan", create_scan};
