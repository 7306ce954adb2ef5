/* The kernels of kernels.h, written once over the types and primitives of lanes.h. */

#define KERNEL static TARGET

/* Term i goes to partial sum i % 16 whatever the register width, so all tables agree. */
#define SUMS 16

PRIMITIVE Doubles
double_term(KbCodeSum sum, Doubles a, Doubles b)
{
	if (sum == KB_SUM_PRODUCTS)
		return a * b;
	if (sum == KB_SUM_SQUARES)
		return (a - b) * (a - b);
	return magnitude_doubles(a - b);
}

PRIMITIVE double
double_sum(KbCodeSum sum, const double *a, const double *b, int n)
{
	Doubles partial[SUMS / HALF] = {{0}};
	double sums[SUMS];
	int i = 0;

	for (; i + SUMS <= n; i += SUMS)
		UNROLLED (j, SUMS / HALF)
			partial[j] += double_term(sum, DOUBLES(a + i + j * HALF), DOUBLES(b + i + j * HALF));
	memcpy(sums, partial, sizeof sums);
	for (int width = SUMS / 2; width > 0; width /= 2)
		for (int j = 0; j < width; j++)
			sums[j] += sums[j + width];
	for (; i < n; i++)
		sums[0] += double_term(sum, (Doubles){a[i]}, (Doubles){b[i]})[0];
	return sums[0];
}

KERNEL double
squared_gaps(const double *a, const double *b, int n)
{
	return double_sum(KB_SUM_SQUARES, a, b, n);
}

KERNEL double
absolute_gaps(const double *a, const double *b, int n)
{
	return double_sum(KB_SUM_GAPS, a, b, n);
}

KERNEL double
dot(const double *a, const double *b, int n)
{
	return double_sum(KB_SUM_PRODUCTS, a, b, n);
}

/* The set bits of a ^ b, or of a alone. */
PRIMITIVE uint32_t
count_bits(const uint8_t *a, const uint8_t *b, bool pair, int bytes)
{
	const int width = sizeof(Words);
	uint32_t count = 0;
	int i = 0;

	while (i + width <= bytes)
	{
		Words partial = {0};

		for (int run = 0; run < TALLY_RUN && i + width <= bytes; run++, i += width)
			partial = tally(partial, WORDS(a + i) ^ (WORDS(b + i) & (pair ? ~0U : 0)));
		count += total_words(tally_total(partial));
	}
	for (; i + 8 <= bytes; i += 8)
	{
		uint64_t x, y;

		memcpy(&x, a + i, 8);
		memcpy(&y, b + i, 8);
		count += (uint32_t) __builtin_popcountll(pair ? x ^ y : x);
	}
	for (; i < bytes; i++)
		count += (uint32_t) __builtin_popcount(pair ? a[i] ^ b[i] : a[i]);
	return count;
}

KERNEL uint32_t
hamming(const uint8_t *a, const uint8_t *b, int bytes)
{
	return count_bits(a, b, true, bytes);
}

KERNEL uint32_t
ones(const uint8_t *a, int bytes)
{
	return count_bits(a, a, false, bytes);
}

PRIMITIVE void
prefetch_line(const uint32_t *line, ptrdiff_t ahead)
{
	__builtin_prefetch((const char *) line + ahead, 0, 2);
}

/* The Hamming distances from LANES rows of a block to each plane, plane p weighing 2^p. */
PRIMITIVE Floats
plane_distances(const uint32_t *rows, int words, const uint32_t *query, int planes, ptrdiff_t ahead)
{
	Words sum = {0};

	for (int w = 0; w < words;)
	{
		Words partial[KB_PLANES] = {{0}};

		for (int end = w + TALLY_RUN < words ? w + TALLY_RUN : words; w < end; w++)
		{
			Words x = WORDS(rows + w * KB_BLOCK_ROWS);

			prefetch_line(rows + w * KB_BLOCK_ROWS, ahead);
			UNROLLED (p, planes)
				partial[p] = tally(partial[p], x ^ query[w * planes + p]);
		}
		UNROLLED (p, planes)
			sum += tally_total(partial[p]) << p;
	}
	return to_floats(sum);
}

