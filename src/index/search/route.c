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
keep_nearest(KannShortlist *list)
{
	const int count = list->count;
	KannMatch *const match = list->match, *sorted = palloc(sizeof(KannMatch) * list->room);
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
		const KannMatch *next = &match[(uint32) keys[i]];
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
take_pointers(void *argument, KannMatch *matches, int count)
{
	KannRouter *router = argument;
	KannShortlist *list = router->list;

	for (int i = 0; i < count; i++)
	{
		if (list->count == list->room)
			keep_nearest(list);
		list->match[list->count++] = matches[i];
	}
	if (list->count >= list->k && list->count - list->held > list->k / 2)
		keep_nearest(list);
	router->probe.limit = list->limit;
}

void
kann_router_init(KannRouter *router, KannIndex *index)
{
	*router = (KannRouter){.index = index};
	kann_probe_init(&router->probe, index, false);
	router->probe.take = take_pointers;
	router->probe.argument = router;
}

void
kann_router_start(KannRouter *router, const KannValue *value, bool inner_product)
{
	router->stale = router->lost = false;
	kann_probe_start(&router->probe, inner_product ? KB_INNER : KB_L2, value);
}

/* Probes the cell behind a pointer, and any split from it that its parent does not know yet. */
static void
follow(KannRouter *router, KannProbe *probe, KannRef pointer, int level, kann_set_hash *seen)
{
	KannCell *cell = &probe->cell;
	BlockNumber block = pointer.block;

	for (int hops = 0; hops < MAX_HOPS && block != KANN_NO_BLOCK;)
	{
		if (!kann_cell_open(cell, block, level))
		{
			router->stale = router->lost = true;
			return;
		}
		if (level > 0)
			probe->source = block;
		if (kann_set_add(seen, cell->stamp) && !kann_probe_cell(probe))
			continue;
		kann_cell_release(cell);
		if (cell->head->split == pointer.tag)
			return;
		router->stale = true;
		block = cell->head->right.block;
		hops++;
	}
}

static void
expect_next(KannProbe *probe, const KannShortlist *cells, int at)
{
	for (int i = at + 1; at % HEADS_AHEAD == 0 && i < Min(at + 1 + HEADS_AHEAD, cells->count); i++)
		kann_prefetch_second_half(
			kann_prefetch_page(probe->cell.store->index, cells->match[i].ref.block));
	probe->next = at + 1 < cells->count ? cells->match[at + 1].ref.block : KANN_NO_BLOCK;
}

KannShortlist
kann_route(KannRouter *router, int level, int count)
{
	const KannMeta *meta = &router->index->store.meta;
	const int above = level + 1;
	const double share = (CHOICE_LEAST + (double) CHOICE_EACH * count) / meta->cells[level];
	KannShortlist list = kann_shortlist(count, INFINITY, false, NULL, NULL);
	KannShortlist parents = {0};
	KannProbe *probe = &router->probe;

	if (above + 1 < (int) meta->depth && share < 0.75)
		parents = kann_route(router, above, (int) ceil(share * meta->cells[above]));
	router->list = &list;
	probe->limit = INFINITY;
	probe->batch = count;
	/* A wrong choice among the last of many cells costs little. */
	probe->z = count < 8 ? 2.5 : count < 24 ? 1.5 : 0.25;
	if (parents.match != NULL)
	{
		kann_set_hash *seen = kann_set_create(CurrentMemoryContext, parents.count + 8, NULL);

		for (int i = 0; i < parents.count; i++)
		{
			expect_next(probe, &parents, i);
			follow(router, probe, parents.match[i].ref, above, seen);
		}
		kann_set_destroy(seen);
		kann_shortlist_free(&parents);
	}
	if (list.count == 0)
		kann_probe_level(probe, above);
	router->list = NULL;
	if (list.count > list.held)
		keep_nearest(&list);
	return list;
}

bool
kann_tour(KannRouter *router, KannProbe *probe, KannTour *tour, int count)
{
	KannShortlist cells = kann_route(router, 0, count);
	bool worth = true;

	for (int i = 0; i < cells.count && worth; i++)
	{
		const KannMatch *cell = &cells.match[i];
		KbStop stop = {tour->stop.rank + 1, cell->bounds.near,
					   tour->stop.rank > 0 ? tour->stop.nearest : cell->bounds.near};

		if (!kann_set_add(tour->seen, kann_pointer_key(cell->ref)))
			continue;
		worth = tour->worth_probing(tour->argument, stop);
		if (!worth)
			break;
		tour->stop = stop;
		probe->source = stop.rank;
		expect_next(probe, &cells, i);
		follow(router, probe, cell->ref, 0, tour->seen);
	}
	kann_shortlist_free(&cells);
	return worth;
}
