/*
 * One point against many, in single precision. Unlike the panel kernel of kernels.h, these give
 * the same bits on every CPU, as stored keys need: a lane owns a point and adds in coordinate
 * order, with no fused multiply-add.
 */
#ifndef KB_CORE_BOREL_PANEL_H
#define KB_CORE_BOREL_PANEL_H

#include <stddef.h>

/* Points lie in panels of this many, interleaved by coordinate. Part of the stored format. */
#define KB_LANES 32

static inline size_t
kb_padded(int points)
{
	return ((size_t) points + KB_LANES - 1) / KB_LANES * KB_LANES;
}

/* Where coordinate i of a point lies. */
static inline size_t
kb_lane(int dims, int point, int i)
{
	return ((size_t) (point / KB_LANES) * dims + i) * KB_LANES + point % KB_LANES;
}

static inline void
kb_lanes_put(float *panels, int dims, int point, const float *x)
{
	for (int i = 0; i < dims; i++)
		panels[kb_lane(dims, point, i)] = x[i];
}

/* These write kb_padded(points) results. */
extern void kb_lanes_squared_gaps(const float *x, const float *panels, int dims, int points,
								  float *out);
extern void kb_lanes_dots(const float *x, const float *panels, int dims, int points, float *out);

/* The position of the first least of count >= 1 values, none of them negative or NaN. */
extern int kb_least(const float *values, int count);

#endif
