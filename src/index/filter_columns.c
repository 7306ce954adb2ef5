/* Encoding and decoding a row's filter columns. The numbers here are part of the page format. */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "index/filter_columns.h"

/* The longest copies, with their 4-byte headers: a text of 40 bytes, and an array of 20 int4s. */
#define VALUE_BYTES 44
#define ARRAY_BYTES 104

StaticAssertDecl(1 + ARRAY_BYTES / 4 == KANN_MAX_COLUMN_WORDS, "an array is the widest column");

/* Describes the column that follows `column`, in its place. */
static void
next_column(Relation index, int number, KannFilterColumn *column)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), number);
	const int length = attribute->attlen;
	const int key_words = attribute->attbyval && length > 4 ? 2 : 1;
	int copy_bytes = attribute->attbyval || length > VALUE_BYTES ? 0 : length;

	if (length < 0)
		copy_bytes = type_is_array_domain(attribute->atttypid) ? ARRAY_BYTES : VALUE_BYTES;
	*column = (KannFilterColumn){
		.typlen = attribute->attlen,
		.byval = attribute->attbyval,
		.null_flag = 1U << 2 * (number - 1),
		.omitted_flag = 2U << 2 * (number - 1),
		.first_word = number == 1 ? 1 : column->first_word + column->words,
		.key_words = key_words,
		.words = key_words + (copy_bytes + 3) / 4,
	};
}

KannFilterColumn
kann_filter_column(Relation index, int column)
{
	KannFilterColumn result = {0};

	Assert(column < IndexRelationGetNumberOfAttributes(index));
	for (int number = 1; number <= column; number++)
		next_column(index, number, &result);
	return result;
}

int
kann_filter_words(Relation index)
{
	const int count = IndexRelationGetNumberOfAttributes(index) - 1;
	KannFilterColumn last;

	if (count > KANN_MAX_FILTER_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("a kann index cannot have more than %d filter columns",
							   KANN_MAX_FILTER_COLUMNS)));
	last = kann_filter_column(index, count);
	return last.first_word + last.words;
}

int64
kann_filter_key(const KannFilterColumn *column, Datum value)
{
	const struct varlena *plain;

	if (column->byval)
		return column->typlen == 8   ? DatumGetInt64(value)
			   : column->typlen == 4 ? DatumGetInt32(value)
			   : column->typlen == 2 ? DatumGetInt16(value)
									 : (int8) DatumGetChar(value);
	if (column->typlen > 0)
		return (int32) hash_bytes((const unsigned char *) DatumGetPointer(value), column->typlen);
	plain = PG_DETOAST_DATUM_PACKED(value);
	return (int32) hash_bytes((const unsigned char *) VARDATA_ANY(plain),
							  (int) VARSIZE_ANY_EXHDR(plain));
}

uint32 *
kann_encode_filters(Relation index, const Datum *values, const bool *isnull)
{
	const int count = IndexRelationGetNumberOfAttributes(index) - 1;
	uint32 *words = palloc0(sizeof(uint32) * (1 + KANN_MAX_COLUMN_WORDS * count));
	KannFilterColumn column;

	for (int number = 1; number <= count; number++)
	{
		Datum value = values[number];
		uint64 key;
		size_t bytes;

		next_column(index, number, &column);
		if (isnull[number])
		{
			words[0] |= column.null_flag;
			continue;
		}
		if (column.typlen < 0)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));
		key = (uint64) kann_filter_key(&column, value);
		for (int i = 0; i < column.key_words; i++)
			words[column.first_word + i] = (uint32) (key >> 32 * i);
		if (column.byval)
			continue;
		bytes = column.typlen > 0 ? (size_t) column.typlen : VARSIZE(DatumGetPointer(value));
		if (bytes <= sizeof(uint32) * (column.words - 1))
			memcpy(words + column.first_word + 1, DatumGetPointer(value), bytes);
		else
			words[0] |= column.omitted_flag;
	}
	return words;
}

Datum
kann_decode_filter(const KannFilterColumn *column, const uint32 *words, void *copy)
{
	if (!column->byval)
		return PointerGetDatum(memcpy(copy, words + 1, sizeof(uint32) * (column->words - 1)));
	return column->key_words == 1 ? Int32GetDatum((int32) words[0])
								  : Int64GetDatum((int64) ((uint64) words[1] << 32 | words[0]));
}
