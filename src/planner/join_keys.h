/* Semi-join reduction: filtering a KannScan by the keys of a joined table, or of a subquery. */
#ifndef KB_PLANNER_JOIN_KEYS_H
#define KB_PLANNER_JOIN_KEYS_H

#include "planner/scan_path.h"

/*
 * If the join's outer path is a KannScan, and its inner table may have few rows that qualify, gives
 * the scan the clause `column = ANY (those rows' keys)`. Both paths must be the caller's own
 * copies.
 */
extern void kann_add_join_keys(PlannerInfo *root, JoinPath *join);

/* The same for a table that one of these clauses joins the scan to. False if it gives no keys. */
extern bool kann_add_table_keys(PlannerInfo *root, KannScanPath *scan, RelOptInfo *rel,
								List *clauses, JoinType type);

/* The same for a condition `column IN (subquery)` or EXISTS that was not made a join, as in a
 * policy. */
extern void kann_add_subquery_keys(PlannerInfo *root, KannScanPath *scan);

#endif
