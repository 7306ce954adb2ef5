/*
 * Puts the marker into plans. A scan that is asked for more rows than it first found may bring
 * nearer ones, so in general the shape is marker -> Sort -> Limit. A scan straight under the
 * Limit that applies the whole filter itself is never asked for more, and needs no Sort.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "index/am.h"
#include "executor/limit.h"
#include "planner/paths.h"

static create_upper_paths_hook_type next_hook;

bool
kann_can_apply(Node *clauses)
{
	return !contain_subplans(clauses) && !contain_volatile_functions(clauses);
}

static bool
is_ordered_scan(const Path *path)
{
	return IsA(path, IndexPath) && ((const IndexPath *) path)->indexorderbys != NIL &&
		   kann_is_ours(((const IndexPath *) path)->indexinfo);
}

static List *reached_scans(Path *path);

static List *
reached_from_any(List *paths)
{
	List *scans = NIL;
	ListCell *item;

	foreach (item, paths)
		scans = list_concat(scans, reached_scans(lfirst(item)));
	return scans;
}

/* Only through nodes that pass rows on one by one, and mind nothing if they are out of order. */
static List *
reached_scans(Path *path)
{
	switch (nodeTag(path))
	{
		case T_ProjectionPath:
			return reached_scans(((ProjectionPath *) path)->subpath);
		case T_LockRowsPath:
			return reached_scans(((LockRowsPath *) path)->subpath);
		case T_IncrementalSortPath:
			return reached_scans(((SortPath *) path)->subpath);
		case T_NestPath:
			return reached_scans(((JoinPath *) path)->outerjoinpath);
		case T_MergeAppendPath:
			return reached_from_any(((MergeAppendPath *) path)->subpaths);
		case T_AppendPath:
			return reached_from_any(((AppendPath *) path)->subpaths);
		default:
			return is_ordered_scan(path) ? list_make1(path) : NIL;
	}
}

static bool
stays_in_order(const LimitPath *limit)
{
	const Path *path = limit->subpath;
	ListCell *item;

	while (IsA(path, ProjectionPath))
		path = ((const ProjectionPath *) path)->subpath;
	if (limit->limitOption != LIMIT_OPTION_COUNT || !is_ordered_scan(path))
		return false;
	/* A ball that the user wrote is checked by the executor alone. */
	foreach (item, ((const IndexPath *) path)->indexclauses)
		if (!lfirst_node(IndexClause, item)->lossy)
			return false;
	return kann_can_apply((Node *) extract_actual_clauses(path->parent->baserestrictinfo, false));
}

static Plan *
plan_marker(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *marker = makeNode(CustomScan);
	Plan *child = linitial(children);

	/*
	 * LockRows finds its row marks by name, and only the plan's top list would get names. Sort,
	 * Limit and LockRows share one list with the node beneath them.
	 */
	apply_tlist_labeling(child->targetlist, root->processed_tlist);
	marker->scan.plan.targetlist = targets;
	marker->custom_scan_tlist = copyObject(child->targetlist);
	marker->custom_plans = children;
	marker->methods = &kann_marker_methods;
	return &marker->scan.plan;
}

static const CustomPathMethods marker_path_methods = {"KannLimit", plan_marker};

/*
 * Two of the planner's habits, multiplied by the probes of a k-NN join, would set off a JIT
 * compilation longer than the join: that an unknown limit takes a tenth of the table, and that a
 * correlated subquery finds nothing cached.
 */
static void
moderate_cost(PlannerInfo *root, LimitPath *limit, List *scans, const FinalPathExtraData *extra)
{
	Path *path = &limit->path;
	ListCell *item;

	path->rows = limit->subpath->rows;
	path->startup_cost = limit->subpath->startup_cost;
	path->total_cost = limit->subpath->total_cost;
	adjust_limit_rows_costs(&path->rows, &path->startup_cost, &path->total_cost,
							extra->offset_est < 0 ? KANN_USUAL_LIMIT : extra->offset_est,
							extra->count_est < 0 ? KANN_USUAL_LIMIT : extra->count_est);
	if (root->parent_root == NULL || root->parent_root->plan_params == NIL)
		return;
	foreach (item, scans)
	{
		IndexPath *scan = lfirst(item);
		Cost cached = kann_filter_page_cost(root, scan, scan->indexselectivity);

		path->startup_cost -= cached;
		path->total_cost -= cached;
	}
}

static Path *
mark_limit(PlannerInfo *root, RelOptInfo *rel, LimitPath *limit)
{
	CustomPath *marker = makeNode(CustomPath);
	Path *child = &limit->path;

	if (!stays_in_order(limit))
		child = (Path *) create_sort_path(root, rel, child, root->sort_pathkeys, -1);
	marker->path = *child;
	marker->path.type = T_CustomPath;
	marker->path.pathtype = T_CustomScan;
	marker->custom_paths = list_make1(child);
	marker->methods = &marker_path_methods;
	return &marker->path;
}

static void
mark_limits(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
			void *extra)
{
	ListCell *item;

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL || root->parse->limitCount == NULL || root->sort_pathkeys == NIL)
		return;
	foreach (item, output->pathlist)
	{
		LimitPath *limit = lfirst(item);
		List *scans = IsA(limit, LimitPath) ? reached_scans(limit->subpath) : NIL;

		if (scans == NIL)
			continue;
		moderate_cost(root, limit, scans, extra);
		lfirst(item) = mark_limit(root, output, limit);
	}
}

void
kann_hook_limits(void)
{
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = mark_limits;
	RegisterCustomScanMethods(&kann_marker_methods);
}
