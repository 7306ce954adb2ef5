/*
 * Placing the cells of a map: k-means within each class, generalised matrix learning vector
 * quantisation to separate the classes, and Ward's clustering to put the cells on a line.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/borel/cells.h"
#include "core/borel/map.h"
#include "core/cluster/kmeans.h"
#include "core/simd/blocks.h"

#define BATCH 256
#define MIN_STEPS 100
#define EPOCHS 3
#define MAX_WORK 3e10 /* multiplications; reached only with many classes of long vectors */
#define CENTROID_RATE 0.3F
#define MIX_RATE 0.025
#define MARGIN_SHARPNESS 3

static float *
floats(const KbCells *cells, size_t count)
{
	return cells->allocator->alloc(count * sizeof(float));
}

static float *
point(const KbCells *cells, float *points, int n)
{
	return points + (size_t) n * cells->dims;
}

/* Brings `blocks` up to date with the centroids and the matrix. */
static void
mix_centroids(const KbCells *cells)
{
	for (int c = 0; c < cells->count; c++)
	{
		kb_map_mix(cells->mix, cells->dims, point(cells, cells->centroids, c), cells->mixed);
		kb_block_put(cells->blocks, cells->dims, c, cells->mixed);
	}
}

void
kb_cells_measure(const KbCells *cells, const float *x)
{
	cells->allocator->check_interrupts();
	kb_map_mix(cells->mix, cells->dims, x, cells->mixed);
	kb_block_scores(KB_POINTS_L2, cells->mixed, cells->blocks, cells->dims, cells->count,
					cells->distances);
}

void
kb_cells_cluster(KbCells *cells, int target)
{
	const int dims = cells->dims;
	KbPoints members = {KB_FLOATS,
						dims,
						dims * (int) sizeof(float),
						.item = cells->allocator->alloc(cells->rows * sizeof(void *)),
						.buffer = floats(cells, (size_t) 2 * dims),
						.portable = true};

	cells->centroids = floats(cells, (size_t) (target + cells->classes) * dims);
	cells->class_start = cells->allocator->alloc((cells->classes + 1) * sizeof(int));
	for (int label = 0; label < cells->classes; label++)
	{
		members.count = 0;
		for (int row = 0; row < cells->rows; row++)
			if (cells->row_class[row] == label)
				members.item[members.count++] = point(cells, cells->x, row);

		const int count = (target * members.count + cells->rows - 1) / cells->rows;
		const KbCentroids *found = kb_kmeans(cells->allocator, members, count, 0);

		for (int i = 0; i < count * dims; i++)
			point(cells, cells->centroids, cells->count)[i] = kb_map_clamp(found->data[i]);
		cells->class_start[label + 1] = cells->count += count;
	}
	cells->blocks = floats(cells, kb_padded(cells->count) * dims);
	cells->distances = floats(cells, kb_padded(cells->count));
	cells->mixed = floats(cells, kb_padded(dims));
	mix_centroids(cells);
}

/*
 * Separating the classes is generalised matrix learning vector quantisation (Schneider,
 * Biehl and Hammer, 2009). With `own` and
 * `rival` a row's squared distances to the nearest centroid of its class and of any other, it
 * lowers the sum of a sigmoid of (own - rival) / (own + rival), a batch of rows at a time.
 */
typedef struct Batch
{
	/* Each row gives two terms: one that attracts a centroid, and one that repels. */
	int terms;
	int cell[2 * BATCH];
	float pull[2 * BATCH];
	float *gaps;       /* row - centroid, term after term */
	float *mixed_gaps; /* weighted, as blocks in which a term is a coordinate */
} Batch;

static void
add_term(const KbCells *cells, Batch *batch, const float *x, int cell, double pull, double total)
{
	const int dims = cells->dims, t = batch->terms++;
	const float *centroid = point(cells, cells->centroids, cell);
	float *gap = point(cells, batch->gaps, t);

	batch->cell[t] = cell;
	batch->pull[t] = (float) pull;
	for (int i = 0; i < dims; i++)
		gap[i] = x[i] - centroid[i];
	for (int i = 0; cells->mix != NULL && i < dims; i++)
		batch->mixed_gaps[kb_block_index(2 * BATCH, i, t)] = kb_map_clamp(
			(cells->mixed[i] - cells->blocks[kb_block_index(dims, cell, i)]) * pull / total);
}

