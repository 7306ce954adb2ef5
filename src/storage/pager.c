/* Reading, changing, allocating and locking the pages of a kann index. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/freespace.h"
#include "storage/indexfsm.h"
#include "storage/lmgr.h"

#include "storage/pager.h"
#include "storage/recent.h"

StaticAssertDecl(sizeof(KannPage) == BLCKSZ, "a page has no padding");
StaticAssertDecl(sizeof(KannMetaPage) <= KANN_PAYLOAD_BYTES, "the metapage fits");
StaticAssertDecl(sizeof(KannRadix) <= KANN_PAYLOAD_BYTES, "a radix page fits");

void
kann_corrupt(Relation index, BlockNumber block, const char *fault, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, fault);
	vsnprintf(text, sizeof text, fault, arguments);
	va_end(arguments);
	ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
					errmsg("index \"%s\" is corrupt: %s", RelationGetRelationName(index), text),
					block != KANN_NO_BLOCK ? errdetail("Found at block %u.", block) : 0,
					errhint("REINDEX the index.")));
}

/* Lengths that the index and its table have had, asked for again when a pointer passes them. */
typedef struct Lengths
{
	BlockNumber index, table;
} Lengths;

static inline Lengths *
known_lengths(Relation index)
{
	if (unlikely(index->rd_amcache == NULL))
		index->rd_amcache = MemoryContextAllocZero(index->rd_indexcxt, sizeof(Lengths));
	return index->rd_amcache;
}

bool
kann_has_block(Relation index, BlockNumber block)
{
	Lengths *known = known_lengths(index);

	if (unlikely(block >= known->index))
		known->index = RelationGetNumberOfBlocks(index);
	return block < known->index;
}

/* Whoever uses an index has its table open. Only in a heap is a row's block a page of the file. */
static pg_noinline BlockNumber
measure_table(Relation index)
{
	Relation table = RelationIdGetRelation(index->rd_index->indrelid);
	const BlockNumber blocks = table->rd_tableam == GetHeapamTableAmRoutine()
								   ? RelationGetNumberOfBlocks(table)
								   : InvalidBlockNumber;

	RelationClose(table);
	known_lengths(index)->table = blocks;
	return blocks;
}

void
kann_check_row(Relation index, BlockNumber found_at, KannHeapTid row)
{
	const OffsetNumber offset = (OffsetNumber) row.tag;

	if (unlikely(row.block >= known_lengths(index)->table) && row.block >= measure_table(index))
		kann_corrupt(index, found_at,
					 "a row points past the table's end: found block %u, expected under %u",
					 row.block, known_lengths(index)->table);
	/* Other table access methods may use any offset number. */
	if (unlikely(
			offset == InvalidOffsetNumber ||
			(offset > MaxHeapTuplesPerPage && known_lengths(index)->table != InvalidBlockNumber)))
		kann_corrupt(index, found_at, "a row points nowhere: found offset %u, expected 1 to %d",
					 offset, MaxHeapTuplesPerPage);
}

Buffer
kann_page_read(Relation index, BlockNumber block, int mode)
{
	Buffer buffer;

	if (unlikely(!kann_has_block(index, block)))
		kann_corrupt(index, block, "a pointer leads past its end: expected a block under %u",
					 known_lengths(index)->index);
	buffer = kann_read_buffer(index, block);
	LockBuffer(buffer, mode);
	if (unlikely(kann_page(buffer)->magic != KANN_MAGIC))
		kann_corrupt(index, block, "a page is not a kann page: found magic %04X, expected %04X",
					 kann_page(buffer)->magic, KANN_MAGIC);
	return buffer;
}

Buffer
kann_page_read_kind(Relation index, BlockNumber block, int mode, KannPageKind kind)
{
	Buffer buffer = kann_page_read(index, block, mode);

	if (unlikely(kann_page(buffer)->kind != kind))
		kann_corrupt(index, block, "a page is of the wrong kind: found %d, expected %d",
					 kann_page(buffer)->kind, kind);
	return buffer;
}

void
kann_page_init(KannPage *page, KannPageKind kind)
{
	PageInit((Page) page, BLCKSZ, 0);
	kann_page_write(page, 0, 0);
	page->magic = KANN_MAGIC;
	page->kind = kind;
}

void
kann_edit_reserve(KannEdit *edit, int pages)
{
	if (edit->count + pages > MAX_GENERIC_XLOG_PAGES)
		kann_edit_commit(edit);
}

KannPage *
kann_edit_buffer(KannEdit *edit, Buffer buffer, bool rewrite)
{
	KannPage *page = kann_page(buffer);
	const PageHeaderData *header = (const PageHeaderData *) page;

	/* Generic WAL zeroes whatever lies between these two. */
	if (!rewrite && (header->pd_lower < KANN_PAYLOAD_START || header->pd_lower > BLCKSZ ||
					 header->pd_upper != BLCKSZ))
		kann_corrupt(edit->store->index, BufferGetBlockNumber(buffer),
					 "a page's bounds are wrong: found %u and %u, expected %d or more and %d",
					 header->pd_lower, header->pd_upper, KANN_PAYLOAD_START, BLCKSZ);
	if (!edit->store->building)
	{
		if (edit->wal == NULL)
			edit->wal = GenericXLogStart(edit->store->index);
		page = (KannPage *) GenericXLogRegisterBuffer(edit->wal, buffer,
													  rewrite ? GENERIC_XLOG_FULL_IMAGE : 0);
	}
	edit->buffer[edit->count] = buffer;
	edit->page[edit->count++] = page;
	return page;
}

