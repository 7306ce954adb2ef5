/* Centres for points in single precision. Results depend on the kernel table. */
#ifndef KB_KMEANS_H
#define KB_KMEANS_H

#include <stdbool.h>
#include <stdint.h>

#include "core/label.h"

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

extern KbFrame *kb_frame_fit(const KbHost *host, const double *const *rows, int count, int dims);
extern void kb_frame_narrow(const KbFrame *frame, const double *x, float *out);
/* The way back, times `scale`. */
extern void kb_frame_widen(const KbFrame *frame, const float *x, double scale, double *out);

/* For KbPoints. */
extern const float *kb_frame_zero(const KbHost *host, const KbFrame *frame, const double *zeros);

/*
 * Embeddings lie on a sphere, and a cluster's mean lies inside it: the looser the cluster, the
 * further inside, and the nearer to every query. Centres do better on the sphere. Given the mean
 * and mean square of the points' lengths, and their mean's length, this is the factor that puts
 * it there. It falls to 1 as the lengths come to differ.
 */
extern double kb_sphere_scale(double mean_length, double mean_square, double centre_length);

/* Applies that factor, and returns it. */
extern double kb_move_to_sphere(float *centre, const float *zero, int dims, double mean_length,
								double mean_square);

extern float kb_squared_distance(const float *a, const float *b, int dims);

/*
 * Centres, with a two-step way to a point's nearest: the nearest group, then the nearest of the
 * centres that the group lists. One block with no pointers, so processes can share it.
 */
typedef struct KbCentres
{
	int dims;
	int count;
	int groups;
	int listed;   /* per group */
	float data[]; /* the centres, the groups' centres, each centre's shrink, the lists as int32 */
} KbCentres;

static inline const float *
kb_centre(const KbCentres *centres, int i)
{
	return centres->data + (size_t) i * centres->dims;
}

static inline float *
kb_shrinks(const KbCentres *centres)
{
	return (float *) kb_centre(centres, centres->count + centres->groups);
}

/* Makes each group list the centres nearest to its own. */
extern void kb_list_centres(const KbHost *host, KbCentres *centres);

/* A centre may have been moved to the sphere; this is about where the mean of its points is. */
extern void kb_centre_mean(const KbFrame *frame, const KbCentres *centres, int i, double *mean);

extern size_t kb_centres_bytes(const KbCentres *centres);

/* `count` centres, at most one per point, that share the points about evenly. */
extern KbCentres *kb_kmeans(const KbHost *host, KbPoints points, int count, uint64_t seed);

extern void kb_assign(const KbHost *host, const KbCentres *centres, KbPoints points, int *label);

/*
 * Orders the indexes of two or more points so that two clusters come one after the other, and
 * returns the first one's size. Neither is tiny, even if all points are equal.
 */
extern int kb_bisect(const KbHost *host, KbPoints points, int *order);

#endif