PRIMITIVE const uint32_t *
block_lanes(const uint32_t *blocks, int row_words, unsigned row)
{
	return blocks + (size_t) (row / KB_BLOCK_ROWS) * KB_BLOCK_ROWS * row_words +
		   row % KB_BLOCK_ROWS;
}

/* Appends those of the first `rows` lanes that are not over the limit. A NaN is not over it. */
PRIMITIVE int
keep_hits(Floats score, Floats limit, int first, int rows, KbHit *hits, int count)
{
	unsigned keep = ~greater(score, limit) & ((1U << (rows < LANES ? rows : LANES)) - 1);

	if (keep == (1U << LANES) - 1)
	{
		for (int lane = 0; lane < LANES; lane++)
			hits[count + lane] = (KbHit){(uint32_t) (first + lane), score[lane]};
		return count + LANES;
	}
	for (; keep != 0; keep &= keep - 1)
	{
		int lane = __builtin_ctz(keep);

		hits[count++] = (KbHit){(uint32_t) (first + lane), score[lane]};
	}
	return count;
}

KERNEL int
filter_bits(const KbBitFilter *filter, const uint32_t *blocks, int first, int rows, KbHit *hits)
{
	const KbBitFilter f = *filter;
	const ptrdiff_t ahead = f.ahead ? f.ahead - (const char *) blocks : 0;
	int count = 0;

	for (int row = 0; row < rows; row += LANES)
	{
		const uint32_t *lanes = block_lanes(blocks, f.words + f.weighted, row);
		Floats limit = splat(f.base);

		if (f.weighted)
		{
			prefetch_line(lanes + f.words * KB_BLOCK_ROWS, ahead);
			limit += f.slope * FLOATS(lanes + f.words * KB_BLOCK_ROWS);
		}
		count = keep_hits(plane_distances(lanes, f.words, f.query, 1, ahead), limit, first + row,
						  rows - row, hits, count);
	}
	return count;
}

KERNEL void
gap_range(const double *a, const double *b, int n, double range[2])
{
	double low = a[0] - b[0], high = low;
	Doubles below = -low - (Doubles){0}, above = high - (Doubles){0};
	int i = 0;

	for (; i + HALF <= n; i += HALF)
	{
		Doubles gap = DOUBLES(a + i) - DOUBLES(b + i);

		above = larger(above, gap);
		below = larger(below, -gap);
	}
	for (int lane = 0; lane < HALF; lane++)
	{
		low = -below[lane] < low ? -below[lane] : low;
		high = above[lane] > high ? above[lane] : high;
	}
	for (; i < n; i++)
	{
		low = a[i] - b[i] < low ? a[i] - b[i] : low;
		high = a[i] - b[i] > high ? a[i] - b[i] : high;
	}
	range[0] = low;
	range[1] = high;
}

KERNEL double
widest_gap(const double *a, const double *b, int n)
{
	double range[2];

	gap_range(a, b, n, range);
	return -range[0] > range[1] ? -range[0] : range[1];
}

KERNEL float
narrow(const double *a, const double *b, double scale, int n, float *out)
{
	Doubles squares = {0};
	double sum = 0;
	int i = 0;

	for (; i + HALF <= n; i += HALF)
	{
		Doubles gap = (DOUBLES(a + i) - DOUBLES(b + i)) * scale;

		*(HalfFloats *) (out + i) = __builtin_convertvector(gap, HalfFloats);
		squares += gap * gap;
	}
	for (; i < n; i++)
	{
		double gap = (a[i] - b[i]) * scale;

		out[i] = (float) gap;
		sum += gap * gap;
	}
	for (int lane = 0; lane < HALF; lane++)
		sum += squares[lane];
	return (float) sum;
}

/* Lanes with bit m set take partner - self, the others partner + self. */
#define BUTTERFLY(m)                                                                               \
	(v = fused(v, 1 - 2 * to_floats((Words) (((Ints){XOR_LANES(0)} & (m)) / (m))), PARTNER(v, m)))

