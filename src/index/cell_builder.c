/* Making the contents of cells from rows: their centroid and encoding. */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/cluster/kmeans.h"
#include "core/math/topk.h"
#include "index/cell_builder.h"
#include "index/ladder.h"
#include "index/search/heap.h"
#include "index/weights.h"
#include "types/allocator.h"

/* A cell's spacing is judged by this many of its rows. */
#define JUDGED_ROWS 16

/* A row this many units of the frame from the median is left out of the centroid. */
#define OUTLIER_UNITS 16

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
	double *points = kann_holds_bits(desc, builder->level)
						 ? NULL
						 : allocate(builder->count, sizeof(double) * desc->dims);

	for (size_t row = 0; row < (size_t) builder->count; row++)
		values[row] =
			kann_decode(desc, builder->level, builder->centroid, builder->tuples + row * size,
						points ? points + row * desc->dims : NULL);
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

/* The mean has no bound on an outlier's influence, so outliers from the frame's median go. */
static KbPoints
without_outliers(KbPoints points)
{
	const double reach = OUTLIER_UNITS * points.frame->unit;
	int kept = 0;

	for (int i = 0; i < points.count && points.form == KB_DOUBLES; i++)
		if (kb_kernels->widest_gap(points.item[i], points.frame->origin, points.dims) <= reach)
			points.item[kept++] = points.item[i];
	points.count = kept > 0 ? kept : points.count;
	return points;
}

static void
find_centroid(const KannDescriptor *desc, const KannValue *values, KannCellBuilder *builder)
{
	const KbPoints points =
		without_outliers(points_of(desc, builder->level, values, builder->count));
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

	for (int i = 0; i < JUDGED_ROWS; i++)
	{
		const KannValue *a = &values[(int64) i * count / JUDGED_ROWS],
						*b = &values[(a - values + count / 2) % count];

		kb_topk_push(
			&least,
			fmax(kb_float_distance(desc->coder.l1 ? KB_L1 : KB_L2, a->point, b->point, desc->dims) -
					 a->recon_error - b->recon_error,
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

	Assert(count > 0 && !kann_is_list(level));
	/* The tolerance is a few times the error of a fresh code. */
	if (can_reread(index, level))
		reread_vectors(index, values, count,
					   spacing(desc, values, count) / (desc->coder.sq12 ? 384 : 32));
	builder.tuples = allocate(count, size);
	find_centroid(desc, values, &builder);
	for (int row = 0; row < count; row++)
		kann_encode(desc, level, builder.centroid, &builder.ball, &values[row],
					builder.tuples + row * size);
	kann_add_ladder(desc, &builder);
	kann_order_by_weight(desc, &builder);
	return builder;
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
	first = kb_bisect(&kb_palloc, points_of(index->desc, level, values, count), order);
	for (int row = 0; row < count; row++)
		values[row] = before[order[row]];
	pfree(before);
	return first;
}
