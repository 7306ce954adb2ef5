/*
 * k-means by Lloyd's algorithm, in memory or over batches. Many centroids are trained
 * hierarchically: first groups, then each group's share, then a few rounds across the groups.
 */
#include "core/cluster/kmeans.h"

#include <assert.h>
#include <stdlib.h>

#include "core/cluster/assign.h"
#include "core/math/random.h"
#include "core/math/topk.h"
#include "core/simd/blocks.h"

#define GROUP_SIZE 64 /* centroids per group */
#define LISTED 256    /* centroids that a group lists */
#define LOCAL_ROUNDS 5
#define GLOBAL_ROUNDS 4
#define GROUP_POINTS 128 /* that train each group's centroid */
#define BISECT_POINTS 256

/* The points that a centroid has been assigned in this round. */
typedef struct Cluster
{
	double count;
	KbLengths lengths;
} Cluster;

struct KbLloyd
{
	const KbAllocator *allocator;
	KbCentroids *centroids;
	float *means; /* the next centroids; the current ones serve until the round ends */
	Cluster clusters[];
};

static KbBuckets
nearest_buckets(const KbAllocator *allocator, KbPoints points, const float *centroids, int count)
{
	int *label = allocator->alloc(sizeof(int) * points.count);
	KbBuckets buckets;

	if (count > 1)
		kb_label_nearest(allocator, points, centroids, NULL, count, label);
	buckets = kb_fill_buckets(allocator, points, label, count);
	allocator->release(label);
	return buckets;
}

/* The update step: folds each bucket into its cluster's running mean. */
static void
update_means(const KbAllocator *allocator, KbBuckets buckets, Cluster *clusters, float *means,
			 int count)
{
	const size_t dims = buckets.points.dims;
	float *batch = allocator->alloc(sizeof(float) * dims);

	for (int c = 0; c < count; c++, means += dims)
	{
		const KbPoints members = kb_bucket(buckets, c);
		const bool first = clusters[c].count == 0;

		if (members.count == 0)
			continue;
		allocator->check_interrupts();
		kb_mean(members, first ? means : batch);
		kb_add_lengths(members, &clusters[c].lengths);
		clusters[c].count += members.count;
		for (size_t i = 0; i < dims && !first; i++)
			means[i] += (batch[i] - means[i]) * (float) (members.count / clusters[c].count);
	}
	allocator->release(batch);
}

/* As in spherical k-means, but only as far as the points lie on a sphere. */
static void
move_to_sphere(KbPoints points, const Cluster *clusters, float *centroids, float *shrinks,
			   int count)
{
	for (size_t c = 0; c < (size_t) count; c++)
		shrinks[c] = (float) (1 / kb_move_to_sphere(points, clusters[c].lengths,
													centroids + c * points.dims));
}

/*
 * One round in memory, which releases the buckets. With `balance`, the centroids of the smallest
 * clusters are moved to split the largest.
 */
static void
move_centroids(const KbAllocator *allocator, KbBuckets buckets, float *centroids, float *shrinks,
			   int count, bool balance)
{
	const size_t dims = buckets.points.dims;
	const double fair = (double) buckets.points.count / count;
	Cluster *clusters = allocator->alloc(count * (sizeof(Cluster) + sizeof(KbTopKEntry)));
	KbTopKEntry *sizes = (KbTopKEntry *) (clusters + count);
	KbTopK by_size = {sizes, count};

	update_means(allocator, buckets, clusters, centroids, count);
	move_to_sphere(buckets.points, clusters, centroids, shrinks, count);
	for (int c = 0; c < count; c++)
		kb_topk_push(&by_size, clusters[c].count, c);
	kb_topk_sort(&by_size);
	for (int small = 0, large = count - 1; balance && small < large; small++, large--)
	{
		KbPoints members = kb_bucket(buckets, (int) sizes[large].item);
		float *kept = centroids + sizes[large].item * dims;
		float *moved = centroids + sizes[small].item * dims;
		const float *last;

		if (sizes[large].key < 1.3 * fair || sizes[large].key < 4 * sizes[small].key)
			break;
		/* Two centroids close together, on a line between two members, halve the cluster. */
		memcpy(moved, kb_point(&members, 0), sizeof(float) * dims);
		last = kb_point(&members, members.count - 1);
		for (size_t i = 0; i < dims; i++)
		{
			float nudge = (moved[i] - last[i]) / 16;

			moved[i] = kept[i] + nudge;
			kept[i] -= nudge;
		}
	}
	allocator->release(clusters);
	allocator->release(buckets.points.item);
}

