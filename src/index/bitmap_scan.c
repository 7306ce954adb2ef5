/*
 * The access method's bitmap scan, for a ball operator written out or a partial index's predicate.
 * Everything else is served by the scan node.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "index/am.h"

typedef struct Collector
{
	TIDBitmap *bitmap;
	bool recheck;
	int64 count;
} Collector;

IndexScanDesc
kann_begin_scan(Relation index, int keys, int orderings)
{
	return RelationGetIndexScan(index, keys, orderings);
}

void
kann_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orderings, int ordering_count)
{
	if (keys != NULL && scan->numberOfKeys > 0)
		memmove(scan->keyData, keys, sizeof(ScanKeyData) * scan->numberOfKeys);
}

void
kann_end_scan(IndexScanDesc scan)
{
}

static bool
collect_row(void *argument, KannHeapTid ref)
{
	Collector *collector = argument;
	ItemPointerData tid = kann_ref_tid(ref);

	tbm_add_tuples(collector->bitmap, &tid, 1, collector->recheck);
	collector->count++;
	return true;
}

static void
collect_candidates(void *collector, KannCandidate *candidates, int count)
{
	for (int i = 0; i < count; i++)
		collect_row(collector, candidates[i].ref);
}

/* Adds the rows that may be in the ball, or all rows if there is none. */
static void
collect(IndexScanDesc scan, const KannBall *ball, Collector *collector)
{
	KannIndex index = kann_index_open(scan->indexRelation, NULL);
	const KannDescriptor *desc = index.desc;
	KannSearch search = {.radius = INFINITY};
	KannValue query;

	kann_search_init(&search, &index, scan->xs_snapshot);
	if (ball != NULL && ball->metric == (int) desc->metric && !isnan(ball->radius))
	{
		int length;
		const void *data = desc->function->type->view(ball->centre, &length);

		query = length == desc->params.length
					? kann_value(desc, data, palloc(sizeof(double) * desc->dims))
					: (KannValue){0};
		if (query.point != NULL && !isinf(query.recon_error))
		{
			search.query = &query;
			search.radius = ball->radius;
		}
	}
	kann_search_all(&search, collect_candidates, collector);
	kann_visit_rows(&index.store, KANN_IRREGULAR_LIST, collect_row, collector);
	if (search.query == NULL)
		kann_visit_rows(&index.store, KANN_NULL_LIST, collect_row, collector);
}

int64
kann_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann bitmap", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Collector collector = {bitmap, scan->numberOfKeys > 0};
	KannBall ball;

	pgstat_count_index_scan(scan->indexRelation);
	kb_count_index_search(scan);
	if (scan->numberOfKeys == 0)
		collect(scan, NULL, &collector);
	else if (!(scan->keyData->sk_flags & SK_ISNULL) &&
			 kann_read_ball(scan->keyData->sk_argument, &ball))
		collect(scan, &ball, &collector);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return collector.count;
}
