#include "postgres.h"

#include "miscadmin.h"

#include "index/search/search.h"
#include "storage/lookup.h"

/* Of the rows that kann.recall lets a search miss, the share left in cells that are not read. */
#define CELL_SHARE 0.75

/* A few cells cost little beside the rest of a query, so a high recall reads them in any case. */
#define CHEAP_CELLS 16
#define CHEAP_MISSES 0.2

/* Rows are prefetched this far ahead of the filter. */
#define ROWS_AHEAD 4

/* So many live rows, and no dead one, show that dead rows are rare. */
#define PROOF_ROWS 8

typedef struct Round
{
	KannSearch *search;
	KannQueue list;
	kann_set_hash *admitted; /* in a careful round, which trusts neither the map nor the walk */
	bool spoiled;            /* a row on the list proved invisible */

	KannCandidate *pending; /* matches not yet put to the snapshot and the filter */
	int pending_count, pending_room;
	int64 passed, failed;
	int64 alive;      /* rows that the table has been asked about, and showed */
	float *failed_at; /* the distances of those that failed, as far as there is room */
	int failed_count, failed_room;

	double missed;     /* the share of the nearest that may lie in cells not read */
	double remoteness; /* of the last cell worth reading, as last worked out */
} Round;

int
kann_search_capacity(void)
{
	return Min(Max(work_mem * 2, 1024), 1 << 20);
}

void
kann_search_init(KannSearch *search, KannIndex *index, Snapshot snapshot)
{
	search->index = index;
	search->heap = index->heap ? kann_heap_open(index, snapshot) : NULL;
	kann_probe_init(&search->probe, index, true);
	kann_quantizer_init(&search->quantizer, index);
}

bool
kann_true_distance(KannSearch *search, KannRef ref, double *distance)
{
	const KannDescriptor *desc = search->index->desc;
	const void *data = kann_heap_fetch(search->heap, ref) ? kann_heap_data(search->heap) : NULL;

	search->probe.counts.fetched++;
	if (data != NULL)
		*distance = kann_distance(desc->metric, data, search->query->data, desc->params.length);
	return data != NULL;
}

static double
resolve(void *argument, KannRef ref)
{
	Round *round = argument;
	double distance = 0;

	round->spoiled |= !kann_true_distance(round->search, ref, &distance);
	return distance;
}

/* Where dead rows prove rare, a short search checks only its final list, and may start again. */
static bool
trusts_rows(const Round *round)
{
	return round->missed > 0 && round->failed == 0 &&
		   round->alive >= Max(round->list.k, PROOF_ROWS);
}

static bool
qualifies(Round *round, KannRef ref)
{
	KannSearch *search = round->search;
	ExprContext *context = search->filter_context;

	if (kann_is_excluded(search, ref))
		return false;
	if (search->filter == NULL && round->admitted == NULL &&
		(trusts_rows(round) || kann_heap_all_visible(search->heap, ref)))
		return true;
	CHECK_FOR_INTERRUPTS();
	if (!kann_heap_fetch(search->heap, ref))
		return false;
	round->alive++;
	if (search->filter != NULL)
	{
		context->ecxt_scantuple = search->heap->slot;
		if (!ExecQualAndReset(search->filter, context))
			return false;
	}
	return round->admitted == NULL || kann_set_add(round->admitted, kann_row_key(ref));
}

static void
note_failure(Round *round, double distance)
{
	round->failed++;
	if (round->failed_count == round->failed_room)
	{
		if (round->failed_room >= 16 * kann_search_capacity())
			return;
		round->failed_room *= 4;
		round->failed_at = repalloc(round->failed_at, sizeof(float) * round->failed_room);
	}
	round->failed_at[round->failed_count++] = (float) distance;
}

/* Checks matches nearest first, so that few are checked only to be displaced. */
static void
check_matches(Round *round, KannCandidate *matches, int count)
{
	KannProbe *probe = &round->search->probe;
	KannQueue *list = &round->list;

	if (round->failed > 0 || round->search->filter != NULL)
		kann_sort_matches(matches, count);
	for (int i = 0, expected = 1; i < count; i++)
	{
		if (matches[i].bounds.near > list->limit)
			continue;
		for (; round->search->filter != NULL && expected < Min(i + ROWS_AHEAD, count) &&
			   matches[expected].bounds.near <= list->limit;
			 expected++)
			kann_heap_prefetch(round->search->heap, matches[expected].ref);
		if (qualifies(round, matches[i].ref))
		{
			round->passed++;
			kann_shortlist_add(list, &matches[i]);
		}
		else
			note_failure(round, matches[i].bounds.near);
	}
	probe->limit = list->limit;
	probe->finished =
		kann_shortlist_full(list) &&
		(probe->query == NULL || (list->limit < 0 && probe->desc->metric != KB_INNER));
	probe->batch = (int) Min(list->k * (round->failed + round->passed + 1) / (round->passed + 1),
							 kann_search_capacity());
}

