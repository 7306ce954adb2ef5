/* Scores many ways of voting by leave-one-out, from one search for each row. */
#include <string.h>

#include "core/learn/leave_one_out.h"

#define RARE_GROUP_PROBES 30

typedef struct Group
{
	int taken;
	double copies;
	double copies_taken;
} Group;

int
kb_choose_probes(const KbAllocator *allocator, const KbExamples *examples, int wanted,
				 KbProbe *probes)
{
	const KbRow *rows = examples->rows;
	const int *groups = examples->groups, group_count = examples->group_count;
	Group *tallies = allocator->alloc(group_count * sizeof *tallies);
	int least = wanted / group_count < RARE_GROUP_PROBES ? wanted / group_count : RARE_GROUP_PROBES;
	int chosen = 0, present = 0;
	double total = 0;

	for (int n = 0; n < examples->count; n++)
	{
		Group *group = &tallies[groups[n]];

		group->copies += rows[n].copies;
		if (n < wanted || group->taken < least)
		{
			group->taken++;
			group->copies_taken += rows[n].copies;
			probes[chosen++].row = n;
		}
	}
	for (int g = 0; g < group_count; g++)
		if (tallies[g].taken > 0)
		{
			present++;
			total += tallies[g].copies;
		}
	for (int p = 0; p < chosen; p++)
	{
		const Group *group = &tallies[groups[probes[p].row]];
		double share = rows[probes[p].row].copies / group->copies_taken;

		probes[p].weight = share * group->copies / total;
		probes[p].balanced_weight = share / present;
	}
	allocator->release(tallies);
	return chosen;
}

static void
score_classes(const KbLeaveOneOut *test, KbVoteScore *vote, const KbProbe *probe,
			  const KbHeldOutVote *result)
{
	const KbNeighbor *tally = result->tally;
	const double *weights = test->class_weights;
	double total = 0, squares = 0, own = 0;

	if (result->count > 0 &&
		tally[kb_vote_winner(tally, result->count, weights)].value == result->actual)
	{
		vote->accuracy += probe->weight;
		vote->balanced_accuracy += probe->balanced_weight;
	}
	for (int c = 0; c < result->count; c++)
	{
		const double share = tally[c].weight * (weights ? weights[(int) tally[c].value] : 1);

		total += share;
		squares += share * share;
		own += tally[c].value == result->actual ? share : 0;
	}
	vote->squared_error += (weights ? probe->balanced_weight : probe->weight) *
						   (total > 0 ? 1 + (squares / total - 2 * own) / total : 1);
}

KbHeldOutVote
kb_score_probe(const KbLeaveOneOut *test, const KbProbe *probe, KbRow row, KbVoteScore *votes,
			   int vote_count)
{
	KbNeighbor *voters;
	int count = kb_nearest_find(test->nearest, row.point,
								votes[vote_count - 1].k + (int) row.copies, &voters);
	KbHeldOutVote result = {probe->row, row.value, probe->weight,
							test->allocator->alloc((count + 1) * sizeof *voters)};
	int within = 0, agreeing = 0;
	double rows = 0;

	count = kb_vote_leave_out(voters, count, row.value, row.copies, test->order == NULL);
	count = kb_vote_merge(voters, count);
	while (agreeing < count && voters[agreeing].value == voters[0].value)
		agreeing++;

	for (KbVoteScore *vote = votes; vote < votes + vote_count; vote++)
	{
		while (within < count &&
			   (rows < vote->k || voters[within].distance == voters[within - 1].distance))
			rows += voters[within++].weight;
		if (within <= agreeing)
		{
			/* Most votes are unanimous. */
			result.tally[0] = (KbNeighbor){.weight = 1, .value = voters[0].value};
			result.count = within > 0;
		}
		else
		{
			memcpy(result.tally, voters, within * sizeof *voters);
			result.count = kb_vote_weigh(result.tally, within, vote->k, vote->by_distance);
			if (test->order == NULL)
				result.tally[0] =
					(KbNeighbor){.weight = 1, .value = kb_vote_mean(result.tally, result.count)};
			result.count = test->order ? kb_vote_tally(result.tally, result.count, test->order) : 1;
		}

		if (test->order != NULL)
			score_classes(test, vote, probe, &result);
		else if (result.count > 0)
		{
			const double error = result.tally[0].value - row.value;

			vote->squared_error += probe->weight * error * error;
			vote->answered += probe->weight;
		}
	}
	return result;
}
