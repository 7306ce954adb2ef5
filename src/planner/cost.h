/* What scans cost, and how many rows a radius holds. */
#ifndef KB_PLANNER_COST_H
#define KB_PLANNER_COST_H

#include "optimizer/cost.h"

#include "planner/scan_path.h"

/* Taken for a limit that is not known until run time. */
#define KANN_USUAL_LIMIT 10

/* The share of an index's rows that meet a condition on the distance. */
extern Selectivity kann_bound_selectivity(PlannerInfo *root, IndexOptInfo *index,
										  KbDistanceExpr *bound);

/* Sets a path's costs. With `limited`, as for an approximate search of the usual limit. */
extern void kann_cost_scan(PlannerInfo *root, KannScanPath *scan, bool limited);

#endif
