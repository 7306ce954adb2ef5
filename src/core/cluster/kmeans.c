#include "core/cluster/kmeans.h"

#include <stdlib.h>

#include "core/simd/kernels.h"
#include "core/cluster/assign.h"
#include "core/quantize/quantize.h"
#include "core/math/random.h"

#define GROUP_SIZE 64 /* centres per group */
#define LISTED 256    /* centres that a group lists */
#define LOCAL_ROUNDS 5
#define GLOBAL_ROUNDS 4
#define GROUP_POINTS 128 /* that train each group's centre */
#define BISECT_POINTS 256

typedef struct Keyed
{
	double key;
	int index;
} Keyed;

static int
compare_keyed(const void *left, const void *right)
{
	const Keyed *a = left, *b = right;

	return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->index - b->index;
}

static void
sort_keyed(Keyed *items, int count)
{
	qsort(items, count, sizeof(Keyed), compare_keyed);
}

static KbBuckets
nearest_buckets(const KbAllocator *allocator, KbPoints points, const float *centres, int count)
{
	int *label = allocator->alloc(sizeof(int) * points.count);
	KbBuckets buckets;

	if (count > 1)
		kb_label_nearest(allocator, points, centres, NULL, count, label);
	buckets = kb_fill_buckets(allocator, points, label, count);
	allocator->release(label);
	return buckets;
}

/*
 * Moves centres to their points' means, and releases the buckets. With `balance`, starved ones take
 * half of crowded ones.
 */
static void
move_centres(const KbAllocator *allocator, KbBuckets buckets, float *centres, float *shrinks,
			 int count, bool balance)
{
	const size_t dims = buckets.points.dims;
	const double fair = (double) buckets.points.count / count;
	Keyed *sizes = allocator->alloc(sizeof(Keyed) * count);

	for (int c = 0; c < count; c++)
	{
		KbPoints members = kb_bucket(buckets, c);
		KbLengths lengths = {0};
		double scale;

		allocator->check_interrupts();
		sizes[c] = (Keyed){members.count, c};
		if (members.count > 0)
			kb_mean(members, centres + c * dims);
		kb_add_lengths(members, &lengths);
		scale = kb_move_to_sphere(members, lengths, centres + c * dims);
		if (shrinks != NULL)
			shrinks[c] = (float) (1 / scale);
	}
	sort_keyed(sizes, count);
	for (int small = 0, large = count - 1; balance && small < large; small++, large--)
	{
		KbPoints crowd = kb_bucket(buckets, sizes[large].index);
		float *kept = centres + sizes[large].index * dims;
		float *moved = centres + sizes[small].index * dims;
		const float *last;

		if (sizes[large].key < 1.3 * fair || sizes[large].key < 4 * sizes[small].key)
			break;
		/* Two centres close together, on a line between two members, cut the crowd in half. */
		memcpy(moved, kb_point(&crowd, 0), sizeof(float) * dims);
		last = kb_point(&crowd, crowd.count - 1);
		for (size_t i = 0; i < dims; i++)
		{
			float nudge = (moved[i] - last[i]) / 16;

			moved[i] = kept[i] + nudge;
			kept[i] -= nudge;
		}
	}
	allocator->release(sizes);
	allocator->release(buckets.points.item);
}

/* Lloyd's algorithm from evenly spaced points. */
static void
lloyd(const KbAllocator *allocator, KbPoints points, float *centres, float *shrinks, int count,
	  KbRandom *random)
{
	for (int c = 0; c < count; c++)
	{
		int64_t at = ((int64_t) c * points.count + kb_random_below(random, points.count)) / count;

		memcpy(centres + (size_t) c * points.dims, kb_point(&points, (int) at),
			   sizeof(float) * points.dims);
	}
	for (int round = 0; round < LOCAL_ROUNDS; round++)
		move_centres(allocator, nearest_buckets(allocator, points, centres, count), centres,
					 shrinks, count, round < LOCAL_ROUNDS - 2);
}

void
kb_centre_mean(const KbFrame *frame, const KbCentres *centres, int i, double *mean)
{
	kb_frame_widen(frame, kb_centre(centres, i), kb_shrinks(centres)[i], mean);
}

static int *
group_list(const KbCentres *centres, int group)
{
	return (int *) kb_shrinks(centres) + centres->count + (size_t) group * LISTED;
}

static const KbCentres *
groups_of(const KbCentres *centres)
{
	return (const KbCentres *) group_list(centres, centres->groups);
}

#define SHAPE(dims, count) ((KbCentres){dims, count, (count) > LISTED ? (count) / GROUP_SIZE : 1})

size_t
kb_centres_bytes(const KbCentres *centres)
{
	const KbCentres groups = SHAPE(centres->dims, centres->groups);

	return sizeof(KbCentres) + sizeof(float) * (centres->dims + 1) * centres->count +
		   (centres->groups > 1 ? sizeof(int) * LISTED * centres->groups + kb_centres_bytes(&groups)
								: 0);
}

