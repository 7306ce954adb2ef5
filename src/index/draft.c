#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "core/kernels.h"
#include "core/kmeans.h"
#include "index/draft.h"
#include "index/heap.h"
#include "types/host.h"

/* A leaf's radius is judged by this many rows, each to its LADDER_K-th nearest. */
#define LADDER_ROWS 9
#define LADDER_K 10

static void *
allocate(size_t count, size_t bytes)
{
	return MemoryContextAllocHuge(CurrentMemoryContext, count * bytes);
}

double *
kann_stored_centre(KannCell *cell)
{
	const int bytes = cell->layout->column[KANN_CENTRE].row_bytes;
	double *centre = bytes > 0 ? palloc(bytes) : NULL;

	if (centre != NULL && !kann_cell_centre(cell, centre))
		kann_corrupt(cell->store->index, cell->block, "a cell changed under its lock");
	return centre;
}

KannDraft
kann_draft_load(KannIndex *index, KannCell *cell)
{
	const size_t size = cell->layout->image_bytes;
	const KannHead *head = cell->head;
	KannDraft draft = {.level = head->level,
					   .first_rung = head->first_rung,
					   .ball = head->ball,
					   .centre = kann_stored_centre(cell),
					   .images = palloc0(size * head->count)};

	if (!kann_cell_images(cell, 0, head->count, draft.images))
		kann_corrupt(index->store.index, cell->block, "a cell changed under its lock");
	for (int row = 0; row < head->count; row++)
		if (((KannRef *) (draft.images + row * size))->tag != 0)
			memmove(draft.images + draft.count++ * size, draft.images + row * size, size);
	return draft;
}

void
kann_draft_values(const KannIndex *index, const KannDraft *draft, KannValue *values)
{
	const KannSpace *space = index->space;
	double *points = allocate(draft->count, sizeof(double) * space->dims);

	for (size_t row = 0; row < (size_t) draft->count; row++)
		values[row] = kann_decode(space, draft->level, draft->centre,
								  draft->images + row * space->layout[draft->level].image_bytes,
								  points + row * space->dims);
}

static const double *
anchor_of(const KannSpace *space, const KannValue *values, int count, const double *centre)
{
	double *anchor = palloc(sizeof(double) * space->dims);
	const double *zeros = space->router.zeros;
	double length = kb_float_distance(KB_L2, centre, zeros, space->dims), lengths = 0, squares = 0,
		   scale;

	for (int row = 0; row < count; row++)
	{
		double relative = kb_float_distance(KB_L2, values[row].point, zeros, space->dims) / length;

		lengths += relative;
		squares += relative * relative;
	}
	scale = length < KB_LARGEST / 1e4 ? kb_sphere_scale(lengths / count, squares / count, 1) : 1;
	for (int i = 0; i < space->dims; i++)
		anchor[i] = centre[i] * scale;
	return anchor;
}

/* Sums gaps from the first point, which keeps the mean of equal points exact. */
static double *
centre_of(const KannSpace *space, const KannValue *values, int count)
{
	const int dims = space->dims;
	double *restrict mean = palloc0(sizeof(double) * dims);
	const double share = 1.0 / count;

	for (int row = 1; row < count; row++)
		for (int i = 0; i < dims; i++)
			mean[i] += (values[row].point[i] - values[0].point[i]) * share;
	for (int i = 0; i < dims; i++)
		mean[i] += values[0].point[i];
	return mean;
}

const double *
kann_centre_of(KannIndex *index, KannCell *cell)
{
	KannDraft draft;
	KannValue *values;

	draft = kann_draft_load(index, cell);
	if (draft.count == 0)
		return draft.centre ? draft.centre : index->space->router.zeros;
	values = allocate(draft.count, sizeof(KannValue));
	kann_draft_values(index, &draft, values);
	return anchor_of(index->space, values, draft.count,
					 centre_of(index->space, values, draft.count));
}

static int
compare_counts(const void *a, const void *b)
{
	return *(const int *) a - *(const int *) b;
}