static void
check_pending(Round *round)
{
	check_matches(round, round->pending, round->pending_count);
	round->pending_count = 0;
}

/* When many rows fail, matches wait until there are enough to hold k that pass. */
static void
take_matches(void *argument, KannCandidate *matches, int count)
{
	Round *round = argument;
	int enough = 2 * (round->search->probe.batch - round->list.k);

	if (round->pending_count == 0 && count >= enough)
	{
		check_matches(round, matches, count);
		return;
	}
	if (round->pending_count + count > round->pending_room)
	{
		round->pending_room = 2 * (round->pending_count + count);
		round->pending = repalloc(round->pending, sizeof(KannCandidate) * round->pending_room);
	}
	memcpy(round->pending + round->pending_count, matches, sizeof(KannCandidate) * count);
	round->pending_count += count;
	if (round->pending_count >= enough)
		check_pending(round);
}

static void
probe_all(Round *round, kann_set_hash *seen)
{
	kann_probe_level(&round->search->probe, 0, seen);
	check_pending(round);
}

/* The rank of the k-th qualifying row among all rows. */
static double
last_rank(const Round *round)
{
	double rank = (double) round->list.k + (double) (round->failed - round->failed_count);

	for (int i = 0; i < round->failed_count; i++)
		rank += round->failed_at[i] <= (float) round->list.limit;
	return rank;
}

static double
depth_needed(const Round *round, KbDepth depth, double rank)
{
	const KannMeta *meta = &round->search->index->store.meta;

	/* A filter may pass only the last of those rows, which are missed more than the average. */
	return kb_curve_depth(&meta->curve, depth, rank,
						  round->missed * (0.5 + 0.5 * round->list.k / rank), meta->cells[0]);
}

static double
remoteness(const Round *round, KbCellVisit stop)
{
	const KannDescriptor *desc = round->search->index->desc;

	return kann_shortlist_full(&round->list)
			   ? kb_termination_score(desc->metric, desc->dims, stop, round->list.limit)
			   : 0;
}

static bool
worth_probing(void *argument, KbCellVisit stop)
{
	Round *round = argument;
	const KannMeta *meta = &round->search->index->store.meta;
	double rank;

	if (round->search->probe.finished)
		return false;
	if (remoteness(round, stop) <= round->remoteness ||
		stop.rank <= Min(CHEAP_MISSES / round->missed, CHEAP_CELLS))
		return true;
	check_pending(round);
	rank = last_rank(round);
	round->remoteness = depth_needed(round, KB_TERMINATION_SCORE, rank);
	return remoteness(round, stop) <= round->remoteness ||
		   (meta->params.metric != KB_INNER &&
			stop.rank <=
				ceil(meta->cells[0] *
					 kb_curve_ood_share(&meta->curve, rank, round->list.limit, round->missed)));
}

/* Reads the nearest cells until the next is too remote, or else goes on to all. */
static void
probe_nearest(Round *round)
{
	KannSearch *search = round->search;
	const double cells = search->index->store.meta.cells[0];
	double count = depth_needed(round, KB_RANK, last_rank(round));
	KannProbeSequence sequence = {.worth_probing = worth_probing, .argument = round};
	bool more, endless = isinf(count);

	/* Even on the way to all cells, the nearest go first, to bring the limit down. */
	count = endless ? Min(ceil(cells / 16), 256) : Min(ceil(count) + 2, cells);
	sequence.seen = kann_set_create(CurrentMemoryContext, 2 * (uint32) Min(count, 512) + 8, NULL);
	while ((more = kann_probe_nearest_cells(&search->quantizer, &search->probe, &sequence,
											(int) count)) &&
		   !endless && count < Min(cells, kann_search_capacity()))
	{
		check_pending(round);
		count = Min(Max(3 * count, depth_needed(round, KB_RANK, last_rank(round))), cells);
	}
	/* The cells that no pointer led to matter only if rows are lacking, or exactness is wanted. */
	check_pending(round);
	if (search->quantizer.lost ||
		(more && (endless || count < cells || !kann_shortlist_full(&round->list))))
		probe_all(round, sequence.seen);
	kann_set_destroy(sequence.seen);
}

/* Makes sure that a row equal to the query is on the list, wherever its cell is. */
static void
add_twin(Round *round)
{
	KannSearch *search = round->search;
	KannQueue *list = &round->list;
	ItemPointerData tids[KANN_DUPLICATES];
	int count = kann_lookup_find(&search->index->store,
								 kann_hash(search->index->desc, search->query->data), tids);

	for (int t = count - 1; t >= 0; t--)
		for (int i = 0; i < list->count; i++)
			if (kann_row_key(list->match[i].ref) == kann_row_key(kann_heap_ref(&tids[t])) &&
				list->match[i].bounds.low <= 0)
				return;
	while (count-- > 0)
	{
		KannCandidate twin = {.ref = kann_heap_ref(&tids[count])};
		double distance;

		if (twin.ref.block != InvalidBlockNumber && qualifies(round, twin.ref) &&
			kann_true_distance(search, twin.ref, &distance) && distance < 1e-12)
		{
			twin.bounds = kann_exactly(distance);
			kann_shortlist_add(list, &twin);
			return;
		}
	}
}

