/* Filling the substring tables: a row at a time, or by a sort of each table's keys. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "index/cell_builder.h"
#include "index/substring_tables.h"
#include "storage/key_tree.h"

void
kann_substrings_insert(KannIndex *index, const KannValue *row)
{
	const KbSubstrings *substrings = index->desc->substrings;
	const KbRing ring = kb_ring(substrings, row->data);
	uint8 key[KB_MAX_KEY_BYTES];

	for (int table = 0; table < substrings->tables; table++)
	{
		kb_substring_key(substrings, &ring, table, kann_row_key(row->ref), key);
		kann_keys_add(&index->store, key, 1);
	}
}

static void
sort_keys(KannIndex *index, int table, Tuplesortstate *sort)
{
	const KannDescriptor *desc = index->desc;
	KannCell cell = kann_cell_cursor(&index->store);
	bytea *key = palloc(VARHDRSZ + KB_MAX_KEY_BYTES);

	SET_VARSIZE(key, VARHDRSZ + desc->substrings->key_bytes);
	for (KannWalk walk = kann_walk(&index->store, 0); kann_walk_next(&walk, &cell);)
	{
		const KannCellBuilder leaf = kann_builder_load(&cell);

		for (size_t row = 0; row < (size_t) leaf.count; row++)
		{
			const char *tuple = leaf.tuples + row * cell.layout->tuple_bytes;
			const KbRing ring = kb_ring(desc->substrings, kann_tuple_bits(desc, tuple));

			kb_substring_key(desc->substrings, &ring, table,
							 kann_row_key(*(const KannHeapTid *) tuple), (uint8 *) VARDATA(key));
			tuplesort_putdatum(sort, PointerGetDatum(key), false);
		}
		pfree(leaf.tuples);
	}
	tuplesort_performsort(sort);
}

void
kann_substrings_build(KannIndex *index)
{
	const KbSubstrings *substrings = index->desc->substrings;
	const Oid less = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr;
	uint8 *batch = palloc((size_t) KANN_NODE_KEYS * substrings->key_bytes);
	MemoryContext per_batch =
		AllocSetContextCreate(CurrentMemoryContext, "kann keys", ALLOCSET_DEFAULT_SIZES);

	for (int table = 0; table < substrings->tables; table++)
	{
		Tuplesortstate *sort = tuplesort_begin_datum(
			BYTEAOID, less, InvalidOid, false, maintenance_work_mem / 2, NULL, TUPLESORT_NONE);
		MemoryContext caller = MemoryContextSwitchTo(per_batch);
		Datum key;
		bool null;

		sort_keys(index, table, sort);
		for (size_t count = KANN_NODE_KEYS; count == KANN_NODE_KEYS;)
		{
			for (count = 0; count < KANN_NODE_KEYS && kb_tuplesort_getdatum(sort, &key, &null);)
				memcpy(batch + count++ * substrings->key_bytes, VARDATA(DatumGetPointer(key)),
					   substrings->key_bytes);
			kann_keys_add(&index->store, batch, (int) count);
			MemoryContextReset(per_batch);
		}
		MemoryContextSwitchTo(caller);
		tuplesort_end(sort);
	}
}
