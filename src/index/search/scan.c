/*
 * Index scans. An ordered scan searches in rounds, each for more rows than the last and without
 * those already returned; what would outgrow work_mem, and what has no distance, comes from a
 * sort at the end. No index page is pinned between calls.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/am.h"
#include "executor/limit.h"
#include "index/search/spill.h"

/* Rows in the first round of a scan that knows no limit. Exact rounds cost much the same for any k.
 */
#define FIRST_ROUND 64

typedef enum Phase
{
	UNSTARTED,
	ROUNDS,
	SORTED,
	FINISHED
} Phase;

typedef struct Cursor
{
	KannIndex index; /* its space is NULL before the first use */
	KannSearch search;
	double *point;
	MemoryContext lasting;

	/* The rest is reset by a rescan. */
	MemoryContext context;
	Phase phase;
	KannMark *mark;
	KannEffort effort;
	KannValue query;
	bool by_radius; /* does the search's radius stand for all the keys? */
	KannQueue round;
	int position;
	int64 returned;
	KannSpill *spill;
} Cursor;

IndexScanDesc
kann_begin_scan(Relation index, int keys, int orderings)
{
	IndexScanDesc desc = RelationGetIndexScan(index, keys, orderings);
	Cursor *scan = palloc0(sizeof(Cursor));

	if (orderings > 1)
		elog(ERROR, "a kann scan orders by one distance");
	scan->lasting =
		AllocSetContextCreate(CurrentMemoryContext, "kann scan", 0, 64 * 1024, 1024 * 1024);
	scan->context = AllocSetContextCreate(scan->lasting, "kann search", ALLOCSET_DEFAULT_SIZES);
	desc->xs_orderbyvals = palloc0(sizeof(Datum));
	desc->xs_orderbynulls = palloc0(sizeof(bool));
	desc->opaque = scan;
	return desc;
}

static void
end_spill(Cursor *scan)
{
	if (scan->spill != NULL)
		kann_spill_end(scan->spill);
	scan->spill = NULL;
}

void
kann_rescan(IndexScanDesc desc, ScanKey keys, int key_count, ScanKey orderings, int ordering_count)
{
	Cursor *scan = desc->opaque;

	if (keys != NULL && desc->numberOfKeys > 0)
		memmove(desc->keyData, keys, sizeof(ScanKeyData) * desc->numberOfKeys);
	if (orderings != NULL && desc->numberOfOrderBys > 0)
		*desc->orderByData = *orderings;
	end_spill(scan);
	MemoryContextReset(scan->context);
	scan->phase = UNSTARTED;
}

void
kann_end_scan(IndexScanDesc desc)
{
	Cursor *scan = desc->opaque;

	end_spill(scan);
	if (scan->search.heap != NULL)
		kann_heap_close(scan->search.heap);
	MemoryContextDelete(scan->lasting);
	pfree(scan);
}

/* Every row that the snapshot sees is in the index by now, so the metapage is read only once. */
static void
open_index(IndexScanDesc desc)
{
	Cursor *scan = desc->opaque;
	MemoryContext caller = MemoryContextSwitchTo(scan->lasting);

	if (!IsMVCCSnapshot(desc->xs_snapshot))
		elog(ERROR, "a kann scan needs an MVCC snapshot");
	scan->index = kann_index_open(desc->indexRelation, desc->heapRelation);
	if (scan->index.store.meta.depth > 0)
	{
		kann_search_init(&scan->search, &scan->index, desc->xs_snapshot);
		scan->point = palloc(sizeof(double) * scan->index.desc->dims);
	}
	MemoryContextSwitchTo(caller);
}

/* Sets the query and the radius. Returns false if no row can match. */
static bool
read_keys(IndexScanDesc desc)
{
	Cursor *scan = desc->opaque;
	const KannDescriptor *space = scan->index.desc;
	const bool ordered = desc->numberOfOrderBys > 0;
	const void *data = NULL;
	KannBall ball;

	scan->search.radius = INFINITY;
	scan->search.query = NULL;
	scan->by_radius = false;
	if (ordered && !(desc->orderByData->sk_flags & SK_ISNULL))
		data = kann_index_data(&scan->index, desc->orderByData->sk_argument);
	if (desc->numberOfKeys > 0)
	{
		const void *centroid;

		if ((desc->keyData->sk_flags & SK_ISNULL) ||
			!kann_read_ball(desc->keyData->sk_argument, &ball))
			return false;
		centroid = kann_index_data(&scan->index, ball.centroid);
		data = ordered ? data : centroid;
		scan->by_radius = ball.metric == (int) space->metric && !isnan(ball.radius) &&
						  data != NULL && memcmp(data, centroid, kann_data_bytes(space)) == 0;
		if (scan->by_radius)
			scan->search.radius = ball.radius;
	}
	if (data != NULL && space->dims > 0)
	{
		scan->query = kann_value(space, data, scan->point);
		scan->search.query = scan->query.point ? &scan->query : NULL;
	}
	return !scan->by_radius ||
		   (scan->search.query != NULL && (ball.radius >= 0 || space->metric == KB_INNER));
}

static bool
start(IndexScanDesc desc)
{
	Cursor *scan = desc->opaque;

	pgstat_count_index_scan(desc->indexRelation);
	kb_count_index_search(desc);
	if (scan->index.desc == NULL)
		open_index(desc);
	scan->mark = desc->numberOfOrderBys > 0 ? desc->orderByData->sk_func.fn_extra : NULL;
	scan->search.filter = scan->mark ? scan->mark->filter : NULL;
	scan->search.filter_context = scan->mark ? scan->mark->context : NULL;
	scan->search.probe.decode = scan->mark && scan->mark->takes_distance;
	scan->search.excluded = NULL;
	scan->round = (KannQueue){0};
	scan->position = 0;
	scan->returned = 0;
	return read_keys(desc);
}

