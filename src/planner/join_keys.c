/* Semi-join reduction (Bernstein and Chiu, 1981) of a KannScan by the keys of a joined table, or of
 * a subquery. */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "planner/join_keys.h"

/* The keys are read for every search, so they may cost at most about as much as a few searches. */
#define MOST_KEYS_COST 500

/* A path that reads the table by itself, and may be run a second time within the plan. */
static Path *
keys_path(PlannerInfo *root, RelOptInfo *rel)
{
	Path *best = NULL;
	ListCell *item;

	if (rel->reloptkind != RELOPT_BASEREL || rel->rtekind != RTE_RELATION ||
		root->rowMarks != NIL || rel->baserestrictinfo == NIL ||
		contain_volatile_functions((Node *) rel->baserestrictinfo) ||
		contain_subplans((Node *) extract_actual_clauses(rel->baserestrictinfo, false)))
		return NULL;
	foreach (item, rel->pathlist)
	{
		Path *path = lfirst(item);

		if (path->param_info == NULL && (best == NULL || path->total_cost < best->total_cost))
			best = path;
	}
	return best != NULL && best->total_cost <= MOST_KEYS_COST ? best : NULL;
}

static Node *
without_relabel(Node *node)
{
	return IsA(node, RelabelType) ? without_relabel((Node *) ((RelabelType *) node)->arg) : node;
}

static bool
is_column_of(Node *node, const RelOptInfo *rel)
{
	node = without_relabel(node);
	return IsA(node, Var) && ((Var *) node)->varno == (int) rel->relid &&
		   ((Var *) node)->varlevelsup == 0;
}

/*
 * Gives the scan `column op ANY (keys)`, if the equality is `column op key` or the reverse. The key
 * is a column of `keys`, or else a Param. Returns the key, or NULL.
 */
static Node *
imply(PlannerInfo *root, KannScanPath *scan, const RelOptInfo *keys, const OpExpr *equality)
{
	const bool swapped = is_column_of(get_rightop(equality), scan->index->rel);
	Node *column = swapped ? get_rightop(equality) : get_leftop(equality),
		 *key = swapped ? get_leftop(equality) : get_rightop(equality);
	const Oid array_type = get_array_type(exprType(key));
	ScalarArrayOpExpr *implied = makeNode(ScalarArrayOpExpr);

	implied->opno = swapped ? get_commutator(equality->opno) : equality->opno;
	if (!is_column_of(column, scan->index->rel) ||
		!(keys != NULL ? is_column_of(key, keys) : IsA(without_relabel(key), Param)) ||
		!OidIsValid(implied->opno) || !OidIsValid(array_type) ||
		!get_func_leakproof(get_opcode(implied->opno)))
		return NULL;
	implied->opfuncid = get_opcode(implied->opno);
	implied->useOr = true;
	implied->inputcollid = equality->inputcollid;
	implied->args =
		list_make2(column, generate_new_exec_param(root, array_type, -1, exprCollation(key)));
	implied->location = -1;
	scan->implied = make_simple_restrictinfo(root, (Expr *) implied);
	scan->implied->security_level = 0;
	scan->custom.path.parallel_safe = false;
	return key;
}

/* Would a copy of this query level's plan give the same rows, and need no state of its own in
 * setrefs.c? */
static bool
can_copy(const PlannerInfo *level)
{
	ListCell *item;

	foreach (item, level->parse->rtable)
	{
		const RangeTblEntry *entry = lfirst(item);

		if (entry->inh || entry->subquery != NULL || entry->rtekind == RTE_CTE ||
			entry->tablesample != NULL)
			return false;
	}
	return level->rowMarks == NIL && level->parse->limitCount == NULL &&
		   level->parse->limitOffset == NULL && !level->parse->hasDistinctOn &&
		   !contain_volatile_functions((Node *) level->parse);
}

/* The clause's hashed `x = ANY (subquery)`, if its subquery is cheap. */
static SubPlan *
hashed_subplan(PlannerInfo *root, Node *clause)
{
	SubPlan *plan = IsA(clause, AlternativeSubPlan)
						? llast(((AlternativeSubPlan *) clause)->subplans)
						: (SubPlan *) clause;

	return IsA(plan, SubPlan) && plan->useHashTable && IsA(plan->testexpr, OpExpr) &&
				   plan->startup_cost <= MOST_KEYS_COST &&
				   can_copy(list_nth(root->glob->subroots, plan->plan_id - 1))
			   ? plan
			   : NULL;
}

void
kann_add_subquery_keys(PlannerInfo *root, KannScanPath *scan)
{
	ListCell *item;

	foreach (item, scan->index->rel->baserestrictinfo)
	{
		SubPlan *plan = hashed_subplan(root, (Node *) lfirst_node(RestrictInfo, item)->clause);

		if (plan != NULL && imply(root, scan, NULL, (OpExpr *) plan->testexpr) != NULL)
		{
			scan->subquery = plan;
			return;
		}
	}
}

bool
kann_add_table_keys(PlannerInfo *root, KannScanPath *scan, RelOptInfo *rel, List *clauses,
					JoinType type)
{
	Path *keys = scan->implied == NULL && (type == JOIN_INNER || type == JOIN_SEMI)
					 ? keys_path(root, rel)
					 : NULL;
	ListCell *item;

	foreach (item, clauses)
	{
		const RestrictInfo *clause = lfirst(item);
		Node *key =
			keys != NULL && (OidIsValid(clause->hashjoinoperator) || clause->mergeopfamilies != NIL)
				? imply(root, scan, rel, (OpExpr *) clause->clause)
				: NULL;

		if (key != NULL)
		{
			PathTarget *target = create_empty_pathtarget();

			add_column_to_pathtarget(target, (Expr *) key, 0);
			scan->keys = (Path *) create_projection_path(root, rel, keys, target);
			return true;
		}
	}
	return false;
}

void
kann_add_join_keys(PlannerInfo *root, JoinPath *join)
{
	KannScanPath *scan = (KannScanPath *) join->outerjoinpath;
	const Path *inner = join->innerjoinpath;

	if (kann_is_scan_path(join->outerjoinpath) &&
		kann_add_table_keys(
			root, scan, inner->parent,
			list_concat_copy(join->joinrestrictinfo,
							 inner->param_info ? inner->param_info->ppi_clauses : NIL),
			join->jointype))
		kann_find_prefilters(root, scan);
}
