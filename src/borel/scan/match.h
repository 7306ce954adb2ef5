/* Recognises B-trees on monotone Borel keys, and the clauses and orders that they can serve. */
#ifndef KB_BOREL_SCAN_MATCH_H
#define KB_BOREL_SCAN_MATCH_H

#include "nodes/pathnodes.h"

#include "borel/scan/query.h"

typedef struct BorelIndex
{
	IndexOptInfo *info;
	Node *key; /* the indexed expression or column */
	BorelKeyKind kind;
	List *constants; /* the key function's other arguments */
	KbUnitScale scale;
	int dims; /* 0 if only the operands can tell */

	/* What the key is made of, beneath any casts: one vector, or an expression for each coordinate.
	 */
	Node *vector;
	List *columns;
} BorelIndex;

typedef struct BorelMatch
{
	BorelCondition condition;
	Node *operands[2];    /* the second may be NULL */
	Node *column;         /* of a comparison, beneath any casts */
	RestrictInfo *clause; /* NULL for an order */
	Node *distance;       /* of an order */
	bool recheck; /* is it true throughout the inner box, and safe to test before row security? */
} BorelMatch;

/* NULL unless it is a usable B-tree whose first column is a monotone Borel key. */
extern BorelIndex *borel_describe_index(PlannerInfo *root, IndexOptInfo *info);

/* The coordinate that an expression equals, or -1. */
extern int borel_match_coordinate(const BorelIndex *index, Node *expression);

/* These return NULL if the index cannot help. An operand may refer to other relations. */
extern BorelMatch *borel_match_clause(PlannerInfo *root, const BorelIndex *index,
									  RestrictInfo *clause);
extern BorelMatch *borel_match_order(PlannerInfo *root, const BorelIndex *index, Node *key);

#endif
