#include "postgres.h"

#include "port/pg_bitutils.h"

#include "core/math/random.h"
#include "index/search/route.h"
#include "storage/recent.h"

#define SH_PREFIX kann_set
#define SH_ELEMENT_TYPE KannKey
#define SH_KEY_TYPE uint64
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((uint32) kb_mix(key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE extern
#define SH_DEFINE
#include "lib/simplehash.h"

/* To choose n cells, this many + CHOICE_EACH * n of their level's centres are looked at. */
#define CHOICE_LEAST 3072
#define CHOICE_EACH 24

/* Few pointers need only an insertion sort, and many may share keys enough to make it quadratic. */
#define FEW_POINTERS 12
#define MANY_POINTERS 2048

/* Cells whose heads are prefetched together. */
#define HEADS_AHEAD 4

/* Splits that one stale pointer is followed across. */
#define MAX_HOPS 4

/* Doubles order as these do. */
static inline uint64
order_key(double distance)
{
	int64 bits;

	memcpy(&bits, &distance, sizeof bits);
	return (uint64) (bits ^ (bits >> 63 | PG_INT64_MIN));
}

static inline void
sort_by_byte(const uint64 *from, uint64 *to, int count, int shift)
{
	int start[256] = {0};

	for (int i = 0; i < count; i++)
		start[from[i] >> shift & 255]++;
	for (int digit = 0, sum = 0; digit < 256; digit++)
	{
		sum += start[digit];
		start[digit] = sum - start[digit];
	}
	for (int i = 0; i < count; i++)
		to[start[from[i] >> shift & 255]++] = from[i];
}

/*
 * Keeps the k nearest pointers, in order. A heap or a quicksort would guess wrong at half of its
 * branches, so a radix sort on 16 bits puts them nearly in order first.
 */
static void
keep_nearest(KannQueue *list)
{
	const int count = list->count;
	KannCandidate *const match = list->match,
						 *sorted = palloc(sizeof(KannCandidate) * list->capacity);
	uint64 *keys = palloc(sizeof(uint64) * 2 * count);
	uint64 low = PG_UINT64_MAX, high = 0;
	int shift;

	if (count > MANY_POINTERS)
		kann_sort_matches(match, count);
	for (int i = 0; i < count; i++)
	{
		low = Min(low, order_key(match[i].bounds.near));
		high = Max(high, order_key(match[i].bounds.near));
	}
	shift = pg_leftmost_one_pos64((high - low) | PG_UINT16_MAX) - 15;
	for (int i = 0; i < count; i++)
		keys[i] = (order_key(match[i].bounds.near) - low) >> shift << 32 | i;
	if (count > FEW_POINTERS)
	{
		sort_by_byte(keys, keys + count, count, 32);
		sort_by_byte(keys + count, keys, count, 40);
	}
	list->count = 0;
	for (int i = 0; i < count; i++)
	{
		const KannCandidate *next = &match[(uint32) keys[i]];
		int at = list->count;

		for (; at > 0 && next->bounds.near < sorted[at - 1].bounds.near; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = *next;
		list->count = Min(list->count + 1, list->k);
	}
	list->held = list->count;
	if (kann_shortlist_full(list))
		list->limit = nextafter(sorted[list->k - 1].bounds.near, -INFINITY);
	list->match = sorted;
	pfree(match);
	pfree(keys);
}

static void
take_pointers(void *argument, KannCandidate *matches, int count)
{
	KannCoarseQuantizer *quantizer = argument;
	KannQueue *list = quantizer->list;

	for (int i = 0; i < count; i++)
	{
		if (list->count == list->capacity)
			keep_nearest(list);
		list->match[list->count++] = matches[i];
	}
	if (list->count >= list->k && list->count - list->held > list->k / 2)
		keep_nearest(list);
	quantizer->probe.limit = list->limit;
}

void
kann_quantizer_init(KannCoarseQuantizer *quantizer, KannIndex *index)
{
	*quantizer = (KannCoarseQuantizer){.index = index};
	kann_probe_init(&quantizer->probe, index, false);
	quantizer->probe.take = take_pointers;
	quantizer->probe.argument = quantizer;
}

void
kann_quantizer_start(KannCoarseQuantizer *quantizer, const KannValue *value, bool inner_product)
{
	quantizer->stale = quantizer->lost = false;
	kann_probe_start(&quantizer->probe, inner_product ? KB_INNER : KB_L2, value);
}

/* Probes the cell behind a pointer, and any split from it that its parent does not know yet. */
static void
follow(KannCoarseQuantizer *quantizer, KannProbe *probe, KannRef pointer, int level,
	   kann_set_hash *seen)
{
	KannCell *cell = &probe->cell;
	BlockNumber block = pointer.block;

	for (int hops = 0; hops < MAX_HOPS && block != KANN_NO_BLOCK;)
	{
		if (!kann_cell_open(cell, block, level))
		{
			quantizer->stale = quantizer->lost = true;
			return;
		}
		if (level > 0)
			probe->source = block;
		if (kann_set_add(seen, cell->stamp) && !kann_probe_cell(probe))
			continue;
		kann_cell_release(cell);
		if (cell->head->split == pointer.tag)
			return;
		quantizer->stale = true;
		block = cell->head->right.block;
		hops++;
	}
}

static void
prefetch_next(KannProbe *probe, const KannQueue *cells, int at)
{
	for (int i = at + 1; at % HEADS_AHEAD == 0 && i < Min(at + 1 + HEADS_AHEAD, cells->count); i++)
		kann_prefetch_second_half(
			kann_prefetch_page(probe->cell.store->index, cells->match[i].ref.block));
	probe->next = at + 1 < cells->count ? cells->match[at + 1].ref.block : KANN_NO_BLOCK;
}

KannQueue
kann_nearest_cells(KannCoarseQuantizer *quantizer, int level, int count)
{
	const KannMeta *meta = &quantizer->index->store.meta;
	const int above = level + 1;
	const double share = (CHOICE_LEAST + (double) CHOICE_EACH * count) / meta->cells[level];
	KannQueue list = kann_shortlist(count, INFINITY, false, NULL, NULL);
	KannQueue parents = {0};
	KannProbe *probe = &quantizer->probe;

	if (above + 1 < (int) meta->depth && share < 0.75)
		parents = kann_nearest_cells(quantizer, above, (int) ceil(share * meta->cells[above]));
	quantizer->list = &list;
	probe->limit = INFINITY;
	probe->batch = count;
	/* A wrong choice among the last of many cells costs little. */
	probe->z = count < 8 ? 2.5 : count < 24 ? 1.5 : 0.25;
	if (parents.match != NULL)
	{
		kann_set_hash *seen = kann_set_create(CurrentMemoryContext, parents.count + 8, NULL);

		for (int i = 0; i < parents.count; i++)
		{
			prefetch_next(probe, &parents, i);
			follow(quantizer, probe, parents.match[i].ref, above, seen);
		}
		kann_set_destroy(seen);
		kann_shortlist_free(&parents);
	}
	if (list.count == 0)
		kann_probe_level(probe, above, NULL);
	quantizer->list = NULL;
	if (list.count > list.held)
		keep_nearest(&list);
	return list;
}

bool
kann_probe_nearest_cells(KannCoarseQuantizer *quantizer, KannProbe *probe,
						 KannProbeSequence *sequence, int count)
{
	KannQueue cells = kann_nearest_cells(quantizer, 0, count);
	bool worth = true;

	for (int i = 0; i < cells.count && worth; i++)
	{
		const KannCandidate *cell = &cells.match[i];
		KbCellVisit stop = {sequence->stop.rank + 1, cell->bounds.near,
							sequence->stop.rank > 0 ? sequence->stop.nearest : cell->bounds.near};

		if (!kann_set_add(sequence->seen, kann_downlink_key(cell->ref)))
			continue;
		worth = sequence->worth_probing(sequence->argument, stop);
		if (!worth)
			break;
		sequence->stop = stop;
		probe->source = stop.rank;
		prefetch_next(probe, &cells, i);
		follow(quantizer, probe, cell->ref, 0, sequence->seen);
	}
	kann_shortlist_free(&cells);
	return worth;
}

void
kann_probe_level(KannProbe *probe, int level, kann_set_hash *seen)
{
	KannWalk walk = kann_walk(probe->cell.store, level);

	while (!probe->finished && kann_walk_next(&walk, &probe->cell))
	{
		probe->source = probe->cell.block;
		probe->next = walk.next.block;
		if (!(seen && kann_set_lookup(seen, probe->cell.stamp)) && !kann_probe_cell(probe))
			kann_walk_again(&walk);
	}
	kann_cell_release(&probe->cell);
}
