/*
 * Interleaved blocks of points in single precision. A block holds KB_BLOCK_POINTS points,
 * coordinate by coordinate, so that one SIMD lane serves one point. Part of a stored borel_map.
 */
#ifndef KB_CORE_SIMD_BLOCKS_H
#define KB_CORE_SIMD_BLOCKS_H

#include <math.h>
#include <string.h>

#include "core/simd/kernels.h"

/* `points`, rounded up to whole blocks. */
static inline size_t
kb_padded(int points)
{
	return ((size_t) points + KB_BLOCK_POINTS - 1) / KB_BLOCK_POINTS * KB_BLOCK_POINTS;
}

/* Where coordinate i of a point lies. */
static inline size_t
kb_block_index(int dims, int point, int i)
{
	return ((size_t) (point / KB_BLOCK_POINTS) * dims + i) * KB_BLOCK_POINTS +
		   point % KB_BLOCK_POINTS;
}

/* Stores a point of `dims` 32-bit words. */
static inline void
kb_block_put(float *blocks, int dims, int point, const void *x)
{
	for (int i = 0; i < dims; i++)
		memcpy(blocks + kb_block_index(dims, point, i), (const float *) x + i, sizeof(float));
}

/* Scores x against `points` points, and writes kb_padded(points) results. */
static inline void
kb_block_scores(KbBlockScore score, const float *x, const float *blocks, int dims, int points,
				float *out)
{
	kb_kernels->score_blocks[score](x, blocks, dims, points, INFINITY, out);
}

#endif
