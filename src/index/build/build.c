/* CREATE INDEX: train, assign, then write the leaves in order and the levels above them. */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xloginsert.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "index/am.h"
#include "index/build/assign.h"
#include "index/calibrate.h"
#include "index/parallel.h"
#include "index/cell_builder.h"
#include "storage/lookup.h"
#include "storage/meta.h"

/* Pointers to the cells of one level that have no parent yet. */
typedef struct Orphans
{
	KannValue *pointers;
	int count;
} Orphans;

typedef struct Builder
{
	KannIndex index;
	MemoryContext lasting, per_cell;
	int chunk; /* the rows that are divided into cells at a time */
	Orphans orphans[KANN_MAX_DEPTH];
	double rows;

	KannLookupRow *hashes; /* not yet in the look-up table */
	int hashed, hash_room;
} Builder;

static void adopt_orphans(Builder *builder, int level, int cell_rows);

static void
write_cell(Builder *builder, const KannDraft *draft)
{
	const size_t bytes = sizeof(double) * builder->index.space->dims;
	KannRef ref = kann_cell_create(&builder->index.store, draft);
	Orphans *orphans;

	if (draft->level == KANN_ASIDE)
		return;
	orphans = &builder->orphans[draft->level];
	if (orphans->pointers == NULL)
		orphans->pointers =
			MemoryContextAllocHuge(builder->lasting, sizeof(KannValue) * builder->chunk);
	if (orphans->count == builder->chunk)
		adopt_orphans(builder, draft->level, KANN_BRANCH_ROWS / 2);
	orphans->pointers[orphans->count++] = (KannValue){
		.ref = ref,
		.point = memcpy(MemoryContextAlloc(builder->lasting, bytes), draft->anchor, bytes)};
}

/* Halves the values until each part makes a cell. */
static void
write_cells(Builder *builder, int level, KannValue *values, int count, int cell_rows)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann part", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int first = 0;

	if (count > cell_rows)
		first = kann_bisect(&builder->index, level, values, count);
	else
	{
		KannDraft draft = kann_draft_make(&builder->index, level, values, count);

		write_cell(builder, &draft);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (first > 0)
	{
		write_cells(builder, level, values, first, cell_rows);
		write_cells(builder, level, values + first, count - first, cell_rows);
	}
}

static void
adopt_orphans(Builder *builder, int level, int cell_rows)
{
	Orphans *orphans = &builder->orphans[level];

	write_cells(builder, level + 1, orphans->pointers, orphans->count, cell_rows);
	while (orphans->count > 0)
		pfree((void *) orphans->pointers[--orphans->count].point);
}

static void
write_directory(Builder *builder)
{
	const KannMeta *meta = &builder->index.store.meta;
	const int root_rows = builder->index.space->layout[1].capacity * 7 / 8;

	for (int level = 0; meta->cells[level] > 1; level++)
		adopt_orphans(builder, level,
					  meta->cells[level] <= (uint32) root_rows ? root_rows : KANN_BRANCH_ROWS / 2);
}

static void
write_leaf(Builder *builder, KannDraft *leaf)
{
	const KannSpace *space = builder->index.space;
	MemoryContext caller = MemoryContextSwitchTo(builder->per_cell);

	if (leaf->count <= space->layout[leaf->level].capacity)
	{
		kann_draft_ladder(space, leaf);
		write_cell(builder, leaf);
	}
	else
	{
		KannValue *values = palloc_extended(sizeof(KannValue) * leaf->count, MCXT_ALLOC_HUGE);

		kann_draft_values(&builder->index, leaf, values);
		write_cells(builder, 0, values, leaf->count, space->cell_rows * 3 / 2);
	}
	builder->rows += leaf->count;
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, (int64) builder->rows);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->per_cell);
}

static void
flush_hashes(Builder *builder)
{
	kann_lookup_load(&builder->index.store, builder->hashes, builder->hashed);
	builder->hashed = 0;
}

static void
take_run(Builder *builder, const KannRun *run, KannDraft *leaf)
{
	const KannSpace *space = builder->index.space;
	const size_t size = space->layout[leaf->level].image_bytes;
	const char *row = run->rows;

	leaf->ball.radius = Max(leaf->ball.radius, run->ball.radius);
	leaf->ball.slop = Max(leaf->ball.slop, run->ball.slop);
	for (int i = 0; i < run->count; i++, row += run->image_bytes + sizeof(uint32))
	{
		const KannRef *ref = memcpy(leaf->images + size * leaf->count++, row, run->image_bytes);
		KannLookupRow *entry = &builder->hashes[builder->hashed];

		if (leaf->level != 0 || space->metric == KB_INNER)
			continue;
		memcpy(&entry->hash, row + run->image_bytes, sizeof entry->hash);
		entry->tid = kann_ref_tid(*ref);
		if (++builder->hashed == builder->hash_room)
			flush_hashes(builder);
	}
}

