/* Making the contents of cells from rows: their centroid and encoding. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/cluster/kmeans.h"
#include "core/math/topk.h"
#include "index/cell_builder.h"
#include "index/ladder.h"
#include "index/search/heap.h"
#include "index/weights.h"
#include "types/allocator.h"

/* A cell's spacing, and its rows' lengths, are judged by this many rows. */
#define JUDGED_ROWS 16

/* A split finds its direction from this many rows. */
#define SAMPLE_ROWS 256

/* A row this many units of the frame from the median is left out of the centroid. */
#define OUTLIER_UNITS 16

static void *
allocate(size_t count, size_t bytes)
{
	return MemoryContextAllocHuge(CurrentMemoryContext, count * bytes);
}

static double *
new_point(const KannDescriptor *desc)
{
	return palloc(sizeof(double) * desc->dims);
}

double *
kann_stored_centroid(KannCell *cell)
{
	const int bytes = cell->layout->column[KANN_CENTROID].row_bytes;
	double *centroid = bytes > 0 ? palloc(bytes) : NULL;

	if (centroid != NULL && !kann_cell_centroid(cell, centroid))
		kann_corrupt(cell->store->index, cell->block, "a cell changed under its lock");
	return centroid;
}

KannCellBuilder
kann_builder_load(KannCell *cell)
{
	const size_t size = cell->layout->tuple_bytes;
	const KannHead *head = cell->head;
	KannCellBuilder builder = {.level = head->level,
							   .variant = head->variant,
							   .ball = head->ball,
							   .centroid = kann_stored_centroid(cell),
							   .tuples = palloc0(size * head->count)};

	if (!kann_cell_tuples(cell, 0, head->count, builder.tuples))
		kann_corrupt(cell->store->index, cell->block, "a cell changed under its lock");
	for (int row = 0; row < head->count; row++)
		if (((KannRef *) (builder.tuples + row * size))->tag != 0)
			memmove(builder.tuples + builder.count++ * size, builder.tuples + row * size, size);
	return builder;
}

KbPoints
kann_points(const KannDescriptor *desc, int level)
{
	if (!kann_holds_bits(desc, level))
		return (KbPoints){KB_DOUBLES, desc->dims, (int) sizeof(double) * desc->dims};
	return (KbPoints){desc->metric == KB_JACCARD ? KB_UNIT_BITS : KB_BITS, desc->dims,
					  desc->code_bytes};
}

void
kann_builder_values(const KannIndex *index, const KannCellBuilder *builder, KannValue *values)
{
	const KannDescriptor *desc = index->desc;
	const size_t size = desc->layout[builder->level].tuple_bytes;
	double *buffer = kann_holds_bits(desc, builder->level) ? NULL : new_point(desc);
	/* Only reread_vectors writes here, so most of these pages are never touched. */
	double *points = buffer ? allocate(builder->count, sizeof(double) * desc->dims) : NULL;

	for (size_t row = 0; row < (size_t) builder->count; row++)
	{
		const char *tuple = builder->tuples + row * size;

		values[row] = kann_decode(desc, builder->level, builder->centroid, tuple, buffer);
		if (buffer == NULL)
			continue;
		values[row].point = points + row * desc->dims;
		values[row].tuple = tuple;
		values[row].centroid = builder->centroid;
	}
}

/* The value, with its point in the buffer if it stands for a tuple. */
static KannValue
decoded(const KannDescriptor *desc, int level, const KannValue *value, double *buffer)
{
	return value->tuple ? kann_decode(desc, level, value->centroid, value->tuple, buffer) : *value;
}

/* Reads values one at a time, in a frame that is fitted to a few of them. */
typedef struct Reader
{
	const KannDescriptor *desc;
	int level;
	double *buffer;
	KbPoints one; /* the value last read */
} Reader;

static Reader
open_reader(const KannDescriptor *desc, int level, const KannValue *values, int count)
{
	KbPoints few = kann_points(desc, level);
	double *buffer;

	few.count = Min(count, KB_FRAME_ROWS);
	few.item = allocate(few.count, sizeof(void *));
	buffer = allocate(few.count, sizeof(double) * desc->dims);
	for (size_t i = 0; i < (size_t) few.count; i++)
	{
		const KannValue value =
			decoded(desc, level, &values[i * (count / few.count)], buffer + i * desc->dims);

		few.item[i] = kann_item(few, &value);
	}
	kb_points_frame(&kb_palloc, &few, NULL);
	few.count = 1;
	return (Reader){desc, level, buffer, few};
}

