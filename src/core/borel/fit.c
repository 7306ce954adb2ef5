/* Fitting maps to a sample: quantiles, or the scaling, statistics and stored form of cells. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/borel/cells.h"
#include "core/borel/fit.h"
#include "core/search/neighbor.h"
#include "core/simd/blocks.h"

/* Every key costs a pass over the centroids, so they are bounded in number and in size. */
#define MAX_CELLS 2048
#define MAX_CENTROID_VALUES (1 << 18)
#define ROWS_PER_CELL 4
#define ROWS_PER_LABELLED_CELL 8

/* A column's scale comes from this many rows, winsorized at one in TAIL at each end. */
#define SCALE_ROWS 4096
#define TAIL 500

#define CALIBRATION_QUERIES 256
#define CALIBRATION_NEIGHBOURS 10
#define CALIBRATION_RECALL 0.99

static int
least(int a, int b)
{
	return a < b ? a : b;
}

static double
within(double x, double lo, double hi)
{
	return x < lo ? lo : x > hi ? hi : x;
}

/* Sorts the finite values that coordinate i has in the first `rows` rows, and returns their number.
 */
static int
sort_column(const KbSample *sample, int rows, int i, double *column, const KbAllocator *allocator)
{
	int count = 0;

	allocator->check_interrupts();
	for (int row = 0; row < rows; row++)
		if (isfinite(sample->rows[row].x[i]))
			column[count++] = sample->rows[row].x[i];
	qsort(column, count, sizeof(double), kb_compare_doubles);
	return count;
}

static KbMap *
new_map(const KbMap *header, const KbAllocator *allocator)
{
	KbMap *map = allocator->alloc(kb_map_bytes(header));

	*map = *header;
	map->format = KB_MAP_FORMAT;
	return map;
}

KbMap *
kb_fit_quantiles(const KbSample *sample, const KbAllocator *allocator)
{
	/* A key could not tell finer intervals apart; pooled coordinates need a few. */
	const int digits = (KB_KEY_BITS + sample->dims - 1) / sample->dims;
	const int intervals = digits >= 7 ? KB_MAX_KNOTS - 1 : digits >= 4 ? 1 << digits : 16;
	KbMap *map =
		new_map(&(KbMap){.kind = KB_MAP_QUANTILES, .dims = sample->dims, .count = intervals + 1},
				allocator);
	double *column = allocator->alloc(sample->count * sizeof(double)), *knot = map->data;

	for (int i = 0; i < sample->dims; i++)
	{
		sort_column(sample, sample->count, i, column, allocator);
		for (int k = 0; k <= intervals; k++)
			*knot++ = column[least(k * sample->count / intervals, sample->count - 1)];
	}
	allocator->release(column);
	return map;
}

/* Rounds knots to about an eighth of the gap to the nearest other one, which keeps their order. */
static void
round_knots(const double *exact, int count, double *knots)
{
	for (int k = 0; k < count; k++)
	{
		double half_gap = fabs(exact[k]) / 2;
		int exponent;

		for (int other = 0; other < count; other++)
			if (exact[other] != exact[k])
				half_gap = fmin(half_gap, fabs(exact[other] / 2 - exact[k] / 2));
		(void) frexp(half_gap, &exponent);
		knots[k] = half_gap > DBL_MIN
					   ? within(ldexp(rint(ldexp(exact[k], 3 - exponent)), exponent - 3), -DBL_MAX,
								DBL_MAX)
					   : exact[k];
	}
}

