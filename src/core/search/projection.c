/* Single-precision and PCA projections of points, for bounds on their distances. */
#include <string.h>

#include "core/math/pca.h"
#include "core/search/projection.h"
#include "core/search/tile.h"

#define AXES_MIN_DIMS 25
#define AXES_MIN_ROWS 2048
#define FRAME_SAMPLE 256

typedef struct Sample
{
	const KbRow *rows;
	int count;
	int size;
} Sample;

static const double *
sample_point(Sample sample, int n)
{
	return sample.rows[(int64_t) n * sample.count / sample.size].point;
}

/* Fills `centred`, and returns its squared length. */
static double
centre_point(KbProjection *projection, const double *x)
{
	double *restrict out = projection->centred;
	double scale = 1, unit = projection->unit;

	if (projection->metric == KB_COSINE)
	{
		double square = kb_kernels->dot(x, x, projection->dims);

		if (square > 1e-200 && square < 1e200)
			scale = 1 / sqrt(square);
		else
		{
			/* A zero vector may lie anywhere; an extreme one gets no projection. */
			for (int i = 0; i < projection->dims; i++)
				scale = x[i] != 0 ? NAN : scale;
		}
	}
	for (int i = 0; i < projection->dims; i++)
		out[i] = (x[i] * scale - projection->mean[i]) * unit;
	return kb_kernels->dot(out, out, projection->dims);
}

bool
kb_project(KbProjection *projection, const double *x)
{
	int dims = projection->dims;
	double square = centre_point(projection, x), rest = square;

	if (!(square < 1e30))
		return false;
	for (int i = 0; i < dims; i++)
		projection->narrow[i] = (float) projection->centred[i];
	for (int a = 0; a < projection->axis_count; a++)
	{
		double along =
			kb_kernels->dot(projection->centred, projection->axes + (size_t) a * dims, dims);

		projection->projected[a] = (float) along;
		rest -= along * along;
	}
	if (projection->axis_count > 0)
		projection->projected[projection->axis_count] = rest > 0 ? (float) sqrt(rest) : 0;

	projection->rounding =
		sqrt(projection->metric == KB_L1 ? square * dims : square) * 0x1p-18 + 1e-15;
	/* A cosine distance, half the squared distance, has an absolute error of its own. */
	if (projection->metric == KB_COSINE)
		projection->rounding += 4e-6 * projection->unit;
	return true;
}

/* Centres on the points within `limit`, and returns the new mean squared norm. */
static double
move_mean(const KbAllocator *allocator, KbProjection *projection, Sample sample, double limit)
{
	double *sum = allocator->alloc(projection->dims * sizeof(double)), square = 0;
	int count = 0;

	for (int n = 0; n < sample.size; n++)
		if (centre_point(projection, sample_point(sample, n)) <= limit)
		{
			count++;
			for (int i = 0; i < projection->dims; i++)
				sum[i] += projection->centred[i];
		}
	for (int i = 0; i < projection->dims && count > 0; i++)
		projection->mean[i] += sum[i] / count;
	allocator->release(sum);
	for (int n = 0; n < sample.size; n++)
		square += centre_point(projection, sample_point(sample, n)) / sample.size;
	return square;
}

/* Rounding grows with the distance from the mean, so outliers must not drag the mean away. */
static void
choose_mean_and_unit(const KbAllocator *allocator, KbProjection *projection, Sample sample)
{
	double square = move_mean(allocator, projection, sample,
							  move_mean(allocator, projection, sample, INFINITY));

	if (square > 0)
		projection->unit = isfinite(square) ? 1 / sqrt(square) : NAN;
}