KERNEL void
hadamard(float *x, const float *signs, int n)
{
	int half = LANES;

	for (int i = 0; i < n; i += LANES)
	{
		Floats v = FLOATS(x + i) * FLOATS(signs + i);

		EACH_LANE_BIT(BUTTERFLY);
		*(Floats *) (x + i) = v;
	}
	for (; half * 4 <= n; half *= 4)
		for (float *run = x; run < x + n; run += 4 * half)
			for (float *p = run; p < run + half; p += LANES)
			{
				Floats a = FLOATS(p), b = FLOATS(p + half);
				Floats c = FLOATS(p + 2 * half), d = FLOATS(p + 3 * half);

				*(Floats *) p = (a + b) + (c + d);
				*(Floats *) (p + half) = (a - b) + (c - d);
				*(Floats *) (p + 2 * half) = (a + b) - (c + d);
				*(Floats *) (p + 3 * half) = (a - b) - (c - d);
			}
	if (half < n)
		for (float *p = x; p < x + half; p += LANES)
		{
			Floats a = FLOATS(p), b = FLOATS(p + half);

			*(Floats *) p = a + b;
			*(Floats *) (p + half) = a - b;
		}
}

KERNEL void
round_code(const double *a, const double *b, double low, double step, int n, uint8_t *code,
		   uint8_t *rest, double errors[2])
{
	const int shift = rest ? KB_FINE_BITS : 0;
	const double scale = (1 << shift) / step, bias = ((1 << shift) - 1) / 2.0;
	Doubles gaps = {0}, squares = {0};
	int i = 0;

	for (; i + HALF <= n; i += HALF)
	{
		Doubles value = (DOUBLES(a + i) - DOUBLES(b + i) - low) * scale + bias;
		HalfInts level = __builtin_convertvector(value + 0.5, HalfInts);
		Doubles error = value - __builtin_convertvector(level, Doubles);

		*(HalfBytes *) (code + i) = __builtin_convertvector(level >> shift, HalfBytes);
		if (rest != NULL)
			*(HalfBytes *) (rest + i) = __builtin_convertvector(level & KB_FINE_MASK, HalfBytes);
		gaps += magnitude_doubles(error);
		squares += error * error;
	}
	errors[0] = errors[1] = 0;
	for (; i < n; i++)
	{
		double value = (a[i] - b[i] - low) * scale + bias;
		int level = (int) (value + 0.5);

		code[i] = (uint8_t) (level >> shift);
		if (rest != NULL)
			rest[i] = level & KB_FINE_MASK;
		errors[0] += fabs(value - level);
		errors[1] += (value - level) * (value - level);
	}
	for (int lane = 0; lane < HALF; lane++)
	{
		errors[0] += gaps[lane];
		errors[1] += squares[lane];
	}
}

KERNEL void
expand_code(const uint8_t *restrict code, const double *restrict base, double low, double step,
			int n, double *restrict out)
{
	for (int i = 0; i < n; i++)
		out[i] = base[i] + (low + step * code[i]);
}

PRIMITIVE Floats
add_code_term(KbCodeSum sum, Floats partial, Floats query, Floats x)
{
	if (sum == KB_SUM_PRODUCTS)
		return fused(query, x, partial);
	if (sum == KB_SUM_SQUARES)
		return fused(query - x, query - x, partial);
	return partial + magnitude(query - x);
}

/* Levels that are a byte each, followed, if `fine` is not NULL, by some bits of another. */
typedef struct Levels
{
	const uint8_t *code, *fine;
	int shift;
	float low, step;
} Levels;

PRIMITIVE Floats
coordinates(Levels x, bool fine, int at)
{
	Words level = widen(x.code + at);

	if (fine)
		level = level << KB_FINE_BITS | (widen(x.fine + at) >> x.shift & KB_FINE_MASK);
	return fused(to_floats(level), splat(x.step), splat(x.low));
}

