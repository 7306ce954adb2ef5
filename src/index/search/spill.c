#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "index/search/spill.h"

enum
{
	ORDER,
	ROW,
	DISTANCE,
	FIELDS
};

struct KannSpill
{
	Tuplesortstate *sort;
	TupleTableSlot *in, *out;
	bool sorted;
	uint64 last_row;
	KannSearch *search;
	bool ordered;
};

KannSpill *
kann_spill_begin(void)
{
	KannSpill *spill = palloc0(sizeof(KannSpill));
	TupleDesc fields = CreateTemplateTupleDesc(FIELDS);

	TupleDescInitEntry(fields, ORDER + 1, NULL, FLOAT8OID, -1, 0);
	TupleDescInitEntry(fields, ROW + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(fields, DISTANCE + 1, NULL, FLOAT8OID, -1, 0);
	spill->sort = tuplesort_begin_heap(fields, 2, (AttrNumber[]){ORDER + 1, ROW + 1},
									   (Oid[]){Float8LessOperator, Int8LessOperator},
									   (Oid[]){InvalidOid, InvalidOid}, (bool[]){false, false},
									   work_mem, NULL, TUPLESORT_NONE);
	spill->in = MakeSingleTupleTableSlot(fields, &TTSOpsVirtual);
	spill->out = MakeSingleTupleTableSlot(fields, &TTSOpsMinimalTuple);
	return spill;
}

/* Rows that need no order all get 0, which leaves them in the table's order. */
static void
add_row(KannSpill *spill, KannRef ref, double order, double distance, bool null)
{
	TupleTableSlot *slot = ExecClearTuple(spill->in);

	slot->tts_values[ORDER] = Float8GetDatum(order);
	slot->tts_values[ROW] = Int64GetDatum((int64) kann_row_key(ref));
	slot->tts_values[DISTANCE] = Float8GetDatum(distance);
	slot->tts_isnull[ORDER] = null;
	slot->tts_isnull[ROW] = slot->tts_isnull[DISTANCE] = false;
	tuplesort_puttupleslot(spill->sort, ExecStoreVirtualTuple(slot));
}

static void
take_matches(void *argument, KannCandidate *matches, int count)
{
	KannSpill *spill = argument;

	for (const KannCandidate *match = matches; match < matches + count; match++)
	{
		double distance = match->bounds.high;

		if (!kann_is_excluded(spill->search, match->ref) &&
			(!spill->ordered || kann_is_exact(match) ||
			 kann_true_distance(spill->search, match->ref, &distance)))
			add_row(spill, match->ref, spill->ordered ? distance : 0, distance, false);
	}
}

void
kann_spill_leaves(KannSpill *spill, KannSearch *search, bool ordered)
{
	spill->search = search;
	spill->ordered = ordered;
	search->probe.decode |= ordered;
	kann_search_all(search, take_matches, spill);
}

static void
take_aside(void *argument, KannRef ref)
{
	add_row(argument, ref, NAN, NAN, !(ref.tag & KANN_ZERO_VECTOR));
}

void
kann_spill_aside(KannSpill *spill, KannIndex *index)
{
	kann_visit_list(index, take_aside, spill);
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
		key = (uint64) DatumGetInt64(slot->tts_values[ROW]);
	} while (key == spill->last_row);
	spill->last_row = key;
	*row = (KannRow){kann_key_row(key), DatumGetFloat8(slot->tts_values[DISTANCE]), spill->ordered};
	return true;
}

void
kann_spill_end(KannSpill *spill)
{
	ExecClearTuple(spill->out);
	tuplesort_end(spill->sort);
}
