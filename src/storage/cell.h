/* Reading cells, with one buffer lock at a time and no other. */
#ifndef KB_STORAGE_CELL_H
#define KB_STORAGE_CELL_H

#include "storage/pager.h"

/* A cursor on one version of a cell. Appends after it was opened are not seen. */
typedef struct KannCell
{
	KannStore *store;
	const KannLayout *layout;
	BlockNumber block;
	uint64 stamp;
	KannHead *head; /* a copy */
	int head_capacity;

	Buffer buffer; /* locked, from an open or a read until the next one or a release */
	int slot;
	char *joined; /* an item that spans pages */
	int joined_capacity;
	MemoryContext context;
} KannCell;

/* Its memory comes from the context that is current here. */
static inline KannCell
kann_cell_cursor(KannStore *store)
{
	return (KannCell){.store = store, .context = CurrentMemoryContext};
}

static inline int
kann_cell_rows(const KannCell *cell)
{
	return cell->head->count - cell->head->deleted;
}

/* Is this head page part of the index, rather than of an abandoned tree? */
static inline bool
kann_is_current(const KannStore *store, const KannPage *page)
{
	return page->generation == store->meta.generation ||
		   kann_is_list(((const KannHead *) page->payload)->level);
}

/*
 * Leaves the head share-locked. False, with nothing locked, if the block is no head of this level,
 * as when a downlink outlives a merged cell.
 */
extern bool kann_cell_open(KannCell *cell, BlockNumber block, int level);

/* For a caller whose lock keeps the cell in place. Leaves no buffer locked. */
extern void kann_cell_open_locked(KannCell *cell, BlockNumber block, int level);

/*
 * An item, valid until the cursor's next call, and in `run` (if given) how many lie together
 * from there. NULL if the cell has been rewritten since it was opened: open it again.
 */
extern const void *kann_cell_read(KannCell *cell, KannColumnId id, int item, int *run);

extern void kann_cell_release(KannCell *cell);

/* Prefetches what reading an item will touch first. Returns where the item may be, or NULL. */
extern const char *kann_cell_prefetch(const KannCell *cell, KannColumnId id, int item, int *run);

/* Checks a heap TID. A downlink is checked when it is followed. */
static inline void
kann_check_ref(const KannCell *cell, KannRef ref)
{
	if (ref.tag != 0 && kann_holds_rows(cell->head->level))
		kann_check_row(cell->store->index, cell->block, ref);
}

/* These copy out, release, and return false as kann_cell_read returns NULL. */
extern bool kann_cell_centroid(KannCell *cell, double *centroid);
extern bool kann_cell_refs(KannCell *cell, KannRef *refs);
extern bool kann_cell_tuples(KannCell *cell, int first, int count, char *tuples);

/*
 * A walk along one level. It meets every row that was there when it began, whatever splits and
 * merges go on; it may meet some twice.
 */
typedef struct KannWalk
{
	int level;
	KannRightLink before, at, next;
	uint64 steps;
} KannWalk;

static inline KannWalk
kann_walk(const KannStore *store, int level)
{
	return (KannWalk){.level = level, .next = store->meta.first[level]};
}

/* Opens the next cell; false at the end. */
extern bool kann_walk_next(KannWalk *walk, KannCell *cell);

/* Makes the current cell, which changed while it was being read, the next one. */
static inline void
kann_walk_again(KannWalk *walk)
{
	walk->next = walk->at;
	walk->at = walk->before;
}

/*
 * Calls `visit`, with no buffer locked, for each row of a level that holds rows, some perhaps
 * twice. Ends, and returns false, when `visit` does.
 */
extern bool kann_visit_rows(KannStore *store, int level, bool (*visit)(void *, KannHeapTid),
							void *argument);

#endif