KbMap *
kb_fit_index_map(const KbSample *sample, const KbAllocator *allocator)
{
	/* About 2 kB in all: before PostgreSQL 18, an index's definition must fit in a catalog page. */
	const int dims = sample->dims, count = dims <= 2 ? 129 : dims <= 4 ? 65 : dims <= 8 ? 33 : 17;
	const int below = dims <= 8 ? 2 : 1, above = 2 * below - 1, inner = count - below - above;
	KbMap *map =
		new_map(&(KbMap){.kind = KB_MAP_QUANTILES, .dims = dims, .count = count}, allocator);
	double *column = allocator->alloc((sample->count + KB_MAX_KNOTS) * sizeof(double));

	for (int i = 0; i < dims; i++)
	{
		int values = sort_column(sample, sample->count, i, column, allocator);
		double knots[KB_MAX_KNOTS], *first = knots + below, *last = first + inner - 1, reach;

		/* With no data, spread the knots over both signs and many magnitudes. */
		for (const bool none = values == 0; none && values < KB_MAX_KNOTS; values++)
			column[values] = copysign(ldexp(1, abs(values - KB_MAX_KNOTS / 2) - 10),
									  values - KB_MAX_KNOTS / 2.0);
		for (int k = 0; k < inner; k++)
			first[k] = column[least(k * values / (inner - 1), values - 1)];

		/* Outer knots at 1/2, 4 and 32 times the range keep later rows, such as later times, apart.
		 */
		reach = *last > *first ? *last / 2 - *first / 2 : fmax(fabs(*last), 1);
		for (int k = 1; k <= above; k++)
		{
			last[k] = fmin(*last + ldexp(reach, 3 * k - 3), DBL_MAX);
			if (k <= below)
				first[-k] = fmax(*first - ldexp(reach, 3 * k - 3), -DBL_MAX);
		}
		round_knots(knots, count, map->data + (size_t) i * count);
	}
	allocator->release(column);
	return map;
}

/* Numbers the classes as they first appear, so that their names do not matter. */
static void
number_classes(KbCells *cells, const KbSample *sample)
{
	double *labels = cells->allocator->alloc(KB_MAP_MAX_CLASSES * sizeof(double));

	cells->row_class = cells->allocator->alloc(cells->rows * sizeof(int));
	for (int row = 0; row < cells->rows; row++)
	{
		int label = 0;

		while (label < cells->classes && labels[label] != sample->rows[row].value)
			label++;
		if (label == cells->classes)
			labels[cells->classes++] = sample->rows[row].value;
		cells->row_class[row] = label;
	}
}

typedef struct Column
{
	double median;
	double half_range; /* 0 if constant */
	double deviation;  /* as a share of the range */
	double explained;  /* the share of its variance that lies between the classes */
} Column;

/* The statistics of column i. */
static Column
describe_column(const KbCells *cells, const KbSample *sample, int i)
{
	const int rows = least(cells->rows, SCALE_ROWS);
	double *sorted = cells->allocator->alloc((rows + 2 * cells->classes) * sizeof(double));
	double *sums = sorted + rows, *sizes = sums + cells->classes;

	sort_column(sample, rows, i, sorted, cells->allocator);

	double lo = sorted[rows / TAIL], hi = sorted[rows - 1 - rows / TAIL];
	double mean = 0, squares = 0, between = 0;

	/* Winsorizing would erase a flag that is rarely set. */
	if (lo == hi)
		for (int row = 0; row < cells->rows; row++)
		{
			lo = within(sample->rows[row].x[i], -DBL_MAX, lo);
			hi = within(sample->rows[row].x[i], hi, DBL_MAX);
		}

	Column column = {.median = sorted[rows / 2], .half_range = hi / 2 - lo / 2};

	if (column.half_range > 0)
	{
		for (int row = 0; row < cells->rows; row++)
		{
			double u = kb_map_scale(within(sample->rows[row].x[i], lo, hi), column.median,
									column.half_range);

			mean += u / cells->rows;
			squares += u * u / cells->rows;
			sums[cells->row_class[row]] += u;
			sizes[cells->row_class[row]]++;
		}
		for (int label = 0; label < cells->classes; label++)
			between += sums[label] * sums[label] / sizes[label] / cells->rows;
		column.deviation = sqrt(squares - mean * mean);
		column.explained = within((between - mean * mean) / (squares - mean * mean), 0, 1);
	}
	cells->allocator->release(sorted);
	return column;
}

