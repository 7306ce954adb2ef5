/* The directions in which a sample varies most, roughly: two rounds of subspace iteration. */
#ifndef KB_CORE_MATH_PCA_H
#define KB_CORE_MATH_PCA_H

#include "core/allocator.h"

/*
 * Writes up to `wanted` orthonormal rows of `dims` to `axes`, and returns how many. `sample` holds
 * `count` centred rows of moderate magnitude.
 */
extern int kb_principal_axes(const KbAllocator *allocator, const double *sample, int count,
							 int dims, int wanted, double *axes);

#endif
