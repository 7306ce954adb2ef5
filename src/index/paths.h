/* Which of the planner's index paths a scan can carry out. */
#ifndef KANN_PATHS_H
#define KANN_PATHS_H

#include "nodes/pathnodes.h"

/* The planner offers any index an index-only scan of no columns, and any number of orderings. */
static inline bool
kann_can_run(const IndexPath *path)
{
	return path->path.pathtype != T_IndexOnlyScan && list_length(path->indexorderbys) <= 1;
}

#endif
