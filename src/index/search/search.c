/*
 * The k-NN search. Cells are probed nearest first, and rows are fixed in the result as soon as a
 * search for that many would stop, at the checkpoints m = 1, 2, 3, ... 8, 10, 12, 15, 20, 25 and so
 * on. The result for k is therefore a prefix of that for any greater k, so pages fit together. For
 * this to hold, no decision here may depend on k; k only sets the limit that prunes rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "index/search/read_ahead.h"
#include "index/search/search.h"
#include "index/search/substring_scan.h"
#include "storage/lookup.h"
#include "types/vector.h"

/* Of the rows that kann.recall lets a search miss, the share left in cells that are not read. */
#define CELL_SHARE 0.75

/* A few cells cost little beside the rest of a query, so a high recall reads them in any case. */
#define CHEAP_CELLS 16
#define CHEAP_MISSES 0.2

/* The first cells are routed as for this k, whatever k is. */
#define USUAL_K 10

/* The union bound of kann.slack is over at least this many rows, so that pages share its z. */
#define SLACK_ROWS 1000

/* So many live rows, and no dead one, show that dead rows are rare. */
#define PROOF_ROWS 8

typedef struct Round
{
	KannSearch *search;
	int k;
	KannResult result;
	bool by_source; /* are ties broken by cell before row? Then later cells lose them. */
	bool careful;   /* is every row fetched before it is believed to be visible? */
	bool spoiled;   /* has a row that was believed to be visible proved not to be? */

	KannQueue queue; /* qualifying rows that are not yet in the result */
	KbTopK best;     /* the least upper bounds on their keys, and the result's: for k, */
	KbTopK due;      /* and for the next checkpoint */
	double earlier;  /* the limit that rows from earlier cells set */

	KannCandidate *pending; /* not yet put to the snapshot and the filter */
	int pending_count, pending_capacity;
	int64 passed, failed;
	int64 alive;      /* rows that were fetched, and visible */
	float *failed_at; /* the keys of those that failed, up to a bound on memory */
	int failed_count, failed_capacity;

	KbCurveQuery query;
	double missed;    /* the share of the nearest that may lie in cells not read; 0 to read all */
	double max_score; /* the termination score that the checkpoint last called for */
} Round;

int
kann_search_capacity(void)
{
	return Min(Max(work_mem * 2, 1024), 1 << 20);
}

static double
external_distance(KannSearch *search, Datum vector)
{
	return DatumGetFloat8(
		FunctionCall2(index_getprocinfo(search->index->store.index, 1, KANN_DISTANCE_PROC), vector,
					  search->query_datum));
}

/* The operator's distance to a vector that was decoded without loss. */
static double
measure_decoded(KannProbe *probe, const double *x)
{
	KannSearch *search = (KannSearch *) ((char *) probe - offsetof(KannSearch, probe));
	const KbDistanceFunction *function = search->function;
	Datum vector;
	double distance;

	if (!function->external)
		return kb_float_distance(function->metric, x, search->query_data, search->query_length);
	vector = function->type->make(x, search->query_length);
	distance = external_distance(search, vector);
	pfree(DatumGetPointer(vector));
	return distance;
}

void
kann_search_init(KannSearch *search, KannIndex *index, Snapshot snapshot)
{
	index->store.snapshot = snapshot;
	search->index = index;
	search->heap = index->heap ? kann_heap_open(index, snapshot) : NULL;
	if (index->store.meta.depth == 0)
		return;
	kann_probe_init(&search->probe, index, true);
	search->probe.measure = measure_decoded;
	kann_quantizer_init(&search->quantizer, index);
}

bool
kann_fetched_distance(KannSearch *search, double *distance)
{
	const KbDistanceFunction *function = search->function;
	bool null;
	const Datum datum = kann_heap_datum(search->heap, &null);
	MemoryContext caller;

	if (null)
		return false;
	search->probe.counts.fetched++;
	caller = MemoryContextSwitchTo(search->heap->context->ecxt_per_tuple_memory);
	if (function->external)
		*distance = external_distance(search, datum);
	else
	{
		int length;
		const void *data = search->index->desc->function->type->view(datum, &length);

		kb_check_same_length(length, search->query_length);
		*distance = kb_distance(function->metric, data, search->query_data, length);
	}
	MemoryContextSwitchTo(caller);
	return true;
}

