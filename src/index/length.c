/* Changing an index's vector length, when no live row has the old one. */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/length.h"
#include "index/search/heap.h"
#include "index/tree.h"
#include "storage/meta.h"

/*
 * Is the row committed or in progress, and not deleted for good? One that this transaction has
 * deleted is still current to others, as it is to a snapshot from before its first command.
 */
static bool
is_live(KannHeap *heap, KannHeapTid ref)
{
	Snapshot latest = heap->snapshot;
	SnapshotData dirty;
	bool live;

	CHECK_FOR_INTERRUPTS();
	InitDirtySnapshot(dirty);
	heap->snapshot = &dirty;
	live = kann_heap_fetch(heap, ref);
	heap->snapshot = latest;
	return live || kann_heap_fetch(heap, ref);
}

/* Returns false, to end the walk, at a live row. */
static bool
is_dead(void *heap, KannHeapTid ref)
{
	return !is_live(heap, ref);
}

static bool
is_dead_or_has_no_length(void *heap, KannHeapTid ref)
{
	return !(ref.tag & KANN_ZERO_VECTOR) || !is_live(heap, ref);
}

static bool
has_live_vector(KannIndex *index)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	KannHeap *heap = kann_heap_open(index, latest);
	bool none;

	latest->curcid = FirstCommandId;
	none = kann_visit_rows(&index->store, 0, is_dead, heap) &&
		   kann_visit_rows(&index->store, KANN_IRREGULAR_LIST, is_dead, heap) &&
		   kann_visit_rows(&index->store, KANN_NULL_LIST, is_dead_or_has_no_length, heap);

	kann_heap_close(heap);
	UnregisterSnapshot(latest);
	return !none;
}

/* An old snapshot may still see the row, and finds it in the null list. */
static bool
move_to_null_list(void *index, KannHeapTid ref)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann move", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	ref.tag = (ref.tag & PG_UINT16_MAX) | KANN_UNPLACED;
	kann_tree_insert(index, KANN_NULL_LIST, &(KannValue){ref});
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return true;
}

void
kann_release_length(KannIndex *index, int wanted)
{
	Relation relation = index->store.index;

	/* A mistaken length is the usual case, and must not make other writers wait. */
	if (has_live_vector(index))
		return;
	kann_unlock_length(relation, ShareLock);
	kann_lock_length(relation, ExclusiveLock);
	kann_index_refresh(index);
	if (index->desc->params.length != wanted && !has_live_vector(index))
	{
		kann_visit_rows(&index->store, 0, move_to_null_list, index);
		kann_abandon_tree(&index->store);
		kann_index_refresh(index);
	}
	kann_lock_length(relation, ShareLock);
	kann_unlock_length(relation, ExclusiveLock);
}
