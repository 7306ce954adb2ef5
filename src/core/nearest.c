/*
 * Each float point gets an image: centred, scaled to about 1, narrowed to float and, if it is
 * wide, cut down to its principal coordinates and the length of the rest. Images are never
 * farther apart than their points, give or take rounding, so a tree of images can rule rows out.
 * The true distance decides among the others. Bit strings are scanned.
 */
#include <math.h>
#include <string.h>

#include "core/axes.h"
#include "core/boxtree.h"
#include "core/kernels.h"
#include "core/nearest.h"

#define MAX_AXES 63
#define AXES_MIN_DIMS 25
#define AXES_MIN_ROWS 2048
#define SAMPLE_ROWS 256

struct KbNearest
{
	KbWalk walk; /* first, so that a visit can find the rest */
	const KbHost *host;
	KbMetric metric;
	const KbRow *rows;
	int count;
	int bytes;

	KbBoxTree *tree; /* NULL where rows are scanned */
	int dims;
	int image_dims;
	int axis_count;
	double *centre;
	double *axes;
	double unit;
	double *centred; /* scratch */
	float *image;    /* the query's */

	/* The search in progress. */
	const void *query;
	int k;
	double rounding; /* how far the images of the query and a row near it may be off */
	double radius;   /* the k-th distance so far */
	double *heap;    /* the least distances so far, the greatest on top */
	int heap_size;
	int heap_capacity;
	KbVoter *found;
	int found_count;
	int found_capacity;
};

/* Fills `centred`. Cosine distance is half the squared distance between unit vectors. */
static void
centre_point(KbNearest *nearest, const double *x)
{
	double *restrict out = nearest->centred;
	double scale = 1, unit = nearest->unit;

	if (nearest->metric == KB_COSINE)
	{
		double square = kb_kernels->dot(x, x, nearest->dims);

		if (square > 1e-200 && square < 1e200)
			scale = 1 / sqrt(square);
		else
		{
			/* A zero vector may lie anywhere; an extreme one gets no image. */
			for (int i = 0; i < nearest->dims; i++)
				scale = x[i] != 0 ? NAN : scale;
		}
	}
	for (int i = 0; i < nearest->dims; i++)
		out[i] = (x[i] * scale - nearest->centre[i]) * unit;
}

/* Returns the point's distance from the centre, in units, or NaN if floats cannot hold it. */
static double
make_image(KbNearest *nearest, const double *x, float *image)
{
	const double *centred = nearest->centred;
	int dims = nearest->dims;
	double square, rest;

	centre_point(nearest, x);
	rest = square = kb_kernels->dot(centred, centred, dims);
	if (!(square < 1e30))
		return NAN;
	if (nearest->axis_count == 0)
		for (int i = 0; i < dims; i++)
			image[i] = (float) centred[i];
	else
	{
		for (int a = 0; a < nearest->axis_count; a++)
		{
			double along = kb_kernels->dot(centred, nearest->axes + (size_t) a * dims, dims);

			image[a] = (float) along;
			rest -= along * along;
		}
		image[nearest->axis_count] = rest > 0 ? (float) sqrt(rest) : 0;
	}
	return sqrt(nearest->metric == KB_L1 ? square * dims : square);
}

static const double *
sample_point(const KbNearest *nearest, int n, int samples)
{
	return nearest->rows[(int64_t) n * nearest->count / samples].point;
}

static void
choose_frame(KbNearest *nearest, int samples)
{
	double *mean = nearest->host->alloc(nearest->bytes), square = 0;

	nearest->centre = nearest->host->alloc(nearest->bytes);
	nearest->unit = 1;
	for (int n = 0; n < samples; n++)
	{
		centre_point(nearest, sample_point(nearest, n, samples));
		for (int i = 0; i < nearest->dims; i++)
			mean[i] += nearest->centred[i] / samples;
	}
	nearest->host->release(nearest->centre);
	nearest->centre = mean;
	for (int n = 0; n < samples; n++)
	{
		centre_point(nearest, sample_point(nearest, n, samples));
		square += kb_kernels->dot(nearest->centred, nearest->centred, nearest->dims) / samples;
	}
	if (square > 0)
		nearest->unit = isfinite(square) ? 1 / sqrt(square) : NAN;
}

/* Axes found on one half of the sample must keep most of the variance of the other half. */
static void
choose_axes(KbNearest *nearest)
{
	const KbHost *host = nearest->host;
	size_t dims = nearest->dims;
	double *sample = host->alloc((size_t) SAMPLE_ROWS * nearest->bytes), lost = 0, total = 0;

	for (int n = 0; n < SAMPLE_ROWS; n++)
	{
		centre_point(nearest, sample_point(nearest, 2 * n, 2 * SAMPLE_ROWS));
		memcpy(sample + n * dims, nearest->centred, nearest->bytes);
	}
	nearest->axes = host->alloc((size_t) MAX_AXES * nearest->bytes);
	nearest->axis_count =
		kb_principal_axes(host, sample, SAMPLE_ROWS, nearest->dims,
						  dims > MAX_AXES ? MAX_AXES : nearest->dims - 1, nearest->axes);
	host->release(sample);
	for (int n = 1; n < 2 * SAMPLE_ROWS; n += 8)
	{
		total +=
			pow(make_image(nearest, sample_point(nearest, n, 2 * SAMPLE_ROWS), nearest->image), 2);
		lost += pow(nearest->image[nearest->axis_count], 2);
	}
	if (!(lost < 0.3 * total))
		nearest->axis_count = 0;
}

