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

/* The conditions that are tested on a row of the table. */
typedef struct KannRowFilter
{
	bool any;            /* are there any besides those on the distance? */
	bool bounded;        /* are there any on the distance? */
	double inner_radius; /* a row within it passes those */
	bool (*passes)(void *argument, TupleTableSlot *slot, bool test_distance);
	void *argument;
} KannRowFilter;

typedef struct KannSearch
{
	/* The caller sets these before each search. */
	const KbDistanceFunction *function; /* the index's, or the same metric on its cast column */
	const KannValue *query;             /* as for kann_probe_start */
	Datum query_datum;                  /* detoasted */
	const void *query_data;
	int query_length;
	double radius; /* rows certainly beyond it are left out */
	KannRowFilter filter;

	/* The search gives up when this many rows nearer than the m-th have failed the filter. */
	double failures_allowed, failures_per_row;

	KannIndex *index;
	KannHeap *heap;
	KannProbe probe;
	KannCoarseQuantizer quantizer;
} KannSearch;

typedef enum KannOutcome
{
	KANN_FULL,       /* there are k rows */
	KANN_EXHAUSTED,  /* no other row has a distance that is a number */
	KANN_INCOMPLETE, /* an approximate search found no more within the radius */
	KANN_GAVE_UP     /* too many rows failed the filter */
} KannOutcome;

typedef struct KannResult
{
	KannCandidate *rows; /* row versions; some may be there twice */
	int count;
	KannOutcome outcome;
} KannResult;

/* The probe and the quantizer are set up only if the index has a vector. */
extern void kann_search_init(KannSearch *search, KannIndex *index, Snapshot snapshot);

/* Is a search with this effort exact? */
extern bool kann_search_is_exact(const KannIndex *index, KannEffort effort);

/*
 * The first k rows of a sequence that depends on the query, the filter and the effort, but not on
 * k. An exact one is in the order of distance, and an approximate one nearly so. The index must
 * have a vector, and the query a point unless it is NULL. Allocates in the current context, and
 * leaves no index page locked or pinned.
 */
extern KannResult kann_search(KannSearch *search, int k, KannEffort effort);

/* Hands over every row of the leaves that may be within the radius, some perhaps twice. */
extern void kann_search_all(KannSearch *search, void (*take)(void *, KannCandidate *, int),
							void *argument);

/* Fetches a row into the heap's slot. Does the snapshot see it, and the filter pass it? */
extern bool kann_fetch_qualified(KannSearch *search, KannHeapTid ref, KbBounds bounds);

/* The distance from the query of the row in the heap's slot; false if the row's vector is NULL. */
extern bool kann_fetched_distance(KannSearch *search, double *distance);

/* The largest k that work_mem allows. */
extern int kann_search_capacity(void);

#endif
