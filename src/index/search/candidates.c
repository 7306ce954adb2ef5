/* Taking candidates in order: the optimal multi-step search of Seidl and Kriegel (SIGMOD 1998). */
#include "postgres.h"

#include "miscadmin.h"

#include "index/search/candidates.h"

static inline bool
is_resolved(const KannCandidate *candidate)
{
	return kann_key_low(candidate) == kann_key_high(candidate);
}

/* At equal lower bounds, a candidate that may yet prove equal comes first, to be resolved. */
static inline int
compare_candidates(const KannCandidate *a, const KannCandidate *b)
{
	if (kann_key_low(a) != kann_key_low(b))
		return kann_key_low(a) < kann_key_low(b) ? -1 : 1;
	if (is_resolved(a) != is_resolved(b))
		return is_resolved(a) ? 1 : -1;
	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return (kann_row_key(a->ref) > kann_row_key(b->ref)) -
		   (kann_row_key(a->ref) < kann_row_key(b->ref));
}

#define ST_SORT kann_sort_candidates
#define ST_ELEMENT_TYPE KannCandidate
#define ST_COMPARE(a, b) compare_candidates(a, b)
#define ST_SCOPE
#define ST_DEFINE
#include "lib/sort_template.h"

static int
least_first(Datum a, Datum b, void *unused)
{
	return compare_candidates((KannCandidate *) DatumGetPointer(b),
							  (KannCandidate *) DatumGetPointer(a));
}

static inline KannCandidate *
node(const KannQueue *queue, int at)
{
	return (KannCandidate *) DatumGetPointer(queue->heap->bh_nodes[at]);
}

KannQueue
kann_queue(int k, KannResolver resolve, void *argument)
{
	const int capacity = 3 * k + 64;

	return (KannQueue){k,
					   resolve,
					   argument,
					   palloc(sizeof(KannCandidate) * capacity),
					   0,
					   capacity,
					   binaryheap_allocate(capacity, least_first, NULL)};
}

static void
push(KannQueue *queue, const KannCandidate *candidate)
{
	queue->pool[queue->count] = *candidate;
	binaryheap_add(queue->heap, PointerGetDatum(&queue->pool[queue->count++]));
}

/* Drops the candidates above the limit or, if too many overlap it, all but the k least. */
static void
compact(KannQueue *queue, double limit)
{
	KannCandidate *kept = palloc(sizeof(KannCandidate) * queue->capacity);
	int count = 0;

	for (int at = 0; at < queue->heap->bh_size; at++)
		if (kann_key_low(node(queue, at)) <= limit)
			kept[count++] = *node(queue, at);
	if (count > queue->capacity * 2 / 3)
		for (count = 0; count < queue->k; count++)
			kann_queue_pop(queue, &kept[count]);
	binaryheap_reset(queue->heap);
	queue->count = 0;
	for (int i = 0; i < count; i++)
		push(queue, &kept[i]);
	pfree(kept);
}

void
kann_queue_add(KannQueue *queue, const KannCandidate *candidate, double limit)
{
	if (queue->count == queue->capacity)
		compact(queue, limit);
	push(queue, candidate);
}

/* Might the least candidate's key be as great as that of one of its children in the heap? */
static bool
overlaps_next(const KannQueue *queue)
{
	for (int child = 1; child < Min(3, queue->heap->bh_size); child++)
		if (kann_key_low(node(queue, child)) <= kann_key_high(node(queue, 0)))
			return true;
	return false;
}

bool
kann_queue_pop(KannQueue *queue, KannCandidate *candidate)
{
	if (binaryheap_empty(queue->heap))
		return false;
	while (!is_resolved(node(queue, 0)) && overlaps_next(queue))
	{
		KannCandidate *least = node(queue, 0);

		CHECK_FOR_INTERRUPTS();
		least->bounds.low = least->bounds.high = queue->resolve(queue->argument, least->ref);
		binaryheap_replace_first(queue->heap, PointerGetDatum(least));
	}
	*candidate = *(KannCandidate *) DatumGetPointer(binaryheap_remove_first(queue->heap));
	return true;
}
