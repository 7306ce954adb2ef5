/* Calibration: running queries made from the index's rows, and storing the recall curve. */
#include "postgres.h"

#include "utils/memutils.h"

#include "index/calibrate.h"
#include "index/parallel.h"
#include "index/search/route.h"
#include "storage/meta.h"

/* A query takes its neighbours for true once it has read this many times further than any lay. */
#define HORIZON 3

/* Past this many cells, only its own neighbours take a query further, and no other query's. */
#define COMMON_HORIZON 2048

/* A row with more copies than this tells nothing, so another is drawn, up to so many times. */
#define MOST_COPIES 1000
#define MOST_DRAWS 8

/* The share of a crossover's coordinates that come from its second row. */
#define CROSSOVER_SHARE 0.5

/* An unfinished series is compared with the curve each time it has this many more queries. */
#define COMPARE_EVERY 24

/* Queries numbered up to `end`. The processes of a build share one, under the metapage's lock. */
typedef struct Series
{
	uint32 next, end;
	KbCalibration calibration;
} Series;

typedef struct Calibrator
{
	KannIndex *index;
	KannCoarseQuantizer quantizer;
	KannProbe probe;
	KbRandom random;
	const KannValue *inserted; /* may be NULL */
	KannValue query;
	KannHeapTid other; /* the query's second row, or its only one again */
	KbTopK nearest;    /* its items are the ranks of cells */
	int copies;
	KbCellVisit *visits; /* by rank */
	uint32 capacity;
} Calibrator;

/* Rejection sampling: a place is drawn on each level, and an empty one starts the descent again. */
static bool
draw_row(Calibrator *c, KannValue *row)
{
	KannStore *store = &c->index->store;
	const KannDescriptor *desc = c->index->desc;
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
			const int places = level == top ? cell.head->count
							   : level > 0  ? Max(cell.head->count, KANN_BRANCH_ROWS)
											: cell.layout->capacity;
			const int place = (int) kb_random_below(&c->random, places);

			found = place < cell.head->count && kann_cell_tuples(&cell, place, 1, tuple) &&
					((KannRef *) tuple)->tag != 0;
		}
		if (found && level == 0 &&
			(kann_holds_bits(desc, 0) || kann_cell_centroid(&cell, centroid)))
		{
			*row = kann_decode(desc, 0, centroid, tuple, palloc(sizeof(double) * desc->dims));
			return true;
		}
		kann_cell_release(&cell);
		level = found && level > 0 ? level - 1 : top;
		block = level < top ? ((KannDownlink *) tuple)->block : store->meta.first[top].block;
	}
	return false;
}

/* Uniform crossover: each coordinate, or each byte of bits, comes from one row or the other. */
static void
cross_over(Calibrator *c, const KannValue *second)
{
	const KannDescriptor *desc = c->index->desc;
	const bool bits = kann_holds_bits(desc, 0);
	const size_t bytes = kann_data_bytes(desc), unit = bits ? 1 : sizeof(double);
	const KannHeapTid ref = c->query.ref;
	char *data = memcpy(palloc(bytes), bits ? c->query.data : c->query.point, bytes);

	for (size_t at = 0; at < bytes; at += unit)
		if (kb_random_unit(&c->random) < CROSSOVER_SHARE)
			memcpy(data + at, (const char *) (bits ? second->data : second->point) + at, unit);
	c->query = kann_value(desc, data, palloc(sizeof(double) * desc->dims));
	c->query.ref = ref;
	c->other = second->ref;
}

static bool
draw_query(Calibrator *c, KbQueryKind kind, bool from_inserted)
{
	KannValue second;

	if (from_inserted)
		c->query = *c->inserted;
	else if (!draw_row(c, &c->query))
		return false;
	c->other = c->query.ref;
	if (kind == KB_CROSSOVER && draw_row(c, &second))
		cross_over(c, &second);
	return c->query.point != NULL;
}

/* A real query is not a stored row, so the row and its copies do not count as its neighbours. */
static void
take_candidates(void *argument, KannCandidate *candidates, int count)
{
	Calibrator *c = argument;

	for (const KannCandidate *row = candidates; row < candidates + count; row++)
	{
		const double middle = row->bounds.low / 2 + row->bounds.high / 2;

		if (kann_row_key(row->ref) == kann_row_key(c->query.ref) ||
			kann_row_key(row->ref) == kann_row_key(c->other) ||
			(row->bounds.low <= 0 && c->index->desc->metric != KB_INNER))
			c->copies++;
		else if (!isnan(middle))
			kb_topk_push(&c->nearest, middle, row->source);
	}
	c->probe.limit = nextafter(kb_topk_threshold(&c->nearest),
							   c->nearest.count == c->nearest.k ? -INFINITY : INFINITY);
}

static bool
note_visit(void *argument, const KbCellVisit *visit)
{
	Calibrator *c = argument;

	if (visit == NULL || c->copies > MOST_COPIES)
		return false;
	if (visit->rank == c->capacity)
	{
		c->capacity *= 2;
		c->visits = repalloc(c->visits, sizeof(KbCellVisit) * c->capacity);
	}
	c->visits[visit->rank] = *visit;
	return true;
}