/* n is at least LANES. */
PRIMITIVE Floats
add_levels(KbCodeSum sum, const float *query, Levels x, bool fine, int n)
{
	Floats even = {0}, odd = {0};
	int i = 0;

	for (; i + 2 * LANES <= n; i += 2 * LANES)
	{
		even = add_code_term(sum, even, FLOATS(query + i), coordinates(x, fine, i));
		odd = add_code_term(sum, odd, FLOATS(query + i + LANES), coordinates(x, fine, i + LANES));
	}
	for (; i < n; i += LANES)
	{
		/* The last load steps back to stay inside the code, and masks what it sees twice. */
		int at = i + LANES <= n ? i : n - LANES;
		Floats term = add_code_term(sum, splat(0), FLOATS(query + at), coordinates(x, fine, at));

		even += (Floats) ((Ints) term & ((Ints){XOR_LANES(0)} >= i - at));
	}
	return even + odd;
}

PRIMITIVE float
code_sum_of(KbCodeSum sum, const float *query, Levels x, int n)
{
	const int half = (n + 1) / 2;
	Floats partial = {0};

	if (x.fine != NULL)
	{
		Levels second = {x.code + half, x.fine, KB_FINE_BITS, x.low, x.step};

		return total(add_levels(sum, query, x, true, half) +
					 add_levels(sum, query + half, second, true, n - half));
	}
	if (n >= LANES)
		return total(add_levels(sum, query, x, false, n));
	for (int i = 0; i < n; i++)
		partial =
			add_code_term(sum, partial, splat(query[i]), splat(x.low + x.step * (float) x.code[i]));
	return partial[0];
}

KERNEL float
code_sum(KbCodeSum sum, const float *query, const uint8_t *code, const uint8_t *fine, float low,
		 float step, int n)
{
	const Levels x = {code, fine, 0, low, step};

	if (sum == KB_SUM_SQUARES)
		return code_sum_of(KB_SUM_SQUARES, query, x, n);
	if (sum == KB_SUM_PRODUCTS)
		return code_sum_of(KB_SUM_PRODUCTS, query, x, n);
	return code_sum_of(KB_SUM_GAPS, query, x, n);
}

KERNEL uint64_t
interleave(const uint64_t *levels, int count, uint64_t mask)
{
	uint64_t key = 0;

	for (int i = 0; i < count; i++)
#ifdef HAS_BMI2
		key |= _pdep_u64(levels[i], mask) >> i;
#else
		for (uint64_t level = levels[i], rest = mask; rest != 0; rest &= rest - 1, level >>= 1)
			key |= (rest & -rest & -(level & 1)) >> i;
#endif
	return key;
}

KERNEL uint64_t
extract_bits(uint64_t key, uint64_t mask)
{
#ifdef HAS_BMI2
	return _pext_u64(key, mask);
#else
	uint64_t level = 0;

	for (uint64_t weight = 1; mask != 0; mask &= mask - 1, weight *= 2)
		level |= key & mask & -mask ? weight : 0;
	return level;
#endif
}

#include "core/simd/kernels_blocks.h"
#include "core/simd/kernels_codes.h"
#include "core/simd/kernels_signs.h"

const KbKernels TABLE = {
	.isa = ISA,
	.name = NAME,
	.squared_gaps = squared_gaps,
	.absolute_gaps = absolute_gaps,
	.dot = dot,
	.hamming = hamming,
	.ones = ones,
	.filter_bits = filter_bits,
	.filter_signs = filter_signs,
	.widest_gap = widest_gap,
	.narrow = narrow,
	.hadamard = hadamard,
	.cut_planes = cut_planes,
	.cut_signs = cut_signs,
	.gap_range = gap_range,
	.round_code = round_code,
	.expand_code = expand_code,
	.code_sum = code_sum,
	.round_query = round_query,
	.filter_codes = filter_codes,
	.score_blocks = {score_KB_POINTS_L2, score_KB_POINTS_L1, score_KB_BOXES_L2, score_KB_BOXES_L1,
					 score_KB_POINTS_DOT},
	.block_distances = block_distances,
	.to_bytes = to_bytes,
	.keep_nearest = keep_nearest,
	.argmin = argmin,
	.interleave = interleave,
	.extract_bits = extract_bits,
};
