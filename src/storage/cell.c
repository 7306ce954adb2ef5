/* Reading cells, with one buffer lock at a time and no other. */
#include "postgres.h"

#include "miscadmin.h"

#include "core/quantize/cube.h"
#include "core/simd/kernels.h"
#include "storage/cell.h"
#include "storage/meta.h"
#include "storage/recent.h"

void
kann_cell_release(KannCell *cell)
{
	if (BufferIsValid(cell->buffer))
		UnlockReleaseBuffer(cell->buffer);
	cell->buffer = InvalidBuffer;
}

/* Releases the cursor's page, and leaves this one pinned and share-locked. */
static KannPage *
move_to(KannCell *cell, BlockNumber block, int slot)
{
	kann_cell_release(cell);
	cell->buffer = kann_page_read(cell->store->index, block, BUFFER_LOCK_SHARE);
	cell->slot = slot;
	kb_test_for_old_snapshot(cell->store->snapshot, cell->store->index, cell->buffer);
	return kann_page(cell->buffer);
}

static void *
grow(KannCell *cell, void *memory, int *capacity, int bytes)
{
	if (bytes <= *capacity)
		return memory;
	*capacity = bytes;
	return memory ? repalloc(memory, bytes) : MemoryContextAlloc(cell->context, bytes);
}

bool
kann_cell_open(KannCell *cell, BlockNumber block, int level)
{
	const KannLayout *layout = &cell->store->layout[level];
	const KannPage *page;
	const KannHead *head;

	kann_cell_release(cell);
	CHECK_FOR_INTERRUPTS();
	page = move_to(cell, block, KANN_HEAD_SLOT);
	head = (const KannHead *) page->payload;
	if (page->kind != KANN_PAGE_HEAD || head->level != level || !kann_is_current(cell->store, page))
	{
		kann_cell_release(cell);
		return false;
	}
	if (head->count > layout->capacity || head->deleted > head->count)
		kann_corrupt(
			cell->store->index, block,
			"a cell's head is impossible: found %u deleted of %u rows, expected at most %d",
			head->deleted, head->count, layout->capacity);
	if (head->variant >
		(layout->column[KANN_RUNG].row_bytes > 0 ? KB_LAST_RUNG - KANN_RUNGS + 1 : 0))
		kann_corrupt(cell->store->index, block, "a cell's head is impossible: found variant %u",
					 head->variant);
	cell->head = grow(cell, cell->head, &cell->head_capacity, layout->head_bytes);
	memcpy(cell->head, head, layout->head_bytes);
	cell->layout = layout;
	cell->block = block;
	cell->stamp = page->stamp;
	return true;
}

void
kann_cell_open_locked(KannCell *cell, BlockNumber block, int level)
{
	if (!kann_cell_open(cell, block, level))
		kann_corrupt(cell->store->index, block, "a pointer leads to no cell");
	kann_cell_release(cell);
}

/* Raises the error for a page that is not what a link says. */
KB_NORETURN static void
broken_link(KannCell *cell, BlockNumber block, const char *fault)
{
	kann_cell_release(cell);
	kann_check_generation(cell->store);
	kann_corrupt(cell->store->index, block, "%s", fault);
}

/* Leaves a page of the cell locked, and returns its payload; NULL if the cell was rewritten. */
static const char *
read_slot(KannCell *cell, int slot)
{
	BlockNumber block = slot == KANN_HEAD_SLOT ? cell->block : cell->head->page[slot];
	const KannPage *page;

	if (BufferIsValid(cell->buffer) && cell->slot == slot)
		return kann_page(cell->buffer)->payload;
	page = move_to(cell, block, slot);
	if (likely(page->stamp == cell->stamp))
		return page->payload;

	/* A rewrite changes the head before it frees any page. */
	if (move_to(cell, cell->block, KANN_HEAD_SLOT)->stamp == cell->stamp)
		broken_link(cell, block, "a page does not belong to its cell");
	kann_cell_release(cell);
	return NULL;
}

const void *
kann_cell_read(KannCell *cell, KannColumnId id, int item, int *run)
{
	const KannColumn *column = &cell->layout->column[id];
	KannPlace place = kann_place(column, item, 0);
	const char *payload;

	if (run != NULL)
		*run = place.items;
	if (likely(column->item_pages == 1))
	{
		payload = read_slot(cell, place.slot);
		return payload ? payload + place.offset : NULL;
	}
	cell->joined = grow(cell, cell->joined, &cell->joined_capacity, column->item_bytes);
	for (int done = 0; done < column->item_bytes; done += KANN_PAYLOAD_BYTES)
	{
		payload = read_slot(cell, place.slot++);
		if (payload == NULL)
			return NULL;
		memcpy(cell->joined + done, payload, Min(column->item_bytes - done, KANN_PAYLOAD_BYTES));
	}
	return cell->joined;
}

