/* Distances in double precision, safe from overflow, underflow and cancellation. */
#include "core/math/distance.h"

#include <float.h>
#include <math.h>

#include "core/simd/kernels.h"

/*
 * Each distance is first taken straight from the kernels. Only when that overflows, underflows or
 * cancels is it taken again, scaled by a power of two, which rounds nothing.
 */

static double
euclidean(const double *a, const double *b, int dims)
{
	double sum = kb_kernels->squared_gaps(a, b, dims);
	double scale;

	if ((sum >= 0x1p-1000 && sum <= DBL_MAX) || isnan(sum))
		return sqrt(sum);
	if (sum == 0 && kb_kernels->widest_gap(a, b, dims) == 0)
		return 0;

	scale = sum > 1 ? 0x1p-600 : 0x1p600;
	sum = 0;
	for (int i = 0; i < dims; i++)
	{
		double gap = (a[i] - b[i]) * scale;

		sum += gap * gap;
	}
	return sqrt(sum) / scale;
}

static double
inner_product(const double *a, const double *b, int dims)
{
	const double shrink = 0x1p-530;
	double sum = kb_kernels->dot(a, b, dims);
	double huge = 0;

	if (isfinite(sum))
		return sum;

	/* Huge products may cancel, so they are kept apart from the rest. */
	sum = 0;
	for (int i = 0; i < dims; i++)
	{
		if (fabs(a[i] * b[i]) < 0x1p1000)
			sum += a[i] * b[i];
		else
			huge += (a[i] * shrink) * (b[i] * shrink);
	}
	return huge / shrink / shrink + sum;
}

double
kb_unit_scale(const double *x, int dims)
{
	static const double origin[256];
	double largest = 0;
	int exponent = 0;

	for (int i = 0; i < dims; i += 256)
	{
		double size = kb_kernels->widest_gap(x + i, origin, dims - i < 256 ? dims - i : 256);

		largest = size > largest ? size : largest;
	}
	if (isfinite(largest))
		(void) frexp(largest, &exponent);
	return ldexp(1, exponent < -1000 ? 1000 : exponent > 1000 ? -1000 : -exponent);
}

/* A vector, a power of two that brings it near unit size, and its squared length at that size. */
typedef struct Scaled
{
	const double *x;
	double scale;
	double square;
} Scaled;

static double
scaled_dot(Scaled a, Scaled b, int dims)
{
	double sum = 0;

	if (a.scale == 1 && b.scale == 1)
		return kb_kernels->dot(a.x, b.x, dims);
	for (int i = 0; i < dims; i++)
		sum += (a.x[i] * a.scale) * (b.x[i] * b.scale);
	return sum;
}

static Scaled
scaled(const double *x, int dims)
{
	Scaled v = {x, 1, kb_kernels->dot(x, x, dims)};

	if (v.square < 0x1p-500 || v.square > 0x1p500)
	{
		v.scale = kb_unit_scale(x, dims);
		v.square = scaled_dot(v, v, dims);
	}
	return v;
}

/* 1 - cos loses a small angle; half the squared chord between the unit vectors keeps it. */
static double
small_angle(Scaled a, Scaled b, int dims)
{
	const double unit_a = 1 / sqrt(a.square), unit_b = 1 / sqrt(b.square);
	double chord = 0, radial = 0;

	for (int i = 0; i < dims; i++)
	{
		double u = a.x[i] * a.scale * unit_a, v = b.x[i] * b.scale * unit_b;

		chord += (u - v) * (u - v);
		radial += (u - v) * (u + v);
	}

	/* The radial part is the lengths' rounding; what is left under 2^-101 is the coordinates'. */
	chord -= radial * radial / 4;
	return chord < 0x1p-101 ? 0 : chord / 2;
}

static double
cosine(const double *x, const double *y, int dims)
{
	Scaled a = scaled(x, dims), b = scaled(y, dims);
	double lengths = sqrt(a.square * b.square);
	double distance;

	if (lengths == 0 || !isfinite(lengths))
		return NAN;
	distance = 1 - scaled_dot(a, b, dims) / lengths;
	if (distance < 0x1p-20)
		return small_angle(a, b, dims);
	return distance > 2 ? 2 : distance;
}

double
kb_float_distance(KbMetric metric, const double *a, const double *b, int dims)
{
	switch (metric)
	{
		case KB_L2:
			return euclidean(a, b, dims);
		case KB_COSINE:
			return cosine(a, b, dims);
		case KB_INNER:
			return 0 - inner_product(a, b, dims); /* never -0 */
		default:
			return kb_kernels->absolute_gaps(a, b, dims);
	}
}

double
kb_bit_distance(KbMetric metric, const uint8_t *a, const uint8_t *b, int bytes)
{
	uint32_t hamming = kb_kernels->hamming(a, b, bytes);

	if (metric == KB_HAMMING)
		return hamming;
	return kb_jaccard(hamming, kb_kernels->ones(a, bytes) + kb_kernels->ones(b, bytes));
}
