/* What scans cost, and how many rows a radius holds. */
#include "postgres.h"

#include "access/detoast.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "index/am.h"
#include "index/search/substring_scan.h"
#include "planner/cost.h"

/* In operator calls: opening a cell, and reading a byte of it. */
#define CELL_COST 40.0
#define BYTE_COST 0.008

/* In operator calls: searching a page of the substring tables. */
#define SUBSTRING_PAGE_COST 100.0

/* Testing a candidate in the table costs as much as this many rows of a table scan. */
#define CANDIDATE_ROWS 3

/* The share of rows taken to be within a radius that the recall curve says nothing about. */
#define UNKNOWN_SHARE 0.001

/* The metapage and the descriptor; the relation is closed. */
static KannIndex
peek(IndexOptInfo *info)
{
	Relation relation = index_open(info->indexoid, NoLock);
	KannIndex index = kann_index_open(relation, NULL);

	index_close(relation, NoLock);
	index.store.index = NULL;
	return index;
}

Selectivity
kann_bound_selectivity(PlannerInfo *root, IndexOptInfo *index, KbDistanceExpr *bound)
{
	const KannIndex peeked = peek(index);
	double value, within = 0;

	if (kb_estimate_operands(root, bound, &value))
		within = kb_curve_rows(&peeked.store.meta.curve, kb_comparison_radius(bound, value).high);
	return within > 0 ? Min(Max(within, 1) / Max(index->tuples, 1), 1) : UNKNOWN_SHARE;
}

/* Of reading the sketches of so many cells, and in an exact search some of the codes. */
static Cost
cells_cost(const KannIndex *index, double rows, double cells, bool exact)
{
	const KannColumn *column = index->desc->layout[0].column;
	const double row_bytes =
		column[KANN_SKETCHES].row_bytes + (exact ? column[KANN_RECORDS].row_bytes / 4.0 : 0);

	return cpu_operator_cost * cells *
		   (CELL_COST + BYTE_COST * row_bytes * rows / Max(index->store.meta.cells[0], 1));
}

/*
 * The pages that the scan should read of the substring tables, or 0. A radius that is not known yet
 * is taken to be the greatest that they serve.
 */
static double
substring_pages(PlannerInfo *root, KannScanPath *scan, const KannIndex *index)
{
	double least = INFINITY, known = INFINITY, value;
	ListCell *item;

	if (index->desc->substrings == NULL)
		return 0;
	foreach (item, scan->bounds)
	{
		KbDistanceExpr bound;

		if (!kb_match_distance_bound(root, scan->index->rel->relid,
									 (Node *) lfirst_node(RestrictInfo, item)->clause, &bound))
			continue;
		if (kb_estimate_operands(root, &bound, &value))
			known = Min(known, kb_comparison_radius(&bound, value).high);
		else
			least = index->desc->params.radii - 1;
	}
	if (kann_substring_pages(index, known) > 0)
		scan->flags |= KANN_SCAN_SUBSTRINGS;
	return kann_substring_pages(index, Min(least, known));
}

/*
 * The startup cost does not depend on the limit, so that a query's pages all get the same plan. It
 * is that of the cheaper way: a search that tests candidates, or a sort of what other indexes find.
 */
