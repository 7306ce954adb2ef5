/* Rows in order, in any number, through a tuplesort. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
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

struct KannSpill
{
	Tuplesortstate *sort;
	TupleTableSlot *in, *out;
	bool sorted;
	uint64 last_row;
};

KannSpill *
kann_spill_begin(void)
{
	KannSpill *spill = palloc0(sizeof(KannSpill));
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
	return spill;
}

void
kann_spill_add(KannSpill *spill, const KannRow *row, double key)
{
	TupleTableSlot *slot = ExecClearTuple(spill->in);

	Assert(!spill->sorted);
	slot->tts_values[GROUP] = Int64GetDatum(row->group);
	slot->tts_values[KEY] = Float8GetDatum(key);
	slot->tts_values[ROW] =
		UInt64GetDatum(kann_row_key(row->ref) << 1 | ((row->ref.tag & KANN_ROW_VERSION) != 0));
	slot->tts_values[LOW] = Float8GetDatum(row->bounds.low);
	slot->tts_values[HIGH] = Float8GetDatum(row->bounds.high);
	memset(slot->tts_isnull, false, sizeof(bool) * FIELDS);
	tuplesort_puttupleslot(spill->sort, ExecStoreVirtualTuple(slot));
}

bool
kann_spill_next(KannSpill *spill, KannRow *row)
{
	TupleTableSlot *slot = spill->out;
	uint64 key;

	if (!spill->sorted)
		tuplesort_performsort(spill->sort);
	spill->sorted = true;
	do
	{
		if (!tuplesort_gettupleslot(spill->sort, true, false, slot, NULL))
			return false;
		slot_getallattrs(slot);
		key = DatumGetUInt64(slot->tts_values[ROW]);
	} while (key == spill->last_row);
	spill->last_row = key;
	*row =
		(KannRow){kann_key_row(key >> 1),
				  {DatumGetFloat8(slot->tts_values[LOW]), DatumGetFloat8(slot->tts_values[HIGH])},
				  (int) DatumGetInt64(slot->tts_values[GROUP])};
	row->ref.tag |= key & 1 ? KANN_ROW_VERSION : 0;
	return true;
}

void
kann_spill_end(KannSpill *spill)
{
	ExecClearTuple(spill->out);
	tuplesort_end(spill->sort);
}
