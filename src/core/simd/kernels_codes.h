/* The part of kernels_body.h that multiplies many queries by many SQ8 codes, in integers. */

/* The greatest level of a query that add_products takes beside bytes of 8 bits. */
#define TOP_QUERY_LEVEL (LANES == 16 ? 127 : 63)

KERNEL KbRounded
round_query(const float *x, int n, uint32_t *levels)
{
	Ints bits = {0}, sum = {0}, squares = {0};
	Floats errors = {0};
	float scale;

	for (int i = 0; i < n; i += LANES)
		bits = greatest(bits, (Ints) magnitude(FLOATS(x + i)));
	scale = TOP_QUERY_LEVEL / (((Floats) (Ints){greatest_lane(bits)})[0] + 1e-30F);
	for (int i = 0; i < n; i += LANES)
	{
		const Floats value = FLOATS(x + i) * scale;
		const Ints level = __builtin_convertvector(value + 128.5F, Ints) - 128;
		const Floats error = value - to_floats((Words) level);

		*(Bytes *) ((uint8_t *) levels + i) = __builtin_convertvector(level, Bytes);
		sum += level;
		squares += level * level;
		errors = fused(error, error, errors);
	}
	return (KbRounded){1 / scale, (float) (int32_t) total_words((Words) sum),
					   (float) total_words((Words) squares), sqrtf(total(errors))};
}

/* Register tiling: `count` queries from the first against two registers of rows from `lane`. */
PRIMITIVE uint32_t
code_tile(KbCodeFilter *f, int first, int count, const float *block, int lane)
{
	const size_t words = f->words;
	const Word *levels = f->levels + first * words;
	const float *trailer = block + words * KB_BLOCK_POINTS + lane;
	const char *ahead = f->ahead;
	const size_t ahead_step = f->ahead_step;
	Ints sums[KB_GROUP_QUERIES][2] = {{{0}}};
	uint32_t any = 0;

	for (size_t w = 0; w < words; w++)
	{
		if (first == 0 && lane == 0)
			__builtin_prefetch(ahead + ahead_step * w, 0, 2);
		UNROLLED (q, count)
			UNROLLED (j, 2)
				sums[q][j] =
					add_products(sums[q][j], WORDS(block + w * KB_BLOCK_POINTS + lane + j * LANES),
								 levels[q * words + w]);
	}
	UNROLLED (q, count)
	{
		const int at = first + q;
		uint32_t passed = 0;

		UNROLLED (j, 2)
		{
#define TRAILER(field) FLOATS(trailer + (field) *KB_BLOCK_POINTS + j * LANES)
			const Floats cross = fused(to_floats((Words) sums[q][j]), TRAILER(KB_CODE_STEP),
									   TRAILER(KB_CODE_LOW) * f->sum[at]) *
								 f->scale[at];
			const Floats score = fused(TRAILER(KB_CODE_BASE), splat(f->square[at]),
									   -fused(TRAILER(KB_CODE_ERROR), splat(f->spread[at]), cross));

			*(Floats *) (f->cross[at] + lane + j * LANES) = cross;
			passed |= (greater(score, splat(f->limit[at])) ^ ((1U << LANES) - 1)) << j * LANES;
		}
		f->passed[at] = (lane > 0 ? f->passed[at] : 0) | passed << lane;
		any |= passed;
	}
	return any;
}

KERNEL bool
filter_codes(KbCodeFilter *filter, const float *block)
{
	const int half = KB_GROUP_QUERIES / 2;
	uint32_t any = 0;

	/* Only AVX-512 has the registers for a whole group. */
	if (LANES == 16 && filter->count > half)
		return code_tile(filter, 0, KB_GROUP_QUERIES, block, 0) != 0;
	for (int first = 0; first < filter->count; first += half)
		for (int lane = 0; lane < KB_BLOCK_POINTS; lane += 2 * LANES)
			any |= code_tile(filter, first, half, block, lane);
	return any != 0;
}
