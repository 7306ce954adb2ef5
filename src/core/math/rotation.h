/* A seeded random rotation in O(d log d): rounds of sign flips and Walsh-Hadamard transforms. */
#ifndef KB_CORE_MATH_ROTATION_H
#define KB_CORE_MATH_ROTATION_H

#include <stdint.h>

#include "core/allocator.h"

typedef struct KbRotation
{
	int dims;
	int padded; /* dims, rounded up to whole 32-bit words of signs */
	int span;   /* the largest power of two that fits in `padded` */
	float signs[];
} KbRotation;

/* One allocation. */
extern KbRotation *kb_rotation_create(const KbAllocator *allocator, int dims, uint64_t seed);

/* Reads x[0 .. dims) and writes x[0 .. padded). */
extern void kb_rotate(const KbRotation *rotation, float *x);

#endif
