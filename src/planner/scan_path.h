/* The path of a KannScan, and its plan. */
#ifndef KB_PLANNER_SCAN_PATH_H
#define KB_PLANNER_SCAN_PATH_H

#include "nodes/pathnodes.h"

#include "executor/nodes.h"
#include "types/distance_expr.h"

typedef struct KannScanPath
{
	CustomPath custom;
	IndexOptInfo *index;
	int flags; /* of KannScanFlag */
	Node *key; /* as KANN_SCAN_KEY */
	KbDistanceExpr distance;
	List *bounds;  /* the RestrictInfos of conditions on the distance */
	List *columns; /* those that the filter columns can test */
	BitmapHeapPath *bitmap;
	bool orders_join; /* is it the inner side of a join whose outer side has at most one row? */

	/* Set when a limit is found above it. */
	Node *count, *offset;
	double rows_each;

	/* Set when keys can filter it, with one of their sources. */
	RestrictInfo *implied;
	Path *keys;
	SubPlan *subquery;
} KannScanPath;

extern const CustomPathMethods kann_scan_path_methods;

static inline bool
kann_is_scan_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &kann_scan_path_methods;
}

/* May the query scan this index with a KannScan? */
extern bool kann_is_usable(IndexOptInfo *index);

/* A path, not yet costed, in the order of the pathkey's expression; NULL if that is no such order.
 */
extern KannScanPath *kann_ordered_path(PlannerInfo *root, IndexOptInfo *index, PathKey *key,
									   Node *expression, Relids outer);

/* Finds the path's filter columns and its bitmap of other indexes, for its clauses. */
extern void kann_find_prefilters(PlannerInfo *root, KannScanPath *path);

#endif
