/* Semi-join reduction: filtering a KannScan by the keys of the table that it is joined to. */
#ifndef KB_PLANNER_JOIN_KEYS_H
#define KB_PLANNER_JOIN_KEYS_H

#include "nodes/pathnodes.h"

/*
 * If the join's outer path is a KannScan, and its inner table may have few rows that qualify, gives
 * the scan the clause `column = ANY (those rows' keys)`. Both paths must be the caller's own
 * copies.
 */
extern void kann_add_join_keys(PlannerInfo *root, JoinPath *join);

#endif
