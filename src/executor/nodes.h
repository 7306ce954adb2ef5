/* What the planner puts in the two plan nodes, KannScan and KannSort. */
#ifndef KB_EXECUTOR_NODES_H
#define KB_EXECUTOR_NODES_H

#include "nodes/extensible.h"

/*
 * KannScan reads one table through a kann index. Its custom_scan_tlist has the table's Vars, and
 * last, if KANN_SCAN_HAS_DISTANCE, the distance. Its child, if it has one, gives a bitmap of the
 * rows that may qualify. Its plan's own quals are the volatile ones.
 */
extern const CustomScanMethods kann_scan_methods;

/* custom_exprs. Those that are absent are NULL. */
typedef enum KannScanExpr
{
	KANN_SCAN_COUNT, /* of the limit; without one, the scan is exact */
	KANN_SCAN_OFFSET,
	KANN_SCAN_KEY,     /* the sort key, or in an unordered scan the distance */
	KANN_SCAN_QUALS,   /* a list */
	KANN_SCAN_BOUNDS,  /* a list of conditions on the distance, tested after those */
	KANN_SCAN_COLUMNS, /* a list of clauses that may be tested on the filter columns */
	KANN_SCAN_IMPLIED  /* `column = ANY (keys)`, which a join or a subquery implies */
} KannScanExpr;

/* custom_private, a list of integers. */
typedef enum KannScanField
{
	KANN_SCAN_INDEX,
	KANN_SCAN_FLAGS,
	KANN_SCAN_ROWS_EACH /* hundredths of a row that will be read for each row of the limit */
} KannScanField;

typedef enum KannScanFlag
{
	KANN_SCAN_ORDERED = 1,
	KANN_SCAN_DESCENDING = 2,
	KANN_SCAN_NULLS_FIRST = 4,
	KANN_SCAN_HAS_DISTANCE = 8,
	KANN_SCAN_SORTS_PAGE = 16,    /* it is straight under the Limit, so no KannSort is needed */
	KANN_SCAN_NO_NULLS = 32,      /* the quals reject a NULL vector */
	KANN_SCAN_BITMAP_FIRST = 64,  /* its child is expected to give few rows */
	KANN_SCAN_READS_TIES = 128,   /* the plan reads on to the end of the last row's ties */
	KANN_SCAN_ROW_SECURITY = 256, /* counts would tell of hidden rows */
	KANN_SCAN_SUBSTRINGS = 512    /* its radius is known, and the substring tables serve it */
} KannScanFlag;

/*
 * KannSort orders the rows of a child that gives them nearly in the order of its first key: those
 * of the limit's page, and then further batches if more are asked for. It may also keep only each
 * group's first row. Its custom_exprs are the limit's count and offset, or NULLs.
 */
extern const CustomScanMethods kann_sort_methods;

/* custom_private, a list of lists of integers. */
typedef enum KannSortField
{
	KANN_SORT_COLUMNS,
	KANN_SORT_OPERATORS,
	KANN_SORT_COLLATIONS,
	KANN_SORT_NULLS_FIRST,
	KANN_SORT_GROUP_COLUMNS,
	KANN_SORT_GROUP_OPERATORS,
	KANN_SORT_AGGREGATE /* empty, or the column that stands for min or max, and whether for min */
} KannSortField;

/* A limit's value. Returns false if there is no count, or it is NULL. */
extern bool kann_evaluate_limit(ExprState *count, ExprState *offset, ExprContext *context,
								int64 *rows, int64 *skipped);

/* Passes a node's changed parameters on to its custom_ps, which ExecReScan does not. */
extern void kann_pass_changed_params(CustomScanState *node);

#endif