/* Adds a row's two terms of the gradient to the batch. */
static void
add_row(const KbCells *cells, Batch *batch, int row)
{
	const float *x = point(cells, cells->x, row);
	const int start = cells->class_start[cells->row_class[row]];
	const int end = cells->class_start[cells->row_class[row] + 1];

	kb_cells_measure(cells, x);

	int own_cell = start + kb_kernels->argmin(cells->distances + start, end - start);
	double own = cells->distances[own_cell];

	for (int c = start; c < end; c++)
		cells->distances[c] = INFINITY;

	int rival_cell = kb_kernels->argmin(cells->distances, cells->count);
	double rival = cells->distances[rival_cell], total = own + rival + 1e-20;
	double margin = MARGIN_SHARPNESS * (own - rival) / total;
	double slope = 1 / ((1 + margin * margin) * sqrt(1 + margin * margin));

	add_term(cells, batch, x, own_cell, slope * rival / total, total);
	add_term(cells, batch, x, rival_cell, -slope * own / total, total);
}

static void
move_centroids(KbCells *cells, const Batch *batch, float rate)
{
	int *hits = cells->allocator->alloc(cells->count * sizeof(int));

	for (int t = 0; t < batch->terms; t++)
		hits[batch->cell[t]]++;
	for (int t = 0; t < batch->terms; t++)
	{
		/* A centroid that many rows of a batch pull on would overshoot. */
		int pulls = hits[batch->cell[t]];
		float step = rate * batch->pull[t] * (pulls > 4 ? 4 / (float) pulls : 1);
		float *centroid = point(cells, cells->centroids, batch->cell[t]);
		const float *gap = point(cells, batch->gaps, t);

		for (int i = 0; i < cells->dims; i++)
			centroid[i] = kb_map_clamp(centroid[i] + step * gap[i]);
	}
	cells->allocator->release(hits);
}

/* Changes the matrix by `rate` times the size that it started with, against the gradient. */
static void
move_mix(KbCells *cells, const Batch *batch, double rate)
{
	const int dims = cells->dims;
	const size_t width = kb_padded(dims);
	float *gradient = floats(cells, width * dims);
	double squares = 1e-20;

	for (int i = 0; i < dims; i++)
	{
		float column[2 * BATCH] = {0};

		for (int t = 0; t < batch->terms; t++)
			column[t] = point(cells, batch->gaps, t)[i];
		kb_block_scores(KB_POINTS_DOT, column, batch->mixed_gaps, 2 * BATCH, dims,
						gradient + i * width);
	}
	for (size_t i = 0; i < width * dims; i++)
		squares += (double) gradient[i] * gradient[i];
	rate *= sqrt(dims / squares);
	for (int i = 0; i < dims; i++)
		for (int j = 0; j < dims; j++)
			cells->mix[kb_block_index(dims, j, i)] -= (float) (rate * gradient[i * width + j]);
	cells->allocator->release(gradient);
}

void
kb_cells_separate(KbCells *cells)
{
	const int dims = cells->dims, size = cells->rows < BATCH ? cells->rows : BATCH;
	const int wanted = (int) fmax(EPOCHS * cells->rows / (double) BATCH, MIN_STEPS);
	const int steps = (int) fmin(wanted, MAX_WORK / size / cells->count / dims);
	Batch batch = {.gaps = floats(cells, (size_t) 2 * BATCH * dims)};

	if (dims <= KB_MAP_MAX_MIXED_DIMS)
	{
		batch.mixed_gaps = floats(cells, kb_padded(dims) * 2 * BATCH);
		cells->mix = floats(cells, kb_padded(dims) * dims);
		for (int i = 0; i < dims; i++)
			cells->mix[kb_block_index(dims, i, i)] = 1;
	}
	for (int step = 0; step < steps; step++)
	{
		float left = 1 - (float) step / (float) steps;

		batch.terms = 0;
		for (int n = 0; n < size; n++)
			add_row(cells, &batch, (step * size + n) % cells->rows);
		move_centroids(cells, &batch, CENTROID_RATE * left);
		if (cells->mix != NULL)
			move_mix(cells, &batch, MIX_RATE * left);
		mix_centroids(cells);
	}
}

