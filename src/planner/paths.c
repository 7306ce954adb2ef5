/* Offering KannScan paths: for an order by distance, and for conditions that bound a distance. */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/typcache.h"

#include "index/am.h"
#include "planner/cost.h"
#include "planner/join_keys.h"
#include "planner/planner.h"
#include "planner/shape.h"

List *kann_forced_indexes;

static set_rel_pathlist_hook_type next_hook;

/* Is it the distance of this index's operator class, on its column? */
static bool
index_serves(IndexOptInfo *index, const KbDistanceExpr *match)
{
	Relation relation = index_open(index->indexoid, NoLock);
	const KbDistanceFunction *own = kann_index_function(relation);
	Node *column = (Node *) match->column;

	index_close(relation, NoLock);
	if (own->metric != match->function->metric)
		return false;
	if (own->type == match->function->type && match_index_to_operand(column, 0, index))
		return true;
	/* A cast to float8[] changes no element of a real[], a vector or a halfvec. */
	if (IsA(column, ArrayCoerceExpr) && index->opcintype[0] == FLOAT4ARRAYOID)
		return match_index_to_operand((Node *) ((ArrayCoerceExpr *) column)->arg, 0, index);
	return IsA(column, FuncExpr) && kb_is_widening_cast(((FuncExpr *) column)->funcid) &&
		   match_index_to_operand(linitial(((FuncExpr *) column)->args), 0, index);
}

/*
 * Does the clause bound the index's distance from above? The clause itself is tested after all
 * others, so it must be of the highest security level. The index's pruning shows nothing of a row,
 * and so may precede a policy even though a distance is not leakproof.
 */
static bool
match_bound(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *clause, KbDistanceExpr *match)
{
	double bound;
	ListCell *item;

	if (clause->pseudoconstant ||
		!kb_match_distance_bound(root, index->rel->relid, (Node *) clause->clause, match) ||
		!index_serves(index, match))
		return false;
	foreach (item, index->rel->baserestrictinfo)
		if (lfirst_node(RestrictInfo, item)->security_level > clause->security_level ||
			(lfirst_node(RestrictInfo, item)->security_level < clause->security_level &&
			 contain_volatile_functions(lfirst(item))))
			return false;
	kb_estimate_operands(root, match, &bound);
	return kb_chain_direction(&match->chain) * (BTEqualStrategyNumber - match->strategy) > 0 ||
		   match->strategy == BTEqualStrategyNumber;
}

/* The planner took the clause for an ordinary inequality, which passes a third of all rows. */
static void
correct_estimates(PlannerInfo *root, RelOptInfo *rel)
{
	const double before = rel->rows;
	ListCell *item;

	rel->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
	foreach (item, list_concat_copy(rel->pathlist, rel->partial_pathlist))
		((Path *) lfirst(item))->rows =
			clamp_row_est(((Path *) lfirst(item))->rows * rel->rows / before);
}

static KannScanPath *
make_path(PlannerInfo *root, IndexOptInfo *index, Node *key, const KbDistanceExpr *distance,
		  Relids outer)
{
	RelOptInfo *rel = index->rel;
	KannScanPath *path = (KannScanPath *) newNode(sizeof(KannScanPath), T_CustomPath);
	Path *base = &path->custom.path;
	List *clauses = rel->baserestrictinfo;
	KbDistanceExpr match;
	ListCell *item;

	base->pathtype = T_CustomScan;
	base->parent = rel;
	base->pathtarget = rel->reltarget;
	base->param_info = get_baserel_parampathinfo(root, rel, outer);
	base->parallel_safe = rel->consider_parallel;
	base->rows = base->param_info ? base->param_info->ppi_rows : rel->rows;
	path->custom.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom.methods = &kann_scan_path_methods;
	path->index = index;
	path->key = key;
	path->distance = *distance;
	if (base->param_info != NULL)
		clauses = list_concat_copy(clauses, base->param_info->ppi_clauses);
	foreach (item, clauses)
	{
		const NullTest *test = (const NullTest *) lfirst_node(RestrictInfo, item)->clause;

		if (match_bound(root, index, lfirst(item), &match) && kb_same_distance(&match, distance))
			path->bounds = lappend(path->bounds, lfirst(item));
		if (IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL &&
			match_index_to_operand((Node *) test->arg, 0, index))
			path->flags |= KANN_SCAN_NO_NULLS;
	}
	kann_add_subquery_keys(root, path);
	kann_find_prefilters(root, path);
	return path;
}

