/* Points to be clustered. They stay in the form they came in, and are read as floats. */
#ifndef KB_CORE_CLUSTER_POINTS_H
#define KB_CORE_CLUSTER_POINTS_H

#include <stdbool.h>
#include <stdint.h>

#include "core/allocator.h"

/* Takes vectors of any offset and magnitude to floats: (x - origin) / unit. */
typedef struct KbFrame
{
	int dims;
	double unit;
	double origin[];
} KbFrame;

#define KB_FRAME_BYTES(dims) (sizeof(KbFrame) + sizeof(double) * (dims))

/* A frame is fitted to the medians of this many rows, so outliers do not move it. */
#define KB_FRAME_ROWS 33

/* The way back from floats, times `scale`. */
extern void kb_frame_widen(const KbFrame *frame, const float *x, double scale, double *out);

typedef enum KbForm
{
	KB_FLOATS, /* already in the frame */
	KB_DOUBLES,
	KB_BITS,
	KB_UNIT_BITS /* whose points are scaled to length 1 */
} KbForm;

typedef struct KbPoints
{
	KbForm form;
	int dims;
	int bytes; /* of an item */
	int count;
	const void **item;

	const KbFrame *frame;
	const float *zero; /* where the origin is, for kb_move_to_sphere; NULL if it is far off */
	float *buffer;     /* for two points */
	bool portable;     /* must clustering give the same bits on every CPU? */
} KbPoints;

/* Makes the points readable, in this frame or if it is NULL in one fitted to them. */
extern void kb_points_frame(const KbAllocator *allocator, KbPoints *points, const KbFrame *frame);

/* Returns the item itself, or the buffer. Reading in rising order is fastest. */
extern const float *kb_point(const KbPoints *points, int i);

/* The form for points that are read many times: floats, unless they are bits of a dimension each.
 */
extern KbPoints kb_quick_form(KbPoints points);

/* Up to `most` of the points, evenly spaced, in that form. The caller releases `item`. */
extern KbPoints kb_some_points(const KbAllocator *allocator, KbPoints points, int most);

/* The points of each label: label l has item[start[l] .. start[l + 1]). */
typedef struct KbBuckets
{
	KbPoints points; /* the caller releases `item` */
	int *start;
} KbBuckets;

extern KbBuckets kb_fill_buckets(const KbAllocator *allocator, KbPoints points, const int *label,
								 int labels);

static inline KbPoints
kb_bucket(KbBuckets buckets, int label)
{
	buckets.points.item += buckets.start[label];
	buckets.points.count = buckets.start[label + 1] - buckets.start[label];
	return buckets.points;
}

extern float kb_squared_distance(const float *a, const float *b, int dims);

/* Adds each point's gap from `from` to `sum`. */
extern void kb_add_gaps(KbPoints points, const float *from, float *sum);

/* Of one or more points. The mean of equal points is exact. */
extern void kb_mean(KbPoints points, float *mean);

/* Of points from the origin. Starts as zeros. */
typedef struct KbLengths
{
	double count, sum, squares;
} KbLengths;

/* Adds the lengths of a few of the points. */
extern void kb_add_lengths(KbPoints points, KbLengths *lengths);

/*
 * Embeddings lie on a sphere, and a cluster's mean lies inside it: the looser the cluster, the
 * further inside, and the nearer to every query. Centres do better on the sphere. This scales one
 * from the origin by the factor that it returns, which falls to 1 as the lengths come to differ.
 */
extern double kb_move_to_sphere(KbPoints points, KbLengths lengths, float *centre);

#endif
