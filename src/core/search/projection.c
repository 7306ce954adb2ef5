#include <string.h>

#include "core/math/pca.h"
#include "core/search/projection.h"
#include "core/simd/kernels.h"

#define MAX_AXES 64
#define AXES_MIN_DIMS 25
#define AXES_MIN_ROWS 2048
#define FRAME_SAMPLE 256

/* centred[i] is about low + step * levels[i], and `error` from that in all. */
typedef struct Code
{
	float low;
	float step;
	float error;
	uint8_t levels[];
} Code;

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
centre_point(KbImages *images, const double *x)
{
	double *restrict out = images->centred;
	double scale = 1, unit = images->unit;

	if (images->metric == KB_COSINE)
	{
		double square = kb_kernels->dot(x, x, images->dims);

		if (square > 1e-200 && square < 1e200)
			scale = 1 / sqrt(square);
		else
		{
			/* A zero vector may lie anywhere; an extreme one gets no image. */
			for (int i = 0; i < images->dims; i++)
				scale = x[i] != 0 ? NAN : scale;
		}
	}
	for (int i = 0; i < images->dims; i++)
		out[i] = (x[i] * scale - images->centre[i]) * unit;
	return kb_kernels->dot(out, out, images->dims);
}

bool
kb_image_of(KbImages *images, const double *x)
{
	int dims = images->dims;
	double square = centre_point(images, x), rest = square;

	if (!(square < 1e30))
		return false;
	for (int i = 0; i < dims; i++)
		images->narrow[i] = (float) images->centred[i];
	for (int a = 0; a < images->axis_count; a++)
	{
		double along = kb_kernels->dot(images->centred, images->axes + (size_t) a * dims, dims);

		images->image[a] = (float) along;
		rest -= along * along;
	}
	if (images->axis_count > 0)
		images->image[images->axis_count] = rest > 0 ? (float) sqrt(rest) : 0;

	images->rounding = sqrt(images->metric == KB_L1 ? square * dims : square) * 0x1p-18 + 1e-15;
	/* A cosine distance, half the squared span, has an absolute error of its own. */
	if (images->metric == KB_COSINE)
		images->rounding += 4e-6 * images->unit;
	return true;
}

/* Moves the centre to the mean of the points within `limit`; returns the new mean squared length.
 */
static double
recentre(const KbAllocator *allocator, KbImages *images, Sample sample, double limit)
{
	double *sum = allocator->alloc(images->dims * sizeof(double)), square = 0;
	int count = 0;

	for (int n = 0; n < sample.size; n++)
		if (centre_point(images, sample_point(sample, n)) <= limit)
		{
			count++;
			for (int i = 0; i < images->dims; i++)
				sum[i] += images->centred[i];
		}
	for (int i = 0; i < images->dims && count > 0; i++)
		images->centre[i] += sum[i] / count;
	allocator->release(sum);
	for (int n = 0; n < sample.size; n++)
		square += centre_point(images, sample_point(sample, n)) / sample.size;
	return square;
}

/* Rounding grows with the distance from the centre, so outliers must not drag the centre away. */
static void
choose_frame(const KbAllocator *allocator, KbImages *images, Sample sample)
{
	double square =
		recentre(allocator, images, sample, recentre(allocator, images, sample, INFINITY));

	if (square > 0)
		images->unit = isfinite(square) ? 1 / sqrt(square) : NAN;
}

