/* A build's second pass over the table, in parallel: rows are encoded and sorted by their leaf. */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "index/build/assign.h"
#include "index/parallel.h"
#include "index/cell_builder.h"
#include "types/allocator.h"

/* Kilobytes for the batches and sorts of all processes. The centroids have the rest. */
#define ASSIGN_MEMORY (maintenance_work_mem / 4 * 3)

/* A run ends once it is this long. It then has fewer rows than any cell can hold. */
#define RUN_BYTES 4096

enum
{
	KEY_JOB,
	KEY_FRAME,
	KEY_CENTROIDS,
	KEY_SCAN,
	KEY_SORT,
	KEYS
};

/* What a worker is told. */
typedef struct Job
{
	bool concurrent;
	int memory; /* kilobytes for each process */
} Job;

struct KannAssignment
{
	ParallelContext *pcxt;
	Snapshot snapshot;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	KannRun *run; /* an aligned copy */
};

typedef struct Row
{
	KannRef ref;
	uint32 hash;
	float recon_error;
	double item[FLEXIBLE_ARRAY_MEMBER]; /* then the filter columns */
} Row;

/* Rows wait in batches, since finding their centroids is a matrix product. */
typedef struct Assigner
{
	const KannIndex *index;
	const KbCentroids *centroids;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	MemoryContext per_row;

	KbPoints batch; /* each item is in a Row */
	int capacity;
	double *centroid;
	char *tuple;
	KannRun *run;
} Assigner;

static TupleDesc
sort_fields(void)
{
	TupleDesc fields = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(fields, 1, NULL, INT4OID, -1, 0);
	TupleDescInitEntry(fields, 2, NULL, BYTEAOID, -1, 0);
	return fields;
}

static Tuplesortstate *
begin_sort(int memory, SortCoordinate coordinate)
{
	return tuplesort_begin_heap(sort_fields(), 1, (AttrNumber[]){1}, (Oid[]){Int4LessOperator},
								(Oid[]){InvalidOid}, (bool[]){false}, Max(memory, 64), coordinate,
								TUPLESORT_NONE);
}

static KannRun *
new_run(const KannDescriptor *desc)
{
	return palloc(sizeof(KannRun) + RUN_BYTES + desc->layout[0].tuple_bytes + sizeof(uint32));
}

static Row *
row_of(const void *item)
{
	return (Row *) ((char *) item - offsetof(Row, item));
}

static uint32 *
filters_of(const KannDescriptor *desc, const Row *row)
{
	return (uint32 *) ((char *) row->item + MAXALIGN(kann_data_bytes(desc)));
}

/* Encodes rows of one leaf, and gives them to the sort. */
static void
emit(Assigner *a, int leaf, const void **items, int count)
{
	const KannDescriptor *desc = a->index->desc;
	const int level = kann_run_level(leaf);
	const KannLayout *layout = &desc->layout[level];
	const KannColumn *rung = &layout->column[KANN_RUNG];
	KannRun *run = a->run;

	if (level == 0 && count > 0 && !kann_holds_bits(desc, 0))
		kb_centroid_mean(a->batch.frame, a->centroids, leaf, a->centroid);
	for (int i = 0; i < count;)
	{
		TupleTableSlot *slot = ExecClearTuple(a->slot);
		char *end = run->rows;

		*run = (KannRun){0,
						 leaf,
						 0,
						 rung->row_bytes > 0 ? rung->tuple_offset : layout->tuple_bytes,
						 {a->batch.frame->unit}};
		for (; i < count && end < run->rows + RUN_BYTES; i++, run->count++)
		{
			const Row *row = row_of(items[i]);
			const KannValue value = {row->ref, kann_holds_bits(desc, 0) ? row->item : NULL,
									 row->item, row->recon_error, filters_of(desc, row)};

			__builtin_prefetch(row_of(items[Min(i + 4, count - 1)]));
			kann_encode(desc, level, a->centroid, &run->ball, &value, a->tuple);
			memcpy(end, a->tuple, run->tuple_bytes);
			memcpy(end + run->tuple_bytes, &row->hash, sizeof row->hash);
			end += run->tuple_bytes + sizeof row->hash;
		}
		SET_VARSIZE(run, end - (char *) run);
		slot->tts_values[0] = Int32GetDatum(leaf);
		slot->tts_values[1] = PointerGetDatum(run);
		slot->tts_isnull[0] = slot->tts_isnull[1] = false;
		tuplesort_puttupleslot(a->sort, ExecStoreVirtualTuple(slot));
	}
}

