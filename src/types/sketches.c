/* Maps into the Hamming cube. Users store the results, so their bits may never change. */
#include "postgres.h"

#include "utils/memutils.h"

#include "core/quantize/simhash.h"
#include "core/quantize/parity_table.h"
#include "types/bitvec.h"
#include "types/allocator.h"
#include "types/vector.h"

/* What defines a seeded map. It has no padding, so memcmp compares it. */
typedef struct MapKey
{
	int64 seed;
	int64 range;
	int length; /* of the input */
	int bits;
} MapKey;

/* Kept in fn_extra, for as long as the key stays the same. */
typedef struct CachedMap
{
	MemoryContext context;
	MapKey key;
	void *map;
} CachedMap;

static void *
cached_map(FmgrInfo *function, void *(*make)(MapKey key), MapKey key)
{
	CachedMap *cache = function->fn_extra;
	MemoryContext caller;

	if (cache == NULL)
	{
		cache = MemoryContextAllocZero(function->fn_mcxt, sizeof(CachedMap));
		cache->context =
			AllocSetContextCreate(function->fn_mcxt, "sketch map", ALLOCSET_DEFAULT_SIZES);
		function->fn_extra = cache;
	}
	if (cache->map != NULL && memcmp(&cache->key, &key, sizeof key) == 0)
		return cache->map;

	cache->key = key;
	cache->map = NULL;
	MemoryContextReset(cache->context);
	caller = MemoryContextSwitchTo(cache->context);
	cache->map = make(key);
	MemoryContextSwitchTo(caller);
	return cache->map;
}

static void *
make_simhash(MapKey key)
{
	return kb_simhash_create(&kb_palloc, key.length, key.bits, (uint64) key.seed);
}

static void *
make_parity(MapKey key)
{
	return kb_parity_table_create(
		&kb_palloc, kb_parity_create(&kb_palloc, (int) key.range, key.bits, (uint64) key.seed),
		key.length);
}

PG_FUNCTION_INFO_V1(bitvec_quantize);
Datum
bitvec_quantize(PG_FUNCTION_ARGS)
{
	KbVector v = kb_vector(PG_GETARG_DATUM(0));
	BitVec *result = kb_bitvec_new(v.dims);

	for (int first = 0; first < v.dims; first += 8)
	{
		unsigned byte = 0;

		for (int i = first; i < first + 8; i++)
			byte = byte << 1 | (i < v.dims && v.x[i] > 0);
		result->data[first / 8] = (uint8) byte;
	}
	PG_RETURN_POINTER(result);
}

PG_FUNCTION_INFO_V1(bitvec_project);
Datum
bitvec_project(PG_FUNCTION_ARGS)
{
	KbVector v = kb_vector(PG_GETARG_DATUM(0));
	MapKey key = {.seed = PG_GETARG_INT64(2), .length = v.dims, .bits = PG_GETARG_INT32(1)};
	BitVec *result = kb_bitvec_new(key.bits);

	kb_simhash(cached_map(fcinfo->flinfo, make_simhash, key), v.x, result->data);
	PG_RETURN_POINTER(result);
}

PG_FUNCTION_INFO_V1(bitvec_sketch);
Datum
bitvec_sketch(PG_FUNCTION_ARGS)
{
	KbBits v = kb_bits(PG_GETARG_DATUM(0));
	MapKey key = {.seed = PG_GETARG_INT64(3),
				  .range = PG_GETARG_INT32(1),
				  .length = v.bytes,
				  .bits = PG_GETARG_INT32(2)};
	BitVec *result = kb_bitvec_new(key.bits);

	if (key.range < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the range of a sketch must be at least 1, not %d", (int) key.range));
	kb_parity_table_sketch(cached_map(fcinfo->flinfo, make_parity, key), v.data, result->data);
	PG_RETURN_POINTER(result);
}
