/* Reading, changing, allocating and locking the pages of a kann index. */
#ifndef KB_STORAGE_PAGER_H
#define KB_STORAGE_PAGER_H

#include "access/generic_xlog.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "compat.h"
#include "storage/layout.h"

typedef struct KannStore
{
	Relation index;
	bool building;            /* changes are not logged: the build logs all pages at its end */
	const KannLayout *layout; /* one for each level */
	const KbSubstrings *substrings; /* NULL unless there are tables, and a vector length */
	Snapshot snapshot;              /* of a scan, or NULL */
	KannMeta meta;                  /* as last read or written by this process */
	BlockNumber spare, spare_end;   /* pages that a build has added and not yet used */
} KannStore;

/* Raises ERRCODE_INDEX_CORRUPTED. `fault` is a printf format. `block` may be KANN_NO_BLOCK. */
KB_NORETURN extern void kann_corrupt(Relation index, BlockNumber block, const char *fault, ...)
	pg_attribute_printf(3, 4);

extern bool kann_has_block(Relation index, BlockNumber block);

/* Rejects a damaged heap TID, for which the server would blame the table, or even extend it. */
extern void kann_check_row(Relation index, BlockNumber found_at, KannHeapTid row);

/* Returns the page pinned, locked in `mode`, and known to be one of ours. */
extern Buffer kann_page_read(Relation index, BlockNumber block, int mode);

/* The same, and of this kind. */
extern Buffer kann_page_read_kind(Relation index, BlockNumber block, int mode, KannPageKind kind);

static inline KannPage *
kann_page(Buffer buffer)
{
	return (KannPage *) BufferGetPage(buffer);
}

extern void kann_page_init(KannPage *page, KannPageKind kind);

/* Returns `bytes` of the payload for writing, and counts them as in use. */
static inline void *
kann_page_write(KannPage *page, int offset, int bytes)
{
	PageHeader header = (PageHeader) page;

	header->pd_lower = Max(header->pd_lower, KANN_PAYLOAD_START + offset + bytes);
	return page->payload + offset;
}

/*
 * Changes that reach the WAL together. Start from {store}. It holds its pages' locks until it
 * commits, and commits by itself before it takes one page too many for a WAL record.
 */
typedef struct KannEdit
{
	KannStore *store;
	GenericXLogState *wal;
	int count;
	Buffer buffer[MAX_GENERIC_XLOG_PAGES];
	KannPage *page[MAX_GENERIC_XLOG_PAGES];
} KannEdit;

extern KannPage *kann_edit_page(KannEdit *edit, BlockNumber block);

/* Takes over a buffer that is locked exclusively. Logs the whole page if `rewrite` is set. */
extern KannPage *kann_edit_buffer(KannEdit *edit, Buffer buffer, bool rewrite);

/* Empties a page that is in use and gives it this kind. */
extern KannPage *kann_edit_reset(KannEdit *edit, BlockNumber block, KannPageKind kind);

/* An empty page, recycled or new. */
extern KannPage *kann_edit_new(KannEdit *edit, KannPageKind kind, BlockNumber *block);

/* Ends a build's use of kann_edit_new. */
extern void kann_free_spare_pages(KannStore *store);

/* Commits now unless this many more pages fit in the same WAL record. */
extern void kann_edit_reserve(KannEdit *edit, int pages);

extern void kann_edit_commit(KannEdit *edit);

/* Frees pages of this stamp that nothing points to any more. KANN_NO_BLOCK is passed over. */
extern void kann_pages_free(KannStore *store, const BlockNumber *blocks, int count, uint64 stamp);

/*
 * Writers' locks; readers take none. The lock of a cell that holds rows covers any change to that
 * cell. The structure lock comes after those, and covers the moment at which any cell is replaced,
 * and any change above the leaves.
 */
extern void kann_lock_cell(Relation index, BlockNumber head);
extern void kann_unlock_cell(Relation index, BlockNumber head);
#define kann_lock_structure(index) kann_lock_cell(index, KANN_META_BLOCK)
#define kann_unlock_structure(index) kann_unlock_cell(index, KANN_META_BLOCK)

/*
 * Inserts, VACUUM and kann_check hold the length lock in ShareLock mode, before any other, to keep
 * the index's generation from changing. A change of vector length takes ExclusiveLock.
 */
extern void kann_lock_length(Relation index, LOCKMODE mode);
extern void kann_unlock_length(Relation index, LOCKMODE mode);

#endif
