/* Candidates, whose distances are known only within bounds, and taking them in order. */
#ifndef KB_INDEX_SEARCH_CANDIDATES_H
#define KB_INDEX_SEARCH_CANDIDATES_H

#include "lib/binaryheap.h"

#include "core/math/distance.h"
#include "storage/page.h"

/*
 * A candidate's key is its distance, clamped to a floor and a ceiling that depend only on the row
 * and the query. The floor is at least the least limit at which its sketch passes the first-stage
 * filter. No row is therefore filtered out that has a key within the limit, and the order of keys
 * does not depend on the limits that a search used. An approximate search also clamps keys to
 * their codes' likely bounds, so that few overlap.
 */
typedef struct KannCandidate
{
	KbBounds bounds;       /* on its distance */
	double floor, ceiling; /* the floor prevails */
	KannRef ref;
	uint32 source; /* the probe's, when it found the row; breaks ties before `ref` does */
} KannCandidate;

static inline double
kann_key_low(const KannCandidate *candidate)
{
	return Max(Min(candidate->bounds.low, candidate->ceiling), candidate->floor);
}

static inline double
kann_key_high(const KannCandidate *candidate)
{
	return Max(Min(candidate->bounds.high, candidate->ceiling), candidate->floor);
}

/* One whose key is its distance. */
static inline KannCandidate
kann_candidate(KannHeapTid ref, KbBounds bounds)
{
	return (KannCandidate){bounds, -INFINITY, INFINITY, ref};
}

/* Returns a row's true distance, which is not NaN. */
typedef double (*KannResolver)(void *argument, KannHeapTid ref);

/* Gives out the k least keys in order, and resolves only those whose bounds overlap. */
typedef struct KannQueue
{
	int k;
	KannResolver resolve;
	void *argument;
	KannCandidate *pool;
	int count, capacity;
	binaryheap *heap; /* of pointers into the pool */
} KannQueue;

/* Allocates in the current context, as adding does. */
extern KannQueue kann_queue(int k, KannResolver resolve, void *argument);

/* No key above `limit` will be asked for. */
extern void kann_queue_add(KannQueue *queue, const KannCandidate *candidate, double limit);

/* False if the queue is empty. */
extern bool kann_queue_pop(KannQueue *queue, KannCandidate *candidate);

/* By the lower bounds of their keys. */
extern void kann_sort_candidates(KannCandidate *data, size_t n);

#endif
