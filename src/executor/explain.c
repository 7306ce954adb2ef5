/* What EXPLAIN shows of a KannScan. */
#include "postgres.h"

#include "executor/instrument.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/ruleutils.h"

#include "executor/scan.h"
#include "index/am.h"

typedef struct Printer
{
	ExplainState *es;
	List *context;
} Printer;

static char *
deparse(const Printer *printer, Node *node)
{
	if (IsA(node, List))
		node = (Node *) make_ands_explicit((List *) node);
	return deparse_expression(node, printer->context, printer->es->verbose, false);
}

static void
show(const Printer *printer, const char *label, Node *node)
{
	if (node != NULL)
		ExplainPropertyText(label, deparse(printer, node), printer->es);
}

/* NaN unless it is a constant. */
static double
number(const Node *node)
{
	return node == NULL ? 0
		   : IsA(node, Const) && !((const Const *) node)->constisnull
			   ? (double) DatumGetInt64(((const Const *) node)->constvalue)
			   : NAN;
}

/* The rows that the limit asks for, its offset included. */
static char *
describe_k(const Printer *printer, Node *count, Node *offset)
{
	if (!isnan(number(count) + number(offset)))
		return psprintf("%.0f", number(count) + number(offset));
	return offset ? psprintf("%s + %s", deparse(printer, count), deparse(printer, offset))
				  : deparse(printer, count);
}

static bool
forget_instrumentation(PlanState *node, void *unused)
{
	if (node->instrument != NULL)
		InstrInit(node->instrument, 0);
	return planstate_tree_walker(node, forget_instrumentation, NULL);
}

static void
show_counts(const KannScanState *scan, const KannCursorStats *stats, ExplainState *es)
{
	static const char *const prefilters[] = {"other indexes", "table scan",
											 "other indexes, table scan"};

	if (stats->prefilters != 0)
		ExplainPropertyText("Prefilter", prefilters[stats->prefilters - 1], es);
	ExplainPropertyInteger("Searches", NULL, stats->searches, es);
	ExplainPropertyInteger("Cells Read", NULL, stats->counts.cells, es);
	ExplainPropertyInteger("Rows Scored", NULL, stats->counts.scored, es);
	if (stats->counts.substring_pages > 0)
		ExplainPropertyInteger("Substring Pages Read", NULL, stats->counts.substring_pages, es);
	if (stats->counts.range > 0)
		ExplainPropertyInteger("Sketch Range", NULL, stats->counts.range, es);
	ExplainPropertyInteger("Rows Reranked", NULL, stats->counts.reranked, es);
	ExplainPropertyInteger("Vectors Fetched", NULL, stats->counts.fetched, es);
	if (scan->qual != NULL || scan->distance_qual != NULL || scan->implied != NULL)
		ExplainPropertyInteger("Candidates Removed", NULL, scan->removed, es);
}

void
kann_explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const KannScanState *scan = (KannScanState *) node;
	const Printer printer = {
		es, set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors)};
	const bool hidden = scan->flags & KANN_SCAN_ROW_SECURITY;
	const bool ran = es->analyze && scan->cursor != NULL && !hidden;
	Node *count = kann_scan_expr(scan, KANN_SCAN_COUNT);
	const KannIndex index = kann_index_open(scan->index, NULL);
	const KannCursorStats stats = ran ? kann_cursor_stats(scan->cursor) : (KannCursorStats){0};
	const bool substrings =
		ran ? stats.counts.substring_pages > 0 : (scan->flags & KANN_SCAN_SUBSTRINGS) != 0;
	const bool approximate =
		ran ? stats.approximate
			: count != NULL && !substrings && !kann_search_is_exact(&index, kann_effort);

	ExplainPropertyText("Index Name", RelationGetRelationName(scan->index), es);
	if (scan->flags & KANN_SCAN_ORDERED)
		ExplainPropertyText("Order By",
							psprintf("%s%s", deparse(&printer, kann_scan_expr(scan, KANN_SCAN_KEY)),
									 scan->flags & KANN_SCAN_DESCENDING ? " DESC" : ""),
							es);
	show(&printer, "Distance Cond", kann_scan_expr(scan, KANN_SCAN_BOUNDS));
	show(&printer, "Index Filter", kann_scan_expr(scan, KANN_SCAN_COLUMNS));
	show(&printer, "Join Keys", kann_scan_expr(scan, KANN_SCAN_IMPLIED));
	show(&printer, "Table Filter", kann_scan_expr(scan, KANN_SCAN_QUALS));
	ExplainPropertyText("Search", approximate ? "approximate" : "exact", es);
	if (substrings)
		ExplainPropertyInteger("Substring Tables", NULL, index.desc->substrings->tables, es);
	if (count != NULL)
		ExplainPropertyText(
			"k", describe_k(&printer, count, kann_scan_expr(scan, KANN_SCAN_OFFSET)), es);
	if (ran)
		show_counts(scan, &stats, es);

	/* A policy's subplan runs for each candidate, and a prefilter only if many are hidden. */
	if (hidden)
		planstate_tree_walker(&node->ss.ps, forget_instrumentation, NULL);
}