static void
read_value(Reader *reader, const KannValue *value)
{
	const KannValue whole = decoded(reader->desc, reader->level, value, reader->buffer);

	CHECK_FOR_INTERRUPTS();
	reader->one.item[0] = kann_item(reader->one, &whole);
}

/* The mean has no bound on an outlier's influence, so outliers from the frame's median go. */
static bool
is_outlier(KbPoints one)
{
	return one.form == KB_DOUBLES &&
		   kb_kernels->widest_gap(one.item[0], one.frame->origin, one.dims) >
			   OUTLIER_UNITS * one.frame->unit;
}

static void
find_centroid(const KannDescriptor *desc, const KannValue *values, KannCellBuilder *builder)
{
	Reader reader = open_reader(desc, builder->level, values, builder->count);
	const KbPoints one = reader.one;
	float *first = palloc0(sizeof(float) * desc->dims), *mean = palloc0(sizeof(float) * desc->dims);
	double *routing_centroid = new_point(desc);
	KbLengths lengths = {0};
	int kept = 0;

	/* Summing the gaps from the first point makes the mean of equal points exact. */
	for (int row = 0; row < builder->count; row++)
	{
		read_value(&reader, &values[row]);
		if (is_outlier(one))
			continue;
		if (kept == 0)
			memcpy(first, kb_point(&one, 0), sizeof(float) * desc->dims);
		if (kept++ % Max(builder->count / JUDGED_ROWS, 1) == 0)
			kb_add_lengths(one, &lengths);
		kb_add_gaps(one, first, mean);
	}
	for (int i = 0; i < desc->dims && kept > 0; i++)
		mean[i] = first[i] + mean[i] / (float) kept;
	builder->centroid = new_point(desc);
	kb_frame_widen(one.frame, mean, 1, builder->centroid);
	kb_move_to_sphere(one, lengths, mean);
	kb_frame_widen(one.frame, mean, 1, routing_centroid);
	builder->routing_centroid = routing_centroid;
	pfree(reader.buffer);
}

const double *
kann_routing_centroid(KannIndex *index, KannCell *cell)
{
	KannCellBuilder builder;
	KannValue *values;

	builder = kann_builder_load(cell);
	if (builder.count == 0)
		return builder.centroid ? builder.centroid : index->desc->inner_coder.zeros;
	values = allocate(builder.count, sizeof(KannValue));
	kann_builder_values(index, &builder, values);
	find_centroid(index->desc, values, &builder);
	return builder.routing_centroid;
}

/* A lower bound on the distance between two of the rows, that three quarters of pairs exceed. */
static double
spacing(const KannDescriptor *desc, const KannValue *values, int count)
{
	KbTopK least = {(KbTopKEntry[JUDGED_ROWS / 4]){{0}}, JUDGED_ROWS / 4};
	double *buffer[] = {new_point(desc), new_point(desc)};

	for (int i = 0; i < JUDGED_ROWS; i++)
	{
		const int64 row = (int64) i * count / JUDGED_ROWS;
		const KannValue a = decoded(desc, 0, &values[row], buffer[0]),
						b = decoded(desc, 0, &values[(row + count / 2) % count], buffer[1]);

		kb_topk_push(
			&least,
			fmax(kb_float_distance(desc->coder.l1 ? KB_L1 : KB_L2, a.point, b.point, desc->dims) -
					 a.recon_error - b.recon_error,
				 0),
			0);
	}
	return kb_topk_threshold(&least);
}

/*
 * A code keeps the reconstruction error that it got in an earlier cell. Where that exceeds the
 * tolerance, the row's vector is read from the table again. Leaves no buffer pinned.
 */
