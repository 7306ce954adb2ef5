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
kb_choose_probes(const KbAllocator *allocator, const KbRow *rows, const int *groups, int count,
				 int group_count, int wanted, KbProbe *probes)
{
	Group *tallies = allocator->alloc(group_count * sizeof *tallies);
	int least = wanted / group_count < RARE_GROUP_PROBES ? wanted / group_count : RARE_GROUP_PROBES;
	int chosen = 0, present = 0;
	double total = 0;

	for (int n = 0; n < count; n++)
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
score_classes(KbVoteScore *vote, const KbProbe *probe, const KbNeighbor *classes, int count,
			  double actual)
{
	double error = 1;

	vote->prediction = count > 0 ? (int) classes[0].value : -1;
	if (vote->prediction == actual)
	{
		vote->accuracy += probe->weight;
		vote->balanced_accuracy += probe->balanced_weight;
	}
	for (int c = 0; c < count; c++)
		error += classes[c].weight * (classes[c].weight - (classes[c].value == actual ? 2 : 0));
	vote->squared_error += probe->weight * error;
}

void
kb_score_probe(const KbAllocator *allocator, KbNearest *nearest, const KbClassOrder *order,
			   const KbProbe *probe, const void *point, double value, KbVoteScore *votes,
			   int score_count)
{
	KbNeighbor *voters, *weighted;
	int count = kb_nearest_find(nearest, point, votes[score_count - 1].k + 1, &voters);
	int within = 0, agreeing = 0;
	double rows = 0;

	count = kb_vote_leave_out(voters, count, value, order == NULL);
	count = kb_vote_merge(voters, count);
	weighted = allocator->alloc((count + 1) * sizeof *weighted);
	while (agreeing < count && voters[agreeing].value == voters[0].value)
		agreeing++;

	for (KbVoteScore *vote = votes; vote < votes + score_count; vote++)
	{
		int size;

		while (within < count &&
			   (rows < vote->k || voters[within].distance == voters[within - 1].distance))
			rows += voters[within++].weight;
		if (within > 0 && within <= agreeing)
		{
			/* Most votes are unanimous. */
			weighted[0] = (KbNeighbor){.weight = 1, .value = voters[0].value};
			size = 1;
		}
		else
		{
			memcpy(weighted, voters, within * sizeof *weighted);
			size = kb_vote_weigh(weighted, within, vote->k, vote->by_distance);
			if (order != NULL)
				size = kb_vote_tally(weighted, size, order);
		}

		if (order != NULL)
			score_classes(vote, probe, weighted, size, value);
		else if (size > 0)
		{
			double error = kb_vote_mean(weighted, size) - value;

			vote->squared_error += probe->weight * error * error;
			vote->answered += probe->weight;
		}
	}
	allocator->release(weighted);
}
