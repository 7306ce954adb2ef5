/* Reading a row, and its indexed vector, back from the table. */
#ifndef KB_INDEX_SEARCH_HEAP_H
#define KB_INDEX_SEARCH_HEAP_H

#include "access/tableam.h"
#include "executor/executor.h"

#include "index/descriptor.h"
#include "index/search/candidates.h"

/* In the tag of a heap TID that names one row version, rather than the root of a HOT chain. */
#define KANN_ROW_VERSION (1U << 31)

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

/* It keeps pins on a table page and a visibility map page until it is closed. */
extern KannHeap *kann_heap_open(const KannIndex *index, Snapshot snapshot);
extern void kann_heap_close(KannHeap *heap);

/*
 * In a loop that fetches rows, overlaps the waits for the next ones with this one. Row i's TID is
 * `stride` bytes after the one before. `whole` says that the rows' vectors will be read.
 */
extern void kann_heap_prefetch(KannHeap *heap, const KannHeapTid *first, size_t stride, int at,
							   int count, bool whole);

/* Reads the rows' pages into shared buffers together. */
extern void kann_heap_read_ahead(KannHeap *heap, const KannCandidate *rows, int count);

/* Puts the row in the slot; false if the snapshot does not see it. */
extern bool kann_heap_fetch(KannHeap *heap, KannHeapTid ref);

/* The version of the row that is in the slot. */
static inline KannHeapTid
kann_heap_version(KannHeap *heap)
{
	KannHeapTid ref = kann_heap_ref(&heap->slot->tts_tid);

	ref.tag |= KANN_ROW_VERSION;
	return ref;
}

/* The fetched row's vector. Resets the per-tuple context, and allocates there. */
extern Datum kann_heap_datum(KannHeap *heap, bool *null);

/* Its doubles or bits, valid until the next call; NULL unless it has the index's length. */
extern const void *kann_heap_data(KannHeap *heap);

/*
 * Does the visibility map say that everyone sees the row's page? It may do so wrongly for a row
 * that VACUUM has just removed, since nothing holds VACUUM back from a copied TID.
 */
extern bool kann_heap_all_visible(KannHeap *heap, KannHeapTid ref);

/* Only a heap has a visibility map, and pages that TIDs number. */
static inline bool
kann_is_heap(Relation table)
{
	return table->rd_tableam == GetHeapamTableAmRoutine();
}

#endif
