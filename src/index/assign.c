#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "index/assign.h"
#include "types/host.h"

/* Below this many coordinates in all, starting a worker costs more than it saves. */
#define PARALLEL_WORK 2e6

enum
{
	KEY_JOB = 1,
	KEY_FRAME,
	KEY_CENTRES,
	KEY_SCAN,
	KEY_SORT
};

/* What a worker is told. */
typedef struct Job
{
	Oid heap, index;
	bool concurrent;
	int length;
	int memory; /* kilobytes for each process */
} Job;

struct KannAssignment
{
	ParallelContext *parallel;
	Snapshot snapshot;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	KannAssigned *row; /* an aligned copy */
};

/* Rows wait in batches, since finding their centres is a matrix product. */
typedef struct Assigner
{
	const KannIndex *index;
	const KbFrame *frame;
	const KbCentres *centres;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	MemoryContext per_row;

	KannValue *values;
	char *data;
	KbPoints points;
	int room;
	int *leaves;
	double *point, *centre;
	KannAssigned *row;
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

static size_t
row_bytes(const KannSpace *space, int level)
{
	const KannColumn *sketches = &space->layout[level].column[KANN_SKETCHES];

	/* Rungs are made when the leaf is written. */
	return offsetof(KannAssigned, image) +
		   (level == 0 ? (size_t) sketches->image_offset + sketches->row_bytes : sizeof(KannRef));
}

static KannAssigned *
new_row(const KannSpace *space)
{
	return palloc0(offsetof(KannAssigned, image) + space->layout[0].image_bytes);
}

static void
emit(Assigner *a, int leaf, const KannValue *value)
{
	const KannSpace *space = a->index->space;
	const int level = leaf == KANN_NO_LEAF ? KANN_ASIDE : 0;
	TupleTableSlot *slot = ExecClearTuple(a->slot);

	SET_VARSIZE(a->row, row_bytes(space, level));
	a->row->ball = (KbBall){a->frame->unit};
	a->row->hash = level == 0 ? kann_hash(space, value->data) : 0;
	if (level == 0 && !kann_holds_bits(space, 0))
		kb_centre_mean(a->frame, a->centres, leaf, a->centre);
	kann_encode(space, level, a->centre, &a->row->ball, value, a->row->image);
	slot->tts_values[0] = Int32GetDatum(leaf);
	slot->tts_values[1] = PointerGetDatum(a->row);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(a->sort, ExecStoreVirtualTuple(slot));
}

static void
flush_batch(Assigner *a)
{
	const KannSpace *space = a->index->space;

	kb_assign(&kb_server, a->centres, a->points, a->leaves);
	for (int i = 0; i < a->points.count; i++)
	{
		KannValue value = a->values[i];

		/* A point that is not the data itself was not kept. Leaves of bits need none. */
		if (value.point == NULL && !kann_holds_bits(space, 0))
			value.point = kann_value(space, value.data, a->point).point;
		emit(a, a->leaves[i], &value);
	}
	a->points.count = 0;
}

static void
assign_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	Assigner *a = argument;
	const KannSpace *space = a->index->space;
	const size_t bytes = kann_data_bytes(space);
	MemoryContext caller = MemoryContextSwitchTo(a->per_row);
	KannValue value = {0};

	if (!isnull[0])
		value = kann_value(space,
						   memcpy(a->data + MAXALIGN(bytes) * a->points.count,
								  kann_index_data(a->index, values[0]), bytes),
						   a->point);
	value.ref = kann_heap_ref(tid);
	if (value.point == NULL)
	{
		value.ref.tag |= isnull[0] ? 0 : KANN_ZERO_VECTOR;
		emit(a, KANN_NO_LEAF, &value);
	}
	else
	{
		kb_frame_narrow(a->frame, value.point, (float *) a->points.point[a->points.count]);
		value.point = value.point == value.data ? value.point : NULL;
		a->values[a->points.count++] = value;
		if (a->points.count == a->room)
			flush_batch(a);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(a->per_row);
}

/* Scans this process's part of the table into a sort, and performs it. */
static Tuplesortstate *
assign_rows(const KannIndex *index, IndexInfo *info, const KbFrame *frame, const KbCentres *centres,
			int memory, ParallelTableScanDesc shared_scan, Sharedsort *shared_sort)
{
	const KannSpace *space = index->space;
	const size_t dims = space->dims, data_bytes = MAXALIGN(kann_data_bytes(space));
	const double fit = memory * 1024.0 * 0.3 / (double) (data_bytes + sizeof(float) * dims + 64);
	SortCoordinateData coordinate = {true, -1, shared_sort};
	Assigner a = {index, frame, centres, begin_sort(memory / 2, shared_sort ? &coordinate : NULL)};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	float *floats;

	a.slot = MakeSingleTupleTableSlot(sort_fields(), &TTSOpsVirtual);
	a.per_row = AllocSetContextCreate(context, "kann row", ALLOCSET_DEFAULT_SIZES);
	a.room = (int) Max(Min(fit, 192.0 * centres->groups), 1);
	a.values = palloc_extended(sizeof(KannValue) * a.room, MCXT_ALLOC_HUGE);
	a.data = palloc_extended(data_bytes * a.room, MCXT_ALLOC_HUGE);
	a.points =
		(KbPoints){palloc_extended(sizeof(float *) * a.room, MCXT_ALLOC_HUGE), 0, (int) dims};
	floats = palloc_extended(sizeof(float) * dims * a.room, MCXT_ALLOC_HUGE);
	for (size_t i = 0; i < (size_t) a.room; i++)
		a.points.point[i] = floats + i * dims;
	a.leaves = palloc_extended(sizeof(int) * a.room, MCXT_ALLOC_HUGE);
	a.point = palloc(sizeof(double) * dims);
	a.centre = palloc(sizeof(double) * dims);
	a.row = new_row(space);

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
take_part(const KannIndex *index, shm_toc *toc)
{
	const Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	IndexInfo *info = BuildIndexInfo(index->store.index);

	info->ii_Concurrent = job->concurrent;
	tuplesort_end(assign_rows(
		index, info, shm_toc_lookup(toc, KEY_FRAME, false), shm_toc_lookup(toc, KEY_CENTRES, false),
		job->memory, shm_toc_lookup(toc, KEY_SCAN, false), shm_toc_lookup(toc, KEY_SORT, false)));
}

PGDLLEXPORT void kann_build_worker(dsm_segment *segment, shm_toc *toc);

void
kann_build_worker(dsm_segment *segment, shm_toc *toc)
{
	const Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	const LOCKMODE heap_lock = job->concurrent ? ShareUpdateExclusiveLock : ShareLock;
	const LOCKMODE index_lock = job->concurrent ? RowExclusiveLock : AccessExclusiveLock;
	Relation heap = table_open(job->heap, heap_lock);
	KannIndex index = kann_index_open(index_open(job->index, index_lock), heap);

	kann_index_set_length(&index, job->length);
	tuplesort_attach_shared(shm_toc_lookup(toc, KEY_SORT, false), segment);
	take_part(&index, toc);
	index_close(index.store.index, index_lock);
	table_close(heap, heap_lock);
}

/* The server goes by the heap's size, which is tiny when the vectors are toasted. */
static int
count_workers(const KannIndex *index, const KannTraining *training)
{
	int nesting, workers;

	if (training->rows * index->space->dims < PARALLEL_WORK && min_parallel_table_scan_size > 0)
		return 0;
	nesting = NewGUCNestLevel();
	set_config_option("min_parallel_table_scan_size", "0", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	workers = plan_create_index_workers(RelationGetRelid(index->heap),
										RelationGetRelid(index->store.index));
	AtEOXact_GUC(true, nesting);
	return workers;
}

static void
assign_in_parallel(KannAssignment *assignment, KannIndex *index, const KannTraining *training,
				   bool concurrent, int workers)
{
	const Job job = {RelationGetRelid(index->heap), RelationGetRelid(index->store.index),
					 concurrent, index->space->shape.length,
					 maintenance_work_mem / 4 * 3 / (workers + 1)};
	Snapshot snapshot = concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
	const size_t bytes[] = {
		[KEY_JOB] = sizeof job,
		[KEY_FRAME] = KB_FRAME_BYTES(index->space->dims),
		[KEY_CENTRES] = kb_centres_bytes(training->centres),
		[KEY_SCAN] = table_parallelscan_estimate(index->heap, snapshot),
		[KEY_SORT] = tuplesort_estimate_shared(workers + 1),
	};
	void *part[lengthof(bytes)];
	ParallelContext *parallel;

	EnterParallelMode();
	parallel = CreateParallelContext("knn_borel", "kann_build_worker", workers);
	for (int key = KEY_JOB; key <= KEY_SORT; key++)
		shm_toc_estimate_chunk(&parallel->estimator, bytes[key]);
	shm_toc_estimate_keys(&parallel->estimator, KEY_SORT);
	InitializeParallelDSM(parallel);
	assignment->parallel = parallel;
	assignment->snapshot = concurrent ? snapshot : NULL;
	if (parallel->seg == NULL)
		return;

	for (int key = KEY_JOB; key <= KEY_SORT; key++)
	{
		part[key] = shm_toc_allocate(parallel->toc, bytes[key]);
		shm_toc_insert(parallel->toc, key, part[key]);
	}
	memcpy(part[KEY_JOB], &job, sizeof job);
	memcpy(part[KEY_FRAME], training->frame, bytes[KEY_FRAME]);
	memcpy(part[KEY_CENTRES], training->centres, bytes[KEY_CENTRES]);
	table_parallelscan_initialize(index->heap, part[KEY_SCAN], snapshot);
	tuplesort_initialize_shared(part[KEY_SORT], workers + 1, parallel->seg);

	LaunchParallelWorkers(parallel);
	take_part(index, parallel->toc);
	WaitForParallelWorkersToFinish(parallel);
	assignment->sort =
		begin_sort(maintenance_work_mem / 8,
				   &(SortCoordinateData){false, parallel->nworkers_launched + 1, part[KEY_SORT]});
	tuplesort_performsort(assignment->sort);
}

KannAssignment *
kann_assign(KannIndex *index, IndexInfo *info, const KannTraining *training)
{
	KannAssignment *assignment = palloc0(sizeof(KannAssignment));
	int workers = count_workers(index, training);

	kann_report_phase(KANN_ASSIGNING);
	if (workers > 0)
		assign_in_parallel(assignment, index, training, info->ii_Concurrent, workers);
	if (assignment->sort == NULL)
		assignment->sort = assign_rows(index, info, training->frame, training->centres,
									   maintenance_work_mem, NULL, NULL);
	assignment->slot = MakeSingleTupleTableSlot(sort_fields(), &TTSOpsMinimalTuple);
	assignment->row = new_row(index->space);
	return assignment;
}

const KannAssigned *
kann_assigned_next(KannAssignment *assignment, int *leaf)
{
	TupleTableSlot *slot = assignment->slot;
	const char *row;

	if (!tuplesort_gettupleslot(assignment->sort, true, false, slot, NULL))
		return NULL;
	slot_getallattrs(slot);
	*leaf = DatumGetInt32(slot->tts_values[0]);
	row = DatumGetPointer(slot->tts_values[1]);
	memcpy(VARDATA(assignment->row), VARDATA_ANY(row), VARSIZE_ANY_EXHDR(row));
	return assignment->row;
}

void
kann_assign_end(KannAssignment *assignment)
{
	ExecDropSingleTupleTableSlot(assignment->slot);
	tuplesort_end(assignment->sort);
	if (assignment->snapshot != NULL)
		UnregisterSnapshot(assignment->snapshot);
	if (assignment->parallel != NULL)
	{
		DestroyParallelContext(assignment->parallel);
		ExitParallelMode();
	}
}
