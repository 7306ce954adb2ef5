/* Fits and applies feature scalings: quantile ranks, standardisation and relevance weights. */
#include <math.h>
#include <stdlib.h>

#include "core/search/neighbor.h"
#include "core/simd/kernels.h"
#include "core/learn/scaling.h"

#define RANK_SAMPLE 2048

/* Far past any fitted value, yet squares and products of it stay finite. */
#define FARTHEST 1e100

/* From -1/2 to 1/2. A value that equals several knots goes to the middle of them. */
static double
rank(const double *knots, double x)
{
	int below = 0, through = 0;
	double place;

	for (int step = KB_KNOTS / 2; step > 0; step /= 2)
	{
		below += (knots[below + step - 1] < x) * step;
		through += (knots[through + step - 1] <= x) * step;
	}
	below += knots[below] < x;
	through += knots[through] <= x;

	if (through > below)
		place = (below + through - 1) / 2.0;
	else if (below == 0 || below == KB_KNOTS)
		place = below == 0 ? 0 : KB_KNOTS - 1;
	else
	{
		double low = knots[below - 1], high = knots[below];
		double half = isinf(high - low) ? 0.5 : 1;

		place = below - 1 + (x * half - low * half) / (high * half - low * half);
	}
	return place / (KB_KNOTS - 1) - 0.5;
}

static inline double
clamp(double x)
{
	return x > FARTHEST ? FARTHEST : x < -FARTHEST ? -FARTHEST : x == x ? x + 0.0 : 0;
}

const double *
kb_scale(const KbScaling *scaling, const double *x, double *work)
{
	size_t dims = scaling->dims;

	if (scaling->knots != NULL)
	{
		for (size_t i = 0; i < dims; i++)
			work[i] = rank(scaling->knots + i * KB_KNOTS, x[i]);
		x = work;
	}
	if (scaling->gain != NULL)
	{
		for (size_t i = 0; i < dims; i++)
			work[i] = clamp((x[i] - scaling->shift[i]) * scaling->gain[i]);
		x = work;
	}
	if (scaling->matrix != NULL)
	{
		for (int row = 0; row < scaling->out_dims; row++)
			work[dims + row] = clamp(kb_kernels->dot(scaling->matrix + row * dims, x, (int) dims));
		x = work + dims;
	}
	return x;
}

void
kb_fit_ranks(const KbAllocator *allocator, const KbExamples *examples, KbScaling *scaling)
{
	int count = examples->count < RANK_SAMPLE ? examples->count : RANK_SAMPLE;
	double *knots = allocator->alloc(sizeof(double) * KB_KNOTS * examples->dims);
	double *values = allocator->alloc(sizeof(double) * count);

	scaling->knots = knots;
	for (int i = 0; i < examples->dims; i++, knots += KB_KNOTS)
	{
		allocator->check_interrupts();
		for (int n = 0; n < count; n++)
			values[n] = ((const double *) examples->rows[n].point)[i];
		qsort(values, count, sizeof *values, kb_compare_doubles);
		for (int knot = 0; knot < KB_KNOTS; knot++)
			knots[knot] = values[knot * (count - 1) / (KB_KNOTS - 1)];

		/* The ends come from every row, so that a rare value keeps a place of its own. */
		for (int n = count; n < examples->count; n++)
		{
			double x = ((const double *) examples->rows[n].point)[i];

			knots[0] = x < knots[0] ? x : knots[0];
			knots[KB_KNOTS - 1] = x > knots[KB_KNOTS - 1] ? x : knots[KB_KNOTS - 1];
		}
	}
	allocator->release(values);
}

typedef struct Moments
{
	double *mean;
	double *variance;
	double *between; /* the variance of the groups' means */
} Moments;

/* The moments of each scaled feature, by Welford's update. */
static Moments
measure(const KbAllocator *allocator, const KbExamples *examples, const KbScaling *scaling)
{
	size_t dims = examples->dims;
	double *work = allocator->alloc(sizeof(double) * 2 * dims), total = 0;
	double *sums = allocator->alloc(sizeof(double) * dims * examples->group_count);
	double *sizes = allocator->alloc(sizeof(double) * examples->group_count);
	Moments moments = {allocator->alloc(sizeof(double) * dims),
					   allocator->alloc(sizeof(double) * dims),
					   allocator->alloc(sizeof(double) * dims)};

	for (int n = 0; n < examples->count; n++)
	{
		const double *x = kb_scale(scaling, examples->rows[n].point, work);
		double copies = examples->rows[n].copies, *sum = sums + examples->groups[n] * dims;

		allocator->check_interrupts();
		total += copies;
		sizes[examples->groups[n]] += copies;
		for (size_t i = 0; i < dims; i++)
		{
			double gap = x[i] - moments.mean[i];

			moments.mean[i] += gap * (copies / total);
			moments.variance[i] += copies * gap * (x[i] - moments.mean[i]);
			sum[i] += copies * x[i];
		}
	}
	for (int group = 0; group < examples->group_count; group++)
		for (size_t i = 0; i < dims && sizes[group] > 0; i++)
		{
			double gap = sums[group * dims + i] / sizes[group] - moments.mean[i];

			moments.between[i] += sizes[group] / total * gap * gap;
		}
	for (size_t i = 0; i < dims; i++)
		moments.variance[i] /= total;
	allocator->release(work);
	allocator->release(sums);
	allocator->release(sizes);
	return moments;
}

void
kb_fit_standard(const KbAllocator *allocator, const KbExamples *examples, KbScaling *scaling)
{
	double *shift = allocator->alloc(sizeof(double) * examples->dims);
	double *gain = allocator->alloc(sizeof(double) * examples->dims);
	Moments moments;

	/* First bring each feature near 1 by a power of two, so that no square overflows. */
	for (int n = 0; n < examples->count; n++)
		for (int i = 0; i < examples->dims; i++)
		{
			double size = fabs(((const double *) examples->rows[n].point)[i]);

			gain[i] = size > gain[i] ? size : gain[i];
		}
	for (int i = 0; i < examples->dims; i++)
		gain[i] = gain[i] > 0x1p-1020 ? ldexp(1, -ilogb(gain[i])) : 0;
	scaling->shift = shift;
	scaling->gain = gain;

	moments = measure(allocator, examples, scaling);
	for (int i = 0; i < examples->dims; i++)
	{
		double spread = sqrt(moments.variance[i]);

		shift[i] = spread > 0 ? moments.mean[i] / gain[i] : 0;
		gain[i] = spread > 0 && isfinite(gain[i] / spread) ? gain[i] / spread : 0;
	}
}

void
kb_fit_relevance(const KbAllocator *allocator, const KbExamples *examples, KbScaling *scaling)
{
	Moments moments = measure(allocator, examples, scaling);
	double *gain = moments.between;

	for (int i = 0; i < examples->dims; i++)
		gain[i] = moments.variance[i] > 0 ? sqrt(moments.between[i] / moments.variance[i]) : 0;
	if (scaling->gain == NULL)
		scaling->shift = moments.mean;
	else
		for (int i = 0; i < examples->dims; i++)
			gain[i] *= scaling->gain[i];
	scaling->gain = gain;
}
