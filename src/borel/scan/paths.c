/* The planner hook that adds BorelScan paths, and the making of their plans. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "borel/scan/cost.h"
#include "borel/scan/scan.h"
#include "compat.h"

static set_rel_pathlist_hook_type next_hook;

/* The BorelMatches of those clauses that the index serves. */
static List *
match_clauses(PlannerInfo *root, const BorelIndex *index, List *clauses)
{
	List *matches = NIL;
	ListCell *cell;

	foreach (cell, clauses)
	{
		BorelMatch *match = borel_match_clause(root, index, lfirst(cell));

		if (match != NULL)
			matches = lappend(matches, match);
	}
	return matches;
}

/* Matches the query's first sort key. Any others are left to an incremental sort. */
static BorelMatch *
match_order(PlannerInfo *root, const BorelIndex *index)
{
	const RelOptInfo *rel = index->info->rel;
	const PathKey *key = root->query_pathkeys != NIL ? linitial(root->query_pathkeys) : NULL;
	const EquivalenceMember *member;

	if (key == NULL || !kb_pathkey_ascends(key) || key->pk_nulls_first ||
		key->pk_eclass->ec_has_volatile ||
		get_op_opfamily_strategy(Float8LessOperator, key->pk_opfamily) != BTLessStrategyNumber)
		return NULL;
	member =
		find_computable_ec_member(root, key->pk_eclass, rel->reltarget->exprs, rel->relids, false);
	return member != NULL ? borel_match_order(root, index, (Node *) member->em_expr) : NULL;
}

/* May rows be returned unfetched? WHERE CURRENT OF needs a row, but not through a join or
 * aggregate. */
static bool
allows_index_only(const PlannerInfo *root)
{
	return enable_indexonlyscan &&
		   (root->parse->hasAggs || bms_membership(root->all_baserels) == BMS_MULTIPLE);
}

/* The path's custom_private is its IndexOptInfo, since only nodes may stand there. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
		  List *children)
{
	const BorelIndex *index = borel_describe_index(root, linitial(path->custom_private));
	List *matches = match_clauses(root, index, clauses), *lists[4] = {0};
	CustomScan *scan = makeNode(CustomScan);
	ListCell *cell;

	if (path->path.pathkeys != NIL)
		matches = lappend(matches, borel_match_order(root, index, lsecond(path->custom_private)));

	const Size bytes =
		offsetof(BorelPlan, conditions) + list_length(matches) * sizeof(BorelCondition);
	BorelPlan *plan = palloc0(bytes);

	*plan = (BorelPlan){0,           index->info->indexoid, index->kind,
						index->dims, index->vector != NULL, allows_index_only(root)};
	SET_VARSIZE(plan, bytes);
	clauses = list_copy(clauses);
	foreach (cell, matches)
	{
		const BorelMatch *match = lfirst(cell);

		plan->conditions[plan->count++] = match->condition;
		for (int i = 0; i < 2; i++)
			lists[BOREL_OPERANDS] =
				lappend(lists[BOREL_OPERANDS],
						match->operands[i] ? match->operands[i]
										   : (Node *) makeNullConst(FLOAT8OID, -1, InvalidOid));
		if (match->clause == NULL)
			lists[BOREL_DISTANCE] = list_make1(match->distance);
		else
			lists[BOREL_CLAUSES] = lappend(lists[BOREL_CLAUSES], match->clause->clause);
		if (match->recheck)
		{
			lists[BOREL_RECHECKS] = lappend(lists[BOREL_RECHECKS], match->clause->clause);
			clauses = list_delete_ptr(clauses, match->clause);
		}
	}
	scan->scan.plan.targetlist = targets;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->scan.scanrelid = rel->relid;
	scan->flags = path->flags;
	scan->custom_exprs = list_make4(lists[0], lists[1], lists[2], lists[3]);
	scan->custom_private = list_concat(
		list_make1(makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(plan), false, false)),
		index->constants);
	scan->methods = &borel_scan_methods;
	return &scan->scan.plan;
}

/* Adds a path that takes parameters from `outer`, in the order `order` if that is not NULL. */
static void
add_scan(PlannerInfo *root, const BorelIndex *index, List *matches, Relids outer, BorelMatch *order)
{
	static const CustomPathMethods methods = {"BorelScan", make_plan};
	RelOptInfo *rel = index->info->rel;
	CustomPath *path = makeNode(CustomPath);
	ParamPathInfo *parameters =
		get_baserel_parampathinfo(root, rel, bms_union(outer, rel->lateral_relids));
	List *join_clauses = parameters != NULL ? parameters->ppi_clauses : NIL;
	List *clauses = list_concat_copy(rel->baserestrictinfo, join_clauses);
	int rechecks = 0;
	ListCell *cell;

	matches = list_concat_copy(matches, match_clauses(root, index, join_clauses));
	path->custom_private = list_make1(index->info);
	if (order != NULL)
	{
		matches = lappend(matches, order);
		path->custom_private = lappend(path->custom_private, order->distance);
		path->path.pathkeys = list_make1(linitial(root->query_pathkeys));
	}
	if (matches == NIL)
		return;
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info = parameters;
	path->path.parallel_safe = rel->consider_parallel;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &methods;
	foreach (cell, matches)
		rechecks += ((BorelMatch *) lfirst(cell))->recheck;
	borel_cost_scan(root, index, matches, clauses,
					allows_index_only(root) && rel->reltarget->exprs == NIL &&
						rechecks == list_length(clauses),
					&path->path);
	add_path(rel, &path->path);
}

