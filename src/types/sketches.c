/* Maps into the Hamming cube. Users store the results, so their bits may never change. */
#include "postgres.h"

#include "core/hyperplanes.h"
#include "core/parity.h"
#include "types/bitvec.h"
#include "types/host.h"
#include "types/vector.h"

/* A seeded map, kept in fn_extra for as long as the arguments that define it stay the same. */
typedef struct CachedMap
{
	int shape; /* the dimensions of hyperplanes, or the range of a parity matrix */
	int bits;
	int64 seed;
	void *map;
} CachedMap;

typedef void *(*MapMaker)(int shape, int bits, uint64 seed);

static void *
cached_map(FmgrInfo *function, MapMaker make, int shape, int bits, int64 seed)
{
	CachedMap *cache = function->fn_extra;
	MemoryContext caller;
	void *map;

	if (cache == NULL)
		cache = function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, sizeof(CachedMap));
	if (cache->shape == shape && cache->bits == bits && cache->seed == seed)
		return cache->map;

	caller = MemoryContextSwitchTo(function->fn_mcxt);
	map = make(shape, bits, (uint64) seed);
	MemoryContextSwitchTo(caller);
	if (cache->map != NULL)
		pfree(cache->map);
	*cache = (CachedMap){shape, bits, seed, map};
	return map;
}

static void *
make_hyperplanes(int dims, int bits, uint64 seed)
{
	return kb_hyperplanes_create(&kb_server, dims, bits, seed);
}

static void *
make_parity(int range, int bits, uint64 seed)
{
	return kb_parity_create(&kb_server, range, bits, seed);
}

PG_FUNCTION_INFO_V1(bitvec_quantize);
Datum
bitvec_quantize(PG_FUNCTION_ARGS)
{
	KbVector v = kb_vector(PG_GETARG_DATUM(0));
	BitVec *result = kb_bitvec_new(v.dims);

	for (int i = 0; i < v.dims; i++)
		result->data[i / 8] |= (uint8) ((v.x[i] > 0) << (7 - i % 8));
	PG_RETURN_POINTER(result);
}

PG_FUNCTION_INFO_V1(bitvec_project);
Datum
bitvec_project(PG_FUNCTION_ARGS)
{
	KbVector v = kb_vector(PG_GETARG_DATUM(0));
	int bits = PG_GETARG_INT32(1);
	BitVec *result = kb_bitvec_new(bits);

	kb_hyperplanes_sides(
		cached_map(fcinfo->flinfo, make_hyperplanes, v.dims, bits, PG_GETARG_INT64(2)), v.x,
		result->data);
	PG_RETURN_POINTER(result);
}

PG_FUNCTION_INFO_V1(bitvec_sketch);
Datum
bitvec_sketch(PG_FUNCTION_ARGS)
{
	KbBits v = kb_bits(PG_GETARG_DATUM(0));
	int range = PG_GETARG_INT32(1);
	int bits = PG_GETARG_INT32(2);
	BitVec *result = kb_bitvec_new(bits);

	if (range < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the range of a sketch must be at least 1, not %d", range));
	kb_parity_sketch(cached_map(fcinfo->flinfo, make_parity, range, bits, PG_GETARG_INT64(3)),
					 v.data, v.bytes, result->data);
	PG_RETURN_POINTER(result);
}
