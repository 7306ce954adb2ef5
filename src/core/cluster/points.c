/* Reading points of any form as floats, and their means and lengths. */
#include "core/cluster/points.h"

#include <string.h>

#include "core/quantize/cube.h"
#include "core/simd/kernels.h"
#include "core/quantize/quantize.h"

/* Lengths are judged by about this many points. */
#define LENGTH_POINTS 16

/* Coordinates whose medians are found side by side. */
#define LANES 16

static inline void
order_pair(double *restrict low, double *restrict high)
{
	for (int i = 0; i < LANES; i++)
	{
		const double a = low[i], b = high[i];

		low[i] = a < b ? a : b;
		high[i] = a > b ? a : b;
	}
}

/* Sorts each lane, with no branch on the values, by Batcher's odd-even merging network. */
static void
sort_lanes(double values[][LANES], int count)
{
	for (int run = 1; run < count; run *= 2)
		for (int gap = run; gap > 0; gap /= 2)
			for (int start = gap % run; start + gap < count; start += 2 * gap)
				for (int i = start; i < start + gap && i + gap < count; i++)
					if ((i ^ (i + gap)) < 2 * run)
						order_pair(values[i], values[i + gap]);
}

static void
fit_frame(KbFrame *frame, const double *const *rows, int count)
{
	const int used = count < KB_FRAME_ROWS ? count : KB_FRAME_ROWS, dims = frame->dims;
	const size_t stride = count / used;
	double values[KB_FRAME_ROWS][LANES] = {{0}}, size;
	int equal = 0;

	for (int first = 0; first < dims; first += LANES)
	{
		const size_t bytes = sizeof(double) * (dims - first < LANES ? dims - first : LANES);

		for (int r = 0; r < used; r++)
			memcpy(values[r], rows[r * stride] + first, bytes);
		sort_lanes(values, used);
		memcpy(frame->origin + first, values[used / 2], bytes);
	}
	for (int r = 0; r < used; r++)
	{
		values[r][0] = kb_kernels->widest_gap(rows[r * stride], frame->origin, dims);
		equal += values[r][0] == 0;
	}
	sort_lanes(values, used);
	size = equal < used ? values[(equal + used) / 2][0]
						: kb_kernels->widest_gap(rows[0], rows[count - 1], dims);
	for (int i = 0; i < dims && size == 0; i++)
		size = fabs(frame->origin[i]);
	frame->unit = size > 0 ? kb_unit_of(size) : 1;
}

void
kb_points_frame(const KbAllocator *allocator, KbPoints *points, const KbFrame *frame)
{
	const int dims = points->dims;
	float *zero = allocator->alloc(sizeof(float) * 3 * dims);

	if (frame == NULL)
	{
		KbFrame *fitted = allocator->alloc(KB_FRAME_BYTES(dims));

		*fitted = (KbFrame){dims, 1};
		if (points->form == KB_DOUBLES)
			fit_frame(fitted, (const double *const *) points->item, points->count);
		frame = fitted;
	}
	points->frame = frame;
	points->zero = zero;
	points->buffer = zero + dims;
	for (int i = 0; i < dims && points->zero != NULL; i++)
		if (fabs(frame->origin[i]) > 100 * frame->unit)
			points->zero = NULL;
		else
			zero[i] = (float) (-frame->origin[i] / frame->unit);
}

void
kb_frame_widen(const KbFrame *frame, const float *restrict x, double scale, double *restrict out)
{
	for (int i = 0; i < frame->dims; i++)
	{
		double value = (frame->origin[i] + x[i] * frame->unit) * scale;

		value = value < KB_LARGEST ? value : KB_LARGEST;
		out[i] = value > -KB_LARGEST ? value : -KB_LARGEST;
	}
}

static void
narrow(const KbFrame *frame, const double *x, float *out)
{
	const float reach = 1e15F;

	if (kb_kernels->narrow(x, frame->origin, 1 / frame->unit, frame->dims, out) < reach * reach)
		return;
	for (int i = 0; i < frame->dims; i++)
		out[i] = fminf(fmaxf(out[i], -reach), reach);
}

