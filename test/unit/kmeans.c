/* Points in each of their forms, and the way to the nearest centroid through groups of groups. */
#include <math.h>
#include <string.h>

#include "arena.h"
#include "check.h"
#include "core/quantize/cube.h"
#include "core/cluster/kmeans.h"

static KbPoints
points_in(KbPoints points, const void *memory)
{
	points.item = arena_host.alloc(sizeof(void *) * points.count);
	for (int i = 0; i < points.count; i++)
		points.item[i] = (const char *) memory + (size_t) i * points.bytes;
	kb_points_frame(&arena_host, &points, NULL);
	return points;
}

static void
bits_as_points(int length)
{
	const int bytes = (length + 7) / 8, dims = length < KB_CUBE_DIMS ? length : KB_CUBE_DIMS;
	uint8_t *code = arena_host.alloc(bytes);
	KbRandom random = kb_random(1, length);
	double want[KB_CUBE_DIMS] = {0}, squares = 0;
	const KbPoints plain = points_in((KbPoints){KB_BITS, dims, bytes, 1}, code);
	const KbPoints unit = points_in((KbPoints){KB_UNIT_BITS, dims, bytes, 1}, code);
	const float *got, *scaled;

	for (int bit = 0; bit < length; bit++)
		if (bit == length - 1 || kb_random_next(&random) & 1)
		{
			code[bit / 8] |= 0x80 >> bit % 8;
			want[bit % dims] += bit < dims || kb_mix(bit) & 1 ? 1 : -1;
		}
	for (int i = 0; i < dims; i++)
		squares += want[i] * want[i];
	got = kb_point(&plain, 0);
	scaled = kb_point(&unit, 0);
	for (int i = 0; i < dims; i++)
		CHECK(got[i] == want[i] && fabs(scaled[i] - want[i] / sqrt(squares)) < 1e-6,
			  "%d bits, dimension %d", length, i);
}

/* Neither ties nor an outlier move the frame, and floats lose nothing to the offset. */
static void
frame_and_mean(void)
{
	static const double rows[] = {1e12 + 4, 1e12, 1e12 + 8, 1e12, 1e12 + 6, 1e12 + 6, -1e300};
	KbPoints points = points_in((KbPoints){KB_DOUBLES, 1, sizeof(double), COUNT_OF(rows)}, rows);
	float mean;
	double wide;

	CHECK(points.frame->origin[0] == 1e12 + 4 && points.frame->unit == 4, "origin %f, unit %g",
		  points.frame->origin[0], points.frame->unit);
	points.count = 5;
	kb_mean(points, &mean);
	kb_frame_widen(points.frame, &mean, 1, &wide);
	CHECK(fabs(wide - (1e12 + 3.6)) < 1e-3, "mean %f", wide);
}

static void
nearest_centroids(int count)
{
	const int dims = 3, rows = 4 * count;
	double *x = arena_host.alloc(sizeof(double) * dims * rows);
	KbRandom random = kb_random(2, count);
	KbPoints points;
	KbCentroids *centroids;
	KbBuckets buckets;
	int wrong = 0;

	for (int i = 0; i < dims * rows; i++)
		x[i] = random_signed(&random);
	points = points_in((KbPoints){KB_DOUBLES, dims, sizeof(double) * dims, rows}, x);
	centroids = kb_kmeans(&test_host, points, count, 0);
	buckets = kb_assign(&test_host, centroids, kb_some_points(&arena_host, points, 200));
	CHECK(buckets.start[count] == 200, "%d centroids", count);
	for (int c = 0; c < count; c++)
		for (int i = buckets.start[c]; i < buckets.start[c + 1]; i++)
		{
			const float *point = kb_point(&buckets.points, i);
			const float own = kb_squared_distance(point, kb_centroid(centroids, c), dims);
			bool beaten = false;

			for (int other = 0; other < count; other++)
				beaten |=
					kb_squared_distance(point, kb_centroid(centroids, other), dims) < 0.999 * own;
			wrong += beaten;
		}
	CHECK(wrong <= 4, "%d centroids: %d of 200 points missed their nearest", count, wrong);
	free(buckets.points.item);
	free(centroids);
}

int
main(void)
{
	static const int lengths[] = {1, 13, 256, 1023, 1024, 1025, 1100, 4096};

	kb_kernels = kb_kernels_best();
	for (int i = 0; i < COUNT_OF(lengths); i++)
		bits_as_points(lengths[i]);
	frame_and_mean();
	nearest_centroids(100);
	nearest_centroids(1000);
	nearest_centroids(16500);
	arena_clear();
	return 0;
}