KannScanPath *
kann_ordered_path(PlannerInfo *root, IndexOptInfo *index, PathKey *key, Node *expression,
				  Relids outer)
{
	const bool descending = kb_is_descending(key);
	KbDistanceExpr match;
	KannScanPath *path;

	/* An operand that is not known yet is taken to be positive; the scan checks it. */
	if (key->pk_eclass->ec_has_volatile ||
		!kb_match_distance(root, index->rel->relid, expression, &match) ||
		!index_serves(index, &match) ||
		key->pk_opfamily !=
			lookup_type_cache(exprType(expression), TYPECACHE_BTREE_OPFAMILY)->btree_opf ||
		(kb_estimate_operands(root, &match, NULL) && kb_chain_direction(&match.chain) == 0) ||
		kb_chain_direction(&match.chain) == (descending ? 1 : -1))
		return NULL;
	/* If it is not, the scan computes keys, which may fail on rows that a volatile clause hides. */
	if (!kb_has_constant_operands(&match) &&
		contain_volatile_functions((Node *) index->rel->baserestrictinfo))
		return NULL;
	path = make_path(root, index, expression, &match, outer);
	path->custom.path.pathkeys = list_make1(key);
	path->flags |= KANN_SCAN_ORDERED | (descending ? KANN_SCAN_DESCENDING : 0) |
				   (key->pk_nulls_first ? KANN_SCAN_NULLS_FIRST : 0);
	return path;
}

/* Returns a path for the first of the wanted pathkeys, if that rises with the index's distance. */
static KannScanPath *
make_ordered_path(PlannerInfo *root, IndexOptInfo *index)
{
	List *pathkeys = kann_wanted_pathkeys(root);
	PathKey *key = pathkeys != NIL ? linitial(pathkeys) : NULL;
	List *members = key != NULL ? kb_member_expressions(key->pk_eclass, index->rel->relids) : NIL;
	KannScanPath *path = NULL;
	ListCell *item;

	foreach (item, members)
		path = path != NULL
				   ? path
				   : kann_ordered_path(root, index, key, lfirst(item), index->rel->lateral_relids);
	return path;
}

bool
kann_is_usable(IndexOptInfo *index)
{
	return enable_indexscan && kann_is_ours(index) && (index->indpred == NIL || index->predOK) &&
		   (kann_forced_indexes == NIL || list_member_oid(kann_forced_indexes, index->indexoid));
}

static void
add_ordered_path(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index)
{
	KannScanPath *path = make_ordered_path(root, index);
	const bool limited = path != NULL && kann_expects_limit(root);

	if (path == NULL)
		return;
	/* A limit above a subquery's ORDER BY, or in a run condition, is not known to this level. */
	if (limited && root->tuple_fraction <= 0)
	{
		root->tuple_fraction = KANN_USUAL_LIMIT;
		for (int i = 1; i < root->simple_rel_array_size; i++)
			if (root->simple_rel_array[i] != NULL)
				root->simple_rel_array[i]->consider_startup = true;
	}
	kann_cost_scan(root, path, limited);
	if (list_member_oid(kann_forced_indexes, index->indexoid))
		rel->pathlist = rel->partial_pathlist = NIL;
	add_path(rel, &path->custom.path);
}

/* Adds a path for each clause that bounds the distance, but for those that an earlier one has. */
static void
add_radius_paths(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index, List *clauses, bool join)
{
	List *used = NIL;
	ListCell *item;

	foreach (item, clauses)
	{
		RestrictInfo *clause = lfirst(item);
		Relids outer = bms_del_member(
			bms_union(rel->lateral_relids, join ? clause->clause_relids : NULL), (int) rel->relid);
		KbDistanceExpr match;
		KannScanPath *path;

		if (list_member_ptr(used, clause) || (join && !join_clause_is_movable_to(clause, rel)) ||
			!match_bound(root, index, clause, &match))
			continue;
		clause->norm_selec = clause->outer_selec = kann_bound_selectivity(root, index, &match);
		if (join)
			get_baserel_parampathinfo(root, rel, outer)->ppi_rows =
				clamp_row_est(rel->rows * clause->norm_selec);
		else
			correct_estimates(root, rel);
		path =
			make_path(root, index, (Node *) match.call, &match, bms_is_empty(outer) ? NULL : outer);
		used = list_concat(used, path->bounds);
		kann_cost_scan(root, path, false);
		if (path->bounds != NIL && kann_forced_indexes == NIL)
			add_path(rel, &path->custom.path);
	}
}

/* The children's estimates may have been corrected since they were added up. */
static void
sum_children(PlannerInfo *root, RelOptInfo *rel)
{
	KbDistanceExpr match;
	ListCell *clause, *item;

	foreach (clause, rel->baserestrictinfo)
		if (kb_match_distance_bound(root, rel->relid,
									(Node *) lfirst_node(RestrictInfo, clause)->clause, &match))
			foreach (item, rel->pathlist)
				if (((Path *) lfirst(item))->param_info == NULL)
					rel->rows = ((Path *) lfirst(item))->rows;
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index position, RangeTblEntry *entry)
{
	ListCell *item;

	if (next_hook != NULL)
		next_hook(root, rel, position, entry);
	if (!enable_indexscan || entry->rtekind != RTE_RELATION || entry->tablesample != NULL ||
		IS_DUMMY_REL(rel))
		return;
	if (entry->inh)
	{
		sum_children(root, rel);
		return;
	}
	foreach (item, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(item);

		if (!kann_is_usable(index))
			continue;
		add_radius_paths(root, rel, index, rel->baserestrictinfo, false);
		add_radius_paths(root, rel, index, rel->joininfo, true);
		add_ordered_path(root, rel, index);
	}
}

void
kann_hook_scan_paths(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
	RegisterCustomScanMethods(&kann_scan_methods);
}
