/* VACUUM and ANALYZE: deleting rows, compacting and merging cells, and recalibrating. */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/am.h"
#include "index/calibrate.h"
#include "index/tree.h"
#include "storage/key_tree.h"
#include "storage/lookup.h"
#include "storage/sweep.h"

/* Only VACUUM removes cells, so the next one is certain to be there, and can be locked first. */
static void
delete_rows(KannIndex *index, int level, IndexBulkDeleteResult *stats,
			IndexBulkDeleteCallback is_dead, void *state)
{
	const int capacity = index->desc->layout[level].capacity;
	KannCell cell = kann_cell_cursor(&index->store);
	KannRef *refs = palloc(sizeof(KannRef) * capacity);
	int *dead = palloc(sizeof(int) * capacity);

	for (KannWalk walk = kann_walk(&index->store, level); walk.next.block != KANN_NO_BLOCK;)
	{
		const BlockNumber block = walk.next.block;
		int count = 0;

		kb_vacuum_delay_point();
		kann_lock_cell(index->store.index, block);
		if (!kann_walk_next(&walk, &cell) || cell.block != block || !kann_cell_refs(&cell, refs))
			kann_corrupt(index->store.index, block, "a pointer leads to no cell");
		for (int row = 0; row < cell.head->count; row++)
		{
			ItemPointerData tid = kann_ref_tid(refs[row]);

			if (refs[row].tag != 0 && is_dead(&tid, state))
				dead[count++] = row;
		}
		kann_cell_delete(&cell, dead, count);
		kann_unlock_cell(index->store.index, block);
		stats->tuples_removed += count;
	}
}

IndexBulkDeleteResult *
kann_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
				 IndexBulkDeleteCallback is_dead, void *state)
{
	KannIndex index;

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	kann_lock_length(info->index, ShareLock);
	index = kann_index_open(info->index, NULL);
	for (int level = 0; level < KANN_LEVELS; level++)
		if (kann_holds_rows(level))
			delete_rows(&index, level, stats, is_dead, state);
	kann_lookup_vacuum(&index.store, is_dead, state);
	if (index.desc->substrings != NULL)
		kann_keys_vacuum(&index.store, is_dead, state);
	kann_unlock_length(info->index, ShareLock);
	return stats;
}

/* Compacts and merges a level's cells, and returns its rows. */
static double
compact_level(KannIndex *index, int level)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann compaction", ALLOCSET_DEFAULT_SIZES);
	KannCell cell = kann_cell_cursor(&index->store);
	MemoryContext caller = MemoryContextSwitchTo(context);
	double rows = 0;

	for (KannWalk walk = kann_walk(&index->store, level); walk.next.block != KANN_NO_BLOCK;)
	{
		kb_vacuum_delay_point();
		if (!kann_tree_compact(index, level, walk.next.block) && kann_walk_next(&walk, &cell))
			rows += kann_cell_rows(&cell);
		kann_cell_release(&cell);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return rows;
}

IndexBulkDeleteResult *
kann_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	KannIndex index;

	kann_lock_length(info->index, ShareLock);
	index = kann_index_open(info->index, NULL);
	if (!info->analyze_only)
	{
		if (stats == NULL)
			stats = palloc0(sizeof(IndexBulkDeleteResult));
		stats->num_index_tuples = 0;
		for (int level = 0; level < KANN_LEVELS; level++)
		{
			const double rows = compact_level(&index, level);

			stats->num_index_tuples += kann_holds_rows(level) ? rows : 0;
		}
		stats->pages_free = stats->pages_deleted = kann_sweep(&index.store, info->strategy);
		stats->num_pages = RelationGetNumberOfBlocks(info->index);
	}
	/* VACUUM ANALYZE comes here once, as a plain VACUUM does. */
	kann_calibrate(&index);
	kann_unlock_length(info->index, ShareLock);
	return stats;
}
