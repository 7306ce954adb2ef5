/* The k-NN vote: weights, ties, the tally by class and the weighted mean. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/learn/vote.h"

/* Three thirds of a place must tie with a whole one, however they round. */
#define TIE_TOLERANCE 1e-13

static inline int
by_class(const void *left, const void *right)
{
	const KbNeighbor *a = left, *b = right;

	return a->value != b->value ? kb_compare(a->value, b->value) : kb_nearest_first(a, b);
}

static inline int
heaviest_first(const void *left, const void *right)
{
	return kb_compare(((const KbNeighbor *) right)->weight, ((const KbNeighbor *) left)->weight);
}

static int
join_runs(KbNeighbor *voters, int count, bool across_distances)
{
	int kept = 0;

	for (int i = 0; i < count; i++)
		if (kept > 0 && voters[kept - 1].value == voters[i].value &&
			(across_distances || voters[kept - 1].distance == voters[i].distance))
			voters[kept - 1].weight += voters[i].weight;
		else
			voters[kept++] = voters[i];
	return kept;
}

int
kb_vote_merge(KbNeighbor *voters, int count)
{
	kb_neighbors_sort(voters, count);
	return join_runs(voters, count, false);
}

/* Several points can lie at 0, as parallel vectors do by cosine, and any may be the row's own. */
static int
pool_zeros(KbNeighbor *voters, int count)
{
	int zeros = 1;

	if (count == 0)
		return 0;
	for (; zeros < count && voters[zeros].distance == 0; zeros++)
	{
		voters[0].weight += voters[zeros].weight;
		voters[0].value +=
			(voters[zeros].value - voters[0].value) * (voters[zeros].weight / voters[0].weight);
	}
	memmove(voters + 1, voters + zeros, (count - zeros) * sizeof *voters);
	return count - zeros + 1;
}

int
kb_vote_leave_out(KbNeighbor *voters, int count, double value, double rows, bool pooled)
{
	if (pooled)
		count = pool_zeros(voters, count);
	for (int i = 0; i < count && voters[i].distance == 0; i++)
		if (pooled || voters[i].value == value)
		{
			if ((voters[i].weight -= rows) <= 0)
				memmove(voters + i, voters + i + 1, (--count - i) * sizeof *voters);
			else
				voters[i].value += (voters[i].value - value) * rows / voters[i].weight;
			break;
		}
	return count;
}

int
kb_vote_weigh(KbNeighbor *voters, int count, int k, bool by_distance)
{
	double places = k;
	int weighted = 0;

	assert(k >= 1);
	while (weighted < count && places > 0)
	{
		double distance = voters[weighted].distance, rows = 0, share;
		int end = weighted;

		for (; end < count && voters[end].distance == distance; end++)
			rows += voters[end].weight;
		assert(end == count || voters[end].distance > distance);
		share = rows > places ? places / rows : 1;
		/* Relative to the nearest, since 1 / distance can overflow. */
		if (by_distance && weighted > 0)
			share *= voters[0].distance / distance;
		if (share == 0)
			break;
		for (; weighted < end; weighted++)
			voters[weighted].weight *= share;
		places -= rows;
	}
	return weighted;
}

/* Orders classes whose votes are equal. */
static void
break_tie(KbNeighbor *classes, int count, const KbClassOrder *order)
{
	kb_neighbors_sort(classes, count);

	/* A Shell sort by label within each distance, since qsort takes no state. */
	for (int gap = count / 2; gap > 0; gap = gap > 1 && gap < 9 ? 1 : gap / 3)
		for (int i = gap; i < count; i++)
		{
			KbNeighbor moved = classes[i];
			int j = i;

			for (; j >= gap && classes[j - gap].distance == moved.distance &&
				   order->precedes(order->state, (int) moved.value, (int) classes[j - gap].value);
				 j -= gap)
				classes[j] = classes[j - gap];
			classes[j] = moved;
		}
}

/* Either way, each class's weights are added nearest first. */
static int
join_classes(KbNeighbor *voters, int count)
{
	int classes = 0;

	if (count > KB_SHORT_LIST)
	{
		qsort(voters, count, sizeof *voters, by_class);
		return join_runs(voters, count, true);
	}
	for (int i = 0; i < count; i++)
	{
		int c = 0;

		while (c < classes && voters[c].value != voters[i].value)
			c++;
		if (c == classes)
			voters[classes++] = voters[i];
		else
			voters[c].weight += voters[i].weight;
	}
	return classes;
}

int
kb_vote_tally(KbNeighbor *voters, int count, const KbClassOrder *order)
{
	double total = 0;

	count = join_classes(voters, count);
	kb_neighbors_sort_by(voters, count, heaviest_first);
	for (int i = 0; i < count; i++)
		total += voters[i].weight;

	for (int first = 0, end; first < count; first = end)
	{
		double weight = voters[first].weight;

		for (end = first; end < count && voters[end].weight >= weight * (1 - TIE_TOLERANCE); end++)
			voters[end].weight = weight / total;
		if (end - first > 1)
			break_tie(voters + first, end - first, order);
	}
	return count;
}

double
kb_vote_mean(const KbNeighbor *voters, int count)
{
	double total = 0, sum = 0, least = INFINITY, greatest = -INFINITY, mean;

	assert(count > 0);
	for (int i = 0; i < count; i++)
	{
		total += voters[i].weight;
		sum += voters[i].weight * voters[i].value;
		least = voters[i].value < least ? voters[i].value : least;
		greatest = voters[i].value > greatest ? voters[i].value : greatest;
	}
	mean = sum / total;
	if (!isfinite(mean))
	{
		/* The sum may overflow where the mean does not. */
		mean = 0;
		for (int i = 0; i < count; i++)
			mean += voters[i].weight / total * voters[i].value;
	}
	return mean < least ? least : mean > greatest ? greatest : mean;
}
