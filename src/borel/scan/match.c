/* Matching index definitions, clauses and orders to a Borel key's coordinates. */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "access/names.h"
#include "borel/columns.h"
#include "borel/scan/match.h"
#include "types/distance_expr.h"

/* No map of quantiles makes a stored expression this long; one of cells would be slow to parse. */
#define LONGEST_DEFINITION 65536

/* The C symbol of an extension's function, or "". */
static const char *
symbol_of(Oid function)
{
	const char *symbol = function >= FirstNormalObjectId ? kb_c_symbol(function) : NULL;

	return symbol != NULL ? symbol : "";
}

/*
 * Removes casts that keep a value's nearest double. If `single` is given, also those that round to
 * single precision, and sets it.
 */
static Node *
strip_casts(Node *node, bool *single)
{
	const FuncExpr *call = (FuncExpr *) node;

	if (IsA(node, RelabelType))
		return strip_casts((Node *) ((RelabelType *) node)->arg, single);
	if (IsA(node, ArrayCoerceExpr) &&
		IsA(strip_casts((Node *) ((ArrayCoerceExpr *) node)->elemexpr, single), CaseTestExpr))
		return strip_casts((Node *) ((ArrayCoerceExpr *) node)->arg, single);
	if (!IsA(node, FuncExpr) || list_length(call->args) != 1 ||
		(call->funcformat != COERCE_IMPLICIT_CAST && call->funcformat != COERCE_EXPLICIT_CAST))
		return node;

	const Oid from = getBaseType(exprType(linitial(call->args))), to = call->funcresulttype;
	bool exact;

	if (!kb_is_number_type(from))
		exact =
			(to == FLOAT8ARRAYOID || to == FLOAT4ARRAYOID) &&
			(kb_vector_type(from) == &kb_pgvector_type || kb_vector_type(from) == &kb_halfvec_type);
	else if (to == FLOAT4OID)
		exact = from == INT2OID || (single != NULL && (*single = true));
	else
		exact = to == FLOAT8OID ||
				(kb_is_number_type(to) && (from == INT2OID || from == INT4OID || from == INT8OID));
	return exact ? strip_casts(linitial(call->args), single) : node;
}

/* The expression of an index's first column, if that is an expression or a generated column. */
static Node *
key_expression(PlannerInfo *root, IndexOptInfo *info)
{
	const AttrNumber column = (AttrNumber) info->indexkeys[0];
	Node *expression = NULL;
	Relation table;

	if (column == 0)
		return linitial(info->indexprs);
	if (info->opcintype[0] != FLOAT8OID && info->opcintype[0] != INT8OID)
		return NULL;
	table = table_open(planner_rt_fetch(info->rel->relid, root)->relid, NoLock);
	for (int i = 0; column > 0 && TupleDescAttr(table->rd_att, column - 1)->attgenerated &&
					i < table->rd_att->constr->num_defval;
		 i++)
	{
		const AttrDefault *stored = &table->rd_att->constr->defval[i];

		if (stored->adnum == column &&
			strnlen(stored->adbin, LONGEST_DEFINITION) < LONGEST_DEFINITION)
		{
			expression = stringToNode(stored->adbin);
			ChangeVarNodes(expression, 1, (int) info->rel->relid, 0);
		}
	}
	table_close(table, NoLock);
	return expression;
}

/* Can any clause or sort key refer to a column of this expression? */
static bool
is_referred_to(const PlannerInfo *root, const RelOptInfo *rel, Node *expression)
{
	List *uses =
		extract_actual_clauses(list_concat_copy(rel->baserestrictinfo, rel->joininfo), false);
	Bitmapset *used = NULL, *own = NULL;

	if (rel->has_eclass_joins || root->query_pathkeys != NIL)
		return true;
	pull_varattnos((Node *) uses, rel->relid, &used);
	pull_varattnos(expression, rel->relid, &own);
	return bms_overlap(used, own);
}

