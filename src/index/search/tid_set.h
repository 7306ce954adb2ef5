/* A superset of the rows that pass a filter, taken from other indexes or from the table. */
#ifndef KB_INDEX_SEARCH_TID_SET_H
#define KB_INDEX_SEARCH_TID_SET_H

#include "nodes/tidbitmap.h"

#include "index/search/heap.h"

typedef struct KannTidSet
{
	uint64 *keys; /* kann_row_key, by block. An offset of 0 stands for the whole page. */
	int count, capacity;
	double rows; /* about how many it holds */

	/* A one-hash Bloom filter of the keys, which is all that a search tests. */
	uint64 *bits;
	int shift;
	bool has_pages;
} KannTidSet;

/* These return NULL if the set outgrows work_mem. */
extern KannTidSet *kann_tid_set_of_bitmap(TIDBitmap *bitmap);
extern KannTidSet *kann_tid_set_of_table(KannHeap *heap, bool (*passes)(void *, TupleTableSlot *),
										 void *argument);

static inline uint64
kann_tid_set_bit(const KannTidSet *set, uint64 key)
{
	return key * UINT64CONST(0x9e3779b97f4a7c15) >> set->shift;
}

static inline bool
kann_tid_set_has_key(const KannTidSet *set, uint64 key)
{
	const uint64 bit = kann_tid_set_bit(set, key);

	return set->bits[bit / 64] >> bit % 64 & 1;
}

/* False only for a row that is not in the set. */
static inline bool
kann_tid_set_may_hold(const KannTidSet *set, KannHeapTid ref)
{
	return kann_tid_set_has_key(set, kann_row_key(ref)) ||
		   (set->has_pages && kann_tid_set_has_key(set, (uint64) ref.block << 16));
}

#endif
