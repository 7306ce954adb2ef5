/*
 * Every kernel of every table that this CPU runs, against a scalar loop, and against the plain
 * table wherever the bits must be the same.
 */
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/simd/blocks.h"

#define PLAIN kb_kernels_for(KB_ISA_PLAIN)
#define CHECK_NEAR(got, want, error, n)                                                            \
	CHECK(fabsl((long double) (got) - (want)) <= (error), "size %d: %.17g, not %.17g", n,          \
		  (double) (got), (double) (want))

static KbRandom rng;
static void *blocks_held[16];
static int held;

/* Starts off a register boundary, and ends where the sanitizer will see a read past it. */
static void *
array(int count, size_t size)
{
	size_t offset = size * (1 + kb_random_below(&rng, 7));

	blocks_held[held] = test_alloc(offset + (size_t) count * size);
	return (char *) blocks_held[held++] + offset;
}

static double *
doubles(int count)
{
	double *x = array(count, sizeof(double));

	for (int i = 0; i < count; i++)
		x[i] = random_signed(&rng);
	return x;
}

static float *
floats(int count)
{
	float *x = array(count, sizeof(float));

	for (int i = 0; i < count; i++)
		x[i] = (float) random_signed(&rng);
	return x;
}

static void *
noise(int count, size_t size)
{
	void *x = array(count, size);

	random_bytes(&rng, x, (size_t) count * size);
	return x;
}

static void
double_sums(int n)
{
	const double *a = doubles(n), *b = doubles(n);
	long double squares = 0, gaps = 0, products = 0;

	for (int i = 0; i < n; i++)
	{
		squares += ((long double) a[i] - b[i]) * ((long double) a[i] - b[i]);
		gaps += fabsl((long double) a[i] - b[i]);
		products += (long double) a[i] * b[i];
	}
	CHECK_NEAR(kb_kernels->squared_gaps(a, b, n), squares, 1e-14 * n, n);
	CHECK_NEAR(kb_kernels->absolute_gaps(a, b, n), gaps, 1e-14 * n, n);
	CHECK_NEAR(kb_kernels->dot(a, b, n), products, 1e-14 * n, n);
	CHECK_NEAR(kb_kernels->squared_gaps(a, b, n), PLAIN->squared_gaps(a, b, n), 0, n);
	CHECK_NEAR(kb_kernels->absolute_gaps(a, b, n), PLAIN->absolute_gaps(a, b, n), 0, n);
	CHECK_NEAR(kb_kernels->dot(a, b, n), PLAIN->dot(a, b, n), 0, n);
}

static void
bit_counts(int n)
{
	uint8_t *a = noise(n, 1), *b = noise(n, 1);
	int differing = 0, ones = 0;

	for (int bit = 0; bit < 8 * n; bit++)
	{
		differing += (a[bit / 8] ^ b[bit / 8]) >> bit % 8 & 1;
		ones += a[bit / 8] >> bit % 8 & 1;
	}
	CHECK_NEAR(kb_kernels->hamming(a, b, n), differing, 0, n);
	CHECK_NEAR(kb_kernels->ones(a, n), ones, 0, n);

	/* Narrow counters overflow first when every bit counts. */
	memset(a, 0xff, (size_t) n);
	memset(b, 0, (size_t) n);
	CHECK_NEAR(kb_kernels->hamming(a, b, n), 8 * n, 0, n);
	CHECK_NEAR(kb_kernels->ones(a, n), 8 * n, 0, n);
}

static void
gaps_and_narrowing(int n)
{
	const double *a = doubles(n), *b = doubles(n);
	float *out = floats(n);
	float square = kb_kernels->narrow(a, b, 0.3, n, out);
	double low = INFINITY, high = -INFINITY, sum = 0, range[2];

	for (int i = 0; i < n; i++)
	{
		low = fmin(low, a[i] - b[i]);
		high = fmax(high, a[i] - b[i]);
		CHECK_NEAR(out[i], (float) ((a[i] - b[i]) * 0.3), 0, n);
		sum += (double) out[i] * out[i];
	}
	CHECK_NEAR(square, sum, 1e-6 * sum, n);
	kb_kernels->gap_range(a, b, n, range);
	CHECK_NEAR(range[0], low, 0, n);
	CHECK_NEAR(range[1], high, 0, n);
	CHECK_NEAR(kb_kernels->widest_gap(a, b, n), fmax(-low, high), 0, n);
}