/* Axes found on the even rows of the sample must keep most of the variance of the odd ones. */
static void
choose_axes(const KbAllocator *allocator, KbImages *images, Sample sample)
{
	size_t dims = images->dims, bytes = dims * sizeof(double);
	double *even = allocator->alloc(sample.size / 2 * bytes), lost = 0, total = 0;

	for (int n = 0; n < sample.size / 2; n++)
	{
		centre_point(images, sample_point(sample, 2 * n));
		memcpy(even + n * dims, images->centred, bytes);
	}
	images->axes = allocator->alloc(MAX_AXES * bytes);
	images->image = allocator->alloc((MAX_AXES + 1) * sizeof(float));
	images->axis_count =
		kb_principal_axes(allocator, even, sample.size / 2, images->dims,
						  dims > MAX_AXES ? MAX_AXES - 1 : images->dims, images->axes);
	allocator->release(even);
	for (int n = 1; n < sample.size && kb_image_of(images, sample_point(sample, n)); n += 8)
	{
		total += kb_kernels->dot(images->centred, images->centred, images->dims);
		lost += pow(images->image[images->axis_count], 2);
	}
	if (lost < 0.3 * total && images->axis_count > 0)
		images->image_dims = images->axis_count + 1;
	else
	{
		images->axis_count = 0;
		images->image = images->narrow;
	}
}

static void
write_code(const KbImages *images, const double *zeros, Code *code)
{
	double range[2], errors[2], step;

	kb_kernels->gap_range(images->centred, zeros, images->dims, range);
	step = (range[1] - range[0]) / 255 + 1e-30;
	kb_kernels->round_code(images->centred, zeros, range[0], step, images->dims, code->levels, NULL,
						   errors);
	code->low = (float) range[0];
	code->step = (float) step;
	/* The second term is for decoding in floats. */
	code->error = (float) (sqrt(errors[1]) * step * KB_IMAGE_MARGIN +
						   (fabs(range[0]) + fabs(range[1])) * sqrt(images->dims) * 0x1p-20);
}

float *
kb_images_build(const KbAllocator *allocator, KbImages *images, KbMetric metric, const KbRow *rows,
				int count, int dims)
{
	double *zeros = allocator->alloc(dims * sizeof(double));
	float *all;

	*images = (KbImages){.metric = metric,
						 .dims = dims,
						 .image_dims = dims,
						 .centre = allocator->alloc(dims * sizeof(double)),
						 .unit = 1,
						 .code_size = (sizeof(Code) + dims + 3) / 4 * 4,
						 .centred = allocator->alloc(dims * sizeof(double)),
						 .narrow = allocator->alloc(dims * sizeof(float))};
	images->image = images->narrow;
	choose_frame(allocator, images,
				 (Sample){rows, count, count < FRAME_SAMPLE ? count : FRAME_SAMPLE});
	if (metric != KB_L1 && dims >= AXES_MIN_DIMS && count >= AXES_MIN_ROWS)
		choose_axes(allocator, images, (Sample){rows, count, count > 20000 ? 2048 : 512});
	if (images->axis_count > 0 && dims > MAX_AXES)
		images->codes = allocator->alloc(count * images->code_size);

	all = allocator->alloc(sizeof(float) * count * images->image_dims);
	for (size_t n = 0; n < (size_t) count; n++)
	{
		allocator->check_interrupts();
		if (!kb_image_of(images, rows[n].point))
		{
			allocator->release(all);
			return NULL;
		}
		memcpy(all + n * images->image_dims, images->image, images->image_dims * sizeof(float));
		if (images->codes != NULL)
			write_code(images, zeros, (Code *) (images->codes + n * images->code_size));
	}
	return all;
}

void
kb_span_bounds(const KbImages *images, uint32_t row, float score, double bounds[2])
{
	double span, off = images->rounding;

	if (images->codes != NULL)
	{
		const Code *code = (const Code *) (images->codes + row * images->code_size);

		score = kb_kernels->code_sum(KB_SUM_SQUARES, images->narrow, code->levels, NULL, code->low,
									 code->step, images->dims);
		off += code->error;
	}
	span = images->metric == KB_L1 ? score : sqrtf(score);
	bounds[0] = (span - off) * (1 / KB_IMAGE_MARGIN);

	/* The parts that the axes miss, if any, may point in opposite directions. */
	if (images->codes == NULL && images->axis_count > 0)
		span += 2 * (images->image[images->axis_count] + off);
	bounds[1] = (span + off) * KB_IMAGE_MARGIN;
}