static void
flush_batch(Assigner *a)
{
	KbBuckets leaves = kb_assign(&kb_palloc, a->centroids, a->batch);

	for (int leaf = 0; leaf < a->centroids->count; leaf++)
	{
		const KbPoints rows = kb_bucket(leaves, leaf);

		CHECK_FOR_INTERRUPTS();
		emit(a, leaf, rows.item, rows.count);
	}
	pfree(leaves.points.item);
	a->batch.count = 0;
}

static void
assign_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	Assigner *a = argument;
	const KannDescriptor *desc = a->index->desc;
	const void **next = &a->batch.item[a->batch.count];
	Row *row = row_of(*next);
	MemoryContext caller = MemoryContextSwitchTo(a->per_row);
	int length;
	const void *data = kann_row_data(a->index, values, isnull, alive, &length);
	const KannValue value = kann_row_value(a->index, tid, values, isnull, data, length,
										   kann_holds_bits(desc, 0) ? NULL : row->item);

	*row = (Row){value.ref, value.list == 0 ? kann_hash(desc, data) : 0, (float) value.recon_error};
	if (value.list != 0)
		emit(a, -value.list, next, 1);
	else
	{
		if (kann_item(a->batch, &value) != row->item)
			memcpy(row->item, kann_item(a->batch, &value), a->batch.bytes);
		if (value.filters != NULL)
			memcpy(filters_of(desc, row), value.filters, sizeof(uint32) * desc->filter_words);
		if (++a->batch.count == a->capacity)
			flush_batch(a);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(a->per_row);
}

/* Scans this process's part of the table into a sort, and performs it. */
static Tuplesortstate *
assign_rows(const KannIndex *index, IndexInfo *info, const KbFrame *frame,
			const KbCentroids *centroids, int memory, ParallelTableScanDesc shared_scan,
			Sharedsort *shared_sort)
{
	const KannDescriptor *desc = index->desc;
	const size_t row_bytes = sizeof(Row) + MAXALIGN(kann_data_bytes(desc)) +
							 MAXALIGN(sizeof(uint32) * desc->filter_words);
	const double fit = memory * 1024.0 * 0.3 / (double) (row_bytes + 32);
	/* Each batch packs every group's centroids afresh, which bits are small enough to make rare. */
	const double wanted = (kann_holds_bits(desc, 0) ? 1024.0 : 192.0) * centroids->groups;
	SortCoordinateData coordinate = {true, -1, shared_sort};
	Assigner a = {index, centroids, begin_sort(memory / 2, shared_sort ? &coordinate : NULL)};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *rows;

	a.slot = MakeSingleTupleTableSlot(sort_fields(), &TTSOpsVirtual);
	a.per_row = AllocSetContextCreate(context, "kann row", ALLOCSET_DEFAULT_SIZES);
	a.capacity = (int) Max(Min(fit, wanted), 1);
	a.batch = kann_points(desc, 0);
	kb_points_frame(&kb_palloc, &a.batch, frame);
	a.batch.item = palloc_extended(sizeof(void *) * a.capacity, MCXT_ALLOC_HUGE);
	rows = palloc_extended(row_bytes * a.capacity, MCXT_ALLOC_HUGE);
	for (size_t i = 0; i < (size_t) a.capacity; i++)
		a.batch.item[i] = ((Row *) (rows + i * row_bytes))->item;
	a.centroid = palloc(sizeof(double) * desc->dims);
	a.tuple = palloc(desc->layout[0].tuple_bytes);
	a.run = new_run(desc);

	table_index_build_scan(index->heap, index->store.index, info, shared_scan != NULL,
						   !IsParallelWorker(), assign_row, &a,
						   shared_scan ? table_beginscan_parallel(index->heap, shared_scan) : NULL);
	flush_batch(&a);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (!IsParallelWorker())
		kann_report_phase(KANN_SORTING);
	tuplesort_performsort(a.sort);
	return a.sort;
}

