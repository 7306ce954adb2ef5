/*
 * Best-first search (Hjaltason and Samet, 1999) over key ranges. The queue holds ranges of keys
 * that have not been read, runs of entries that have, and rows, each by a lower bound on its
 * distance.
 */
#include "postgres.h"

#include <math.h>

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "borel/scan/box.h"
#include "borel/scan/nearest.h"

typedef struct Entry
{
	uint64 key;
	ItemPointerData tid;
} Entry;

/* Entries copied from one leaf, in key order. */
typedef struct Copy
{
	int runs; /* that are in the queue; it is freed with the last */
	Entry entries[FLEXIBLE_ARRAY_MEMBER];
} Copy;

/* At equal distances, the kind that is first here goes first. */
typedef enum QueuedKind
{
	ROW,
	RUN,
	RANGE
} QueuedKind;

typedef struct Queued
{
	pairingheap_node node;
	double distance;
	QueuedKind kind;
	union
	{
		ItemPointerData tid;
		struct
		{
			Copy *copy;
			int first;
			int count;
		} run;
		struct
		{
			KbKeyRange keys;
			uint64 nearest; /* the key to read first */
			BlockNumber start;
		} range;
	};
} Queued;

struct BorelNearest
{
	MemoryContext context;
	BorelTree *tree;
	const BorelQuery *query;
	pairingheap queue;
};

static int
compare_items(const pairingheap_node *left, const pairingheap_node *right, void *argument)
{
	const Queued *a = (const Queued *) left, *b = (const Queued *) right;

	return a->distance != b->distance ? (a->distance < b->distance ? 1 : -1)
									  : (int) b->kind - (int) a->kind;
}

static void
push(BorelNearest *walk, const Queued *item)
{
	Queued *copy = MemoryContextAlloc(walk->context, sizeof(Queued));

	*copy = *item;
	pairingheap_add(&walk->queue, &copy->node);
}

/* The least distance of a row with one of these keys, or -1 if none can meet the conditions. */
static double
lower_bound(const BorelQuery *query, KbKeyRange keys, bool tight, uint64 *nearest)
{
	const uint64 all = ((uint64) 1 << query->grid.dims) - 1;
	double distance;

	*nearest = keys.first;
	if (query->too_long || query->grid.dims == 0)
		return 0;
	if (keys.first == KB_NULL_KEY)
	{
		/* Under borel_reduce a NULL key has a NULL coordinate, which the distance may not use. */
		const bool measurable = query->grid.total || query->origin.used != all;

		return measurable && query->origin.used != 0 ? 0 : INFINITY;
	}
	distance =
		kb_range_distance(&query->grid, &query->origin, query->box.outer, keys, tight, nearest);
	if (distance < 0 || (keys.first == keys.last && !borel_ball_holds(query, keys.first)))
		return -1;
	return query->origin.used != 0 ? distance : INFINITY;
}

static void
push_range(BorelNearest *walk, uint64 first, uint64 last, BlockNumber start)
{
	Queued item = {.kind = RANGE, .range = {{first, last}, .start = start}};

	item.distance = lower_bound(walk->query, item.range.keys, true, &item.range.nearest);
	if (item.distance >= 0)
		push(walk, &item);
}

static void
push_run(BorelNearest *walk, Copy *copy, int first, int count)
{
	const KbKeyRange keys = {copy->entries[first].key, copy->entries[first + count - 1].key};
	const double distance = lower_bound(walk->query, keys, false, &(uint64){0});

	if (distance < 0)
		return;
	push(walk, &(Queued){.distance = distance, .kind = RUN, .run = {copy, first, count}});
	copy->runs++;
}

/* Reads the leaf that has a range's nearest key, and queues its entries and the rest of the range.
 */
