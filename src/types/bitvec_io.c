/* bitvec as text and on the wire, and its length modifier. */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "core/math/bittext.h"
#include "types/bitvec.h"

static void
check_modifier(int bits, int32 modifier)
{
	if (modifier >= 0 && bits != modifier)
		ereport(
			ERROR, errcode(ERRCODE_STRING_DATA_LENGTH_MISMATCH),
			errmsg("a value of %d bits does not fit type bitvec(%d)", bits, modifier),
			errhint(
				"Nothing is padded or cut. An integer gives 64 bits; for another length, use bitvec_from_uint(value, %d).",
				modifier));
}

/* The remedy for text that is not binary digits, by what it appears to be. */
static const char *
binary_hint(const char *text)
{
	if (strpbrk(text, "[{(,") != NULL)
		return "A vector of numbers is a double precision[]; bitvec_quantize makes bits of one.";
	if (text[strspn(text, " -0123456789")] == '\0')
		return "Write bits as '0101', hexadecimal as 'x1f', and a 64-bit hash as a number without quotes.";
	return "Write bits as '0101', and hexadecimal as 'x1f' or bitvec_from_hex('1f').";
}

static BitVec *
parse(const char *text, bool hex, int32 modifier)
{
	KbDigits digits = kb_digits_find(text, strlen(text), hex);
	int64 bits = (int64) digits.count * digits.width;
	BitVec *result;
	const char *bad;

	kb_check_bit_length(bits);
	result = kb_bitvec_new((int) bits);
	bad = kb_digits_read(digits, result->data);
	if (bad != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid bitvec: \"%.*s\" is not a %s digit",
					   pg_encoding_mblen_bounded(GetDatabaseEncoding(), bad), bad,
					   digits.width == 1 ? "binary" : "hexadecimal"),
				errdetail("It is character %d.", (int) (bad - text) + 1),
				digits.width == 1 ? errhint("%s", binary_hint(text)) : 0);
	check_modifier((int) bits, modifier);
	return result;
}

static char *
print(KbBits value, int width)
{
	int count = value.bits / width;
	char *text = palloc(count + 1);

	kb_digits_write(value.data, count, width, text);
	text[count] = '\0';
	return text;
}

PG_FUNCTION_INFO_V1(bitvec_in);
Datum
bitvec_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(parse(PG_GETARG_CSTRING(0), false, PG_GETARG_INT32(2)));
}

PG_FUNCTION_INFO_V1(bitvec_out);
Datum
bitvec_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(print(kb_bits(PG_GETARG_DATUM(0)), 1));
}

PG_FUNCTION_INFO_V1(bitvec_from_hex);
Datum
bitvec_from_hex(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(parse(text_to_cstring(PG_GETARG_TEXT_PP(0)), true, -1));
}

PG_FUNCTION_INFO_V1(bitvec_to_hex);
Datum
bitvec_to_hex(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));

	if (value.bits % 4 != 0)
		ereport(
			ERROR, errcode(ERRCODE_STRING_DATA_LENGTH_MISMATCH),
			errmsg("a bitvec of %d bits is not a whole number of hexadecimal digits", value.bits));
	PG_RETURN_TEXT_P(cstring_to_text(print(value, 4)));
}

/* The wire format is varbit's, which drivers already know: a count of bits, then the bytes. */
PG_FUNCTION_INFO_V1(bitvec_recv);
Datum
bitvec_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int bits = (int) pq_getmsgint(message, 4);

	kb_check_bit_length(bits);
	check_modifier(bits, PG_GETARG_INT32(2));
	PG_RETURN_POINTER(
		kb_bitvec_copy((const uint8 *) pq_getmsgbytes(message, (bits + 7) / 8), bits));
}

PG_FUNCTION_INFO_V1(bitvec_send);
Datum
bitvec_send(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));
	StringInfoData message;

	pq_begintypsend(&message);
	pq_sendint32(&message, value.bits);
	pq_sendbytes(&message, (const char *) value.data, value.bytes);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

PG_FUNCTION_INFO_V1(bitvec_typmod_in);
Datum
bitvec_typmod_in(PG_FUNCTION_ARGS)
{
	int count;
	int32 *modifiers = ArrayGetIntegerTypmods(PG_GETARG_ARRAYTYPE_P(0), &count);

	if (count != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("type bitvec takes one modifier, its length"));
	kb_check_bit_length(modifiers[0]);
	PG_RETURN_INT32(modifiers[0]);
}

/* Unlike bit(n), even an explicit cast never pads or cuts: that would change every distance. */
PG_FUNCTION_INFO_V1(bitvec_check_length);
Datum
bitvec_check_length(PG_FUNCTION_ARGS)
{
	check_modifier(kb_bits(PG_GETARG_DATUM(0)).bits, PG_GETARG_INT32(1));
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}
