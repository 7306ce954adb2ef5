/*
 * Scan paths that the planner cannot find by itself: for `distance <= r`, whose top operator is
 * not ours, and for an ordering that has more keys than the distance.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_coerce.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "index/am.h"
#include "planner/paths.h"

static set_rel_pathlist_hook_type next_hook;

/* A clause that implies: the indexed value is within `radius` of `centre`. */
typedef struct Radius
{
	RestrictInfo *clause;
	Node *column, *centroid, *radius;
} Radius;

/* Which argument of a comparison is bounded above by the other: 0, 1, either (2) or none (-1). */
static int
bounded_side(Oid function)
{
	switch (function)
	{
		case F_FLOAT8LE:
		case F_FLOAT8LT:
		case F_FLOAT84LE:
		case F_FLOAT84LT:
			return 0;
		case F_FLOAT8GE:
		case F_FLOAT8GT:
		case F_FLOAT48GE:
		case F_FLOAT48GT:
			return 1;
		case F_FLOAT8EQ:
			return 2;
		default:
			return -1;
	}
}

static bool
is_fixed_for_scan(PlannerInfo *root, IndexOptInfo *index, Node *node)
{
	return !bms_is_member((int) index->rel->relid, pull_varnos(root, node)) &&
		   !contain_volatile_functions(node);
}

static bool
match_distance(PlannerInfo *root, IndexOptInfo *index, Node *node, Radius *match)
{
	OpExpr *distance = (OpExpr *) node;

	if (!is_opclause(node) ||
		!OidIsValid(get_op_opfamily_sortfamily(distance->opno, index->opfamily[0])))
		return false;
	for (int side = 0; side < 2; side++)
	{
		match->column = list_nth(distance->args, side);
		match->centroid = list_nth(distance->args, 1 - side);
		if (match_index_to_operand(match->column, 0, index) &&
			is_fixed_for_scan(root, index, match->centroid))
			return true;
	}
	return false;
}

static bool
match_radius(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *clause, Radius *match)
{
	OpExpr *comparison = (OpExpr *) clause->clause;
	int bounded = is_opclause(comparison) ? bounded_side(get_opcode(comparison->opno)) : -1;

	match->clause = clause;
	for (int side = 0; side < 2; side++)
		if ((bounded == side || bounded == 2) &&
			match_distance(root, index, list_nth(comparison->args, side), match))
		{
			match->radius = list_nth(comparison->args, 1 - side);
			return is_fixed_for_scan(root, index, match->radius);
		}
	return false;
}

/* column <<@>> ROW(centre, radius, metric), lossy, so that the user's clause stays as a filter. */
static IndexClause *
ball_clause(PlannerInfo *root, IndexOptInfo *index, const Radius *match)
{
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(index->opfamily[0]));
	Relation relation = index_open(index->indexoid, NoLock);
	RowExpr *ball = makeNode(RowExpr);
	IndexClause *clause = NULL;

	ball->args =
		list_make3(match->centroid,
				   coerce_to_target_type(NULL, match->radius, exprType(match->radius), FLOAT8OID,
										 -1, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1),
				   makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							 Int32GetDatum(kann_metric(relation)), false, true));
	ball->row_format = COERCE_IMPLICIT_CAST;
	ball->location = -1;
	for (int i = 0; i < operators->n_members; i++)
	{
		Form_pg_amop op = (Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple);
		Expr *test;

		if (op->amopstrategy != KANN_BALL_STRATEGY)
			continue;
		ball->row_typeid = op->amoprighttype;
		test = make_opclause(op->amopopr, BOOLOID, false, (Expr *) match->column, (Expr *) ball,
							 InvalidOid, InvalidOid);
		set_opfuncid((OpExpr *) test);
		clause = makeNode(IndexClause);
		clause->rinfo = match->clause;
		clause->indexquals = list_make1(make_simple_restrictinfo(root, test));
		clause->lossy = true;
	}
	index_close(relation, NoLock);
	ReleaseCatCacheList(operators);
	return clause;
}

static IndexPath *
find_ordered_path(RelOptInfo *rel, IndexOptInfo *index)
{
	ListCell *item;

	foreach (item, rel->pathlist)
	{
		IndexPath *path = lfirst(item);

		if (IsA(path, IndexPath) && path->indexinfo == index && path->indexorderbys != NIL)
			return path;
	}
	return NULL;
}