static void
reread_vectors(const KannIndex *index, KannValue *values, int count, double tolerance)
{
	KannHeap *heap = NULL;

	for (KannValue *value = values; value < values + count; value++)
	{
		const void *data;
		KannValue fresh;

		if (value->recon_error <= tolerance || isinf(value->recon_error))
			continue;
		if (heap == NULL)
			heap = kann_heap_open(index, SnapshotSelf);
		data = kann_heap_fetch(heap, value->ref) ? kann_heap_data(heap) : NULL;
		if (data == NULL)
			continue;
		fresh = kann_value(index->desc, data, (double *) value->point);
		if (fresh.point == NULL)
			continue;
		memmove((double *) value->point, fresh.point, sizeof(double) * index->desc->dims);
		value->recon_error = fresh.recon_error;
		value->tuple = NULL;
	}
	if (heap != NULL)
		kann_heap_close(heap);
}

static bool
can_reread(const KannIndex *index, int level)
{
	return level == 0 && index->heap != NULL && !kann_holds_bits(index->desc, level);
}

KannCellBuilder
kann_builder_make(const KannIndex *index, int level, KannValue *values, int count)
{
	const KannDescriptor *desc = index->desc;
	KannCellBuilder builder = {.level = level, .count = count};
	const size_t size = desc->layout[level].tuple_bytes;
	double *buffer = new_point(desc);

	Assert(count > 0 && !kann_is_list(level));
	/* The tolerance is a few times the error of a fresh code. */
	if (can_reread(index, level))
		reread_vectors(index, values, count,
					   spacing(desc, values, count) / (desc->coder.sq12 ? 384 : 32));
	builder.tuples = allocate(count, size);
	find_centroid(desc, values, &builder);
	for (int row = 0; row < count; row++)
	{
		const KannValue value = decoded(desc, level, &values[row], buffer);

		kann_encode(desc, level, builder.centroid, &builder.ball, &value,
					builder.tuples + row * size);
	}
	kann_add_ladder(desc, &builder);
	kann_order_by_weight(desc, &builder);
	return builder;
}

/* The centroids of 2-means on a sample of the values. */
static const KbCentroids *
two_means(Reader *reader, const KannValue *values, int count)
{
	KbPoints few = reader->one;
	const KbCentroids *centroids;
	char *items;

	few.form = KB_FLOATS;
	few.bytes = (int) sizeof(float) * few.dims;
	few.count = Min(count, SAMPLE_ROWS);
	few.item = allocate(few.count, sizeof(void *));
	items = allocate(few.count, few.bytes);
	for (size_t i = 0; i < (size_t) few.count; i++)
	{
		read_value(reader, &values[i * count / few.count]);
		few.item[i] = memcpy(items + i * few.bytes, kb_point(&reader->one, 0), few.bytes);
	}
	centroids = kb_kmeans(&kb_palloc, few, 2, (uint64) count);
	pfree(items);
	return centroids;
}

/* Each value's place on the line between two centroids, as a point of one dimension. */
static KbPoints
project(const KannDescriptor *desc, int level, const KannValue *values, int count)
{
	Reader reader = open_reader(desc, level, values, count);
	const KbCentroids *ends = two_means(&reader, values, count);
	KbPoints line = {KB_DOUBLES, 1, sizeof(double), count, allocate(count, sizeof(void *))};
	double *place = allocate(count, sizeof(double));

	for (int row = 0; row < count; row++)
	{
		const float *point;

		read_value(&reader, &values[row]);
		point = kb_point(&reader.one, 0);
		place[row] = kb_squared_distance(point, kb_centroid(ends, 0), desc->dims) -
					 kb_squared_distance(point, kb_centroid(ends, 1), desc->dims);
		line.item[row] = &place[row];
	}
	pfree(reader.buffer);
	kb_points_frame(&kb_palloc, &line, NULL);
	line.zero = NULL;
	return line;
}

int
kann_bisect(const KannIndex *index, int level, KannValue *values, int count)
{
	KannValue *before = allocate(count, sizeof(KannValue));
	int *order = allocate(count, sizeof(int));
	int first;

	if (can_reread(index, level))
		reread_vectors(index, values, count, spacing(index->desc, values, count) / 32);
	memcpy(before, values, sizeof(KannValue) * count);
	first = kb_bisect(&kb_palloc, project(index->desc, level, values, count), order);
	for (int row = 0; row < count; row++)
		values[row] = before[order[row]];
	pfree(before);
	return first;
}
