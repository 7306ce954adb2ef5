/* Sorts a list of neighbours. */
#include <math.h>
#include <string.h>

#include "core/search/neighbor.h"

#define MIN_BUCKETED 16

/* A bucket sort on the squared distance, which leaves each entry close to its place. */
static void
sort_roughly(KbNeighbor *list, int count)
{
	KbNeighbor copy[KB_SHORT_LIST];
	uint16_t buckets[KB_SHORT_LIST], starts[2 * KB_SHORT_LIST + 2] = {0};
	double least = INFINITY, greatest = -INFINITY, scale;

	for (int i = 0; i < count; i++)
	{
		least = list[i].distance < least ? list[i].distance : least;
		greatest = list[i].distance > greatest ? list[i].distance : greatest;
	}
	scale = 1 / (greatest - least);
	if (!(scale > 0 && scale < INFINITY))
		return;
	for (int i = 0; i < count; i++)
	{
		const double share = (list[i].distance - least) * scale;

		buckets[i] = (uint16_t) (share * (1 + share) * count);
		starts[buckets[i] + 1]++;
	}
	for (int bucket = 1; bucket <= 2 * count; bucket++)
		starts[bucket] += starts[bucket - 1];
	memcpy(copy, list, count * sizeof *list);
	for (int i = 0; i < count; i++)
		list[starts[buckets[i]]++] = copy[i];
}

void
kb_neighbors_sort(KbNeighbor *list, int count)
{
	int sorted = 1;

	while (sorted < count && kb_nearest_first(&list[sorted - 1], &list[sorted]) <= 0)
		sorted++;
	if (sorted >= count)
		return;
	if (count >= MIN_BUCKETED && count <= KB_SHORT_LIST)
		sort_roughly(list, count);
	kb_neighbors_sort_by(list, count, kb_nearest_first);
}
