#include "postgres.h"

#include "utils/memutils.h"

#include "core/math/random.h"
#include "index/calibrate.h"
#include "index/parallel.h"
#include "index/search/route.h"
#include "storage/meta.h"

/* A trial takes its neighbours for true once it has read this many times further than any lay. */
#define HORIZON 3

/* Past this many cells, only its own neighbours take a trial further, and not another's rare one.
 */
#define COMMON_HORIZON 2048

/* A row with more copies than this tells nothing, and reading them all would take long. */
#define MOST_COPIES 2000

/* Trials numbered up to `end`. The processes of a build share one, under the metapage's lock. */
typedef struct Series
{
	uint32 next, end;
	KbCalibration calibration;
} Series;

typedef struct Trial
{
	KannIndex *index;
	KannCoarseQuantizer quantizer;
	KannProbe probe;
	KbRandom random;
	KannValue query;
	KannRef other; /* the query's second row, or its only one again */
	KannQueue list;
	int copies;
	KbCellVisit *stops; /* by rank */
	uint32 capacity;
} Trial;

/* Each row is about as likely as any other: a place is drawn, and an empty one drawn again. */
static bool
draw_row(Trial *trial)
{
	KannStore *store = &trial->index->store;
	const KannDescriptor *desc = trial->index->desc;
	KannCell cell = kann_cell_cursor(store);
	char *tuple = palloc(Max(desc->layout[0].tuple_bytes, desc->layout[1].tuple_bytes));
	double *centroid = palloc(sizeof(double) * desc->dims);
	const int top = (int) store->meta.depth - 1;
	BlockNumber block = store->meta.first[top].block;

	for (int level = top, draws = 0; draws < 4096; draws++)
	{
		bool found = kann_cell_open(&cell, block, level);

		if (found)
		{
			int places = level == top ? cell.head->count
						 : level > 0  ? Max(cell.head->count, KANN_BRANCH_ROWS)
									  : cell.layout->capacity;
			int row = (int) kb_random_below(&trial->random, places);

			found = row < cell.head->count && kann_cell_tuples(&cell, row, 1, tuple) &&
					((KannRef *) tuple)->tag != 0;
		}
		if (found && level == 0 &&
			(kann_holds_bits(desc, 0) || kann_cell_centroid(&cell, centroid)))
		{
			trial->query =
				kann_decode(desc, 0, centroid, tuple, palloc(sizeof(double) * desc->dims));
			return true;
		}
		kann_cell_release(&cell);
		level = found && level > 0 ? level - 1 : top;
		block = level < top ? ((KannRef *) tuple)->block : store->meta.first[top].block;
	}
	return false;
}

/*
 * By inner product, queries are often unlike the rows, and no radius shows when they are. So half
 * of its trials are a mixture of two rows.
 */
static bool
draw_query(Trial *trial)
{
	const KannDescriptor *desc = trial->index->desc;
	const double *first;

	if (!draw_row(trial))
		return false;
	first = trial->query.point;
	trial->other = trial->query.ref;
	if (desc->metric == KB_INNER && kb_random_next(&trial->random) & 1 && draw_row(trial))
		for (int i = 0; i < desc->dims; i++)
			if (kb_random_next(&trial->random) & 1)
				((double *) trial->query.point)[i] = first[i];
	return true;
}

/* A real query is not a stored row, so the row and its copies do not count as its neighbours. */
static void
take_matches(void *argument, KannCandidate *matches, int count)
{
	Trial *trial = argument;

	for (int i = 0; i < count; i++)
		if (kann_row_key(matches[i].ref) != kann_row_key(trial->query.ref) &&
			kann_row_key(matches[i].ref) != kann_row_key(trial->other) &&
			(matches[i].bounds.near > 0 || trial->index->desc->metric == KB_INNER))
			kann_shortlist_guess(&trial->list, &matches[i], 1);
		else
			trial->copies++;
	trial->probe.limit = trial->list.limit;
}

static bool
note_stop(void *argument, KbCellVisit stop)
{
	Trial *trial = argument;

	if (stop.rank == trial->capacity)
	{
		trial->capacity *= 2;
		trial->stops = repalloc(trial->stops, sizeof(KbCellVisit) * trial->capacity);
	}
	trial->stops[stop.rank] = stop;
	return trial->copies <= MOST_COPIES;
}

