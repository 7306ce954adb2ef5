/* Arrays of numbers read as vectors of doubles. */
#ifndef KB_TYPES_VECTOR_H
#define KB_TYPES_VECTOR_H

#include "fmgr.h"

#define KB_MAX_DIMS 16000

typedef struct KbVector
{
	const double *x;
	int dims;
} KbVector;

/* Room to align an array that was stored with a one-byte header. */
typedef struct KbShortArray
{
	double words[17];
} KbShortArray;

/*
 * Detoasts in the current context. Raises an error for an empty, nested or overlong array, a
 * NULL element, NaN or infinity.
 */
extern KbVector kb_vector(Datum value);

/*
 * Argument 0 or 1 of a function, not yet checked for NaN and infinity. It is valid until the
 * function returns. Takes over fn_extra, as kb_detoast_argument does.
 */
extern KbVector kb_vector_argument(FunctionCallInfo fcinfo, int argument, KbShortArray *buffer);

/* Would kb_vector accept the array? */
extern bool kb_is_valid_array(Datum value);

/* A float8[] whose elements the caller fills in through *x. */
extern Datum kb_vector_new(int dims, double **x);

/* Raises the error for NaN or infinity. */
extern void kb_check_finite(KbVector vector);

/* Raises the error for vectors, or bitvecs, of unequal length. */
extern void kb_check_same_length(int a, int b);

#endif
