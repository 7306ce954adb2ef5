/* Scores many ways of voting by leave-one-out, from one search for each row. */
#ifndef KB_CORE_LEARN_LEAVE_ONE_OUT_H
#define KB_CORE_LEARN_LEAVE_ONE_OUT_H

#include "core/learn/examples.h"
#include "core/learn/metrics.h"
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
} KbVoteScore;

/* What the probes are scored on. */
typedef struct KbLeaveOneOut
{
	const KbAllocator *allocator;
	KbNearest *nearest;
	const KbClassOrder *order; /* NULL for a regression, whose rows must be pooled */
	const double
		*class_weights; /* by class number, or NULL; with them, the Brier score is balanced too */
} KbLeaveOneOut;

/*
 * Picks about `wanted` of the examples, and enough of each rare group. `probes` has capacity for
 * 2 * wanted. Returns their number.
 */
extern int kb_choose_probes(const KbAllocator *allocator, const KbExamples *examples, int wanted,
							KbProbe *probes);

/*
 * Adds one probe to `votes`, which are in ascending order of k. `row` has its point, its value, and
 * the copies to leave out. Returns the last of the votes, whose tally the caller releases.
 */
extern KbHeldOutVote kb_score_probe(const KbLeaveOneOut *test, const KbProbe *probe, KbRow row,
									KbVoteScore *votes, int vote_count);

#endif
