/*
 * Stochastic gradient ascent from the identity. Each step draws a batch of rows and scores the
 * first LANES of them, the anchors, against all of it. Every array is LANES floats wide, and every
 * sum has a fixed order, so the vector width changes no result.
 */
#include <math.h>
#include <string.h>

#include "core/math/pca.h"
#include "core/simd/kernels.h"
#include "core/learn/nca.h"
#include "core/math/random.h"

#define LANES KB_NCA_DIMS
#define BATCH 512
#define MAX_ROWS 16384
#define AXES_SAMPLE 512

/* A step's length, as a share of the map's. It falls to zero over the run. */
#define RATE 0.08f
#define MOMENTUM 0.8f

/* An anchor maximises log(p + SOFTENING), p being its group's share of its neighbours. */
#define SOFTENING 0.3f

#define INLINE static inline __attribute__((always_inline))

typedef float Line[LANES];

/* Aligned as a Part is. */
typedef struct Batch
{
	Line x[BATCH];
	Line mapped[BATCH];
	Line pull[BATCH];  /* [row][anchor] */
	Line force[BATCH]; /* the gradient at each mapped row */
	Line across[LANES];
	Line map[LANES];
	Line gradient[LANES];
	Line velocity[LANES];
	int groups[BATCH];
	int size;
	int anchors;
	int dims;
} Batch;

/* Sixteen lanes, which the compiler splits to suit the CPU. */
typedef float Part __attribute__((vector_size(64), may_alias));
#define PARTS (LANES / 16)

/* The first `parts` of out = the sum of weights[n * stride] * lines[n]. */
INLINE void
combine(float *out, const float *weights, size_t stride, Line *lines, int count, int parts)
{
	Part even[PARTS] = {{0}}, odd[PARTS] = {{0}};
	int n = 0;

	for (; n + 1 < count; n += 2)
		for (int p = 0; p < parts; p++)
		{
			even[p] += weights[n * stride] * ((Part *) lines[n])[p];
			odd[p] += weights[(n + 1) * stride] * ((Part *) lines[n + 1])[p];
		}
	for (int p = 0; p < parts; p++)
	{
		if (n < count)
			even[p] += weights[n * stride] * ((Part *) lines[n])[p];
		((Part *) out)[p] = even[p] + odd[p];
	}
}

/* The sum of the first `parts` of a line, or of their squares. */
INLINE float
add_up(const float *line, int parts, bool squares)
{
	typedef float Quad __attribute__((vector_size(16), may_alias));
	Part sum = {0};
	Quad quad;

	for (int p = 0; p < parts; p++)
		if (squares)
			sum += ((Part *) line)[p] * ((Part *) line)[p];
		else
			sum += ((Part *) line)[p];
	quad = (((Quad *) &sum)[0] + ((Quad *) &sum)[1]) + (((Quad *) &sum)[2] + ((Quad *) &sum)[3]);
	return (quad[0] + quad[1]) + (quad[2] + quad[3]);
}

/* Sets pull to the squared distances, less each anchor's own squared length. */
INLINE void
measure_batch(Batch *restrict batch, float *restrict least, int parts)
{
	for (int row = 0; row < batch->size; row++)
		combine(batch->mapped[row], batch->x[row], 1, batch->map, batch->dims, parts);
	for (int i = 0; i < batch->dims; i++)
		for (int a = 0; a < LANES; a++)
			batch->across[i][a] = -2 * batch->mapped[a][i];
	for (int row = 0; row < batch->size; row++)
		combine(batch->pull[row], batch->mapped[row], 1, batch->across, batch->dims, PARTS);

	for (int a = 0; a < LANES; a++)
		least[a] = batch->pull[a][a] = INFINITY;
	for (int row = 0; row < batch->size; row++)
	{
		float *restrict pull = batch->pull[row], square = add_up(batch->mapped[row], parts, true);

		for (int a = 0; a < LANES; a++)
		{
			pull[a] += square;
			least[a] = pull[a] < least[a] ? pull[a] : least[a];
		}
	}
}

