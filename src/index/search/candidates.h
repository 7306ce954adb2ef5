/* The k nearest so far, of rows whose distances are known only within bounds. */
#ifndef KB_INDEX_SEARCH_CANDIDATES_H
#define KB_INDEX_SEARCH_CANDIDATES_H

#include "core/quantize/estimate.h"
#include "storage/page.h"

typedef struct KannCandidate
{
	KbBounds bounds;
	KannRef ref;
	uint32 source; /* the probe's, when it found the row */
} KannCandidate;

static inline KbBounds
kann_exactly(double distance)
{
	return (KbBounds){distance, distance, distance, distance};
}

static inline bool
kann_is_exact(const KannCandidate *match)
{
	return match->bounds.low == match->bounds.high;
}

/* A heap row's identity, in physical order. */
static inline uint64
kann_row_key(KannRef ref)
{
	return (uint64) ref.block << 16 | (ref.tag & PG_UINT16_MAX);
}

static inline KannRef
kann_key_row(uint64 key)
{
	return (KannRef){(BlockNumber) (key >> 16), key & PG_UINT16_MAX};
}

/* Returns a row's true distance. */
typedef double (*KannResolver)(void *argument, KannRef ref);

typedef struct KannQueue
{
	int k;
	bool ties;    /* is a row as near as the k-th worth adding? */
	double limit; /* no row with a greater `near` is */
	KannCandidate *match;
	int count, capacity;
	double *fars; /* a heap of the k least `far` bounds, the greatest first */
	int held;
	KannResolver resolve; /* may be NULL if every match is exact */
	void *argument;
} KannQueue;

extern KannQueue kann_shortlist(int k, double limit, bool ties, KannResolver resolve,
								void *argument);

static inline bool
kann_shortlist_full(const KannQueue *list)
{
	return list->held == list->k;
}

extern void kann_shortlist_add(KannQueue *list, const KannCandidate *match);

/* Adds matches as if their estimates were exact. */
extern void kann_shortlist_guess(KannQueue *list, const KannCandidate *matches, int count);

/*
 * Leaves the k nearest, chosen by their likely bounds, in their true order; equal distances go
 * by row. Resolves only those whose bounds overlap.
 */
extern void kann_shortlist_finish(KannQueue *list);

extern void kann_shortlist_free(KannQueue *list);

/* By `near`, then by row. */
extern void kann_sort_matches(KannCandidate *data, size_t n);

#endif