static inline bool
must_test_distance(const KannSearch *search, KbBounds bounds)
{
	return search->filter.bounded && !(bounds.high <= search->filter.inner_radius);
}

bool
kann_fetch_qualified(KannSearch *search, KannHeapTid ref, KbBounds bounds)
{
	const bool test_distance = must_test_distance(search, bounds);

	CHECK_FOR_INTERRUPTS();
	return kann_heap_fetch(search->heap, ref) &&
		   (!(search->filter.any || test_distance) ||
			search->filter.passes(search->filter.argument, search->heap->slot, test_distance));
}

static double
resolve(void *argument, KannHeapTid ref)
{
	Round *round = argument;
	double distance = 0;

	round->spoiled |= !kann_heap_fetch(round->search->heap, ref) ||
					  !kann_fetched_distance(round->search, &distance);
	return distance;
}

/* The least checkpoint that is at least k. */
static int
checkpoint(int k)
{
	static const int steps[] = {10, 12, 15, 20, 25, 30, 40, 50, 60, 80};

	for (int scale = 1; k > 6; scale *= 10)
		for (size_t i = 0; i < lengthof(steps); i++)
			if (steps[i] * scale >= 10 * k)
				return steps[i] * scale / 10;
	return k;
}

/* Where dead rows prove rare, an approximate search checks only its result, and may start again. */
static bool
is_presumed_visible(Round *round, KannHeapTid ref)
{
	return !round->careful && ((round->missed > 0 && round->failed == 0 &&
								round->alive >= Max(round->k, PROOF_ROWS)) ||
							   kann_heap_all_visible(round->search->heap, ref));
}

static void
admit(Round *round, const KannCandidate *candidate)
{
	round->passed++;
	kb_topk_push(&round->best, kann_key_high(candidate), 0);
	kb_topk_push(&round->due, kann_key_high(candidate), 0);
	kann_queue_add(&round->queue, candidate, kb_topk_threshold(&round->best));
	round->search->probe.limit = Min(round->earlier, kb_topk_threshold(&round->best));
}

static void
note_failure(Round *round, double key)
{
	round->failed++;
	if (round->failed_count == round->failed_capacity)
	{
		if (round->failed_capacity >= 16 * kann_search_capacity())
			return;
		round->failed_capacity *= 4;
		round->failed_at = repalloc(round->failed_at, sizeof(float) * round->failed_capacity);
	}
	round->failed_at[round->failed_count++] = (float) key;
}

/*
 * Puts candidates to the snapshot and the filter, nearest first, while they may be among the rows
 * that `bound` keeps. Moves the others that are within the limit to the front, and counts them.
 */
static int
test_candidates(Round *round, KannCandidate *candidates, int count, const KbTopK *bound)
{
	KannSearch *search = round->search;
	int left = 0;

	if (round->failed > 0 || search->filter.any)
		kann_sort_candidates(candidates, count);
	for (int i = 0; i < count; i++)
	{
		const KannCandidate *candidate = &candidates[i];

		if (kann_key_low(candidate) > kb_topk_threshold(bound))
		{
			if (kann_key_low(candidate) <= kb_topk_threshold(&round->best))
				candidates[left++] = *candidate;
			continue;
		}
		if (search->filter.any)
			kann_heap_prefetch(search->heap, &candidates->ref, sizeof *candidates, i, count, false);
		if (!search->filter.any && !must_test_distance(search, candidate->bounds) &&
			is_presumed_visible(round, candidate->ref))
			admit(round, candidate);
		else if (kann_fetch_qualified(search, candidate->ref, candidate->bounds))
		{
			round->alive++;
			admit(round, candidate);
		}
		else
			note_failure(round, kann_key_low(candidate));
	}
	search->probe.batch =
		(int) Min(round->k * (round->failed + round->passed + 1) / (round->passed + 1),
				  kann_search_capacity());
	return left;
}

/* Tests the pending candidates that may be among the rows that `bound` keeps. */
static void
test_pending(Round *round, const KbTopK *bound)
{
	KannCandidate *pending = round->pending;
	int later = 0;

	for (int i = 0; i < round->pending_count; i++)
		if (bound != &round->best && kann_key_low(&pending[i]) > kb_topk_threshold(bound))
		{
			const KannCandidate first = pending[later];

			pending[later++] = pending[i];
			pending[i] = first;
		}
	if (later < round->pending_count)
		round->pending_count =
			later + test_candidates(round, pending + later, round->pending_count - later, bound);
}

