/*
 * A scan gives its rows in three phases: those whose NULL or NaN distance sorts first; searches for
 * more and more rows, of which the new ones are returned; and a sort of all that remain.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "index/search/cursor.h"
#include "index/search/substring_scan.h"

/* The rows of the first search when no limit is known. Exact searches cost much the same for any k.
 */
#define FIRST_ROUND 64

/* A scan of other indexes is worth its cost once so many rows have failed, and so many for each. */
#define BITMAP_FAILURES 64
#define BITMAP_FAILURES_PER_ROW 32

/* So few rows are fetched and sorted, rather than searched for. */
#define FEW_ROWS 256
#define FEW_ROWS_PER_CELL 10

typedef enum Phase
{
	LEADING,
	SEARCHING,
	TRAILING,
	FINISHED
} Phase;

struct KannCursor
{
	KannIndex index;
	KannSearch search;
	double *point;
	MemoryContext context, per_scan, per_search;
	KannCursorStats stats;

	/* The rest is set for each scan. */
	KannRequest request;
	KannValue query;
	Phase phase;
	bool sorts_all; /* is there no search? */
	bool led;       /* was there a leading phase? */
	KannResult result;
	int position;
	int k;
	kann_set_hash *returned; /* row versions, from the searches */
	KannSpill *spill;
	KannSubstringScan *tables; /* if set, it gives all the rows, in the last phase */
	KannRow row;               /* the last one */
	int64 emitted;             /* rows */
	KannQueue page;
	bool has_lookahead; /* has the page's end read a row that follows it? */
	KannRow lookahead;
};

KannCursor *
kann_cursor_open(Relation relation, Relation heap, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kann cursor", 0, 64 * 1024, 1024 * 1024);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KannCursor *cursor = palloc0(sizeof(KannCursor));

	PredicateLockRelation(relation, snapshot);
	cursor->context = context;
	cursor->per_scan = AllocSetContextCreate(context, "kann scan", ALLOCSET_DEFAULT_SIZES);
	cursor->per_search = AllocSetContextCreate(context, "kann search", ALLOCSET_DEFAULT_SIZES);
	cursor->index = kann_index_open(relation, heap);
	cursor->point = palloc(sizeof(double) * cursor->index.desc->dims);
	kann_search_init(&cursor->search, &cursor->index, snapshot);
	MemoryContextSwitchTo(caller);
	return cursor;
}

static void
end_spill(KannCursor *cursor)
{
	if (cursor->spill != NULL)
		kann_spill_end(cursor->spill);
	cursor->spill = NULL;
}

void
kann_cursor_close(KannCursor *cursor)
{
	end_spill(cursor);
	kann_heap_close(cursor->search.heap);
	MemoryContextDelete(cursor->context);
}

MemoryContext
kann_cursor_reset(KannCursor *cursor)
{
	end_spill(cursor);
	MemoryContextReset(cursor->per_scan);
	cursor->phase = FINISHED;
	return cursor->per_scan;
}

static int
nan_group(const KannRequest *request)
{
	return request->nan_first ? -1 : 1;
}

static int
null_group(const KannRequest *request)
{
	return request->nulls_first ? -2 : 2;
}

/* Makes the row name its visible version, if it does not yet. False if that does not qualify. */
static bool
qualify(KannSearch *search, KannRow *row)
{
	if (row->ref.tag & KANN_ROW_VERSION)
		return true;
	if (!kann_fetch_qualified(search, row->ref, row->bounds))
		return false;
	row->ref = kann_heap_version(search->heap);
	return true;
}

/* Adds a row to the sort, if it is the present phase's. */
static void
spill_row(KannCursor *cursor, KannRow row)
{
	const KannRequest *request = &cursor->request;
	double key = request->ordered ? row.bounds.low : 0;

	if (request->sort_key != NULL)
	{
		if (!qualify(&cursor->search, &row))
			return;
		row.group = request->sort_key(request->argument, cursor->search.heap->slot, &key)
						? 0
						: null_group(request);
	}
	if (isnan(key) && row.group == 0)
		row.group = nan_group(request);
	if (!cursor->sorts_all && (row.group < 0) != (cursor->phase == LEADING))
		return;
	if (cursor->spill == NULL)
		cursor->spill = kann_spill_begin();
	kann_spill_add(cursor->spill, &row, row.group == 0 ? key : 0);
}

