/* The prefilters of a KannScan path, and its conversion to a plan. */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/subselect.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "index/am.h"
#include "planner/cost.h"
#include "planner/scan_path.h"

/* Other indexes are of no use if they pass more than this share of the rows. */
#define BITMAP_SHARE 0.6

/* They are read before the search if they should pass less than this share, */
#define BITMAP_FIRST_SHARE 0.03

/* or than this where the filter columns can do their work. */
#define BITMAP_BEFORE_COLUMNS_SHARE 0.008

/* The cheapest bitmap scan of the relation's other indexes, or NULL. */
static BitmapHeapPath *
find_bitmap(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *implied)
{
	RelOptInfo *copy = memcpy(palloc(sizeof(RelOptInfo)), rel, sizeof(RelOptInfo));
	ListCell *item;

	copy->indexlist = copy->pathlist = copy->joininfo = NIL;
	copy->has_eclass_joins = copy->consider_parallel = false;
	foreach (item, rel->indexlist)
	{
		IndexOptInfo *index =
			memcpy(palloc(sizeof(IndexOptInfo)), lfirst(item), sizeof(IndexOptInfo));

		index->rel = copy;
		index->amhasgettuple = false;
		if (implied != NULL)
			index->indrestrictinfo = lappend(list_copy(index->indrestrictinfo), implied);
		if (!kann_is_ours(index))
			copy->indexlist = lappend(copy->indexlist, index);
	}
	create_index_paths(root, copy);
	return copy->pathlist != NIL ? linitial(copy->pathlist) : NULL;
}

void
kann_find_prefilters(PlannerInfo *root, KannScanPath *path)
{
	RelOptInfo *rel = path->index->rel;
	List *clauses = list_difference_ptr(rel->baserestrictinfo, path->bounds);
	Relation index;
	Selectivity share = 1;
	Cost cost;
	ListCell *item;

	if (path->implied != NULL)
		clauses = lappend(clauses, path->implied);
	if (clauses == NIL)
		return;
	index = index_open(path->index->indexoid, NoLock);
	path->columns = NIL;
	foreach (item, clauses)
		if ((lfirst(item) == path->implied ||
			 restriction_is_securely_promotable(lfirst(item), rel)) &&
			kann_column_filter(index, rel->relid,
							   list_make1(lfirst_node(RestrictInfo, item)->clause), NULL) != NULL)
			path->columns = lappend(path->columns, lfirst(item));
	index_close(index, NoLock);

	path->flags &= ~KANN_SCAN_BITMAP_FIRST;
	path->bitmap = enable_bitmapscan && rel->lateral_relids == NULL
					   ? find_bitmap(root, rel, path->implied)
					   : NULL;
	if (path->bitmap != NULL)
		cost_bitmap_tree_node(path->bitmap->bitmapqual, &cost, &share);
	if (share > BITMAP_SHARE)
		path->bitmap = NULL;
	else if (share < (list_length(path->columns) == list_length(clauses)
						  ? BITMAP_BEFORE_COLUMNS_SHARE
						  : BITMAP_FIRST_SHARE))
		path->flags |= KANN_SCAN_BITMAP_FIRST;
	path->custom.custom_paths = path->bitmap != NULL ? list_make1(path->bitmap) : NIL;
	if (path->keys != NULL)
		path->custom.custom_paths = lappend(path->custom.custom_paths, path->keys);
}

/* The relation's Vars that these expressions use, and then the distance if the scan can give it. */
static List *
make_scan_tlist(const KannScanPath *path, Index varno, List *expressions, bool with_distance)
{
	List *tlist = NIL;
	ListCell *item;

	foreach (item, pull_var_clause((Node *) expressions, PVC_RECURSE_PLACEHOLDERS |
															 PVC_RECURSE_AGGREGATES |
															 PVC_RECURSE_WINDOWFUNCS))
		if (lfirst_node(Var, item)->varno == (int) varno)
			tlist = add_to_flat_tlist(tlist, list_make1(lfirst(item)));
	return with_distance ? add_to_flat_tlist(tlist, list_make1(path->distance.call)) : tlist;
}

