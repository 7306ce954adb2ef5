/*
 * Recognising distance expressions: a call of a distance, by operator or by name, under any chain
 * of monotone arithmetic, and comparisons of one with a bound. The planner and the executor both
 * use this, for ordering and for radius conditions alike.
 */
#ifndef KB_TYPES_DISTANCE_EXPR_H
#define KB_TYPES_DISTANCE_EXPR_H

#include "nodes/pathnodes.h"

#include "core/math/monotone.h"
#include "types/distance_functions.h"

typedef struct KbDistanceExpr
{
	const KbDistanceFunction *function;
	Expr *call;
	Expr *column; /* the argument that depends on the row */
	Expr *query;  /* and the one that does not */

	/* From the metric's distance to the expression's value. Its operands are yet to be set. */
	KbChain chain;
	List *operands; /* an expression for each step, or NULL; a comparison's bound comes last */

	/* Of a comparison: the B-tree strategy of `expression op bound`. */
	int strategy;
} KbDistanceExpr;

/*
 * These match if all operands are free of volatile functions and of the Vars of relation `varno`.
 * `root` is NULL in the executor.
 */
extern bool kb_match_distance(PlannerInfo *root, Index varno, Node *node, KbDistanceExpr *match);
extern bool kb_match_distance_bound(PlannerInfo *root, Index varno, Node *clause,
									KbDistanceExpr *match);

/* Are these the same metric's distances from the same query? */
extern bool kb_same_distance(const KbDistanceExpr *a, const KbDistanceExpr *b);

/* Are the operands the same in every execution? */
extern bool kb_has_constant_operands(const KbDistanceExpr *match);

/* An operand's value as a double. */
extern double kb_operand_value(Datum value, Oid type);

/*
 * Sets the chain's operands to the planner's estimates, or to 1, and *bound likewise for a
 * comparison. Returns whether all had estimates.
 */
extern bool kb_estimate_operands(PlannerInfo *root, KbDistanceExpr *match, double *bound);

/* kb_chain_radius for a comparison whose operands are set. */
extern KbBounds kb_comparison_radius(const KbDistanceExpr *match, double bound);

#endif
