/* INSERT: adding one row to the index. */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/am.h"
#include "index/calibrate.h"
#include "index/length.h"
#include "index/substring_tables.h"
#include "index/tree.h"
#include "storage/lookup.h"

void
kann_insert_row(KannIndex *index, ItemPointer tid, Datum *values, bool *isnull, bool alive)
{
	int length;
	const void *data = kann_row_data(index, values, isnull, alive, &length);
	KannValue value;

	if (data != NULL && index->store.meta.depth > 0 && length != index->desc->params.length)
		kann_release_length(index, length);
	if (data != NULL && index->store.meta.depth == 0)
		kann_create_first_cell(index, 0, length, data);
	value = kann_row_value(index, tid, values, isnull, data, length,
						   palloc(sizeof(double) * index->desc->dims));
	kann_tree_insert(index, value.list, &value);
	if (value.list != 0)
		return;
	if (index->desc->metric != KB_INNER)
		kann_lookup_add(&index->store, kann_hash(index->desc, data), tid);
	if (index->desc->substrings != NULL)
		kann_substrings_insert(index, &value);
	kann_calibrate_after_insert(index, &value);
}

bool
kann_insert(Relation relation, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
			IndexUniqueCheck unique, bool unchanged, struct IndexInfo *info)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KannIndex index;

	kann_lock_length(relation, ShareLock);
	index = kann_index_open(relation, heap);
	kann_insert_row(&index, tid, values, isnull, true);
	kann_unlock_length(relation, ShareLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return false;
}