static int
typical_radius(const KannSpace *space, const KannDraft *draft)
{
	const size_t size = space->layout[0].image_bytes;
	int *distances = allocate(draft->count, sizeof(int));
	int radii[LADDER_ROWS];

	for (int i = 0; i < LADDER_ROWS; i++)
	{
		const uint8 *query = kann_image_bits(
			space, draft->images + (size_t) (i * draft->count / LADDER_ROWS) * size);

		for (int row = 0; row < draft->count; row++)
			distances[row] = (int) kb_kernels->hamming(
				query, kann_image_bits(space, draft->images + row * size), space->code_bytes);
		qsort(distances, draft->count, sizeof(int), compare_counts);
		radii[i] = distances[Min(LADDER_K, draft->count - 1)];
	}
	pfree(distances);
	qsort(radii, LADDER_ROWS, sizeof(int), compare_counts);
	return radii[LADDER_ROWS / 2];
}

void
kann_draft_ladder(const KannSpace *space, KannDraft *draft)
{
	const bool judged = draft->count > LADDER_K;
	int radius;

	if (draft->level != 0 || space->rung_words == 0)
		return;
	radius = judged ? typical_radius(space, draft) : space->shape.length / 32;
	/* Where neighbours differ in many bits, the bits themselves tell more than their parities. */
	if (space->shape.sketch_bits == KANN_AUTOMATIC &&
		(!judged || radius > space->shape.length / 16))
		return;
	draft->first_rung =
		Min(Max(kb_rung_for(radius) - 1, KB_FIRST_RUNG), KB_LAST_RUNG - KANN_RUNGS + 1);
	for (size_t row = 0; row < (size_t) draft->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		kann_encode_rungs(space, draft->first_rung,
						  draft->images + row * space->layout[0].image_bytes);
	}
}

KannDraft
kann_draft_make(const KannIndex *index, int level, const KannValue *values, int count)
{
	const KannSpace *space = index->space;
	const size_t size = space->layout[level].image_bytes;
	KannDraft draft = {.level = level,
					   .centre = centre_of(space, values, count),
					   .images = allocate(count, size),
					   .count = count};

	for (int row = 0; row < count; row++)
		kann_encode(space, level, draft.centre, &draft.ball, &values[row],
					draft.images + row * size);
	draft.anchor = anchor_of(space, values, count, draft.centre);
	kann_draft_ladder(space, &draft);
	return draft;
}

static KbFrame *
fit_frame(const KannValue *values, int count, int dims)
{
	const double **points = allocate(count, sizeof(double *));

	for (int row = 0; row < count; row++)
		points[row] = values[row].point;
	return kb_frame_fit(&kb_server, points, count, dims);
}

/*
 * A code keeps the error that it got in a larger cell. Where that is no longer small beside the
 * cell, the row's vector is read from the table again. Returns whether any was.
 */
static bool
sharpen(const KannIndex *index, KannValue *values, int count, double tolerance)
{
	KannHeap *heap = NULL;

	for (KannValue *value = values; value < values + count; value++)
	{
		const void *data;
		KannValue fresh;

		if (value->slop <= tolerance || isinf(value->slop))
			continue;
		if (heap == NULL)
			heap = kann_heap_open(index, SnapshotSelf);
		data = kann_heap_fetch(heap, value->ref) ? kann_heap_data(heap) : NULL;
		if (data == NULL)
			continue;
		fresh = kann_value(index->space, data, (double *) value->point);
		if (fresh.point == NULL)
			continue;
		memmove((double *) value->point, fresh.point, sizeof(double) * index->space->dims);
		value->slop = fresh.slop;
	}
	if (heap != NULL)
		kann_heap_close(heap);
	return heap != NULL;
}

int
kann_bisect(const KannIndex *index, int level, KannValue *values, int count)
{
	const KannSpace *space = index->space;
	KbFrame *frame = fit_frame(values, count, space->dims);
	KbPoints points = {allocate(count, sizeof(float *)), count, space->dims};
	float *floats = allocate(count, sizeof(float) * space->dims);
	KannValue *before = allocate(count, sizeof(KannValue));
	int *order = allocate(count, sizeof(int));
	int first;

	if (level == 0 && index->heap != NULL &&
		sharpen(index, values, count, frame->unit * kb_diagonal(&space->coder) / 32))
		frame = fit_frame(values, count, space->dims);
	points.zero = kb_frame_zero(&kb_server, frame, space->router.zeros);
	for (size_t row = 0; row < (size_t) count; row++)
	{
		kb_frame_narrow(frame, values[row].point, floats + row * space->dims);
		points.point[row] = floats + row * space->dims;
		before[row] = values[row];
	}
	first = kb_bisect(&kb_server, points, order);
	for (int row = 0; row < count; row++)
		values[row] = before[order[row]];
	pfree(floats);
	pfree(before);
	return first;
}
