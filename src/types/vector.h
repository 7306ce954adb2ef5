/* float8[] seen as a vector. */
#ifndef KB_VECTOR_H
#define KB_VECTOR_H

#include "fmgr.h"

#define KB_MAX_DIMS 16000

typedef struct KbVector
{
	const double *x;
	int dims;
} KbVector;

/*
 * Detoasts in the current context. Raises an error for an empty, nested or overlong array, a
 * NULL element, NaN or infinity.
 */
extern KbVector kb_vector(Datum value);

/* Raises the error for vectors, or bitvecs, of unequal length. */
extern void kb_check_same_length(int a, int b);

#endif
