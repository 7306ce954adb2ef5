/* Reading cells ahead in three batches: their heads, their sketches, and the records of their hits.
 */
#include "postgres.h"

#include "index/search/read_ahead.h"

typedef struct Blocks
{
	BlockNumber *block;
	int count;
} Blocks;

static void
add_slots(Blocks *blocks, const KannCell *cell, int first, int end)
{
	for (int slot = first; slot < end; slot++)
	{
		const BlockNumber block = cell->head->page[slot];

		if (block != KANN_NO_BLOCK && kann_has_block(cell->store->index, block) &&
			(blocks->count == 0 || blocks->block[blocks->count - 1] != block))
			blocks->block[blocks->count++] = block;
	}
}

/* In the order in which a cell's pages are allocated, so that reads can be combined. */
static void
add_scanned_pages(Blocks *blocks, const KannProbe *probe, bool records)
{
	const KannCell *cell = &probe->cell;
	const int sketches = cell->layout->column[KANN_SKETCHES].first_slot;

	add_slots(blocks, cell, sketches, cell->layout->slots);
	add_slots(blocks, cell, 0, records ? sketches : 0);
}

/* The scorer works on a copy of the probe, which keeps its choices and counts from the search. */
static void
add_hit_pages(Blocks *blocks, KannProbe *probe)
{
	KannProbe copy = *probe;
	const KannColumn *records = &probe->cell.layout->column[KANN_RECORDS];
	const int count = probe->scorer->filter(&copy, probe->limit * probe->shrink, false);

	probe->cell = copy.cell;
	probe->estimator.planes_ready = false;
	for (int i = 0, last = -1; i < count; i++)
	{
		const int slot = kann_place(records, (int) probe->hits[i].row, 0).slot;

		if (slot != last)
			add_slots(blocks, &probe->cell, slot, slot + records->item_pages);
		last = slot;
	}
}

void
kann_read_cells_ahead(KannProbe *probe, int level, const BlockNumber *heads, int count)
{
	KannCell *cell = &probe->cell;
	Relation index = cell->store->index;
	/* Nearly every row is a hit under no limit, or under a certain bound from a sign sketch. */
	const bool all = isinf(probe->limit) || (probe->z == KB_CERTAIN && probe->sketches == NULL);
	Blocks blocks = {palloc(sizeof(BlockNumber) * count * (cell->store->layout[level].slots + 1))};

	probe->blocks_read = pgBufferUsage.shared_blks_read;
	for (int i = 0; i < count; i++)
		if (kann_has_block(index, heads[i]))
			blocks.block[blocks.count++] = heads[i];
	kann_read_blocks(index, blocks.block, blocks.count);
	for (int pass = 0; pass < (all || probe->columns != NULL ? 1 : 2); pass++)
	{
		blocks.count = 0;
		for (int i = 0; i < count; i++)
		{
			if (!kann_cell_open(cell, heads[i], level))
				continue;
			if (pass == 0)
				add_scanned_pages(&blocks, probe, all);
			else
				add_hit_pages(&blocks, probe);
			kann_cell_release(cell);
		}
		kann_read_blocks(index, blocks.block, blocks.count);
	}
	pfree(blocks.block);
}