/*
 * Without labels, a column's unit is the geometric mean of its range and its deviation: the
 * deviation alone overweights a column that is nearly always zero. With labels, a standardised
 * column is weighted by what the classes explain of it. The floor keeps columns that matter only
 * together, such as those of an exclusive or, for the matrix to find. Returns the widest half
 * range.
 */
static double
choose_units(const KbCells *cells, const KbSample *sample, double *origin, double *unit)
{
	Column *columns = cells->allocator->alloc(cells->dims * sizeof(Column));
	double best = 0, widest = DBL_MIN;

	for (int i = 0; i < cells->dims; i++)
	{
		columns[i] = describe_column(cells, sample, i);
		best = within(columns[i].explained, best, 1);
		widest = within(columns[i].half_range, widest, DBL_MAX);
	}

	double floor = 0.02 * best + (double) cells->classes / cells->rows;

	for (int i = 0; i < cells->dims; i++)
	{
		const Column *column = &columns[i];
		double share = cells->classes == 1 ? sqrt(column->deviation)
										   : column->deviation / sqrt(column->explained + floor);

		origin[i] = column->median;
		unit[i] =
			column->half_range > 0 ? within(column->half_range * share, DBL_MIN, DBL_MAX) : DBL_MAX;
	}
	return widest;
}

/* The sample's rows, scaled; `stride` is 0 if all coordinates share a unit. */
static float *
scale_rows(const KbSample *sample, const double *origin, const double *unit, size_t stride,
		   const KbAllocator *allocator)
{
	float *x = allocator->alloc((size_t) sample->count * sample->dims * sizeof(float)), *next = x;

	for (int row = 0; row < sample->count; row++)
		for (int i = 0; i < sample->dims; i++)
			*next++ = kb_map_scale(sample->rows[row].x[i], origin[i], unit[i * stride]);
	return x;
}

/* How many cells, nearest first, a sampled row must visit to meet nearly all its neighbours. */
static uint16_t
count_probes(const KbMap *map, const float *centroids, const float *x, const int *row_cell,
			 int rows, const KbAllocator *allocator)
{
	const int dims = map->dims, queries = least(rows, CALIBRATION_QUERIES);
	const int neighbours = least(rows - 1, CALIBRATION_NEIGHBOURS);
	float *blocks = allocator->alloc(kb_padded(rows) * dims * sizeof(float));
	float *to_rows = allocator->alloc(kb_padded(rows) * sizeof(float));
	float *to_cells = allocator->alloc(kb_padded(map->count) * sizeof(float));
	int *met = allocator->alloc(map->count * sizeof(int)), visits = 0;

	for (int row = 0; row < rows; row++)
		kb_block_put(blocks, dims, row, x + (size_t) row * dims);
	for (int query = 0; query < queries; query++)
	{
		allocator->check_interrupts();
		kb_block_scores(KB_POINTS_L2, x + (size_t) query * dims, blocks, dims, rows, to_rows);
		kb_block_scores(KB_POINTS_L2, x + (size_t) query * dims, centroids, dims, map->count,
						to_cells);
		to_rows[query] = INFINITY;
		to_cells[row_cell[query]] = -1;
		for (int n = 0; n < neighbours; n++)
		{
			int row = kb_kernels->argmin(to_rows, rows), nearer = 0;

			for (int cell = 0; cell < map->count; cell++)
				nearer += to_cells[cell] < to_cells[row_cell[row]];
			met[nearer]++;
			to_rows[row] = INFINITY;
		}
	}
	for (int total = 0; visits == 0 || total < CALIBRATION_RECALL * queries * neighbours;)
		total += met[visits++];
	allocator->release(blocks);
	return (uint16_t) visits;
}

/* The rows of the sample that are nearest to one centroid. */
typedef struct Members
{
	int count;
	int place;      /* the cell's number in the map */
	double squares; /* the sum of their squared distances to it */
} Members;