static void
code_rounding(int n)
{
	const double low = -2, step = 4.0 / 255;
	const double *a = doubles(n), *b = doubles(n);
	uint8_t *code = noise(n, 1), *plain_code = noise(n, 1), *fine = noise(n, 1);
	double *back = doubles(n);

	for (int parts = 1; parts <= 16; parts *= 16)
	{
		uint8_t *rest = parts > 1 ? fine : NULL;
		double errors[2], gaps = 0, squares = 0;

		PLAIN->round_code(a, b, low, step, n, plain_code, rest, errors);
		kb_kernels->round_code(a, b, low, step, n, code, rest, errors);
		kb_kernels->expand_code(code, b, low, step, n, back);
		for (int i = 0; i < n; i++)
		{
			double error = (a[i] - b[i] - low) / step - code[i];

			CHECK_NEAR(error, 0, 0.5 + 1e-12, n);
			if (rest != NULL)
				error = (error + 0.5) * parts - (rest[i] + 0.5);
			CHECK_NEAR(error, 0, 0.5 + 1e-11, n);
			CHECK_NEAR(code[i], plain_code[i], 0, n);
			CHECK_NEAR(back[i], b[i] + (low + step * code[i]), 0, n);
			gaps += fabs(error);
			squares += error * error;
		}
		CHECK_NEAR(errors[0], gaps, 1e-11 * n, n);
		CHECK_NEAR(errors[1], squares, 1e-11 * n, n);
	}
}

static void
check_code_sums(int n, const uint8_t *fine)
{
	const int half = (n + 1) / 2;
	const float low = -1, step = fine ? 1.0F / 2048 : 1.0F / 128;
	const float *query = floats(n);
	const uint8_t *code = noise(n, 1);
	double sums[3] = {0};

	for (int i = 0; i < n; i++)
	{
		int level = fine ? 16 * code[i] + (i < half ? fine[i] % 16 : fine[i - half] / 16) : code[i];
		double x = low + (double) step * level;

		sums[KB_SUM_SQUARES] += (query[i] - x) * (query[i] - x);
		sums[KB_SUM_PRODUCTS] += query[i] * x;
		sums[KB_SUM_GAPS] += fabs(query[i] - x);
	}
	for (int sum = 0; sum < COUNT_OF(sums); sum++)
		CHECK_NEAR(kb_kernels->code_sum((KbCodeSum) sum, query, code, fine, low, step, n),
				   sums[sum], 5e-7 * n, n);
}

static void
code_sums(int n)
{
	check_code_sums(n, NULL);
	if (n >= 32)
		check_code_sums(n, noise((n + 1) / 2, 1));
}

/* Every table must give exactly the bits of this scalar code. */
static float
block_score(KbBlockScore score, const float *query, const float *blocks, int dims, int point)
{
	const bool boxes = score == KB_BOXES_L2 || score == KB_BOXES_L1;
	float sum = 0;

	for (int i = 0; i < dims; i++)
	{
		const float *low = blocks + kb_block_index(dims << boxes, point, i << boxes);
		const float gap = fminf(fmaxf(query[i], *low), low[boxes * KB_BLOCK_POINTS]) - query[i];

		if (score == KB_POINTS_DOT)
			sum += *low * query[i];
		else
			sum += score == KB_POINTS_L1 || score == KB_BOXES_L1 ? fabsf(gap) : gap * gap;
	}
	return sum;
}

