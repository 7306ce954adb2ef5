/* The kernels for x86-64 with AVX2, FMA and BMI2. */
#include "core/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TABLE kb_kernels_avx2
#define ISA KB_ISA_AVX2
#define NAME "avx2"
#define TARGET KB_TARGET_AVX2
#define HAS_BMI2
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

#include "core/simd/kernels_body.h"
#endif