/* Lloyd's algorithm from evenly spaced points. */
static void
lloyd(const KbAllocator *allocator, KbPoints points, float *centroids, float *shrinks, int count,
	  KbRandom *random)
{
	for (int c = 0; c < count; c++)
	{
		int64_t at = ((int64_t) c * points.count + kb_random_below(random, points.count)) / count;

		memcpy(centroids + (size_t) c * points.dims, kb_point(&points, (int) at),
			   sizeof(float) * points.dims);
	}
	for (int round = 0; round < LOCAL_ROUNDS; round++)
		move_centroids(allocator, nearest_buckets(allocator, points, centroids, count), centroids,
					   shrinks, count, round < LOCAL_ROUNDS - 2);
}

void
kb_centroid_mean(const KbFrame *frame, const KbCentroids *centroids, int i, double *mean)
{
	kb_frame_widen(frame, kb_centroid(centroids, i), kb_shrinks(centroids)[i], mean);
}

static int *
group_list(const KbCentroids *centroids, int group)
{
	return (int *) kb_shrinks(centroids) + centroids->count + (size_t) group * LISTED;
}

static const KbCentroids *
groups_of(const KbCentroids *centroids)
{
	return (const KbCentroids *) group_list(centroids, centroids->groups);
}

#define SHAPE(dims, count) ((KbCentroids){dims, count, (count) > LISTED ? (count) / GROUP_SIZE : 1})

size_t
kb_centroids_bytes(const KbCentroids *centroids)
{
	const KbCentroids groups = SHAPE(centroids->dims, centroids->groups);

	return sizeof(KbCentroids) + sizeof(float) * (centroids->dims + 1) * centroids->count +
		   (centroids->groups > 1
				? sizeof(int) * LISTED * centroids->groups + kb_centroids_bytes(&groups)
				: 0);
}

/* Makes each group list the centroids nearest to its own. */
static void
list_centroids(const KbAllocator *allocator, KbCentroids *centroids)
{
	const int dims = centroids->dims;
	float *block = allocator->alloc(sizeof(float) * KB_BLOCK_POINTS * (dims + centroids->count));
	float *distances = block + (size_t) KB_BLOCK_POINTS * dims;

	for (int g = 0; g < centroids->groups && centroids->groups > 1; g++)
	{
		KbTopKEntry entries[LISTED] = {0};
		KbTopK nearest = {entries, LISTED};

		allocator->check_interrupts();
		if (g % KB_BLOCK_POINTS == 0)
		{
			for (int p = 0; p < KB_BLOCK_POINTS && g + p < centroids->groups; p++)
				kb_block_put(block, dims, p, kb_centroid(groups_of(centroids), g + p));
			kb_kernels->block_distances(KB_POINTS_L2, centroids->data, centroids->count, block,
										dims, distances);
		}
		for (int c = 0; c < centroids->count; c++)
			kb_topk_push(&nearest, distances[(size_t) c * KB_BLOCK_POINTS + g % KB_BLOCK_POINTS],
						 c);
		kb_topk_sort(&nearest);
		for (int i = 0; i < LISTED; i++)
			group_list(centroids, g)[i] = (int) entries[i].item;
	}
	allocator->release(block);
}

static KbBuckets
assign_groups(const KbAllocator *allocator, const KbCentroids *centroids, KbBuckets groups)
{
	int *label = allocator->alloc(sizeof(int) * groups.points.count);
	KbBuckets buckets;

	for (int g = 0; g < centroids->groups; g++)
		if (groups.start[g + 1] > groups.start[g])
			kb_label_nearest(allocator, kb_bucket(groups, g), centroids->data,
							 group_list(centroids, g), LISTED, label + groups.start[g]);
	buckets = kb_fill_buckets(allocator, groups.points, label, centroids->count);
	allocator->release(label);
	return buckets;
}

KbBuckets
kb_assign(const KbAllocator *allocator, const KbCentroids *centroids, KbPoints points)
{
	KbBuckets groups, buckets;

	if (centroids->groups == 1)
		return nearest_buckets(allocator, points, centroids->data, centroids->count);
	groups = kb_assign(allocator, groups_of(centroids), points);
	buckets = assign_groups(allocator, centroids, groups);
	allocator->release(groups.points.item);
	return buckets;
}

