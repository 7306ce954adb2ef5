/* The path of a KannSort, and its plan. */
#ifndef KB_PLANNER_SORT_PATH_H
#define KB_PLANNER_SORT_PATH_H

#include "planner/shape.h"

typedef struct KannSortPath
{
	CustomPath custom; /* its one child is a SortPath, which only says how to sort */
	Node *count, *offset;
	List *group_clauses;   /* of SortGroupClause; NIL to keep every row */
	KannGrouping grouping; /* its aggregate is NULL for DISTINCT */
} KannSortPath;

/* Sorts `input` by `pathkeys`, and gives `target`, whose volatile parts it computes last. */
extern KannSortPath *kann_sort_path(PlannerInfo *root, RelOptInfo *rel, Path *input, List *pathkeys,
									PathTarget *target);

extern bool kann_is_sort_path(const Path *path);

/* The SortPath whose subpath is the input. */
static inline SortPath *
kann_sort_spec(const KannSortPath *path)
{
	return linitial(path->custom.custom_paths);
}

#endif
