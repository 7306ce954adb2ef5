#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

#include "storage/lookup.h"
#include "storage/meta.h"

static void
append_page(Relation index, ForkNumber fork, const KannPage *page)
{
	Buffer buffer = kb_extend_relation(index, fork);

	START_CRIT_SECTION();
	memcpy(kann_page(buffer), page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (fork == INIT_FORKNUM)
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

void
kann_store_create(Relation index, ForkNumber fork, const KannParams *params)
{
	KannPage *page = palloc(BLCKSZ);
	KannMetaPage *contents;

	kann_page_init(page, KANN_PAGE_META);
	contents = kann_page_write(page, 0, sizeof(KannMetaPage));
	contents->meta.format = KANN_FORMAT;
	contents->meta.params = *params;
	append_page(index, fork, page);

	kann_page_init(page, KANN_PAGE_RADIX);
	kann_radix_fill(page, KANN_LOOKUP_BLOCK + 1);
	append_page(index, fork, page);

	kann_page_init(page, KANN_PAGE_BUCKET);
	kann_page_write(page, 0, sizeof(KannBucket));
	append_page(index, fork, page);
	pfree(page);
}

static void
copy_out(Relation index, size_t offset, size_t bytes, void *to)
{
	Buffer buffer = kann_page_read_kind(index, KANN_META_BLOCK, BUFFER_LOCK_SHARE, KANN_PAGE_META);

	memcpy(to, kann_page(buffer)->payload + offset, bytes);
	UnlockReleaseBuffer(buffer);
}

void
kann_meta_read(KannStore *store)
{
	const KannMeta *meta = &store->meta;

	copy_out(store->index, offsetof(KannMetaPage, meta), sizeof(KannMeta), &store->meta);
	if (meta->format != KANN_FORMAT)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("index \"%s\" has unknown format version %u",
							   RelationGetRelationName(store->index), meta->format),
						errdetail("This release of knn_borel reads version %d.", KANN_FORMAT),
						errhint("Install the release that made the index, or REINDEX it.")));
	if (meta->depth > KANN_MAX_DEPTH || (meta->depth > 0 && meta->params.length <= 0))
		kann_corrupt(store->index, KANN_META_BLOCK, "the tree's depth is impossible");
	for (uint32 level = 0; level < KANN_MAX_DEPTH; level++)
		if ((level < meta->depth) != (meta->first[level].block != KANN_NO_BLOCK) ||
			(level < meta->depth) != (meta->cells[level] > 0))
			kann_corrupt(store->index, KANN_META_BLOCK, "the levels do not match the depth");
	/* Memory is sized by these counts, and each cell takes a page. */
	for (int level = 0; level < KANN_LEVELS; level++)
		if (meta->cells[level] > 0 && !kann_has_block(store->index, meta->cells[level]))
			kann_corrupt(store->index, KANN_META_BLOCK, "a level's cells are miscounted");
}

void
kann_calibration_read(KannStore *store, KbCalibration *calibration)
{
	copy_out(store->index, offsetof(KannMetaPage, calibration), sizeof(KbCalibration), calibration);
}

KannMetaPage *
kann_meta_edit(KannEdit *edit)
{
	return (KannMetaPage *) kann_edit_page(edit, KANN_META_BLOCK)->payload;
}

void
kann_meta_commit(KannEdit *edit)
{
	edit->store->meta = kann_meta_edit(edit)->meta;
	kann_edit_commit(edit);
}

void
kann_settle(KannStore *store, int level)
{
	KannEdit edit = {store};

	kann_meta_edit(&edit)->meta.unsettled &= ~(1U << level);
	kann_meta_commit(&edit);
}