/* Adds a row at its true distance, if it qualifies. */
static void
spill_fetched(KannCursor *cursor, KannHeapTid ref, KbBounds bounds, bool in_leaves)
{
	KannSearch *search = &cursor->search;
	KannRow row = {.bounds = {NAN, NAN}};

	if (!kann_fetch_qualified(search, ref, bounds))
		return;
	if (in_leaves && search->query_length != cursor->index.desc->params.length)
		kann_wrong_length(&cursor->index, search->query_length);
	row.ref = kann_heap_version(search->heap);
	if (cursor->request.query_is_null || !kann_fetched_distance(search, &row.bounds.low))
		row.group = null_group(&cursor->request);
	row.bounds.high = row.bounds.low;
	spill_row(cursor, row);
}

static void
spill_candidates(void *argument, KannCandidate *candidates, int count)
{
	KannCursor *cursor = argument;

	for (const KannCandidate *c = candidates; c < candidates + count; c++)
		if (c->bounds.low == c->bounds.high ||
			(!cursor->request.ordered && isfinite(c->bounds.high)))
			spill_row(cursor, (KannRow){{c->ref.block, c->ref.tag & PG_UINT16_MAX}, c->bounds});
		else
			spill_fetched(cursor, c->ref, c->bounds, true);
}

static bool
spill_irregular(void *cursor, KannHeapTid ref)
{
	spill_fetched(cursor, ref, (KbBounds){NAN, NAN}, false);
	return true;
}

static bool
spill_null_or_zero(void *argument, KannHeapTid ref)
{
	KannCursor *cursor = argument;
	const KannRequest *request = &cursor->request;
	const bool zero = (ref.tag & KANN_ZERO_VECTOR) != 0;

	if (ref.tag & KANN_UNPLACED)
		return cursor->phase == LEADING || spill_irregular(cursor, ref);
	if (zero ? request->nan_rows : request->null_rows)
		spill_row(cursor,
				  (KannRow){ref, {NAN, NAN}, zero ? nan_group(request) : null_group(request)});
	return true;
}

static void
spill_lists(KannCursor *cursor)
{
	kann_visit_rows(&cursor->index.store, KANN_IRREGULAR_LIST, spill_irregular, cursor);
	/* A radius search for the index's own length has no use for the null list. */
	if (cursor->request.nan_rows || cursor->request.null_rows ||
		cursor->search.query_length != cursor->index.desc->params.length)
		kann_visit_rows(&cursor->index.store, KANN_NULL_LIST, spill_null_or_zero, cursor);
}

/* Begins the last phase: a sort of the lists' rows, and of the leaves' if any remain. */
static void
sort_rest(KannCursor *cursor, bool leaves)
{
	cursor->phase = TRAILING;
	cursor->search.probe.decode |= cursor->request.ordered;
	if (leaves)
		kann_search_all(&cursor->search, spill_candidates, cursor);
	spill_lists(cursor);
}

/* The same, when the set holds all the rows that remain. */
static void
sort_set(KannCursor *cursor, const KannTidSet *set)
{
	const KbBounds unknown = {NAN, NAN};

	cursor->phase = TRAILING;
	cursor->sorts_all = true;
	for (int i = 0; i < set->count; i++)
	{
		KannHeapTid ref = set->refs[i];

		kann_heap_prefetch(cursor->search.heap, set->refs, sizeof ref, i, set->count, true);
		if (ref.tag != InvalidOffsetNumber)
			spill_fetched(cursor, ref, unknown, false);
		else
			for (ref.tag = FirstOffsetNumber; ref.tag <= MaxHeapTuplesPerPage; ref.tag++)
				spill_fetched(cursor, ref, unknown, false);
	}
}