/* When many rows fail, candidates wait until there are enough to hold k that pass. */
static void
take_candidates(void *argument, KannCandidate *candidates, int count)
{
	Round *round = argument;
	const int enough = 2 * (round->search->probe.batch - round->k);

	for (int i = 0; i < count && !round->by_source; i++)
		candidates[i].source = 0;
	if (round->pending_count == 0 && count >= enough)
	{
		test_candidates(round, candidates, count, &round->best);
		return;
	}
	if (round->pending_count + count > round->pending_capacity)
	{
		round->pending_capacity = 2 * (round->pending_count + count);
		round->pending = repalloc(round->pending, sizeof(KannCandidate) * round->pending_capacity);
	}
	memcpy(round->pending + round->pending_count, candidates, sizeof(KannCandidate) * count);
	round->pending_count += count;
	if (round->pending_count >= enough)
		test_pending(round, &round->best);
}

/* Adds a row at its true distance. Returns whether it qualified. */
static bool
add_fetched(Round *round, KannHeapTid ref)
{
	double distance;
	KannCandidate candidate;

	if (!kann_fetch_qualified(round->search, ref, (KbBounds){NAN, NAN}) ||
		!kann_fetched_distance(round->search, &distance) || isnan(distance))
		return false;
	candidate = kann_candidate(ref, (KbBounds){distance, distance});
	admit(round, &candidate);
	return true;
}

static bool
add_irregular(void *round, KannHeapTid ref)
{
	add_fetched(round, ref);
	return true;
}

/* Makes sure that a row equal to the query is a candidate, wherever its cell is. */
static void
add_exact_match(Round *round)
{
	KannSearch *search = round->search;
	const KannQueue *queue = &round->queue;
	ItemPointerData tids[KANN_DUPLICATES];
	int count = kann_lookup_find(&search->index->store,
								 kann_hash(search->index->desc, search->query->data), tids);

	for (int t = count - 1; t >= 0; t--)
		for (int i = 0; i < queue->count; i++)
			if (kann_row_key(queue->pool[i].ref) == kann_row_key(kann_heap_ref(&tids[t])) &&
				kann_key_low(&queue->pool[i]) <= 0)
				return;
	while (count-- > 0)
		if (ItemPointerGetBlockNumberNoCheck(&tids[count]) != InvalidBlockNumber &&
			add_fetched(round, kann_heap_ref(&tids[count])))
			return;
}

/* Fills the result to this many rows, if there are as many. */
static void
fix_rows(Round *round, int count)
{
	KannResult *result = &round->result;

	if (result->count == 0 && round->missed > 0 && round->search->index->desc->metric != KB_INNER)
		add_exact_match(round);
	while (result->count < Min(count, round->k) &&
		   kann_queue_pop(&round->queue, &result->rows[result->count]))
		result->count++;
}

static double
failures_within(const Round *round, double radius)
{
	double failures = (double) (round->failed - round->failed_count);

	for (int i = 0; i < round->failed_count; i++)
		failures += round->failed_at[i] <= (float) radius;
	return failures;
}

/* The rank among all rows of the checkpoint's last row. Rows rejected unscored count pro rata. */
static double
rank_of_last(const Round *round, double radius)
{
	const KannProbe *probe = &round->search->probe;
	const KannMeta *meta = &round->search->index->store.meta;
	double factor = 1;

	if (probe->columns != NULL)
		factor = (double) (probe->columns->tested + 1) / (double) (probe->columns->passed + 1);
	if (probe->allowed != NULL)
		factor = Max(factor,
					 (double) meta->cells[0] * probe->desc->cell_rows / (probe->allowed->rows + 1));
	return (round->due.k + failures_within(round, radius)) * factor;
}

