/* Fitted maps: the same bits everywhere, at any magnitude and in any row order. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/borel/fit.h"

/* Fitting leaves its memory to the allocator, so this one keeps a list. */
static void **blocks;

static void *
list_alloc(size_t bytes)
{
	void **block = test_alloc(bytes + 2 * sizeof(void *));

	*block = blocks;
	blocks = block;
	return block + 2;
}

static void
list_release(void *memory)
{
}

static void
free_all(void)
{
	while (blocks != NULL)
	{
		void **block = blocks;

		blocks = *block;
		free(block);
	}
}

static const KbAllocator allocator = {list_alloc, list_release, test_poll};

typedef struct Data
{
	int rows;
	int dims;
	double origin;
	double size;
} Data;

#define MAX_DIMS 260

/* Three blobs, in the first two coordinates; the fourth is constant. Returns the blob. */
static int
make_row(Data data, int row, double *x)
{
	KbRandom random = kb_random(row, 5);

	for (int i = 0; i < data.dims; i++)
		x[i] = data.origin +
			   data.size * (i == 3 ? 0 : 0.1 * random_signed(&random) + 0.8 * (row % 3 == i + 1));
	return row % 3;
}

static KbSample
take_sample(Data data, bool labelled, bool scrambled)
{
	KbRowSet *set = kb_fit_rowset(data.dims, &allocator);
	double x[MAX_DIMS];

	/* Scrambled rows come backwards, twice, and under other labels. */
	for (int n = 0; n < data.rows * (1 + scrambled); n++)
	{
		int blob = make_row(data, scrambled ? data.rows - 1 - n % data.rows : n, x);

		kb_rowset_add(set, x, labelled ? (scrambled ? 9 - blob : blob) : 0, 0);
	}
	return kb_rowset_sample(set);
}

static KbMap *
fit(Data data, int form, bool scrambled)
{
	KbSample sample = take_sample(data, form == 2, scrambled);
	KbMap *map = form == 0 ? kb_fit_quantiles(&sample, &allocator)
						   : kb_fit_cells(&sample, form == 2, &allocator);
	const char *fault = kb_map_fault(map, kb_map_bytes(map));

	CHECK(fault == NULL, "%s", fault);
	return map;
}

static void
test_pinned(void)
{
	static const Data sets[] = {{300, 2, 0, 1}, {200, 37, 5, 3}, {12, MAX_DIMS, 0, 1}};
	uint64_t maps = 0, keys = 0;
	double x[MAX_DIMS];

	for (int n = 0; n < 3 * COUNT_OF(sets); n++)
	{
		const KbMap *map = fit(sets[n / 3], n % 3, false);

		maps = fold_bytes(maps, (const uint8_t *) map, kb_map_bytes(map));
		for (int row = 0; row < 400; row++)
		{
			make_row(sets[n / 3], row, x);
			keys = kb_mix(keys + kb_map_key(map, x, &allocator));
		}
		free_all();
	}
	/* A better fit may change these. sql/borel_map.sql pins the keys of a stored map. */
	CHECK(maps == 0x8b4c2c295e591da0U && keys == 0xb099a1804c77f7baU, "%#llx, %#llx",
		  (unsigned long long) maps, (unsigned long long) keys);
}

/* A new row lies in its own ranges, and the nearest key to its own is of its blob. */
static void
check_neighbours(Data data, const KbMap *map)
{
	uint64_t keys[150];
	double x[MAX_DIMS];

	for (int row = 0; row < data.rows; row++)
	{
		make_row(data, row, x);
		keys[row] = kb_map_key(map, x, &allocator);
	}
	for (int row = 1000; row < 1060; row++)
	{
		int blob = make_row(data, row, x), nearest = 0;
		uint64_t key = kb_map_key(map, x, &allocator);
		KbKeyRange own;

		for (int other = 0; other < data.rows; other++)
			if (llabs((long long) (keys[other] - key)) < llabs((long long) (keys[nearest] - key)))
				nearest = other;
		CHECK(nearest % 3 == blob, "row %d at size %g", row, data.size);
		CHECK(kb_map_near(map, (KbMapSpace) (row % 2), x, 1, &own, &allocator) == 1, "row %d", row);
		CHECK(own.first <= key && key <= own.last, "row %d", row);
	}
}

static void
test_magnitudes_and_order(void)
{
	static const Data sets[] = {{150, 4, 0, 1},
								{150, 4, 0, 1e-300},
								{150, 4, 0, DBL_MAX},
								{150, 4, 1e8, 1e-5},
								{150, 4, -1e300, 1e299}};

	for (int n = 0; n < 3 * COUNT_OF(sets); n++)
	{
		const KbMap *map = fit(sets[n / 3], n % 3, false), *again = fit(sets[n / 3], n % 3, true);

		CHECK(kb_map_bytes(map) == kb_map_bytes(again) &&
				  memcmp(map, again, kb_map_bytes(map)) == 0,
			  "case %d", n);
		if (map->kind == KB_MAP_CELLS)
			check_neighbours(sets[n / 3], map);
		CHECK(kb_map_key(map, (double[]){DBL_MAX, -DBL_MAX, 0, DBL_MAX}, &allocator) >> 52 == 0,
			  "%d", n);
		free_all();
	}
}

/* More rows than a sample holds; and hardly any. */
static void
test_sizes(void)
{
	const Data many = {80000, 1, 0, 1};
	KbSample a = take_sample(many, false, false), b = take_sample(many, false, true);

	CHECK(a.count == 32768 && b.count == a.count, "%d and %d rows", a.count, b.count);
	for (int row = 0; row < a.count; row++)
		CHECK(a.rows[row].x[0] == b.rows[row].x[0], "row %d", row);
	for (int n = 0; n < 24; n++)
		fit((Data){1 + n / 6, 4, 1, n % 2}, n % 3, false);
	free_all();
}

int
main(void)
{
	with_each_kernel_table(test_pinned);
	test_magnitudes_and_order();
	test_sizes();
	return 0;
}
