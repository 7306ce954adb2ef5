#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"

#include "index/search/candidates.h"

/* At equal bounds a row that may still prove nearer comes first. */
static inline int
compare_matches(const KannCandidate *a, const KannCandidate *b)
{
	if (a->bounds.near != b->bounds.near)
		return a->bounds.near < b->bounds.near ? -1 : 1;
	if (kann_is_exact(a) != kann_is_exact(b))
		return kann_is_exact(a) ? 1 : -1;
	return (kann_row_key(a->ref) > kann_row_key(b->ref)) -
		   (kann_row_key(a->ref) < kann_row_key(b->ref));
}

#define ST_SORT kann_sort_matches
#define ST_ELEMENT_TYPE KannCandidate
#define ST_COMPARE(a, b) compare_matches(a, b)
#define ST_SCOPE
#define ST_DEFINE
#include "lib/sort_template.h"

KannQueue
kann_shortlist(int k, double limit, bool ties, KannResolver resolve, void *argument)
{
	int capacity = 3 * k + 64;

	return (KannQueue){k,
					   ties,
					   limit,
					   palloc(sizeof(KannCandidate) * capacity),
					   0,
					   capacity,
					   palloc(sizeof(double) * k),
					   0,
					   resolve,
					   argument};
}

void
kann_shortlist_free(KannQueue *list)
{
	pfree(list->match);
	pfree(list->fars);
}

static void
note_far(KannQueue *list, double far)
{
	double *heap = list->fars;
	int at = 0;

	if (list->held < list->k)
		for (at = list->held++; at > 0 && heap[(at - 1) / 2] < far; at = (at - 1) / 2)
			heap[at] = heap[(at - 1) / 2];
	else if (far >= heap[0])
		return;
	else
		for (int child = 1; child < list->k; at = child, child = 2 * at + 1)
		{
			child += child + 1 < list->k && heap[child + 1] > heap[child];
			if (heap[child] <= far)
				break;
			heap[at] = heap[child];
		}
	heap[at] = far;
	if (list->held == list->k)
	{
		double limit = list->ties || isinf(heap[0]) ? heap[0] : nextafter(heap[0], -INFINITY);

		list->limit = Min(list->limit, limit);
	}
}

static void
drop_beaten(KannQueue *list)
{
	int kept = 0;

	if (!kann_shortlist_full(list))
		return;
	for (int i = 0; i < list->count; i++)
	{
		list->match[kept] = list->match[i];
		kept += list->match[i].bounds.near <= list->fars[0];
	}
	list->count = kept;
}

static int
nearer_first(Datum a, Datum b, void *unused)
{
	return compare_matches((KannCandidate *) DatumGetPointer(b),
						   (KannCandidate *) DatumGetPointer(a));
}

/* Near-copies of a row have its code, so if its estimate was too far then so are theirs. */
static bool
resolve_lookalikes(KannQueue *list, KannCandidate *row, KbBounds guess)
{
	const double reach = guess.near + (guess.far - guess.near) / 64;
	KannCandidate *next = row + 1;

	for (; next < list->match + list->count && next->bounds.near <= reach; next++)
		if (!kann_is_exact(next))
			next->bounds = kann_exactly(list->resolve(list->argument, next->ref));
	return next > row + 1;
}

/* Keeps the first k by `near` and `far`, in order, resolving a row only if it meets the next. */
static void
untangle(KannQueue *list)
{
	KannCandidate *match = list->match, *ordered;
	binaryheap *queue;
	int done = 0, wanted = Min(list->k, list->count);

	kann_sort_matches(match, list->count);
	while (done < wanted && (kann_is_exact(&match[done]) || done + 1 == list->count ||
							 match[done].bounds.far < match[done + 1].bounds.near))
		done++;
	if (done < wanted)
	{
		ordered = palloc(sizeof(KannCandidate) * (wanted - done));
		queue = binaryheap_allocate(list->count - done, nearer_first, NULL);
		for (int i = done; i < list->count; i++)
			binaryheap_add(queue, PointerGetDatum(&match[i]));
		for (int out = 0; out < wanted - done;)
		{
			KannCandidate *top = (KannCandidate *) DatumGetPointer(binaryheap_remove_first(queue));

			CHECK_FOR_INTERRUPTS();
			if (kann_is_exact(top) || binaryheap_empty(queue) ||
				top->bounds.far <
					((KannCandidate *) DatumGetPointer(binaryheap_first(queue)))->bounds.near)
				ordered[out++] = *top;
			else
			{
				const KbBounds guess = top->bounds;

				top->bounds = kann_exactly(list->resolve(list->argument, top->ref));
				binaryheap_add(queue, PointerGetDatum(top));
				if (top->bounds.near < guess.near && resolve_lookalikes(list, top, guess))
					binaryheap_build(queue);
			}
		}
		memcpy(match + done, ordered, sizeof(KannCandidate) * (wanted - done));
		binaryheap_free(queue);
		pfree(ordered);
	}
	list->count = wanted;
}

void
kann_shortlist_add(KannQueue *list, const KannCandidate *match)
{
	if (list->count == list->capacity)
	{
		drop_beaten(list);
		if (list->count > list->capacity * 2 / 3)
		{
			untangle(list);
			list->held = 0;
			for (int i = 0; i < list->count; i++)
				note_far(list, list->match[i].bounds.far);
		}
	}
	list->match[list->count++] = *match;
	note_far(list, match->bounds.far);
}

void
kann_shortlist_guess(KannQueue *list, const KannCandidate *matches, int count)
{
	for (int i = 0; i < count; i++)
	{
		KannCandidate guess = matches[i];
		double middle = guess.bounds.near / 2 + guess.bounds.far / 2;

		guess.bounds = kann_exactly(isnan(middle) ? INFINITY : middle);
		if (guess.bounds.near <= list->limit)
			kann_shortlist_add(list, &guess);
	}
}

void
kann_shortlist_finish(KannQueue *list)
{
	bool sure = true;

	drop_beaten(list);
	/* Ask before resolving any row, since one may then prove nearer than those placed. */
	for (int i = 0; i < list->count; i++)
	{
		const KbBounds *bounds = &list->match[i].bounds;

		sure &= bounds->near == bounds->low && bounds->far == bounds->high;
	}
	untangle(list);
	for (int i = 0; i < list->count; i++)
	{
		KbBounds *bounds = &list->match[i].bounds;

		bounds->near = bounds->low;
		bounds->far = bounds->high;
	}
	if (!sure)
		untangle(list);
}
