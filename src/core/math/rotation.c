/* A random rotation by sign flips and Walsh-Hadamard transforms (Ailon and Chazelle, 2009). */
#include "core/math/rotation.h"

#include <math.h>
#include <string.h>

#include "core/simd/kernels.h"
#include "core/math/random.h"

#define ROUNDS 3

KbRotation *
kb_rotation_create(const KbAllocator *allocator, int dims, uint64_t seed)
{
	int padded = (dims + 31) / 32 * 32;
	int span = 1 << (31 - __builtin_clz((unsigned) padded));
	KbRotation *rotation = allocator->alloc(sizeof(KbRotation) + sizeof(float) * ROUNDS * span);
	KbRandom random = kb_random(seed, 0);
	float size = 1 / sqrtf((float) span);

	rotation->dims = dims;
	rotation->padded = padded;
	rotation->span = span;
	for (int i = 0; i < ROUNDS * span; i++)
		rotation->signs[i] = kb_random_next(&random) & 1 ? size : -size;
	return rotation;
}

static void
mix_halves(float *restrict a, float *restrict b, int n)
{
	for (int i = 0; i < n; i++)
	{
		float sum = (a[i] + b[i]) * 0.70710678F;

		b[i] = (a[i] - b[i]) * 0.70710678F;
		a[i] = sum;
	}
}

void
kb_rotate(const KbRotation *rotation, float *x)
{
	const int span = rotation->span, padded = rotation->padded;

	memset(x + rotation->dims, 0, sizeof(float) * (padded - rotation->dims));
	kb_kernels->hadamard(x, rotation->signs, span);
	kb_kernels->hadamard(x + padded - span, rotation->signs + span, span);
	if (span == padded)
		return;
	/* The two transforms may barely overlap, which would leave the energy on one side. */
	mix_halves(x, x + padded / 2, padded / 2);
	kb_kernels->hadamard(x, rotation->signs + span + span, span);
}
