/* A superset of the rows that pass a filter, taken from other indexes or from the table. */
#ifndef KB_INDEX_SEARCH_TID_SET_H
#define KB_INDEX_SEARCH_TID_SET_H

#include "nodes/tidbitmap.h"

#include "index/search/bloom.h"
#include "index/search/heap.h"

typedef struct KannTidSet
{
	KannHeapTid *refs; /* kann_row_key, by block. An offset of 0 stands for the whole page. */
	int count, capacity;
	double rows; /* about how many it holds */

	KannBloom bloom; /* of the keys; it is all that a search tests */
	bool has_pages;
} KannTidSet;

/* These return NULL if the set outgrows work_mem. */
extern KannTidSet *kann_tid_set_of_bitmap(TIDBitmap *bitmap);
extern KannTidSet *kann_tid_set_of_table(KannHeap *heap, bool (*passes)(void *, TupleTableSlot *),
										 void *argument);

/* False only for a row that is not in the set. */
static inline bool
kann_tid_set_may_hold(const KannTidSet *set, KannHeapTid ref)
{
	return kann_bloom_may_hold(&set->bloom, kann_row_key(ref)) ||
		   (set->has_pages && kann_bloom_may_hold(&set->bloom, (uint64) ref.block << 16));
}

#endif