static bool
passes_filter(void *argument, TupleTableSlot *slot)
{
	const KannRowFilter *filter = argument;

	CHECK_FOR_INTERRUPTS();
	return filter->passes(filter->argument, slot, false);
}

/* Sets how many rows may fail the filter before a set of those that pass is the cheaper way. */
static void
set_failure_budget(KannCursor *cursor)
{
	KannSearch *search = &cursor->search;
	Relation heap = cursor->index.heap;
	const double rows = (double) cursor->index.store.meta.cells[0] * cursor->index.desc->cell_rows;

	search->failures_allowed = INFINITY;
	search->failures_per_row = 0;
	if (!search->filter.any || !kann_is_heap(heap))
		return;
	if (cursor->request.bitmap != NULL)
	{
		search->failures_allowed = BITMAP_FAILURES;
		search->failures_per_row = BITMAP_FAILURES_PER_ROW;
	}
	else
		/* About a third of the cost of a table scan. */
		search->failures_allowed = 1024 + heap->rd_rel->relpages / 3.0 + rows / 32;
}

/* Takes the rows that may pass from other indexes, or else from a table scan, and goes on with
 * them. */
static void
prefilter(KannCursor *cursor)
{
	KannSearch *search = &cursor->search;
	KannRequest *request = &cursor->request;
	KannTidSet *set;

	if (request->bitmap != NULL)
	{
		TIDBitmap *bitmap = request->bitmap(request->argument);

		set = kann_tid_set_of_bitmap(bitmap);
		tbm_free(bitmap);
		cursor->stats.prefilters |= KANN_BY_BITMAP;
		request->bitmap = NULL;
		set_failure_budget(cursor);
	}
	else
	{
		set = kann_tid_set_of_table(search->heap, passes_filter, &search->filter);
		cursor->stats.prefilters |= KANN_BY_TABLE_SCAN;
		search->failures_allowed = INFINITY;
	}
	if (set == NULL)
		return;
	if (set->rows <= FEW_ROWS + FEW_ROWS_PER_CELL * cursor->index.store.meta.cells[0])
		sort_set(cursor, set);
	else
		search->probe.allowed = set;
}

/* Runs the next search, or else begins the last phase. */
static void
next_search(KannCursor *cursor)
{
	const KannRequest *request = &cursor->request;
	const double returned = cursor->returned->members;
	double k = Max(request->expected_rows > 0 ? request->expected_rows : FIRST_ROUND, returned + 1);
	MemoryContext caller;

	if (cursor->result.outcome == KANN_EXHAUSTED)
	{
		sort_rest(cursor, false);
		return;
	}
	if (cursor->result.outcome == KANN_INCOMPLETE)
		cursor->request.effort.recall = 1;
	if (cursor->result.outcome == KANN_GAVE_UP)
		prefilter(cursor);
	if (cursor->phase != SEARCHING)
		return;
	if (cursor->result.outcome == KANN_FULL)
		k = Max(k, (request->effort.recall == 1 ? 16.0 : 4.0) * cursor->k);
	if (k > kann_search_capacity() &&
		(request->effort.recall == 1 || cursor->k == kann_search_capacity()))
	{
		sort_rest(cursor, true);
		return;
	}
	cursor->k = (int) Min(k, kann_search_capacity());
	cursor->position = 0;
	cursor->stats.searches++;
	MemoryContextReset(cursor->per_search);
	caller = MemoryContextSwitchTo(cursor->per_search);
	cursor->result = kann_search(&cursor->search, cursor->k, request->effort);
	cursor->stats.approximate |= request->effort.recall < 1 && cursor->result.count > 0;
	MemoryContextSwitchTo(caller);
}

