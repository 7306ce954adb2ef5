/*
 * The keys of a box lie between the keys of its two corners. Cutting it at the first bit where
 * those differ gives two boxes with a gap between their ranges, and every gap in the box's keys
 * appears that way at some depth. The best cover by n ranges leaves out the n - 1 widest gaps.
 */
#include "core/borel/cover.h"
#include "core/borel/key.h"

/*
 * A wide gap can lie below a narrow one, so more cuts are made than are kept. Past this many for
 * each range, the cover shrinks by under 1%.
 */
#define CUTS_PER_RANGE 2

/* A box. Boxes form a list in key order. */
typedef struct Piece
{
	KbKeyRange keys;
	uint64_t inside; /* how many keys of the range are in the box */
	int next;
} Piece;

typedef struct Entry
{
	uint64_t size;
	int piece;
} Entry;

/* The largest size comes out first. */
typedef struct Heap
{
	Entry *entries;
	int count;
} Heap;

static void
push(Heap *heap, uint64_t size, int piece)
{
	int at = heap->count;

	if (size == 0)
		return;
	for (; at > 0 && heap->entries[(at - 1) / 2].size < size; at = (at - 1) / 2)
		heap->entries[at] = heap->entries[(at - 1) / 2];
	heap->entries[at] = (Entry){size, piece};
	heap->count++;
}

static int
pop(Heap *heap)
{
	Entry *entries = heap->entries, last = entries[--heap->count];
	int top = entries[0].piece, at = 0;

	for (int child = 1; child < heap->count; at = child, child = 2 * at + 1)
	{
		child += entries[child + 1].size > entries[child].size;
		if (entries[child].size <= last.size)
			break;
		entries[at] = entries[child];
	}
	entries[at] = last;
	return top;
}

/* How many values the coordinate that owns `mask` takes in a box. */
static uint64_t
side(KbKeyRange keys, uint64_t mask)
{
	uint64_t steps = 1;

	for (uint64_t weight = 1; mask != 0; mask &= mask - 1, weight *= 2)
		steps += weight * (((keys.last & mask & -mask) != 0) - ((keys.first & mask & -mask) != 0));
	return steps;
}

static uint64_t
outside(const Piece *piece)
{
	return piece->keys.last - piece->keys.first + 1 - piece->inside;
}

/* Moves the upper part of `lower` into `upper`. masks[b] is the mask that holds bit b. */
static void
cut(Piece *lower, Piece *upper, const uint64_t *masks)
{
	int place = 63 - __builtin_clzll(lower->keys.first ^ lower->keys.last);
	uint64_t bit = (uint64_t) 1 << place, below = masks[place] & (bit - 1);
	uint64_t section = lower->inside / side(lower->keys, below | bit);

	*upper = *lower;
	upper->keys.first = (upper->keys.first | bit) & ~below;
	lower->keys.last = (lower->keys.last & ~bit) | below;
	upper->inside = section * side(upper->keys, below);
	lower->inside -= upper->inside;
}

int
kb_cover_box(KbKeyRange corners, int dims, int limit, KbKeyRange *ranges,
			 const KbAllocator *allocator)
{
	const int room = (limit - 1) * CUTS_PER_RANGE + 1;
	Piece *pieces = allocator->alloc(room * sizeof(Piece));
	Heap heap = {allocator->alloc(room * sizeof(Entry)), 0};
	bool *ends = allocator->alloc(room * sizeof(bool));
	uint64_t masks[KB_KEY_BITS];
	int used = 1, count = 0;

	dims = dims < KB_KEY_BITS ? dims : KB_KEY_BITS;
	pieces[0] = (Piece){corners, 1, -1};
	for (int i = 0; i < dims; i++)
	{
		uint64_t mask = kb_key_mask(dims, i);

		pieces[0].inside *= side(corners, mask);
		for (int t = i; t < KB_KEY_BITS; t += dims)
			masks[KB_KEY_BITS - 1 - t] = mask;
	}

	push(&heap, outside(&pieces[0]), 0);
	for (; used < room && heap.count > 0; used++)
	{
		int worst = pop(&heap);

		cut(&pieces[worst], &pieces[used], masks);
		pieces[worst].next = used;
		push(&heap, outside(&pieces[worst]), worst);
		push(&heap, outside(&pieces[used]), used);
	}

	heap.count = 0;
	for (int p = 0; p < used; p++)
		if (pieces[p].next < 0)
			ends[p] = true;
		else
			push(&heap, pieces[pieces[p].next].keys.first - pieces[p].keys.last - 1, p);
	for (int gaps = 1; gaps < limit && heap.count > 0; gaps++)
		ends[pop(&heap)] = true;

	for (int p = 0, start = 0; p >= 0; p = pieces[p].next)
		if (ends[p])
		{
			ranges[count++] = (KbKeyRange){pieces[start].keys.first, pieces[p].keys.last};
			start = pieces[p].next;
		}
	allocator->release(pieces);
	allocator->release(heap.entries);
	allocator->release(ends);
	return count;
}
