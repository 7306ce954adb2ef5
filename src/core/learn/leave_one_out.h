/* Scores many ways of voting by leave-one-out, from one search for each row. */
#ifndef KB_CORE_LEARN_LEAVE_ONE_OUT_H
#define KB_CORE_LEARN_LEAVE_ONE_OUT_H

#include "core/learn/vote.h"
#include "core/search/nearest.h"

/* A row to leave out, and what it counts for. Over all probes, each weight adds up to 1. */
typedef struct KbProbe
{
	int row;
	double weight;
	double balanced_weight; /* under which all classes count alike */
} KbProbe;

/* One way of voting, and its weighted sums so far. */
typedef struct KbVoteScore
{
	int k;
	bool by_distance;
	double accuracy;
	double balanced_accuracy;
	double squared_error; /* of the target, or of the class probabilities (the Brier score) */
	double answered;      /* of a regression: the weight of the probes that had neighbours */
	int prediction;       /* the class voted for the last probe, or -1 */
} KbVoteScore;

/*
 * Picks about `wanted` of the shuffled rows, and enough of each rare group. `probes` has capacity
 * for 2 * wanted. Returns their number.
 */
extern int kb_choose_probes(const KbAllocator *allocator, const KbRow *rows, const int *groups,
							int count, int group_count, int wanted, KbProbe *probes);

/*
 * Adds one probe, at `point` and of `value`, to votes in ascending order of k. `order` is NULL
 * for a regression, whose rows must be pooled.
 */
extern void kb_score_probe(const KbAllocator *allocator, KbNearest *nearest,
						   const KbClassOrder *order, const KbProbe *probe, const void *point,
						   double value, KbVoteScore *votes, int score_count);

#endif
