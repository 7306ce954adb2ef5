/* Searches among the keys of substring tables find each row within the radius once. */
#include <string.h>

#include "check.h"
#include "core/math/random.h"
#include "core/search/substrings.h"

#define ROWS 1500
#define RANGE_KEYS 40

static const KbSubstrings *substrings;
static uint8_t *codes, *keys;
static int bytes, radius;

static int
compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, substrings->key_bytes);
}

static uint8_t *
code_of(int row)
{
	return codes + (size_t) row * bytes;
}

/* Most rows are an earlier one with a few bits flipped, so there are rows on both sides of a
 * radius. */
static void
draw_codes(KbRandom *random, int bits)
{
	for (int row = 1; row < ROWS; row++)
	{
		const int flips = row % 50 == 0 ? bits : (int) kb_random_below(random, radius + 3);

		memcpy(code_of(row), code_of((int) kb_random_below(random, row)), bytes);
		for (int i = 0; i < flips; i++)
		{
			const uint32_t bit = kb_random_below(random, bits);

			code_of(row)[bit / 8] ^= 0x80 >> bit % 8;
		}
	}
}

/* Searches a table as a tree of two levels would, and counts how often it finds each row. */
static void
search_table(const KbSubstringQuery *query, const uint8_t *code, int *times)
{
	const int size = substrings->key_bytes, total = ROWS * substrings->tables;
	const int ranges = (total + RANGE_KEYS - 1) / RANGE_KEYS;
	const uint8_t *end = keys + (size_t) total * size;
	KbHit *found = test_alloc(sizeof(KbHit) * ranges), hits[RANGE_KEYS];

	for (int r = kb_matching_ranges(query, (KbKeys){keys, RANGE_KEYS * size, ranges, ranges, end},
									found);
		 r-- > 0;)
	{
		const int first = (int) found[r].row * RANGE_KEYS;
		const int count = total - first < RANGE_KEYS ? total - first : RANGE_KEYS;
		const uint8_t *from = keys + (size_t) first * size;
		const KbKeys leaf = {from, size, count, r % 2 ? count : count * 3 / 4,
							 from + (size_t) count * size};

		for (int h = kb_matching_keys(query, leaf, hits); h-- > 0;)
		{
			const int row = (int) kb_key_row(substrings, from + (size_t) hits[h].row * size);
			const float distance = (float) kb_kernels->hamming(code, code_of(row), bytes);

			times[row]++;
			CHECK(substrings->folded ? hits[h].score <= distance : hits[h].score == distance,
				  "%d bits: a score of %g at distance %g", substrings->bits, hits[h].score,
				  distance);
		}
	}
	free(found);
}

static void
check_searches(void)
{
	for (int centre = 0; centre < ROWS; centre += 61)
	{
		const int within = centre % 2 ? radius : centre / 2 % (radius + 1);
		const KbRing ring = kb_ring(substrings, code_of(centre));
		KbSubstringQuery query;
		int times[ROWS] = {0};

		for (int table = 0; table < kb_tables_read(substrings, within); table++)
		{
			kb_substring_query(&query, substrings, &ring, within, table);
			search_table(&query, code_of(centre), times);
		}
		for (int row = 0; row < ROWS; row++)
		{
			const bool inside =
				(int) kb_kernels->hamming(code_of(centre), code_of(row), bytes) <= within;

			CHECK(times[row] == inside || (substrings->folded && times[row] == 1),
				  "%d bits, radius %d of %d: row %d is found %d times", substrings->bits, within,
				  radius, row, times[row]);
		}
	}
}

int
main(void)
{
	static const int cases[][2] = {{1, 0},    {7, 9},    {33, 1},   {64, 0},    {64, 2},
								   {64, 3},   {64, 8},   {72, 3},   {100, 63},  {256, 6},
								   {256, 15}, {256, 31}, {512, 14}, {1000, 14}, {4099, 3}};
	KbRandom random = kb_random(1, 0);

	for (int c = 0; c < COUNT_OF(cases); c++)
	{
		uint8_t *key;

		radius = cases[c][1];
		bytes = (cases[c][0] + 7) / 8;
		substrings = kb_substrings_create(&test_host, cases[c][0], radius, c);
		CHECK(substrings->folded == (cases[c][0] > 512), "%d bits are folded", cases[c][0]);
		codes = test_alloc((size_t) ROWS * bytes);
		draw_codes(&random, cases[c][0]);
		key = keys = test_alloc((size_t) (ROWS * substrings->tables + 1) * substrings->key_bytes);
		for (int row = 0; row < ROWS; row++)
		{
			const KbRing ring = kb_ring(substrings, code_of(row));

			for (int table = 0; table < substrings->tables; table++, key += substrings->key_bytes)
				kb_substring_key(substrings, &ring, table, row, key);
		}
		memset(key, 0xFF, substrings->key_bytes);
		qsort(keys, (size_t) ROWS * substrings->tables, substrings->key_bytes, compare_keys);
		with_each_kernel_table(check_searches);
		free(keys);
		free(codes);
		free((void *) substrings);
	}
	return 0;
}