/* Would a search for the checkpoint's rows, the last within this radius, stop before the cell? */
static bool
terminates(Round *round, const KbCellVisit *visit, double radius)
{
	const KannDescriptor *desc = round->search->index->desc;
	const KannMeta *meta = &round->search->index->store.meta;
	double score, rank;

	if (round->by_source && round->due.count == round->due.k && radius <= 0 &&
		(desc->metric != KB_INNER || round->search->query == NULL))
		return true;
	if (visit == NULL || round->missed == 0 || isinf(radius) ||
		visit->rank <= Min(CHEAP_MISSES / round->missed, CHEAP_CELLS))
		return false;
	score = kb_termination_score(round->query, *visit, radius);
	if (score <= round->max_score)
		return false;
	rank = rank_of_last(round, radius);
	/* A filter may pass only the last of those rows, which are missed more than the average. */
	round->max_score =
		kb_curve_depth(&meta->curve, KB_TERMINATION_SCORE, rank,
					   round->missed * (0.5 + 0.5 * round->due.k / rank), meta->cells[0]) *
		kb_curve_radius_ratio(&meta->curve, round->query, rank, radius);
	return score > round->max_score &&
		   visit->rank > ceil(meta->cells[0] * kb_curve_ood_share(&meta->curve, round->query, rank,
																  radius, round->missed));
}

/* Fixes the rows of every checkpoint that is reached before a cell. Returns whether more are due.
 */
static bool
worth_probing(void *argument, const KbCellVisit *visit)
{
	Round *round = argument;
	KannSearch *search = round->search;

	for (;;)
	{
		const double allowed = search->failures_allowed + search->failures_per_row * round->due.k;
		double radius;

		test_pending(round, &round->due);
		radius = Min(kb_topk_threshold(&round->due), search->radius);
		if ((double) round->failed > allowed && failures_within(round, radius) > allowed)
			round->result.outcome = KANN_GAVE_UP;
		else if (!terminates(round, visit, radius))
			break;
		else if (round->due.count < round->due.k)
			round->result.outcome = KANN_INCOMPLETE;
		else
			fix_rows(round, round->due.k);
		if (round->result.outcome != KANN_FULL || round->result.count == round->k)
			return false;

		round->due = (KbTopK){round->due.entries, checkpoint(round->due.k + 1)};
		for (int i = 0; i < round->best.count; i++)
			kb_topk_push(&round->due, round->best.entries[i].key, 0);
		round->max_score = 0;
	}
	if (round->by_source && isfinite(kb_topk_threshold(&round->best)))
		search->probe.limit = round->earlier =
			Min(nextafter(kb_topk_threshold(&round->best), -INFINITY), search->radius);
	return true;
}

/* Probes the nearest cells, in growing stages, and then any others. False if the round ended. */
static bool
probe_cells(Round *round, bool routed)
{
	KannSearch *search = round->search;
	const KannMeta *meta = &search->index->store.meta;
	const double cells = meta->cells[0];
	double count = round->missed > 0 ? kb_curve_depth(&meta->curve, KB_RANK, USUAL_K, round->missed,
													  meta->cells[0])
									 : INFINITY;
	const bool endless = isinf(count);
	KannProbeSequence sequence = {.worth_probing = worth_probing, .argument = round};

	/* Even on the way to all cells, the nearest go first, to bring the limit down. */
	count = endless ? Min(ceil(cells / 16), 256) : Min(ceil(count) + 2, cells);
	sequence.seen = kann_set_create(CurrentMemoryContext, 2 * (uint32) Min(count, 512) + 8, NULL);
	if (routed)
		kann_quantizer_start(&search->quantizer, search->query, meta->params.metric == KB_INNER);
	while (routed && !search->quantizer.lost)
	{
		if (!kann_probe_nearest_cells(&search->quantizer, &search->probe, &sequence, (int) count))
			return false;
		if (endless || count >= Min(cells, kann_search_capacity()))
			break;
		count = Min(3 * count, cells);
	}
	/* Cells may have split since the metapage counted them, or have no downlink yet. */
	if (routed && !endless && !search->quantizer.lost && sequence.last.rank >= cells &&
		round->best.count == round->best.k)
		return true;
	return kann_probe_level(&search->probe, 0, &sequence);
}

/* The z that a normal variable exceeds with about this chance (Abramowitz and Stegun, 26.2.22). */
static double
normal_quantile(double chance)
{
	double t = sqrt(-2 * log(chance));

	return t - (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t);
}

bool
kann_search_is_exact(const KannIndex *index, KannEffort effort)
{
	const KannMeta *meta = &index->store.meta;

	return effort.recall == 1 || meta->depth <= 1 || meta->cells[0] <= KANN_FEW_CELLS ||
		   (effort.slack >= 0 && meta->params.metric == KB_INNER);
}

