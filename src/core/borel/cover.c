/*
 * Covering a box with ranges of Z-order keys (Tropf and Herzog, 1981).
 *
 * The keys of a box lie between the keys of its two corners. Cutting it at the first bit where
 * those differ gives two boxes with a gap between their ranges, and every gap in the box's keys
 * appears that way at some depth. The best cover by n ranges leaves out the n - 1 widest gaps.
 */
#include "core/borel/cover.h"
#include "core/borel/key.h"
#include "core/math/topk.h"
#include "core/simd/kernels.h"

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
	bool ends_range;
} Piece;

/* How many values the coordinate that owns `mask` takes in a box. */
static uint64_t
side(KbKeyRange keys, uint64_t mask)
{
	return kb_kernels->extract_bits(keys.last, mask) - kb_kernels->extract_bits(keys.first, mask) +
		   1;
}

/* Queues a piece by how many keys of its range lie outside the box, unless none does. */
static void
queue_piece(KbTopK *queue, const Piece *pieces, int p)
{
	const uint64_t outside = pieces[p].keys.last - pieces[p].keys.first + 1 - pieces[p].inside;

	if (outside > 0)
		kb_topk_push(queue, (double) outside, p);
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
	const int capacity = (limit - 1) * CUTS_PER_RANGE + 1;
	Piece *pieces = allocator->alloc(capacity * sizeof(Piece));
	KbTopK queue = {allocator->alloc(capacity * sizeof(KbTopKEntry)), capacity};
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

	/* The queue never fills, so its root is always the piece with the most keys outside. */
	queue_piece(&queue, pieces, 0);
	for (; used < capacity && queue.count > 0; used++)
	{
		const int worst = (int) queue.entries[0].item;

		queue.count--;
		kb_topk_sift_down(queue.entries, queue.count, queue.entries[queue.count]);
		cut(&pieces[worst], &pieces[used], masks);
		pieces[worst].next = used;
		queue_piece(&queue, pieces, worst);
		queue_piece(&queue, pieces, used);
	}

	/* Ranges end at the last piece and at the widest gaps. */
	queue = (KbTopK){queue.entries, limit};
	for (int p = 0; p < used; p++)
	{
		const uint64_t next = pieces[p].next < 0 ? UINT64_MAX : pieces[pieces[p].next].keys.first;

		if (next > pieces[p].keys.last + 1)
			kb_topk_push(&queue, -(double) (next - pieces[p].keys.last), p);
	}
	for (int i = 0; i < queue.count; i++)
		pieces[queue.entries[i].item].ends_range = true;

	for (int p = 0, start = 0; p >= 0; p = pieces[p].next)
		if (pieces[p].ends_range)
		{
			ranges[count++] = (KbKeyRange){pieces[start].keys.first, pieces[p].keys.last};
			start = pieces[p].next;
		}
	allocator->release(pieces);
	allocator->release(queue.entries);
	return count;
}
