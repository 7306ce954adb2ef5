/* True distances against long double, whose exponent holds any product of doubles. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/math/distance.h"

#define MOST_DIMS 300

/* `error` gets the size of the terms, to which rounding errors are proportional. */
static long double
reference(KbMetric metric, const double *a, const double *b, int dims, long double *error)
{
	long double squares = 0, gaps = 0, ab = 0, terms = 0, aa = 0, bb = 0;

	for (int i = 0; i < dims; i++)
	{
		long double x = a[i], y = b[i];

		squares += (x - y) * (x - y);
		gaps += fabsl(x - y);
		ab += x * y;
		terms += fabsl(x * y);
		aa += x * x;
		bb += y * y;
	}
	*error = metric == KB_INNER ? terms : 1;
	if (metric == KB_INNER)
		return -ab;
	if (metric == KB_COSINE)
		return 1 - ab / sqrtl(aa) / sqrtl(bb);
	return *error = metric == KB_L2 ? sqrtl(squares) : gaps;
}

static void
check_metrics(const double *a, const double *b, int dims)
{
	const KbKernels *table = kb_kernels;

	for (KbMetric metric = KB_L2; metric <= KB_L1; metric++)
	{
		long double error, want = reference(metric, a, b, dims, &error);
		double got = kb_float_distance(metric, a, b, dims), swapped;

		if (isnan(want))
			CHECK(isnan(got), "metric %d: %g", metric, got);
		else if (fabsl(want) > DBL_MAX)
			CHECK(got == (double) want, "metric %d: %g, not %Lg", metric, got, want);
		else
			CHECK(fabsl(got - want) <= error * 1e-14L + dims * 0x1p-1074L,
				  "metric %d, %d dims: %.17g, not %.17Lg", metric, dims, got, want);

		kb_kernels = kb_kernels_for(KB_ISA_PLAIN);
		swapped = kb_float_distance(metric, b, a, dims);
		kb_kernels = table;
		CHECK(got == swapped || isnan(want), "metric %d: %a and %a", metric, got, swapped);
	}
}

static void
magnitudes(void)
{
	static const double sizes[] = {0, 2e-323, 1e-310, 1e-300, 1e-162, 1e-151, 1e-76,
								   1, 1e76,   1e150,  1e154,  1e162,  1e300,  1.7e308};
	static const int lengths[] = {1, 2, 17, MOST_DIMS};
	KbRandom random = kb_random(2, 0);
	double a[MOST_DIMS], b[MOST_DIMS];

	for (int s = 0; s < COUNT_OF(sizes) * COUNT_OF(sizes); s++)
		for (int l = 0; l < COUNT_OF(lengths); l++)
		{
			for (int i = 0; i < lengths[l]; i++)
			{
				a[i] = sizes[s / COUNT_OF(sizes)] * random_signed(&random);
				b[i] = sizes[s % COUNT_OF(sizes)] * random_signed(&random);
			}
			check_metrics(a, b, lengths[l]);

			/* One coordinate of another size, then a twin that differs in only that one. */
			a[0] = b[0];
			check_metrics(a, b, lengths[l]);
			memcpy(b, a, sizeof(double) * (size_t) lengths[l]);
			b[0] /= 2;
			check_metrics(a, b, lengths[l]);

			CHECK(kb_float_distance(KB_L2, a, a, lengths[l]) == 0, "size %d", s);
			CHECK(!(kb_float_distance(KB_COSINE, a, a, lengths[l]) > 0), "size %d", s);
		}
}

static void
small_angles(void)
{
	KbRandom random = kb_random(3, 0);
	double a[MOST_DIMS], b[MOST_DIMS];

	for (int exponent = -10; exponent < 14; exponent++)
	{
		const double gap = ldexp(1, exponent);

		/* Lagrange's identity gives the sine with no cancellation. */
		double sine = 1e8 * gap / hypot(1e8, 1e8) / hypot(1e8, 1e8 + gap);
		double want = 2 * pow(sin(asin(sine) / 2), 2);
		double got =
			kb_float_distance(KB_COSINE, (double[]){1e8, 1e8}, (double[]){1e8, 1e8 + gap}, 2);

		CHECK(fabs(got / want - 1) < 1e-4, "gap %g: %g, not %g", gap, got, want);
	}
	for (int dims = 1; dims <= MOST_DIMS; dims++)
	{
		double factor = 0.01 + 10 * kb_random_unit(&random);

		for (int i = 0; i < dims; i++)
		{
			a[i] = random_signed(&random);
			b[i] = a[i] * factor;
		}
		CHECK(kb_float_distance(KB_COSINE, a, b, dims) == 0, "parallel, %d dims", dims);
	}
}

static void
cancelling_products(void)
{
	double got =
		kb_float_distance(KB_INNER, (double[]){1e300, 3, 1e300}, (double[]){1e300, 2, -1e300}, 3);

	CHECK(got == -6, "%g", got);
	CHECK(!signbit(kb_float_distance(KB_INNER, (double[]){0}, (double[]){1}, 1)), "-0");
}

/* The operators look for bad input only after a result that is not finite. */
static void
non_finite_input(void)
{
	static const double values[] = {NAN, INFINITY, -INFINITY, 0, 1e-320, 1, 1e308};

	for (KbMetric metric = KB_L2; metric <= KB_L1; metric++)
		for (int bad = 0; bad < 3; bad++)
			for (int other = 0; other < COUNT_OF(values); other++)
				for (int at = 0; at < 19; at++)
				{
					double a[19] = {0}, b[19] = {0};

					a[at] = values[bad];
					b[at] = values[other];
					CHECK(!isfinite(kb_float_distance(metric, a, b, 19)) &&
							  !isfinite(kb_float_distance(metric, b, a, 19)),
						  "metric %d: %g and %g", metric, a[at], b[at]);
				}
}

static void
bit_distances(void)
{
	for (unsigned pair = 0; pair < 1 << 16; pair++)
	{
		uint8_t a = (uint8_t) pair, b = (uint8_t) (pair >> 8);
		double apart = __builtin_popcount(a ^ b), either = __builtin_popcount(a | b);

		CHECK(kb_bit_distance(KB_HAMMING, &a, &b, 1) == apart, "%x", pair);
		CHECK(kb_bit_distance(KB_JACCARD, &a, &b, 1) == (pair ? apart / either : 0), "%x", pair);
	}
}

int
main(void)
{
	with_each_kernel_table(magnitudes);
	with_each_kernel_table(small_angles);
	with_each_kernel_table(cancelling_products);
	with_each_kernel_table(non_finite_input);
	with_each_kernel_table(bit_distances);
	return 0;
}