static void
blocks_of_points(int dims)
{
	const int count = 1 + dims % 9, points = 2 * KB_BLOCK_POINTS;
	const float *queries = floats(count * dims);
	float *blocks = floats(2 * dims * points), *out = floats(count * points);

	for (int at = 0; at < 2 * dims * points; at++)
		if (at / KB_BLOCK_POINTS % 2 == 1)
			blocks[at] = fmaxf(blocks[at], blocks[at - KB_BLOCK_POINTS]);
	for (int fused = 0; fused < 2; fused++)
	{
		kb_kernels->block_distances(fused ? KB_POINTS_L2_FUSED : KB_POINTS_L2, queries, count,
									blocks, dims, out);
		for (int at = 0; at < count * KB_BLOCK_POINTS; at++)
			CHECK_NEAR(out[at],
					   block_score(KB_POINTS_L2, queries + at / KB_BLOCK_POINTS * dims, blocks,
								   dims, at % KB_BLOCK_POINTS),
					   fused * 1e-5 * out[at], dims);
	}
	for (KbBlockScore score = 0; score <= KB_POINTS_DOT; score++)
	{
		kb_block_scores(score, queries, blocks, dims, points, out);
		for (int p = 0; p < points; p++)
			CHECK_NEAR(out[p], block_score(score, queries, blocks, dims, p), 0, dims);
		if (score == KB_POINTS_DOT)
			continue;

		const int least = kb_kernels->argmin(out, points);
		const float limit = out[dims % KB_BLOCK_POINTS] * (dims % 3 ? 1 : 0.5F);
		float again[KB_BLOCK_POINTS];
		const uint32_t within =
			kb_kernels->score_blocks[score](queries, blocks, dims, KB_BLOCK_POINTS, limit, again);

		for (int p = 0; p < points; p++)
			CHECK(p < least ? out[p] > out[least] : out[p] >= out[least], "%d dimensions", dims);
		for (int p = 0; p < KB_BLOCK_POINTS; p++)
			CHECK_NEAR(within >> p & 1, out[p] <= limit, 0, dims);
	}
}

static void
interleaving(int size)
{
	const int dims = 1 + size % 16, digits = 64 / dims;
	const uint64_t *levels = noise(dims, sizeof(uint64_t));
	uint64_t want = 0, mask = 0;

	for (int digit = digits - 1; digit >= 0; digit--)
		for (int i = 0; i < dims; i++)
		{
			want = want << 1 | (levels[i] >> digit & 1);
			mask = mask << 1 | (i == 0);
		}
	CHECK(kb_kernels->interleave(levels, dims, mask) == want, "%d dimensions", dims);
	for (int i = 0; i < dims; i++)
		CHECK(kb_kernels->extract_bits(want, mask >> i) ==
				  (levels[i] & UINT64_MAX >> (64 - digits)),
			  "%d dimensions", dims);
}

static void
cuts(int words)
{
	const int top = (1 << KB_PLANES) - 1;
	const float step = 0.8F / (float) top; /* so that some values are clamped */
	const float *x = floats(32 * words);
	uint32_t *planes = noise(words * KB_PLANE_WORDS, 4), *signs = noise(words, 4);
	float shortening, error = kb_kernels->cut_planes(x, step, words, planes, &shortening);
	float size = kb_kernels->cut_signs(x, words, signs);
	double squares = 0, sum = 0, rounded = 0;

	for (int i = 0; i < 32 * words; i++)
	{
		double value = (double) x[i] / step;
		int odd = (int) fmax(-top, fmin(top, 2 * floor(value / 2) + 1));

		CHECK_NEAR(signs[i / 32] >> i % 32 & 1, x[i] > 0, 0, words);
		squares += (value - odd) * (value - odd);
		sum += fabsf(x[i]);
		rounded += abs(odd);
	}
	CHECK_NEAR(shortening, sum / step / rounded, 1e-4, words);
	CHECK_NEAR(error, squares, 1e-4 * squares, words);
	CHECK_NEAR(size, sum, 1e-4 * sum, words);
}

