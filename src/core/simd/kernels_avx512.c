#include "core/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TABLE kb_kernels_avx512
#define ISA KB_ISA_AVX512
#define NAME "avx512"
#define TARGET KB_TARGET_AVX512
#define LANES 16
#include "core/simd/lanes.h"

PRIMITIVE Words
tally(Words partial, Words x)
{
	return partial + (Words) _mm512_popcnt_epi32((__m512i) x);
}

PRIMITIVE Words
tally_total(Words partial)
{
	return partial;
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

PRIMITIVE Floats
fused(Floats a, Floats b, Floats c)
{
	return _mm512_fmadd_ps(a, b, c);
}

PRIMITIVE Floats
root(Floats x)
{
	return _mm512_sqrt_ps(x);
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	return (Words) _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *) bytes));
}

PRIMITIVE Doubles
larger(Doubles a, Doubles b)
{
	return _mm512_max_pd(a, b);
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	return (Ints) _mm512_dpbusd_epi32((__m512i) sum, (__m512i) a, _mm512_set1_epi32((int) b));
}

#include "core/simd/kernels_body.h"
#endif