/* Turns the distances into the derivative of each anchor's score by each of them. */
INLINE void
weigh_batch(Batch *restrict batch, const float *restrict least)
{
	Line total = {0}, own = {0}, scale;

	for (int row = 0; row < batch->size; row++)
		for (int a = 0; a < LANES; a++)
		{
			/* (1 - x / 16)^16 stands in for exp(-x), and is cut off before it is denormal. */
			float near = 1 - (batch->pull[row][a] - least[a]) * (1.0f / 16);

			near = near > 0.25f ? near : 0.25f;
			near *= near;
			near *= near;
			near *= near;
			near *= near;
			batch->pull[row][a] = near;
			total[a] += near;
			own[a] += near * (float) (batch->groups[row] == batch->groups[a]);
		}
	for (int a = 0; a < LANES; a++)
	{
		own[a] /= total[a];
		scale[a] = a < batch->anchors ? 1 / (total[a] * (own[a] + SOFTENING)) : 0;
	}
	for (int row = 0; row < batch->size; row++)
		for (int a = 0; a < LANES; a++)
			batch->pull[row][a] *=
				(own[a] - (float) (batch->groups[row] == batch->groups[a])) * scale[a];
}

/* `parts` is a constant, and covers the features. */
INLINE void
find_gradient_in(Batch *restrict batch, int parts)
{
	Line least;
	Part sum[PARTS];

	measure_batch(batch, least, parts);
	weigh_batch(batch, least);
	for (int row = 0; row < batch->size; row++)
	{
		float pulled = add_up(batch->pull[row], PARTS, false);

		combine((float *) sum, batch->pull[row], 1, batch->mapped, batch->anchors, parts);
		for (int p = 0; p < parts; p++)
			((Part *) batch->force[row])[p] = pulled * ((Part *) batch->mapped[row])[p] - sum[p];
	}
	/* An anchor's pulls add up to zero, so its own position drops out. */
	for (int a = 0; a < batch->anchors; a++)
	{
		combine((float *) sum, (float *) batch->pull + a, LANES, batch->mapped, batch->size, parts);
		for (int p = 0; p < parts; p++)
			((Part *) batch->force[a])[p] -= sum[p];
	}
	for (int i = 0; i < batch->dims; i++)
		combine(batch->gradient[i], (float *) batch->x + i, LANES, batch->force, batch->size,
				parts);
}

INLINE void
find_gradient(Batch *batch)
{
	if (batch->dims <= 16)
		find_gradient_in(batch, 1);
	else if (batch->dims <= 32)
		find_gradient_in(batch, 2);
	else
		find_gradient_in(batch, PARTS);
}

KB_VARIANTS(find_gradient, Batch *);

static double
length_of(Line *lines, int count)
{
	double square = 0;

	for (int n = 0; n < count; n++)
		square += add_up(lines[n], PARTS, true);
	return sqrt(square);
}

static void
take_step(Batch *batch, float rate)
{
	double slope;
	float step, gain;

	find_gradient_for[kb_kernels->isa](batch);
	slope = length_of(batch->gradient, batch->dims);
	if (!(slope > 1e-4 && slope < 1e18))
		return;
	step = rate * (float) length_of(batch->map, batch->dims);
	gain = (float) ((1 - MOMENTUM) / slope);
	for (int n = 0; n < batch->dims; n++)
		for (int i = 0; i < LANES; i++)
		{
			batch->velocity[n][i] = MOMENTUM * batch->velocity[n][i] + gain * batch->gradient[n][i];
			batch->map[n][i] += step * batch->velocity[n][i];
		}
}

/* The scaled rows, less their mean, one after another. */
static double *
gather(const KbAllocator *allocator, const KbExamples *examples, const KbScaling *scaling,
	   int count)
{
	size_t dims = scaling->out_dims;
	double *points = allocator->alloc(sizeof(double) * dims * count);
	double *mean = allocator->alloc(sizeof(double) * dims);
	double *work = allocator->alloc(sizeof(double) * 2 * scaling->dims);

	for (size_t n = 0; n < (size_t) count; n++)
	{
		allocator->check_interrupts();
		memcpy(points + n * dims, kb_scale(scaling, examples->rows[n].point, work),
			   dims * sizeof(double));
		for (size_t i = 0; i < dims; i++)
			mean[i] += points[n * dims + i];
	}
	for (size_t i = 0; i < dims; i++)
		mean[i] /= count;
	for (size_t n = 0; n < (size_t) count; n++)
		for (size_t i = 0; i < dims; i++)
			points[n * dims + i] -= mean[i];
	return points;
}

