/*
 * Taking a limit down a finished path to its KannScans. A scan is exact unless this gives it the
 * limit, which it does only where a KannSort, or the scan itself, will put the page in order.
 * Paths are shared between alternatives, so each one that changes is copied.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "planner/cost.h"
#include "planner/join_keys.h"
#include "planner/planner.h"
#include "planner/sort_path.h"

/* The rows of a group that are expected to come before the next group's first. */
#define ROWS_PER_GROUP 1.5

static create_upper_paths_hook_type next_hook;

typedef struct Demand
{
	Node *count, *offset;
	bool open; /* may more rows be asked for? */
	bool reads_ties;
	double rows_each; /* of the input at hand, for each row of the limit */
} Demand;

#define COPY_PATH(type, path) ((type *) memcpy(palloc(sizeof(type)), path, sizeof(type)))

static KannScanPath *
limit_scan(const Path *path, Demand demand)
{
	KannScanPath *scan = COPY_PATH(KannScanPath, path);

	scan->count = demand.count;
	scan->offset = demand.offset;
	scan->rows_each = demand.rows_each;
	scan->flags |= demand.reads_ties ? KANN_SCAN_READS_TIES : 0;
	return scan;
}

static Path *stream(PlannerInfo *root, Path *path, Demand demand);

/* NIL if none of them has a scan. */
static List *
stream_any(PlannerInfo *root, List *paths, Demand demand)
{
	List *result = NIL;
	bool any = false;
	ListCell *item;

	foreach (item, paths)
	{
		Path *path = stream(root, lfirst(item), demand);

		result = lappend(result, path ? path : lfirst(item));
		any |= path != NULL;
	}
	return any ? result : NIL;
}

/* Sets the subpath of a copy of `path`, and returns the copy, unless the new subpath is NULL. */
#define WITH(type, field, value)                                                                   \
	(copy = COPY_PATH(type, path),                                                                 \
	 (((type *) copy)->field = (value)) != NULL ? (Path *) copy : NULL)

/* The path with approximate scans, for a KannSort to read; NULL if it has none that can be. */
static Path *
stream(PlannerInfo *root, Path *path, Demand demand)
{
	void *copy;

	check_stack_depth();
	if (kann_is_scan_path(path))
		return path->pathkeys != NIL ? &limit_scan(path, demand)->custom.path : NULL;
	if (IsA(path, NestPath) && kann_is_scan_path(((JoinPath *) path)->innerjoinpath) &&
		((KannScanPath *) ((JoinPath *) path)->innerjoinpath)->orders_join)
		return WITH(NestPath, jpath.innerjoinpath,
					stream(root, ((JoinPath *) path)->innerjoinpath, demand));
	if (IsA(path, NestPath) || IsA(path, SubqueryScanPath))
	{
		const Path *input = IsA(path, NestPath) ? ((JoinPath *) path)->outerjoinpath
												: ((SubqueryScanPath *) path)->subpath;

		/* A little more than the estimate, since a second search costs more than a larger first. */
		if (input->rows > 1.05 * path->rows)
			demand.rows_each *= 1.5 * input->rows / path->rows;
	}
	switch (nodeTag(path))
	{
		case T_ProjectionPath:
			return WITH(ProjectionPath, subpath,
						stream(root, ((ProjectionPath *) path)->subpath, demand));
		case T_NestPath:
			path = WITH(NestPath, jpath.outerjoinpath,
						stream(root, ((JoinPath *) path)->outerjoinpath, demand));
			if (path != NULL)
				kann_add_join_keys(root, (JoinPath *) path);
			return path;
		case T_MergeAppendPath:
			return WITH(MergeAppendPath, subpaths,
						stream_any(root, ((MergeAppendPath *) path)->subpaths, demand));
		case T_AppendPath:
			return WITH(AppendPath, subpaths,
						stream_any(root, ((AppendPath *) path)->subpaths, demand));
		case T_SubqueryScanPath:
			if (contain_volatile_functions((Node *) path->parent->subroot->processed_tlist))
				return NULL;
			return WITH(
				SubqueryScanPath, subpath,
				stream(path->parent->subroot, ((SubqueryScanPath *) path)->subpath, demand));
		default:
			return NULL;
	}
}

/* The target, with only the Vars of each volatile expression. */
static PathTarget *
without_volatile(PathTarget *target)
{
	PathTarget *input = create_empty_pathtarget();
	ListCell *item;

	foreach (item, target->exprs)
		add_new_columns_to_pathtarget(input,
									  contain_volatile_functions(lfirst(item))
										  ? pull_var_clause(lfirst(item), PVC_INCLUDE_PLACEHOLDERS)
										  : list_make1(lfirst(item)));
	input->cost = target->cost;
	input->width = target->width;
	return input;
}

/* A KannSort that gives `path`'s rows in the order of `pathkeys`, from `input`, a stream or NULL.
 */
