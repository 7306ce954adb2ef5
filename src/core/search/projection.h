/*
 * Single-precision projections of points, for bounds on their distances. A point is centred and
 * scaled to about 1 (for cosine it is first normalised); distances here are in those units. Its
 * projection is that in floats or, if it is wide, its PCA coordinates and the norm of the residual.
 * Projections are never farther apart than their points, apart from rounding. A wide point also has
 * an SQ8 code.
 */
#ifndef KB_CORE_SEARCH_PROJECTION_H
#define KB_CORE_SEARCH_PROJECTION_H

#include <math.h>

#include "core/math/distance.h"
#include "core/math/rowset.h"

/* A point of more dimensions than these is wide. */
#define KB_MAX_AXES 64

typedef struct KbProjection
{
	KbMetric metric;
	int dims;
	int projected_dims;
	int axis_count; /* 0 where a projection has the point's own coordinates */
	double *mean;
	double *axes;
	double unit;
	char *codes; /* or NULL */
	size_t code_size;

	/* Of the last point given to kb_project. */
	double *centred;
	float *narrow; /* `centred` in floats */
	float *projected;
	double rounding; /* how far its distance to a row may be off, besides KB_PROJECTION_MARGIN */
} KbProjection;

/* A float sum of 16,000 terms is off by less than a part in 1,000. */
#define KB_PROJECTION_MARGIN 1.001

/*
 * The projections of all the rows, one after another. NULL if floats cannot hold one of them, or if
 * under L2 or cosine they would stay wide.
 */
extern float *kb_projection_build(const KbAllocator *allocator, KbProjection *projection,
								  KbMetric metric, const KbRow *rows, int count, int dims);

/* False if floats cannot hold it. */
extern bool kb_project(KbProjection *projection, const double *x);

/* Bounds on the distance from that point to a row, from its code or else its KbWalk score. */
extern void kb_distance_bounds(const KbProjection *projection, uint32_t row, float score,
							   double bounds[2]);

/* The greatest score that a row within this distance can have. */
static inline float
kb_score_limit(const KbProjection *projection, double distance)
{
	distance = distance * KB_PROJECTION_MARGIN + projection->rounding;
	return distance > 1e18 ? INFINITY
						   : (float) (projection->metric == KB_L1 ? distance : distance * distance);
}

#endif
