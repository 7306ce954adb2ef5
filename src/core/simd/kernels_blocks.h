/* The part of kernels_body.h that scores queries against interleaved blocks of points. */

/* The registers that one row of a block fills. */
#define BLOCK_REGISTERS (KB_BLOCK_POINTS / LANES)

/* Partial distances are compared with the limit after this many coordinates. */
#define EARLY_EXIT_DIMS 16

PRIMITIVE int32_t
greatest_lane(Ints x)
{
#define LARGER_PARTNER(m) (x = greatest(x, (Ints) PARTNER(x, m)))
	EACH_LANE_BIT(LARGER_PARTNER);
	return x[0];
}

/* Adds one coordinate's term to the sums of LANES points. */
PRIMITIVE Floats
add_term(KbBlockScore score, Floats sums, const float *row, const float *query)
{
	Floats gap = FLOATS(row) - *query;

	if (score == KB_POINTS_L2_FUSED)
		return fused(gap, gap, sums);
	if (score == KB_BYTES_L2)
		return (Floats) add_products((Ints) sums, WORDS(row), *(const Word *) query);
	if (score == KB_POINTS_DOT)
		return sums + FLOATS(row) * *query;
	/* At most one of the two gaps is positive, and a negative float is a negative integer. */
	if (score == KB_BOXES_L2 || score == KB_BOXES_L1)
		gap = (Floats) greatest(greatest((Ints) gap, (Ints){0}),
								(Ints) (*query - FLOATS(row + KB_BLOCK_POINTS)));
	if (score == KB_POINTS_L1 || score == KB_BOXES_L1)
		return sums + magnitude(gap);
	return sums + gap * gap;
}

/* Scores one query, with early termination of the partial distances (Bei and Gray, 1985). */
PRIMITIVE uint32_t
score_blocks(KbBlockScore score, const float *query, const float *blocks, int dims, int count,
			 float limit, float *scores)
{
	const size_t row = KB_BLOCK_POINTS * (score == KB_BOXES_L2 || score == KB_BOXES_L1 ? 2 : 1);
	uint32_t beyond = 0;

	for (int first = 0; first < count; first += KB_BLOCK_POINTS, blocks += row * dims)
	{
		Floats sums[BLOCK_REGISTERS] = {{0}};

		beyond = 0;
		for (int i = 0; i < dims && beyond != UINT32_MAX;)
		{
			for (int end = i + EARLY_EXIT_DIMS < dims ? i + EARLY_EXIT_DIMS : dims; i < end; i++)
				UNROLLED (j, BLOCK_REGISTERS)
					sums[j] = add_term(score, sums[j], blocks + i * row + j * LANES, query + i);
			UNROLLED (j, limit < INFINITY ? BLOCK_REGISTERS : 0)
				beyond |= greater(sums[j], splat(limit)) << j * LANES;
		}
		UNROLLED (j, BLOCK_REGISTERS)
			*(Floats *) (scores + first + j * LANES) = sums[j];
	}
	return ~beyond;
}

#define SCORER(score)                                                                              \
	KERNEL uint32_t score_##score(const float *query, const float *blocks, int dims, int count,    \
								  float limit, float *scores)                                      \
	{                                                                                              \
		return score_blocks(score, query, blocks, dims, count, limit, scores);                     \
	}

SCORER(KB_POINTS_L2)
SCORER(KB_POINTS_L1)
SCORER(KB_BOXES_L2)
SCORER(KB_BOXES_L1)
SCORER(KB_POINTS_DOT)

/* Register tiling: `count` queries against two registers of a block, all sums in registers. */
PRIMITIVE void
block_tile(KbBlockScore score, const float *queries, int count, const float *block, size_t words,
		   float *out)
{
	const size_t terms = score == KB_BYTES_L2 ? words - KB_BYTE_TRAILER : words;
	Floats sums[4][2] = {{{0}}};

	for (size_t i = 0; i < terms; i++)
		UNROLLED (q, count)
			UNROLLED (j, 2)
				sums[q][j] = add_term(score, sums[q][j], block + i * KB_BLOCK_POINTS + j * LANES,
									  queries + q * words + i);
	UNROLLED (q, count)
		UNROLLED (j, 2)
		{
			const float *trailer = queries + q * words + terms;
			const float *trailers = block + terms * KB_BLOCK_POINTS + j * LANES;

			/* |q - p|^2 = |q|^2 + |p|^2 - 2 q.p, less the 64 that was added to p's levels. */
			if (score == KB_BYTES_L2)
				sums[q][j] = magnitude(FLOATS(trailers) + trailer[0] -
									   (to_floats((Words) sums[q][j]) - 64 * trailer[2]) *
										   (2 * trailer[1]) * FLOATS(trailers + KB_BLOCK_POINTS));
			*(Floats *) (out + q * KB_BLOCK_POINTS + j * LANES) = sums[q][j];
		}
}