const char *
kann_cell_prefetch(const KannCell *cell, KannColumnId id, int item, int *run)
{
	KannPlace place = kann_place(&cell->layout->column[id], item, 0);
	const char *page = kann_prefetch_page(cell->store->index, place.slot == KANN_HEAD_SLOT
																  ? cell->block
																  : cell->head->page[place.slot]);

	if (run != NULL)
		*run = place.items;
	return page ? page + KANN_PAYLOAD_START + place.offset : NULL;
}

bool
kann_cell_centroid(KannCell *cell, double *centroid)
{
	const double *stored = kann_cell_read(cell, KANN_CENTROID, 0, NULL);

	if (stored != NULL)
		memcpy(centroid, stored, cell->layout->column[KANN_CENTROID].row_bytes);
	kann_cell_release(cell);
	return stored != NULL;
}

bool
kann_cell_refs(KannCell *cell, KannRef *refs)
{
	const size_t stride = cell->layout->column[KANN_RECORDS].row_bytes;

	for (int row = 0, run; row < cell->head->count;)
	{
		const char *record = kann_cell_read(cell, KANN_RECORDS, row, &run);

		if (record == NULL)
			return false;
		for (int i = 0; i < run && row < cell->head->count; i++)
		{
			refs[row] = *(const KannRef *) (record + i * stride);
			kann_check_ref(cell, refs[row++]);
		}
	}
	kann_cell_release(cell);
	return true;
}

bool
kann_cell_tuples(KannCell *cell, int first, int count, char *tuples)
{
	const KannLayout *layout = cell->layout;

	for (int id = 0; id < KANN_CENTROID; id++)
	{
		const KannColumn *column = &layout->column[id];
		const uint32 *item = NULL;

		for (int row = first; row < first + count && kann_has_column(layout, cell->head, id); row++)
		{
			uint32 *to = (uint32 *) (tuples + (size_t) (row - first) * layout->tuple_bytes +
									 column->tuple_offset);

			if (!column->blocked || row == first || row % KB_BLOCK_ROWS == 0)
				item = kann_cell_read(cell, id, column->blocked ? row / KB_BLOCK_ROWS : row, NULL);
			if (item == NULL)
				return false;
			if (!column->blocked)
				memcpy(to, item, column->row_bytes);
			else
				for (int w = 0; w < column->row_bytes / 4; w++)
					to[w] = item[w * KB_BLOCK_ROWS + row % KB_BLOCK_ROWS];
		}
	}
	kann_cell_release(cell);
	return true;
}

static bool
open_by_id(KannCell *cell, KannRightLink ref, int level)
{
	return ref.block != KANN_NO_BLOCK && kann_cell_open(cell, ref.block, level) &&
		   cell->head->id == ref.tag;
}

bool
kann_walk_next(KannWalk *walk, KannCell *cell)
{
	Relation index = cell->store->index;
	const KannRightLink first = cell->store->meta.first[walk->level], wanted = walk->next;

	kann_cell_release(cell);
	if (wanted.block == KANN_NO_BLOCK)
		return false;
	if (++walk->steps % 4096 == 0 && walk->steps > 16 * (uint64) RelationGetNumberOfBlocks(index))
		kann_corrupt(index, wanted.block, "a level's cells form a loop");

	if (open_by_id(cell, wanted, walk->level))
	{
		walk->before = walk->at;
		walk->at = wanted;
	}
	/* The cell is gone, so one on its left has its rows. A level's first cell never goes. */
	else if (open_by_id(cell, walk->at, walk->level))
	{
		if (cell->head->right.block == wanted.block && cell->head->right.tag == wanted.tag)
			broken_link(cell, wanted.block, "a pointer leads to no cell");
	}
	else if (open_by_id(cell, first, walk->level))
		walk->before = walk->at = first;
	else
		broken_link(cell, first.block, "a pointer leads to no cell");
	walk->next = cell->head->right;
	return true;
}

bool
kann_visit_rows(KannStore *store, int level, bool (*visit)(void *, KannHeapTid), void *argument)
{
	KannCell cell = kann_cell_cursor(store);
	KannHeapTid *refs;
	bool more = true;

	Assert(kann_holds_rows(level));
	if (store->meta.cells[level] == 0)
		return true;
	refs = palloc(sizeof(KannHeapTid) * store->layout[level].capacity);
	for (KannWalk walk = kann_walk(store, level); more && kann_walk_next(&walk, &cell);)
	{
		if (!kann_cell_refs(&cell, refs))
			kann_walk_again(&walk);
		else
			for (int row = 0; more && row < cell.head->count; row++)
				more = refs[row].tag == 0 || visit(argument, refs[row]);
	}
	pfree(refs);
	return more;
}
