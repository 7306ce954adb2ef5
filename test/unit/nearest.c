/* The in-memory search against a scan of every row, and the row set that feeds it. */
#include <math.h>
#include <string.h>

#include "arena.h"
#include "core/search/nearest.h"

typedef struct Shape
{
	const char *name;
	int rows;
	int dims;
	double scale;
	double offset;
	int levels;  /* of a grid, for ties; or 0 */
	int factors; /* the rows lie near a subspace of so many dimensions; or 0 */
	double outlier;
} Shape;

static const Shape shapes[] = {
	{"one row", 1, 3, 1, 0, 0, 0, 0},
	{"one leaf and a row", 33, 1, 1, 0, 0, 0, 0},
	{"three levels", 1100, 5, 1, 0, 0, 0, 0},
	{"grid", 3000, 4, 0.1, 0, 4, 0, 0},
	{"close together, far out", 500, 3, 1e-7, 1e8, 0, 0, 0},
	{"tiny", 200, 3, 1e-300, 0, 0, 0, 0},
	{"huge", 200, 3, 1e300, 0, 0, 0, 0},
	{"outlier", 700, 3, 1, 0, 6, 0, 1e12},
	{"wild outlier", 700, 3, 1, 0, 0, 0, 1e200},
	{"rotated grid", 2100, 30, 1, 5, 3, 0, 0},
	{"wide, few factors", 2100, 90, 1, 3, 0, 3, 0},
	{"wide noise", 2100, 130, 1, 0, 0, 0, 0},
	{"wide grid", 300, 67, 1, 0, 2, 0, 0},
	{"wide and tiny", 70, 97, 1e-300, 0, 0, 0, 0},
	{"wide and small", 70, 97, 1e-200, 1e-200, 0, 0, 0},
	{"wide and large", 70, 97, 1e200, 0, 3, 0, 0},
	{"wide, far out", 70, 65, 1e-7, 1e8, 0, 0, 0},
	{"wide, with an outlier", 70, 65, 1, 0, 0, 0, 1e200},
	{"wide, with a row too large for bounds", 70, 65, 1, 0, 0, 0, 1e305},
};

static void
draw(const Shape *shape, KbRandom *random, double *x)
{
	for (int i = 0; i < shape->dims; i++)
	{
		x[i] = shape->levels ? kb_random_below(random, shape->levels) : random_signed(random);
		if (shape->factors && i >= shape->factors)
			x[i] = x[i % shape->factors] * (i % 5) + 0.05 * x[i];
	}
	for (int i = 0; i < shape->dims; i++)
		x[i] = x[i] * shape->scale + shape->offset;
}

static void
check_query(KbNearest *nearest, const KbRowSet *set, KbMetric metric, const void *query, int k,
			const char *name)
{
	KbNeighbor *all = test_alloc(set->count * sizeof *all), *found;
	int count = 0, wanted = 0, got = kb_nearest_find(nearest, query, k, &found);

	for (int n = 0; n < set->count; n++)
	{
		const KbRow *row = &set->rows[n];

		all[count] = (KbNeighbor){kb_point_distance(metric, query, row->point, set->bytes),
								  row->copies, row->value, n};
		count += !isnan(all[count].distance);
	}
	kb_neighbors_sort(all, count);
	for (double rows = 0;
		 wanted < count && (rows < k || all[wanted].distance == all[wanted - 1].distance);)
		rows += all[wanted++].weight;

	CHECK(got == wanted, "%s, metric %d, k %d: %d for %d", name, metric, k, got, wanted);
	for (int i = 0; i < got; i++)
		CHECK(found[i].distance == all[i].distance && found[i].value == all[i].value &&
				  found[i].weight == all[i].weight,
			  "%s, metric %d, k %d, place %d", name, metric, k, i);
	free(all);
}

static void
check_shape(const Shape *shape, KbMetric metric)
{
	static const int ks[] = {1, 5, 300};
	KbRandom random = kb_random(1, shape->rows);
	KbRowSet *set = kb_rowset_new(&arena_host, shape->dims * 8, true, shape->rows, KB_CLASSES);
	KbNearest *nearest;
	const void *together[11];
	double x[130] = {0};

	for (int n = 0; n < shape->rows; n++)
	{
		draw(shape, &random, x);
		x[0] += n == 1 || (n == 0 && shape->levels) ? shape->outlier : 0;
		kb_rowset_add(set, x, n % 3, 1);
	}
	nearest = kb_nearest_new(&arena_host, metric, set->rows, set->count, set->bytes);
	for (int q = 0; q < 11; q++)
		together[q] = set->rows[q * 7 % set->count].point;
	kb_nearest_expect(nearest, together, 11, 5);
	for (int q = 0; q < 11; q++)
		check_query(nearest, set, metric, together[q], ks[q / 5], shape->name);
	/* Wide points get their tree only after some lone queries. */
	for (int q = 0; q < (shape->factors ? 45 : 9); q++)
	{
		draw(shape, &random, x);
		x[0] += q == 7 ? 1e6 : q == 8 ? 1e100 : 0;
		check_query(nearest, set, metric, q < 3 ? set->rows[q % set->count].point : x, ks[q % 3],
					shape->name);
	}
	arena_clear();
}

static void
search_is_exact(void)
{
	static const KbMetric metrics[] = {KB_L2, KB_L1, KB_COSINE, KB_HAMMING, KB_JACCARD};

	for (int s = 0; s < COUNT_OF(shapes); s++)
		for (int m = 0; m < COUNT_OF(metrics); m++)
			check_shape(&shapes[s], metrics[m]);
}

static KbSample
sample_of(int step)
{
	KbRowSet *set = kb_rowset_new(&arena_host, 3, false, 1000, KB_CLASSES);

	for (int n = 0; n < 20000; n++)
	{
		int number = n * step % 10000;
		uint8_t point[3] = {number & 255, number >> 8, 7};

		kb_rowset_add(set, point, number % 2, 1);
	}
	return kb_rowset_sample(set);
}

static void
sample_ignores_order(void)
{
	const KbSample a = sample_of(1), b = sample_of(7919);

	CHECK(a.count == b.count && a.count == 1000, "%d, %d", a.count, b.count);
	for (int n = 0; n < a.count; n++)
		CHECK(memcmp(a.rows[n].point, b.rows[n].point, 3) == 0 && a.rows[n].copies == 2 &&
				  b.rows[n].copies == 2,
			  "row %d", n);
	arena_clear();
}

int
main(void)
{
	with_each_kernel_table(search_is_exact);
	sample_ignores_order();
	return 0;
}
