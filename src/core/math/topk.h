/* The top-k queue: a bounded binary max-heap that keeps the k least entries. */
#ifndef KB_CORE_MATH_TOPK_H
#define KB_CORE_MATH_TOPK_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* Entries are ordered by key, then by item, so the result does not depend on insertion order. */
typedef struct KbTopKEntry
{
	double key; /* never NaN */
	uint64_t item;
} KbTopKEntry;

/* Initialize as {entries, k}. The caller owns `entries`, which has capacity for k >= 1. */
typedef struct KbTopK
{
	KbTopKEntry *entries;
	int k;
	int count;
} KbTopK;

static inline bool
kb_topk_before(KbTopKEntry a, KbTopKEntry b)
{
	return (a.key < b.key) | ((a.key == b.key) & (a.item < b.item));
}

/* The k-th least key so far, or infinity while there are fewer than k. */
static inline double
kb_topk_threshold(const KbTopK *queue)
{
	return queue->count == queue->k ? queue->entries[0].key : INFINITY;
}

/* Puts `entry` in place of the root of a heap of `count` entries. */
static inline void
kb_topk_sift_down(KbTopKEntry *heap, int count, KbTopKEntry entry)
{
	int at = 0;

	for (int child = 1; child < count; at = child, child = 2 * at + 1)
	{
		child += child + 1 < count && kb_topk_before(heap[child], heap[child + 1]);
		if (!kb_topk_before(entry, heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
}

/* Returns whether the entry is among the k least so far. If the queue was full, the root leaves. */
static inline bool
kb_topk_push(KbTopK *queue, double key, uint64_t item)
{
	const KbTopKEntry entry = {key, item};
	KbTopKEntry *heap = queue->entries;
	int at;

	if (queue->count == queue->k)
	{
		if (!kb_topk_before(entry, heap[0]))
			return false;
		kb_topk_sift_down(heap, queue->k, entry);
		return true;
	}
	for (at = queue->count++; at > 0 && kb_topk_before(heap[(at - 1) / 2], entry);
		 at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = entry;
	return true;
}

/* Sorts the entries in ascending order. Reset `count` to 0 before pushing again. */
static inline void
kb_topk_sort(KbTopK *queue)
{
	for (int last = queue->count - 1; last > 0; last--)
	{
		const KbTopKEntry greatest = queue->entries[0];

		kb_topk_sift_down(queue->entries, last, queue->entries[last]);
		queue->entries[last] = greatest;
	}
}

/*
 * Given bounds on the k-th least score, lowers `high` until few more than k scores are at most it.
 * Bisection on a count is free of branches, and several times as fast as a heap.
 */
static inline __attribute__((always_inline)) float
kb_select_cut(const float *scores, int count, int k, float low, float high)
{
	for (int step = 0, enough = count; step < 16 && enough > k + k / 16; step++)
	{
		const float middle = low + (high - low) * (step == 0 ? 0.6F : 0.5F);
		int below = 0;

		for (int n = 0; n < count; n++)
			below += scores[n] <= middle;
		*(below >= k ? &high : &low) = middle;
		enough = below >= k ? below : enough;
	}
	return high;
}

#endif
