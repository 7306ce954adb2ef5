/* Compiling a query's clauses into a condition on the filter columns. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "index/search/condition.h"

typedef struct Compiler
{
	Relation index;
	Index varno;
	List *expressions; /* the index's, with that varno */
	PlanState *parent;
} Compiler;

static Node *
strip_relabel(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

/* A test of the filter column that an expression is, or NULL if it is none. */
static KannCondition *
on_column(const Compiler *c, Node *node, KannConditionKind kind)
{
	const int16 *attributes = c->index->rd_index->indkey.values;
	int expressions = attributes[0] == 0;

	node = strip_relabel(node);
	for (int column = 1; column < IndexRelationGetNumberOfAttributes(c->index); column++)
		if (attributes[column] == 0
				? equal(node, strip_relabel(list_nth(c->expressions, expressions++)))
				: IsA(node, Var) && ((Var *) node)->varno == (int) c->varno &&
					  ((Var *) node)->varattno == attributes[column])
		{
			KannCondition *condition = palloc(sizeof(KannCondition));

			*condition = (KannCondition){kind, .column = kann_filter_column(c->index, column)};
			return condition;
		}
	return NULL;
}

/* The strategy of a comparison that the keys decide, or 0. */
static StrategyNumber
key_strategy(Oid op, Oid family, Oid collation)
{
	Oid left, right;

	switch (get_opcode(op))
	{
		case F_TEXTEQ:
			return OidIsValid(collation) && get_collation_isdeterministic(collation)
					   ? BTEqualStrategyNumber
					   : 0;
		case F_UUID_EQ:
		case F_BYTEAEQ:
		case F_ENUM_EQ:
		case F_OIDEQ:
			return BTEqualStrategyNumber;
		default:
			op_input_types(op, &left, &right);
			return family == INTEGER_BTREE_FAM_OID ||
						   (left == right &&
							(left == BOOLOID || left == DATEOID || left == TIMEOID ||
							 left == TIMESTAMPOID || left == TIMESTAMPTZOID))
					   ? get_op_opfamily_strategy(op, family)
					   : 0;
	}
}

/* Is it strict, and free of errors that depend on a value? */
static bool
is_safe(Oid op, Oid family)
{
	const Oid function = get_opcode(op);

	return func_strict(function) && func_volatile(function) != PROVOLATILE_VOLATILE &&
		   (get_func_leakproof(function) || op_in_opfamily(op, family) ||
			op_in_opfamily(get_negator(op), family) || function == F_ARRAYOVERLAP ||
			function == F_ARRAYCONTAINS || function == F_ARRAYCONTAINED);
}

/* `column op operand`, `operand op column` or `column op ANY|ALL (operand)`. */
static KannCondition *
compile_operator(const Compiler *c, Oid op, Oid collation, List *arguments,
				 const ScalarArrayOpExpr *array, bool negated)
{
	const bool column_first =
		array != NULL || on_column(c, linitial(arguments), KANN_OPERATOR) != NULL;
	Node *column = list_nth(arguments, !column_first), *operand = list_nth(arguments, column_first);
	KannCondition *test = on_column(c, column, KANN_OPERATOR);
	Oid family;

	if (test == NULL || bms_is_member((int) c->varno, pull_varnos(NULL, operand)) ||
		contain_volatile_functions(operand))
		return NULL;
	family = lookup_type_cache(getBaseType(exprType(column)), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	if (!is_safe(op, family))
		return NULL;
	if (c->parent == NULL)
		return test;
	test->negated = negated;
	test->is_array = array != NULL;
	test->use_or = array == NULL || array->useOr;
	test->operand = ExecInitExpr((Expr *) operand, c->parent);
	get_typlenbyval(array ? get_base_element_type(exprType(operand)) : exprType(operand),
					&test->operand_type.typlen, &test->operand_type.byval);
	fmgr_info(get_opcode(op), &test->function);
	test->collation = collation;
	test->column_first = column_first;
	test->strategy = negated ? 0 : key_strategy(op, family, collation);
	if (array == NULL && test->strategy != 0)
	{
		test->kind = KANN_KEY_RANGE;
		test->strategy = column_first ? test->strategy : BTMaxStrategyNumber + 1 - test->strategy;
	}
	else if (test->use_or && test->strategy == BTEqualStrategyNumber)
		test->kind = KANN_KEY_SET;
	return test;
}

static KannCondition *
compile_boolean(const Compiler *c, Node *column, bool value)
{
	return compile_operator(c, BooleanEqualOperator, InvalidOid,
							list_make2(column, makeBoolConst(value, false)), NULL, false);
}

static KannCondition *
compile_null_test(const Compiler *c, Node *column, bool negated)
{
	KannCondition *test = on_column(c, column, KANN_IS_NULL);

	if (test != NULL)
		test->negated = negated;
	return test;
}

/* A NULL condition passes every row. */
static KannCondition *
combine(KannConditionKind kind, List *children)
{
	KannCondition *condition = palloc(sizeof(KannCondition));
	ListCell *item;

	*condition = (KannCondition){kind};
	foreach (item, children)
	{
		KannCondition *child = lfirst(item);

		if (child == NULL && kind == KANN_OR)
			return NULL;
		/* Operators are called last, on the rows that the keys leave. */
		if (child != NULL)
			condition->children = child->kind == KANN_OPERATOR ? lappend(condition->children, child)
															   : lcons(child, condition->children);
	}
	return list_length(condition->children) > 1 ? condition
		   : condition->children                ? linitial(condition->children)
												: NULL;
}

static KannCondition *
compile_boolean_test(const Compiler *c, const BooleanTest *test)
{
	const BoolTestType type = test->booltesttype;
	Node *column = (Node *) test->arg;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return compile_null_test(c, column, type == IS_NOT_UNKNOWN);
	if (type == IS_TRUE || type == IS_FALSE)
		return compile_boolean(c, column, type == IS_TRUE);
	return combine(KANN_OR, list_make2(compile_null_test(c, column, false),
									   compile_boolean(c, column, type == IS_NOT_FALSE)));
}

/* The planner has pushed NOT down as far as it goes. */
static KannCondition *
compile(const Compiler *c, Node *clause)
{
	const bool negated = is_notclause(clause);
	Node *node = negated ? (Node *) get_notclausearg(clause) : clause;
	List *children = NIL;
	ListCell *item;

	if (on_column(c, node, KANN_OPERATOR) != NULL)
		return compile_boolean(c, node, !negated);
	if (is_opclause(node) && list_length(((OpExpr *) node)->args) == 2)
		return compile_operator(c, ((OpExpr *) node)->opno, ((OpExpr *) node)->inputcollid,
								((OpExpr *) node)->args, NULL, negated);
	if (negated)
		return NULL;
	if (IsA(node, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *array = (ScalarArrayOpExpr *) node;

		return compile_operator(c, array->opno, array->inputcollid, array->args, array, false);
	}
	if (IsA(node, NullTest) && !((NullTest *) node)->argisrow)
		return compile_null_test(c, (Node *) ((NullTest *) node)->arg,
								 ((NullTest *) node)->nulltesttype == IS_NOT_NULL);
	if (IsA(node, BooleanTest))
		return compile_boolean_test(c, (BooleanTest *) node);
	if (!IsA(node, BoolExpr))
		return NULL;
	foreach (item, ((BoolExpr *) node)->args)
		children = lappend(children, compile(c, lfirst(item)));
	return combine(is_andclause(node) ? KANN_AND : KANN_OR, children);
}

KannColumnFilter *
kann_column_filter(Relation index, Index varno, List *clauses, PlanState *parent)
{
	Compiler c = {index, varno, NIL, parent};
	KannColumnFilter *filter;
	KannCondition *root;

	if (IndexRelationGetNumberOfAttributes(index) == 1 || clauses == NIL)
		return NULL;
	c.expressions = RelationGetIndexExpressions(index);
	ChangeVarNodes((Node *) c.expressions, 1, (int) varno, 0);
	root = compile(&c, (Node *) make_andclause(clauses));
	if (root == NULL)
		return NULL;
	filter = palloc(sizeof(KannColumnFilter));
	*filter = (KannColumnFilter){root};
	if (parent != NULL)
	{
		filter->context = CreateExprContext(parent->state);
		filter->scratch =
			AllocSetContextCreate(CurrentMemoryContext, "kann filter", ALLOCSET_DEFAULT_SIZES);
	}
	return filter;
}
