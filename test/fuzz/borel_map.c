/*
 * A libFuzzer target for borel_map's input, past the checksum: whatever is accepted must be safe
 * to use. test/fuzz/run builds and runs it.
 */
#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "../unit/check.h"
#include "core/borel/map.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length);

static void
use(const KbMap *map)
{
	static const double values[] = {0, 1, -DBL_MAX, DBL_TRUE_MIN, DBL_MAX};
	double *x = test_alloc(map->dims * sizeof(double)),
		   *out = test_alloc(map->dims * sizeof(double));
	KbKeyRange *ranges = test_alloc(map->count * sizeof(KbKeyRange));

	for (int trial = 0; trial < 4; trial++)
	{
		for (int i = 0; i < map->dims; i++)
			x[i] = trial == 0 ? map->data[i] : values[(i + 1) * trial % COUNT_OF(values)];

		uint64_t key = kb_map_key(map, x, &test_host);

		assert(key >> KB_KEY_BITS == 0);
		kb_map_transform(map, x, out, &test_host);
		for (int i = 0; i < map->dims; i++)
			assert(isfinite(out[i]));
		if (map->kind == KB_MAP_CELLS)
		{
			kb_map_near(map, (KbMapSpace) (trial % 2), x, 1, ranges, &test_host);
			assert(ranges[0].first <= key && key <= ranges[0].last);
			assert(kb_map_near(map, KB_SPACE_PLAIN, x, map->count, ranges, &test_host) == 1);
		}
	}
	free(x);
	free(out);
	free(ranges);
}

/* The input, repeated or cut to `bytes`; with `header`, that goes first. */
static void
offer(const KbMap *header, const uint8_t *input, size_t length, size_t bytes)
{
	uint8_t *value = test_alloc(bytes);

	for (size_t i = 0; i < bytes; i++)
		value[i] = input[i % length];
	if (header != NULL)
		memcpy(value, header, offsetof(KbMap, plain_unit));
	if (kb_map_fault((const KbMap *) value, bytes) == NULL)
		use((const KbMap *) value);
	free(value);
}

int
LLVMFuzzerTestOneInput(const uint8_t *input, size_t length)
{
	offer(NULL, input, length, length);

	/* Chance seldom gives a header that fits the length, so also make one from three bytes. */
	if (length > 3)
	{
		KbMap header = {.format = KB_MAP_FORMAT,
						.kind = 1 + (input[0] & 1),
						.mixed = input[0] >> 1 & 1,
						.dims = input[1] % 64,
						.count = input[2],
						.visits = {1, 1}};

		kb_kernels = input[0] & 4 ? kb_kernels_best() : kb_kernels_for(KB_ISA_PLAIN);
		offer(&header, input + 3, length - 3, kb_map_bytes(&header));
	}
	return 0;
}
