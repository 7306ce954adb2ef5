/* bitvec to and from bit strings, bytes and numbers. */
#include "postgres.h"

#include "access/htup_details.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/varbit.h"

#include "types/bitvec.h"

PG_FUNCTION_INFO_V1(bitvec_from_varbit);
Datum
bitvec_from_varbit(PG_FUNCTION_ARGS)
{
	VarBit *value = PG_GETARG_VARBIT_P(0);

	PG_RETURN_POINTER(kb_bitvec_copy(VARBITS(value), VARBITLEN(value)));
}

PG_FUNCTION_INFO_V1(bitvec_to_varbit);
Datum
bitvec_to_varbit(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));
	VarBit *result = palloc(VARBITTOTALLEN(value.bits));

	SET_VARSIZE(result, VARBITTOTALLEN(value.bits));
	VARBITLEN(result) = value.bits;
	memcpy(VARBITS(result), value.data, value.bytes);
	PG_RETURN_VARBIT_P(result);
}

PG_FUNCTION_INFO_V1(bitvec_from_bytea);
Datum
bitvec_from_bytea(PG_FUNCTION_ARGS)
{
	bytea *value = PG_GETARG_BYTEA_PP(0);

	PG_RETURN_POINTER(
		kb_bitvec_copy((const uint8 *) VARDATA_ANY(value), (int64) VARSIZE_ANY_EXHDR(value) * 8));
}

PG_FUNCTION_INFO_V1(bitvec_to_bytea);
Datum
bitvec_to_bytea(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));

	if (value.bits % 8 != 0)
		ereport(ERROR, errcode(ERRCODE_STRING_DATA_LENGTH_MISMATCH),
				errmsg("a bitvec of %d bits is not a whole number of bytes", value.bits),
				errhint("Cast it to varbit or text."));
	PG_RETURN_BYTEA_P(cstring_to_text_with_len((const char *) value.data, value.bytes));
}

static BitVec *
from_integer(int64 value)
{
	uint64 word = pg_hton64((uint64) value);

	return kb_bitvec_copy((const uint8 *) &word, 64);
}

PG_FUNCTION_INFO_V1(bitvec_from_bigint);
Datum
bitvec_from_bigint(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(from_integer(PG_GETARG_INT64(0)));
}

/* Also 64 bits: a hash that happens to be small is parsed as an int. */
PG_FUNCTION_INFO_V1(bitvec_from_int);
Datum
bitvec_from_int(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(from_integer(PG_GETARG_INT32(0)));
}

PG_FUNCTION_INFO_V1(bitvec_from_smallint);
Datum
bitvec_from_smallint(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(from_integer(PG_GETARG_INT16(0)));
}

PG_FUNCTION_INFO_V1(bitvec_to_bigint);
Datum
bitvec_to_bigint(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));
	uint64 word = 0;

	if (value.bits > 64)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a bitvec of %d bits does not fit in a bigint", value.bits),
				errhint("Cast it to bytea or varbit."));
	memcpy(&word, value.data, value.bytes);
	PG_RETURN_INT64((int64) (pg_ntoh64(word) >> (64 - value.bits)));
}

/* Reads up to nine decimal digits into *value, and returns ten to the power of their count. */
static uint32
read_decimals(const char **text, const char *end, uint64 *value)
{
	uint32 scale = 1;

	for (*value = 0; *text < end && scale < 1000000000; scale *= 10)
		*value = *value * 10 + (uint64) (*(*text)++ - '0');
	return scale;
}

/* The bits of a number as numeric_out prints it. */
static BitVec *
from_decimal(const char *text, int bits)
{
	const char *end = text + strspn(text, "0123456789");
	BitVec *result = kb_bitvec_new(bits);

	if (end[strspn(end, ".0")] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the number must be whole and not negative"),
				*text == '-' ? errhint("Cast a signed 64-bit hash from bigint to bitvec.") : 0);

	/* The number is built already shifted past the spare bits, so any carry out is an overflow. */
	while (text < end)
	{
		uint64 carry;
		uint64 scale = read_decimals(&text, end, &carry);

		carry <<= result->spare_bits;
		for (int i = (bits - 1) / 8; i >= 0; i--, carry >>= 8)
		{
			carry += result->data[i] * scale;
			result->data[i] = (uint8) carry;
		}
		if (carry != 0)
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the number does not fit in %d bits", bits),
					errhint("Give the length to bitvec_from_uint(value, bits)."));
	}
	return result;
}

PG_FUNCTION_INFO_V1(bitvec_from_uint);
Datum
bitvec_from_uint(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(from_decimal(
		DatumGetCString(DirectFunctionCall1(numeric_out, PG_GETARG_DATUM(0))), PG_GETARG_INT32(1)));
}

/* A 64-bit hash, signed or unsigned. */
PG_FUNCTION_INFO_V1(bitvec_from_numeric);
Datum
bitvec_from_numeric(PG_FUNCTION_ARGS)
{
	const char *text = DatumGetCString(DirectFunctionCall1(numeric_out, PG_GETARG_DATUM(0)));
	BitVec *magnitude = from_decimal(text + (*text == '-'), 64); /* refuses a fraction */

	PG_RETURN_POINTER(*text == '-' ? from_integer(DatumGetInt64(
										 DirectFunctionCall1(numeric_int8, PG_GETARG_DATUM(0))))
								   : magnitude);
}