static void
remove_impossible_paths(RelOptInfo *rel, IndexOptInfo *index)
{
	ListCell *item;

	foreach (item, rel->pathlist)
	{
		IndexPath *path = lfirst(item);

		if (IsA(path, IndexPath) && path->indexinfo == index && !kann_can_run(path))
			rel->pathlist = foreach_delete_current(rel->pathlist, item);
	}
}

/* A scan orders by one distance. An Incremental Sort above it can do the other keys. */
static void
order_by_first_key(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index)
{
	List *keys = root->query_pathkeys, *indexes = rel->indexlist;

	if (list_length(keys) < 2 || find_ordered_path(rel, index) != NULL)
		return;
	root->query_pathkeys = list_make1(linitial(keys));
	rel->indexlist = list_make1(index);
	create_index_paths(root, rel);
	root->query_pathkeys = keys;
	rel->indexlist = indexes;
}

/* The planner took the clause for an ordinary inequality, which passes a third of all rows. */
static void
correct_estimates(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause, Selectivity share,
				  bool join)
{
	double before = rel->rows;
	ListCell *item;

	clause->norm_selec = clause->outer_selec = share;
	if (join)
		return;
	rel->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
	foreach (item, rel->pathlist)
		((Path *) lfirst(item))->rows =
			clamp_row_est(((Path *) lfirst(item))->rows * rel->rows / before);
	foreach (item, rel->partial_pathlist)
		((Path *) lfirst(item))->rows =
			clamp_row_est(((Path *) lfirst(item))->rows * rel->rows / before);
}

static void
add_radius_paths(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index, const Radius *match,
				 bool join)
{
	IndexClause *ball = ball_clause(root, index, match);
	Relids outer = bms_del_member(bms_union(rel->lateral_relids, match->clause->clause_relids),
								  (int) rel->relid);
	Selectivity share = kann_radius_selectivity(root, index, match->radius);
	IndexPath *ordered = join ? NULL : find_ordered_path(rel, index), *path;

	if (ball == NULL)
		return;
	correct_estimates(root, rel, match->clause, share, join);
	if (bms_is_empty(outer))
		outer = NULL;
	else if (join)
		get_baserel_parampathinfo(root, rel, outer)->ppi_rows = clamp_row_est(rel->rows * share);

	if (ordered != NULL && equal(get_rightop(linitial(ordered->indexorderbys)), match->centroid))
	{
		/* With the radius as a mere filter, the scan could not tell where to stop. */
		rel->pathlist = list_delete_ptr(rel->pathlist, ordered);
		add_path(rel,
				 (Path *) create_index_path(root, index, list_make1(ball), ordered->indexorderbys,
											ordered->indexorderbycols, ordered->path.pathkeys,
											ForwardScanDirection, false, outer, 1, false));
	}
	path = create_index_path(root, index, list_make1(ball), NIL, NIL, NIL, ForwardScanDirection,
							 false, outer, 1, false);
	add_path(rel, (Path *) create_bitmap_heap_path(root, rel, (Path *) path, outer, 1, 0));
	add_path(rel, (Path *) path);
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index position, RangeTblEntry *entry)
{
	ListCell *item, *clause;

	if (next_hook != NULL)
		next_hook(root, rel, position, entry);
	if (entry->inh || entry->tablesample != NULL || IS_DUMMY_REL(rel))
		return;
	foreach (item, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(item);
		Radius match;

		if (!kann_is_ours(index) || (index->indpred != NIL && !index->predOK))
			continue;
		remove_impossible_paths(rel, index);
		order_by_first_key(root, rel, index);
		foreach (clause, index->indrestrictinfo)
			if (match_radius(root, index, lfirst(clause), &match))
				add_radius_paths(root, rel, index, &match, false);
		foreach (clause, rel->joininfo)
			if (join_clause_is_movable_to(lfirst(clause), rel) &&
				match_radius(root, index, lfirst(clause), &match))
				add_radius_paths(root, rel, index, &match, true);
	}
}

void
kann_hook_scan_paths(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_scan_paths;
}
