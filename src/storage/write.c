/* Changing cells: appending and deleting rows, and rewriting, splitting and merging cells. */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"

#include "core/simd/kernels.h"
#include "storage/meta.h"
#include "storage/write.h"

/* Where rows are written: a live cell's pages through an edit, or new pages in local memory. */
typedef struct Target
{
	const KannLayout *layout;
	KannHead *head;
	BlockNumber block;
	uint64 stamp;
	KannEdit *edit;
	KannPage **local; /* [slot + 1] */
} Target;

static void
claim_page(const Target *target, KannPage *page)
{
	page->owner = target->block;
	page->stamp = target->stamp;
}

/* The page of a slot, made if need be. A live cell's stays locked until the edit commits. */
static KannPage *
slot_page(Target *target, int slot)
{
	BlockNumber block;
	KannPage *page;

	if (target->edit == NULL)
	{
		if (target->local[slot + 1] == NULL)
		{
			target->local[slot + 1] = palloc(BLCKSZ);
			kann_page_init(target->local[slot + 1],
						   slot == KANN_HEAD_SLOT ? KANN_PAGE_HEAD : KANN_PAGE_DATA);
			claim_page(target, target->local[slot + 1]);
		}
		return target->local[slot + 1];
	}
	block = slot == KANN_HEAD_SLOT ? target->block : target->head->page[slot];
	if (block == KANN_NO_BLOCK)
	{
		page = kann_edit_new(target->edit, KANN_PAGE_DATA, &target->head->page[slot]);
		claim_page(target, page);
		return page;
	}
	page = kann_edit_page(target->edit, block);
	if (page->stamp != target->stamp)
		kann_corrupt(target->edit->store->index, block, "a page does not belong to its cell");
	return page;
}

static void
put_bytes(Target *target, const KannColumn *column, int item, const void *from, int bytes)
{
	for (int done = 0; done < bytes; done += KANN_PAYLOAD_BYTES)
	{
		KannPlace place = kann_place(column, item, done);
		int length = Min(bytes - done, KANN_PAYLOAD_BYTES);

		memcpy(kann_page_write(slot_page(target, place.slot), place.offset, length),
			   (const char *) from + done, length);
	}
}

/* Writes a row's words into their interleaved block. */
static void
put_words(Target *target, const KannColumn *column, int row, const uint32 *words)
{
	const int stride = KB_BLOCK_ROWS * 4, count = column->row_bytes / 4;

	for (int w = 0; w < count;)
	{
		KannPlace place = kann_place(column, row / KB_BLOCK_ROWS, w * stride);
		int fit = Min(count - w, (KANN_PAYLOAD_BYTES - place.offset) / stride);
		uint32 *to = kann_page_write(slot_page(target, place.slot), place.offset, fit * stride);

		for (int i = 0; i < fit; i++)
			to[i * KB_BLOCK_ROWS + row % KB_BLOCK_ROWS] = words[w++];
	}
}

static void
put_row(Target *target, int row, const char *tuple)
{
	const KannLayout *layout = target->layout;

	for (int id = KANN_CENTROID - 1; id > KANN_RECORDS; id--)
		if (kann_has_column(layout, target->head, id))
			put_words(target, &layout->column[id], row,
					  (const uint32 *) (tuple + layout->column[id].tuple_offset));
	/* A record that replaces another must not be seen torn, or without its head's wider ball. */
	if (target->edit != NULL)
		kann_edit_reserve(target->edit, layout->column[KANN_RECORDS].item_pages + 1);
	put_bytes(target, &layout->column[KANN_RECORDS], row, tuple,
			  layout->column[KANN_RECORDS].row_bytes);
}

static void
put_head(Target *target)
{
	memcpy(kann_page_write(slot_page(target, KANN_HEAD_SLOT), 0, target->layout->head_bytes),
		   target->head, target->layout->head_bytes);
}

void
kann_cell_put(KannCell *cell, int row, const char *tuple)
{
	KannEdit edit = {cell->store};
	Target target = {cell->layout, cell->head, cell->block, cell->stamp, &edit};

	Assert(row <= cell->head->count && row < cell->layout->capacity);
	Assert(!BufferIsValid(cell->buffer));
	/* A wide row takes several WAL records. It counts only from the last, which has the head. */
	put_row(&target, row, tuple);
	cell->head->count = Max(cell->head->count, row + 1);
	put_head(&target);
	kann_edit_commit(&edit);
}

void
kann_cell_delete(KannCell *cell, const int *rows, int count)
{
	const KannColumn *records = &cell->layout->column[KANN_RECORDS];
	const KannRef none = {0, 0};
	KannEdit edit = {cell->store};
	Target target = {cell->layout, cell->head, cell->block, cell->stamp, &edit};

	for (int i = 0; i < count; i++)
	{
		put_bytes(&target, records, rows[i], &none, sizeof none);
		cell->head->deleted++;
		/* Every record carries the head, so that its count of deleted rows is always right. */
		if (i == count - 1 ||
			(edit.count == MAX_GENERIC_XLOG_PAGES - 1 &&
			 kann_place(records, rows[i], 0).slot != kann_place(records, rows[i + 1], 0).slot))
		{
			put_head(&target);
			kann_edit_commit(&edit);
		}
	}
}

static uint32
new_tag(void)
{
	return pg_prng_uint32(&pg_global_prng_state) | 1;
}

