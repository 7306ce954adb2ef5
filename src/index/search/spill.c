/* Rows in order, in any number: a few through a binary heap, and more through a tuplesort. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "index/search/heap.h"
#include "index/search/spill.h"

enum
{
	GROUP,
	KEY,
	ROW, /* the TID, and in the lowest bit whether it is a row version */
	LOW,
	HIGH,
	FIELDS
};

/* So many rows are kept in memory, whatever work_mem is. */
#define HEAP_ROWS 4096

typedef struct Entry
{
	int64 group;
	double key;
	uint64 row;
	KbBounds bounds;
} Entry;

struct KannSpill
{
	Entry *entries;
	int count, capacity;
	binaryheap *heap;     /* of those, once they are being read */
	Tuplesortstate *sort; /* replaces them when there are too many */
	TupleTableSlot *in, *out;
	bool sorted;
	uint64 last_row;
};

KannSpill *
kann_spill_begin(void)
{
	KannSpill *spill = palloc(sizeof(KannSpill));

	*spill = (KannSpill){palloc(sizeof(Entry) * 64), 0, 64};
	return spill;
}

static void
put(KannSpill *spill, const Entry *entry)
{
	TupleTableSlot *slot = ExecClearTuple(spill->in);

	slot->tts_values[GROUP] = Int64GetDatum(entry->group);
	slot->tts_values[KEY] = Float8GetDatum(entry->key);
	slot->tts_values[ROW] = UInt64GetDatum(entry->row);
	slot->tts_values[LOW] = Float8GetDatum(entry->bounds.low);
	slot->tts_values[HIGH] = Float8GetDatum(entry->bounds.high);
	memset(slot->tts_isnull, false, sizeof(bool) * FIELDS);
	tuplesort_puttupleslot(spill->sort, ExecStoreVirtualTuple(slot));
}

static void
begin_sort(KannSpill *spill)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(spill));
	TupleDesc fields = CreateTemplateTupleDesc(FIELDS);

	for (int field = 0; field < FIELDS; field++)
		TupleDescInitEntry(fields, field + 1, NULL,
						   field == GROUP || field == ROW ? INT8OID : FLOAT8OID, -1, 0);
	spill->sort = tuplesort_begin_heap(
		fields, 3, (AttrNumber[]){GROUP + 1, KEY + 1, ROW + 1},
		(Oid[]){Int8LessOperator, Float8LessOperator, Int8LessOperator}, (Oid[3]){InvalidOid},
		(bool[3]){false}, work_mem, NULL, TUPLESORT_NONE);
	spill->in = MakeSingleTupleTableSlot(fields, &TTSOpsVirtual);
	spill->out = MakeSingleTupleTableSlot(fields, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < spill->count; i++)
		put(spill, &spill->entries[i]);
}

void
kann_spill_add(KannSpill *spill, const KannRow *row, double key)
{
	const Entry entry = {row->group, key,
						 kann_row_key(row->ref) << 1 | ((row->ref.tag & KANN_ROW_VERSION) != 0),
						 row->bounds};

	Assert(!spill->sorted && !isnan(key));
	if (spill->sort == NULL && spill->count == HEAP_ROWS)
		begin_sort(spill);
	if (spill->sort != NULL)
	{
		put(spill, &entry);
		return;
	}
	if (spill->count == spill->capacity)
		spill->entries = repalloc(spill->entries, sizeof(Entry) * (spill->capacity *= 4));
	spill->entries[spill->count++] = entry;
}

/* The tuplesort's order. */
static int
least_first(Datum first, Datum second, void *unused)
{
	const Entry *a = (Entry *) DatumGetPointer(first), *b = (Entry *) DatumGetPointer(second);
	const int by_key = (a->key < b->key) - (a->key > b->key);

	if (a->group != b->group)
		return a->group < b->group ? 1 : -1;
	return by_key != 0 ? by_key : (a->row < b->row) - (a->row > b->row);
}

static bool
next_from_heap(KannSpill *spill, Entry *entry)
{
	if (!spill->sorted)
	{
		spill->heap = binaryheap_allocate(spill->count, least_first, NULL);
		for (int i = 0; i < spill->count; i++)
			binaryheap_add_unordered(spill->heap, PointerGetDatum(&spill->entries[i]));
		binaryheap_build(spill->heap);
	}
	if (binaryheap_empty(spill->heap))
		return false;
	*entry = *(Entry *) DatumGetPointer(binaryheap_remove_first(spill->heap));
	return true;
}

static bool
next_from_sort(KannSpill *spill, Entry *entry)
{
	const Datum *values = spill->out->tts_values;

	if (!spill->sorted)
		tuplesort_performsort(spill->sort);
	if (!tuplesort_gettupleslot(spill->sort, true, false, spill->out, NULL))
		return false;
	slot_getallattrs(spill->out);
	*entry = (Entry){DatumGetInt64(values[GROUP]),
					 0,
					 DatumGetUInt64(values[ROW]),
					 {DatumGetFloat8(values[LOW]), DatumGetFloat8(values[HIGH])}};
	return true;
}

bool
kann_spill_next(KannSpill *spill, KannRow *row)
{
	Entry entry;

	do
	{
		const bool found = (spill->sort != NULL ? next_from_sort : next_from_heap)(spill, &entry);

		spill->sorted = true;
		if (!found)
			return false;
	} while (entry.row == spill->last_row);
	spill->last_row = entry.row;
	*row = (KannRow){kann_key_row(entry.row >> 1), entry.bounds, (int) entry.group};
	row->ref.tag |= entry.row & 1 ? KANN_ROW_VERSION : 0;
	return true;
}

void
kann_spill_end(KannSpill *spill)
{
	if (spill->sort == NULL)
		return;
	ExecClearTuple(spill->out);
	tuplesort_end(spill->sort);
}