static KannPage *
held_page(const KannEdit *edit, BlockNumber block)
{
	for (int i = edit->count - 1; i >= 0; i--)
		if (BufferGetBlockNumber(edit->buffer[i]) == block)
			return edit->page[i];
	return NULL;
}

/* A damaged pointer must not make this process wait for its own lock, which nothing can cancel. */
static Buffer
lock_another(KannEdit *edit, BlockNumber block)
{
	if (held_page(edit, block) != NULL)
		kann_corrupt(edit->store->index, block, "a page has two uses");
	kann_edit_reserve(edit, 1);
	return kann_page_read(edit->store->index, block, BUFFER_LOCK_EXCLUSIVE);
}

KannPage *
kann_edit_page(KannEdit *edit, BlockNumber block)
{
	KannPage *page = held_page(edit, block);

	return page ? page : kann_edit_buffer(edit, lock_another(edit, block), false);
}

static KannPage *
edit_reinitialized(KannEdit *edit, Buffer buffer, KannPageKind kind)
{
	KannPage *page = kann_edit_buffer(edit, buffer, true);

	kann_page_init(page, kind);
	return page;
}

KannPage *
kann_edit_reset(KannEdit *edit, BlockNumber block, KannPageKind kind)
{
	return edit_reinitialized(edit, lock_another(edit, block), kind);
}

/* The free-space map is not logged, so only the page itself can say that it is free. */
static Buffer
recycle_page(Relation index)
{
	for (;;)
	{
		BlockNumber block = GetFreeIndexPage(index);
		Buffer buffer;

		if (block == InvalidBlockNumber)
			return InvalidBuffer;
		buffer = ReadBuffer(index, block);
		if (ConditionalLockBuffer(buffer))
		{
			if (kann_page(buffer)->kind == KANN_PAGE_FREE)
				return buffer;
			LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		}
		ReleaseBuffer(buffer);
	}
}

/* Adding many pages at once lets the server reserve their space without writing them. */
static Buffer
spare_page(KannStore *store)
{
	if (store->spare == store->spare_end)
	{
		const BlockNumber length = RelationGetNumberOfBlocks(store->index);
		const int count = (int) Min(1 + length / 64, 256);

		kb_add_zero_pages(store->index, length, count);
		store->spare = length;
		store->spare_end = length + count;
	}
	return ReadBufferExtended(store->index, MAIN_FORKNUM, store->spare++, RBM_ZERO_AND_LOCK, NULL);
}

void
kann_free_spare_pages(KannStore *store)
{
	if (store->spare == store->spare_end)
		return;
	while (store->spare < store->spare_end)
	{
		KannEdit edit = {store};
		BlockNumber block;

		kann_edit_new(&edit, KANN_PAGE_FREE, &block);
		kann_edit_commit(&edit);
		RecordFreeIndexPage(store->index, block);
	}
	IndexFreeSpaceMapVacuum(store->index);
}

KannPage *
kann_edit_new(KannEdit *edit, KannPageKind kind, BlockNumber *block)
{
	Relation index = edit->store->index;
	Buffer buffer;

	kann_edit_reserve(edit, 1);
	buffer = edit->store->building ? spare_page(edit->store) : recycle_page(index);
	if (!BufferIsValid(buffer))
		buffer = kb_extend_relation(index, MAIN_FORKNUM);
	*block = BufferGetBlockNumber(buffer);
	return edit_reinitialized(edit, buffer, kind);
}

/* Writes the WAL record, and unlocks and unpins the pages. */
void
kann_edit_commit(KannEdit *edit)
{
	if (edit->wal != NULL)
		GenericXLogFinish(edit->wal);
	for (int i = 0; i < edit->count; i++)
	{
		if (edit->wal == NULL)
			MarkBufferDirty(edit->buffer[i]);
		UnlockReleaseBuffer(edit->buffer[i]);
	}
	edit->wal = NULL;
	edit->count = 0;
}

void
kann_pages_free(KannStore *store, const BlockNumber *blocks, int count, uint64 stamp)
{
	BlockNumber low = MaxBlockNumber, high = 0;
	KannEdit edit = {store};

	for (int i = 0; i < count; i++)
		if (blocks[i] != KANN_NO_BLOCK)
		{
			Buffer buffer = lock_another(&edit, blocks[i]);

			if (kann_page(buffer)->kind == KANN_PAGE_FREE || kann_page(buffer)->stamp != stamp)
				kann_corrupt(store->index, blocks[i], "a page does not belong to its cell");
			edit_reinitialized(&edit, buffer, KANN_PAGE_FREE);
		}
	kann_edit_commit(&edit);
	for (int i = 0; i < count; i++)
		if (blocks[i] != KANN_NO_BLOCK)
		{
			RecordFreeIndexPage(store->index, blocks[i]);
			low = Min(low, blocks[i]);
			high = Max(high, blocks[i]);
		}
	FreeSpaceMapVacuumRange(store->index, low, high + 1);
}

/* Tuple locks, since the holder of a page lock may not wait for another lock. */
#define LOCK_TARGET(block, offset) (&(ItemPointerData){{(block) >> 16, (block) &0xffff}, offset})

void
kann_lock_cell(Relation index, BlockNumber head)
{
	LockTuple(index, LOCK_TARGET(head, 1), ExclusiveLock);
}

void
kann_unlock_cell(Relation index, BlockNumber head)
{
	UnlockTuple(index, LOCK_TARGET(head, 1), ExclusiveLock);
}

void
kann_lock_length(Relation index, LOCKMODE mode)
{
	LockTuple(index, LOCK_TARGET(KANN_META_BLOCK, 2), mode);
}

void
kann_unlock_length(Relation index, LOCKMODE mode)
{
	UnlockTuple(index, LOCK_TARGET(KANN_META_BLOCK, 2), mode);
}
