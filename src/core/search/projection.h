/*
 * Cheap stand-ins for float points. A point is centred and scaled to about 1, which makes its
 * distances "spans" (for cosine it is first brought to unit length). Its image is that in floats
 * or, if it is wide, its principal coordinates and the length of the rest. Images are never
 * farther apart than their points, give or take rounding. A wide point also has an 8-bit code.
 */
#ifndef KB_CORE_SEARCH_PROJECTION_H
#define KB_CORE_SEARCH_PROJECTION_H

#include <math.h>

#include "core/math/distance.h"
#include "core/math/rowset.h"

typedef struct KbImages
{
	KbMetric metric;
	int dims;
	int image_dims;
	int axis_count; /* 0 where an image has the point's own coordinates */
	double *centre;
	double *axes;
	double unit;
	char *codes; /* or NULL */
	size_t code_size;

	/* Of the last point given to kb_image_of. */
	double *centred;
	float *narrow; /* `centred` in floats */
	float *image;
	double rounding; /* how far its span to a row may be off, besides KB_IMAGE_MARGIN */
} KbImages;

/* A float sum of 16,000 terms is off by less than a part in 1,000. */
#define KB_IMAGE_MARGIN 1.001

/* The images of all the rows, one after another; NULL if floats cannot hold one of them. */
extern float *kb_images_build(const KbAllocator *allocator, KbImages *images, KbMetric metric,
							  const KbRow *rows, int count, int dims);

/* False if floats cannot hold it. */
extern bool kb_image_of(KbImages *images, const double *x);

/* Bounds on the span from that point to a row, from its code or else its KbWalk score. */
extern void kb_span_bounds(const KbImages *images, uint32_t row, float score, double bounds[2]);

/* The greatest score that a row within this span can have. */
static inline float
kb_score_limit(const KbImages *images, double span)
{
	span = span * KB_IMAGE_MARGIN + images->rounding;
	return span > 1e18 ? INFINITY : (float) (images->metric == KB_L1 ? span : span * span);
}

#endif
