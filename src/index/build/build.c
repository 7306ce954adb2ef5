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
#include "index/ladder.h"
#include "index/substring_tables.h"
#include "index/weights.h"
#include "storage/lookup.h"
#include "storage/meta.h"

/* Downlinks to the cells of one level that have no parent yet. */
typedef struct PendingDownlinks
{
	KannValue *downlinks;
	int count;
} PendingDownlinks;

typedef struct BuildState
{
	KannIndex index;
	MemoryContext context, per_cell;
	int chunk; /* the rows that are divided into cells at a time */
	PendingDownlinks pending[KANN_MAX_DEPTH];
	double rows;

	KannLookupRow *hashes; /* not yet in the look-up table */
	int hashed, hash_capacity;
} BuildState;

static void write_parents(BuildState *state, int level, int cell_rows);

/* Writes a cell, and keeps its downlink until its parent is written. */
static void
write_cell(BuildState *state, const KannCellBuilder *builder)
{
	const size_t bytes = sizeof(double) * state->index.desc->dims;
	KannRef ref = kann_cell_create(&state->index.store, builder);
	PendingDownlinks *pending;

	if (kann_is_list(builder->level))
		return;
	pending = &state->pending[builder->level];
	if (pending->downlinks == NULL)
		pending->downlinks =
			MemoryContextAllocHuge(state->context, sizeof(KannValue) * state->chunk);
	if (pending->count == state->chunk)
		write_parents(state, builder->level, KANN_BRANCH_ROWS / 2);
	pending->downlinks[pending->count++] =
		(KannValue){.ref = ref,
					.point = memcpy(MemoryContextAlloc(state->context, bytes),
									builder->routing_centroid, bytes)};
}

/* Halves the values until each part makes a cell. */
static void
write_cells(BuildState *state, int level, KannValue *values, int count, int cell_rows)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann part", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int first = 0;

	if (count > cell_rows)
		first = kann_bisect(&state->index, level, values, count);
	else
	{
		KannCellBuilder builder = kann_builder_make(&state->index, level, values, count);

		write_cell(state, &builder);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (first > 0)
	{
		write_cells(state, level, values, first, cell_rows);
		write_cells(state, level, values + first, count - first, cell_rows);
	}
}

/* Writes the parents of a level's pending downlinks. */
static void
write_parents(BuildState *state, int level, int cell_rows)
{
	PendingDownlinks *pending = &state->pending[level];

	write_cells(state, level + 1, pending->downlinks, pending->count, cell_rows);
	while (pending->count > 0)
		pfree((void *) pending->downlinks[--pending->count].point);
}

static void
write_directory(BuildState *state)
{
	const KannMeta *meta = &state->index.store.meta;
	const int root_rows = state->index.desc->layout[1].capacity * 7 / 8;

	for (int level = 0; meta->cells[level] > 1; level++)
		write_parents(state, level,
					  meta->cells[level] <= (uint32) root_rows ? root_rows : KANN_BRANCH_ROWS / 2);
}

static void
write_leaf(BuildState *state, KannCellBuilder *leaf)
{
	const KannDescriptor *desc = state->index.desc;
	MemoryContext caller = MemoryContextSwitchTo(state->per_cell);

	if (leaf->count <= desc->layout[leaf->level].capacity)
	{
		kann_add_ladder(desc, leaf);
		kann_order_by_weight(desc, leaf);
		write_cell(state, leaf);
	}
	else
	{
		KannValue *values = palloc_extended(sizeof(KannValue) * leaf->count, MCXT_ALLOC_HUGE);

		kann_builder_values(&state->index, leaf, values);
		write_cells(state, 0, values, leaf->count, desc->cell_rows * 3 / 2);
	}
	state->rows += leaf->count;
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, (int64) state->rows);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->per_cell);
}

static void
flush_hashes(BuildState *state)
{
	kann_lookup_load(&state->index.store, state->hashes, state->hashed);
	state->hashed = 0;
}

static void
take_run(BuildState *state, const KannRun *run, KannCellBuilder *leaf)
{
	const KannDescriptor *desc = state->index.desc;
	const size_t size = desc->layout[leaf->level].tuple_bytes;
	const char *row = run->rows;

	leaf->ball.radius = Max(leaf->ball.radius, run->ball.radius);
	leaf->ball.recon_error = Max(leaf->ball.recon_error, run->ball.recon_error);
	for (int i = 0; i < run->count; i++, row += run->tuple_bytes + sizeof(uint32))
	{
		const KannRef *ref = memcpy(leaf->tuples + size * leaf->count++, row, run->tuple_bytes);
		KannLookupRow *entry = &state->hashes[state->hashed];

		if (leaf->level != 0 || desc->metric == KB_INNER)
			continue;
		memcpy(&entry->hash, row + run->tuple_bytes, sizeof entry->hash);
		entry->tid = kann_ref_tid(*ref);
		if (++state->hashed == state->hash_capacity)
			flush_hashes(state);
	}
}

