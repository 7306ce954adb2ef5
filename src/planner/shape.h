/* What a query's clauses say before it has paths: its limit, and its order of groups. */
#ifndef KB_PLANNER_SHAPE_H
#define KB_PLANNER_SHAPE_H

#include "nodes/pathnodes.h"

/* Is a limit likely to reach the scans of this query level, from it or from one above? */
extern bool kann_expects_limit(PlannerInfo *root);

/* Do the window's functions depend only on the rows up to the current one, in one partition? */
extern bool kann_window_streams(PlannerInfo *root, const WindowClause *window);

/* The rows after which a window's run condition, such as rank() <= 10, ends it; else NULL. */
extern Node *kann_window_limit(PlannerInfo *root, const WindowClause *window);

/* GROUP BY ... ORDER BY min(distance), or the like, which each group's nearest row answers. */
typedef struct KannGrouping
{
	Aggref *aggregate;
	bool is_min;
	List *pathkeys; /* the query's order, with the aggregate's argument in its place */
} KannGrouping;

extern bool kann_match_grouping(PlannerInfo *root, KannGrouping *grouping);

/* The pathkeys that are useful for a query's scans. It may change root->query_pathkeys to those. */
extern List *kann_wanted_pathkeys(PlannerInfo *root);

#endif
