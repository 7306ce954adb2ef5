/*
 * The aggregate knn_centroid. Its state is a float8[]: empty at first, then the sum of each
 * coordinate or bit, followed by the count of rows.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/float.h"

#include "types/bitvec.h"
#include "types/vector.h"
#include "types/vector_type.h"

typedef struct Sums
{
	double *x;
	int length; /* x[length] is the count; -1 for the empty state */
} Sums;

static Sums
read_sums(ArrayType *state)
{
	if (ARR_NDIM(state) > 1 || ARR_HASNULL(state) ||
		(ARR_NDIM(state) == 1 && ARR_DIMS(state)[0] < 2))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("this array is not a state of knn_centroid"));
	return (Sums){(double *) ARR_DATA_PTR(state),
				  ARR_NDIM(state) == 0 ? -1 : ARR_DIMS(state)[0] - 1};
}

/* The state to add vectors of this length to. Within an aggregate it is changed in place. */
static ArrayType *
state_for(FunctionCallInfo fcinfo, int length)
{
	ArrayType *state = AggCheckCallContext(fcinfo, NULL) ? PG_GETARG_ARRAYTYPE_P(0)
														 : PG_GETARG_ARRAYTYPE_P_COPY(0);
	double *zeros;

	if (read_sums(state).length < 0)
		return (ArrayType *) DatumGetPointer(kb_vector_new(length + 1, &zeros));
	kb_check_same_length(read_sums(state).length, length);
	return state;
}

static void
add_numbers(double *restrict sums, const double *restrict x, int count)
{
	for (int i = 0; i < count; i++)
		sums[i] += x[i];
}

PG_FUNCTION_INFO_V1(knn_centroid_add);
Datum
knn_centroid_add(PG_FUNCTION_ARGS)
{
	const KbVectorType *type = fcinfo->flinfo->fn_extra;
	const void *data;
	ArrayType *state;
	double *sums;
	int length;

	if (type == NULL)
		fcinfo->flinfo->fn_extra =
			(void *) (type = kb_vector_type(get_fn_expr_argtype(fcinfo->flinfo, 1)));
	if (type == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("the value is not a vector"));
	data = type->view(PG_GETARG_DATUM(1), &length);
	state = state_for(fcinfo, length);
	sums = read_sums(state).x;
	if (!type->bits)
		add_numbers(sums, data, length);
	for (int i = 0; type->bits && i < length; i++)
		sums[i] += ((const uint8 *) data)[i / 8] >> (7 - i % 8) & 1;
	sums[length]++;
	PG_RETURN_ARRAYTYPE_P(state);
}

PG_FUNCTION_INFO_V1(knn_centroid_combine);
Datum
knn_centroid_combine(PG_FUNCTION_ARGS)
{
	const Sums other = read_sums(PG_GETARG_ARRAYTYPE_P(1));
	ArrayType *state;

	if (other.length < 0)
		return PG_GETARG_DATUM(0);
	state = state_for(fcinfo, other.length);
	add_numbers(read_sums(state).x, other.x, other.length + 1);
	PG_RETURN_ARRAYTYPE_P(state);
}

PG_FUNCTION_INFO_V1(knn_centroid_mean);
Datum
knn_centroid_mean(PG_FUNCTION_ARGS)
{
	const Sums sums = read_sums(PG_GETARG_ARRAYTYPE_P(0));
	double *mean;
	Datum result;

	if (sums.length < 0)
		PG_RETURN_NULL();
	result = kb_vector_new(sums.length, &mean);
	for (int i = 0; i < sums.length; i++)
	{
		if (!isfinite(sums.x[i]))
			float_overflow_error();
		mean[i] = sums.x[i] / sums.x[sums.length];
	}
	return result;
}

/* A bit that exactly half of the rows have is 0. */
PG_FUNCTION_INFO_V1(knn_centroid_majority);
Datum
knn_centroid_majority(PG_FUNCTION_ARGS)
{
	const Sums sums = read_sums(PG_GETARG_ARRAYTYPE_P(0));
	BitVec *majority;

	if (sums.length < 0)
		PG_RETURN_NULL();
	majority = kb_bitvec_new(sums.length);
	for (int i = 0; i < sums.length; i++)
		majority->data[i / 8] |= (2 * sums.x[i] > sums.x[sums.length]) << (7 - i % 8);
	PG_RETURN_POINTER(majority);
}
