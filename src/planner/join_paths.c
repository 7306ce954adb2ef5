/* Offering joins that are in the order of a KannScan, where PostgreSQL would not build them. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "planner/cost.h"
#include "planner/join_keys.h"
#include "planner/planner.h"
#include "planner/shape.h"

static set_join_pathlist_hook_type next_hook;

/* Offers the joins again, for an outer relation whose one path is a scan under the inner's keys. */
static void
add_reduced_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
				  JoinType type, JoinPathExtraData *extra)
{
	ListCell *item;

	foreach (item, outer->pathlist)
	{
		Path *path = lfirst(item);
		KannScanPath *scan;
		RelOptInfo *reduced;

		if (!kann_is_scan_path(path) || path->pathkeys == NIL || path->param_info != NULL ||
			join->rows > outer->rows / 2 || !kann_expects_limit(root))
			continue;
		scan = memcpy(palloc(sizeof(KannScanPath)), path, sizeof(KannScanPath));
		if (!kann_add_table_keys(root, scan, inner, extra->restrictlist, type))
			continue;
		scan->implied->norm_selec = join->rows / outer->rows;
		scan->custom.path.rows = join->rows;
		kann_find_prefilters(root, scan);
		kann_cost_scan(root, scan, true);
		scan->custom.path.startup_cost += scan->keys->total_cost;
		scan->custom.path.total_cost += scan->keys->total_cost;

		reduced = memcpy(palloc(sizeof(RelOptInfo)), outer, sizeof(RelOptInfo));
		reduced->pathlist = list_make1(scan);
		reduced->partial_pathlist = NIL;
		set_cheapest(reduced);
		add_paths_to_joinrel(root, join, reduced, inner, type, extra->sjinfo, extra->restrictlist);
	}
}

static bool
gives_one_row(const Query *query)
{
	const Const *count = (const Const *) eval_const_expressions(NULL, query->limitCount);

	if (count != NULL && IsA(count, Const) && !count->constisnull &&
		query->limitOption == LIMIT_OPTION_COUNT && DatumGetInt64(count->constvalue) <= 1)
		return true;
	return query->commandType == CMD_SELECT && !query->hasTargetSRFs &&
		   query->setOperations == NULL && query->groupingSets == NIL &&
		   (query->hasAggs ? query->groupClause == NIL : query->jointree->fromlist == NIL);
}

static const Query *
cte_query(const PlannerInfo *root, const RangeTblEntry *entry)
{
	ListCell *item;

	for (Index level = 0; level < entry->ctelevelsup; level++)
		root = root->parent_root;
	foreach (item, root->parse->cteList)
		if (strcmp(lfirst_node(CommonTableExpr, item)->ctename, entry->ctename) == 0)
			return castNode(Query, lfirst_node(CommonTableExpr, item)->ctequery);
	elog(ERROR, "could not find CTE \"%s\"", entry->ctename);
}

/* Is it certain that the relation has at most one row? */
static bool
has_one_row(PlannerInfo *root, RelOptInfo *rel)
{
	const RangeTblEntry *entry =
		rel->reloptkind == RELOPT_BASEREL ? planner_rt_fetch(rel->relid, root) : NULL;

	switch (entry != NULL ? entry->rtekind : RTE_JOIN)
	{
		case RTE_RELATION:
			return relation_has_unique_index_for(root, rel, NIL, NIL, NIL);
		case RTE_SUBQUERY:
			return gives_one_row(entry->subquery);
		case RTE_CTE:
			return gives_one_row(cte_query(root, entry));
		case RTE_FUNCTION:
			return !expression_returns_set((Node *) entry->functions);
		default:
			return false;
	}
}

/* A nested loop over the one row that has the query vector is in the order of its inner scan. */
static void
add_one_row_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
				  JoinPathExtraData *extra)
{
	PathKey *key = linitial(root->query_pathkeys);
	Path *row = outer->cheapest_total_path;
	ListCell *index, *member;

	foreach (member, kb_member_expressions(key->pk_eclass, join->relids))
		foreach (index, inner->indexlist)
		{
			KannScanPath *scan =
				kann_is_usable(lfirst(index)) && has_one_row(root, outer)
					? kann_ordered_path(root, lfirst(index), key, lfirst(member), outer->relids)
					: NULL;
			JoinCostWorkspace costs;

			if (scan == NULL)
				continue;
			scan->orders_join = true;
			kann_cost_scan(root, scan, kann_expects_limit(root));
			initial_cost_nestloop(root, &costs, JOIN_INNER, row, &scan->custom.path, extra);
			add_path(join, (Path *) create_nestloop_path(root, join, JOIN_INNER, &costs, extra, row,
														 &scan->custom.path, extra->restrictlist,
														 list_make1(key), NULL));
		}
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	if (next_hook != NULL)
		next_hook(root, join, outer, inner, type, extra);
	add_reduced_paths(root, join, outer, inner, type, extra);
	if (type == JOIN_INNER && root->query_pathkeys != NIL && inner->reloptkind == RELOPT_BASEREL &&
		inner->indexlist != NIL && outer->cheapest_total_path->param_info == NULL &&
		join->lateral_relids == NULL && inner->lateral_relids == NULL && !IS_DUMMY_REL(inner) &&
		!planner_rt_fetch(inner->relid, root)->inh &&
		planner_rt_fetch(inner->relid, root)->tablesample == NULL)
		add_one_row_paths(root, join, outer, inner, extra);
}

void
kann_hook_join_paths(void)
{
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
}