/* A partition has its parent's policies. */
static bool
has_policy(PlannerInfo *root, const RelOptInfo *rel)
{
	const int relid =
		rel->top_parent_relids ? bms_singleton_member(rel->top_parent_relids) : (int) rel->relid;

	return planner_rt_fetch(relid, root)->securityQuals != NIL ||
		   planner_rt_fetch(rel->relid, root)->securityQuals != NIL;
}

/*
 * The keys come from an initplan, as ARRAY(SELECT ...) would. Its query level is a copy of the one
 * that planned them, which may use that one's initplans, and has no AppendRelInfos for setrefs.c to
 * renumber.
 */
static void
make_keys_initplan(PlannerInfo *root, PlannerInfo *source, Plan *keys, Param *array)
{
	PlannerInfo *level = memcpy(palloc(sizeof(PlannerInfo)), source, sizeof(PlannerInfo));
	ListCell *initplan, *param;

	level->append_rel_list = NIL;
	level->outer_params = bms_copy(source->outer_params);
	foreach (initplan, source->init_plans)
		foreach (param, lfirst_node(SubPlan, initplan)->setParam)
			level->outer_params = bms_add_member(level->outer_params, lfirst_int(param));
	SS_make_initplan_from_plan(root, level, keys, array);
	llast_node(SubPlan, root->init_plans)->subLinkType = ARRAY_SUBLINK;
}

static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *custom, List *tlist, List *clauses,
		  List *children)
{
	const KannScanPath *path = (KannScanPath *) custom;
	CustomScan *plan = makeNode(CustomScan);
	List *quals = NIL, *bounds = NIL;
	int flags = path->flags;
	ListCell *item;

	/* The clauses are in the order of their security levels, which volatile ones must keep too. */
	foreach (item, clauses)
	{
		RestrictInfo *clause = lfirst(item);

		if (clause->pseudoconstant)
			continue;
		if (plan->scan.plan.qual != NIL || contain_volatile_functions((Node *) clause))
			plan->scan.plan.qual = lappend(plan->scan.plan.qual, clause->clause);
		else if (list_member_ptr(path->bounds, clause))
			bounds = lappend(bounds, clause->clause);
		else
			quals = lappend(quals, clause->clause);
	}
	if (path->distance.function->form == KB_DISTANCE &&
		!contain_var_clause((Node *) path->distance.query))
		flags |= KANN_SCAN_HAS_DISTANCE;
	if (has_policy(root, rel))
		flags |= KANN_SCAN_ROW_SECURITY;

	plan->scan.scanrelid = rel->relid;
	plan->scan.plan.targetlist = tlist;
	plan->flags = custom->flags;
	plan->methods = &kann_scan_methods;
	plan->custom_exprs = list_make5(path->count, path->offset, path->key, quals, bounds);
	plan->custom_exprs = lappend(plan->custom_exprs, extract_actual_clauses(path->columns, false));
	plan->custom_exprs = lappend(plan->custom_exprs, path->implied ? path->implied->clause : NULL);
	plan->custom_private =
		list_make3_int((int) path->index->indexoid, flags, (int) Min(100 * path->rows_each, 1e9));
	plan->custom_scan_tlist = make_scan_tlist(
		path, rel->relid,
		list_make4(plan->custom_exprs, plan->scan.plan.qual, custom->path.pathtarget->exprs, tlist),
		flags & KANN_SCAN_HAS_DISTANCE);

	/* Of the bitmap heap scan, only the scans of the indexes are wanted. */
	if (path->bitmap != NULL)
	{
		Plan *scan = linitial(children);

		while (!IsA(scan, BitmapHeapScan))
			scan = outerPlan(scan);
		plan->custom_plans = list_make1(outerPlan(scan));
	}
	if (path->implied != NULL)
	{
		Param *array = lsecond(((ScalarArrayOpExpr *) path->implied->clause)->args);

		if (path->keys != NULL)
			make_keys_initplan(root, root, llast(children), array);
		else
			make_keys_initplan(root, list_nth(root->glob->subroots, path->subquery->plan_id - 1),
							   copyObject(planner_subplan_get_plan(root, path->subquery)), array);
	}
	return &plan->scan.plan;
}

const CustomPathMethods kann_scan_path_methods = {"KannScan", plan_scan};
