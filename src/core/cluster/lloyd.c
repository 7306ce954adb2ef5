#include "core/cluster/lloyd.h"

typedef struct Cluster
{
	double count;
	KbLengths lengths;
} Cluster;

struct KbRefinement
{
	const KbAllocator *allocator;
	KbCentres *centres;
	float *pull; /* for each centre, the sum of its points' gaps from it */
	Cluster cluster[];
};

KbRefinement *
kb_refine_begin(const KbAllocator *allocator, KbCentres *centres)
{
	const size_t count = centres->count;
	KbRefinement *r = allocator->alloc(sizeof(KbRefinement) +
									   count * (sizeof(Cluster) + sizeof(float) * centres->dims));

	r->allocator = allocator;
	r->centres = centres;
	r->pull = (float *) (r->cluster + count);
	return r;
}

void
kb_refine_add(KbRefinement *r, KbPoints points)
{
	KbBuckets buckets = kb_assign(r->allocator, r->centres, points);

	for (int c = 0; c < r->centres->count; c++)
	{
		KbPoints members = kb_bucket(buckets, c);

		kb_add_gaps(members, kb_centre(r->centres, c), r->pull + (size_t) c * points.dims);
		kb_add_lengths(members, &r->cluster[c].lengths);
		r->cluster[c].count += members.count;
	}
	r->allocator->release(buckets.points.item);
}

void
kb_refine_end(KbRefinement *r, KbPoints points)
{
	const int dims = r->centres->dims;

	for (int c = 0; c < r->centres->count; c++)
	{
		const Cluster *cluster = &r->cluster[c];
		float *centre = (float *) kb_centre(r->centres, c);

		if (cluster->count == 0)
			continue;
		for (int i = 0; i < dims; i++)
			centre[i] += r->pull[(size_t) c * dims + i] / (float) cluster->count;
		kb_shrinks(r->centres)[c] =
			(float) (1 / kb_move_to_sphere(points, cluster->lengths, centre));
	}
	kb_list_centres(r->allocator, r->centres);
	r->allocator->release(r);
}