static void
hadamard(int n)
{
	const float *x = floats(n), *signs = floats(n);
	float *got = memcpy(floats(n), x, (size_t) n * sizeof(float));
	float *plain = memcpy(floats(n), x, (size_t) n * sizeof(float));

	kb_kernels->hadamard(got, signs, n);
	PLAIN->hadamard(plain, signs, n);
	for (int row = 0; row < n; row++)
		CHECK_NEAR(got[row], plain[row], 0, n); /* bitvec_project relies on it */
	for (int row = 0; row < n; row += 1 + n / 512 * 6)
	{
		double sum = 0;

		for (int i = 0; i < n; i++)
			sum += (double) x[i] * signs[i] * (__builtin_parity((unsigned) (row & i)) ? -1 : 1);
		CHECK_NEAR(got[row], sum, 1e-6 * sqrt(n), n);
	}
}

static uint32_t *
word_of(uint32_t *blocks, int row_words, int row, int word)
{
	return blocks + (row / KB_BLOCK_ROWS * row_words + word) * KB_BLOCK_ROWS + row % KB_BLOCK_ROWS;
}

static uint32_t *
random_blocks(int rows, int row_words)
{
	return noise((rows + KB_BLOCK_ROWS - 1) / KB_BLOCK_ROWS * KB_BLOCK_ROWS * row_words, 4);
}

/* Stores a float in [0.5, 1.5) that is a multiple of 1/16, so that products with it are exact. */
static float
store_float(uint32_t *word)
{
	float value = 0.5F + (float) kb_random_below(&rng, 16) / 16;

	memcpy(word, &value, sizeof value);
	return value;
}

#define FIRST_ROW 1000
#define MOST_ROWS 70

/* A row within `error` of its limit may fall on either side. */
static void
check_hits(const KbHit *hits, int count, const double *scores, const double *limits, int rows,
		   double error)
{
	int next = 0;

	for (int row = 0; row < rows; row++)
		if (next < count && hits[next].row == (uint32_t) (FIRST_ROW + row))
		{
			CHECK_NEAR(hits[next].score, scores[row], error, rows);
			CHECK(scores[row] <= limits[row] + error, "row %d of %d", row, rows);
			next++;
		}
		else
			CHECK(scores[row] > limits[row] - error, "row %d of %d", row, rows);
	CHECK(next == count, "%d hits, %d in order and in range", count, next);
}

static void
bit_filter(int words)
{
	const int rows = 1 + (int) kb_random_below(&rng, MOST_ROWS);
	const bool weighted = kb_random_below(&rng, 2);
	const KbBitFilter f = {noise(words, 4), words, weighted, (float) (16 * words - 2), 4};
	uint32_t *blocks = random_blocks(rows, words + weighted);
	KbHit *hits = array(rows, sizeof(KbHit));
	double scores[MOST_ROWS] = {0}, limits[MOST_ROWS];

	for (int row = 0; row < rows; row++)
	{
		for (int w = 0; w < words; w++)
		{
			uint32_t *word = word_of(blocks, words + weighted, row, w);

			if (row == 3) /* the most that a counter can be asked to hold */
				*word = ~f.query[w];
			scores[row] += __builtin_popcount(*word ^ f.query[w]);
		}
		limits[row] = f.base;
		if (weighted)
			limits[row] += f.slope * store_float(word_of(blocks, words + 1, row, words));
	}
	check_hits(hits, kb_kernels->filter_bits(&f, blocks, FIRST_ROW, rows, hits), scores, limits,
			   rows, 0);
}

