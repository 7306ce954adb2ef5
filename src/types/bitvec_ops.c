/* Comparison, hashing and bitwise operators of bitvec. */
#include "postgres.h"

#include "common/hashfn.h"

#include "core/simd/kernels.h"
#include "types/bitvec.h"
#include "types/vector.h"

/* Defines an SQL-callable function whose body is one expression. */
#define FUNCTION(name, result)                                                                     \
	PG_FUNCTION_INFO_V1(name);                                                                     \
	Datum name(PG_FUNCTION_ARGS)                                                                   \
	{                                                                                              \
		return result;                                                                             \
	}                                                                                              \
	extern int no_such_variable

/* Sorts and indexes call these functions in long-lived contexts, so they free what they detoast. */
static int
compare(FunctionCallInfo fcinfo)
{
	struct varlena *left = PG_GETARG_VARLENA_PP(0), *right = PG_GETARG_VARLENA_PP(1);
	KbBits a = kb_bits(PointerGetDatum(left)), b = kb_bits(PointerGetDatum(right));
	int order = memcmp(a.data, b.data, Min(a.bytes, b.bytes));

	PG_FREE_IF_COPY(left, 0);
	PG_FREE_IF_COPY(right, 1);
	if (order == 0)
		order = a.bits - b.bits;
	return (order > 0) - (order < 0);
}

FUNCTION(bitvec_cmp, Int32GetDatum(compare(fcinfo)));
FUNCTION(bitvec_eq, BoolGetDatum(compare(fcinfo) == 0));
FUNCTION(bitvec_ne, BoolGetDatum(compare(fcinfo) != 0));
FUNCTION(bitvec_lt, BoolGetDatum(compare(fcinfo) < 0));
FUNCTION(bitvec_le, BoolGetDatum(compare(fcinfo) <= 0));
FUNCTION(bitvec_gt, BoolGetDatum(compare(fcinfo) > 0));
FUNCTION(bitvec_ge, BoolGetDatum(compare(fcinfo) >= 0));

static uint64
hash(FunctionCallInfo fcinfo, uint64 seed)
{
	struct varlena *plain = PG_GETARG_VARLENA_PP(0);
	KbBits value = kb_bits(PointerGetDatum(plain));
	uint64 result = hash_bytes_extended(value.data, value.bytes, seed) ^ (uint64) value.bits;

	PG_FREE_IF_COPY(plain, 0);
	return result;
}

FUNCTION(bitvec_hash, UInt32GetDatum((uint32) hash(fcinfo, 0)));
FUNCTION(bitvec_hash_extended, UInt64GetDatum(hash(fcinfo, (uint64) PG_GETARG_INT64(1))));

static inline uint64
apply(char operation, uint64 a, uint64 b)
{
	return operation == '&' ? a & b : operation == '|' ? a | b : operation == '#' ? a ^ b : ~a;
}

static pg_attribute_always_inline BitVec *
bitwise(FunctionCallInfo fcinfo, char operation)
{
	KbBits a = kb_bits_argument(fcinfo, 0);
	KbBits b = operation == '~' ? a : kb_bits_argument(fcinfo, 1);
	BitVec *result = kb_bitvec_new(a.bits);
	int i = 0;

	kb_check_same_length(a.bits, b.bits);
	for (; i + 8 <= a.bytes; i += 8)
	{
		uint64 x, y;

		memcpy(&x, a.data + i, 8);
		memcpy(&y, b.data + i, 8);
		x = apply(operation, x, y);
		memcpy(result->data + i, &x, 8);
	}
	for (; i < a.bytes; i++)
		result->data[i] = (uint8) apply(operation, a.data[i], b.data[i]);
	result->data[a.bytes - 1] &= (uint8) (0xff << result->spare_bits);
	return result;
}

FUNCTION(bitvec_and, PointerGetDatum(bitwise(fcinfo, '&')));
FUNCTION(bitvec_or, PointerGetDatum(bitwise(fcinfo, '|')));
FUNCTION(bitvec_xor, PointerGetDatum(bitwise(fcinfo, '#')));
FUNCTION(bitvec_not, PointerGetDatum(bitwise(fcinfo, '~')));

PG_FUNCTION_INFO_V1(bitvec_bit_count);
Datum
bitvec_bit_count(PG_FUNCTION_ARGS)
{
	KbBits value = kb_bits(PG_GETARG_DATUM(0));

	PG_RETURN_INT64(kb_kernels->ones(value.data, value.bytes));
}

PG_FUNCTION_INFO_V1(bitvec_length);
Datum
bitvec_length(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(kb_bits(PG_GETARG_DATUM(0)).bits);
}
