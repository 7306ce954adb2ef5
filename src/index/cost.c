/* What scans cost, and how many rows a radius holds. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "compat.h"
#include "index/am.h"
#include "index/paths.h"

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
		within = kb_profile_rows(&index->store.meta.profile,
								 known->consttype == FLOAT4OID ? DatumGetFloat4(known->constvalue)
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
is_approximate(const PlannerInfo *root, const IndexPath *path)
{
	const Query *query = root->parse;
	const Node *count = query->limitCount;

	return path->indexorderbys != NIL && count != NULL &&
		   !(IsA(count, Const) && ((const Const *) count)->constisnull) && kann_effort.recall < 1 &&
		   kann_effort.slack < 0 && !query->hasAggs && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs && query->groupClause == NIL && query->distinctClause == NIL;
}

/*
 * The rows that fail a filter are fetched before the first one is returned. Their pages are
 * priced as a bitmap scan's are, since that and a table scan are the plans to compare with.
 */
static Cost
filter_cost(PlannerInfo *root, IndexOptInfo *info, double failures)
{
	const RelOptInfo *rel = info->rel;
	double pages = Min(index_pages_fetched(failures, rel->pages, info->pages, root), rel->pages);
	double random_cost, sequential_cost;

	get_tablespace_page_costs(rel->reltablespace, &random_cost, &sequential_cost);
	return failures * (cpu_tuple_cost + cpu_index_tuple_cost + rel->baserestrictcost.per_tuple) +
		   pages *
			   (random_cost - (random_cost - sequential_cost) * sqrt(pages / Max(rel->pages, 1)));
}

void
kann_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
				   Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *info = path->indexinfo;
	const KannIndex index = peek(info);
	const KannMeta *meta = &index.store.meta;
	const KannColumn *column = index.space->layout[0].column;
	const double rows = Max(info->tuples, 1), all_cells = Max(meta->cells[0], 1);
	double cells = all_cells, row_bytes = column[KANN_SKETCHES].row_bytes, share = 1;
	QualCost distance;

	if (path->indexclauses != NIL)
	{
		IndexClause *clause = linitial(path->indexclauses);
		Node *ball = get_rightop(linitial_node(RestrictInfo, clause->indexquals)->clause);

		share = IsA(ball, RowExpr)
					? share_within(root, &index, rows, lsecond(((RowExpr *) ball)->args))
					: UNKNOWN_SHARE;
	}
	*startup = index_other_operands_eval_cost(root, path->indexorderbys);
	if (is_approximate(root, path))
	{
		double k = root->limit_tuples > 0 ? root->limit_tuples : 10;
		double rank = Min(k * Max(rows * share / info->rel->rows, 1), rows * share);

		cells = kb_profile_cells(&meta->profile, rank, 1 - kann_effort.recall, (uint32) all_cells);
		if (rank > 2 * k)
			*startup += filter_cost(root, info, rank - k);
	}
	else
		row_bytes += column[KANN_RECORDS].row_bytes / 4.0;
	*startup += cpu_operator_cost * cells * (CELL_COST + BYTE_COST * row_bytes * rows / all_cells);
	/* paths.c removes such a path, which must not have displaced any other by then. */
	if (!kann_can_run(path))
	{
		*startup = 1e30;
		kb_disable_path(&path->path);
	}

	cost_qual_eval(&distance, path->indexorderbys, root);
	*total = *startup + rows * share * (cpu_index_tuple_cost + distance.per_tuple);
	*selectivity = share * rows / Max(info->rel->tuples, rows);
	*correlation = 0;
	*pages = info->pages * cells / all_cells;
}
