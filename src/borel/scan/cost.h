/* Row counts and costs of a BorelScan. */
#ifndef KB_BOREL_SCAN_COST_H
#define KB_BOREL_SCAN_COST_H

#include "borel/scan/match.h"

/*
 * Sets the path's rows and costs. `matches` are its BorelMatches, `clauses` all the RestrictInfos
 * that it enforces, and `index_only` tells whether nothing above it reads a column.
 */
extern void borel_cost_scan(PlannerInfo *root, const BorelIndex *index, List *matches,
							List *clauses, bool index_only, Path *path);

/* Corrects the relation's row count by what the index's map says of boxes and balls. */
extern void borel_estimate_rows(PlannerInfo *root, const BorelIndex *index, List *matches);

#endif