typedef struct Coordinate
{
	const BorelIndex *index;
	int number;
} Coordinate;

static bool
is_coordinate(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			  EquivalenceMember *member, void *argument)
{
	const Coordinate *coordinate = argument;

	return borel_match_coordinate(coordinate->index, (Node *) member->em_expr) ==
		   coordinate->number;
}

/* Adds a path for each set of relations that some join clause takes its operands from, and for all.
 */
static void
add_join_scans(PlannerInfo *root, const BorelIndex *index, List *matches)
{
	RelOptInfo *rel = index->info->rel;
	List *clauses = NIL, *tried = NIL;
	Relids all = NULL;
	ListCell *cell, *other;

	foreach (cell, rel->joininfo)
		if (join_clause_is_movable_to(lfirst(cell), rel))
			clauses = lappend(clauses, lfirst(cell));
	for (int i = 0; i < index->dims && rel->has_eclass_joins; i++)
		clauses = list_concat(clauses, generate_implied_equalities_for_column(
										   root, rel, is_coordinate, &(Coordinate){index, i},
										   rel->lateral_referencers));
	foreach (cell, match_clauses(root, index, clauses))
	{
		Relids own =
			bms_difference(((BorelMatch *) lfirst(cell))->clause->clause_relids, rel->relids);

		all = bms_union(all, own);
		for (int i = 0; i < 2; i++)
		{
			Relids outer = i == 0 ? own : all;
			bool seen = false;

			foreach (other, tried)
				seen |= bms_equal(lfirst(other), outer);
			if (seen)
				continue;
			tried = lappend(tried, outer);
			add_scan(root, index, matches, outer, NULL);
		}
	}
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Index id, RangeTblEntry *entry)
{
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, rel, id, entry);
	if (!enable_indexscan || entry->inh || entry->tablesample != NULL || IS_DUMMY_REL(rel))
		return;

	/* WHERE CURRENT OF can only be a TID scan. */
	foreach (cell, rel->baserestrictinfo)
		if (IsA(lfirst_node(RestrictInfo, cell)->clause, CurrentOfExpr))
			return;
	foreach (cell, rel->indexlist)
	{
		const BorelIndex *index = borel_describe_index(root, lfirst(cell));

		if (index == NULL)
			continue;

		List *matches = match_clauses(root, index, rel->baserestrictinfo);
		BorelMatch *order = match_order(root, index);

		borel_estimate_rows(root, index, matches);
		add_scan(root, index, matches, NULL, NULL);
		if (order != NULL)
			add_scan(root, index, matches, NULL, order);
		add_join_scans(root, index, matches);
	}
}

void
borel_hook_scans(void)
{
	RegisterCustomScanMethods(&borel_scan_methods);
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
}
