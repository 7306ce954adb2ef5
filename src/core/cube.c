#include "core/cube.h"

#include <math.h>
#include <string.h>

#include "core/parity.h"
#include "core/random.h"

void
kb_cube_embed(const uint8_t *code, int bytes, double *point, int dims)
{
	memset(point, 0, sizeof(double) * dims);
	for (int i = 0; i < bytes; i++)
		for (unsigned byte = code[i]; byte != 0; byte &= byte - 1)
		{
			int bit = i * 8 + 7 - __builtin_ctz(byte);

			if (bit < dims)
				point[bit] = 1;
			else
				point[bit % dims] += kb_mix((uint64_t) bit) & 1 ? 1 : -1;
		}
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