static void
write_leaves(BuildState *state, const KannTraining *training, KannAssignment *assignment)
{
	const KannDescriptor *desc = state->index.desc;
	double *centroid = palloc(sizeof(double) * desc->dims);
	double *routing_centroid = palloc(sizeof(double) * desc->dims);
	char *tuples = palloc_extended(Max((size_t) state->chunk * desc->layout[0].tuple_bytes,
									   sizeof(KannRef) * desc->layout[KANN_NULL_LIST].capacity),
								   MCXT_ALLOC_HUGE);
	const KannRun *run = kann_assigned_next(assignment);

	state->hash_capacity = (int) Min(maintenance_work_mem * 1024.0 / 16 / sizeof(KannLookupRow),
									 Min(training->rows, 1 << 24));
	state->hashes = palloc(sizeof(KannLookupRow) * state->hash_capacity);
	while (run != NULL)
	{
		const int number = run->leaf, level = kann_run_level(number);
		const int capacity = level == 0 ? state->chunk : desc->layout[level].capacity;
		KannCellBuilder leaf = {.level = level,
								.ball = run->ball,
								.centroid = centroid,
								.routing_centroid = routing_centroid,
								.tuples = tuples};

		if (level == 0)
		{
			kb_frame_widen(training->frame, kb_centroid(training->centroids, number), 1,
						   routing_centroid);
			kb_centroid_mean(training->frame, training->centroids, number, centroid);
		}
		for (; run != NULL && run->leaf == number && leaf.count + run->count <= capacity;
			 run = kann_assigned_next(assignment))
			take_run(state, run, &leaf);
		CHECK_FOR_INTERRUPTS();
		write_leaf(state, &leaf);
	}
	flush_hashes(state);
	pfree(state->hashes);
	pfree(tuples);
}

static void
build_cells(BuildState *state, IndexInfo *info, const KannTraining *training, int workers)
{
	const KannDescriptor *desc = state->index.desc;
	KannAssignment *assignment = kann_assign(&state->index, info, training, workers);
	/* A row being divided is held as its tuple and as doubles. */
	double fit =
		maintenance_work_mem * 1024.0 / 4 / (8.0 * desc->dims + desc->layout[0].tuple_bytes + 96);

	state->chunk = (int) Min(Max(fit, desc->layout[0].capacity), 1 << 18);
	kann_report_phase(KANN_WRITING);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, (int64) training->rows);
	write_leaves(state, training, assignment);
	kann_assign_end(assignment);
	write_directory(state);
	if (desc->substrings != NULL)
	{
		kann_report_phase(KANN_SUBSTRINGS);
		kann_substrings_build(&state->index);
	}
}

/* For a table with no live vector to train on. */
static void
insert_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	BuildState *state = argument;
	MemoryContext caller = MemoryContextSwitchTo(state->per_cell);

	kann_insert_row(&state->index, tid, values, isnull, alive);
	state->rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->per_cell);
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
	const KannParams params = kann_initial_params(relation);
	BuildState state = {.context = AllocSetContextCreate(CurrentMemoryContext, "kann build",
														 ALLOCSET_DEFAULT_SIZES)};
	MemoryContext caller = MemoryContextSwitchTo(state.context);
	KannTraining training;
	ParallelContext *pcxt;
	int workers;

	state.per_cell = AllocSetContextCreate(state.context, "kann cell", ALLOCSET_DEFAULT_SIZES);
	kann_store_create(relation, MAIN_FORKNUM, &params);
	state.index = kann_index_open(relation, heap);
	state.index.store.building = true;
	training = kann_train(&state.index, info);
	workers = training.centroids != NULL ? kann_parallel_workers(&state.index, training.rows) : 0;
	if (training.centroids != NULL)
		build_cells(&state, info, &training, workers);
	else
	{
		kann_lock_length(relation, ShareLock);
		table_index_build_scan(heap, relation, info, false, true, insert_row, &state, NULL);
		kann_unlock_length(relation, ShareLock);
	}
	kann_free_spare_pages(&state.index.store);

	/* Calibration changes only the metapage, so workers start on it while the rest is logged. */
	kann_report_phase(KANN_LOGGING);
	pcxt = kann_calibrate_launch(&state.index, workers);
	log_pages(relation, KANN_META_BLOCK + 1, RelationGetNumberOfBlocks(relation));
	kann_report_phase(KANN_CALIBRATING);
	kann_calibrate_finish(&state.index, pcxt);
	log_pages(relation, KANN_META_BLOCK, KANN_META_BLOCK + 1);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(state.context);
	*result = (IndexBuildResult){training.table_rows, state.rows};
	return result;
}

void
kann_build_empty(Relation relation)
{
	const KannParams params = kann_initial_params(relation);

	kann_store_create(relation, INIT_FORKNUM, &params);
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
		[KANN_SUBSTRINGS] = "writing substring tables",
		[KANN_LOGGING] = "writing WAL",
		[KANN_CALIBRATING] = "calibrating",
	};

	return phase > 0 && phase < (int64) lengthof(names) ? names[phase] : NULL;
}
