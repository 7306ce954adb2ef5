/* The part of kernels_body.h that makes RaBitQ codes, and scores them against a rounded query. */

#ifndef HAS_FAST_SCAN
/* Stores the levels of word w's coordinates as bit planes, the lowest first. */
PRIMITIVE void
put_levels(const Ints *levels, uint32_t *planes, int w)
{
	UNROLLED (p, KB_PLANES)
	{
		uint32_t bits = 0;

		UNROLLED (j, 32 / LANES)
			bits |= negative((Ints) ((Words) levels[j] << (31 - p))) << j * LANES;
		planes[w * KB_PLANES + p] = bits;
	}
}

/* For each row of a block, the sum of the levels, complemented where the row's sign is set. */
PRIMITIVE void
sign_distances(const uint32_t *block, int words, const uint32_t *planes, ptrdiff_t ahead,
			   Floats *out)
{
	UNROLLED (j, KB_BLOCK_ROWS / LANES)
		out[j] = plane_distances(block + j * LANES, words, planes, KB_PLANES, ahead);
}
#endif

KERNEL float
cut_planes(const float *x, float step, int words, uint32_t *planes, float *shortening)
{
	const int top = (1 << KB_PLANES) - 1;
	const float scale = 1 / step;
	Floats squares = {0}, before = {0}, after = {0};

	for (int w = 0; w < words; w++)
	{
		Ints levels[32 / LANES];

		UNROLLED (j, 32 / LANES)
		{
			Floats value = FLOATS(x + w * 32 + j * LANES) * scale;
			Ints level = __builtin_convertvector((value + (float) (top + 1)) * 0.5F, Ints);
			Floats error;

			level = (level | (level > top)) & (level > 0) & top;
			error = value - to_floats((Words) (2 * level - top));
			squares = fused(error, error, squares);
			before += magnitude(value);
			after += magnitude(value - error);
			levels[j] = level;
		}
		put_levels(levels, planes, w);
	}
	*shortening = total(before) / total(after);
	return total(squares);
}

KERNEL float
cut_signs(const float *x, int words, uint32_t *signs)
{
	Floats sum = {0};

	for (int w = 0; w < words; w++)
	{
		signs[w] = 0;
		for (int i = 0; i < 32; i += LANES)
		{
			signs[w] |= greater(FLOATS(x + w * 32 + i), splat(0)) << i;
			sum += magnitude(FLOATS(x + w * 32 + i));
		}
	}
	return total(sum);
}

KERNEL int
filter_signs(const KbSignFilter *filter, const uint32_t *blocks, int first, int rows, KbHit *hits)
{
	const KbSignFilter f = *filter;
	const ptrdiff_t ahead = f.ahead ? f.ahead - (const char *) blocks : 0;
	const float full = (float) (((1 << KB_PLANES) - 1) * 32 * f.words) + f.lift;
	Floats distances[KB_BLOCK_ROWS / LANES];
	int count = 0;

	for (int row = 0; row < rows; row += LANES)
	{
		const uint32_t *lanes = block_lanes(blocks, f.words + 2, row);
		Floats along = FLOATS(lanes + f.words * KB_BLOCK_ROWS) * f.unit;
		Floats across = FLOATS(lanes + (f.words + 1) * KB_BLOCK_ROWS) * f.unit;
		Floats norm2 = fused(along, along, across * across);
		Floats agreement, pull;

		if (row % KB_BLOCK_ROWS == 0)
			sign_distances(lanes, f.words, f.planes, ahead, distances);
		agreement = full - 2 * distances[row % KB_BLOCK_ROWS / LANES];
		prefetch_line(lanes + f.words * KB_BLOCK_ROWS, ahead);
		prefetch_line(lanes + (f.words + 1) * KB_BLOCK_ROWS, ahead);
		if (f.certain)
			pull = f.gain * agreement * along + f.spread * across;
		else
		{
			const Floats inverse = 1 / (along + 1e-30F),
						 cross = f.gain * agreement * norm2 * inverse;
			const Ints excess = (Ints) (cross - norm2),
					   gap2 = (Ints) (f.query2 - (Floats) (excess & (excess > 0)));

			pull = cross + across * inverse *
							   root(norm2 * (f.spread + f.slope * (Floats) (gap2 & (gap2 > 0))));
		}
		count = keep_hits(f.square * norm2 - pull, splat(f.limit), first + row, rows - row, hits,
						  count);
	}
	return count;
}