/*
 * Cells are put in order by Ward's clustering, with each cluster held as a path: two clusters join
 * at their nearest ends. Then a run of cells of any length is compact, which the shortest path
 * through them would not give, and votes of any size stay local.
 */
typedef struct Path
{
	int length; /* 0 once it is part of another */
	int ends[2];
} Path;

typedef struct Ward
{
	int count;
	size_t width;
	float *gaps;  /* [a * width + b]: the squared distance between two cells */
	float *costs; /* the same for paths: the cost of joining them, or infinity */
	Path *paths;
	int *links; /* for each cell, the exclusive or of its neighbours' numbers, counted from 1 */
} Ward;

/* The nearest-neighbour chain: follows nearest neighbours from path *a to two paths that are each
 * other's nearest. */
static int
find_pair(const Ward *j, int *a)
{
	int b = kb_kernels->argmin(j->costs + *a * j->width, j->count);

	for (;;)
	{
		const float *from = j->costs + b * j->width;
		int c = kb_kernels->argmin(from, j->count);

		if (from[c] >= from[*a])
			return b;
		*a = b;
		b = c;
	}
}

/* Appends path b to path a, and updates the costs by the Lance-Williams formula. */
static void
join(Ward *j, int a, int b)
{
	const Path first = j->paths[a], second = j->paths[b];
	float *from_a = j->costs + a * j->width, *from_b = j->costs + b * j->width, gaps[4];

	for (int c = 0; c < j->count; c++)
	{
		double size = j->paths[c].length;

		if (size == 0 || c == a || c == b)
			continue;

		double cost = ((first.length + size) * from_a[c] + (second.length + size) * from_b[c] -
					   size * from_a[b]) /
					  (first.length + second.length + size);

		from_a[c] = j->costs[c * j->width + a] = (float) (cost > 0 ? fmin(cost, FLT_MAX) : 0);
		j->costs[c * j->width + b] = INFINITY;
	}
	from_a[b] = INFINITY;

	for (int way = 0; way < 4; way++)
		gaps[way] = j->gaps[first.ends[way / 2] * j->width + second.ends[way % 2]];

	int way = kb_kernels->argmin(gaps, 4), left = first.ends[way / 2], right = second.ends[way % 2];

	j->links[left] ^= right + 1;
	j->links[right] ^= left + 1;
	j->paths[a] =
		(Path){first.length + second.length, {first.ends[1 - way / 2], second.ends[1 - way % 2]}};
	j->paths[b].length = 0;
}

static void
order_class(const KbCells *cells, int *members, int count)
{
	const KbAllocator *allocator = cells->allocator;
	const size_t width = kb_padded(count);
	Ward j = {count,
			  width,
			  floats(cells, count * width),
			  floats(cells, count * width),
			  allocator->alloc(count * sizeof(Path)),
			  allocator->alloc(count * sizeof(int))};
	int *given = memcpy(allocator->alloc(count * sizeof(int)), members, count * sizeof(int)), a = 0;

	for (int m = 0; m < count; m++)
	{
		kb_cells_measure(cells, point(cells, cells->centroids, given[m]));
		for (int other = 0; other < count; other++)
			j.costs[m * width + other] = j.gaps[m * width + other] = cells->distances[given[other]];
		j.paths[m] = (Path){1, {m, m}};
		j.costs[m * width + m] = INFINITY;
	}
	for (int joins = 1; joins < count; joins++)
	{
		int b = find_pair(&j, &a);

		allocator->check_interrupts();
		join(&j, a, b);
	}
	for (int m = 0, before = -1, at = j.paths[a].ends[0]; m < count; m++)
	{
		int next = (j.links[at] ^ (before + 1)) - 1;

		members[m] = given[at];
		before = at;
		at = next;
	}
	allocator->release(j.gaps);
	allocator->release(j.costs);
}

void
kb_cells_order(const KbCells *cells, int *path, int length)
{
	for (int label = 0, start = 0, end = 0; label < cells->classes; label++, start = end)
	{
		while (end < length && path[end] < cells->class_start[label + 1])
			end++;
		if (end - start > 2)
			order_class(cells, path + start, end - start);
	}
}
