/* BorelScan, the plan node that searches a B-tree on a Borel key. */
#ifndef KB_BOREL_SCAN_SCAN_H
#define KB_BOREL_SCAN_SCAN_H

#include "nodes/extensible.h"

#include "borel/scan/query.h"

/* The first of a plan's custom_private, as a bytea. The key's constant arguments follow it. */
typedef struct BorelPlan
{
	int32 vl_len_;
	Oid index;
	BorelKeyKind kind;
	int dims;        /* 0 if only the operands can tell */
	bool vector;     /* is the key of a vector, rather than of separate columns? */
	bool index_only; /* may it return rows without fetching them, if it reads no column? */
	int count;
	BorelCondition conditions[FLEXIBLE_ARRAY_MEMBER];
} BorelPlan;

/* The lists in a plan's custom_exprs. */
enum
{
	BOREL_OPERANDS, /* two for each condition */
	BOREL_RECHECKS, /* the clauses that every row in the inner box meets, and that are not in `qual`
					 */
	BOREL_CLAUSES,  /* all clauses that narrow the search, for EXPLAIN */
	BOREL_DISTANCE  /* the expression to order by, if any */
};

extern const CustomScanMethods borel_scan_methods;

/* Registers the node, and the planner hook that makes its paths. */
extern void borel_hook_scans(void);

#endif