/* Finds the query's neighbours. False if it tells nothing. */
static bool
find_neighbours(Calibrator *c, uint32 deepest)
{
	const KbMetric metric = c->index->desc->metric;
	const uint32 cells = c->index->store.meta.cells[0];
	KannProbeSequence sequence = {kann_set_create(CurrentMemoryContext, 512, NULL),
								  .worth_probing = note_visit, c};
	uint64 horizon = Min(Max(HORIZON * (uint64) deepest, 32), COMMON_HORIZON), read = 0;

	c->nearest.count = c->copies = 0;
	c->probe.limit = INFINITY;
	c->probe.batch = c->nearest.k;
	kann_probe_start(&c->probe, metric, &c->query);
	kann_quantizer_start(&c->quantizer, &c->query, metric == KB_INNER);
	while (read < Min(horizon, cells))
	{
		/* In stages, since a search for few cells sees only part of the levels above. */
		read = Min(Min(Max(8 * read, 32), horizon), cells);
		if (!kann_probe_nearest_cells(&c->quantizer, &c->probe, &sequence, (int) read))
			return false;
		for (int i = 0; i < c->nearest.count; i++)
			horizon = Max(horizon, HORIZON * c->nearest.entries[i].item);
		if (c->nearest.count < c->nearest.k)
			horizon = Max(horizon, HORIZON * read);
	}
	return true;
}

static Buffer
lock_series(const KannStore *store)
{
	return kann_page_read(store->index, KANN_META_BLOCK,
						  store->building ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
}

static void
run_query(Calibrator *c, uint32 number, uint32 deepest, KbCalibration *calibration)
{
	const KbQueryKind kind = kb_calibration_kind(number);
	const int k = kb_calibration_k(number);
	double *distance = palloc(sizeof(double) * k);
	KbCellVisit *visit = palloc(sizeof(KbCellVisit) * k);
	KbCurveQuery query = {0};
	int found = 0;
	Buffer lock;

	c->nearest = (KbTopK){palloc(sizeof(KbTopKEntry) * k), k};
	for (int draw = 0; draw < MOST_DRAWS && found == 0; draw++)
		if (draw_query(c, kind, c->inserted != NULL && draw == 0 && kind == KB_STORED_ROW) &&
			find_neighbours(c, deepest))
			found = c->nearest.count;
	kb_topk_sort(&c->nearest);
	if (found > 0)
		query = kann_curve_query(c->index->desc, &c->query);
	for (int i = 0; i < found; i++)
	{
		distance[i] = c->nearest.entries[i].key;
		visit[i] = c->visits[c->nearest.entries[i].item];
	}
	lock = lock_series(&c->index->store);
	kb_calibration_add(calibration, kind, query, distance, visit, found,
					   c->index->store.meta.cells[0]);
	UnlockReleaseBuffer(lock);
}

static void
run_series(KannIndex *index, Series *series, KbRandom random, const KannValue *inserted)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "kann calibration", 0,
												  256 * 1024, 8 * 1024 * 1024);
	Calibrator c = {.index = index,
					.random = random,
					.inserted = inserted,
					.visits = palloc(sizeof(KbCellVisit) * 64),
					.capacity = 64};
	MemoryContext caller;

	kann_quantizer_init(&c.quantizer, index);
	kann_probe_init(&c.probe, index, true);
	c.probe.z = 2.5;
	c.probe.take = take_candidates;
	c.probe.argument = &c;
	caller = MemoryContextSwitchTo(context);
	for (;;)
	{
		const Buffer lock = lock_series(&index->store);
		const uint32 number = series->next++, deepest = series->calibration.deepest;

		UnlockReleaseBuffer(lock);
		if (number >= series->end)
			break;
		kb_vacuum_delay_point();
		run_query(&c, number, deepest, &series->calibration);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Two processes may overwrite each other's queries, which only delays the next curve. */
static void
store_series(KannIndex *index, const KbCalibration *calibration)
{
	KannEdit edit = {&index->store};
	KannMetaPage *page = kann_meta_edit(&edit);

	page->calibration = *calibration;
	if (calibration->count >= KB_CALIBRATION_QUERIES)
	{
		kb_curve_make(calibration, &page->meta.curve);
		memset(&page->calibration, 0, sizeof page->calibration);
	}
	else if (calibration->count % COMPARE_EVERY == 0)
		kb_curve_raise(calibration, &page->meta.curve);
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
	run_series(index, series,
			   kb_random(index->desc->params.seed, 3 + 256 * (uint64) (ParallelWorkerNumber + 1)),
			   NULL);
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
	store_series(index, &series.calibration);
}

void
kann_calibrate_after_insert(KannIndex *index, const KannValue *row)
{
	const KannMeta *meta = &index->store.meta;
	KbRandom random = kb_random(meta->params.seed + meta->cells[0], kann_row_key(row->ref));
	Series series;

	/* A series for each half of the rows: the leaves of a grown index hold about 4/3 of cell_rows.
	 */
	if (!needs_curve(index) || kb_random_unit(&random) * meta->cells[0] * index->desc->cell_rows >
								   1.5 * KB_CALIBRATION_QUERIES)
		return;
	kann_calibration_read(&index->store, &series.calibration);
	series.next = series.calibration.count;
	series.end = series.next + 1;
	run_series(index, &series, random, row);
	store_series(index, &series.calibration);
}
