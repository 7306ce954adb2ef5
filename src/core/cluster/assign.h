/* The nearest centroid to each of many points, as a matrix product. */
#ifndef KB_CORE_CLUSTER_ASSIGN_H
#define KB_CORE_CLUSTER_ASSIGN_H

#include "core/cluster/points.h"

/*
 * Labels each point with the nearest of `count` centroids: those in `list`, or with no list the
 * first ones. Near ties may go either way.
 */
extern void kb_label_nearest(const KbAllocator *allocator, KbPoints points, const float *centroids,
							 const int *list, int count, int *label);

#endif
