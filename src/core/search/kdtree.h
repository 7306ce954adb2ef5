/*
 * A k-d tree over float points, flattened to 32 children a node, so that one pass of vector
 * arithmetic scores all the points of a leaf or all the bounding boxes of a node.
 */
#ifndef KB_CORE_SEARCH_KDTREE_H
#define KB_CORE_SEARCH_KDTREE_H

#include <stdbool.h>
#include <stdint.h>

#include "core/allocator.h"

typedef struct KbBoxTree KbBoxTree;

/*
 * A walk calls `visit` for every point whose score is at most `limit`, near points early. The
 * score is the L1 distance, or the squared Euclidean. `visit` may lower the limit.
 */
typedef struct KbWalk
{
	const float *query;
	float limit;
	void (*visit)(struct KbWalk *walk, uint32_t point, float score);
} KbWalk;

/* `points` holds count * dims finite floats, and is not needed afterwards. */
extern KbBoxTree *kb_boxtree_build(const KbAllocator *allocator, const float *points, int count,
								   int dims, bool l1);

extern void kb_boxtree_walk(const KbBoxTree *tree, KbWalk *walk);

#endif
