/* The kernels for AArch64. */
#include "core/simd/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define TABLE kb_kernels_neon
#define ISA KB_ISA_NEON
#define NAME "neon"
#define TARGET
#define LANES 4
#include "core/simd/lanes.h"

#define root vsqrtq_f32
#define larger vmaxq_f64
#define greatest vmaxq_s32

PRIMITIVE Words
tally(Words partial, Words x)
{
	return partial + (Words) vcntq_u8((uint8x16_t) x);
}

PRIMITIVE Words
tally_total(Words partial)
{
	return vpaddlq_u16(vpaddlq_u8((uint8x16_t) partial));
}

PRIMITIVE unsigned
negative(Ints x)
{
	return vaddvq_u32((Words) (x >> 31) & (Words){1, 2, 4, 8});
}

PRIMITIVE unsigned
greater(Floats a, Floats b)
{
	return negative(a > b);
}

PRIMITIVE Floats
fused(Floats a, Floats b, Floats c)
{
	return vfmaq_f32(c, a, b);
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	uint32_t four;

	memcpy(&four, bytes, sizeof four);
	return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	const int16x8_t y = vmovl_s8((int8x8_t) vdup_n_u32(b));

	return vpadalq_s16(sum, vpaddq_s16((int16x8_t) vmovl_u8(vget_low_u8((uint8x16_t) a)) * y,
									   (int16x8_t) vmovl_high_u8((uint8x16_t) a) * y));
}

#include "core/simd/kernels_body.h"
#endif
