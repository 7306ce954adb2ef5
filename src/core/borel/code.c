/* The lossless Z-order code of a vector of doubles, by transposing bit matrices. */
#include <math.h>
#include <string.h>

#include "core/borel/code.h"

#define SIGN_BIT ((uint64_t) 1 << 63)

/* Transposes an 8 x 8 bit matrix whose rows are bytes. */
static inline uint64_t
transpose(uint64_t m)
{
	uint64_t swap = (m ^ m >> 7) & 0x00aa00aa00aa00aaU;

	m ^= swap ^ swap << 7;
	swap = (m ^ m >> 14) & 0x0000cccc0000ccccU;
	m ^= swap ^ swap << 14;
	swap = (m ^ m >> 28) & 0x00000000f0f0f0f0U;
	return m ^ swap ^ swap << 28;
}

/*
 * Eight coordinates at a time: one byte of each is transposed into eight digit planes. Plane p
 * starts at bit p * dims of the code, so a plane's byte may straddle two bytes of the code.
 */
void
kb_code_encode(const double *x, int dims, uint8_t *code)
{
	memset(code, 0, (size_t) dims * 8);
	for (int first = 0; first < dims; first += 8)
	{
		int count = dims - first < 8 ? dims - first : 8;
		uint64_t words[8] = {0};

		for (int i = 0; i < count; i++)
		{
			double value = x[first + i] + 0.0;

			/* These words sort as the numbers do. */
			memcpy(&words[i], &value, sizeof value);
			words[i] = words[i] & SIGN_BIT ? ~words[i] : words[i] | SIGN_BIT;
		}
		for (int byte = 0, at = first; byte < 8; byte++)
		{
			uint64_t planes = 0;

			for (int i = 0; i < 8; i++)
				planes = planes << 8 | (words[i] >> (56 - 8 * byte) & 0xff);
			planes = transpose(planes);
			for (int p = 0; p < 8; p++, planes <<= 8, at += dims)
			{
				unsigned pair = (unsigned) (planes >> 56) << (8 - (at & 7));

				code[at >> 3] |= (uint8_t) (pair >> 8);
				if ((at & 7) + count > 8)
					code[(at >> 3) + 1] |= (uint8_t) pair;
			}
		}
	}
}

bool
kb_code_decode(const uint8_t *code, int dims, double *x)
{
	for (int first = 0; first < dims; first += 8)
	{
		int count = dims - first < 8 ? dims - first : 8;
		uint64_t words[8] = {0};

		for (int byte = 0, at = first; byte < 8; byte++)
		{
			uint64_t planes = 0;

			for (int p = 0; p < 8; p++, at += dims)
			{
				unsigned pair = (unsigned) code[at >> 3] << 8;

				if ((at & 7) + count > 8)
					pair |= code[(at >> 3) + 1];
				planes = planes << 8 | (pair >> (8 - (at & 7)) & 0xff);
			}
			planes = transpose(planes);
			for (int i = 0; i < 8; i++, planes <<= 8)
				words[i] = words[i] << 8 | planes >> 56;
		}
		for (int i = 0; i < count; i++)
		{
			uint64_t bits = words[i] & SIGN_BIT ? words[i] ^ SIGN_BIT : ~words[i];

			memcpy(&x[first + i], &bits, sizeof bits);
			if (bits == SIGN_BIT || !isfinite(x[first + i]))
				return false;
		}
	}
	return true;
}
