/* A superset of the rows that pass a filter, taken from other indexes or from the table. */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "index/search/tid_set.h"

/* Bloom filter bits for a key, at least. */
#define BITS_PER_KEY 128

/* A page that is taken whole counts as this many rows. */
#define PAGE_ROWS 32

static KannTidSet *
new_set(void)
{
	KannTidSet *set = palloc(sizeof(KannTidSet));

	*set = (KannTidSet){palloc(sizeof(KannHeapTid) * 64), 0, 64};
	return set;
}

/* False if there is no memory for it. */
static bool
add(KannTidSet *set, BlockNumber block, OffsetNumber offset)
{
	if (set->count == set->capacity)
	{
		if (set->capacity * 2.0 * (sizeof(KannHeapTid) + BITS_PER_KEY / 8.0) >
			Min(work_mem * 1024.0, MaxAllocSize))
			return false;
		set->capacity *= 2;
		set->refs = repalloc(set->refs, sizeof(KannHeapTid) * set->capacity);
	}
	set->refs[set->count++] = (KannHeapTid){block, offset};
	set->rows += offset == InvalidOffsetNumber ? PAGE_ROWS : 1;
	set->has_pages |= offset == InvalidOffsetNumber;
	return true;
}

static KannTidSet *
finish(KannTidSet *set, bool whole)
{
	const int log_bits = (int) pg_ceil_log2_64((uint64) BITS_PER_KEY * (set->count + 1));

	if (!whole)
		return NULL;
	set->bloom = kann_bloom(log_bits);
	for (int i = 0; i < set->count; i++)
		kann_bloom_add(&set->bloom, kann_row_key(set->refs[i]));
	return set;
}

KannTidSet *
kann_tid_set_of_bitmap(TIDBitmap *bitmap)
{
	KannTidSet *set = new_set();
	KbBitmapIterator *iterator = kb_bitmap_begin(bitmap);
	OffsetNumber offsets[MaxHeapTuplesPerPage];
	BlockNumber block;
	bool whole = true;

	for (int count; whole && kb_bitmap_next(iterator, &block, offsets, &count);)
	{
		CHECK_FOR_INTERRUPTS();
		if (count < 0)
			whole = add(set, block, InvalidOffsetNumber);
		for (int i = 0; whole && i < count; i++)
			whole = add(set, block, offsets[i]);
	}
	kb_bitmap_end(iterator);
	return finish(set, whole);
}

KannTidSet *
kann_tid_set_of_table(KannHeap *heap, bool (*passes)(void *, TupleTableSlot *), void *argument)
{
	KannTidSet *set = new_set();
	/* Not synchronized, so that the TIDs ascend. */
	TableScanDesc scan =
		table_beginscan_strat(heap->index->heap, heap->snapshot, 0, NULL, true, false);
	TupleTableSlot *slot = heap->slot;
	bool whole = true;

	Assert(kann_is_heap(heap->index->heap));
	while (whole && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		const KannHeapTid ref = kann_heap_ref(&slot->tts_tid);

		/* The index knows a heap-only tuple by its root, which is somewhere on its page. */
		if (passes(argument, slot))
			whole = add(set, ref.block,
						HeapTupleIsHeapOnly(ExecFetchSlotHeapTuple(slot, false, NULL))
							? InvalidOffsetNumber
							: ref.tag);
	}
	ExecClearTuple(slot);
	table_endscan(scan);
	return finish(set, whole);
}