/* The z that a normal variable exceeds with about this chance. */
static double
normal_quantile(double chance)
{
	double t = sqrt(-2 * log(chance));

	return t - (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t);
}

static void
fill_list(Round *round, KannEffort effort)
{
	KannSearch *search = round->search;
	KannProbe *probe = &search->probe;
	const KannMeta *meta = &search->index->store.meta;
	const bool inner = meta->params.metric == KB_INNER;
	const bool routed = search->query != NULL && meta->depth > 1;

	probe->z = KB_CERTAIN;
	probe->shrink = 1;
	if (routed)
		kann_quantizer_start(&search->quantizer, search->query, inner);
	if (!routed || meta->cells[0] <= KANN_FEW_CELLS)
		probe_all(round, NULL);
	else if (effort.recall < 1 && effort.slack < 0)
	{
		probe->z = Max(normal_quantile(1 - effort.recall), 1);
		/* Trials by inner product are of two kinds, and either kind may have all the misses. */
		round->missed = (inner ? 0.5 : 1) * CELL_SHARE * (1 - effort.recall);
		probe_nearest(round);
		if (!inner && !probe->finished)
			add_twin(round);
	}
	else
	{
		/* The contract fails only if a sketch hides one of the k nearest: a union bound. */
		if (effort.recall < 1 && !inner)
		{
			probe->z = sqrt(2 * log(round->list.k / (1 - effort.confidence)));
			probe->shrink = 1 / (1 + effort.slack + 1e-12);
		}
		round->missed = -1;
		round->remoteness = INFINITY;
		probe_nearest(round);
	}
}

/* Are the list's rows distinct, and seen by the snapshot? */
static bool
is_sound(Round *round)
{
	const KannQueue *list = &round->list;

	for (int i = 0; i < list->count; i++)
	{
		/* Two copies of a row have one distance, so they are sorted side by side. */
		if (i > 0 && kann_row_key(list->match[i].ref) == kann_row_key(list->match[i - 1].ref))
			return false;
		if (round->search->filter == NULL &&
			!kann_heap_fetch(round->search->heap, list->match[i].ref))
			return false;
	}
	return !round->spoiled;
}

KannQueue
kann_search(KannSearch *search, int k, KannEffort effort)
{
	KannProbe *probe = &search->probe;
	bool careful = false;

	kann_probe_start(probe, search->index->desc->metric, search->query);
	for (;;)
	{
		Round round = {
			.search = search,
			/* An exact search breaks ties by row, so that its pages agree. */
			.list = kann_shortlist(k, search->radius, effort.recall == 1, resolve, &round),
			.admitted = careful ? kann_set_create(CurrentMemoryContext, k, NULL) : NULL,
			.pending = palloc(0),
			.failed_at = palloc(sizeof(float) * 64),
			.failed_room = 64,
		};

		probe->take = take_matches;
		probe->argument = &round;
		probe->limit = search->radius;
		probe->batch = k;
		probe->finished = false;
		fill_list(&round, effort);
		kann_shortlist_finish(&round.list);
		for (int i = 0; i < round.list.count && search->filter == NULL; i++)
			kann_heap_prefetch(search->heap, round.list.match[i].ref);
		probe->argument = round.list.argument = NULL;
		pfree(round.pending);
		pfree(round.failed_at);

		/* Sketches have pruned at the radius, and only a certain search can say there is no more.
		 */
		if (round.list.count < k && isfinite(search->radius) && probe->z != KB_CERTAIN)
			effort.recall = 1;
		else if (careful || is_sound(&round))
			return round.list;
		else
			careful = true;
		kann_shortlist_free(&round.list);
	}
}

void
kann_search_all(KannSearch *search, void (*take)(void *, KannCandidate *, int), void *argument)
{
	KannProbe *probe = &search->probe;

	kann_probe_start(probe, search->index->desc->metric, search->query);
	probe->z = KB_CERTAIN;
	probe->shrink = 1;
	probe->take = take;
	probe->argument = argument;
	probe->limit = search->radius;
	probe->batch = PG_UINT16_MAX;
	probe->finished = false;
	kann_probe_level(probe, 0, NULL);
}

void
kann_visit_list(KannIndex *index, void (*take)(void *, KannRef), void *argument)
{
	KannRef *refs = palloc(sizeof(KannRef) * index->desc->layout[KANN_NULL_LIST].capacity);
	KannCell cell = kann_cell_cursor(&index->store);

	for (KannWalk walk = kann_walk(&index->store, KANN_NULL_LIST); kann_walk_next(&walk, &cell);)
	{
		if (!kann_cell_refs(&cell, refs))
			kann_walk_again(&walk);
		else
			for (int row = 0; row < cell.head->count; row++)
				if (refs[row].tag != 0)
					take(argument, refs[row]);
	}
	pfree(refs);
}
