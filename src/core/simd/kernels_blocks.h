/* The part of kernels_body.h that sets many points against a panel. */

/* `count` queries against two registers of the panel, all sums staying in registers. */
PRIMITIVE void
panel_tile(const float *const *queries, int count, const float *panel, int dims, float *out)
{
	Floats sums[4][2] = {{{0}}};

	for (int i = 0; i < dims; i++)
		UNROLLED (q, count)
			UNROLLED (j, 2)
			{
				Floats gap = FLOATS(panel + i * KB_PANEL + j * LANES) - queries[q][i];

				sums[q][j] = fused(gap, gap, sums[q][j]);
			}
	UNROLLED (q, count)
		UNROLLED (j, 2)
			*(Floats *) (out + q * KB_PANEL + j * LANES) = sums[q][j];
}

KERNEL void
panel_distances(const float *const *queries, int count, const float *panel, int dims, float *out)
{
	for (int p = 0; p < KB_PANEL; p += 2 * LANES)
	{
		int q = 0;

		for (; q + 4 <= count; q += 4)
			panel_tile(queries + q, 4, panel + p, dims, out + q * KB_PANEL + p);
		for (; q < count; q++)
			panel_tile(queries + q, 1, panel + p, dims, out + q * KB_PANEL + p);
	}
}

#define LARGER_PARTNER(m) (widest = greatest(widest, (Ints) PARTNER(widest, m)))

PRIMITIVE Ints
greatest(Ints a, Ints b)
{
	Ints larger_a = a > b;

	return (a & larger_a) | (b & ~larger_a);
}

PRIMITIVE int32_t
greatest_lane(Ints widest)
{
	EACH_LANE_BIT(LARGER_PARTNER);
	return widest[0];
}

/* The last load steps back to stay inside the point, which has LANES dimensions or more. */
#define EACH_REGISTER(at, dims)                                                                    \
	for (int i = 0, at = 0; i < (dims); i += LANES, at = i + LANES <= (dims) ? i : (dims) -LANES)

KERNEL void
to_bytes(const float *x, const float *origin, int dims, bool for_panel, uint32_t *out)
{
	const int words = (dims + 3) / 4;
	Ints bits = {0}, sum = {0};
	Floats squares = {0};
	float widest, scale, trailer[KB_BYTE_TRAILER];
	int32_t widest_bits;

	/* Floats that are not negative order as their bits do. */
	EACH_REGISTER (at, dims)
		bits = greatest(bits, (Ints) magnitude(FLOATS(x + at) - FLOATS(origin + at)));
	widest_bits = greatest_lane(bits);
	memcpy(&widest, &widest_bits, sizeof widest);
	scale = (for_panel ? 63 : 127) / (widest + 1e-30F);
	out[words - 1] = 0;
	EACH_REGISTER (at, dims)
	{
		Floats gap = FLOATS(x + at) - FLOATS(origin + at);
		Ints level = __builtin_convertvector(gap * scale + 128.5F, Ints) - 128;
		Ints fresh = (Ints){XOR_LANES(0)} >= i - at;

		*(Bytes *) ((uint8_t *) out + at) =
			__builtin_convertvector(level + (for_panel ? 64 : 0), Bytes);
		sum += level & fresh;
		squares += (Floats) ((Ints) (gap * gap) & fresh);
	}
	trailer[0] = total(squares);
	trailer[1] = 1 / scale;
	trailer[2] = (float) (int32_t) total_words((Words) sum);
	memcpy(out + words, trailer, sizeof trailer);
}

PRIMITIVE void
byte_tile(const uint32_t *points, int count, const uint32_t *panel, int words, float *out)
{
	const size_t stride = words + KB_BYTE_TRAILER;
	Ints sums[4][2] = {{{0}}};

	for (int w = 0; w < words; w++)
		UNROLLED (q, count)
			UNROLLED (j, 2)
				sums[q][j] = add_products(sums[q][j], WORDS(panel + w * KB_PANEL + j * LANES),
										  points[q * stride + w]);
	UNROLLED (q, count)
		UNROLLED (j, 2)
		{
			const uint32_t *lengths = panel + words * KB_PANEL + j * LANES;
			float trailer[KB_BYTE_TRAILER];
			Floats product;

			memcpy(trailer, points + q * stride + words, sizeof trailer);
			product = (to_floats((Words) sums[q][j]) - 64 * trailer[2]) * trailer[1] *
					  FLOATS(lengths + KB_PANEL);
			*(Floats *) (out + q * KB_PANEL + j * LANES) =
				magnitude(FLOATS(lengths) + trailer[0] - 2 * product);
		}
}

KERNEL void
byte_distances(const uint32_t *points, int count, const uint32_t *panel, int words, float *out)
{
	const size_t stride = words + KB_BYTE_TRAILER;

	for (int p = 0; p < KB_PANEL; p += 2 * LANES)
	{
		int q = 0;

		for (; q + 4 <= count; q += 4)
			byte_tile(points + q * stride, 4, panel + p, words, out + q * KB_PANEL + p);
		for (; q < count; q++)
			byte_tile(points + q * stride, 1, panel + p, words, out + q * KB_PANEL + p);
	}
}

KERNEL void
keep_nearest(const float *distances, int rows, int first, int32_t *least, int *nearest)
{
	for (int r = 0; r < rows; r++)
	{
		Ints keys = INT32_MIN - (Ints){0};
		int32_t key;

		/* A distance's lowest bits make way for its lane, which a plain minimum then carries. */
		for (int p = 0; p < KB_PANEL; p += LANES)
			keys = greatest(keys, ~(((Ints) FLOATS(distances + r * KB_PANEL + p) & -KB_PANEL) |
									((Ints){XOR_LANES(0)} + p)));
		key = ~greatest_lane(keys);
		if (first == 0 || (key & -KB_PANEL) < least[r])
		{
			least[r] = key & -KB_PANEL;
			nearest[r] = first + (key & (KB_PANEL - 1));
		}
	}
}
