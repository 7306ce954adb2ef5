/* Arrays of numbers read as vectors of doubles. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "core/simd/kernels.h"
#include "types/detoast.h"
#include "types/vector.h"

#define WIDEN(type)                                                                                \
	for (int i = 0; i < dims; i++)                                                                 \
	x[i] = (double) ((const type *) data)[i]

/* Converts the elements of an array with no NULLs as a cast to float8[] would. */
static const double *
widen_elements(ArrayType *array, int dims)
{
	const Oid type = ARR_ELEMTYPE(array) < FirstNormalObjectId ? ARR_ELEMTYPE(array)
															   : getBaseType(ARR_ELEMTYPE(array));
	const char *data = ARR_DATA_PTR(array);
	double *x = palloc(sizeof(double) * dims);

	if (type == FLOAT4OID)
		WIDEN(float4);
	else if (type == FLOAT8OID)
		WIDEN(float8);
	else if (type == INT2OID)
		WIDEN(int16);
	else if (type == INT4OID)
		WIDEN(int32);
	else if (type == INT8OID)
		WIDEN(int64);
	else
	{
		Assert(type == NUMERICOID);
		for (int i = 0; i < dims; i++, data += INTALIGN(VARSIZE_ANY(data)))
			x[i] = DatumGetFloat8(DirectFunctionCall1(numeric_float8, PointerGetDatum(data)));
	}
	return x;
}

static KbVector
array_vector(ArrayType *array)
{
	if (ARR_NDIM(array) > 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("a vector cannot be a nested array"),
				errdetail("The array has %d levels.", ARR_NDIM(array)));
	if (ARR_NDIM(array) == 0 || ARR_DIMS(array)[0] == 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("a vector cannot be empty"));
	if (ARR_DIMS(array)[0] > KB_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a vector cannot have more than %d dimensions", KB_MAX_DIMS),
				errdetail("The array has %d elements.", ARR_DIMS(array)[0]));
	if (ARR_HASNULL(array) && array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a vector cannot contain NULL"));
	if (ARR_ELEMTYPE(array) != FLOAT8OID)
		return (KbVector){widen_elements(array, ARR_DIMS(array)[0]), ARR_DIMS(array)[0]};
	return (KbVector){(const double *) ARR_DATA_PTR(array), ARR_DIMS(array)[0]};
}

/* x - x is 0 for a finite x, and NaN for any other. */
static bool
is_finite(KbVector vector)
{
	return kb_kernels->absolute_gaps(vector.x, vector.x, vector.dims) == 0;
}

void
kb_check_finite(KbVector vector)
{
	if (is_finite(vector))
		return;
	for (int i = 0; i < vector.dims; i++)
		if (!isfinite(vector.x[i]))
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("a vector cannot contain %s", isnan(vector.x[i]) ? "NaN" : "infinity"),
					errdetail("It is element %d of %d.", i + 1, vector.dims));
}

KbVector
kb_vector(Datum value)
{
	KbVector vector = array_vector(DatumGetArrayTypeP(value));

	kb_check_finite(vector);
	return vector;
}

bool
kb_is_valid_array(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);

	return ARR_NDIM(array) == 1 && ARR_DIMS(array)[0] >= 1 && ARR_DIMS(array)[0] <= KB_MAX_DIMS &&
		   !array_contains_nulls(array) && is_finite(array_vector(array));
}

KbVector
kb_vector_argument(FunctionCallInfo fcinfo, int argument, KbShortArray *buffer)
{
	struct varlena *value = PG_GETARG_RAW_VARLENA_P(argument);

	StaticAssertStmt(sizeof *buffer >= VARATT_SHORT_MAX + VARHDRSZ, "a short array must fit");

	if (VARATT_IS_EXTERNAL_EXPANDED(value))
	{
		/* A PL/pgSQL variable: its Datums are the doubles, so it need not be flattened. */
		ExpandedArrayHeader *array = (ExpandedArrayHeader *) DatumGetEOHP(PointerGetDatum(value));

		if (array->fvalue != NULL)
			return array_vector(array->fvalue);
		if (array->element_type == FLOAT8OID && array->typbyval && array->ndims == 1 &&
			array->dnulls == NULL && array->nelems > 0 && array->nelems <= KB_MAX_DIMS)
			return (KbVector){(const double *) array->dvalues, array->nelems};
	}
	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		value = kb_detoast_argument(fcinfo, argument);
	else if (VARATT_IS_SHORT(value))
	{
		memcpy((char *) buffer + VARHDRSZ, VARDATA_SHORT(value), VARSIZE_ANY_EXHDR(value));
		value = (struct varlena *) buffer;
	}
	return array_vector((ArrayType *) value);
}

void
kb_check_same_length(int a, int b)
{
	if (a != b)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("vectors have different lengths: %d and %d", a, b));
}

Datum
kb_vector_new(int dims, double **x)
{
	const Size bytes = ARR_OVERHEAD_NONULLS(1) + dims * sizeof(double);
	ArrayType *array = palloc0(bytes);

	SET_VARSIZE(array, bytes);
	ARR_NDIM(array) = 1;
	ARR_ELEMTYPE(array) = FLOAT8OID;
	ARR_DIMS(array)[0] = dims;
	ARR_LBOUND(array)[0] = 1;
	*x = (double *) ARR_DATA_PTR(array);
	return PointerGetDatum(array);
}
