/* One search for the k nearest rows that a snapshot sees and a filter passes. */
#ifndef KB_INDEX_SEARCH_SEARCH_H
#define KB_INDEX_SEARCH_SEARCH_H

#include "index/search/heap.h"
#include "index/search/route.h"

/* How a search may fall short of the true k nearest. */
typedef struct KannEffort
{
	double recall; /* 1 for not at all */
	double slack;  /* if not negative, the paper's c, which then replaces a recall below 1 */
	double confidence;
} KannEffort;

typedef struct KannSearch
{
	/* The caller sets these before each search. */
	const KannValue *query; /* NULL makes all rows equally near */
	double radius;          /* rows certainly beyond it are left out */
	ExprState *filter;      /* may be NULL */
	ExprContext *filter_context;
	kann_set_hash *excluded; /* rows; may be NULL */

	KannIndex *index;
	KannHeap *heap;
	KannProbe probe;
	KannCoarseQuantizer quantizer;
} KannSearch;

/* The index must have a vector. */
extern void kann_search_init(KannSearch *search, KannIndex *index, Snapshot snapshot);

/* Distinct rows in true order: k of them, or all that there are in the leaves. */
extern KannQueue kann_search(KannSearch *search, int k, KannEffort effort);

/* Hands over every row of the leaves that may be within the radius, some perhaps twice. */
extern void kann_search_all(KannSearch *search, void (*take)(void *, KannCandidate *, int),
							void *argument);

/* The same for the rows that are set aside. */
extern void kann_visit_list(KannIndex *index, void (*take)(void *, KannRef), void *argument);

static inline bool
kann_is_excluded(const KannSearch *search, KannRef ref)
{
	return search->excluded != NULL && kann_set_lookup(search->excluded, kann_row_key(ref)) != NULL;
}

/* A row's true distance from the query; false if the snapshot does not see the row. */
extern bool kann_true_distance(KannSearch *search, KannRef ref, double *distance);

/* The largest k that work_mem has room for. */
extern int kann_search_capacity(void);

#endif
