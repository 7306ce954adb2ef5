/* The pair search against a comparison of all pairs, on data that makes it cut and cut again. */
#include <string.h>

#include "check.h"
#include "core/search/multi_index.h"

typedef enum Shape
{
	UNIFORM,
	SPARSE,
	FEW_LIVE_BITS,
	SKEWED, /* half of the rows share most of their bits */
	SHAPES
} Shape;

/* A sum over pairs, so that a lost, doubled or false pair changes it. */
typedef struct Tally
{
	uint64_t count;
	uint64_t sum;
} Tally;

static KbPairSearch search;
static Tally wanted;

static void
count_pair(void *context, int i, int j, int distance)
{
	Tally *tally = context;

	tally->count++;
	tally->sum += kb_mix(kb_mix((uint64_t) i << 32 | (uint64_t) j) + (uint64_t) distance);
}

static uint32_t
draw_word(KbRandom *random, Shape shape, int row, int word)
{
	uint64_t x = kb_random_next(random), y = kb_random_next(random);

	if (shape == SPARSE)
		return (uint32_t) (x & x >> 32 & y);
	if (shape == FEW_LIVE_BITS)
		return (uint32_t) x | 0xff0ff000;
	return (uint32_t) x & (shape == SKEWED && row % 2 && word % 2 == 0 ? 0xf : ~0U);
}

/* Every fourth row is an earlier one with up to radius + 1 flips, and every 50th is row 0. */
static uint32_t *
draw_codes(Shape shape, int rows, int words, int radius)
{
	KbRandom random = kb_random((uint64_t) shape, (uint64_t) words * 1000 + (uint64_t) radius);
	uint32_t *codes = test_alloc(sizeof(uint32_t) * (size_t) (rows * words));

	for (int row = 0; row < rows; row++)
	{
		uint32_t *code = codes + row * words;
		int source = row % 50 == 49 ? 0 : (int) kb_random_below(&random, (uint32_t) row);
		bool copy = row % 50 == 49 || row % 4 == 2;

		for (int w = 0; w < words; w++)
			code[w] = copy ? codes[source * words + w] : draw_word(&random, shape, row, w);
		for (int flips = row % 4 == 2 ? row / 4 % (radius + 2) : 0; flips > 0; flips--)
		{
			uint32_t bit = kb_random_below(&random, 32 * (uint32_t) words);

			code[bit / 32] ^= 1U << bit % 32;
		}
	}
	return codes;
}

static void
compare_every_pair(void)
{
	wanted = (Tally){0};
	for (int j = search.right_start; j < search.rows; j++)
		for (int i = 0; i < j && i < search.left_end; i++)
		{
			const uint32_t *a = search.codes + i * search.words,
						   *b = search.codes + j * search.words;
			int distance = 0;

			for (int w = 0; w < search.words && distance <= search.radius; w++)
				distance += __builtin_popcount(a[w] ^ b[w]);
			if (distance <= search.radius)
				count_pair(&wanted, i, j, distance);
		}
}

static void
check_search(void)
{
	Tally found = {0};

	search.context = &found;
	kb_find_pairs(&test_host, &search);
	CHECK(found.count == wanted.count && found.sum == wanted.sum,
		  "%d rows, %d words, radius %d: %d pairs, not %d", search.rows, search.words,
		  search.radius, (int) found.count, (int) wanted.count);
}

static long interrupt_checks;

static void
count_check(void)
{
	interrupt_checks++;
}

/* Interrupts are checked once per 16 rows compared with a tile, so their count measures the work.
 */
static long
work_on(int rows, int words, int live_words)
{
	uint32_t *codes = test_alloc(sizeof(uint32_t) * rows * words);
	KbRandom random = kb_random(3, 0);
	Tally found = {0};

	for (int row = 0; row < rows; row++)
		codes[row * words + row % live_words] = (uint32_t) kb_random_next(&random);
	interrupt_checks = 0;
	kb_find_pairs(&(KbAllocator){test_alloc, free, count_check},
				  &(KbPairSearch){codes, words, rows, rows, 0, 3, count_pair, &found});
	free(codes);
	return interrupt_checks;
}

/* Rows that each use one word of their code cost about as much as rows that all use the same word.
 */
static void
test_disjoint_bits(void)
{
	const int words = 8;
	const long apart = work_on(60000, words, words), together = work_on(60000, words, 1);

	CHECK(apart < 4 * together, "%d words: %ld against %ld", words, apart, together);
}

int
main(void)
{
	static const struct
	{
		int rows, words, radius;
	} cases[] = {{1, 1, 0},    {17, 1, 40},  {1500, 1, 0}, {3000, 1, 2},  {4000, 2, 1},
				 {4000, 2, 4}, {2500, 3, 7}, {600, 2, 20}, {1200, 33, 9}, {40, 2048, 3000}};

	for (int c = 0; c < COUNT_OF(cases); c++)
		for (Shape shape = 0; shape < SHAPES; shape++)
		{
			const int rows = cases[c].rows;
			uint32_t *codes = draw_codes(shape, rows, cases[c].words, cases[c].radius);

			for (int across = 0; across < 2; across++)
			{
				search = (KbPairSearch){.codes = codes,
										.words = cases[c].words,
										.rows = rows,
										.left_end = across ? rows / 3 : rows,
										.right_start = across ? rows / 3 : 0,
										.radius = cases[c].radius,
										.report = count_pair};
				compare_every_pair();
				CHECK(wanted.count > 0 || rows == 1, "case %d finds nothing", c);
				with_each_kernel_table(check_search);
			}
			free(codes);
		}
	kb_kernels = kb_kernels_best();
	test_disjoint_bits();
	return 0;
}
