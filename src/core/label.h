/* The nearest centre to each of many points, as a matrix product. */
#ifndef KB_LABEL_H
#define KB_LABEL_H

#include "core/host.h"

typedef struct KbPoints
{
	const float **point;
	int count;
	int dims;
	const float *zero; /* where the origin is, for kb_sphere_scale; NULL if it is far off */
} KbPoints;

/*
 * Labels each point with the nearest of `count` centres: those in `list`, or with no list the
 * first ones. Near ties may go either way.
 */
extern void kb_label_nearest(const KbHost *host, KbPoints points, const float *centres,
							 const int *list, int count, int *label);

/* Interleaves up to a panel of those centres, repeating the last to fill it. */
extern void kb_fill_panel(const float *centres, const int *list, int first, int count, int dims,
						  float *panel);

#endif
