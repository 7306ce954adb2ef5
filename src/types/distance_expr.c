/* Recognising distance expressions, and comparisons of them. */
#include "postgres.h"

#include <math.h>

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "types/distance_expr.h"
#include "types/number.h"

/* Deeper arithmetic is left to a sort. */
#define MAX_STEPS 16

#define ARITHMETIC(op, numeric)                                                                    \
	F_FLOAT8##op : case F_FLOAT4##op : case F_FLOAT48##op : case F_FLOAT84##op : case numeric

/* The step that a function makes of its first argument, or else of its second. False if none. */
static bool
step_of(Oid function, bool first, KbStepKind *kind)
{
	switch (function)
	{
		case ARITHMETIC(PL, F_NUMERIC_ADD):
			*kind = KB_STEP_ADD;
			return true;
		case ARITHMETIC(MI, F_NUMERIC_SUB):
			*kind = first ? KB_STEP_SUBTRACT : KB_STEP_SUBTRACT_FROM;
			return true;
		case ARITHMETIC(MUL, F_NUMERIC_MUL):
			*kind = KB_STEP_MULTIPLY;
			return true;
		case ARITHMETIC(DIV, F_NUMERIC_DIV):
			*kind = first ? KB_STEP_DIVIDE : KB_STEP_DIVIDE_INTO;
			return true;
		case F_FLOAT8UM:
		case F_FLOAT4UM:
		case F_NUMERIC_UMINUS:
			*kind = KB_STEP_NEGATE;
			return true;
		case F_DPOW:
		case F_POW_FLOAT8_FLOAT8:
		case F_POWER_FLOAT8_FLOAT8:
			*kind = KB_STEP_POWER;
			return first;
		case F_DSQRT:
		case F_SQRT_FLOAT8:
			*kind = KB_STEP_SQRT;
			return true;
		case F_EXP_FLOAT8:
			*kind = KB_STEP_EXP;
			return true;
		case F_LN_FLOAT8:
			*kind = KB_STEP_LOG;
			return true;
		case F_ROUND_FLOAT8:
		case F_FLOOR_FLOAT8:
		case F_CEIL_FLOAT8:
		case F_ROUND_NUMERIC_INT4:
		case F_TRUNC_NUMERIC_INT4:
		case F_NUMERIC_NUMERIC_INT4:
			*kind = KB_STEP_ROUND;
			return first;
		case F_FLOAT4_FLOAT8:
		case F_FLOAT8_FLOAT4:
		case F_NUMERIC_FLOAT8:
		case F_NUMERIC_FLOAT4:
		case F_FLOAT8_NUMERIC:
			*kind = KB_STEP_CONVERT;
			return true;
		default:
			return false;
	}
}

/* The function that a node calls, and its arguments; InvalidOid for any other node. */
static Oid
call_of(Node *node, List **arguments)
{
	if (IsA(node, FuncExpr))
	{
		*arguments = ((FuncExpr *) node)->args;
		return ((FuncExpr *) node)->funcid;
	}
	if (!IsA(node, OpExpr))
		return InvalidOid;
	set_opfuncid((OpExpr *) node);
	*arguments = ((OpExpr *) node)->args;
	return ((OpExpr *) node)->opfuncid;
}

static bool
is_fixed(PlannerInfo *root, Index varno, Node *node)
{
	return IsA(node, Const) || IsA(node, Param) ||
		   (!bms_is_member((int) varno, pull_varnos(root, node)) &&
			!contain_volatile_functions(node));
}

/* Which of one or two arguments depends on the row, if the other is fixed; otherwise -1. */
static int
varying_argument(PlannerInfo *root, Index varno, List *arguments)
{
	if (list_length(arguments) != 2)
		return list_length(arguments) == 1 ? 0 : -1;
	return is_fixed(root, varno, lsecond(arguments))    ? 0
		   : is_fixed(root, varno, linitial(arguments)) ? 1
														: -1;
}

static void
add_step(KbDistanceExpr *match, KbStep step, Node *operand)
{
	if (match->chain.steps == NULL)
		match->chain.steps = palloc(sizeof(KbStep) * (MAX_STEPS + 1));
	match->chain.steps[match->chain.count++] = step;
	match->operands = lappend(match->operands, operand);
}