/* The median squared distance from a row to its nearest other point, within a batch's worth. */
static double
typical_gap(const double *points, int count, size_t dims)
{
	double gaps[LANES] = {0};
	int anchors = count < LANES ? count : LANES;

	for (int a = 0; a < anchors; a++)
	{
		double least = INFINITY;
		int at = a;

		for (int n = 0; n < count && n < 2 * BATCH; n++)
		{
			double gap = kb_kernels->squared_gaps(points + a * dims, points + n * dims, (int) dims);

			least = gap > 0 && gap < least ? gap : least;
		}
		for (; at > 0 && gaps[at - 1] > least; at--)
			gaps[at] = gaps[at - 1];
		gaps[at] = least;
	}
	return gaps[anchors / 2];
}

static void
climb(const KbAllocator *allocator, Batch *batch, const float *points, const int *groups, int count)
{
	int steps = count < 1800 ? 45 : count > 12000 ? 300 : count / 40;
	int *deck = allocator->alloc(sizeof(int) * count);
	KbRandom random = kb_random(0, 0);

	batch->size = count < BATCH ? count : BATCH;
	batch->anchors = count < LANES ? count : LANES;
	for (int i = 0; i < batch->dims; i++)
		batch->map[i][i] = 1;
	for (int n = 0; n < count; n++)
		deck[n] = n;
	for (int step = 0; step < steps; step++)
	{
		allocator->check_interrupts();
		for (int row = 0; row < batch->size; row++)
		{
			int at = row + (int) kb_random_below(&random, count - row), n = deck[at];

			deck[at] = deck[row];
			deck[row] = n;
			memcpy(batch->x[row], points + (size_t) n * batch->dims, batch->dims * sizeof(float));
			batch->groups[row] = groups[n];
		}
		take_step(batch, RATE * (float) (steps - step) / (float) steps);
	}
}

void
kb_fit_nca(const KbAllocator *allocator, const KbExamples *examples, KbScaling *scaling)
{
	int count = examples->count < MAX_ROWS ? examples->count : MAX_ROWS;
	int sampled = count < AXES_SAMPLE ? count : AXES_SAMPLE;
	size_t dims = scaling->dims;
	double *axes = allocator->alloc(sizeof(double) * LANES * dims), *matrix, *points, unit;
	KbScaling reduced = *scaling;
	float *narrow;
	Batch *batch;

	if (dims <= LANES)
		for (size_t i = 0; i < dims; i++)
			axes[i * dims + i] = 1;
	else
	{
		reduced.out_dims =
			kb_principal_axes(allocator, gather(allocator, examples, scaling, sampled), sampled,
							  scaling->dims, LANES, axes);
		reduced.matrix = axes;
	}
	points = gather(allocator, examples, &reduced, count);
	unit = sqrt(2 / typical_gap(points, count, reduced.out_dims));
	if (!(unit > 1e-80 && unit < 1e80))
		return;

	narrow = allocator->alloc(sizeof(float) * count * reduced.out_dims);
	for (size_t i = 0; i < (size_t) count * reduced.out_dims; i++)
	{
		/* An outlier is pulled in, or its square would swamp a float. */
		double x = points[i] * unit;

		narrow[i] = (float) (x > 300 ? 300 : x < -300 ? -300 : x);
	}
	batch = (Batch *) (((uintptr_t) allocator->alloc(sizeof *batch + 63) + 63) & ~(uintptr_t) 63);
	batch->dims = reduced.out_dims;
	climb(allocator, batch, narrow, examples->groups, count);

	matrix = allocator->alloc(sizeof(double) * batch->dims * dims);
	for (int out = 0; out < batch->dims; out++)
		for (int a = 0; a < batch->dims; a++)
			for (size_t i = 0; i < dims; i++)
				matrix[out * dims + i] += batch->map[a][out] * unit * axes[a * dims + i];
	scaling->matrix = matrix;
	scaling->out_dims = batch->dims;
}
