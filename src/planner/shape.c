/* What a query's clauses say before it has paths: its limit, and its order of groups. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "planner/shape.h"
#include "types/distance_expr.h"

static List *
window_functions(PlannerInfo *root, const WindowClause *window)
{
	return find_window_functions((Node *) root->processed_tlist,
								 list_length(root->parse->windowClause))
		->windowFuncs[window->winref];
}

bool
kann_window_streams(PlannerInfo *root, const WindowClause *window)
{
	ListCell *item;

	foreach (item, window_functions(root, window))
		switch (lfirst_node(WindowFunc, item)->winfnoid)
		{
			case F_ROW_NUMBER:
			case F_RANK_:
			case F_DENSE_RANK_:
				break;
			default:
				return false;
		}
	return window->partitionClause == NIL;
}

Node *
kann_window_limit(PlannerInfo *root, const WindowClause *window)
{
	Node *limit = kb_run_condition_bound(window, window_functions(root, window));
	const Const *constant = (const Const *) limit;

	/* The condition is false for the row after the last. */
	if (limit == NULL || !IsA(limit, Const) || constant->constisnull ||
		(constant->consttype != INT4OID && constant->consttype != INT8OID))
		return limit != NULL && exprType(limit) == INT8OID ? limit
			   : limit != NULL && exprType(limit) == INT4OID
				   ? (Node *) makeFuncExpr(F_INT8_INT4, INT8OID, list_make1(limit), InvalidOid,
										   InvalidOid, COERCE_IMPLICIT_CAST)
				   : NULL;
	return (Node *) makeConst(
		INT8OID, -1, InvalidOid, sizeof(int64),
		Int64GetDatum(Min(constant->consttype == INT4OID ? DatumGetInt32(constant->constvalue)
														 : DatumGetInt64(constant->constvalue),
						  PG_INT64_MAX - 1) +
					  1),
		false, FLOAT8PASSBYVAL);
}

static bool
has_limit(const Query *query)
{
	const Node *count = query->limitCount;

	return count != NULL && !(IsA(count, Const) && ((const Const *) count)->constisnull);
}

/* Is this level a subquery in its parent's FROM list, rather than a CTE or an expression's? */
static bool
is_from_subquery(const PlannerInfo *root)
{
	const PlannerInfo *parent = root->parent_root;

	/* The parent's relations exist only once it has planned its CTEs and expressions. */
	return parent != NULL && parent->simple_rel_array != NULL &&
		   parent->parse->setOperations == NULL;
}

bool
kann_expects_limit(PlannerInfo *root)
{
	const Query *query = root->parse;
	KannGrouping grouping;
	ListCell *item;

	if (query->hasTargetSRFs || query->hasDistinctOn ||
		((query->hasAggs || query->groupClause != NIL) && !kann_match_grouping(root, &grouping)))
		return false;
	foreach (item, query->windowClause)
	{
		if (window_functions(root, lfirst(item)) == NIL)
			continue;
		if (!kann_window_streams(root, lfirst(item)))
			return false;
		if (kann_window_limit(root, lfirst(item)) != NULL)
			return true;
	}
	if (has_limit(query))
		return true;
	for (; is_from_subquery(root) && query->limitOffset == NULL; query = root->parse)
	{
		root = root->parent_root;
		if (root->parse->hasAggs || root->parse->groupClause != NIL ||
			root->parse->distinctClause != NIL)
			return false;
		if (has_limit(root->parse))
			return true;
	}
	return false;
}

static Node *
without_aggregates(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Aggref))
		return (Node *) linitial_node(TargetEntry, ((Aggref *) node)->args)->expr;
	return expression_tree_mutator(node, without_aggregates, NULL);
}

/* Do the chain's steps, from this one on, give many distances the same value? */
static bool
rounds(const KbChain *chain, int step)
{
	for (; step < chain->count; step++)
		if (chain->steps[step].kind == KB_STEP_ROUND || chain->steps[step].single)
			return true;
	return false;
}

