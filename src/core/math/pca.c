/* Principal axes by randomized subspace iteration (Halko, Martinsson and Tropp, 2011). */
#include <math.h>
#include <string.h>

#include "core/math/pca.h"
#include "core/simd/kernels.h"
#include "core/math/random.h"

#define ROUNDS 2

/* Gram-Schmidt, twice over for full precision. Drops the rows that add no direction. */
static int
orthonormalize(double *axes, int count, size_t dims)
{
	int kept = 0;

	for (int a = 0; a < count; a++)
	{
		double *restrict axis = memmove(axes + kept * dims, axes + a * dims, dims * sizeof *axes);
		double before = kb_kernels->dot(axis, axis, (int) dims), after;

		for (int pass = 0; pass < 2 * kept; pass++)
		{
			const double *other = axes + pass % kept * dims;
			double along = kb_kernels->dot(axis, other, (int) dims);

			for (size_t i = 0; i < dims; i++)
				axis[i] -= along * other[i];
		}
		after = kb_kernels->dot(axis, axis, (int) dims);
		if (!(after > 1e-20 * before && after > 1e-200))
			continue;
		after = 1 / sqrt(after);
		for (size_t i = 0; i < dims; i++)
			axis[i] *= after;
		kept++;
	}
	return kept;
}

int
kb_principal_axes(const KbAllocator *allocator, const double *sample, int count, int dims,
				  int wanted, double *axes)
{
	double *columns = allocator->alloc(sizeof(double) * count * dims);
	double *along = allocator->alloc(sizeof(double) * count);
	KbRandom random = kb_random(0, 0);

	for (size_t n = 0; n < (size_t) count; n++)
		for (size_t i = 0; i < (size_t) dims; i++)
			columns[i * count + n] = sample[n * dims + i];

	for (int round = 0; round < ROUNDS; round++)
	{
		for (size_t a = 0; a < (size_t) wanted; a++)
		{
			allocator->check_interrupts();
			for (size_t n = 0; n < (size_t) count; n++)
				along[n] = round == 0 ? kb_random_unit(&random) - 0.5
									  : kb_kernels->dot(sample + n * dims, axes + a * dims, dims);
			for (size_t i = 0; i < (size_t) dims; i++)
				axes[a * dims + i] = kb_kernels->dot(columns + i * count, along, count);
		}
		wanted = orthonormalize(axes, wanted, dims);
	}
	allocator->release(columns);
	allocator->release(along);
	return wanted;
}