const float *
kb_point(const KbPoints *points, int i)
{
	const int ahead = i + (points->bytes < 256 ? 8 : 2), dims = points->dims;
	float *out = points->buffer;

	for (int at = 0; ahead < points->count && at < points->bytes && at < 2048; at += 64)
		__builtin_prefetch((const char *) points->item[ahead] + at);
	if (points->form == KB_FLOATS)
		return points->item[i];
	if (points->form == KB_DOUBLES)
		narrow(points->frame, points->item[i], out);
	else
		kb_cube_point(points->item[i], points->bytes, out, dims);
	if (points->form == KB_UNIT_BITS)
	{
		const float scale = 1 / sqrtf(fmaxf(kb_squared_distance(out, points->zero, dims), 1));

		for (int d = 0; d < dims; d++)
			out[d] *= scale;
	}
	return out;
}

KbPoints
kb_quick_form(KbPoints points)
{
	if (points.form == KB_DOUBLES || points.bytes > KB_CUBE_DIMS / 8)
	{
		points.form = KB_FLOATS;
		points.bytes = (int) sizeof(float) * points.dims;
	}
	return points;
}

KbPoints
kb_some_points(const KbAllocator *allocator, KbPoints points, int most)
{
	KbPoints some = kb_quick_form(points);
	const size_t copied = some.form != points.form ? some.bytes : 0;

	some.count = most < points.count ? most : points.count;
	some.item = allocator->alloc((sizeof(void *) + copied) * some.count);
	for (int i = 0; i < some.count; i++)
	{
		const int at = (int) ((int64_t) i * points.count / some.count);
		char *copy = (char *) (some.item + some.count) + i * copied;

		some.item[i] = copied ? memcpy(copy, kb_point(&points, at), copied) : points.item[at];
	}
	return some;
}

KbBuckets
kb_fill_buckets(const KbAllocator *allocator, KbPoints points, const int *label, int labels)
{
	const void **item =
		allocator->alloc(sizeof(void *) * points.count + sizeof(int) * (labels + 2));
	int *start = (int *) (item + points.count);

	for (int i = 0; i < points.count; i++)
		start[label[i] + 2]++;
	for (int l = 0; l < labels; l++)
		start[l + 2] += start[l + 1];
	for (int i = 0; i < points.count; i++)
		item[start[label[i] + 1]++] = points.item[i];
	points.item = item;
	return (KbBuckets){points, start};
}

float
kb_squared_distance(const float *a, const float *b, int dims)
{
	float sums[16] = {0}, sum = 0;
	int i = 0;

	for (; i + 16 <= dims; i += 16)
		for (int j = 0; j < 16; j++)
			sums[j] += (a[i + j] - b[i + j]) * (a[i + j] - b[i + j]);
	for (; i < dims; i++)
		sum += (a[i] - b[i]) * (a[i] - b[i]);
	for (int j = 0; j < 16; j++)
		sum += sums[j];
	return sum;
}

void
kb_add_gaps(KbPoints points, const float *from, float *restrict sum)
{
	for (int p = 0; p < points.count; p++)
	{
		const float *point = kb_point(&points, p);

		for (int i = 0; i < points.dims; i++)
			sum[i] += point[i] - from[i];
	}
}

void
kb_mean(KbPoints points, float *restrict mean)
{
	const size_t bytes = sizeof(float) * points.dims;
	const float *first = memcpy(points.buffer + points.dims, kb_point(&points, 0), bytes);

	kb_add_gaps(points, first, memset(mean, 0, bytes));
	for (int i = 0; i < points.dims; i++)
		mean[i] = first[i] + mean[i] / (float) points.count;
}

void
kb_add_lengths(KbPoints points, KbLengths *lengths)
{
	const int step = points.count > LENGTH_POINTS ? points.count / LENGTH_POINTS : 1;

	for (int p = 0; p < points.count && points.zero != NULL; p += step)
	{
		double square = kb_squared_distance(kb_point(&points, p), points.zero, points.dims);

		lengths->count++;
		lengths->sum += sqrt(square);
		lengths->squares += square;
	}
}

double
kb_move_to_sphere(KbPoints points, KbLengths lengths, float *centre)
{
	double mean, length, shift, spread, gain;

	if (lengths.count == 0)
		return 1;
	mean = lengths.sum / lengths.count;
	spread = sqrt(fmax(lengths.squares / lengths.count - mean * mean, 0));
	length = sqrt(kb_squared_distance(centre, points.zero, points.dims));
	shift = mean - length;
	if (!(shift > 1e-5 * mean && length > 1e-3 * mean))
		return 1;
	gain = shift / length * fmin(fmax(1.25 - 5 * spread / shift, 0), 1);
	for (int i = 0; i < points.dims; i++)
		centre[i] += (centre[i] - points.zero[i]) * (float) gain;
	return 1 + gain;
}