/* Axes found on the even rows of the sample must keep most of the variance of the odd ones. */
static void
choose_axes(const KbAllocator *allocator, KbProjection *projection, Sample sample)
{
	size_t dims = projection->dims, bytes = dims * sizeof(double);
	double *even = allocator->alloc(sample.size / 2 * bytes), lost = 0, total = 0;

	for (int n = 0; n < sample.size / 2; n++)
	{
		centre_point(projection, sample_point(sample, 2 * n));
		memcpy(even + n * dims, projection->centred, bytes);
	}
	projection->axes = allocator->alloc(KB_MAX_AXES * bytes);
	projection->projected = allocator->alloc((KB_MAX_AXES + 1) * sizeof(float));
	projection->axis_count = kb_principal_axes(
		allocator, even, sample.size / 2, projection->dims,
		dims > KB_MAX_AXES ? KB_MAX_AXES - 1 : projection->dims, projection->axes);
	allocator->release(even);
	for (int n = 1; n < sample.size && kb_project(projection, sample_point(sample, n)); n += 8)
	{
		total += kb_kernels->dot(projection->centred, projection->centred, projection->dims);
		lost += pow(projection->projected[projection->axis_count], 2);
	}
	if (lost < 0.3 * total && projection->axis_count > 0)
		projection->projected_dims = projection->axis_count + 1;
	else
	{
		projection->axis_count = 0;
		projection->projected = projection->narrow;
	}
}

float *
kb_projection_build(const KbAllocator *allocator, KbProjection *projection, KbMetric metric,
					const KbRow *rows, int count, int dims)
{
	float *all;

	*projection = (KbProjection){.metric = metric,
								 .dims = dims,
								 .projected_dims = dims,
								 .mean = allocator->alloc(dims * sizeof(double)),
								 .unit = 1,
								 .code_size = (sizeof(KbCode) + dims + 7) / 8 * 8,
								 .centred = allocator->alloc(dims * sizeof(double)),
								 .narrow = allocator->alloc(dims * sizeof(float))};
	projection->projected = projection->narrow;
	choose_mean_and_unit(allocator, projection,
						 (Sample){rows, count, count < FRAME_SAMPLE ? count : FRAME_SAMPLE});
	if (metric != KB_L1 && dims >= AXES_MIN_DIMS && count >= AXES_MIN_ROWS)
		choose_axes(allocator, projection, (Sample){rows, count, count > 20000 ? 2048 : 512});
	if (metric != KB_L1 && dims > KB_MAX_AXES && projection->axis_count == 0)
		return NULL;
	if (projection->axis_count > 0 && dims > KB_MAX_AXES)
		projection->codes = allocator->alloc(count * projection->code_size);

	all = allocator->alloc(sizeof(float) * count * projection->projected_dims);
	for (size_t n = 0; n < (size_t) count; n++)
	{
		allocator->check_interrupts();
		if (!kb_project(projection, rows[n].point))
		{
			allocator->release(all);
			return NULL;
		}
		memcpy(all + n * projection->projected_dims, projection->projected,
			   projection->projected_dims * sizeof(float));
		if (projection->codes != NULL)
			kb_encode_residual(&(KbCoder){dims}, kb_zeros, projection->centred,
							   (KbCode *) (projection->codes + n * projection->code_size));
	}
	return all;
}

void
kb_distance_bounds(const KbProjection *projection, uint32_t row, float score, double bounds[2])
{
	double distance, off = projection->rounding;

	if (projection->codes != NULL)
	{
		const KbCode *code = (const KbCode *) (projection->codes + row * projection->code_size);

		score = kb_kernels->code_sum(KB_SUM_SQUARES, projection->narrow, code->level, NULL,
									 (float) code->low, (float) code->step, projection->dims);
		/* The second term is for decoding in floats. */
		off +=
			code->error + (fabs(code->low) + 256 * code->step) * sqrt(projection->dims) * 0x1p-20;
	}
	distance = projection->metric == KB_L1 ? score : sqrtf(score);
	bounds[0] = (distance - off) * (1 / KB_PROJECTION_MARGIN);

	/* The parts that the axes miss, if any, may point in opposite directions. */
	if (projection->codes == NULL && projection->axis_count > 0)
		distance += 2 * (projection->projected[projection->axis_count] + off);
	bounds[1] = (distance + off) * KB_PROJECTION_MARGIN;
}
