#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/simd/kernels.h"
#include "core/cluster/kmeans.h"
#include "index/cell_builder.h"
#include "index/search/heap.h"
#include "types/allocator.h"

/* A leaf's radius is judged by this many rows, each to its LADDER_K-th nearest. */
#define LADDER_ROWS 9
#define LADDER_K 10

static void *
allocate(size_t count, size_t bytes)
{
	return MemoryContextAllocHuge(CurrentMemoryContext, count * bytes);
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
kann_builder_load(KannIndex *index, KannCell *cell)
{
	const size_t size = cell->layout->tuple_bytes;
	const KannHead *head = cell->head;
	KannCellBuilder builder = {.level = head->level,
							   .first_rung = head->first_rung,
							   .ball = head->ball,
							   .centroid = kann_stored_centroid(cell),
							   .tuples = palloc0(size * head->count)};

	if (!kann_cell_tuples(cell, 0, head->count, builder.tuples))
		kann_corrupt(index->store.index, cell->block, "a cell changed under its lock");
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

KannValue
kann_row_value(const KannDescriptor *desc, const void *data, double *buffer)
{
	return kann_holds_bits(desc, 0) ? (KannValue){.data = data} : kann_value(desc, data, buffer);
}

void
kann_builder_values(const KannIndex *index, const KannCellBuilder *builder, KannValue *values)
{
	const KannDescriptor *desc = index->desc;
	const bool bits = kann_holds_bits(desc, builder->level);
	double *points = bits ? NULL : allocate(builder->count, sizeof(double) * desc->dims);

	for (size_t row = 0; row < (size_t) builder->count; row++)
	{
		const char *tuple = builder->tuples + row * desc->layout[builder->level].tuple_bytes;

		values[row] = bits ? (KannValue){*(const KannRef *) tuple, kann_tuple_bits(desc, tuple)}
						   : kann_decode(desc, builder->level, builder->centroid, tuple,
										 points + row * desc->dims);
	}
}

static KbPoints
points_of(const KannDescriptor *desc, int level, const KannValue *values, int count)
{
	KbPoints points = kann_points(desc, level);

	points.item = allocate(count, sizeof(void *));
	for (; points.count < count; points.count++)
		points.item[points.count] = kann_item(points, &values[points.count]);
	kb_points_frame(&kb_palloc, &points, NULL);
	return points;
}

static void
find_centroid(const KannDescriptor *desc, const KannValue *values, KannCellBuilder *builder)
{
	const KbPoints points = points_of(desc, builder->level, values, builder->count);
	float *mean = palloc(sizeof(float) * desc->dims);
	double *routing_centroid = palloc(sizeof(double) * desc->dims);
	KbLengths lengths = {0};

	kb_mean(points, mean);
	builder->centroid = palloc(sizeof(double) * desc->dims);
	kb_frame_widen(points.frame, mean, 1, builder->centroid);
	kb_add_lengths(points, &lengths);
	kb_move_to_sphere(points, lengths, mean);
	kb_frame_widen(points.frame, mean, 1, routing_centroid);
	builder->routing_centroid = routing_centroid;
}

const double *
kann_routing_centroid(KannIndex *index, KannCell *cell)
{
	KannCellBuilder builder;
	KannValue *values;

	builder = kann_builder_load(index, cell);
	if (builder.count == 0)
		return builder.centroid ? builder.centroid : index->desc->inner_coder.zeros;
	values = allocate(builder.count, sizeof(KannValue));
	kann_builder_values(index, &builder, values);
	find_centroid(index->desc, values, &builder);
	return builder.routing_centroid;
}

/* Keeps the `room` least values that it is given, in order. They start huge. */
static void
keep_least(int *least, int capacity, int value)
{
	for (int i = capacity - 1; i >= 0 && value < least[i]; i--)
		least[i] = i > 0 ? Max(least[i - 1], value) : value;
}

static int
typical_radius(const KannDescriptor *desc, const KannCellBuilder *builder)
{
	const size_t size = desc->layout[0].tuple_bytes;
	int radii[LADDER_ROWS / 2 + 1], distances[LADDER_K + 1];

	memset(radii, 0x7f, sizeof radii);
	for (int i = 0; i < LADDER_ROWS; i++)
	{
		const uint8 *query = kann_tuple_bits(
			desc, builder->tuples + (size_t) (i * builder->count / LADDER_ROWS) * size);

		memset(distances, 0x7f, sizeof distances);
		for (int row = 0; row < builder->count; row++)
			keep_least(
				distances, lengthof(distances),
				(int) kb_kernels->hamming(
					query, kann_tuple_bits(desc, builder->tuples + row * size), desc->code_bytes));
		keep_least(radii, lengthof(radii), distances[LADDER_K]);
	}
	return radii[LADDER_ROWS / 2];
}

void
kann_builder_add_ladder(const KannDescriptor *desc, KannCellBuilder *builder)
{
	const bool judged = builder->count > LADDER_K;
	int radius;

	if (builder->level != 0 || desc->rung_words == 0)
		return;
	radius = judged ? typical_radius(desc, builder) : desc->params.length / 32;
	/* Where neighbours differ in many bits, the bits themselves tell more than their parities. */
	if (desc->params.sketch_bits == KANN_AUTOMATIC &&
		(!judged || radius > desc->params.length / 16))
		return;
	builder->first_rung =
		Min(Max(kb_rung_for(radius) - 1, KB_FIRST_RUNG), KB_LAST_RUNG - KANN_RUNGS + 1);
	for (size_t row = 0; row < (size_t) builder->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		kann_encode_rungs(desc, builder->first_rung,
						  builder->tuples + row * desc->layout[0].tuple_bytes);
	}
}

KannCellBuilder
kann_builder_make(const KannIndex *index, int level, const KannValue *values, int count)
{
	const KannDescriptor *desc = index->desc;
	const size_t size = desc->layout[level].tuple_bytes;
	KannCellBuilder builder = {.level = level, .tuples = allocate(count, size), .count = count};

	find_centroid(desc, values, &builder);
	for (int row = 0; row < count; row++)
		kann_encode(desc, level, builder.centroid, &builder.ball, &values[row],
					builder.tuples + row * size);
	kann_builder_add_ladder(desc, &builder);
	return builder;
}

/*
 * A code keeps the error that it got in a larger cell. Where that is no longer small beside the
 * cell, the row's vector is read from the table again. Returns whether any was.
 */
static bool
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
	}
	if (heap != NULL)
		kann_heap_close(heap);
	return heap != NULL;
}

int
kann_bisect(const KannIndex *index, int level, KannValue *values, int count)
{
	const KannDescriptor *desc = index->desc;
	KbPoints points = points_of(desc, level, values, count);
	KannValue *before = allocate(count, sizeof(KannValue));
	int *order = allocate(count, sizeof(int));
	int first;

	if (level == 0 && index->heap != NULL &&
		reread_vectors(index, values, count, points.frame->unit * kb_diagonal(&desc->coder) / 32))
		kb_points_frame(&kb_palloc, &points, NULL);
	memcpy(before, values, sizeof(KannValue) * count);
	first = kb_bisect(&kb_palloc, points, order);
	for (int row = 0; row < count; row++)
		values[row] = before[order[row]];
	pfree(before);
	return first;
}