static void
participate(const KannIndex *index, shm_toc *toc)
{
	const Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	IndexInfo *info = BuildIndexInfo(index->store.index);

	info->ii_Concurrent = job->concurrent;
	tuplesort_end(assign_rows(index, info, shm_toc_lookup(toc, KEY_FRAME, false),
							  shm_toc_lookup(toc, KEY_CENTROIDS, false), job->memory,
							  shm_toc_lookup(toc, KEY_SCAN, false),
							  shm_toc_lookup(toc, KEY_SORT, false)));
}

PGDLLEXPORT void kann_build_worker(dsm_segment *segment, shm_toc *toc);

void
kann_build_worker(dsm_segment *segment, shm_toc *toc)
{
	KannIndex index = kann_worker_open(toc);

	tuplesort_attach_shared(shm_toc_lookup(toc, KEY_SORT, false), segment);
	participate(&index, toc);
	kann_worker_close(&index);
}

static void
assign_in_parallel(KannAssignment *assignment, KannIndex *index, const KannTraining *training,
				   bool concurrent, int workers)
{
	const Job job = {concurrent, ASSIGN_MEMORY / (workers + 1)};
	Snapshot snapshot = concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
	const KannShare shares[KEYS] = {
		[KEY_JOB] = {sizeof job, &job},
		[KEY_FRAME] = {KB_FRAME_BYTES(index->desc->dims), training->frame},
		[KEY_CENTROIDS] = {kb_centroids_bytes(training->centroids), training->centroids},
		[KEY_SCAN] = {table_parallelscan_estimate(index->heap, snapshot)},
		[KEY_SORT] = {tuplesort_estimate_shared(workers + 1)},
	};
	ParallelContext *pcxt = kann_parallel_begin(index, "kann_build_worker", workers, shares, KEYS);
	Sharedsort *sort = shm_toc_lookup(pcxt->toc, KEY_SORT, false);

	assignment->pcxt = pcxt;
	assignment->snapshot = concurrent ? snapshot : NULL;
	if (pcxt->seg == NULL)
		return;
	table_parallelscan_initialize(index->heap, shm_toc_lookup(pcxt->toc, KEY_SCAN, false),
								  snapshot);
	tuplesort_initialize_shared(sort, workers + 1, pcxt->seg);

	LaunchParallelWorkers(pcxt);
	participate(index, pcxt->toc);
	WaitForParallelWorkersToFinish(pcxt);
	assignment->sort = begin_sort(maintenance_work_mem / 8,
								  &(SortCoordinateData){false, pcxt->nworkers_launched + 1, sort});
	tuplesort_performsort(assignment->sort);
}

KannAssignment *
kann_assign(KannIndex *index, IndexInfo *info, const KannTraining *training, int workers)
{
	KannAssignment *assignment = palloc0(sizeof(KannAssignment));

	kann_report_phase(KANN_ASSIGNING);
	if (workers > 0)
		assign_in_parallel(assignment, index, training, info->ii_Concurrent, workers);
	if (assignment->sort == NULL)
		assignment->sort = assign_rows(index, info, training->frame, training->centroids,
									   ASSIGN_MEMORY, NULL, NULL);
	assignment->slot = MakeSingleTupleTableSlot(sort_fields(), &TTSOpsMinimalTuple);
	assignment->run = new_run(index->desc);
	return assignment;
}

const KannRun *
kann_assigned_next(KannAssignment *assignment)
{
	TupleTableSlot *slot = assignment->slot;
	const char *run;

	if (!tuplesort_gettupleslot(assignment->sort, true, false, slot, NULL))
		return NULL;
	slot_getallattrs(slot);
	run = DatumGetPointer(slot->tts_values[1]);
	memcpy(VARDATA(assignment->run), VARDATA_ANY(run), VARSIZE_ANY_EXHDR(run));
	return assignment->run;
}

void
kann_assign_end(KannAssignment *assignment)
{
	ExecDropSingleTupleTableSlot(assignment->slot);
	tuplesort_end(assignment->sort);
	if (assignment->snapshot != NULL)
		UnregisterSnapshot(assignment->snapshot);
	if (assignment->pcxt != NULL)
		kann_parallel_end(assignment->pcxt);
}
