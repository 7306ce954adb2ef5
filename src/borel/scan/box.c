/*
 * The box search: a skip scan in key order, which goes from a key outside the box to the next one
 * inside it. Rows are fetched in batches sorted by block, so each page of the table is read once a
 * batch.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "borel/scan/box.h"

/* After this many entries in a row outside the box, a binary search is cheaper than going on. */
#define SKIP_AFTER 8

/* A batch's first size, beyond one leaf. It grows fourfold each time, to work_mem. */
#define FIRST_BATCH 16

#define PREFETCH_ROWS 32

/* The table pages that one page of the visibility map covers. */
#define PAGES_PER_MAP_PAGE                                                                         \
	((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * BITS_PER_BYTE / BITS_PER_HEAPBLOCK)

/* A row of a batch is its block, its offset and a bit for the inner box, from the high bits down.
 */
#define ROW_OFFSET_SHIFT 1
#define ROW_BLOCK_SHIFT 17

static inline OffsetNumber
row_offset(uint64 row)
{
	return (OffsetNumber) (row >> ROW_OFFSET_SHIFT);
}

/* The least key from `key` on that the search needs, or KB_NO_KEY. */
static uint64
next_key(const BorelQuery *query, uint64 key)
{
	const uint64 next = query->box.empty ? KB_NO_KEY
						: query->box.bounded == 0 && key < KB_NULL_KEY
							? key
							: kb_corners_next(&query->grid, query->box.outer, key);

	return next == KB_NO_KEY && key <= KB_NULL_KEY && borel_query_wants_nulls(query) ? KB_NULL_KEY
																					 : next;
}

void
borel_box_begin(BorelBoxWalk *walk)
{
	walk->next_page = walk->tree->root;
	walk->next_key = walk->next_page == P_NONE ? KB_NO_KEY : next_key(walk->query, 0);
	walk->counted = walk->count = walk->position = walk->capacity = 0;
	walk->rows = palloc(0);
}

/*
 * As in an index-only scan. The leaf is still pinned, so VACUUM cannot have removed the entry and
 * then marked the page; and no lock is held, since this may read the map.
 */
static void
count_visible(BorelBoxWalk *walk, int from)
{
	const int end = walk->count;

	walk->count = from;
	for (int i = from; i < end; i++)
	{
		const BlockNumber block = walk->rows[i] >> ROW_BLOCK_SHIFT;

		if ((walk->rows[i] & 1) &&
			VM_ALL_VISIBLE(walk->table, block,
						   &walk->map_pins[block / PAGES_PER_MAP_PAGE % BOREL_MAP_PINS]))
		{
			if (IsolationIsSerializable())
				PredicateLockPage(walk->table, block, walk->tree->snapshot);
			walk->counted++;
		}
		else
			walk->rows[walk->count++] = walk->rows[i];
	}
}

/* Adds the wanted entries of the leaf that has `next_key`, and moves on to the next such leaf. */
static void
read_leaf(BorelBoxWalk *walk)
{
	const BorelQuery *query = walk->query;
	const BorelTree *tree = walk->tree;
	const BorelLeaf leaf = borel_find_leaf(walk->tree, walk->next_page, walk->next_key);
	const int before = walk->count;
	OffsetNumber offset = borel_leaf_search(tree, &leaf, leaf.first, walk->next_key);

	for (int outside = 0; offset < leaf.end; offset++)
	{
		const uint64 key = borel_tuple_key(tree, borel_leaf_tuple(&leaf, offset));
		const bool null = key == KB_NULL_KEY;
		ItemPointer tids;

		if (null ? !borel_query_wants_nulls(query)
				 : query->box.empty || !kb_corners_hold(&query->grid, query->box.outer, key))
		{
			if (++outside % SKIP_AFTER == 0)
				offset = borel_leaf_search(tree, &leaf, offset + 1, next_key(query, key)) - 1;
			continue;
		}
		outside = 0;
		if (!null && !borel_ball_holds(query, key))
			continue;

		const bool inner =
			!null && query->box.has_inner && kb_corners_hold(&query->grid, query->box.inner, key);

		for (int i = 0, count = borel_leaf_tids(tree, &leaf, offset, &tids); i < count; i++)
			walk->rows[walk->count++] =
				(uint64) ItemPointerGetBlockNumber(tids + i) << ROW_BLOCK_SHIFT |
				ItemPointerGetOffsetNumber(tids + i) << ROW_OFFSET_SHIFT | inner;
	}
	LockBuffer(leaf.buffer, BUFFER_LOCK_UNLOCK);
	pgstat_count_index_tuples(tree->index, walk->count - before);
	if (walk->index_only)
		count_visible(walk, before);
	ReleaseBuffer(leaf.buffer);

	/* A descent to the high key itself would come back to this leaf. */
	walk->next_key = next_key(query, leaf.high);
	walk->next_page = walk->next_key == leaf.high ? leaf.right : tree->root;
}

/* An LSD radix sort by block. The batch's memory has room for a second copy after the first. */
static void
sort_rows(BorelBoxWalk *walk)
{
	uint64 *from = walk->rows, *to = from + walk->count, used = 0;

	for (int i = 0; i < walk->count; i++)
		used |= from[i];
	for (int shift = ROW_BLOCK_SHIFT; used >> shift != 0 && walk->count > FIRST_BATCH; shift += 8)
	{
		uint64 *sorted = to;
		int starts[257] = {0};

		for (int i = 0; i < walk->count; i++)
			starts[(uint8) (from[i] >> shift) + 1]++;
		for (int digit = 1; digit < 256; digit++)
			starts[digit] += starts[digit - 1];
		for (int i = 0; i < walk->count; i++)
			to[starts[(uint8) (from[i] >> shift)]++] = from[i];
		to = from;
		from = sorted;
	}
	memmove(walk->rows, from, sizeof(uint64) * walk->count);
}

bool
borel_box_fill(BorelBoxWalk *walk)
{
	const int64 largest =
		Min(work_mem * (int64) 1024, (int64) MaxAllocSize / 2) / (int64) (2 * sizeof(uint64));

	walk->count = walk->position = 0;
	if (walk->next_key == KB_NO_KEY)
		return false;
	walk->capacity = (int) Min(Max(walk->capacity * (int64) 4, FIRST_BATCH), largest);
	walk->rows = repalloc(walk->rows, 2 * sizeof(uint64) * (walk->capacity + MaxTIDsPerBTreePage));
	while (walk->count + walk->counted < walk->capacity && walk->next_key != KB_NO_KEY)
		read_leaf(walk);
	sort_rows(walk);
	return walk->count + walk->counted > 0;
}

/*
 * Fetching is bound by memory latency, so this overlaps the misses of the next rows: it starts to
 * read their pages, or if those are in buffers, their headers and then the tuples. The pages are
 * not pinned, so a line pointer may be anything; it serves only as an address to prefetch.
 */
static void
prefetch_rows(const BorelBoxWalk *walk)
{
	const uint64 *rows = walk->rows + walk->position;
	const int count = Min(PREFETCH_ROWS, walk->count - walk->position);
	Page pages[PREFETCH_ROWS];

	for (int i = 0; i < count; i++)
	{
		const BlockNumber block = rows[i] >> ROW_BLOCK_SHIFT;

		if (i > 0 && block == rows[i - 1] >> ROW_BLOCK_SHIFT)
			pages[i] = pages[i - 1];
		else
		{
			const Buffer buffer = PrefetchBuffer(walk->table, MAIN_FORKNUM, block).recent_buffer;

			pages[i] = BufferIsValid(buffer) ? BufferGetPage(buffer) : NULL;
			if (buffer > 0)
				__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
			__builtin_prefetch(pages[i]);
		}
		if (pages[i] != NULL)
			__builtin_prefetch(PageGetItemId(pages[i], row_offset(rows[i])));
	}
	for (int i = 0; i < count; i++)
		if (pages[i] != NULL)
		{
			const char *tuple =
				(char *) pages[i] + ItemIdGetOffset(PageGetItemId(pages[i], row_offset(rows[i])));

			__builtin_prefetch(tuple);
			__builtin_prefetch(tuple + PG_CACHE_LINE_SIZE / 2);
		}
}

bool
borel_box_take(BorelBoxWalk *walk, ItemPointer tid)
{
	if (walk->position % PREFETCH_ROWS == 0 && walk->table->rd_tableam == GetHeapamTableAmRoutine())
		prefetch_rows(walk);

	const uint64 row = walk->rows[walk->position++];

	Assert(walk->position <= walk->count);
	ItemPointerSet(tid, row >> ROW_BLOCK_SHIFT, row_offset(row));
	return row & 1;
}

void
borel_box_end(BorelBoxWalk *walk)
{
	for (int i = 0; i < BOREL_MAP_PINS; i++)
		if (BufferIsValid(walk->map_pins[i]))
			ReleaseBuffer(walk->map_pins[i]);
}
