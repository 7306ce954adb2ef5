/* Finding the pages that a crash, a cancelled rewrite or an abandoned tree left unreferenced. */
#include "postgres.h"

#include "storage/indexfsm.h"
#include "storage/lmgr.h"

#include "storage/meta.h"
#include "storage/sweep.h"

/* One bit for each of the first `blocks` pages that a cell was seen to use. */
static uint8 *
mark_cells(KannStore *store, BlockNumber blocks)
{
	uint8 *marks = palloc0(blocks / 8 + 1);
	KannCell cell = kann_cell_cursor(store);

	for (int level = 0; level < KANN_LEVELS; level++)
		for (KannWalk walk = kann_walk(store, level); kann_walk_next(&walk, &cell);)
		{
			kann_cell_release(&cell);
			kb_vacuum_delay_point();
			for (int slot = KANN_HEAD_SLOT; slot < cell.layout->slots; slot++)
			{
				BlockNumber block = slot == KANN_HEAD_SLOT ? cell.block : cell.head->page[slot];

				if (block < blocks)
					marks[block / 8] |= 1 << (block % 8);
			}
		}
	return marks;
}

/* What a page's header says. */
typedef struct Identity
{
	KannPageKind kind;
	BlockNumber owner;
	uint64 stamp;
	bool abandoned; /* is it a head or a node of an earlier generation? */
} Identity;

/* A page that was never written becomes a free one. */
static Identity
identify(KannStore *store, BlockNumber block, BufferAccessStrategy strategy)
{
	Buffer buffer = ReadBufferExtended(store->index, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
	const KannPage *page = kann_page(buffer);
	KannEdit edit = {store};

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (!PageIsNew(BufferGetPage(buffer)))
	{
		Identity identity = {page->kind, page->owner, page->stamp,
							 page->kind == KANN_PAGE_HEAD
								 ? !kann_is_current(store, page)
								 : page->kind == KANN_PAGE_NODE &&
									   page->generation != store->meta.generation};

		UnlockReleaseBuffer(buffer);
		return identity;
	}
	kann_page_init(kann_edit_buffer(&edit, buffer, true), KANN_PAGE_FREE);
	kann_edit_commit(&edit);
	return (Identity){KANN_PAGE_FREE};
}

/* Does the head at `owner` list this data page? */
static bool
is_listed(KannStore *store, BlockNumber owner, BlockNumber block)
{
	Buffer buffer = kann_page_read(store->index, owner, BUFFER_LOCK_SHARE);
	const KannHead *head = (const KannHead *) kann_page(buffer)->payload;
	bool listed = false;

	if (kann_page(buffer)->kind == KANN_PAGE_HEAD && head->level < KANN_LEVELS &&
		kann_is_current(store, kann_page(buffer)))
	{
		const KannLayout *layout = &store->layout[head->level];

		/* A cell with no layout came with the index's first vector, after the caller opened it. */
		listed = layout->slots == 0;
		for (int slot = 0; slot < layout->slots; slot++)
			listed |= head->page[slot] == block;
	}
	UnlockReleaseBuffer(buffer);
	return listed;
}

/* With these locks, nobody is between writing a data page of this owner and listing it. */
static bool
free_if_orphan(KannStore *store, BlockNumber block, BlockNumber owner)
{
	Identity now;
	bool orphan;

	kann_lock_cell(store->index, owner);
	kann_lock_structure(store->index);
	now = identify(store, block, NULL);
	orphan = now.kind == KANN_PAGE_DATA && now.owner == owner && !is_listed(store, owner, block);
	if (orphan)
		kann_pages_free(store, &block, 1, now.stamp);
	kann_unlock_structure(store->index);
	kann_unlock_cell(store->index, owner);
	return orphan;
}

BlockNumber
kann_sweep(KannStore *store, BufferAccessStrategy strategy)
{
	BlockNumber blocks, free_pages = 0;
	uint8 *marks;

	/* Whoever added one of these pages has locked it by now, so an unwritten one is abandoned. */
	LockRelationForExtension(store->index, ExclusiveLock);
	blocks = RelationGetNumberOfBlocks(store->index);
	UnlockRelationForExtension(store->index, ExclusiveLock);

	marks = mark_cells(store, blocks);
	for (BlockNumber block = KANN_META_BLOCK + 1; block < blocks; block++)
	{
		Identity page;

		if (marks[block / 8] & (1 << (block % 8)))
			continue;
		kb_vacuum_delay_point();
		page = identify(store, block, strategy);
		if (page.kind == KANN_PAGE_FREE)
			RecordFreeIndexPage(store->index, block);
		if (page.abandoned)
			kann_pages_free(store, &block, 1, page.stamp);
		free_pages += page.kind == KANN_PAGE_FREE || page.abandoned ||
					  (page.kind == KANN_PAGE_DATA && free_if_orphan(store, block, page.owner));
	}
	IndexFreeSpaceMapVacuum(store->index);
	pfree(marks);
	return free_pages;
}