/* The next row of the present phase, if it has one. */
static bool
next_in_phase(KannCursor *cursor, KannRow *row)
{
	KannSearch *search = &cursor->search;

	while (cursor->phase == SEARCHING && cursor->position < cursor->result.count)
	{
		const KannCandidate *candidate = &cursor->result.rows[cursor->position++];

		*row = (KannRow){candidate->ref, candidate->bounds};
		if (kann_set_add(cursor->returned, kann_row_key(row->ref)))
			return true;
	}
	for (KannCandidate found;
		 cursor->tables != NULL && kann_substring_next(cursor->tables, &found);)
	{
		*row = (KannRow){found.ref, found.bounds};
		if (qualify(search, row))
			return true;
	}
	while (cursor->spill != NULL && kann_spill_next(cursor->spill, row))
		if (qualify(search, row) &&
			kann_set_lookup(cursor->returned, kann_row_key(row->ref)) == NULL &&
			!(cursor->led && cursor->phase == TRAILING && row->group < 0))
			return true;
	return false;
}

static bool
next_row(KannCursor *cursor, KannRow *row)
{
	while (cursor->phase != FINISHED && !next_in_phase(cursor, row))
	{
		end_spill(cursor);
		if (cursor->phase == SEARCHING)
			next_search(cursor);
		else
			cursor->phase++;
	}
	return cursor->phase != FINISHED;
}

/* Sets the search's query. Returns false if no row can qualify. */
static bool
set_query(KannCursor *cursor)
{
	const KannRequest *request = &cursor->request;
	const KannDescriptor *desc = cursor->index.desc;
	KannSearch *search = &cursor->search;
	KannValue *query = &cursor->query;

	search->query = NULL;
	search->query_length = desc->params.length;
	if (request->query_is_null)
		return request->null_rows || !request->filter.bounded;
	search->query_datum = PointerGetDatum(PG_DETOAST_DATUM(request->query));
	search->query_data = request->function->type->view(search->query_datum, &search->query_length);
	*query = (KannValue){.data = search->query_data};
	if (search->query_length == desc->params.length)
		*query = kann_value(desc, search->query_data, cursor->point);
	/* No bound holds for these. pgvector puts two all-zero codes at distance 1, not 0. */
	if (isinf(query->recon_error) ||
		(query->point && desc->function->external && desc->metric == KB_JACCARD &&
		 kb_kernels->ones(query->data, desc->code_bytes) == 0))
		query->point = NULL;
	if (query->list == KANN_NULL_LIST)
	{
		/* By cosine, a zero vector is at NaN from all others. */
		search->filter.inner_radius = -INFINITY;
		search->radius = INFINITY;
		return request->nan_rows;
	}
	search->query = query;
	return true;
}

void
kann_cursor_start(KannCursor *cursor, const KannRequest *given)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->per_scan);
	KannRequest *request = &cursor->request;
	KannSearch *search = &cursor->search;

	Assert(cursor->phase == FINISHED);
	pgstat_count_index_scan(cursor->index.store.index);
	*request = *given;
	search->function = request->function;
	search->radius = request->radius;
	search->filter = request->filter;
	search->probe.columns = request->columns;
	search->probe.allowed = NULL;
	search->probe.decode = request->wants_distance;
	cursor->result = (KannResult){0};
	cursor->k = cursor->position = 0;
	cursor->emitted = 0;
	cursor->returned =
		kann_set_create(cursor->per_scan, (uint32) Min(request->expected_rows + 4, 1024), NULL);
	cursor->page.pool = NULL;
	cursor->has_lookahead = cursor->led = false;
	cursor->phase = set_query(cursor) ? SEARCHING : FINISHED;
	cursor->tables = NULL;
	if (cursor->phase == SEARCHING && request->sort_key == NULL)
		cursor->tables = kann_substring_scan(&cursor->index, search->query, request->radius,
											 request->ordered, &search->probe.counts);
	if (cursor->tables != NULL)
		cursor->phase = TRAILING;
	cursor->sorts_all = !request->ordered || request->sort_key != NULL ||
						kann_substring_pages(&cursor->index, request->radius) > 0 ||
						cursor->index.store.meta.depth == 0 ||
						(search->query != NULL && search->query->point == NULL);

	/* A page that is too long to sort in memory is exact. */
	if (request->page_rows > kann_search_capacity() || cursor->sorts_all ||
		kann_search_is_exact(&cursor->index, request->effort))
		request->effort.recall = 1;
	if (request->effort.recall == 1)
		request->page_rows = 0;
	set_failure_budget(cursor);
	if (cursor->phase == SEARCHING && request->bitmap != NULL && request->bitmap_first)
		prefilter(cursor);
	if (cursor->phase == SEARCHING && cursor->sorts_all)
		sort_rest(cursor, true);
	else if (cursor->phase == SEARCHING && ((request->nan_first && request->nan_rows) ||
											(request->nulls_first && request->null_rows)))
	{
		cursor->phase = LEADING;
		cursor->led = true;
		spill_lists(cursor);
	}
	MemoryContextSwitchTo(caller);
}