static Path *
sort_stream(PlannerInfo *root, const Path *path, Path *input, List *pathkeys, Demand demand)
{
	KannSortPath *sort;

	if (input == NULL || pathkeys == NIL)
		return NULL;
	sort = kann_sort_path(root, path->parent, input, pathkeys, path->pathtarget);
	sort->custom.path.pathkeys = path->pathkeys;
	sort->count = demand.count;
	sort->offset = demand.offset;
	return &sort->custom.path;
}

/* For a filter outside an ordered subquery: the sort is by the subquery's one output key. */
static Path *
sort_subquery(PlannerInfo *root, Path *path, Demand demand)
{
	const Query *subquery = path->parent->subroot->parse;
	Path *input = list_length(subquery->sortClause) == 1 ? stream(root, path, demand) : NULL;
	TargetEntry *key;

	if (input == NULL)
		return NULL;
	key = flatCopyTargetEntry(
		get_sortgroupclause_tle(linitial(subquery->sortClause), subquery->targetList));
	if (key->resjunk)
		return NULL;
	key->expr = (Expr *) makeVarFromTargetEntry((int) path->parent->relid, key);
	input->pathtarget = without_volatile(input->pathtarget);
	add_new_column_to_pathtarget(input->pathtarget, key->expr);
	return sort_stream(root, path, input,
					   make_pathkeys_for_sortclauses(root, subquery->sortClause, list_make1(key)),
					   demand);
}

/* A scan, a join or an append, perhaps under a projection. */
static Path *
serve_rows(PlannerInfo *root, Path *path, Demand demand)
{
	Path *bare = IsA(path, ProjectionPath) ? ((ProjectionPath *) path)->subpath : path, *input;
	void *copy;

	if (kann_is_scan_path(bare) && bare->pathkeys != NIL && !demand.open &&
		!contain_volatile_functions((Node *) bare->parent->baserestrictinfo))
	{
		KannScanPath *scan = limit_scan(bare, demand);

		scan->flags |= KANN_SCAN_SORTS_PAGE;
		return bare == path ? &scan->custom.path
							: WITH(ProjectionPath, subpath, &scan->custom.path);
	}
	input = stream(root, path, demand);
	if (input != NULL && contain_volatile_functions((Node *) input->pathtarget->exprs))
		input->pathtarget = without_volatile(input->pathtarget);
	return sort_stream(root, path, input, path->pathkeys, demand);
}

/* The path with approximate scans, and with its page in order; NULL if it must stay exact. */
static Path *
serve(PlannerInfo *root, Path *path, Demand demand)
{
	const Demand open = {demand.count, demand.offset, true, demand.reads_ties, demand.rows_each};
	Path *result;
	void *copy;

	check_stack_depth();
	if (kann_is_sort_path(path))
	{
		KannSortPath *sort = COPY_PATH(KannSortPath, path);
		SortPath *spec = COPY_PATH(SortPath, kann_sort_spec(sort));

		demand.reads_ties |= list_length(spec->path.pathkeys) > 1;
		demand.rows_each *= ROWS_PER_GROUP;
		spec->subpath = stream(root, spec->subpath, demand);
		sort->custom.custom_paths = list_make1(spec);
		sort->count = demand.count;
		sort->offset = demand.offset;
		return spec->subpath != NULL ? &sort->custom.path : NULL;
	}
	switch (nodeTag(path))
	{
		case T_LockRowsPath:
			return WITH(LockRowsPath, subpath, serve(root, ((LockRowsPath *) path)->subpath, open));
		case T_WindowAggPath:
			return kann_window_streams(root, ((WindowAggPath *) path)->winclause)
					   ? WITH(WindowAggPath, subpath,
							  serve(root, ((WindowAggPath *) path)->subpath, open))
					   : NULL;
		case T_IncrementalSortPath:
			demand.reads_ties = true;
			result = sort_stream(root, path, stream(root, ((SortPath *) path)->subpath, demand),
								 path->pathkeys, demand);
			demand.open = true;
			return result ? result
						  : WITH(IncrementalSortPath, spath.subpath,
								 serve(root, ((SortPath *) path)->subpath, demand));
		case T_SubqueryScanPath:
			if (path->parent->baserestrictinfo == NIL)
				return WITH(
					SubqueryScanPath, subpath,
					serve(path->parent->subroot, ((SubqueryScanPath *) path)->subpath, demand));
			return path->pathkeys != NIL ? serve_rows(root, path, demand)
										 : sort_subquery(root, path, demand);
		case T_ProjectionPath:
			result = ((ProjectionPath *) path)->subpath;
			if (!kann_is_scan_path(result) && !IsA(result, NestPath) &&
				!IsA(result, MergeAppendPath) && !IsA(result, AppendPath))
				return WITH(ProjectionPath, subpath, serve(root, result, demand));
			return serve_rows(root, path, demand);
		default:
			return serve_rows(root, path, demand);
	}
}