static void
write_leaves(Builder *builder, const KannTraining *training, KannAssignment *assignment)
{
	const KannSpace *space = builder->index.space;
	double *centre = palloc(sizeof(double) * space->dims);
	double *anchor = palloc(sizeof(double) * space->dims);
	char *images = palloc_extended(Max((size_t) builder->chunk * space->layout[0].image_bytes,
									   sizeof(KannRef) * space->layout[KANN_ASIDE].capacity),
								   MCXT_ALLOC_HUGE);
	const KannRun *run = kann_assigned_next(assignment);

	builder->hash_room = (int) Min(maintenance_work_mem * 1024.0 / 16 / sizeof(KannLookupRow),
								   Min(training->rows, 1 << 24));
	builder->hashes = palloc(sizeof(KannLookupRow) * builder->hash_room);
	while (run != NULL)
	{
		const int number = run->leaf, level = number == KANN_NO_LEAF ? KANN_ASIDE : 0;
		const int room = level == 0 ? builder->chunk : space->layout[level].capacity;
		KannDraft leaf = {.level = level,
						  .ball = run->ball,
						  .centre = centre,
						  .anchor = anchor,
						  .images = images};

		if (level == 0)
		{
			kb_frame_widen(training->frame, kb_centre(training->centres, number), 1, anchor);
			kb_centre_mean(training->frame, training->centres, number, centre);
		}
		for (; run != NULL && run->leaf == number && leaf.count + run->count <= room;
			 run = kann_assigned_next(assignment))
			take_run(builder, run, &leaf);
		CHECK_FOR_INTERRUPTS();
		write_leaf(builder, &leaf);
	}
	flush_hashes(builder);
	pfree(builder->hashes);
	pfree(images);
}

static void
build_cells(Builder *builder, IndexInfo *info, const KannTraining *training, int workers)
{
	const KannSpace *space = builder->index.space;
	KannAssignment *assignment = kann_assign(&builder->index, info, training, workers);
	/* A row being divided is held as its image and as doubles. */
	double fit =
		maintenance_work_mem * 1024.0 / 4 / (8.0 * space->dims + space->layout[0].image_bytes + 96);

	builder->chunk = (int) Min(Max(fit, space->layout[0].capacity), 1 << 18);
	kann_report_phase(KANN_WRITING);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, (int64) training->rows);
	write_leaves(builder, training, assignment);
	kann_assign_end(assignment);
	write_directory(builder);
}

static void
insert_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	Builder *builder = argument;
	MemoryContext caller = MemoryContextSwitchTo(builder->per_cell);

	kann_insert_row(&builder->index, values[0], isnull[0], tid);
	builder->rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(builder->per_cell);
}

static void
log_pages(Relation relation, BlockNumber first, BlockNumber end)
{
	if (RelationNeedsWAL(relation))
		log_newpage_range(relation, MAIN_FORKNUM, first, end, true);
}

IndexBuildResult *
kann_build(Relation heap, Relation relation, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	const KannShape shape = kann_empty_shape(relation);
	Builder builder = {.lasting = AllocSetContextCreate(CurrentMemoryContext, "kann build",
														ALLOCSET_DEFAULT_SIZES)};
	MemoryContext caller = MemoryContextSwitchTo(builder.lasting);
	KannTraining training;
	ParallelContext *crew;
	int workers;

	builder.per_cell = AllocSetContextCreate(builder.lasting, "kann cell", ALLOCSET_DEFAULT_SIZES);
	kann_store_create(relation, MAIN_FORKNUM, &shape);
	builder.index = kann_index_open(relation, heap);
	builder.index.store.building = true;
	training = kann_train(&builder.index, info);
	workers = training.centres != NULL ? kann_crew_size(&builder.index, training.rows) : 0;
	if (training.centres != NULL)
		build_cells(&builder, info, &training, workers);
	else
		table_index_build_scan(heap, relation, info, false, true, insert_row, &builder, NULL);
	kann_free_spare_pages(&builder.index.store);

	/* Calibration changes only the metapage, so workers start on it while the rest is logged. */
	kann_report_phase(KANN_LOGGING);
	crew = kann_calibrate_launch(&builder.index, workers);
	log_pages(relation, KANN_META_BLOCK + 1, RelationGetNumberOfBlocks(relation));
	kann_report_phase(KANN_CALIBRATING);
	kann_calibrate_finish(&builder.index, crew);
	log_pages(relation, KANN_META_BLOCK, KANN_META_BLOCK + 1);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(builder.lasting);
	*result = (IndexBuildResult){training.table_rows, builder.rows};
	return result;
}

void
kann_build_empty(Relation relation)
{
	const KannShape shape = kann_empty_shape(relation);

	kann_store_create(relation, INIT_FORKNUM, &shape);
}

char *
kann_build_phase_name(int64 phase)
{
	static char *const names[] = {
		[PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE] = "initializing",
		[KANN_SAMPLING] = "sampling rows",
		[KANN_TRAINING] = "training centres",
		[KANN_ASSIGNING] = "assigning rows",
		[KANN_SORTING] = "sorting rows",
		[KANN_WRITING] = "writing cells",
		[KANN_LOGGING] = "writing WAL",
		[KANN_CALIBRATING] = "calibrating",
	};

	return phase > 0 && phase < (int64) lengthof(names) ? names[phase] : NULL;
}
