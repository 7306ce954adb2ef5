#include <string.h>

#include "core/borel/panel.h"
#include "core/simd/kernels.h"

#define INLINE static inline __attribute__((always_inline))

INLINE void
sum_lanes(bool gaps, const float *x, const float *panels, int dims, int points, float *out)
{
	for (int first = 0; first < points; first += KB_LANES)
	{
		float sums[KB_LANES] = {0};

		for (int i = 0; i < dims; i++, panels += KB_LANES)
			for (int p = 0; p < KB_LANES; p++)
				sums[p] += gaps ? (panels[p] - x[i]) * (panels[p] - x[i]) : panels[p] * x[i];
		memcpy(out + first, sums, sizeof sums);
	}
}

/* Such floats sort as their bits do, and the compiler can vectorise a minimum of integers. */
INLINE int
first_least(const float *values, int count)
{
	typedef int32_t __attribute__((may_alias)) Bits;
	const Bits *bits = (const Bits *) values;
	int32_t least = INT32_MAX;
	uint32_t first = UINT32_MAX;

	for (int i = 0; i < count; i++)
		least = bits[i] < least ? bits[i] : least;
	for (int i = 0; i < count; i++)
	{
		uint32_t candidate = (uint32_t) i | -(uint32_t) (bits[i] != least);

		first = candidate < first ? candidate : first;
	}
	return (int) first;
}

typedef struct Variant
{
	void (*sum)(bool gaps, const float *x, const float *panels, int dims, int points, float *out);
	int (*least)(const float *values, int count);
} Variant;

#define VARIANT(name, target)                                                                      \
	static target void name##_sum(bool gaps, const float *x, const float *panels, int dims,        \
								  int points, float *out)                                          \
	{                                                                                              \
		if (gaps)                                                                                  \
			sum_lanes(true, x, panels, dims, points, out);                                         \
		else                                                                                       \
			sum_lanes(false, x, panels, dims, points, out);                                        \
	}                                                                                              \
	static target int name##_least(const float *values, int count)                                 \
	{                                                                                              \
		return first_least(values, count);                                                         \
	}                                                                                              \
	static const Variant name = {name##_sum, name##_least}

VARIANT(baseline, );
#if defined(__x86_64__)
VARIANT(avx2, KB_TARGET_AVX2);
VARIANT(avx512, KB_TARGET_AVX512);
#endif

static const Variant *
variant(void)
{
#if defined(__x86_64__)
	if (kb_kernels->isa == KB_ISA_AVX512)
		return &avx512;
	if (kb_kernels->isa == KB_ISA_AVX2)
		return &avx2;
#endif
	return &baseline;
}

void
kb_lanes_squared_gaps(const float *x, const float *panels, int dims, int points, float *out)
{
	variant()->sum(true, x, panels, dims, points, out);
}

void
kb_lanes_dots(const float *x, const float *panels, int dims, int points, float *out)
{
	variant()->sum(false, x, panels, dims, points, out);
}

int
kb_least(const float *values, int count)
{
	return variant()->least(values, count);
}
