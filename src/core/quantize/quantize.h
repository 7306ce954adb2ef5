/*
 * How a real vector is stored in a cell: a RaBitQ code (the signs of its rotated residual, called
 * its sketch), which puts it in the Hamming cube, and a scalar-quantized code of 8 or 12 bits (SQ8,
 * SQ12) with a certain bound on the reconstruction error.
 */
#ifndef KB_CORE_QUANTIZE_QUANTIZE_H
#define KB_CORE_QUANTIZE_QUANTIZE_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "core/simd/kernels.h"
#include "core/math/rotation.h"

/* No coordinate given to these functions is larger, so that no gap or length overflows. */
#define KB_LARGEST 0x1p1000

/* Lengths of more cell units than this are not held in floats, whose squares would overflow. */
#define KB_FLOAT_REACH 1e9

/* Stored. Coordinate i is near low + |step| * level[i], measured from the cell's centroid. */
typedef struct KbCode
{
	double low;
	double step;     /* with the sign bit set, measured from zero instead */
	double error;    /* bounds the distance to the vector; 0 if decoding gives the vector itself */
	uint8_t level[]; /* a byte per dimension, then any low bits, packed as code_sum takes them */
} KbCode;

/* Stored. What holds for all rows of a cell. */
typedef struct KbBall
{
	double unit;        /* a power of two that scales the sketches' lengths; 0 until one needs it */
	double radius;      /* no row is further from the centroid */
	double recon_error; /* no row is further from the point that its sketch was made from */
} KbBall;

typedef struct KbCoder
{
	int dims;
	bool l1;   /* are errors L1 distances? They bound the Euclidean ones too. */
	bool sq12; /* do codes have 4 low bits below each byte? */
	int words; /* of a sketch: the signs of the first rotated coordinates */
	const KbRotation *rotation;
	const double *zeros;
} KbCoder;

static inline int
kb_code_bytes(const KbCoder *coder)
{
	return (int) sizeof(KbCode) +
		   (coder->dims + (coder->sq12 ? (coder->dims + 1) / 2 : 0) + 7) / 8 * 8;
}

/* NULL for a code without them: one on a grid, or with no step. */
static inline const uint8_t *
kb_low_bits(const KbCoder *coder, const KbCode *code)
{
	return coder->sq12 && code->step > 0 ? code->level + coder->dims : NULL;
}

/* Low bits cut a step into parts of this size, and the first part's middle is this far down. */
#define KB_FINE_PART (1.0 / (1 << KB_FINE_BITS))
#define KB_FINE_DROP ((1 - KB_FINE_PART) / 2)

/* The power of two at or below x, or the least whose inverse is safe to use. */
static inline double
kb_unit_of(double x)
{
	uint64_t bits;

	memcpy(&bits, &x, sizeof bits);
	bits &= 0x7ff0000000000000U;
	memcpy(&x, &bits, sizeof bits);
	return x > 1 / KB_LARGEST ? x : 1 / KB_LARGEST;
}

/* The length of a vector whose coordinates are all 1, in the norm of the errors. */
static inline double
kb_diagonal(const KbCoder *coder)
{
	return coder->l1 ? coder->dims : sqrt(coder->dims);
}

static inline const double *
kb_code_base(const KbCoder *coder, const KbCode *code, const double *centroid)
{
	return signbit(code->step) ? coder->zeros : centroid;
}

/*
 * Encodes x, which is within `recon_error` of the row's vector, and widens the ball to hold it. The
 * sketch is the signs and two floats. `scratch` holds `padded` floats.
 */
extern void kb_encode(const KbCoder *coder, const double *centroid, const double *x,
					  double recon_error, KbBall *ball, KbCode *code, uint32_t *sketch,
					  float *scratch);

/* Scales x, whose largest magnitude is given, to length 1. A zero vector gives NULL. */
extern const double *kb_normalise(int dims, const double *x, double widest, double *out);

/* Only the SQ8 code of x - centroid. */
extern void kb_encode_residual(const KbCoder *coder, const double *centroid, const double *x,
							   KbCode *code);

/* Returns how far from the row's vector x may be. */
extern double kb_decode(const KbCoder *coder, const double *centroid, const KbCode *code,
						double *x);

#endif
