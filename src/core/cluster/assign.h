/* The nearest centre to each of many points, as a matrix product. */
#ifndef KB_CORE_CLUSTER_ASSIGN_H
#define KB_CORE_CLUSTER_ASSIGN_H

#include "core/cluster/points.h"

/*
 * Labels each point with the nearest of `count` centres: those in `list`, or with no list the
 * first ones. Near ties may go either way.
 */
extern void kb_label_nearest(const KbAllocator *allocator, KbPoints points, const float *centres,
							 const int *list, int count, int *label);

/* Interleaves up to a panel of those centres, repeating the last to fill it. */
extern void kb_fill_panel(const float *centres, const int *list, int first, int count, int dims,
						  float *panel);

#endif
