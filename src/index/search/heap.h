/* Reading a row's indexed value back from the table. */
#ifndef KB_INDEX_SEARCH_HEAP_H
#define KB_INDEX_SEARCH_HEAP_H

#include "access/tableam.h"
#include "executor/executor.h"

#include "index/descriptor.h"

typedef struct KannHeap
{
	const KannIndex *index;
	Snapshot snapshot;
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	ExprContext *context;
	ExprState *expression; /* of an expression index, once it has been needed */
	Buffer map_buffer;
} KannHeap;

extern KannHeap *kann_heap_open(const KannIndex *index, Snapshot snapshot);
extern void kann_heap_close(KannHeap *heap);

/* Says that the row will soon be fetched, so that the waits for several rows overlap. */
extern void kann_heap_prefetch(KannHeap *heap, KannRef ref);

/* Puts the row in the slot; false if the snapshot does not see it. */
extern bool kann_heap_fetch(KannHeap *heap, KannRef ref);

/* The fetched row's doubles or bits, valid until the next call; NULL for a NULL. */
extern const void *kann_heap_data(KannHeap *heap);

/*
 * Does the visibility map say that everyone sees the row's page? It may do so wrongly for a row
 * that VACUUM has just removed, since nothing holds VACUUM back from a copied pointer.
 */
extern bool kann_heap_all_visible(KannHeap *heap, KannRef ref);

#endif
