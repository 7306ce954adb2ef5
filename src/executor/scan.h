/* The state of a KannScan, which its execution and its EXPLAIN output share. */
#ifndef KB_EXECUTOR_SCAN_H
#define KB_EXECUTOR_SCAN_H

#include "commands/explain.h"

#include "executor/nodes.h"
#include "index/search/cursor.h"
#include "types/distance_expr.h"

/* A distance expression, with its operands ready to be evaluated. */
typedef struct KannBoundExpr
{
	KbDistanceExpr match;
	List *operands; /* ExprStates, or NULLs */
} KannBoundExpr;

typedef struct KannScanState
{
	CustomScanState node;
	int flags;
	Relation index;
	KannCursor *cursor;
	bool started;

	ExprState *count, *offset, *query;
	KannBoundExpr key;
	ExprState *key_value; /* NULL if the planner knew the key's direction */
	List *bounds;         /* of KannBoundExpr */
	ExprState *qual, *distance_qual, *volatile_qual;
	KannColumnFilter *columns;
	PlanState *bitmap;
	ExprState *implied, *keys;
	bool tests_keys; /* are they few enough to compare each candidate with? */

	ExprContext *row_context;   /* for expressions on the table's row */
	ProjectionInfo *fill;       /* from that row to the scan slot */
	ExprState *distance;        /* NULL if nothing reads it */
	ProjectionInfo *project;    /* from the scan slot to the result; may be NULL */
	TupleTableSlot *marked_row; /* only under EvalPlanQual */
	int64 removed;
} KannScanState;

static inline Node *
kann_scan_expr(const KannScanState *scan, KannScanExpr which)
{
	return list_nth(((CustomScan *) scan->node.ss.ps.plan)->custom_exprs, which);
}

extern void kann_explain_scan(CustomScanState *node, List *ancestors, ExplainState *es);

#endif
