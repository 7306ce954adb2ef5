/* The functions behind the distance operators. */
#include "postgres.h"

#include <math.h>

#include "core/math/distance.h"
#include "core/simd/kernels.h"
#include "types/bitvec.h"
#include "types/vector.h"

static Datum
float_distance(FunctionCallInfo fcinfo, KbMetric metric)
{
	KbShortArray buffers[2];
	KbVector a = kb_vector_argument(fcinfo, 0, &buffers[0]);
	KbVector b = kb_vector_argument(fcinfo, 1, &buffers[1]);
	double distance;

	kb_check_same_length(a.dims, b.dims);
	distance = kb_float_distance(metric, a.x, b.x, a.dims);
	if (unlikely(!isfinite(distance)))
	{
		kb_check_finite(a);
		kb_check_finite(b);
		if (isinf(distance))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("distance overflows double precision"));
	}
	PG_RETURN_FLOAT8(distance);
}

static Datum
bit_distance(FunctionCallInfo fcinfo, KbMetric metric)
{
	KbBits a = kb_bits_argument(fcinfo, 0);
	KbBits b = kb_bits_argument(fcinfo, 1);

	kb_check_same_length(a.bits, b.bits);
	PG_RETURN_FLOAT8(kb_bit_distance(metric, a.data, b.data, a.bytes));
}

PG_FUNCTION_INFO_V1(knn_l2_distance);
Datum
knn_l2_distance(PG_FUNCTION_ARGS)
{
	return float_distance(fcinfo, KB_L2);
}

PG_FUNCTION_INFO_V1(knn_cosine_distance);
Datum
knn_cosine_distance(PG_FUNCTION_ARGS)
{
	return float_distance(fcinfo, KB_COSINE);
}

PG_FUNCTION_INFO_V1(knn_negative_inner_product);
Datum
knn_negative_inner_product(PG_FUNCTION_ARGS)
{
	return float_distance(fcinfo, KB_INNER);
}

PG_FUNCTION_INFO_V1(knn_l1_distance);
Datum
knn_l1_distance(PG_FUNCTION_ARGS)
{
	return float_distance(fcinfo, KB_L1);
}

PG_FUNCTION_INFO_V1(bitvec_hamming);
Datum
bitvec_hamming(PG_FUNCTION_ARGS)
{
	return bit_distance(fcinfo, KB_HAMMING);
}

PG_FUNCTION_INFO_V1(bitvec_jaccard);
Datum
bitvec_jaccard(PG_FUNCTION_ARGS)
{
	return bit_distance(fcinfo, KB_JACCARD);
}

/* One division, so that a similarity of exactly 7/10 passes a threshold of 0.7. */
PG_FUNCTION_INFO_V1(bitvec_tanimoto);
Datum
bitvec_tanimoto(PG_FUNCTION_ARGS)
{
	KbBits a = kb_bits_argument(fcinfo, 0);
	KbBits b = kb_bits_argument(fcinfo, 1);
	double ones, hamming;

	kb_check_same_length(a.bits, b.bits);
	ones = kb_kernels->ones(a.data, a.bytes) + kb_kernels->ones(b.data, b.bytes);
	hamming = kb_kernels->hamming(a.data, b.data, a.bytes);
	PG_RETURN_FLOAT8(ones == 0 ? 1 : (ones - hamming) / (ones + hamming));
}
