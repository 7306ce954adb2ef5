/* Reading a row, and its indexed vector, back from the table. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/visibilitymap.h"

#include "index/search/heap.h"
#include "storage/recent.h"

/* Pages are prefetched this many rows ahead, and tuples half as many. */
#define ROWS_AHEAD 6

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
kann_heap_prefetch(KannHeap *heap, const KannHeapTid *first, size_t stride, int at, int count,
				   bool whole)
{
	Relation table = heap->index->heap;

	for (int lead = ROWS_AHEAD; kann_is_heap(table) && lead >= ROWS_AHEAD / 2; lead /= 2)
		for (int i = at > 0 ? at + lead : 0; i <= at + lead && i < count; i++)
		{
			const KannHeapTid ref = *(const KannHeapTid *) ((const char *) first + i * stride);

			if ((OffsetNumber) ref.tag == InvalidOffsetNumber)
				continue;
			if (lead == ROWS_AHEAD)
				kann_prefetch_row(table, ref.block, (OffsetNumber) ref.tag);
			else
				kann_prefetch_tuple(table, ref.block, (OffsetNumber) ref.tag, whole);
		}
}

void
kann_heap_read_ahead(KannHeap *heap, const KannCandidate *rows, int count)
{
	BlockNumber *blocks = palloc(sizeof(BlockNumber) * count);

	for (int i = 0; i < count; i++)
		blocks[i] = rows[i].ref.block;
	if (kann_is_heap(heap->index->heap))
		kann_read_blocks(heap->index->heap, blocks, count);
	pfree(blocks);
}

/* Does for a heap's fetch what it would do itself on coming to another page, but by a guess. */
static void
pin_page(KannHeap *heap, BlockNumber block)
{
	Buffer *buffer = &((IndexFetchHeapData *) heap->fetch)->xs_cbuf;

	if (BufferIsValid(*buffer) && BufferGetBlockNumber(*buffer) == block)
		return;
	table_index_fetch_reset(heap->fetch);
	*buffer = kann_read_buffer(heap->index->heap, block);
	heap_page_prune_opt(heap->index->heap, *buffer);
}

bool
kann_heap_fetch(KannHeap *heap, KannHeapTid ref)
{
	Relation table = heap->index->heap;
	const ItemPointerData tid = kann_ref_tid(ref);
	bool call_again = false;

	kann_check_row(heap->index->store.index, KANN_NO_BLOCK, ref);
	if (kann_is_heap(table))
		pin_page(heap, ref.block);
	/* A version that is not the root of its HOT chain is not found the first way. */
	return table_index_fetch_tuple(heap->fetch, (ItemPointerData[]){tid}, heap->snapshot,
								   heap->slot, &call_again, NULL) ||
		   ((ref.tag & KANN_ROW_VERSION) &&
			table_tuple_fetch_row_version(table, (ItemPointerData[]){tid}, heap->snapshot,
										  heap->slot));
}

Datum
kann_heap_datum(KannHeap *heap, bool *null)
{
	Relation index = heap->index->store.index;
	const AttrNumber column = index->rd_index->indkey.values[0];

	ResetExprContext(heap->context);
	if (column != 0)
		return slot_getattr(heap->slot, column, null);
	if (heap->expression == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(heap->context->ecxt_per_query_memory);

		heap->expression = ExecInitExpr(linitial(RelationGetIndexExpressions(index)), NULL);
		MemoryContextSwitchTo(caller);
	}
	return ExecEvalExprSwitchContext(heap->expression, heap->context, null);
}

const void *
kann_heap_data(KannHeap *heap)
{
	const KannDescriptor *desc = heap->index->desc;
	bool null;
	const Datum datum = kann_heap_datum(heap, &null);
	MemoryContext caller = MemoryContextSwitchTo(heap->context->ecxt_per_tuple_memory);
	int length = 0;
	const void *data = null ? NULL : desc->function->type->view(datum, &length);

	MemoryContextSwitchTo(caller);
	return length == desc->params.length ? data : NULL;
}

bool
kann_heap_all_visible(KannHeap *heap, KannHeapTid ref)
{
	return kann_is_heap(heap->index->heap) &&
		   VM_ALL_VISIBLE(heap->index->heap, ref.block, &heap->map_buffer);
}