static double
resolve(void *argument, KannHeapTid ref)
{
	KannSearch *search = argument;
	double distance = 0;

	if (kann_heap_fetch(search->heap, ref))
		kann_fetched_distance(search, &distance);
	return distance;
}

/* The page's next row. Those whose distances are numbers are all read, and taken in true order. */
static bool
next_in_page(KannCursor *cursor, KannRow *row)
{
	const int64 left = cursor->request.page_rows - (cursor->emitted - cursor->request.page_offset);
	KannCandidate candidate;

	if (left <= 0)
		return false;
	if (cursor->page.pool == NULL)
	{
		if (!next_row(cursor, row))
			return false;
		if (row->group != 0)
			return true;
		cursor->page = kann_queue((int) left, resolve, &cursor->search);
		for (bool more = true; more; more = cursor->page.count < left && next_row(cursor, row))
		{
			if (row->group != 0)
			{
				cursor->has_lookahead = true;
				cursor->lookahead = *row;
				break;
			}
			candidate = kann_candidate(row->ref, row->bounds);
			kann_queue_add(&cursor->page, &candidate, INFINITY);
		}
	}
	if (kann_queue_pop(&cursor->page, &candidate))
		*row = (KannRow){candidate.ref, candidate.bounds};
	else if (cursor->has_lookahead)
	{
		*row = cursor->lookahead;
		cursor->has_lookahead = false;
	}
	else
		return next_row(cursor, row);
	return true;
}

TupleTableSlot *
kann_cursor_next(KannCursor *cursor)
{
	const KannRequest *request = &cursor->request;
	KannHeap *heap = cursor->search.heap;
	MemoryContext caller = MemoryContextSwitchTo(cursor->per_scan);
	const bool found = request->page_rows > 0 && cursor->emitted >= request->page_offset
						   ? next_in_page(cursor, &cursor->row)
						   : next_row(cursor, &cursor->row);

	MemoryContextSwitchTo(caller);
	if (!found)
		return NULL;
	cursor->emitted++;
	pgstat_count_index_tuples(cursor->index.store.index, 1);
	pgstat_count_heap_fetch(cursor->index.store.index);
	if ((TTS_EMPTY(heap->slot) ||
		 kann_row_key(kann_heap_version(heap)) != kann_row_key(cursor->row.ref)) &&
		!kann_heap_fetch(heap, cursor->row.ref))
		elog(ERROR, "a row of \"%s\" that was visible no longer is",
			 RelationGetRelationName(cursor->index.heap));
	return heap->slot;
}

bool
kann_cursor_distance(KannCursor *cursor, double *distance)
{
	*distance = cursor->row.bounds.low;
	if (cursor->search.query == NULL || cursor->row.group != 0)
		return false;
	return (*distance == cursor->row.bounds.high ||
			kann_fetched_distance(&cursor->search, distance)) &&
		   isfinite(*distance);
}

KannCursorStats
kann_cursor_stats(const KannCursor *cursor)
{
	KannCursorStats stats = cursor->stats;

	stats.counts = cursor->search.probe.counts;
	return stats;
}
