/* k-means in single precision. For `portable` points, every kernel table gives the same result. */
#ifndef KB_CORE_CLUSTER_KMEANS_H
#define KB_CORE_CLUSTER_KMEANS_H

#include "core/cluster/points.h"

/*
 * Centroids, with a two-level search for a point's nearest: the nearest group, then the nearest of
 * the centroids that the group lists. One block with no pointers, so processes can share it.
 */
typedef struct KbCentroids
{
	int dims;
	int count;
	int groups;
	/* The centroids, their shrinks, the lists as int32, and if there are several groups their
	 * KbCentroids. */
	float data[];
} KbCentroids;

static inline const float *
kb_centroid(const KbCentroids *centroids, int i)
{
	return centroids->data + (size_t) i * centroids->dims;
}

/* For each centroid, the factor that takes it from the sphere back to its mean. */
static inline float *
kb_shrinks(const KbCentroids *centroids)
{
	return (float *) kb_centroid(centroids, centroids->count);
}

/* A centroid may have been moved to the sphere; this is about where the mean of its points is. */
extern void kb_centroid_mean(const KbFrame *frame, const KbCentroids *centroids, int i,
							 double *mean);

extern size_t kb_centroids_bytes(const KbCentroids *centroids);

/* `count` centroids, at most one per point, that share the points about evenly. */
extern KbCentroids *kb_kmeans(const KbAllocator *allocator, KbPoints points, int count,
							  uint64_t seed);

/* The points by their centroids. */
extern KbBuckets kb_assign(const KbAllocator *allocator, const KbCentroids *centroids,
						   KbPoints points);

/* One more round of Lloyd's algorithm over points that come a batch at a time. */
typedef struct KbLloyd KbLloyd;

extern KbLloyd *kb_lloyd_begin(const KbAllocator *allocator, KbCentroids *centroids);
extern void kb_lloyd_add(KbLloyd *round, KbPoints points);

/* Moves the centroids, and frees the round. Of the points it needs only their frame. */
extern void kb_lloyd_end(KbLloyd *round, KbPoints points);

/*
 * Orders the indexes of two or more points so that two clusters come one after the other, and
 * returns the first one's size. Neither is tiny, even if all points are equal.
 */
extern int kb_bisect(const KbAllocator *allocator, KbPoints points, int *order);

#endif