static Buffer
lock_series(const KannStore *store)
{
	return kann_page_read(store->index, KANN_META_BLOCK,
						  store->building ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
}

static void
run_trial(Trial *trial, int k, uint32 deepest, KbCalibration *calibration)
{
	const KannDescriptor *desc = trial->index->desc;
	const uint32 cells = trial->index->store.meta.cells[0];
	KannProbeSequence sequence = {kann_set_create(CurrentMemoryContext, 512, NULL),
								  .worth_probing = note_stop, trial};
	double *distance = palloc(sizeof(double) * k);
	KbCellVisit *stop = palloc(sizeof(KbCellVisit) * k);
	uint64 horizon = Min(Max(HORIZON * (uint64) deepest, 32), COMMON_HORIZON), read = 0;
	Buffer lock;

	trial->list = kann_shortlist(k, INFINITY, false, NULL, NULL);
	if (draw_query(trial))
	{
		trial->probe.limit = INFINITY;
		trial->probe.batch = k;
		trial->copies = 0;
		kann_probe_start(&trial->probe, desc->metric, &trial->query);
		kann_quantizer_start(&trial->quantizer, &trial->query, desc->metric == KB_INNER);
		while (read < Min(horizon, cells))
		{
			/* In stages, since a search for few cells sees only part of the directory. */
			read = Min(Min(Max(8 * read, 32), horizon), cells);
			if (!kann_probe_nearest_cells(&trial->quantizer, &trial->probe, &sequence, (int) read))
			{
				trial->list.count = 0;
				break;
			}
			kann_shortlist_finish(&trial->list);
			for (int i = 0; i < trial->list.count; i++)
				horizon = Max(horizon, HORIZON * (uint64) trial->list.match[i].source);
			if (!kann_shortlist_full(&trial->list))
				horizon = Max(horizon, HORIZON * read);
		}
	}
	for (int i = 0; i < trial->list.count; i++)
	{
		distance[i] = trial->list.match[i].bounds.near;
		stop[i] = trial->stops[trial->list.match[i].source];
	}
	lock = lock_series(&trial->index->store);
	kb_calibration_add(calibration, desc->metric, desc->dims, distance, stop, trial->list.count,
					   cells);
	UnlockReleaseBuffer(lock);
}

static void
run_trials(KannIndex *index, Series *series, KbRandom random)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann trial", 0, 256 * 1024, 8 * 1024 * 1024);
	Trial trial = {.index = index,
				   .random = random,
				   .stops = palloc(sizeof(KbCellVisit) * 64),
				   .capacity = 64};
	MemoryContext caller;

	kann_quantizer_init(&trial.quantizer, index);
	kann_probe_init(&trial.probe, index, true);
	trial.probe.z = 2.5;
	trial.probe.take = take_matches;
	trial.probe.argument = &trial;
	caller = MemoryContextSwitchTo(context);
	for (;;)
	{
		const Buffer lock = lock_series(&index->store);
		const uint32 number = series->next++, deepest = series->calibration.deepest;

		UnlockReleaseBuffer(lock);
		if (number >= series->end)
			break;
		run_trial(&trial, kb_calibration_k(&(KbCalibration){.count = number}), deepest,
				  &series->calibration);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Two processes may overwrite each other's trials, which only delays the next profile. */
static void
store_trials(KannIndex *index, const KbCalibration *calibration)
{
	KannEdit edit = {&index->store};
	KannMetaPage *page = kann_meta_edit(&edit);

	page->calibration = *calibration;
	if (calibration->count >= KB_CALIBRATION_QUERIES)
	{
		kb_curve_make(calibration, &page->meta.curve);
		memset(&page->calibration, 0, sizeof page->calibration);
	}
	kann_meta_commit(&edit);
}

static bool
needs_curve(const KannIndex *index)
{
	return index->store.meta.cells[0] > KANN_FEW_CELLS && index->store.meta.depth > 1;
}

void
kann_calibrate(KannIndex *index)
{
	kann_calibrate_finish(index, NULL);
}

static void
participate(KannIndex *index, Series *series)
{
	run_trials(index, series,
			   kb_random(index->desc->params.seed, 3 + 256 * (uint64) (ParallelWorkerNumber + 1)));
}

PGDLLEXPORT void kann_calibrate_worker(dsm_segment *segment, shm_toc *toc);

void
kann_calibrate_worker(dsm_segment *segment, shm_toc *toc)
{
	KannIndex index = kann_worker_open(toc);

	participate(&index, shm_toc_lookup(toc, 0, false));
	kann_worker_close(&index);
}

ParallelContext *
kann_calibrate_launch(KannIndex *index, int workers)
{
	const Series series = {0, KB_CALIBRATION_QUERIES};
	ParallelContext *pcxt;

	if (workers == 0 || !needs_curve(index))
		return NULL;
	pcxt = kann_parallel_begin(index, "kann_calibrate_worker", workers,
							   &(KannShare){sizeof series, &series}, 1);
	LaunchParallelWorkers(pcxt);
	return pcxt;
}

void
kann_calibrate_finish(KannIndex *index, ParallelContext *pcxt)
{
	Series series = {0, KB_CALIBRATION_QUERIES};

	if (!needs_curve(index))
		return;
	participate(index, pcxt != NULL ? shm_toc_lookup(pcxt->toc, 0, false) : &series);
	if (pcxt != NULL)
	{
		WaitForParallelWorkersToFinish(pcxt);
		series = *(Series *) shm_toc_lookup(pcxt->toc, 0, false);
		kann_parallel_end(pcxt);
	}
	store_trials(index, &series.calibration);
}

void
kann_calibrate_some(KannIndex *index)
{
	const uint32 cells = index->store.meta.cells[0];
	KbRandom random;
	Series series;

	if (!needs_curve(index))
		return;
	kann_calibration_read(&index->store, &series.calibration);
	series.next = series.calibration.count;
	random = kb_random(index->desc->params.seed, (uint64) cells << 16 | series.next);
	series.end =
		series.next + (int) (4.0 * KB_CALIBRATION_QUERIES / cells + kb_random_unit(&random));
	if (series.end == series.next)
		return;
	series.end = Min(series.end, KB_CALIBRATION_QUERIES);
	run_trials(index, &series, random);
	store_trials(index, &series.calibration);
}