void
kann_cost_scan(PlannerInfo *root, KannScanPath *scan, bool limited)
{
	Path *path = &scan->custom.path;
	const RelOptInfo *rel = path->parent;
	const KannIndex index = peek(scan->index);
	const KannMeta *meta = &index.store.meta;
	const double rows = Max(scan->index->tuples, 1);
	const double within =
		clamp_row_est(rows * clauselist_selectivity(root, scan->bounds, 0, JOIN_INNER, NULL));
	const double share = Min(path->rows / within, 1);
	const double rank =
		scan->flags & KANN_SCAN_ORDERED ? Min(KANN_USUAL_LIMIT / share, within) : within;
	const bool exact =
		!limited || kann_effort.slack >= 0 || kann_search_is_exact(&index, kann_effort);
	const double cells =
		exact ? meta->cells[0]
			  : kb_curve_cells(&meta->curve, rank, 1 - kann_effort.recall, meta->cells[0]);
	const double failures =
		rank * Max(clauselist_selectivity(root, scan->columns, 0, JOIN_INNER, NULL) - share, 0);
	const double table_pages = substring_pages(root, scan, &index);
	QualCost quals, distance;
	Cost random_cost, sequential_cost, per_row;

	get_tablespace_page_costs(rel->reltablespace, &random_cost, &sequential_cost);
	cost_qual_eval(&quals, list_difference_ptr(rel->baserestrictinfo, scan->bounds), root);
	cost_qual_eval_node(&distance, (Node *) scan->distance.call, root);
	per_row =
		cpu_index_tuple_cost + cpu_tuple_cost + quals.per_tuple + path->pathtarget->cost.per_tuple;
	path->startup_cost =
		quals.startup + distance.startup +
		(table_pages > 0 ? cpu_operator_cost * SUBSTRING_PAGE_COST * table_pages
						 : cells_cost(&index, rows, cells, exact)) +
		failures * (quals.per_tuple +
					CANDIDATE_ROWS *
						(cpu_tuple_cost + sequential_cost * rel->pages / Max(rel->tuples, 1)));

	/* Under a limit the codes settle nearly all of the order; without one, true distances do. */
	if ((scan->flags & KANN_SCAN_ORDERED) && !limited)
		per_row += distance.per_tuple;
	if (!limited)
		per_row += 2 * cpu_operator_cost * log2(within);
	path->total_cost =
		path->startup_cost + path->rows * per_row +
		random_cost *
			Min(index_pages_fetched(path->rows, rel->pages, scan->index->pages, root), rel->pages);

	/*
	 * PostgreSQL's own sort of a bitmap or table scan starts a little faster, but cannot change to
	 * a search if the estimate is wrong. So it is preferred only for a few dozen rows.
	 */
	if (limited && (scan->bitmap != NULL || failures > 0))
	{
		const Cost rows_cost =
			scan->bitmap != NULL
				? scan->bitmap->path.total_cost
				: sequential_cost * rel->pages + (cpu_tuple_cost + quals.per_tuple) * rel->tuples;
		const Cost sort = 0.7 * (rows_cost + path->rows * distance.per_tuple) + 3 * random_cost;

		path->startup_cost = Min(path->startup_cost, sort);
		path->total_cost = Min(path->total_cost, sort + path->rows * cpu_tuple_cost);
	}
}

/* For the access method's bitmap scan, which reads every cell. */
void
kann_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
				   Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *info = path->indexinfo;
	const KannIndex index = peek(info);
	const double rows = Max(info->tuples, 1), share = path->indexclauses != NIL ? UNKNOWN_SHARE : 1;

	*selectivity = share * rows / Max(info->rel->tuples, rows);
	*startup = cells_cost(&index, rows, index.store.meta.cells[0], true);
	*total = *startup + rows * share * cpu_index_tuple_cost;
	*correlation = 0;
	*pages = info->pages;
}

/* ANALYZE records the width of a TOAST pointer, which is less than that of any array. */
static bool
is_toasted(PlannerInfo *root, Node *vector)
{
	Var *column = (Var *) strip_implicit_coercions(vector);
	RangeTblEntry *table;
	int width;

	if (!IsA(column, Var) || column->varlevelsup > 0 || IS_SPECIAL_VARNO(column->varno))
		return false;
	table = planner_rt_fetch(column->varno, root);
	width = table->rtekind == RTE_RELATION ? get_attavgwidth(table->relid, column->varattno) : 0;
	return width > 0 && width <= (int) TOAST_POINTER_SIZE;
}

PG_FUNCTION_INFO_V1(kann_distance_support);

/* The planner knows nothing of TOAST pages, which are most of what a sort by distance reads. */
Datum
kann_distance_support(PG_FUNCTION_ARGS)
{
	SupportRequestCost *request = (SupportRequestCost *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestCost) || request->root == NULL || !is_opclause(request->node) ||
		!(is_toasted(request->root, get_leftop(request->node)) ||
		  is_toasted(request->root, get_rightop(request->node))))
		PG_RETURN_POINTER(NULL);
	request->startup = 0;
	request->per_tuple = random_page_cost / 2;
	PG_RETURN_POINTER(request);
}