/* Trains centroids of which only the header is set. */
static void
train(const KbAllocator *allocator, KbCentroids *centroids, KbPoints points, KbRandom *random)
{
	KbCentroids *above;
	float *shrinks = kb_shrinks(centroids);
	KbPoints few;
	KbBuckets groups;

	if (centroids->groups == 1)
	{
		lloyd(allocator, points, centroids->data, shrinks, centroids->count, random);
		return;
	}
	above = (KbCentroids *) groups_of(centroids);
	*above = SHAPE(centroids->dims, centroids->groups);
	few = kb_some_points(allocator, points, centroids->groups * GROUP_POINTS);
	train(allocator, above, few, random);
	allocator->release(few.item);
	groups = kb_assign(allocator, above, points);
	for (int g = 0, done = 0; g < centroids->groups; g++)
	{
		int share = (int) ((int64_t) groups.start[g + 1] * centroids->count / points.count) - done;

		if (share > 0)
			lloyd(allocator, kb_bucket(groups, g), (float *) kb_centroid(centroids, done),
				  shrinks + done, share, random);
		done += share;
	}
	/* Now let points cross the groups' borders. Only balancing moves centroids far enough to list
	 * them again. */
	list_centroids(allocator, centroids);
	for (int round = 0; round < GLOBAL_ROUNDS; round++)
	{
		const bool balance = round < GLOBAL_ROUNDS - 2;

		move_centroids(allocator, assign_groups(allocator, centroids, groups), centroids->data,
					   shrinks, centroids->count, balance);
		if (balance)
			list_centroids(allocator, centroids);
	}
	allocator->release(groups.points.item);
}

KbCentroids *
kb_kmeans(const KbAllocator *allocator, KbPoints points, int count, uint64_t seed)
{
	const KbCentroids shape = SHAPE(points.dims, count);
	KbCentroids *centroids = allocator->alloc(kb_centroids_bytes(&shape));
	KbRandom random = kb_random(seed, 1);

	assert(count >= 1 && count <= points.count);
	*centroids = shape;
	train(allocator, centroids, points, &random);
	return centroids;
}

KbLloyd *
kb_lloyd_begin(const KbAllocator *allocator, KbCentroids *centroids)
{
	const size_t count = centroids->count, bytes = sizeof(float) * centroids->dims * count;
	KbLloyd *round = allocator->alloc(sizeof(KbLloyd) + count * sizeof(Cluster) + bytes);

	*round =
		(KbLloyd){allocator, centroids, memcpy(round->clusters + count, centroids->data, bytes)};
	return round;
}

void
kb_lloyd_add(KbLloyd *round, KbPoints points)
{
	KbBuckets buckets = kb_assign(round->allocator, round->centroids, points);

	update_means(round->allocator, buckets, round->clusters, round->means, round->centroids->count);
	round->allocator->release(buckets.points.item);
}

void
kb_lloyd_end(KbLloyd *round, KbPoints points)
{
	KbCentroids *centroids = round->centroids;

	memcpy(centroids->data, round->means, sizeof(float) * centroids->dims * centroids->count);
	move_to_sphere(points, round->clusters, centroids->data, kb_shrinks(centroids),
				   centroids->count);
	list_centroids(round->allocator, centroids);
	round->allocator->release(round);
}

int
kb_bisect(const KbAllocator *allocator, KbPoints points, int *order)
{
	const int least = (points.count + 4) / 5, dims = points.dims;
	float *centroids = allocator->alloc(sizeof(float) * 2 * dims);
	KbTopK sides = {allocator->alloc(sizeof(KbTopKEntry) * points.count), points.count};
	KbRandom random = kb_random((uint64_t) points.count, 2);
	KbPoints few = kb_some_points(allocator, points, BISECT_POINTS);
	int first = 0;

	lloyd(allocator, few, centroids, (float[2]){0}, 2, &random);
	allocator->release(few.item);
	for (int p = 0; p < points.count; p++)
	{
		const float *point = kb_point(&points, p);
		const float side = kb_squared_distance(point, centroids, dims) -
						   kb_squared_distance(point, centroids + dims, dims);

		allocator->check_interrupts();
		kb_topk_push(&sides, side, p);
		first += side < 0;
	}
	kb_topk_sort(&sides);
	for (int p = 0; p < points.count; p++)
		order[p] = (int) sides.entries[p].item;
	allocator->release(sides.entries);
	allocator->release(centroids);
	if (first == 0 || first == points.count)
		return points.count / 2;
	return first < least ? least : first > points.count - least ? points.count - least : first;
}
