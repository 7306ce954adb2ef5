#include "core/refine.h"

#include <math.h>

typedef struct Cluster
{
	double count;
	double lengths, squares; /* of its points, from the origin */
} Cluster;

struct KbRefinement
{
	const KbHost *host;
	KbCentres *centres;
	float *pull; /* for each centre, the sum of its points' gaps from it */
	Cluster cluster[];
};

KbRefinement *
kb_refine_begin(const KbHost *host, KbCentres *centres)
{
	const size_t count = centres->count;
	KbRefinement *r = host->alloc(sizeof(KbRefinement) +
								  count * (sizeof(Cluster) + sizeof(float) * centres->dims));

	r->host = host;
	r->centres = centres;
	r->pull = (float *) (r->cluster + count);
	return r;
}

void
kb_refine_add(KbRefinement *r, KbPoints points)
{
	int *label = r->host->alloc(sizeof(int) * (points.count + 1));

	kb_assign(r->host, r->centres, points, label);
	for (int p = 0; p < points.count; p++)
	{
		const float *point = points.point[p], *centre = kb_centre(r->centres, label[p]);
		float *restrict pull = r->pull + (size_t) label[p] * points.dims;
		double square = points.zero ? kb_squared_distance(point, points.zero, points.dims) : 0;
		Cluster *cluster = &r->cluster[label[p]];

		for (int i = 0; i < points.dims; i++)
			pull[i] += point[i] - centre[i];
		cluster->count++;
		cluster->lengths += sqrt(square);
		cluster->squares += square;
	}
	r->host->release(label);
}

void
kb_refine_end(KbRefinement *r, const float *zero)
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
		if (zero != NULL)
			kb_shrinks(r->centres)[c] =
				(float) (1 / kb_move_to_sphere(centre, zero, dims,
											   cluster->lengths / cluster->count,
											   cluster->squares / cluster->count));
	}
	kb_list_centres(r->host, r->centres);
	r->host->release(r);
}
