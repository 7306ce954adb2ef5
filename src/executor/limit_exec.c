/* The marker node: it marks the scans beneath it, passes rows through, and reports their work. */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "index/am.h"
#include "executor/limit.h"

typedef struct Marker
{
	CustomScanState node;
	PlanState *child;
	LimitState *limit;
	bool in_order; /* is there no Sort? */
	List *locks;   /* the ExecAuxRowMarks of FOR UPDATE */
	List *marks;
} Marker;

typedef struct Substitution
{
	Expr *distance;
	bool in_order;
	bool used;
	bool changed;
} Substitution;

/* Goes only through calls, since other nodes may give the CASE value a meaning of their own. */
static Node *
substitute(Node *node, void *argument)
{
	Substitution *s = argument;

	if (node == NULL)
		return NULL;
	if (IsA(node, TargetEntry) && s->in_order && ((TargetEntry *) node)->resjunk &&
		equal(((TargetEntry *) node)->expr, s->distance))
	{
		TargetEntry *unread = flatCopyTargetEntry((TargetEntry *) node);

		unread->expr = (Expr *) makeNullConst(FLOAT8OID, -1, InvalidOid);
		s->changed = true;
		return (Node *) unread;
	}
	if (equal(node, s->distance))
	{
		CaseTestExpr *known = makeNode(CaseTestExpr);
		CoalesceExpr *either = makeNode(CoalesceExpr);

		known->typeId = either->coalescetype = FLOAT8OID;
		known->typeMod = -1;
		either->args = list_make2(known, node);
		s->used = s->changed = true;
		return (Node *) either;
	}
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, OpExpr) || IsA(node, FuncExpr))
		return expression_tree_mutator(node, substitute, s);
	return node;
}

