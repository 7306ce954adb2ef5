/* Semi-join reduction (Bernstein and Chiu, 1981) of a KannScan by the keys of a joined table. */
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
#include "planner/scan_path.h"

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

static bool
is_column_of(Node *node, const RelOptInfo *rel)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varno == (int) rel->relid &&
		   ((Var *) node)->varlevelsup == 0;
}

/* Gives the scan `column op ANY (keys)`, if the clause is `column op key` or the reverse. */
static bool
imply(PlannerInfo *root, KannScanPath *scan, Path *keys, const RestrictInfo *clause)
{
	const OpExpr *equality = (const OpExpr *) clause->clause;
	PathTarget *target = create_empty_pathtarget();
	ScalarArrayOpExpr *implied = makeNode(ScalarArrayOpExpr);
	Node *column, *key;
	Param *array;
	bool swapped;

	if (!OidIsValid(clause->hashjoinoperator) && clause->mergeopfamilies == NIL)
		return false;
	swapped = is_column_of(get_rightop(equality), scan->index->rel);
	column = swapped ? get_rightop(equality) : get_leftop(equality);
	key = swapped ? get_leftop(equality) : get_rightop(equality);
	implied->opno = swapped ? get_commutator(equality->opno) : equality->opno;
	if (!is_column_of(column, scan->index->rel) || !is_column_of(key, keys->parent) ||
		!OidIsValid(implied->opno) || !OidIsValid(get_array_type(exprType(key))) ||
		!get_func_leakproof(get_opcode(implied->opno)))
		return false;

	array = generate_new_exec_param(root, get_array_type(exprType(key)), -1, exprCollation(key));
	implied->opfuncid = get_opcode(implied->opno);
	implied->useOr = true;
	implied->inputcollid = equality->inputcollid;
	implied->args = list_make2(column, array);
	implied->location = -1;
	add_column_to_pathtarget(target, (Expr *) key, 0);
	scan->keys = (Path *) create_projection_path(root, keys->parent, keys, target);
	scan->implied = make_simple_restrictinfo(root, (Expr *) implied);
	scan->implied->security_level = 0;
	return true;
}

void
kann_add_join_keys(PlannerInfo *root, JoinPath *join)
{
	KannScanPath *scan = (KannScanPath *) join->outerjoinpath;
	const Path *inner = join->innerjoinpath;
	Path *keys = kann_is_scan_path(join->outerjoinpath) &&
						 (join->jointype == JOIN_INNER || join->jointype == JOIN_SEMI)
					 ? keys_path(root, inner->parent)
					 : NULL;
	ListCell *item;

	if (keys == NULL)
		return;
	foreach (item, list_concat_copy(join->joinrestrictinfo,
									inner->param_info ? inner->param_info->ppi_clauses : NIL))
		if (imply(root, scan, keys, lfirst(item)))
		{
			kann_find_prefilters(root, scan);
			scan->custom.custom_paths =
				scan->bitmap ? list_make2(scan->bitmap, scan->keys) : list_make1(scan->keys);
			return;
		}
}
