#include "core/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TABLE kb_kernels_avx2
#define ISA KB_ISA_AVX2
#define NAME "avx2"
#define TARGET KB_TARGET_AVX2
#define LANES 8
#include "core/simd/lanes.h"

/* Counts per byte, by looking up each nibble. */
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

PRIMITIVE Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
}

PRIMITIVE Floats
root(Floats x)
{
	return _mm256_sqrt_ps(x);
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	return (Words) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) bytes));
}

PRIMITIVE Doubles
larger(Doubles a, Doubles b)
{
	return _mm256_max_pd(a, b);
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	return sum +
		   (Ints) _mm256_madd_epi16(_mm256_maddubs_epi16((__m256i) a, _mm256_set1_epi32((int) b)),
									_mm256_set1_epi16(1));
}

#include "core/simd/kernels_body.h"
#endif