static bool
match_chain(PlannerInfo *root, Index varno, Node *node, int depth, KbDistanceExpr *match)
{
	List *arguments = NIL;
	const Oid function = call_of(node, &arguments);
	const int side = varying_argument(root, varno, arguments);
	Node *other = list_length(arguments) == 2 && side >= 0 ? list_nth(arguments, 1 - side) : NULL;
	KbStep step = {.single = exprType(node) == FLOAT4OID || function == F_NUMERIC_FLOAT4};

	if (side < 0 || depth == MAX_STEPS)
		return false;
	if (step_of(function, side == 0, &step.kind))
	{
		if (!match_chain(root, varno, list_nth(arguments, side), depth + 1, match))
			return false;
		/* A cast to numeric(p, s) has a type modifier for an operand, with s in its low 11 bits. */
		if (function == F_NUMERIC_NUMERIC_INT4 && !IsA(other, Const))
			return false;
		if (function == F_NUMERIC_NUMERIC_INT4)
			step.operand =
				(((DatumGetInt32(((Const *) other)->constvalue) - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
		add_step(match, step, function == F_NUMERIC_NUMERIC_INT4 ? NULL : other);
		return true;
	}
	*match = (KbDistanceExpr){
		function >= FirstNormalObjectId && other != NULL ? kb_distance_function(function) : NULL,
		(Expr *) node, list_nth(arguments, side), (Expr *) other};
	if (match->function == NULL)
		return false;
	match->chain.domain = kb_metric_range(match->function->metric);
	if (match->function->form != KB_DISTANCE)
		add_step(match,
				 (KbStep){KB_STEP_SUBTRACT_FROM, false, match->function->form == KB_COMPLEMENT},
				 NULL);
	return true;
}

bool
kb_match_distance(PlannerInfo *root, Index varno, Node *node, KbDistanceExpr *match)
{
	return match_chain(root, varno, node, 0, match);
}

bool
kb_match_distance_bound(PlannerInfo *root, Index varno, Node *clause, KbDistanceExpr *match)
{
	OpExpr *comparison = (OpExpr *) clause;
	const int side = is_opclause(clause) && list_length(comparison->args) == 2
						 ? varying_argument(root, varno, comparison->args)
						 : -1;
	Node *value;

	if (side < 0 ||
		!kb_match_distance(root, varno, value = list_nth(comparison->args, side), match))
		return false;
	match->strategy = get_op_opfamily_strategy(
		comparison->opno, lookup_type_cache(exprType(value), TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (match->strategy == 0)
		return false;
	if (side == 1)
		match->strategy = BTMaxStrategyNumber + 1 - match->strategy;
	match->operands = lappend(match->operands, list_nth(comparison->args, 1 - side));
	return true;
}

bool
kb_same_distance(const KbDistanceExpr *a, const KbDistanceExpr *b)
{
	return a->function->metric == b->function->metric && a->function->type == b->function->type &&
		   equal(a->column, b->column) && equal(a->query, b->query);
}

bool
kb_has_constant_operands(const KbDistanceExpr *match)
{
	ListCell *item;

	foreach (item, match->operands)
		if (lfirst(item) != NULL && !IsA(lfirst(item), Const))
			return false;
	return true;
}

double
kb_operand_value(Datum value, Oid type)
{
	return kb_number_value(value, getBaseType(type));
}

bool
kb_estimate_operands(PlannerInfo *root, KbDistanceExpr *match, double *bound)
{
	bool known = true;
	ListCell *item;

	foreach (item, match->operands)
	{
		const int i = foreach_current_index(item);
		Const *value =
			lfirst(item) ? (Const *) estimate_expression_value(root, lfirst(item)) : NULL;
		double *target = i < match->chain.count ? &match->chain.steps[i].operand : bound;

		if (value == NULL)
			continue;
		known &= IsA(value, Const) && !value->constisnull;
		*target = IsA(value, Const) && !value->constisnull
					  ? kb_operand_value(value->constvalue, value->consttype)
					  : 1;
	}
	return known;
}

KbBounds
kb_comparison_radius(const KbDistanceExpr *match, double bound)
{
	/* A numeric bound was rounded when it became a double; the cast before it has covered that. */
	return kb_chain_radius(&match->chain,
						   (KbBounds){match->strategy < BTEqualStrategyNumber ? -INFINITY : bound,
									  match->strategy > BTEqualStrategyNumber ? INFINITY : bound});
}
