/* Centres for points in single precision. Results depend on the kernel table. */
#ifndef KB_CORE_CLUSTER_KMEANS_H
#define KB_CORE_CLUSTER_KMEANS_H

#include "core/cluster/points.h"

/*
 * Centres, with a two-step way to a point's nearest: the nearest group, then the nearest of the
 * centres that the group lists. One block with no pointers, so processes can share it.
 */
typedef struct KbCentres
{
	int dims;
	int count;
	int groups;
	/* The centres, their shrinks, the lists as int32, and if there are several groups their
	 * KbCentres. */
	float data[];
} KbCentres;

static inline const float *
kb_centre(const KbCentres *centres, int i)
{
	return centres->data + (size_t) i * centres->dims;
}

static inline float *
kb_shrinks(const KbCentres *centres)
{
	return (float *) kb_centre(centres, centres->count);
}

/* Makes each group list the centres nearest to its own. */
extern void kb_list_centres(const KbAllocator *allocator, KbCentres *centres);

/* A centre may have been moved to the sphere; this is about where the mean of its points is. */
extern void kb_centre_mean(const KbFrame *frame, const KbCentres *centres, int i, double *mean);

extern size_t kb_centres_bytes(const KbCentres *centres);

/* `count` centres, at most one per point, that share the points about evenly. */
extern KbCentres *kb_kmeans(const KbAllocator *allocator, KbPoints points, int count,
							uint64_t seed);

/* The points by their centres. */
extern KbBuckets kb_assign(const KbAllocator *allocator, const KbCentres *centres, KbPoints points);

/*
 * Orders the indexes of two or more points so that two clusters come one after the other, and
 * returns the first one's size. Neither is tiny, even if all points are equal.
 */
extern int kb_bisect(const KbAllocator *allocator, KbPoints points, int *order);

#endif