static void
read_range(BorelNearest *walk, const Queued *item)
{
	BorelTree *tree = walk->tree;
	const KbKeyRange keys = item->range.keys;
	const BorelLeaf leaf = borel_find_leaf(tree, item->range.start, item->range.nearest);
	Entry entries[MaxTIDsPerBTreePage];
	int count = 0;

	for (OffsetNumber offset =
			 borel_leaf_search(tree, &leaf, leaf.first, Max(keys.first, leaf.low));
		 offset < leaf.end; offset++)
	{
		const uint64 key = borel_tuple_key(tree, borel_leaf_tuple(&leaf, offset));
		ItemPointer tids;

		if (key > keys.last)
			break;
		for (int i = 0, end = borel_leaf_tids(tree, &leaf, offset, &tids); i < end; i++)
			entries[count++] = (Entry){key, tids[i]};
	}
	UnlockReleaseBuffer(leaf.buffer);

	if (count > 0)
	{
		Copy *copy = MemoryContextAlloc(walk->context, sizeof(Copy) + sizeof(Entry) * count);

		copy->runs = 0;
		memcpy(copy->entries, entries, sizeof(Entry) * count);
		push_run(walk, copy, 0, count);
		if (copy->runs == 0)
			pfree(copy);
	}
	if (leaf.low > keys.first)
		push_range(walk, keys.first, leaf.low - 1, tree->root);
	if (leaf.high <= keys.last)
		push_range(walk, leaf.high, leaf.high, leaf.right);
	if (leaf.high < keys.last)
		push_range(walk, leaf.high + 1, keys.last, tree->root);
}

/*
 * Splits a run at the first bit in which its keys differ. If they are all equal, takes one TID from
 * it instead, and returns true.
 */
static bool
open_run(BorelNearest *walk, const Queued *item, ItemPointer tid)
{
	Copy *copy = item->run.copy;
	const Entry *entries = copy->entries + item->run.first;
	const uint64 last = entries[item->run.count - 1].key, differing = entries[0].key ^ last;
	int left = 1;

	if (differing == 0)
		*tid = entries[0].tid;
	else
	{
		const uint64 middle = last & ~(UINT64_MAX >> __builtin_clzll(differing) >> 1);

		for (int right = item->run.count - 1; left < right;)
			if (entries[(left + right) / 2].key < middle)
				left = (left + right) / 2 + 1;
			else
				right = (left + right) / 2;
		push_run(walk, copy, item->run.first, left);
	}
	if (left < item->run.count)
		push_run(walk, copy, item->run.first + left, item->run.count - left);
	if (--copy->runs == 0)
		pfree(copy);
	return differing == 0;
}

BorelNearest *
borel_nearest_begin(BorelTree *tree, const BorelQuery *query)
{
	BorelNearest *walk = palloc(sizeof *walk);

	*walk = (BorelNearest){CurrentMemoryContext, tree, query, {compare_items}};
	if (tree->root != P_NONE && !query->box.empty)
		push_range(walk, 0, KB_NULL_KEY - 1, tree->root);
	if (tree->root != P_NONE && borel_query_wants_nulls(query))
		push_range(walk, KB_NULL_KEY, KB_NULL_KEY, tree->root);
	return walk;
}

BorelStep
borel_nearest_next(BorelNearest *walk, ItemPointer tid)
{
	while (!pairingheap_is_empty(&walk->queue))
	{
		Queued *first = (Queued *) pairingheap_remove_first(&walk->queue);
		const Queued item = *first;

		pfree(first);
		CHECK_FOR_INTERRUPTS();
		if (item.kind == ROW)
		{
			*tid = item.tid;
			return BOREL_NEAREST;
		}
		if (item.kind == RANGE)
			read_range(walk, &item);
		else if (open_run(walk, &item, tid))
		{
			pgstat_count_index_tuples(walk->tree->index, 1);
			return isinf(item.distance) ? BOREL_UNMEASURED : BOREL_CANDIDATE;
		}
	}
	return BOREL_DONE;
}

void
borel_nearest_queue(BorelNearest *walk, ItemPointer tid, double distance)
{
	push(walk, &(Queued){.distance = distance, .kind = ROW, .tid = *tid});
}