/* A page that only VACUUM's sweep can take away, once it has the owner's and the structure lock. */
static BlockNumber
reserve_head(KannStore *store, BlockNumber owner)
{
	KannEdit edit = {store};
	BlockNumber block;

	kann_edit_new(&edit, KANN_PAGE_DATA, &block)->owner = owner;
	kann_edit_commit(&edit);
	return block;
}

/* Writes a new cell's data pages, and returns its head page, for install_head. */
static KannPage *
write_pages(KannStore *store, const KannCellBuilder *builder, BlockNumber block, uint32 id,
			uint32 split, KannRightLink right)
{
	const KannLayout *layout = &store->layout[builder->level];
	Target target = {layout, palloc0(layout->head_bytes),
					 block,  pg_prng_uint64(&pg_global_prng_state) | 1,
					 NULL,   palloc0(sizeof(KannPage *) * (layout->slots + 1))};
	KannPage *head_page;

	Assert(builder->count <= layout->capacity);
	*target.head = (KannHead){
		id, split, right, builder->count, 0, builder->level, builder->variant, {builder->ball}};
	put_bytes(&target, &layout->column[KANN_CENTROID], 0, builder->centroid,
			  layout->column[KANN_CENTROID].row_bytes);
	for (int row = 0; row < builder->count; row++)
		put_row(&target, row, builder->tuples + (size_t) row * layout->tuple_bytes);
	/* The records come last, so that what every probe reads is contiguous with the head. */
	for (int i = 0; i < layout->slots; i++)
	{
		const int slot = (layout->column[KANN_SKETCHES].first_slot + i) % layout->slots;
		KannEdit edit = {store};

		if (target.local[slot + 1] == NULL)
			continue;
		CHECK_FOR_INTERRUPTS();
		memcpy(kann_edit_new(&edit, KANN_PAGE_DATA, &target.head->page[slot]),
			   target.local[slot + 1], BLCKSZ);
		kann_edit_commit(&edit);
		pfree(target.local[slot + 1]);
	}
	put_head(&target);
	head_page = target.local[0];
	head_page->generation = store->meta.generation;
	pfree(target.local);
	pfree(target.head);
	return head_page;
}

static void
install_head(KannEdit *edit, const KannPage *page)
{
	memcpy(kann_edit_reset(edit, page->owner, KANN_PAGE_HEAD), page, BLCKSZ);
}

void
kann_cell_free_pages(KannCell *cell)
{
	kann_pages_free(cell->store, cell->head->page, cell->layout->slots, cell->stamp);
}

/* Ends a split or a merge. The mark stays until the parents know of it, even through a crash. */
static void
commit_split_or_merge(KannEdit *edit, int level, int more_cells)
{
	KannMeta *meta = &kann_meta_edit(edit)->meta;

	meta->cells[level] += more_cells;
	if (!kann_is_list(level))
		meta->unsettled |= 1U << level;
	kann_meta_commit(edit);
}

KannDownlink
kann_cell_create(KannStore *store, const KannCellBuilder *builder)
{
	const int level = builder->level;
	const KannRightLink self = {reserve_head(store, KANN_NO_BLOCK), new_tag()};
	const uint32 split = new_tag();
	KannEdit edit = {store};
	KannMeta *meta;

	install_head(
		&edit, write_pages(store, builder, self.block, self.tag, split, store->meta.first[level]));
	meta = &kann_meta_edit(&edit)->meta;
	meta->params = store->meta.params;
	meta->first[level] = self;
	meta->cells[level]++;
	if (!kann_is_list(level))
		meta->depth = Max(meta->depth, (uint32) level + 1);
	kann_meta_commit(&edit);
	return (KannDownlink){self.block, split};
}

KannStaged
kann_cell_stage(KannCell *cell, const KannCellBuilder *left, const KannCellBuilder *right)
{
	KannStore *store = cell->store;
	const KannHead *old = cell->head;
	KannRightLink sibling;

	Assert(left->level == old->level && (right == NULL || right->level == old->level));
	if (right == NULL)
		return (KannStaged){write_pages(store, left, cell->block, old->id, old->split, old->right)};
	sibling = (KannRightLink){reserve_head(store, cell->block), new_tag()};
	if (kann_holds_rows(old->level))
		kann_lock_cell(store->index, sibling.block);
	return (KannStaged){
		write_pages(store, left, cell->block, old->id, new_tag(), sibling),
		write_pages(store, right, sibling.block, sibling.tag, old->split, old->right)};
}

void
kann_cell_install(KannCell *cell, KannStaged staged)
{
	const int level = cell->head->level;
	KannEdit edit = {cell->store};

	install_head(&edit, staged.left);
	if (staged.right == NULL)
	{
		kann_edit_commit(&edit);
		return;
	}
	install_head(&edit, staged.right);
	commit_split_or_merge(&edit, level, 1);
	if (kann_holds_rows(level))
		kann_unlock_cell(cell->store->index, staged.right->owner);
}

void
kann_cell_merge(KannCell *cell, KannCell *neighbour, const KannCellBuilder *builder)
{
	const KannHead *old = cell->head;
	KannEdit edit = {cell->store};

	install_head(&edit, write_pages(cell->store, builder, cell->block, old->id, new_tag(),
									neighbour->head->right));
	/* No longer a head from this record on, but not yet free for reuse. */
	kann_edit_reset(&edit, neighbour->block, KANN_PAGE_DATA);
	commit_split_or_merge(&edit, old->level, -1);
	kann_cell_free_pages(cell);
	kann_cell_free_pages(neighbour);
	kann_pages_free(cell->store, &neighbour->block, 1, 0);
}