KERNEL void
block_distances(KbBlockScore score, const float *queries, int count, const float *block, int words,
				float *out)
{
#define TILE(score, size)                                                                          \
	block_tile(score, queries + (size_t) q * words, size, block + p, words,                        \
			   out + q * KB_BLOCK_POINTS + p)
#define TILES(size)                                                                                \
	for (; q + (size) <= count; q += (size))                                                       \
	score == KB_BYTES_L2    ? TILE(KB_BYTES_L2, size)                                              \
	: score == KB_POINTS_L2 ? TILE(KB_POINTS_L2, size)                                             \
							: TILE(KB_POINTS_L2_FUSED, size)
	for (int p = 0, q = 0; p < KB_BLOCK_POINTS; p += 2 * LANES, q = 0)
	{
		TILES(4);
		TILES(1);
	}
}

/* The last load steps back to stay inside the point, which has LANES dimensions or more. */
#define EACH_REGISTER(at, dims)                                                                    \
	for (int i = 0, at = 0; i < (dims); i += LANES, at = i + LANES <= (dims) ? i : (dims) -LANES)

KERNEL void
to_bytes(const float *x, const float *origin, int dims, bool for_block, float *out)
{
	float *trailer = out + (dims + 3) / 4, scale;
	Ints bits = {0}, sum = {0}, squares = {0};

	/* Floats that are not negative order as their bits do. */
	EACH_REGISTER (at, dims)
		bits = greatest(bits, (Ints) magnitude(FLOATS(x + at) - FLOATS(origin + at)));
	scale = (for_block ? 63 : 127) / (((Floats) (Ints){greatest_lane(bits)})[0] + 1e-30F);
	trailer[-1] = 0;
	EACH_REGISTER (at, dims)
	{
		Floats gap = FLOATS(x + at) - FLOATS(origin + at);
		Ints level = __builtin_convertvector(gap * scale + 128.5F, Ints) - 128;

		*(Bytes *) ((uint8_t *) out + at) =
			__builtin_convertvector(level + (for_block ? 64 : 0), Bytes);
		level &= (Ints){XOR_LANES(0)} >= i - at;
		sum += level;
		squares += level * level;
	}
	/* Integer sums do not depend on the register width. */
	trailer[1] = 1 / scale;
	trailer[0] = (float) total_words((Words) squares) * trailer[1] * trailer[1];
	trailer[2] = (float) (int32_t) total_words((Words) sum);
}

KERNEL void
keep_nearest(const float *distances, int rows, int first, int32_t *least, int *nearest)
{
	const int lane_bits = KB_BLOCK_POINTS - 1;

	for (int r = 0; r < rows; r++, distances += KB_BLOCK_POINTS)
	{
		Ints keys = INT32_MIN - (Ints){0};
		int32_t key;

		/* A distance's lowest bits are replaced by its lane, so a minimum finds both. */
		for (int p = 0; p < KB_BLOCK_POINTS; p += LANES)
			keys = greatest(
				keys, ~(((Ints) FLOATS(distances + p) & ~lane_bits) | ((Ints){XOR_LANES(0)} + p)));
		key = ~greatest_lane(keys);
		if (first == 0 || (key & ~lane_bits) < least[r])
		{
			least[r] = key & ~lane_bits;
			nearest[r] = first + (key & lane_bits);
		}
	}
}

/* Such floats sort as their bits do, and the compiler can vectorise a minimum of integers. */
KERNEL int
argmin(const float *values, int count)
{
	const Word *bits = (const Word *) values;
	uint32_t least = UINT32_MAX, first = UINT32_MAX;

	for (int i = 0; i < count; i++)
		least = bits[i] < least ? bits[i] : least;
	for (int i = 0; i < count; i++)
	{
		uint32_t candidate = (uint32_t) i | -(uint32_t) (bits[i] != least);

		first = candidate < first ? candidate : first;
	}
	return (int) first;
}
