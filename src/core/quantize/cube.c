/* A bit vector's point in real space, its XOR fold, and the tail bounds of parity sketches. */
#include "core/quantize/cube.h"

#include <math.h>
#include <string.h>

#include "core/quantize/parity.h"
#include "core/math/random.h"

#define NIBBLE(n)                                                                                  \
	{                                                                                              \
		((n) &8) != 0, ((n) &4) != 0, ((n) &2) != 0, (n) &1                                        \
	}
#define NIBBLES(n) NIBBLE(n), NIBBLE((n) + 1), NIBBLE((n) + 2), NIBBLE((n) + 3)

void
kb_cube_point(const uint8_t *restrict code, int bytes, float *restrict point, int dims)
{
	static const float nibbles[16][4] = {NIBBLES(0), NIBBLES(4), NIBBLES(8), NIBBLES(12)};
	int at = 0;

	for (; at + 8 <= dims; at += 8)
	{
		memcpy(point + at, nibbles[code[at / 8] >> 4], sizeof *nibbles);
		memcpy(point + at + 4, nibbles[code[at / 8] & 15], sizeof *nibbles);
	}
	for (; at < dims; at++)
		point[at] = (float) (code[at / 8] >> (7 - at % 8) & 1);
	for (int i = KB_CUBE_DIMS / 8; i < bytes; i += 8)
		for (uint64_t word = kb_code_word(code, i, bytes); word != 0; word &= word - 1)
		{
			unsigned bit = (i * 8 + __builtin_ctzll(word)) ^ 7;

			point[bit % KB_CUBE_DIMS] += (float) ((int) (kb_mix(bit) & 1) * 2 - 1);
		}
}

void
kb_cube_embed(const uint8_t *code, int bytes, double *point, int dims)
{
	float floats[KB_CUBE_DIMS];

	kb_cube_point(code, bytes, floats, dims);
	for (int i = 0; i < dims; i++)
		point[i] = floats[i];
}

void
kb_cube_fold(const uint8_t *code, int bytes, uint32_t *folded, int words)
{
	uint8_t *out = (uint8_t *) folded;
	const int width = words * 4;

	memset(out, 0, width);
	for (int start = 0; start < bytes; start += width)
	{
		const int n = bytes - start < width ? bytes - start : width;

		for (int i = 0; i < n; i++)
			out[i] ^= code[start + i];
	}
}

int
kb_rung_for(double radius)
{
	int rung = KB_FIRST_RUNG;

	/* The signal-to-noise ratio peaks at a range of 2.5 radii, and is flat from 1.5 to 6. */
	while (rung < KB_LAST_RUNG && kb_rung_range(rung) < 1.5 * radius)
		rung++;
	return rung;
}

double
kb_rung_cutoff(int rung, int bits, double radius, double z, bool proven)
{
	double rate = kb_parity_rate(kb_rung_range(rung), radius);

	/* Bernstein's bound on the binomial tail, or the normal tail corrected for skew. */
	return bits * rate + z * sqrt(bits * rate * (1 - rate)) +
		   (proven ? z * z / 3 : (z * z - 1) / 6);
}