static void
sign_filter(int size)
{
	const int words = 1 + (size - 1) % 136;
	const int rows = 1 + (int) kb_random_below(&rng, MOST_ROWS);
	const int top = (1 << KB_PLANES) - 1;
	float *query = floats(32 * words), shortening;
	int *odd = array(32 * words, sizeof(int));
	uint32_t *planes = noise(words * KB_PLANE_WORDS, 4);
	const KbSignFilter f = {.planes = planes,
							.words = words,
							.certain = kb_random_below(&rng, 2),
							.unit = 0.75F,
							.square = 1.25F,
							.gain = 0.02F / sqrtf((float) words),
							.lift = 3,
							.spread = 0.4F,
							.slope = 0.3F,
							.query2 = 0.9F,
							.limit = 1};
	uint32_t *blocks = random_blocks(rows, words + 2);
	KbHit *hits = array(rows, sizeof(KbHit));
	double scores[MOST_ROWS], limits[MOST_ROWS];

	for (int i = 0; i < 32 * words; i++)
	{
		odd[i] = 2 * (int) kb_random_below(&rng, top + 1) - top;
		query[i] = (float) odd[i] + 0.9F * sinf(query[i]);
	}
	kb_kernels->cut_planes(query, 1, words, planes, &shortening);
	for (int row = 0; row < rows; row++)
	{
		double along = f.unit * store_float(word_of(blocks, words + 2, row, words));
		double across = f.unit * store_float(word_of(blocks, words + 2, row, words + 1));
		double norm2 = along * along + across * across;
		double agreement = 0, cross, gap2;

		for (int i = 0; i < 32 * words; i++)
			agreement += *word_of(blocks, words + 2, row, i / 32) >> i % 32 & 1 ? odd[i] : -odd[i];
		cross = f.gain * (agreement + f.lift) * (f.certain ? along : norm2 / along);
		gap2 = fmin(fmax(f.query2 + norm2 - cross, 0), f.query2);
		scores[row] =
			f.square * norm2 - cross -
			across * (f.certain ? f.spread : sqrt(norm2 * (f.spread + f.slope * gap2)) / along);
		limits[row] = f.limit;
	}
	check_hits(hits, kb_kernels->filter_signs(&f, blocks, FIRST_ROW, rows, hits), scores, limits,
			   rows, 1e-5);
}

static void
run(void (*test)(int), int size)
{
	test(size);
	while (held > 0)
		free(blocks_held[--held]);
}

/* Points and centroids through bytes, a block, and the choice of the nearest. */
static void
byte_blocks(int size)
{
	const int dims = size + 47, words = (dims + 3) / 4, stride = words + KB_BYTE_TRAILER;
	const int rows = 1 + size % 7;
	float *centroids = floats(KB_BLOCK_POINTS * dims), *points = floats(rows * dims),
		  *origin = floats(dims);
	float *block = array(KB_BLOCK_POINTS * stride, 4), *tile = array(rows * stride, 4);
	float *out = array(rows * KB_BLOCK_POINTS, 4);
	int32_t least[7];
	int nearest[7];

	for (int c = 0; c < KB_BLOCK_POINTS; c++)
	{
		kb_kernels->to_bytes(centroids + c * dims, origin, dims, true, tile);
		kb_block_put(block, stride, c, tile);
	}
	for (int r = 0; r < rows; r++)
		kb_kernels->to_bytes(points + r * dims, origin, dims, false, tile + r * stride);
	kb_kernels->block_distances(KB_BYTES_L2, tile, rows, block, stride, out);
	kb_kernels->keep_nearest(out, rows, 0, least, nearest);
	/* The same distances again, from a later block, displace nothing. */
	kb_kernels->keep_nearest(out, rows, KB_BLOCK_POINTS, least, nearest);
	for (int r = 0; r < rows; r++)
		for (int c = 0; c < KB_BLOCK_POINTS; c++)
		{
			double want = 0;

			for (int i = 0; i < dims; i++)
				want += pow(points[r * dims + i] - centroids[c * dims + i], 2);
			CHECK_NEAR(out[r * KB_BLOCK_POINTS + c], want, 0.1 * sqrt(dims), size);
			CHECK(nearest[r] < KB_BLOCK_POINTS && out[r * KB_BLOCK_POINTS + nearest[r]] <=
													  out[r * KB_BLOCK_POINTS + c] * 1.00001F,
				  "size %d: %d is not the nearest", size, nearest[r]);
		}
}