static void
begin_sorted(Cursor *scan, bool leaves, bool ordered)
{
	leaves &= scan->index.store.meta.depth > 0;
	scan->phase = FINISHED;
	if (!leaves && (scan->by_radius || scan->index.store.meta.cells[KANN_NULL_LIST] == 0))
		return;
	scan->phase = SORTED;
	scan->spill = kann_spill_begin();
	if (leaves)
		kann_spill_leaves(scan->spill, &scan->search, ordered);
	if (!scan->by_radius)
		kann_spill_aside(scan->spill, &scan->index);
}

/* The rows to search for next. */
static double
round_size(Cursor *scan)
{
	const KannMark *mark = scan->mark;
	double k;

	if (mark == NULL || mark->limit->noCount)
	{
		scan->effort.recall = 1;
		return Max(FIRST_ROUND, 15.0 * (double) scan->returned);
	}
	scan->effort = kann_effort;
	k = Max((double) mark->limit->count + (double) mark->limit->offset, 1);
	if (mark->looks_past)
		k += kb_metric_on_bits(scan->index.desc->metric) ? k + 4 : 1;
	return Max(k, (scan->effort.recall == 1 ? 15.0 : 3.0) * (double) scan->returned);
}

static void
next_round(Cursor *scan)
{
	KannSearch *search = &scan->search;
	double k = round_size(scan);

	if (scan->round.count < scan->round.k || scan->index.store.meta.depth == 0)
	{
		begin_sorted(scan, false, true);
		return;
	}
	if (scan->round.k > 0)
	{
		if (search->excluded == NULL)
			search->excluded = kann_set_create(scan->context, scan->round.k, NULL);
		for (int i = 0; i < scan->round.count; i++)
			kann_set_add(search->excluded, kann_row_key(scan->round.match[i].ref));
		kann_shortlist_free(&scan->round);
	}
	if (k > kann_search_capacity())
		begin_sorted(scan, true, true);
	else
	{
		scan->round = kann_search(search, (int) k, scan->effort);
		scan->position = 0;
	}
	if (scan->mark != NULL)
		scan->mark->counts = search->probe.counts;
}

static bool
next_row(IndexScanDesc desc, KannRow *row)
{
	Cursor *scan = desc->opaque;

	if (scan->phase == UNSTARTED)
	{
		scan->phase = start(desc) ? ROUNDS : FINISHED;
		if (scan->phase == ROUNDS && desc->numberOfOrderBys == 0)
			begin_sorted(scan, true, false);
	}
	while (scan->phase == ROUNDS && scan->position == scan->round.count)
		next_round(scan);
	if (scan->phase == ROUNDS)
	{
		const KannCandidate *match = &scan->round.match[scan->position++];

		*row = (KannRow){match->ref, match->bounds.high, kann_is_exact(match)};
		scan->returned++;
		return true;
	}
	return scan->phase == SORTED && kann_spill_next(scan->spill, row);
}

static bool
needs_recheck(IndexScanDesc desc, double distance)
{
	const Cursor *scan = desc->opaque;

	return desc->numberOfKeys > 1 ||
		   (desc->numberOfKeys == 1 && !(scan->by_radius && distance <= scan->search.radius));
}

bool
kann_get_tuple(IndexScanDesc desc, ScanDirection direction)
{
	Cursor *scan = desc->opaque;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	KannRow row;
	bool found = next_row(desc, &row);

	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	desc->xs_heaptid = kann_ref_tid(row.ref);
	desc->xs_recheck = needs_recheck(desc, row.distance);
	/* The executor's reorder queue loses a row's ctid, and the rows are in order already. */
	desc->xs_recheckorderby = false;
	if (scan->mark != NULL && scan->mark->takes_distance)
	{
		/* An infinite distance is left to the operator, which reports the overflow. */
		scan->mark->context->caseValue_isNull =
			!row.exact || scan->search.query == NULL || !isfinite(row.distance);
		scan->mark->context->caseValue_datum = Float8GetDatum(row.distance);
	}
	return true;
}

typedef struct Collector
{
	IndexScanDesc desc;
	TIDBitmap *bitmap;
	int64 count;
} Collector;

static void
collect(Collector *collector, KannRef ref, double distance)
{
	ItemPointerData tid = kann_ref_tid(ref);

	tbm_add_tuples(collector->bitmap, &tid, 1, needs_recheck(collector->desc, distance));
	collector->count++;
}

static void
collect_matches(void *argument, KannCandidate *matches, int count)
{
	for (int i = 0; i < count; i++)
		collect(argument, matches[i].ref, matches[i].bounds.high);
}

static void
collect_aside(void *argument, KannRef ref)
{
	collect(argument, ref, NAN);
}

int64
kann_get_bitmap(IndexScanDesc desc, TIDBitmap *bitmap)
{
	Cursor *scan = desc->opaque;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	Collector collector = {desc, bitmap, 0};

	if (start(desc))
	{
		if (scan->index.store.meta.depth > 0)
			kann_search_all(&scan->search, collect_matches, &collector);
		if (!scan->by_radius)
			kann_visit_list(&scan->index, collect_aside, &collector);
	}
	MemoryContextSwitchTo(caller);
	return collector.count;
}
