/* The kernels for x86-64 with AVX-512, including VPOPCNTDQ and VNNI. */
#include "core/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TABLE kb_kernels_avx512
#define ISA KB_ISA_AVX512
#define NAME "avx512"
#define TARGET KB_TARGET_AVX512
#define HAS_BMI2
#define LANES 16
#include "core/simd/lanes.h"

#define tally_total(partial) (partial)
#define fused _mm512_fmadd_ps
#define root _mm512_sqrt_ps
#define larger _mm512_max_pd
#define greatest(a, b) ((Ints) _mm512_max_epi32((__m512i) (a), (__m512i) (b)))

PRIMITIVE Words
tally(Words partial, Words x)
{
	return partial + (Words) _mm512_popcnt_epi32((__m512i) x);
}

PRIMITIVE unsigned
greater(Floats a, Floats b)
{
	return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}

PRIMITIVE unsigned
negative(Ints x)
{
	return _mm512_movepi32_mask((__m512i) x);
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	return (Words) _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *) bytes));
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	return (Ints) _mm512_dpbusd_epi32((__m512i) sum, (__m512i) a, _mm512_set1_epi32((int) b));
}

#include "core/simd/kernels_body.h"
#endif
