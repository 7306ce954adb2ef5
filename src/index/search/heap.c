#include "postgres.h"

#include "access/visibilitymap.h"

#include "index/search/heap.h"
#include "storage/recent.h"

KannHeap *
kann_heap_open(const KannIndex *index, Snapshot snapshot)
{
	KannHeap *heap = palloc0(sizeof(KannHeap));

	heap->index = index;
	heap->snapshot = snapshot;
	heap->fetch = table_index_fetch_begin(index->heap);
	heap->slot = table_slot_create(index->heap, NULL);
	heap->context = CreateStandaloneExprContext();
	heap->context->ecxt_scantuple = heap->slot;
	return heap;
}

void
kann_heap_close(KannHeap *heap)
{
	if (BufferIsValid(heap->map_buffer))
		ReleaseBuffer(heap->map_buffer);
	FreeExprContext(heap->context, true);
	ExecDropSingleTupleTableSlot(heap->slot);
	table_index_fetch_end(heap->fetch);
	pfree(heap);
}

void
kann_heap_prefetch(KannHeap *heap, KannRef ref)
{
	Relation table = heap->index->heap;

	kann_check_row(heap->index->store.index, KANN_NO_BLOCK, ref);
	if (table->rd_tableam == GetHeapamTableAmRoutine())
		kann_prefetch_row(table, ref.block, (OffsetNumber) ref.tag);
}

bool
kann_heap_fetch(KannHeap *heap, KannRef ref)
{
	ItemPointerData tid = kann_ref_tid(ref);
	bool call_again = false;

	kann_check_row(heap->index->store.index, KANN_NO_BLOCK, ref);
	return table_index_fetch_tuple(heap->fetch, &tid, heap->snapshot, heap->slot, &call_again,
								   NULL);
}

const void *
kann_heap_data(KannHeap *heap)
{
	Relation index = heap->index->store.index;
	AttrNumber column = index->rd_index->indkey.values[0];
	MemoryContext caller = MemoryContextSwitchTo(heap->context->ecxt_per_query_memory);
	const void *data;
	Datum datum;
	bool null;

	if (column == 0 && heap->expression == NULL)
		heap->expression = ExecInitExpr(linitial(RelationGetIndexExpressions(index)), NULL);
	ResetExprContext(heap->context);
	MemoryContextSwitchTo(heap->context->ecxt_per_tuple_memory);
	if (column == 0)
		datum = ExecEvalExpr(heap->expression, heap->context, &null);
	else
		datum = slot_getattr(heap->slot, column, &null);
	data = null ? NULL : kann_index_data(heap->index, datum);
	MemoryContextSwitchTo(caller);
	return data;
}

bool
kann_heap_all_visible(KannHeap *heap, KannRef ref)
{
	return VM_ALL_VISIBLE(heap->index->heap, ref.block, &heap->map_buffer);
}
