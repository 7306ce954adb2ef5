/* The path of a KannSort, and its plan. */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "executor/nodes.h"
#include "planner/sort_path.h"

static int
column_of(Node *expression, List *tlist)
{
	const TargetEntry *entry = tlist_member((Expr *) expression, tlist);

	if (entry == NULL)
		elog(ERROR, "an expression of a KannSort is not in its input");
	return entry->resno;
}

static Plan *
plan_sort(PlannerInfo *root, RelOptInfo *rel, CustomPath *custom, List *tlist, List *clauses,
		  List *children)
{
	const KannSortPath *path = (KannSortPath *) custom;
	const Sort *sort = linitial_node(Sort, children);
	CustomScan *plan = makeNode(CustomScan);
	Aggref *aggregate = path->grouping.aggregate;
	List *fields[KANN_SORT_AGGREGATE + 1] = {NIL};
	ListCell *item;

	plan->custom_scan_tlist = copyObject(outerPlan(sort)->targetlist);
	for (int i = 0; i < sort->numCols; i++)
	{
		fields[KANN_SORT_COLUMNS] = lappend_int(fields[KANN_SORT_COLUMNS], sort->sortColIdx[i]);
		fields[KANN_SORT_OPERATORS] =
			lappend_int(fields[KANN_SORT_OPERATORS], (int) sort->sortOperators[i]);
		fields[KANN_SORT_COLLATIONS] =
			lappend_int(fields[KANN_SORT_COLLATIONS], (int) sort->collations[i]);
		fields[KANN_SORT_NULLS_FIRST] =
			lappend_int(fields[KANN_SORT_NULLS_FIRST], sort->nullsFirst[i]);
	}
	foreach (item, path->group_clauses)
	{
		fields[KANN_SORT_GROUP_COLUMNS] =
			lappend_int(fields[KANN_SORT_GROUP_COLUMNS],
						column_of(get_sortgroupclause_expr(lfirst(item), root->processed_tlist),
								  plan->custom_scan_tlist));
		fields[KANN_SORT_GROUP_OPERATORS] = lappend_int(
			fields[KANN_SORT_GROUP_OPERATORS], (int) lfirst_node(SortGroupClause, item)->eqop);
	}
	/* The first row's value of the argument stands for the aggregate. */
	if (aggregate != NULL)
	{
		const int column = column_of((Node *) linitial_node(TargetEntry, aggregate->args)->expr,
									 plan->custom_scan_tlist);

		list_nth_node(TargetEntry, plan->custom_scan_tlist, column - 1)->expr = (Expr *) aggregate;
		fields[KANN_SORT_AGGREGATE] = list_make2_int(column, path->grouping.is_min);
	}
	for (size_t i = 0; i < lengthof(fields); i++)
		plan->custom_private = lappend(plan->custom_private, fields[i]);
	plan->scan.plan.targetlist = tlist;
	plan->flags = custom->flags;
	plan->custom_plans = list_make1(outerPlan(sort));
	plan->custom_exprs = list_make2(path->count, path->offset);
	plan->methods = &kann_sort_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods methods = {"KannSort", plan_sort};

bool
kann_is_sort_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &methods;
}

KannSortPath *
kann_sort_path(PlannerInfo *root, RelOptInfo *rel, Path *input, List *pathkeys, PathTarget *target)
{
	KannSortPath *path = (KannSortPath *) newNode(sizeof(KannSortPath), T_CustomPath);
	Path *base = &path->custom.path;

	/* It sorts few rows, so its costs are its input's. */
	*base = *input;
	base->type = T_CustomPath;
	base->pathtype = T_CustomScan;
	base->parent = rel;
	base->pathtarget = target;
	base->pathkeys = pathkeys;
	path->custom.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom.custom_paths =
		list_make1(create_sort_path(root, input->parent, input, pathkeys, -1));
	path->custom.methods = &methods;
	return path;
}
