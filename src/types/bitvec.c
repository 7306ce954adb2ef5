/* The stored form of a bitvec. */
#include "postgres.h"

#include "access/htup_details.h"

#include "types/bitvec.h"
#include "types/detoast.h"

/* The format and spare_bits fields. */
#define PREFIX_BYTES ((int) (offsetof(BitVec, data) - VARHDRSZ))

static inline KbBits
plain_bits(const struct varlena *value)
{
	const uint8 *prefix = (const uint8 *) VARDATA_ANY(value);
	int bytes = (int) VARSIZE_ANY_EXHDR(value) - PREFIX_BYTES;

	if (unlikely(bytes < 1 || bytes > BITVEC_MAX_BITS / 8 || prefix[0] != BITVEC_FORMAT ||
				 prefix[1] > 7))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("bitvec value is damaged, or of an unknown format version"));
	return (KbBits){prefix + PREFIX_BYTES, bytes * 8 - prefix[1], bytes};
}

KbBits
kb_bits(Datum value)
{
	return plain_bits(PG_DETOAST_DATUM_PACKED(value));
}

KbBits
kb_bits_argument(FunctionCallInfo fcinfo, int argument)
{
	struct varlena *value = PG_GETARG_RAW_VARLENA_P(argument);

	if (unlikely(VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value)))
		value = kb_detoast_argument(fcinfo, argument);
	return plain_bits(value);
}

void
kb_check_bit_length(int64 bits)
{
	if (bits < 1 || bits > BITVEC_MAX_BITS)
		ereport(
			ERROR,
			errcode(bits < 1 ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a bitvec must have 1 to %d bits, not %lld", BITVEC_MAX_BITS, (long long) bits));
}

BitVec *
kb_bitvec_new(int bits)
{
	BitVec *result;
	Size size;

	kb_check_bit_length(bits);
	size = offsetof(BitVec, data) + (bits + 7) / 8;
	result = palloc0(size);
	SET_VARSIZE(result, size);
	result->format = BITVEC_FORMAT;
	result->spare_bits = (uint8) (-bits & 7);
	return result;
}

BitVec *
kb_bitvec_copy(const uint8 *data, int64 bits)
{
	BitVec *result;

	kb_check_bit_length(bits);
	result = kb_bitvec_new((int) bits);
	memcpy(result->data, data, (bits + 7) / 8);
	result->data[(bits - 1) / 8] &= (uint8) (0xff << result->spare_bits);
	return result;
}
