/* Type descriptors: the one place that knows which SQL types are vectors, and how to read them. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varbit.h"

#include "types/bitvec.h"
#include "types/vector.h"
#include "types/vector_type.h"

/* The stored form of pgvector's vector and halfvec. */
typedef struct PgVector
{
	int32 vl_len_;
	int16 dims;
	int16 unused;
	char elements[FLEXIBLE_ARRAY_MEMBER];
} PgVector;

static const void *
view_array(Datum value, int *length)
{
	const KbVector vector = kb_vector(value);

	*length = vector.dims;
	return vector.x;
}

static const void *
view_bitvec(Datum value, int *length)
{
	const KbBits bits = kb_bits(value);

	*length = bits.bits;
	return bits.data;
}

static const void *
view_varbit(Datum value, int *length)
{
	VarBit *bits = DatumGetVarBitP(value);

	kb_check_bit_length(VARBITLEN(bits));
	*length = VARBITLEN(bits);
	return VARBITS(bits);
}

static bool
is_valid_varbit(Datum value)
{
	const int length = VARBITLEN(DatumGetVarBitP(value));

	return length >= 1 && length <= BITVEC_MAX_BITS;
}

/* pgvector's input functions refuse NaN, infinity and lengths outside 1 to 16,000. */
static const void *
view_pgvector(Datum value, int *length)
{
	const PgVector *vector = (const PgVector *) PG_DETOAST_DATUM(value);
	const float *x = (const float *) vector->elements;
	const int dims = *length = vector->dims;
	double *wide = palloc(sizeof(double) * dims);

	for (int i = 0; i < dims; i++)
		wide[i] = x[i];
	return wide;
}

/* IEEE binary16: shifted into a float's fields, its exponent is too small by 112. */
static const void *
view_halfvec(Datum value, int *length)
{
	const PgVector *vector = (const PgVector *) PG_DETOAST_DATUM(value);
	const uint16 *x = (const uint16 *) vector->elements;
	const int dims = *length = vector->dims;
	double *wide = palloc(sizeof(double) * dims);

	for (int i = 0; i < dims; i++)
	{
		const uint32 bits = (uint32) (x[i] & 0x8000) << 16 | (uint32) (x[i] & 0x7fff) << 13;
		float narrow;

		memcpy(&narrow, &bits, sizeof narrow);
		wide[i] = (double) narrow * 0x1p112;
	}
	return wide;
}

static PgVector *
new_pgvector(int dims, size_t element_bytes)
{
	const size_t bytes = offsetof(PgVector, elements) + dims * element_bytes;
	PgVector *vector = palloc(bytes);

	*vector = (PgVector){.dims = (int16) dims};
	SET_VARSIZE(vector, bytes);
	return vector;
}

static Datum
make_pgvector(const double *x, int length)
{
	PgVector *vector = new_pgvector(length, sizeof(float));

	for (int i = 0; i < length; i++)
		((float *) vector->elements)[i] = (float) x[i];
	return PointerGetDatum(vector);
}

static Datum
make_halfvec(const double *x, int length)
{
	PgVector *vector = new_pgvector(length, sizeof(uint16));

	for (int i = 0; i < length; i++)
	{
		const float narrow = (float) (x[i] * 0x1p-112);
		uint32 bits;

		memcpy(&bits, &narrow, sizeof bits);
		((uint16 *) vector->elements)[i] = (uint16) ((bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff));
	}
	return PointerGetDatum(vector);
}

const KbVectorType kb_array_type = {false, view_array, kb_is_valid_array},
				   kb_bitvec_type = {true, view_bitvec},
				   kb_varbit_type = {true, view_varbit, is_valid_varbit},
				   kb_pgvector_type = {false, view_pgvector, NULL, make_pgvector},
				   kb_halfvec_type = {false, view_halfvec, NULL, make_halfvec};

const char *
kb_c_symbol(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	const char *symbol = NULL;
	bool null;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
		symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &null));
	ReleaseSysCache(tuple);
	return symbol;
}

/* An extension's type is known by its input function. */
static const KbVectorType *
extension_type(Oid type)
{
	Oid input, parameter;
	const char *symbol;

	getTypeInputInfo(type, &input, &parameter);
	symbol = kb_c_symbol(input);
	return symbol == NULL                      ? NULL
		   : strcmp(symbol, "bitvec_in") == 0  ? &kb_bitvec_type
		   : strcmp(symbol, "vector_in") == 0  ? &kb_pgvector_type
		   : strcmp(symbol, "halfvec_in") == 0 ? &kb_halfvec_type
											   : NULL;
}

const KbVectorType *
kb_vector_type(Oid type)
{
	switch (type = getBaseType(type))
	{
		case FLOAT8ARRAYOID:
		case FLOAT4ARRAYOID:
		case INT2ARRAYOID:
		case INT4ARRAYOID:
		case INT8ARRAYOID:
		case NUMERICARRAYOID:
			return &kb_array_type;
		case BITOID:
		case VARBITOID:
			return &kb_varbit_type;
		default:
			/* An array of a domain over a number, or an extension's type. */
			if (type_is_array(type) && get_typtype(get_element_type(type)) == TYPTYPE_DOMAIN)
				return kb_vector_type(get_array_type(getBaseType(get_element_type(type))));
			return extension_type(type);
	}
}

static Datum
widen(const KbVectorType *type, Datum value)
{
	int dims;
	const double *x = type->view(value, &dims);
	double *copy;
	const Datum array = kb_vector_new(dims, &copy);

	memcpy(copy, x, sizeof(double) * dims);
	return array;
}

PG_FUNCTION_INFO_V1(knn_vector_to_float8);

Datum
knn_vector_to_float8(PG_FUNCTION_ARGS)
{
	return widen(&kb_pgvector_type, PG_GETARG_DATUM(0));
}

PG_FUNCTION_INFO_V1(knn_halfvec_to_float8);

Datum
knn_halfvec_to_float8(PG_FUNCTION_ARGS)
{
	return widen(&kb_halfvec_type, PG_GETARG_DATUM(0));
}

bool
kb_is_widening_cast(Oid function)
{
	const char *symbol = kb_c_symbol(function);

	return symbol != NULL && (strcmp(symbol, "knn_vector_to_float8") == 0 ||
							  strcmp(symbol, "knn_halfvec_to_float8") == 0);
}