static void
start_probe(KannSearch *search, void (*take)(void *, KannCandidate *, int), void *argument,
			int batch)
{
	KannProbe *probe = &search->probe;

	kann_probe_start(probe, search->index->desc->metric, search->query);
	if (probe->columns != NULL)
		kann_column_filter_start(probe->columns);
	probe->z = KB_CERTAIN;
	probe->shrink = 1;
	probe->take = take;
	probe->argument = argument;
	probe->limit = search->radius;
	probe->batch = batch;
}

/* Replaces the result's TIDs with those of the visible versions. False if one has none. */
static bool
fetch_versions(Round *round)
{
	KannHeap *heap = round->search->heap;
	KannResult *result = &round->result;

	if (kann_is_cold(&round->search->probe))
		kann_heap_read_ahead(heap, result->rows, result->count);
	for (int i = 0; i < result->count; i++)
	{
		kann_heap_prefetch(heap, &result->rows->ref, sizeof *result->rows, i, result->count,
						   round->search->probe.decode);
		if (!kann_heap_fetch(heap, result->rows[i].ref))
			return false;
		result->rows[i].ref = kann_heap_version(heap);
	}
	return !round->spoiled;
}

static void
run_round(Round *round, KannEffort effort)
{
	KannSearch *search = round->search;
	KannProbe *probe = &search->probe;
	const KannMeta *meta = &search->index->store.meta;
	const bool exact = search->query == NULL || kann_search_is_exact(search->index, effort);
	const int k = exact ? round->k : checkpoint(round->k);

	start_probe(search, take_candidates, round, k);
	if (!exact && effort.slack < 0)
	{
		probe->z = Max(normal_quantile(1 - effort.recall), 1);
		round->missed = CELL_SHARE * (1 - effort.recall);
		round->query = kann_curve_query(search->index->desc, search->query);
	}
	else if (!exact)
	{
		/* The contract fails only if a sketch hides one of the k nearest: a union bound. */
		probe->z = sqrt(2 * log(Max(k, SLACK_ROWS) / (1 - effort.confidence)));
		probe->shrink = 1 / (1 + effort.slack + 1e-12);
	}
	round->by_source = round->missed > 0 || search->query == NULL;
	round->earlier = search->radius;
	round->queue = kann_queue(k, resolve, round);
	round->best = (KbTopK){palloc(sizeof(KbTopKEntry) * k), k};
	round->due = (KbTopK){palloc(sizeof(KbTopKEntry) * k), exact ? k : 1};
	round->result.rows = palloc(sizeof(KannCandidate) * k);
	round->pending = palloc(0);
	round->failed_capacity = 64;
	round->failed_at = palloc(sizeof(float) * round->failed_capacity);

	if (search->query != NULL)
		kann_visit_rows(&search->index->store, KANN_IRREGULAR_LIST, add_irregular, round);
	if (!probe_cells(round,
					 search->query != NULL && meta->depth > 1 && meta->cells[0] > KANN_FEW_CELLS))
		return;
	test_pending(round, &round->best);
	fix_rows(round, k);
	if (round->result.count < round->k)
		round->result.outcome = exact || isinf(search->radius) ? KANN_EXHAUSTED : KANN_INCOMPLETE;
}

KannResult
kann_search(KannSearch *search, int k, KannEffort effort)
{
	Assert(IsMVCCSnapshot(search->heap->snapshot));
	for (bool careful = false;; careful = true)
	{
		Round round = {search, k, .careful = careful};

		run_round(&round, effort);
		search->probe.argument = NULL;
		if (fetch_versions(&round) || careful)
			return round.result;
	}
}

void
kann_search_all(KannSearch *search, void (*take)(void *, KannCandidate *, int), void *argument)
{
	KannSubstringScan *tables = kann_substring_scan(search->index, search->query, search->radius,
													false, &search->probe.counts);

	for (KannCandidate row; tables != NULL && kann_substring_next(tables, &row);)
		take(argument, &row, 1);
	if (tables != NULL || search->index->store.meta.depth == 0)
		return;
	start_probe(search, take, argument, PG_UINT16_MAX);
	kann_probe_level(&search->probe, 0, NULL);
}