/*
 * Does a group's first row in the order of `key` give its aggregate, whatever the parameters? A
 * merge of partitions keeps the order of the key only, and not that of the distance.
 */
static bool
picks_nearest(PlannerInfo *root, const KannGrouping *grouping, Node *key)
{
	Node *argument = without_aggregates((Node *) grouping->aggregate, NULL);
	KbDistanceExpr inner, whole;
	int varno = -1;

	for (Relids varnos = pull_varnos(root, argument);
		 (varno = bms_next_member(varnos, varno)) >= 0;)
		if (kb_match_distance(root, varno, argument, &inner))
			return kb_match_distance(root, varno, without_aggregates(key, NULL), &whole) &&
				   kb_has_constant_operands(&whole) &&
				   !(root->append_rel_list != NIL && rounds(&whole.chain, inner.chain.count)) &&
				   kb_estimate_operands(root, &inner, NULL) &&
				   kb_chain_direction(&inner.chain) == (grouping->is_min ? 1 : -1);
	return false;
}

bool
kann_match_grouping(PlannerInfo *root, KannGrouping *grouping)
{
	const Query *query = root->parse;
	Node *first_key;
	ListCell *item;

	if (!query->hasAggs || query->groupClause == NIL || query->groupingSets != NIL ||
		query->sortClause == NIL || query->havingQual != NULL || query->hasWindowFuncs ||
		query->distinctClause != NIL || !grouping_is_hashable(query->groupClause) ||
		contain_volatile_functions((Node *) root->processed_tlist))
		return false;
	grouping->aggregate = NULL;
	foreach (item, pull_var_clause((Node *) root->processed_tlist,
								   PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
	{
		if (IsA(lfirst(item), Var) || IsA(lfirst(item), PlaceHolderVar))
			continue;
		if (!IsA(lfirst(item), Aggref) ||
			(grouping->aggregate != NULL && !equal(grouping->aggregate, lfirst(item))))
			return false;
		grouping->aggregate = lfirst(item);
	}
	if (grouping->aggregate == NULL || grouping->aggregate->aggfilter != NULL)
		return false;
	grouping->is_min = grouping->aggregate->aggfnoid == F_MIN_FLOAT8;
	first_key = get_sortgroupclause_expr(linitial(query->sortClause), root->processed_tlist);
	if (!(grouping->is_min || grouping->aggregate->aggfnoid == F_MAX_FLOAT8) ||
		!contain_agg_clause(first_key) || !picks_nearest(root, grouping, first_key))
		return false;
	grouping->pathkeys = make_pathkeys_for_sortclauses(
		root, query->sortClause, (List *) without_aggregates((Node *) root->processed_tlist, NULL));
	return grouping->pathkeys != NIL;
}

/* Gives the partitions their members of an equivalence class that was made after they were. */
static void
add_child_members(PlannerInfo *root, const EquivalenceClass *class)
{
	ListCell *item;
	int number = 0;

	while (list_nth(root->eq_classes, number) != class)
		number++;
	foreach (item, root->append_rel_list)
	{
		AppendRelInfo *info = lfirst(item);
		RelOptInfo *parent = root->simple_rel_array[info->parent_relid],
				   *child = root->simple_rel_array[info->child_relid];
		Bitmapset *classes;

		if (parent == NULL || child == NULL || !bms_is_member(number, parent->eclass_indexes) ||
			bms_is_member(number, child->eclass_indexes))
			continue;
		classes = parent->eclass_indexes;
		parent->eclass_indexes = bms_make_singleton(number);
		add_child_rel_equivalences(root, info, parent, child);
		parent->eclass_indexes = classes;
	}
}

List *
kann_wanted_pathkeys(PlannerInfo *root)
{
	KannGrouping grouping;

	/* Joins keep only the orders that query_pathkeys names. */
	if (kann_match_grouping(root, &grouping) && kann_expects_limit(root))
	{
		root->query_pathkeys = list_make1(linitial(grouping.pathkeys));
		add_child_members(root, linitial_node(PathKey, grouping.pathkeys)->pk_eclass);
	}
	return root->query_pathkeys;
}
