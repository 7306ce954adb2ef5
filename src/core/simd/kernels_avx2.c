/* The kernels for x86-64 with AVX2, FMA and BMI2. */
#include "core/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TABLE kb_kernels_avx2
#define ISA KB_ISA_AVX2
#define NAME "avx2"
#define TARGET KB_TARGET_AVX2
#define HAS_BMI2
#define HAS_FAST_SCAN
#define LANES 8
#include "core/simd/lanes.h"

#define fused _mm256_fmadd_ps
#define root _mm256_sqrt_ps
#define larger _mm256_max_pd
#define greatest(a, b) ((Ints) _mm256_max_epi32((__m256i) (a), (__m256i) (b)))

/* Counts per byte, by looking up each nibble (Mula, Kurz and Lemire, arXiv:1611.07612). */
PRIMITIVE Words
tally(Words partial, Words x)
{
	const __m256i ones =
		_mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));

	return partial + (Words) _mm256_shuffle_epi8(ones, (__m256i) (x & 0x0f0f0f0f)) +
		   (Words) _mm256_shuffle_epi8(ones, (__m256i) ((x >> 4) & 0x0f0f0f0f));
}

PRIMITIVE Words
tally_total(Words partial)
{
	return (Words) _mm256_madd_epi16(_mm256_maddubs_epi16((__m256i) partial, _mm256_set1_epi8(1)),
									 _mm256_set1_epi16(1));
}

PRIMITIVE unsigned
greater(Floats a, Floats b)
{
	return (unsigned) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

PRIMITIVE unsigned
negative(Ints x)
{
	return (unsigned) _mm256_movemask_ps((__m256) x);
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	return (Words) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) bytes));
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	return sum +
		   (Ints) _mm256_madd_epi16(_mm256_maddubs_epi16((__m256i) a, _mm256_set1_epi32((int) b)),
									_mm256_set1_epi16(1));
}

/*
 * With no vector popcount, a look-up table for each nibble of a sketch is faster than bit planes
 * (FastScan: Andre, Kermarrec and Le Scouarnec, VLDB 2015). These two replace those of
 * kernels_signs.h. A word's tables are for the low nibbles of its bytes 0 and 1, for their high
 * nibbles, and the same for bytes 2 and 3.
 */
PRIMITIVE void
put_levels(const Ints *levels, uint32_t *planes, int w)
{
	const __m256i nibbles = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
	__m128i *tables = (__m128i *) (planes + w * KB_PLANE_WORDS);

	UNROLLED (byte, 4)
	{
		const __m256i both = (__m256i) (levels[byte] | (levels[byte] ^ 15) << 8);
		__m128i *low = tables + byte / 2 * 4 + byte % 2;
		Words table = {0};

		UNROLLED (bit, 4)
			table += (Words) _mm256_shuffle_epi8(
				both, (__m256i) (((Words) nibbles >> bit & 0x01010101) + 0x04040404U * bit));
		_mm256_storeu2_m128i(low + 2, low, (__m256i) table);
	}
}

/* Looks up both nibbles of the bytes of two halves of a block, which `pairs` has interleaved. */
PRIMITIVE Words
look_up(const uint32_t *tables, __m256i pairs)
{
	const Words x = (Words) _mm256_permute4x64_epi64(pairs, 0xd8);

	return (Words) _mm256_shuffle_epi8((__m256i) WORDS(tables), (__m256i) (x & 0x0f0f0f0f)) +
		   (Words) _mm256_shuffle_epi8((__m256i) WORDS(tables + 8),
									   (__m256i) (x >> 4 & 0x0f0f0f0f));
}

/* A word adds at most 480 to a 16-bit sum. */
PRIMITIVE void
sign_distances(const uint32_t *block, int words, const uint32_t *planes, ptrdiff_t ahead,
			   Floats *out)
{
	const __m256i by_byte = _mm256_broadcastsi128_si256(
		_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
	__m256i sums[2] = {{0}};

	for (int w = 0; w < words; w++, block += KB_BLOCK_ROWS, planes += KB_PLANE_WORDS)
	{
		const __m256i a = _mm256_shuffle_epi8((__m256i) WORDS(block), by_byte),
					  b = _mm256_shuffle_epi8((__m256i) WORDS(block + LANES), by_byte);
		/* Even bytes are of the first 8 rows, and odd bytes of the others. */
		const __m256i bytes = (__m256i) (look_up(planes, _mm256_unpacklo_epi8(a, b)) +
										 look_up(planes + 16, _mm256_unpackhi_epi8(a, b)));

		__builtin_prefetch((const char *) block + ahead, 0, 2);
		sums[0] = _mm256_add_epi16(sums[0], bytes);
		sums[1] = _mm256_add_epi16(sums[1], _mm256_srli_epi16(bytes, 8));
	}
	sums[0] = _mm256_sub_epi16(sums[0], _mm256_slli_epi16(sums[1], 8));
	UNROLLED (j, 2)
		out[j] = to_floats((Words) _mm256_cvtepu16_epi32(
			_mm_add_epi16(_mm256_castsi256_si128(sums[j]), _mm256_extracti128_si256(sums[j], 1))));
}

#include "core/simd/kernels_body.h"
#endif
