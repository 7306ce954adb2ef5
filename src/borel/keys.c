/* From a vector to its key, and back. A vector with a NULL coordinate has a NULL key. */
#include "postgres.h"

#include "utils/float.h"

#include "borel/arguments.h"
#include "core/borel/code.h"
#include "types/bitvec.h"
#include "types/allocator.h"

PG_FUNCTION_INFO_V1(borel_reduce_squeezed);
Datum
borel_reduce_squeezed(PG_FUNCTION_ARGS)
{
	static const KbUnitScale squeeze = {.kind = KB_UNIT_SQUEEZE};
	KbVector v;

	if (!borel_row_vector(PG_GETARG_DATUM(0), 0, NULL, &v))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_key_value(kb_key(&squeeze, v.x, v.dims)));
}

PG_FUNCTION_INFO_V1(borel_reduce_bounded);
Datum
borel_reduce_bounded(PG_FUNCTION_ARGS)
{
	const BorelBounds *bounds = borel_bounds(fcinfo, 1);
	KbVector v;

	if (!borel_row_vector(PG_GETARG_DATUM(0), bounds->dims, "lo and hi", &v))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_key_value(kb_key(&bounds->scale, v.x, v.dims)));
}

PG_FUNCTION_INFO_V1(borel_reduce_bits);
Datum
borel_reduce_bits(PG_FUNCTION_ARGS)
{
	KbBits v = kb_bits(PG_GETARG_DATUM(0));

	PG_RETURN_FLOAT8(kb_key_value(kb_key_of_bits(v.data, v.bits)));
}

PG_FUNCTION_INFO_V1(borel_reduce_mapped);
Datum
borel_reduce_mapped(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 1);
	KbVector v;

	if (!borel_row_vector(PG_GETARG_DATUM(0), map->dims, "the map's vectors", &v))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_key_value(kb_map_key(map, v.x, &kb_palloc)));
}

PG_FUNCTION_INFO_V1(borel_transform);
Datum
borel_transform(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 1);
	KbVector v;
	double *x;

	if (!borel_row_vector(PG_GETARG_DATUM(0), map->dims, "the map's vectors", &v))
		PG_RETURN_NULL();

	Datum result = kb_vector_new(v.dims, &x);

	kb_map_transform(map, v.x, x, &kb_palloc);
	return result;
}

PG_FUNCTION_INFO_V1(borel_reduce_groups);
Datum
borel_reduce_groups(PG_FUNCTION_ARGS)
{
	int size = borel_int_within(fcinfo, 1, "group_size", 1, PG_INT32_MAX);
	int base = borel_int_within(fcinfo, 4, "base", 2, KB_KEY_MAX_BASE);
	const BorelBounds *bounds = borel_bounds(fcinfo, 2);
	KbVector v;
	double *keys;

	if (!borel_row_vector(PG_GETARG_DATUM(0), bounds->dims, "lo and hi", &v))
		PG_RETURN_NULL();

	Datum result = kb_vector_new((v.dims - 1) / size + 1, &keys);

	kb_key_groups(&bounds->scale, v.x, v.dims, size, base, keys);
	return result;
}

PG_FUNCTION_INFO_V1(borel_expand);
Datum
borel_expand(PG_FUNCTION_ARGS)
{
	double key = PG_GETARG_FLOAT8(0), *x;

	if (!(key >= 0 && key < 1))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a key must be at least 0 and below 1, not %s", float8out_internal(key)));

	const BorelBounds *bounds = borel_bounds(fcinfo, 1);
	Datum result = kb_vector_new(bounds->dims, &x);

	kb_key_centre(&bounds->scale, (uint64) (key / kb_key_value(1)), bounds->dims, x);
	return result;
}

PG_FUNCTION_INFO_V1(borel_encode);
Datum
borel_encode(PG_FUNCTION_ARGS)
{
	KbVector v;

	if (!borel_row_vector(PG_GETARG_DATUM(0), 0, NULL, &v))
		PG_RETURN_NULL();

	const Size bytes = VARHDRSZ + v.dims * sizeof(double);
	bytea *code = palloc(bytes);

	SET_VARSIZE(code, bytes);
	kb_code_encode(v.x, v.dims, (uint8 *) VARDATA(code));
	PG_RETURN_BYTEA_P(code);
}

PG_FUNCTION_INFO_V1(borel_decode);
Datum
borel_decode(PG_FUNCTION_ARGS)
{
	bytea *code = PG_GETARG_BYTEA_PP(0);
	const int bytes = (int) VARSIZE_ANY_EXHDR(code), dims = bytes / 8;
	double *x;

	if (bytes % 8 != 0 || dims < 1 || dims > KB_MAX_DIMS)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a Borel code cannot be %d bytes long", bytes),
				errdetail("A code has 8 bytes for each of 1 to %d coordinates.", KB_MAX_DIMS));

	Datum result = kb_vector_new(dims, &x);

	if (!kb_code_decode((const uint8 *) VARDATA_ANY(code), dims, x))
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("no vector has this Borel code"),
				errdetail("A coordinate would be NaN, infinity or negative zero."));
	return result;
}