/* Detoasting a wide vector for its distance costs more than the search; spare the projection it. */
static void
spare_projection(IndexScanState *scan, KannMark *mark, bool in_order)
{
	PlanState *node = &scan->ss.ps;
	Substitution s = {linitial(((IndexScan *) node->plan)->indexorderbyorig), in_order};
	List *targets = (List *) substitute((Node *) node->plan->targetlist, &s);

	/* A subplan must not be set up twice. */
	if (!s.changed || contain_subplans((Node *) targets))
		return;
	node->ps_ProjInfo =
		ExecBuildProjectionInfo(targets, node->ps_ExprContext, node->ps_ResultTupleSlot, node,
								scan->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
	mark->takes_distance = s.used;
}

static void
mark_scan(Marker *marker, IndexScanState *scan, bool looks_past)
{
	KannMark *mark;

	if (scan->iss_NumOrderByKeys == 0 ||
		scan->iss_RelationDesc->rd_indam->amgettuple != kann_get_tuple)
		return;
	mark = palloc0(sizeof(KannMark));
	mark->limit = marker->limit;
	mark->looks_past = looks_past;
	mark->context = scan->ss.ps.ps_ExprContext;
	if (scan->ss.ps.qual != NULL &&
		(marker->in_order || kann_can_apply((Node *) scan->ss.ps.plan->qual)))
		mark->filter = scan->ss.ps.qual;
	if (scan->iss_RelationDesc->rd_opcintype[0] == FLOAT8ARRAYOID)
		spare_projection(scan, mark, marker->in_order);
	scan->iss_OrderByKeys[0].sk_func.fn_extra = mark;
	marker->marks = lappend(marker->marks, mark);
}

/* Follows the paths that the planner's reached_scans does. */
static void
mark_scans(Marker *marker, PlanState *node, bool looks_past)
{
	if (node == NULL)
		return;
	if (IsA(node, IndexScanState))
		mark_scan(marker, (IndexScanState *) node, looks_past);
	else if (IsA(node, MergeAppendState))
		for (int i = 0; i < ((MergeAppendState *) node)->ms_nplans; i++)
			mark_scans(marker, ((MergeAppendState *) node)->mergeplans[i], looks_past);
	else if (IsA(node, AppendState))
		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			mark_scans(marker, ((AppendState *) node)->appendplans[i], looks_past);
	else if (IsA(node, IncrementalSortState))
		mark_scans(marker, outerPlanState(node), true);
	else if (IsA(node, ResultState) || IsA(node, LockRowsState) || IsA(node, NestLoopState))
		mark_scans(marker, outerPlanState(node), looks_past);
}

static void
begin_marker(CustomScanState *node, EState *estate, int flags)
{
	Marker *marker = (Marker *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	PlanState *child = ExecInitNode(linitial(plan->custom_plans), estate, flags);

	marker->child = child;
	marker->in_order = IsA(child, LimitState);
	marker->limit = castNode(LimitState, marker->in_order ? child : outerPlanState(child));
	if (IsA(outerPlanState(marker->limit), LockRowsState))
		marker->locks = ((LockRowsState *) outerPlanState(marker->limit))->lr_arowMarks;
	node->custom_ps = list_make1(child);
	/* The rows come in the child's slots, not in this node's. */
	node->ss.ps.resultopsset = true;
	node->ss.ps.resultops = ExecGetResultSlotOps(child, &node->ss.ps.resultopsfixed);
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		mark_scans(marker, outerPlanState(marker->limit),
				   marker->limit->limitOption != LIMIT_OPTION_COUNT);
}

/* WHERE CURRENT OF takes the row last locked for the current one, but the Sort has read ahead. */
static void
make_current(const ExecAuxRowMark *lock, TupleTableSlot *slot)
{
	ExecRowMark *mark = lock->rowmark;
	bool null;
	Datum tid = ExecGetJunkAttribute(slot, lock->ctidAttNo, &null);

	if (null || (mark->rti != mark->prti && DatumGetObjectId(ExecGetJunkAttribute(
												slot, lock->toidAttNo, &null)) != mark->relid))
		ItemPointerSetInvalid(&mark->curCtid);
	else
		mark->curCtid = *(ItemPointer) DatumGetPointer(tid);
}

static TupleTableSlot *
exec_marker(CustomScanState *node)
{
	Marker *marker = (Marker *) node;
	TupleTableSlot *slot = ExecProcNode(marker->child);
	ListCell *item;

	if (!TupIsNull(slot))
		foreach (item, marker->locks)
			make_current(lfirst(item), slot);
	return slot;
}

static void
end_marker(CustomScanState *node)
{
	ExecEndNode(((Marker *) node)->child);
}

static void
rescan_marker(CustomScanState *node)
{
	PlanState *child = ((Marker *) node)->child;

	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(child, node->ss.ps.chgParam);
	if (child->chgParam == NULL)
		ExecReScan(child);
}

static void
explain_marker(CustomScanState *node, List *ancestors, ExplainState *es)
{
	KannCounts sum = {0};
	ListCell *item;

	if (!es->analyze)
		return;
	foreach (item, ((Marker *) node)->marks)
		kann_add_counts(&sum, &((KannMark *) lfirst(item))->counts);
	ExplainPropertyInteger("Cells Read", NULL, sum.cells, es);
	ExplainPropertyInteger("Rows Scored", NULL, sum.scored, es);
	if (sum.range > 0)
		ExplainPropertyInteger("Sketch Range", NULL, sum.range, es);
	ExplainPropertyInteger("Rows Reranked", NULL, sum.reranked, es);
	ExplainPropertyInteger("Vectors Fetched", NULL, sum.fetched, es);
}

static Node *
create_marker(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "KannLimit",
		.BeginCustomScan = begin_marker,
		.ExecCustomScan = exec_marker,
		.EndCustomScan = end_marker,
		.ReScanCustomScan = rescan_marker,
		.ExplainCustomScan = explain_marker,
	};
	Marker *marker = (Marker *) newNode(sizeof(Marker), T_CustomScanState);

	marker->node.methods = &methods;
	return (Node *) marker;
}

const CustomScanMethods kann_marker_methods = {"KannLimit", create_marker};
