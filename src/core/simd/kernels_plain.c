/* The kernels with no intrinsics, for any CPU. */
#include "core/simd/kernels.h"

#define TABLE kb_kernels_plain
#define ISA KB_ISA_PLAIN
#define NAME "plain"
#define TARGET
#define LANES 4
#include "core/simd/lanes.h"

PRIMITIVE Words
tally(Words partial, Words x)
{
	x -= (x >> 1) & 0x55555555;
	x = (x & 0x33333333) + ((x >> 2) & 0x33333333);
	return partial + ((x + (x >> 4)) & 0x0f0f0f0f);
}

PRIMITIVE Words
tally_total(Words partial)
{
	partial = (partial & 0x00ff00ff) + ((partial >> 8) & 0x00ff00ff);
	return (partial & 0xffff) + (partial >> 16);
}

PRIMITIVE unsigned
negative(Ints x)
{
	return (x[0] < 0) | (x[1] < 0) << 1 | (x[2] < 0) << 2 | (x[3] < 0) << 3;
}

PRIMITIVE unsigned
greater(Floats a, Floats b)
{
	return negative(a > b);
}

PRIMITIVE Floats
fused(Floats a, Floats b, Floats c)
{
	return a * b + c;
}

PRIMITIVE Floats
root(Floats x)
{
	return (Floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

PRIMITIVE Words
widen(const uint8_t *bytes)
{
	return (Words){bytes[0], bytes[1], bytes[2], bytes[3]};
}

PRIMITIVE Doubles
larger(Doubles a, Doubles b)
{
	return (Doubles){a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]};
}

PRIMITIVE Ints
greatest(Ints a, Ints b)
{
	return (a & (a > b)) | (b & (a <= b));
}

PRIMITIVE Ints
add_products(Ints sum, Words a, uint32_t b)
{
	for (int shift = 0; shift < 32; shift += 8)
		sum += (Ints) ((a >> shift) & 0xff) * (int8_t) (b >> shift);
	return sum;
}

#include "core/simd/kernels_body.h"
