#include "postgres.h"

#include "utils/memutils.h"

#include "index/am.h"
#include "index/calibrate.h"
#include "index/tree.h"
#include "storage/lookup.h"

void
kann_insert_row(KannIndex *index, Datum datum, bool null, ItemPointer tid)
{
	KannValue value = {0};

	if (!null && index->store.meta.depth == 0)
	{
		int length;
		const void *data = kann_datum_data(index->desc->metric, datum, &length);

		kann_create_first_cell(index, 0, length, data);
	}
	if (!null)
		value = kann_value(index->desc, kann_index_data(index, datum),
						   palloc(sizeof(double) * index->desc->dims));
	value.ref = kann_heap_ref(tid);

	if (value.point == NULL)
	{
		value.ref.tag |= null ? 0 : KANN_ZERO_VECTOR;
		if (index->store.meta.cells[KANN_NULL_LIST] == 0)
			kann_create_first_cell(index, KANN_NULL_LIST, 0, NULL);
		kann_tree_insert(index, KANN_NULL_LIST, &value);
		return;
	}
	if (kann_tree_insert(index, 0, &value))
		kann_calibrate_some(index);
	if (index->desc->metric != KB_INNER)
		kann_lookup_add(&index->store, kann_hash(index->desc, value.data), tid);
}

bool
kann_insert(Relation relation, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
			IndexUniqueCheck unique, bool unchanged, struct IndexInfo *info)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KannIndex index = kann_index_open(relation, heap);

	kann_insert_row(&index, values[0], isnull[0], tid);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return false;
}
