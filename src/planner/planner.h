/* The planner's hooks, which offer KannScan paths and let those under a limit be approximate. */
#ifndef KB_PLANNER_PLANNER_H
#define KB_PLANNER_PLANNER_H

#include "nodes/pg_list.h"

/* Called once, when the library loads. */
extern void kann_hook_scan_paths(void);
extern void kann_hook_join_paths(void);
extern void kann_hook_upper_paths(void);

/* While this lists any OIDs, ordered scans of their tables use those indexes and no other path. */
extern List *kann_forced_indexes;

#endif