/* The limit is evaluated again by each node that needs it. */
static bool
can_repeat(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

/*
 * Adds limited paths. They are priced without the offset, so that every page of a query gets the
 * same plan. The planner's tenth of the table for an unknown limit, multiplied by the probes of a
 * k-NN join, would set off a JIT compilation that takes longer than the join.
 */
static void
add_limited_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
				  const FinalPathExtraData *extra)
{
	const Query *query = root->parse;
	const bool ties = query->limitOption == LIMIT_OPTION_WITH_TIES;
	const Demand demand = {query->limitCount, query->limitOffset, ties, ties, 1};
	ListCell *item;

	if (query->commandType != CMD_SELECT || !can_repeat(demand.count) || !can_repeat(demand.offset))
		return;
	foreach (item, input->pathlist)
	{
		Path *path = lfirst(item), *limit;
		ListCell *exact;

		if (query->rowMarks != NIL)
			path = (Path *) create_lockrows_path(root, output, path, root->rowMarks,
												 assign_special_exec_param(root));
		path = serve(root, path, demand);
		if (path == NULL)
			continue;
		limit = (Path *) create_limit_path(
			root, output, path, demand.offset, demand.count, query->limitOption, 0,
			extra->count_est < 0 && path->rows > 10 * KANN_USUAL_LIMIT ? KANN_USUAL_LIMIT
																	   : extra->count_est);
		/* The exact form of this path has the same costs, which are not its own. */
		foreach (exact, output->pathlist)
		{
			Path *below = ((LimitPath *) lfirst(exact))->subpath;

			if (IsA(lfirst(exact), LimitPath) &&
				(IsA(below, LockRowsPath) ? ((LockRowsPath *) below)->subpath : below) ==
					lfirst(item))
				output->pathlist = foreach_delete_current(output->pathlist, exact);
		}
		add_path(output, limit);
	}
}

/* A window's run condition ends its scan early, which the planner does not know. */
static void
limit_windows(PlannerInfo *root, RelOptInfo *output)
{
	ListCell *item;

	foreach (item, list_copy(output->pathlist))
	{
		Path *path = lfirst(item);
		Node *count = IsA(path, WindowAggPath)
						  ? kann_window_limit(root, ((WindowAggPath *) path)->winclause)
						  : NULL;
		Path *served = count != NULL && can_repeat(count)
						   ? serve(root, path, (Demand){count, NULL, true, true, 1})
						   : NULL;

		if (served == NULL)
			continue;
		adjust_limit_rows_costs(&served->rows, &served->startup_cost, &served->total_cost, 0,
								IsA(count, Const)
									? Max(DatumGetInt64(((Const *) count)->constvalue), 1)
									: KANN_USUAL_LIMIT);
		output->pathlist = lcons(served, list_delete_ptr(output->pathlist, path));
	}
}

/* Adds paths that read in the order of distance, and keep the first row of each group. */
static void
add_first_row_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
					const KannGrouping *grouping, List *clauses)
{
	const double groups = ((Path *) linitial(output->pathlist))->rows;
	ListCell *item;

	foreach (item, input->pathlist)
	{
		Path *path = lfirst(item);
		KannSortPath *sort;

		if (!pathkeys_contained_in(list_make1(linitial(grouping->pathkeys)), path->pathkeys) ||
			stream(root, path, (Demand){.rows_each = 1}) == NULL)
			continue;
		if (grouping->aggregate != NULL)
		{
			PathTarget *target = copy_pathtarget(path->pathtarget);

			add_new_column_to_pathtarget(
				target, linitial_node(TargetEntry, grouping->aggregate->args)->expr);
			path = (Path *) create_projection_path(root, input, path, target);
		}
		sort = kann_sort_path(root, output, path, grouping->pathkeys,
							  grouping->aggregate ? output->reltarget : path->pathtarget);
		sort->custom.path.pathkeys = root->sort_pathkeys;
		sort->custom.path.rows = groups;
		sort->group_clauses = clauses;
		sort->grouping = *grouping;
		/* PostgreSQL's own path for DISTINCT may have the same costs, and cannot be approximate. */
		sort->custom.path.startup_cost *= 0.98;
		sort->custom.path.total_cost *= 0.98;
		add_path(output, &sort->custom.path);
	}
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	const Query *query = root->parse;
	KannGrouping grouping = {.pathkeys = root->sort_pathkeys};

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (output->pathlist == NIL || IS_OTHER_REL(output))
		return;
	if (stage == UPPERREL_GROUP_AGG && kann_match_grouping(root, &grouping) &&
		kann_expects_limit(root))
		add_first_row_paths(root, input, output, &grouping, query->groupClause);
	else if (stage == UPPERREL_DISTINCT && root->sort_pathkeys != NIL && kann_expects_limit(root) &&
			 grouping_is_hashable(query->distinctClause) &&
			 !contain_volatile_functions((Node *) root->processed_tlist))
		add_first_row_paths(root, input, output, &grouping, query->distinctClause);
	else if (stage == UPPERREL_WINDOW)
		limit_windows(root, output);
	else if (stage == UPPERREL_FINAL && query->limitCount != NULL)
		add_limited_paths(root, input, output, extra);
}

void
kann_hook_upper_paths(void)
{
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	RegisterCustomScanMethods(&kann_sort_methods);
}
