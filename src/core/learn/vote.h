/*
 * The vote among neighbours. Neither the order of the voters nor the numbering of the classes
 * changes a bit of any result.
 */
#ifndef KB_CORE_LEARN_VOTE_H
#define KB_CORE_LEARN_VOTE_H

#include <stdbool.h>

#include "core/search/neighbor.h"

/* Is the label of class a smaller than that of class b? */
typedef struct KbClassOrder
{
	bool (*precedes)(void *state, int a, int b);
	void *state;
} KbClassOrder;

/* Sorts, joins the voters of equal distance and value, and returns how many are left. */
extern int kb_vote_merge(KbNeighbor *voters, int count);

/*
 * Takes rows of that value out of the sorted voters at distance 0, and returns how many are
 * left. With `pooled`, the voters' values are means, one for each point.
 */
extern int kb_vote_leave_out(KbNeighbor *voters, int count, double value, double rows, bool pooled);

/*
 * Gives k places to sorted voters, and returns how many have one. Rows tied with the k-th share
 * the places that are left. By distance, weights go as 1 / distance, and voters at 0 take all.
 */
extern int kb_vote_weigh(KbNeighbor *voters, int count, int k, bool by_distance);

/*
 * Turns sorted voters of positive weight into one per class, and returns how many. The winner comes
 * first; `weight` is a class's probability and `distance` that of its nearest member. A tie goes
 * to the class with the nearest member, then to the smaller label.
 */
extern int kb_vote_tally(KbNeighbor *voters, int count, const KbClassOrder *order);

/* The place in a tally of the class that wins once each is multiplied by its weight, if given. */
static inline int
kb_vote_winner(const KbNeighbor *tally, int count, const double *class_weights)
{
	int best = 0;

	for (int c = 1; c < count && class_weights != NULL; c++)
		if (tally[c].weight * class_weights[(int) tally[c].value] >
			tally[best].weight * class_weights[(int) tally[best].value])
			best = c;
	return best;
}

/* The weighted mean of the values of one or more sorted voters. */
extern double kb_vote_mean(const KbNeighbor *voters, int count);

#endif