static void
plant_tree(KbNearest *nearest)
{
	const KbHost *host = nearest->host;
	float *images;
	int done = 0;

	nearest->dims = nearest->bytes / 8;
	nearest->centred = host->alloc(nearest->bytes);
	nearest->walk.query = nearest->image = host->alloc(nearest->dims * sizeof(float));
	choose_frame(nearest, nearest->count < SAMPLE_ROWS ? nearest->count : SAMPLE_ROWS);
	if (nearest->metric != KB_L1 && nearest->dims >= AXES_MIN_DIMS &&
		nearest->count >= AXES_MIN_ROWS)
		choose_axes(nearest);
	nearest->image_dims = nearest->axis_count > 0 ? nearest->axis_count + 1 : nearest->dims;

	images = host->alloc(sizeof(float) * nearest->count * nearest->image_dims);
	for (; done < nearest->count; done++)
	{
		host->poll();
		if (isnan(make_image(nearest, nearest->rows[done].point,
							 images + (size_t) done * nearest->image_dims)))
			break;
	}
	if (done == nearest->count)
		nearest->tree =
			kb_boxtree_build(host, images, done, nearest->image_dims, nearest->metric == KB_L1);
	host->release(images);
}

/* The greatest score that the image of a row within the radius can have. */
static float
image_limit(const KbNearest *nearest)
{
	double reach =
		nearest->metric == KB_COSINE ? sqrt(2 * nearest->radius + 1e-11) : nearest->radius;

	/* A float sum of 16,000 terms is off by less than a part in 1,000. */
	reach = reach * nearest->unit * 1.001 + nearest->rounding;
	return reach > 1e18 ? INFINITY : (float) (nearest->metric == KB_L1 ? reach : reach * reach);
}

static void
push_distance(KbNearest *nearest, double distance)
{
	double *heap = nearest->heap;
	int at = 0, size = nearest->heap_size;

	if (size < nearest->k)
		for (at = nearest->heap_size++; at > 0 && heap[(at - 1) / 2] < distance; at = (at - 1) / 2)
			heap[at] = heap[(at - 1) / 2];
	else
		for (int child = 1; child < size; at = child, child = 2 * child + 1)
		{
			child += child + 1 < size && heap[child + 1] > heap[child];
			if (heap[child] <= distance)
				break;
			heap[at] = heap[child];
		}
	heap[at] = distance;
	if (nearest->heap_size == nearest->k)
		nearest->radius = heap[0];
}

static void
drop_outsiders(KbNearest *nearest)
{
	int kept = 0;

	for (int i = 0; i < nearest->found_count; i++)
	{
		nearest->found[kept] = nearest->found[i];
		kept += nearest->found[i].distance <= nearest->radius;
	}
	nearest->found_count = kept;
}

static void
make_room(KbNearest *nearest)
{
	KbVoter *old = nearest->found;

	nearest->host->poll();
	drop_outsiders(nearest);
	if (nearest->found_count < nearest->found_capacity / 2)
		return;
	nearest->found_capacity *= 2;
	nearest->found = nearest->host->alloc(nearest->found_capacity * sizeof *old);
	memcpy(nearest->found, old, nearest->found_count * sizeof *old);
	nearest->host->release(old);
}

static void
consider(KbWalk *walk, uint32_t number)
{
	KbNearest *nearest = (KbNearest *) walk;
	const KbRow *row = &nearest->rows[number];
	double distance =
		kb_point_distance(nearest->metric, nearest->query, row->point, nearest->bytes);

	if (!(distance <= nearest->radius))
		return;
	if (nearest->found_count == nearest->found_capacity)
		make_room(nearest);
	nearest->found[nearest->found_count++] = (KbVoter){distance, row->copies, row->value, number};
	for (int copy = 0; copy < row->copies && distance < nearest->radius; copy++)
		push_distance(nearest, distance);
	walk->limit = image_limit(nearest);
}

KbNearest *
kb_nearest_new(const KbHost *host, KbMetric metric, const KbRow *rows, int count, int bytes)
{
	KbNearest *nearest = host->alloc(sizeof *nearest);

	*nearest = (KbNearest){.walk.visit = consider,
						   .host = host,
						   .metric = metric,
						   .rows = rows,
						   .count = count,
						   .bytes = bytes,
						   .unit = 1,
						   .heap_capacity = 64,
						   .found_capacity = 256};
	nearest->heap = host->alloc(nearest->heap_capacity * sizeof(double));
	nearest->found = host->alloc(nearest->found_capacity * sizeof(KbVoter));
	if (count > 0 && !kb_metric_on_bits(metric))
		plant_tree(nearest);
	return nearest;
}

size_t
kb_nearest_row_memory(int bytes)
{
	/* The point, its image before and after the tree is built, and the tables. */
	return (size_t) bytes * 2 + 96;
}

int
kb_nearest_find(KbNearest *nearest, const void *query, int k, KbVoter **voters)
{
	double length = nearest->tree != NULL ? make_image(nearest, query, nearest->image) : NAN;

	nearest->host->poll();
	if (k > nearest->heap_capacity)
	{
		nearest->host->release(nearest->heap);
		nearest->heap = nearest->host->alloc(k * sizeof(double));
		nearest->heap_capacity = k;
	}
	nearest->query = query;
	nearest->k = k;
	nearest->heap_size = nearest->found_count = 0;
	nearest->radius = nearest->walk.limit = INFINITY;
	nearest->rounding = length * 0x1p-18 + 1e-15;

	if (!isnan(length))
		kb_boxtree_walk(nearest->tree, &nearest->walk);
	else
		for (int n = 0; n < nearest->count; n++)
			consider(&nearest->walk, n);
	drop_outsiders(nearest);
	*voters = nearest->found;
	return nearest->found_count;
}