BorelIndex *
borel_describe_index(PlannerInfo *root, IndexOptInfo *info)
{
	static const char *const symbols[] = {[BOREL_SQUEEZED] = "borel_reduce_squeezed",
										  [BOREL_BOUNDED] = "borel_reduce_bounded",
										  [BOREL_RANKED] = "borel_reduce_mapped",
										  [BOREL_TOTAL] = "borel_key"};
	BorelIndex index = {info, (Node *) linitial_node(TargetEntry, info->indextlist)->expr};
	FuncExpr *call;
	List *features;
	ListCell *cell;

	if (info->relam != BTREE_AM_OID || info->hypothetical ||
		(info->indpred != NIL && !info->predOK) || info->sortopfamily == NULL ||
		info->reverse_sort[0] || info->nulls_first[0])
		return NULL;
	call = (FuncExpr *) key_expression(root, info);
	if (call == NULL || !IsA(call, FuncExpr))
		return NULL;
	for (const char *symbol = symbol_of(call->funcid); strcmp(symbol, symbols[index.kind]) != 0;
		 index.kind++)
		if (index.kind == BOREL_TOTAL)
			return NULL;
	if (info->opfamily[0] !=
		lookup_type_cache(call->funcresulttype, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
		return NULL;

	/* A generated column's constants are not yet folded, which may copy a map of megabytes. */
	if (info->indexkeys[0] != 0)
	{
		if (!is_referred_to(root, info->rel, (Node *) call))
			return NULL;
		call = (FuncExpr *) eval_const_expressions(NULL, (Node *) call);
	}
	if (!IsA(call, FuncExpr))
		return NULL;

	features = list_make1(linitial(call->args));
	index.constants = list_copy_tail(call->args, 1);
	if (index.kind == BOREL_TOTAL)
	{
		List *map = features;

		features = index.constants;
		index.constants = map;
	}
	foreach (cell, index.constants)
		if (!IsA(lfirst(cell), Const) || lfirst_node(Const, cell)->constisnull)
			return NULL;
	if (!borel_key_scale(index.kind, index.constants, &index.scale, &index.dims))
		return NULL;

	Node *first = strip_casts(linitial(features), NULL);

	if (IsA(first, ArrayExpr) && !((ArrayExpr *) first)->multidims)
		features = ((ArrayExpr *) first)->elements;
	else if (!borel_is_coordinate_type(getBaseType(exprType(first))))
		index.vector = first;
	if (index.vector == NULL)
	{
		if (index.dims != 0 && index.dims != list_length(features))
			return NULL;
		index.dims = list_length(features);
		foreach (cell, features)
			index.columns = lappend(index.columns, strip_casts(lfirst(cell), NULL));
	}
	if (index.dims > (index.kind == BOREL_TOTAL ? KB_TOTAL_MAX_DIMS : KB_KEY_BITS))
		return NULL;
	return memcpy(palloc(sizeof index), &index, sizeof index);
}

/* As borel_match_coordinate, for an expression without casts. */
static int
find_coordinate(const BorelIndex *index, Node *expression)
{
	const SubscriptingRef *element = (SubscriptingRef *) expression;
	ListCell *cell;

	foreach (cell, index->columns)
		if (equal(lfirst(cell), expression))
			return foreach_current_index(cell);

	/* borel_reduce ignores an array's subscripts, so only borel_key can vouch for v[i]. */
	if (index->kind == BOREL_TOTAL && IsA(expression, SubscriptingRef) &&
		element->refassgnexpr == NULL && element->reflowerindexpr == NIL &&
		list_length(element->refupperindexpr) == 1 &&
		equal(strip_casts((Node *) element->refexpr, NULL), index->vector))
	{
		const Const *subscript = linitial(element->refupperindexpr);

		if (IsA(subscript, Const) && !subscript->constisnull &&
			DatumGetInt32(subscript->constvalue) >= 1 &&
			DatumGetInt32(subscript->constvalue) <= index->dims)
			return DatumGetInt32(subscript->constvalue) - 1;
	}
	return -1;
}

int
borel_match_coordinate(const BorelIndex *index, Node *expression)
{
	return find_coordinate(index, strip_casts(expression, NULL));
}

/* Is it the key's vector, or an array of distinct coordinates? If so, fills in the condition. */
static bool
match_vector(const BorelIndex *index, Node *vector, BorelCondition *condition)
{
	const ArrayExpr *array = (ArrayExpr *) strip_casts(vector, &condition->single);
	uint64 seen = 0;
	ListCell *cell;

	condition->count = 0;
	if (equal(array, index->vector))
		return true;
	if (!IsA(array, ArrayExpr) || array->multidims)
		return false;
	foreach (cell, array->elements)
	{
		const int i = find_coordinate(index, strip_casts(lfirst(cell), &condition->single));

		if (i < 0 || seen >> i & 1)
			return false;
		seen |= (uint64) 1 << i;
		condition->coordinates[condition->count++] = (int8) i;
	}
	return seen != 0;
}

/* Has it one value for a whole scan? */
static bool
is_operand(PlannerInfo *root, const BorelIndex *index, Node *expression)
{
	return IsA(expression, Const) ||
		   (!bms_is_member((int) index->info->rel->relid, pull_varnos(root, expression)) &&
			!contain_volatile_functions(expression));
}

/* Is it a Euclidean or L1 distance on the key's coordinates? If so, fills in the match. */
static bool
match_distance(const BorelIndex *index, const KbDistanceExpr *distance, BorelMatch *match)
{
	match->condition.l1 = distance->function->metric == KB_L1;
	match->condition.single = distance->function->external;
	match->operands[0] = (Node *) distance->query;
	return (match->condition.l1 || distance->function->metric == KB_L2) &&
		   match_vector(index, (Node *) distance->column, &match->condition);
}

/* Sets the operands of arithmetic on a distance, if they are all constants. */
static bool
set_constants(PlannerInfo *root, KbDistanceExpr *distance, double *bound)
{
	ListCell *cell;

	foreach (cell, distance->operands)
		if (lfirst(cell) != NULL && !IsA(lfirst(cell), Const))
			return false;
	return kb_estimate_operands(root, distance, bound);
}

/* Matches an upper bound on a distance, or a constant bound on arithmetic that implies one. */
static bool
match_ball(PlannerInfo *root, const BorelIndex *index, Node *clause, BorelMatch *match)
{
	KbDistanceExpr distance;
	double bound;

	if (!kb_match_distance_bound(root, index->info->rel->relid, clause, &distance))
		return false;
	*match = (BorelMatch){{BOREL_BALL}, {NULL, llast(distance.operands)}};
	if (distance.chain.count > 0 || distance.strategy > BTEqualStrategyNumber ||
		exprType(match->operands[1]) != FLOAT8OID)
	{
		if (!set_constants(root, &distance, &bound) || isnan(bound) ||
			!((bound = kb_comparison_radius(&distance, bound).high) < INFINITY))
			return false;
		match->operands[1] = (Node *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(double),
												Float8GetDatum(bound), false, FLOAT8PASSBYVAL);
	}
	return match_distance(index, &distance, match);
}

/* Matches a B-tree operator between a coordinate and an operand. */
static bool
match_comparison(PlannerInfo *root, const BorelIndex *index, const OpExpr *clause,
				 BorelMatch *match)
{
	const Oid type =
		list_length(clause->args) == 2 ? getBaseType(exprType(linitial(clause->args))) : InvalidOid;
	int strategy;

	if (!borel_is_coordinate_type(type) ||
		!borel_is_coordinate_type(getBaseType(exprType(lsecond(clause->args)))))
		return false;
	strategy = get_op_opfamily_strategy(
		clause->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	for (int side = 0; side < 2 && strategy != 0;
		 side++, strategy = BTCommuteStrategyNumber(strategy))
	{
		Node *left = strip_casts(list_nth(clause->args, side), NULL),
			 *right = list_nth(clause->args, 1 - side);
		const int coordinate = find_coordinate(index, left);

		if (coordinate >= 0 && is_operand(root, index, right))
		{
			*match =
				(BorelMatch){{BOREL_COMPARISON, .column_type = getBaseType(exprType(left)),
							  .strategy = strategy, .count = 1, .coordinates = {(int8) coordinate}},
							 {right},
							 left};
			return true;
		}
	}
	return false;
}

static bool
match_within(PlannerInfo *root, const BorelIndex *index, const FuncExpr *call, BorelMatch *match)
{
	if (strcmp(symbol_of(call->funcid), "borel_within") != 0)
		return false;
	*match = (BorelMatch){{BOREL_BOX}, {lsecond(call->args), lthird(call->args)}};
	return match_vector(index, linitial(call->args), &match->condition) &&
		   is_operand(root, index, match->operands[0]) &&
		   is_operand(root, index, match->operands[1]);
}

static BorelMatch *
finish_match(BorelMatch *match)
{
	match->condition.operand_type = getBaseType(exprType(match->operands[0]));
	return memcpy(palloc(sizeof *match), match, sizeof *match);
}

/* Do the key's coordinates have leakproof comparisons? Those of numeric are not. */
static bool
has_leakproof_bounds(const BorelIndex *index)
{
	ListCell *cell;

	foreach (cell, index->columns)
		if (!IsA(lfirst(cell), Var) || getBaseType(exprType(lfirst(cell))) == NUMERICOID)
			return false;
	return index->vector == NULL ||
		   (IsA(index->vector, Var) && getBaseType(exprType(index->vector)) != NUMERICARRAYOID);
}

/*
 * A clause that may not run before row security stays behind it, as a filter. If it is a box or a
 * ball, the search still uses the bounds that it implies, which the user could have written as
 * leakproof comparisons; the server does the same with the prefix of a LIKE.
 */
BorelMatch *
borel_match_clause(PlannerInfo *root, const BorelIndex *index, RestrictInfo *clause)
{
	const bool promotable = restriction_is_securely_promotable(clause, index->info->rel);
	BorelMatch match;

	if (clause->pseudoconstant ||
		!(IsA(clause->clause, OpExpr)
			  ? match_comparison(root, index, (OpExpr *) clause->clause, &match) ||
					match_ball(root, index, (Node *) clause->clause, &match)
			  : IsA(clause->clause, FuncExpr) &&
					match_within(root, index, (FuncExpr *) clause->clause, &match)))
		return NULL;
	if (!promotable && (match.condition.kind == BOREL_COMPARISON || !has_leakproof_bounds(index)))
		return NULL;
	match.clause = clause;
	match.recheck = promotable && match.condition.kind != BOREL_BALL;
	return finish_match(&match);
}

/* Rows in order of distance are also in order of any arithmetic on it that never falls. */
BorelMatch *
borel_match_order(PlannerInfo *root, const BorelIndex *index, Node *key)
{
	BorelMatch match = {{BOREL_ORDER}};
	KbDistanceExpr distance;

	if (!kb_match_distance(root, index->info->rel->relid, key, &distance) ||
		!match_distance(index, &distance, &match) ||
		(distance.chain.count > 0 &&
		 !(set_constants(root, &distance, NULL) && kb_chain_direction(&distance.chain) == 1)))
		return NULL;
	match.distance = (Node *) distance.call;
	return finish_match(&match);
}