/* Queries that round_query made, against a block of full bytes. */
static void
code_filter(int dims)
{
	const size_t padded = kb_padded(dims), words = (dims + 3) / 4;
	const int count = 1 + dims % KB_GROUP_QUERIES;
	float *x = array((int) padded, sizeof(float));
	float *block = floats((int) (words + KB_CODE_TRAILER) * KB_BLOCK_POINTS);
	const float *trailer = block + words * KB_BLOCK_POINTS;
	uint32_t *levels = array((int) (KB_GROUP_QUERIES * words + padded), sizeof(uint32_t));
	KbCodeFilter f = {levels, (int) words, count, .ahead = (const char *) block};
	bool any;

	for (size_t i = 0; i < 4 * words * KB_BLOCK_POINTS; i++)
		((uint8_t *) block)[i] = i % 3 ? kb_random_below(&rng, 256) : 255;
	for (int q = 0; q < count; q++)
	{
		const int8_t *level = (const int8_t *) (levels + q * words);
		double sum = 0, square = 0, error = 0;
		KbRounded rounded;

		for (int i = 0; i < dims; i++)
			x[i] = q == 0 ? -1 : (float) random_signed(&rng);
		rounded = kb_kernels->round_query(x, dims, levels + q * words);
		for (int i = 0; i < dims; i++)
		{
			CHECK_NEAR(level[i], x[i] / rounded.step, 0.501, dims);
			sum += level[i];
			square += level[i] * level[i];
			error += pow(x[i] / rounded.step - level[i], 2);
		}
		CHECK(rounded.step < 1 / 62.0 && rounded.sum == sum, "size %d", dims);
		CHECK_NEAR(rounded.square, square, 1e-7 * square, dims);
		CHECK_NEAR(rounded.error, sqrt(error), 1e-4 * sqrt(dims), dims);
		f.sum[q] = rounded.sum;
		f.scale[q] = rounded.step;
		f.square[q] = (float) (100 * q);
		f.spread[q] = 50;
	}
	any = kb_kernels->filter_codes(&f, block);
	for (int q = 0; q < count; q++)
		for (size_t r = 0; r < KB_BLOCK_POINTS; r++)
		{
			const float *fields = trailer + r;
			double cross = 0, score;

			for (size_t i = 0; i < (size_t) dims; i++)
			{
				const uint8_t *word = (const uint8_t *) (block + i / 4 * KB_BLOCK_POINTS + r);

				cross += (double) f.scale[q] * ((const int8_t *) (levels + q * words))[i] *
						 (fields[KB_CODE_LOW * KB_BLOCK_POINTS] +
						  (double) fields[KB_CODE_STEP * KB_BLOCK_POINTS] * word[i % 4]);
			}
			score = f.square[q] * fields[KB_CODE_BASE * KB_BLOCK_POINTS] - cross -
					f.spread[q] * fields[KB_CODE_ERROR * KB_BLOCK_POINTS];
			CHECK_NEAR(f.cross[q][r], cross, 1e-4 * dims, dims);
			CHECK(fabs(score) < 1e-3 * dims || (f.passed[q] >> r & 1) == (score < 0), "size %d",
				  dims);
			CHECK(any || f.passed[q] == 0, "size %d", dims);
		}
}

static void
test_table(void)
{
	static void (*const tests[])(int) = {
		double_sums,  bit_counts, gaps_and_narrowing, code_rounding, code_sums,   blocks_of_points,
		interleaving, cuts,       bit_filter,         sign_filter,   byte_blocks, code_filter};
	static const int long_sizes[] = {255, 256, 257, 497, 993, 1985, 2048, 8191};

	rng = kb_random(1, 0);
	for (int t = 0; t < COUNT_OF(tests); t++)
	{
		for (int size = 1; size <= 140; size++)
			run(tests[t], size);
		for (int i = 0; i < COUNT_OF(long_sizes); i++)
			run(tests[t], long_sizes[i]);
	}
	for (int n = 32; n <= 16384; n *= 2)
		run(hadamard, n);
	printf("%s: ok\n", kb_kernels->name);
}

/* A kernel added to the table needs a test here. */
_Static_assert(sizeof(KbKernels) == (2 + 29) * sizeof(void *), "a kernel has no test");

int
main(void)
{
	with_each_kernel_table(test_table);
	return 0;
}
