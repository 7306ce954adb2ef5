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

#include "compat.h"
#include "index/am.h"
#include "planner/paths.h"

/* In operator calls: opening a cell, and reading a byte of it. */
#define CELL_COST 40.0
#define BYTE_COST 0.008

/* The share of rows taken to be within a radius that the profile says nothing about. */
#define UNKNOWN_SHARE 0.001

static KannIndex
peek(IndexOptInfo *info)
{
	Relation relation = index_open(info->indexoid, NoLock);
	KannIndex index = kann_index_open(relation, NULL);

	index_close(relation, NoLock);
	index.store.index = NULL;
	return index;
}

static Selectivity
share_within(PlannerInfo *root, const KannIndex *index, double rows, Node *radius)
{
	Const *known = (Const *) estimate_expression_value(root, radius);
	double within = 0;

	if (IsA(known, Const) && !known->constisnull)
		within = kb_curve_rows(&index->store.meta.curve, known->consttype == FLOAT4OID
															 ? DatumGetFloat4(known->constvalue)
															 : DatumGetFloat8(known->constvalue));
	return within > 0 ? Min(Max(within, 1) / Max(rows, 1), 1) : UNKNOWN_SHARE;
}

Selectivity
kann_radius_selectivity(PlannerInfo *root, IndexOptInfo *info, Node *radius)
{
	KannIndex index = peek(info);

	return share_within(root, &index, info->tuples, radius);
}

/* Will the scan be marked, as far as can be told before there is a plan above it? */
static bool
is_limited(const PlannerInfo *root, const IndexPath *path)
{
	const Query *query = root->parse;
	const Node *count = query->limitCount;

	return path->indexorderbys != NIL && count != NULL &&
		   !(IsA(count, Const) && ((const Const *) count)->constisnull) && !query->hasAggs &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->groupClause == NIL &&
		   query->distinctClause == NIL;
}

static double
wanted_rows(const PlannerInfo *root)
{
	return root->limit_tuples > 0 ? root->limit_tuples : KANN_USUAL_LIMIT;
}

/* The rank of the last wanted row, among the `matches` rows that the index would give. */
static double
last_rank(const PlannerInfo *root, const RelOptInfo *rel, double matches)
{
	return Min(wanted_rows(root) * Max(matches / rel->rows, 1), matches);
}

/* Priced as a bitmap scan's pages are, since that and a table scan are the plans to compare with.
 */
Cost
kann_filter_page_cost(PlannerInfo *root, const IndexPath *path, Selectivity selectivity)
{
	const RelOptInfo *rel = path->indexinfo->rel;
	double failures = last_rank(root, rel, selectivity * rel->tuples) - wanted_rows(root);
	double pages, random_cost, sequential_cost;

	if (!is_limited(root, path) || failures <= wanted_rows(root))
		return 0;
	pages =
		Min(index_pages_fetched(failures, rel->pages, path->indexinfo->pages, root), rel->pages);
	get_tablespace_page_costs(rel->reltablespace, &random_cost, &sequential_cost);
	return pages *
		   (random_cost - (random_cost - sequential_cost) * sqrt(pages / Max(rel->pages, 1)));
}

void
kann_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
				   Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *info = path->indexinfo;
	const KannIndex index = peek(info);
	const KannMeta *meta = &index.store.meta;
	const KannColumn *column = index.desc->layout[0].column;
	const double rows = Max(info->tuples, 1), all_cells = Max(meta->cells[0], 1);
	double cells = all_cells, row_bytes = column[KANN_SKETCHES].row_bytes, share = 1;
	QualCost distance = {0};

	if (path->indexclauses != NIL)
	{
		IndexClause *clause = linitial(path->indexclauses);
		Node *ball = get_rightop(linitial_node(RestrictInfo, clause->indexquals)->clause);

		share = IsA(ball, RowExpr)
					? share_within(root, &index, rows, lsecond(((RowExpr *) ball)->args))
					: UNKNOWN_SHARE;
	}
	*selectivity = share * rows / Max(info->rel->tuples, rows);
	*startup = index_other_operands_eval_cost(root, path->indexorderbys) +
			   kann_filter_page_cost(root, path, *selectivity);
	if (is_limited(root, path) && kann_effort.recall < 1 && kann_effort.slack < 0)
		cells = kb_curve_cells(&meta->curve, last_rank(root, info->rel, rows * share),
							   1 - kann_effort.recall, (uint32) all_cells);
	else
		row_bytes += column[KANN_RECORDS].row_bytes / 4.0;
	*startup += cpu_operator_cost * cells * (CELL_COST + BYTE_COST * row_bytes * rows / all_cells);
	/* paths.c removes such a path, which must not have displaced any other by then. */
	if (!kann_can_run(path))
	{
		*startup = 1e30;
		kb_disable_path(&path->path);
	}

	/* Under a limit the codes settle nearly all of the order; without one, true distances do. */
	if (!is_limited(root, path))
		cost_qual_eval(&distance, path->indexorderbys, root);
	*total = *startup + rows * share * (cpu_index_tuple_cost + distance.per_tuple);
	*correlation = 0;
	*pages = info->pages * cells / all_cells;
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
