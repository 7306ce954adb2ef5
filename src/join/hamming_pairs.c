/*
 * knn_pairs under the Hamming distance. The table is read once, in batches that fill half of
 * maintenance_work_mem. A batch is searched alone, then against the earlier rows, which come back
 * from a tuplestore into the other half.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/search/multi_index.h"
#include "join/join.h"
#include "types/allocator.h"
#include "types/bitvec.h"
#include "types/vector.h"

/* Row numbers must fit an int, whatever the memory setting. */
#define MAX_BATCH_BYTES ((Size) 8 << 30)

typedef struct Pairs
{
	ReturnSetInfo *result;
	int radius;
	JoinIds id_type;

	/* The rows in memory. */
	int bits;
	int words;
	int count;
	int capacity;
	Size bytes; /* of the half that is filling */
	uint32 *codes;
	NullableDatum *ids;

	Tuplestorestate *earlier;
	TupleTableSlot *slot;

	MemoryContext id_memory[2]; /* for each half */
	MemoryContext row_memory;
} Pairs;

static void
report_pair(void *context, int i, int j, int distance)
{
	Pairs *pairs = context;
	MemoryContext caller = MemoryContextSwitchTo(pairs->row_memory);

	join_add_pair(&pairs->id_type, pairs->result, pairs->ids[i], pairs->ids[j], distance);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pairs->row_memory);
}

static void
search(Pairs *pairs, int left_end, int right_start)
{
	KbPairSearch request = {.codes = pairs->codes,
							.words = pairs->words,
							.rows = pairs->count,
							.left_end = left_end,
							.right_start = right_start,
							.radius = pairs->radius,
							.report = report_pair,
							.context = pairs};

	kb_find_pairs(&kb_palloc, &request);
}

static uint32 *
code_at(Pairs *pairs, int row)
{
	return pairs->codes + (Size) row * pairs->words;
}

/* Takes a row of (id, code) into the first or second half, and tells whether that is now full. */
static bool
add_row(Pairs *pairs, const Datum *values, const bool *nulls, int half)
{
	MemoryContext caller = MemoryContextSwitchTo(pairs->row_memory);
	const NullableDatum id =
		join_copy_id(&pairs->id_type, (NullableDatum){values[0], nulls[0]}, pairs->id_memory[half]);
	const KbBits code = kb_bits(values[1]);

	if (pairs->bits == 0)
	{
		pairs->bits = code.bits;
		pairs->words = (code.bits + 31) / 32;
	}
	kb_check_same_length(pairs->bits, code.bits);

	if (pairs->count == pairs->capacity)
	{
		pairs->capacity += pairs->capacity / 4 + 16;
		pairs->codes = repalloc_huge(pairs->codes, sizeof(uint32) * pairs->words * pairs->capacity);
		pairs->ids = repalloc_huge(pairs->ids, sizeof(NullableDatum) * pairs->capacity);
	}
	if (!id.isnull && !pairs->id_type.type->typbyval)
		pairs->bytes += GetMemoryChunkSpace(DatumGetPointer(id.value));
	pairs->ids[pairs->count] = id;
	code_at(pairs, pairs->count)[pairs->words - 1] = 0;
	memcpy(code_at(pairs, pairs->count++), code.data, code.bytes);
	pairs->bytes += sizeof(uint32) * pairs->words + sizeof(NullableDatum) + KB_PAIRS_ROW_BYTES;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(pairs->row_memory);
	return pairs->bytes >= Min((Size) maintenance_work_mem * 1024 / 2, MAX_BATCH_BYTES);
}

static void
clear_half(Pairs *pairs, int half, int first_row)
{
	pairs->count = first_row;
	pairs->bytes = 0;
	MemoryContextReset(pairs->id_memory[half]);
}

/* Finds the pairs within the batch in memory, and between it and each earlier one. */
static void
search_batch(Pairs *pairs)
{
	const int batch = pairs->count;
	bool more = tuplestore_tuple_count(pairs->earlier) > 0;

	search(pairs, batch, 0);
	tuplestore_rescan(pairs->earlier);
	while (more)
	{
		clear_half(pairs, 1, batch);
		do
		{
			CHECK_FOR_INTERRUPTS();
			more = tuplestore_gettupleslot(pairs->earlier, true, false, pairs->slot);
			if (more)
				slot_getallattrs(pairs->slot);
		} while (more && !add_row(pairs, pairs->slot->tts_values, pairs->slot->tts_isnull, 1));
		search(pairs, batch, batch);
	}
	clear_half(pairs, 1, batch);
}

/* Moves the batch in memory to the store of earlier ones. */
static void
spill_batch(Pairs *pairs)
{
	for (int row = 0; row < pairs->count; row++)
	{
		BitVec *code = kb_bitvec_copy((const uint8 *) code_at(pairs, row), pairs->bits);
		Datum values[2] = {pairs->ids[row].value, PointerGetDatum(code)};
		bool nulls[2] = {pairs->ids[row].isnull, false};

		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(pairs->earlier, pairs->slot->tts_tupleDescriptor, values, nulls);
		pfree(code);
	}
	clear_half(pairs, 0, 0);
}

static bool
receive_row(void *state, const Datum *values, const bool *nulls)
{
	Pairs *pairs = state;

	if (!nulls[1] && add_row(pairs, values, nulls, 0))
	{
		search_batch(pairs);
		spill_batch(pairs);
	}
	return true;
}

void
join_hamming_pairs(const char *sql, const KbColumn *id, Oid bitvec, double radius,
				   ReturnSetInfo *result)
{
	TupleDesc columns = CreateTemplateTupleDesc(2);
	Pairs pairs = {
		.result = result,
		.radius = (int) Min(radius, BITVEC_MAX_BITS),
		.id_type = join_ids(id->type, id->collation, TupleDescAttr(result->setDesc, 0)->atttypid),
		.codes = palloc(0),
		.ids = palloc(0),
		.earlier = tuplestore_begin_heap(false, false, 64),
		.row_memory =
			AllocSetContextCreate(CurrentMemoryContext, "pairs row", ALLOCSET_DEFAULT_SIZES)};

	for (int half = 0; half < 2; half++)
		pairs.id_memory[half] =
			AllocSetContextCreate(CurrentMemoryContext, "pairs ids", ALLOCSET_DEFAULT_SIZES);
	TupleDescInitEntry(columns, 1, NULL, id->type, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, bitvec, -1, 0);
	pairs.slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	kb_read_rows(&(KbQuery){sql}, receive_row, &pairs);
	if (pairs.count > 0)
		search_batch(&pairs);
	ExecDropSingleTupleTableSlot(pairs.slot);
	tuplestore_end(pairs.earlier);
}
