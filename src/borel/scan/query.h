/* A search of a B-tree on a Borel key: what the planner found, and what it means in key space. */
#ifndef KB_BOREL_SCAN_QUERY_H
#define KB_BOREL_SCAN_QUERY_H

#include "access/stratnum.h"
#include "nodes/primnodes.h"

#include "core/borel/grid.h"

/* The function that makes an index's keys. */
typedef enum BorelKeyKind
{
	BOREL_SQUEEZED, /* borel_reduce(v) */
	BOREL_BOUNDED,  /* borel_reduce(v, lo, hi) */
	BOREL_RANKED,   /* borel_reduce(v, map of quantiles) */
	BOREL_TOTAL     /* borel_key(map, ...) */
} BorelKeyKind;

typedef enum BorelConditionKind
{
	BOREL_COMPARISON, /* coordinate OP first */
	BOREL_BOX,        /* borel_within(vector, first, second) */
	BOREL_BALL,       /* distance(vector, first) <= second */
	BOREL_ORDER       /* ORDER BY distance(vector, first) */
} BorelConditionKind;

/* Each condition has two operands, which are kept beside it. A plan stores these as bytes. */
typedef struct BorelCondition
{
	BorelConditionKind kind;
	Oid operand_type; /* of the first, beneath any domain */

	Oid column_type; /* of a comparison, beneath any cast */
	StrategyNumber strategy;

	bool l1;
	bool single; /* may it round coordinates to single precision? */

	/* The key's coordinate for each element of the vector. With none, it is the key's own vector.
	 */
	int count;
	int8 coordinates[KB_KEY_BITS];
} BorelCondition;

typedef struct BorelQuery
{
	KbGrid grid;
	KbBox box;
	bool vector;

	/* Rows must lie within `radius` of `centre`, if it uses any coordinate. */
	KbOrigin centre;
	double radius;

	KbOrigin origin; /* of the order; it uses no coordinate if all distances are NULL */
	bool too_long;   /* do the keys pool coordinates, and so tell nothing about any one? */
} BorelQuery;

/*
 * The scale that a key function's constant arguments give, and in *dims its length, or 0 if it
 * serves any. Returns false for a map of cells, whose keys are not monotone. Points into the
 * constants.
 */
extern bool borel_key_scale(BorelKeyKind kind, List *constants, KbUnitScale *scale, int *dims);

/* `dims` is 0 if only the operands can tell. `vector` is false for a key of separate columns. */
extern void borel_query_begin(BorelQuery *query, BorelKeyKind kind, KbUnitScale scale, int dims,
							  bool vector);

/* Raises the error that the condition would raise on a row, if an operand is no valid vector. */
extern void borel_query_add(BorelQuery *query, const BorelCondition *condition,
							const NullableDatum operands[2]);

/* Can a row with a NULL key meet the conditions? */
extern bool borel_query_wants_nulls(const BorelQuery *query);

#endif
