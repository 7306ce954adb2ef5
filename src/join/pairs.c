/*
 * knn_pairs. The table is read once, in batches that fill half of maintenance_work_mem. A batch is
 * searched alone, then against the earlier rows, which come back from a tuplestore into the other
 * half.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "core/search/multi_index.h"
#include "types/bitvec.h"
#include "types/allocator.h"
#include "access/names.h"
#include "access/reader.h"
#include "types/vector.h"

/* Row numbers must fit an int, whatever the memory setting. */
#define MAX_BATCH_BYTES ((Size) 8 << 30)

typedef struct Pairs
{
	ReturnSetInfo *result;
	int radius;

	/* The ids. */
	TypeCacheEntry *type; /* cmp_proc is invalid if they have no order */
	Oid collation;
	FmgrInfo output; /* fn_oid is invalid if they are returned as they are */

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

/* NULL ids come last, as in ORDER BY. */
static bool
id_after(Pairs *pairs, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull;
	return OidIsValid(pairs->type->cmp_proc) &&
		   DatumGetInt32(FunctionCall2Coll(&pairs->type->cmp_proc_finfo, pairs->collation, a.value,
										   b.value)) > 0;
}

static void
report_pair(void *context, int i, int j, int distance)
{
	Pairs *pairs = context;
	MemoryContext caller = MemoryContextSwitchTo(pairs->row_memory);
	bool swap = id_after(pairs, pairs->ids[i], pairs->ids[j]);
	NullableDatum a = pairs->ids[swap ? j : i], b = pairs->ids[swap ? i : j];
	Datum values[3] = {a.value, b.value, Float8GetDatum(distance)};
	bool nulls[3] = {a.isnull, b.isnull, false};

	CHECK_FOR_INTERRUPTS();
	for (int side = 0; side < 2; side++)
		if (OidIsValid(pairs->output.fn_oid) && !nulls[side])
			values[side] = CStringGetTextDatum(OutputFunctionCall(&pairs->output, values[side]));
	tuplestore_putvalues(pairs->result->setResult, pairs->result->setDesc, values, nulls);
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

static Datum
copy_id(Pairs *pairs, Datum id, int half)
{
	TypeCacheEntry *type = pairs->type;

	if (type->typlen == -1)
		id = PointerGetDatum(PG_DETOAST_DATUM_PACKED(id));
	MemoryContextSwitchTo(pairs->id_memory[half]);
	id = datumCopy(id, false, type->typlen);
	pairs->bytes += GetMemoryChunkSpace(DatumGetPointer(id));
	MemoryContextSwitchTo(pairs->row_memory);
	return id;
}

/* Takes a row of (id, code) into the first or second half, and tells whether that is now full. */
static bool
add_row(Pairs *pairs, const Datum *values, const bool *nulls, int half)
{
	MemoryContext caller = MemoryContextSwitchTo(pairs->row_memory);
	NullableDatum id = {values[0], nulls[0]};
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
	if (!id.isnull && !pairs->type->typbyval)
		id.value = copy_id(pairs, id.value, half);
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

/* Sets up the ids' conversion, and the store of earlier batches. */
static void
start_rows(Pairs *pairs, const KbColumn *id, Oid bitvec)
{
	TupleDesc columns = CreateTemplateTupleDesc(2);
	Oid wanted = TupleDescAttr(pairs->result->setDesc, 0)->atttypid;

	pairs->type = lookup_type_cache(id->type, TYPECACHE_CMP_PROC_FINFO);
	pairs->collation = id->collation;
	if (wanted != id->type && wanted != getBaseType(id->type))
	{
		Oid output;
		bool varlena;

		if (wanted != TEXTOID)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("the id column is of type %s, not %s", format_type_be(id->type),
						   format_type_be(wanted)));
		getTypeOutputInfo(id->type, &output, &varlena);
		fmgr_info(output, &pairs->output);
	}
	pairs->codes = palloc(0);
	pairs->ids = palloc(0);
	TupleDescInitEntry(columns, 1, NULL, id->type, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, bitvec, -1, 0);
	pairs->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	pairs->earlier = tuplestore_begin_heap(false, false, 64);
}

/* The rows are read by an ordinary query, so privileges and row security apply. */
static char *
row_query(FunctionCallInfo fcinfo, KbColumn *id)
{
	const char *table = kb_table_sql(PG_GETARG_OID(0));
	KbColumn code = kb_column(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(2)));

	*id = kb_column(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)));
	if (TypeCategory(code.base_type) == TYPCATEGORY_STRING)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" holds text, not bits", code.name),
			errhint("Convert hexadecimal with bitvec_from_hex, in a generated column or a view."));
	/* Not every type with a cast: an integer's sign would count as 33 bits. */
	if ((code.vector == NULL || !code.vector->bits) && code.base_type != BYTEAOID &&
		code.base_type != INT8OID)
		kb_wrong_column_type(&code, "bitvec, bit, varbit, bytea or bigint");
	return psprintf("SELECT %s, %s::%s.bitvec FROM %s", id->sql, code.sql, kb_schema_sql(fcinfo),
					table);
}

PG_FUNCTION_INFO_V1(knn_pairs);
Datum
knn_pairs(PG_FUNCTION_ARGS)
{
	Pairs pairs = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	KbQuery query = {0};
	KbColumn id;
	double radius;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		return (Datum) 0;
	radius = PG_GETARG_FLOAT8(3);
	if (isnan(radius) || radius < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the radius must be a number that is not negative"));
	pairs.radius = (int) Min(radius, BITVEC_MAX_BITS);

	query.sql = row_query(fcinfo, &id);
	pairs.row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "pairs row", ALLOCSET_DEFAULT_SIZES);
	for (int half = 0; half < 2; half++)
		pairs.id_memory[half] =
			AllocSetContextCreate(CurrentMemoryContext, "pairs ids", ALLOCSET_DEFAULT_SIZES);
	start_rows(&pairs, &id, kb_own_type(fcinfo, "bitvec"));
	kb_read_rows(&query, receive_row, &pairs);
	if (pairs.count > 0)
		search_batch(&pairs);
	ExecDropSingleTupleTableSlot(pairs.slot);
	tuplestore_end(pairs.earlier);
	return (Datum) 0;
}
