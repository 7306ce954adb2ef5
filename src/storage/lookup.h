/*
 * From a vector's hash to the rows that hold it. Centroids move as cells split, so no search by
 * nearness can promise to find a stored vector's own row; this table can.
 */
#ifndef KB_STORAGE_LOOKUP_H
#define KB_STORAGE_LOOKUP_H

#include "access/genam.h"

#include "storage/pager.h"

/*
 * This many rows of one hash are kept: half the oldest and half the newest, which are the ones that
 * outlast removing duplicates and repeated updates. More equal vectors are easy to find anyway.
 */
#define KANN_DUPLICATES 32

/* Returns the count. Some may be dead, or hold other vectors. */
extern int kann_lookup_find(KannStore *store, uint32 hash, ItemPointerData tids[KANN_DUPLICATES]);

extern void kann_lookup_add(KannStore *store, uint32 hash, ItemPointer tid);

typedef struct KannLookupRow
{
	uint32 hash;
	ItemPointerData tid;
} KannLookupRow;

/* The same for many rows, which it reorders. Takes as much memory again. */
extern void kann_lookup_load(KannStore *store, KannLookupRow *rows, int count);

/* Copies a hash's bucket. Returns the first hash of the next, or 0 after the last. */
extern uint32 kann_lookup_copy(KannStore *store, uint32 hash, KannBucket *copy);

/* Removes the rows that the callback calls dead. */
extern void kann_lookup_vacuum(KannStore *store, IndexBulkDeleteCallback is_dead, void *state);

extern void kann_radix_fill(KannPage *page, BlockNumber child);

#endif
