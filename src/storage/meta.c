/* The metapage: creating, reading and changing it. */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

#include "storage/key_tree.h"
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

	if (kann_has_substrings(params))
	{
		kann_page_init(page, KANN_PAGE_NODE);
		kann_node_init_root(page, 0);
		append_page(index, fork, page);
	}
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
	if (meta->format < 1 || meta->format > KANN_FORMAT)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("index \"%s\" has unknown format version %u",
							   RelationGetRelationName(store->index), meta->format),
						errdetail("This release of knn_borel reads versions 1 to %d.", KANN_FORMAT),
						errhint("Install the release that made the index, or REINDEX it.")));
	if (meta->depth > KANN_MAX_DEPTH || (meta->depth > 0 && meta->params.length <= 0))
		kann_corrupt(store->index, KANN_META_BLOCK,
					 "the tree's depth is impossible: found %u for vectors of length %d",
					 meta->depth, meta->params.length);
	for (uint32 level = 0; level < KANN_MAX_DEPTH; level++)
		if ((level < meta->depth) != (meta->first[level].block != KANN_NO_BLOCK) ||
			(level < meta->depth) != (meta->cells[level] > 0))
			kann_corrupt(store->index, KANN_META_BLOCK, "the levels do not match the depth");
	/* Memory is sized by these counts, and each cell takes a page. */
	for (int level = 0; level < KANN_LEVELS; level++)
		if (meta->cells[level] > 0 && !kann_has_block(store->index, meta->cells[level]))
			kann_corrupt(
				store->index, KANN_META_BLOCK,
				"a level's cells are miscounted: found %u, which is more than it has pages",
				meta->cells[level]);
}

void
kann_calibration_read(KannStore *store, KbCalibration *calibration)
{
	if (store->meta.format == KANN_FORMAT)
		copy_out(store->index, offsetof(KannMetaPage, calibration), sizeof(KbCalibration),
				 calibration);
	else
		memset(calibration, 0, sizeof(KbCalibration));
}

KannMetaPage *
kann_meta_edit(KannEdit *edit)
{
	KannMetaPage *page =
		kann_page_write(kann_edit_page(edit, KANN_META_BLOCK), 0, sizeof(KannMetaPage));

	/* Format 1 laid out its unfinished calibration differently. The recall curve is kept. */
	if (page->meta.format != KANN_FORMAT)
		memset(&page->calibration, 0, sizeof page->calibration);
	page->meta.format = KANN_FORMAT;
	return page;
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

void
kann_abandon_tree(KannStore *store)
{
	KannEdit edit = {store};
	KannMetaPage *page;
	KannMeta *meta;

	if (kann_has_substrings(&store->meta.params))
		kann_node_init_root(kann_edit_reset(&edit, KANN_KEY_ROOT_BLOCK, KANN_PAGE_NODE),
							store->meta.generation + 1);
	page = kann_meta_edit(&edit);
	meta = &page->meta;
	memset(meta->first, 0, sizeof *meta->first * KANN_MAX_DEPTH);
	memset(meta->cells, 0, sizeof *meta->cells * KANN_MAX_DEPTH);
	memset(&meta->curve, 0, sizeof meta->curve);
	memset(&page->calibration, 0, sizeof page->calibration);
	meta->depth = meta->unsettled = meta->params.length = 0;
	if (!kb_metric_on_bits(meta->params.metric))
		meta->params.sq12 = false;
	meta->generation++;
	kann_meta_commit(&edit);
}

void
kann_check_generation(const KannStore *store)
{
	KannMeta now;

	copy_out(store->index, offsetof(KannMetaPage, meta), sizeof now, &now);
	if (now.generation != store->meta.generation)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("index \"%s\" changed its vector length during this scan",
							   RelationGetRelationName(store->index))));
}
