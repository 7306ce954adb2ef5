/* A compiled condition on filter columns: AND and OR of tests on one column each. */
#ifndef KB_INDEX_SEARCH_CONDITION_H
#define KB_INDEX_SEARCH_CONDITION_H

#include "index/filter_columns.h"
#include "index/search/bloom.h"
#include "index/search/column_filter.h"

typedef enum KannConditionKind
{
	KANN_AND,
	KANN_OR,
	KANN_IS_NULL,
	KANN_KEY_RANGE, /* a comparison that the keys decide, or for hashes an equality */
	KANN_KEY_SET,   /* = ANY on keys */
	KANN_OPERATOR   /* any other, called on the stored value */
} KannConditionKind;

struct KannCondition
{
	KannConditionKind kind;
	List *children;

	KannFilterColumn column;
	bool negated; /* for KANN_IS_NULL and KANN_OPERATOR */
	ExprState *operand;
	KannFilterColumn operand_type; /* its typlen and byval, or its elements' */
	bool is_array, use_or;
	StrategyNumber strategy; /* of a range */
	FmgrInfo function;
	Oid collation;
	bool column_first;

	/* Set when the operands are bound. */
	bool never;
	int64 low, high;
	KannBloom bloom; /* of a set's keys */
	Datum *values;
	int count;
	uint32 *cache; /* the operator's results, direct-mapped: a result, then the column's words */
	bool disabled; /* does it cost more than it rejects? */
};

#endif