void
kb_list_centres(const KbAllocator *allocator, KbCentres *centres)
{
	const int dims = centres->dims;
	const float **all = allocator->alloc(sizeof(float *) * centres->count);
	float *distance = allocator->alloc(sizeof(float) * KB_PANEL * centres->count);
	float *panel = allocator->alloc(sizeof(float) * KB_PANEL * dims);
	Keyed *ranking = allocator->alloc(sizeof(Keyed) * centres->count);

	for (int c = 0; c < centres->count; c++)
		all[c] = kb_centre(centres, c);
	for (int g = 0; g < centres->groups && centres->groups > 1; g++)
	{
		double limit = INFINITY;
		int held = 0;

		allocator->check_interrupts();
		if (g % KB_PANEL == 0)
		{
			kb_fill_panel(groups_of(centres)->data, NULL, g, centres->groups, dims, panel);
			kb_kernels->panel_distances(all, centres->count, panel, dims, distance);
		}
		for (int c = 0; c < centres->count; c++)
		{
			ranking[held] = (Keyed){distance[(size_t) c * KB_PANEL + g % KB_PANEL], c};
			held += ranking[held].key <= limit;
			if (held == 2 * LISTED || c == centres->count - 1)
			{
				sort_keyed(ranking, held);
				held = LISTED;
				limit = ranking[held - 1].key;
			}
		}
		for (int i = 0; i < LISTED; i++)
			group_list(centres, g)[i] = ranking[i].index;
	}
	allocator->release(ranking);
	allocator->release(panel);
	allocator->release(distance);
	allocator->release(all);
}

static KbBuckets
assign_groups(const KbAllocator *allocator, const KbCentres *centres, KbBuckets groups)
{
	int *label = allocator->alloc(sizeof(int) * groups.points.count);
	KbBuckets buckets;

	for (int g = 0; g < centres->groups; g++)
		if (groups.start[g + 1] > groups.start[g])
			kb_label_nearest(allocator, kb_bucket(groups, g), centres->data, group_list(centres, g),
							 LISTED, label + groups.start[g]);
	buckets = kb_fill_buckets(allocator, groups.points, label, centres->count);
	allocator->release(label);
	return buckets;
}

KbBuckets
kb_assign(const KbAllocator *allocator, const KbCentres *centres, KbPoints points)
{
	KbBuckets groups, buckets;

	if (centres->groups == 1)
		return nearest_buckets(allocator, points, centres->data, centres->count);
	groups = kb_assign(allocator, groups_of(centres), points);
	buckets = assign_groups(allocator, centres, groups);
	allocator->release(groups.points.item);
	return buckets;
}

/* Fills centres that have only their shape. */
static void
train(const KbAllocator *allocator, KbCentres *centres, KbPoints points, KbRandom *random)
{
	KbCentres *above;
	float *shrinks = kb_shrinks(centres);
	KbPoints few;
	KbBuckets groups;

	if (centres->groups == 1)
	{
		lloyd(allocator, points, centres->data, shrinks, centres->count, random);
		return;
	}
	above = (KbCentres *) groups_of(centres);
	*above = SHAPE(centres->dims, centres->groups);
	few = kb_some_points(allocator, points, centres->groups * GROUP_POINTS);
	train(allocator, above, few, random);
	allocator->release(few.item);
	groups = kb_assign(allocator, above, points);
	for (int g = 0, done = 0; g < centres->groups; g++)
	{
		int share = (int) ((int64_t) groups.start[g + 1] * centres->count / points.count) - done;

		if (share > 0)
			lloyd(allocator, kb_bucket(groups, g), (float *) kb_centre(centres, done),
				  shrinks + done, share, random);
		done += share;
	}
	/* Now let points cross the groups' borders. Only balancing moves centres far enough to list
	 * them again. */
	kb_list_centres(allocator, centres);
	for (int round = 0; round < GLOBAL_ROUNDS; round++)
	{
		const bool balance = round < GLOBAL_ROUNDS - 2;

		move_centres(allocator, assign_groups(allocator, centres, groups), centres->data, shrinks,
					 centres->count, balance);
		if (balance)
			kb_list_centres(allocator, centres);
	}
	allocator->release(groups.points.item);
}

KbCentres *
kb_kmeans(const KbAllocator *allocator, KbPoints points, int count, uint64_t seed)
{
	const KbCentres shape = SHAPE(points.dims, count);
	KbCentres *centres = allocator->alloc(kb_centres_bytes(&shape));
	KbRandom random = kb_random(seed, 1);

	*centres = shape;
	train(allocator, centres, points, &random);
	return centres;
}

int
kb_bisect(const KbAllocator *allocator, KbPoints points, int *order)
{
	const int least = (points.count + 4) / 5, dims = points.dims;
	float *centres = allocator->alloc(sizeof(float) * 2 * dims);
	Keyed *side = allocator->alloc(sizeof(Keyed) * points.count);
	KbRandom random = kb_random((uint64_t) points.count, 2);
	KbPoints few = kb_some_points(allocator, points, BISECT_POINTS);
	int first = 0;

	lloyd(allocator, few, centres, NULL, 2, &random);
	allocator->release(few.item);
	for (int p = 0; p < points.count; p++)
	{
		const float *point = kb_point(&points, p);

		allocator->check_interrupts();
		side[p] = (Keyed){kb_squared_distance(point, centres, dims) -
							  kb_squared_distance(point, centres + dims, dims),
						  p};
		first += side[p].key < 0;
	}
	sort_keyed(side, points.count);
	for (int p = 0; p < points.count; p++)
		order[p] = side[p].index;
	allocator->release(side);
	allocator->release(centres);
	if (first == 0 || first == points.count)
		return points.count / 2;
	return first < least ? least : first > points.count - least ? points.count - least : first;
}
