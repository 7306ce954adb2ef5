/* What the planner's hooks and the cost estimate share. */
#ifndef KB_PLANNER_PATHS_H
#define KB_PLANNER_PATHS_H

#include "nodes/pathnodes.h"

/* The planner offers any index an index-only scan of no columns, and any number of orderings. */
static inline bool
kann_can_run(const IndexPath *path)
{
	return path->path.pathtype != T_IndexOnlyScan && list_length(path->indexorderbys) <= 1;
}

/* Taken for a limit that is not known until run time. */
#define KANN_USUAL_LIMIT 10

/* The part of a limited scan's startup cost that reads the rows which fail its filter. */
extern Cost kann_filter_page_cost(PlannerInfo *root, const IndexPath *path,
								  Selectivity selectivity);

#endif