/* Assigns each row to its cell, and leaves the rows mixed. */
static Members *
assign_rows(const KbCells *cells, int *row_cell)
{
	Members *members = cells->allocator->alloc(cells->count * sizeof(Members));

	for (int row = 0; row < cells->rows; row++)
	{
		float *x = cells->x + (size_t) row * cells->dims;

		kb_cells_measure(cells, x);
		memcpy(x, cells->mixed, cells->dims * sizeof(float));
		row_cell[row] = kb_kernels->argmin(cells->distances, cells->count);
		members[row_cell[row]].count++;
		members[row_cell[row]].squares += cells->distances[row_cell[row]];
	}
	return members;
}

/* Stores the cells of `path`, in its order, and renumbers `row_cell` to match. */
static void
store_cells(KbMap *map, const KbCells *cells, const int *path, Members *members, int *row_cell,
			const float *plain)
{
	const KbMapParts parts = kb_map_parts(map);
	const int dims = map->dims;

	if (map->mixed)
		memcpy(parts.mix, cells->mix, kb_padded(dims) * dims * sizeof(float));
	for (int p = 0; p < map->count; p++)
	{
		const float spread =
			kb_map_clamp(sqrt(members[path[p]].squares / members[path[p]].count / dims));

		for (int i = 0; i < dims; i++)
			parts.centroids[kb_block_index(dims, p, i)] =
				cells->blocks[kb_block_index(dims, path[p], i)];
		/* A cell of one row has no spread of its own. */
		parts.spread[p] = spread > 0 ? spread : 0.125F;
		members[path[p]].place = p;
	}
	for (int row = 0; row < cells->rows; row++)
	{
		const Members *cell = &members[row_cell[row]];

		row_cell[row] = cell->place;
		for (int i = 0; i < dims; i++)
		{
			float *mean = &parts.means[kb_block_index(dims, cell->place, i)];

			*mean = kb_map_clamp(*mean + (double) plain[(size_t) row * dims + i] / cell->count);
		}
	}
}

KbMap *
kb_fit_cells(const KbSample *sample, bool labelled, const KbAllocator *allocator)
{
	const int dims = sample->dims, rows = sample->count;
	KbCells cells = {.allocator = allocator, .dims = dims, .rows = rows};
	double *origin = allocator->alloc(2 * sizeof(double) * dims), *unit = origin + dims;

	number_classes(&cells, sample);

	double plain_unit = choose_units(&cells, sample, origin, unit);
	int size = cells.classes > 1 ? ROWS_PER_LABELLED_CELL : ROWS_PER_CELL;

	cells.x = scale_rows(sample, origin, unit, 1, allocator);
	kb_cells_cluster(&cells,
					 least((rows + size - 1) / size, least(MAX_CELLS, MAX_CENTROID_VALUES / dims)));
	if (cells.classes > 1)
		kb_cells_separate(&cells);

	int *row_cell = allocator->alloc(rows * sizeof(int));
	Members *members = assign_rows(&cells, row_cell);
	int *path = allocator->alloc(cells.count * sizeof(int)), length = 0;

	for (int cell = 0; cell < cells.count; cell++)
		if (members[cell].count > 0)
			path[length++] = cell;
	kb_cells_order(&cells, path, length);

	KbMap *map = new_map(&(KbMap){.kind = KB_MAP_CELLS,
								  .mixed = cells.mix != NULL,
								  .dims = dims,
								  .count = length,
								  .classes = labelled ? cells.classes : 0,
								  .plain_unit = plain_unit},
						 allocator);
	const KbMapParts parts = kb_map_parts(map);
	float *plain = scale_rows(sample, origin, &plain_unit, 0, allocator);

	memcpy(parts.origin, origin, dims * sizeof(double));
	memcpy(parts.unit, unit, dims * sizeof(double));
	store_cells(map, &cells, path, members, row_cell, plain);
	map->visits[KB_SPACE_PLAIN] = count_probes(map, parts.means, plain, row_cell, rows, allocator);
	map->visits[KB_SPACE_FITTED] =
		count_probes(map, parts.centroids, cells.x, row_cell, rows, allocator);
	return map;
}
