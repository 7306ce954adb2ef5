/*
 * A k-d tree over float points, flattened to 32 children a node, so that one pass of vector
 * arithmetic scores all the points of a leaf or all the bounding boxes of a node.
 */
#ifndef KB_CORE_SEARCH_KDTREE_H
#define KB_CORE_SEARCH_KDTREE_H

#include <stdbool.h>
#include <stdint.h>

#include "core/allocator.h"

typedef struct KbKdTree KbKdTree;

/*
 * A walk calls `visit` for every leaf that has points whose score is at most `limit`, near leaves
 * early. Bit i of `within` is set if scores[i] is, which is that of the point at place first + i.
 * The score is the L1 distance, or the squared Euclidean. `visit` may lower the limit.
 */
typedef struct KbWalk
{
	const float *query;
	float limit;
	void (*visit)(struct KbWalk *walk, uint32_t first, uint32_t within, const float *scores);
} KbWalk;

/*
 * `points` holds count * dims finite floats, and is not needed afterwards. `order` gets the number
 * of the point at each place in the tree.
 */
extern KbKdTree *kb_kdtree_build(const KbAllocator *allocator, const float *points, int count,
								 int dims, bool l1, uint32_t *order);

extern void kb_kdtree_walk(const KbKdTree *tree, KbWalk *walk);

#endif
