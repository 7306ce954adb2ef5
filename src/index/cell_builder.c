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

KbPoints
kann_points(const KannSpace *space, int level)
{
	if (!kann_holds_bits(space, level))
		return (KbPoints){KB_DOUBLES, space->dims, (int) sizeof(double) * space->dims};
	return (KbPoints){space->metric == KB_JACCARD ? KB_UNIT_BITS : KB_BITS, space->dims,
					  space->code_bytes};
}

KannValue
kann_row_value(const KannSpace *space, const void *data, double *buffer)
{
	return kann_holds_bits(space, 0) ? (KannValue){.data = data} : kann_value(space, data, buffer);
}

void
kann_draft_values(const KannIndex *index, const KannDraft *draft, KannValue *values)
{
	const KannSpace *space = index->space;
	const bool bits = kann_holds_bits(space, draft->level);
	double *points = bits ? NULL : allocate(draft->count, sizeof(double) * space->dims);

	for (size_t row = 0; row < (size_t) draft->count; row++)
	{
		const char *image = draft->images + row * space->layout[draft->level].image_bytes;

		values[row] = bits ? (KannValue){*(const KannRef *) image, kann_image_bits(space, image)}
						   : kann_decode(space, draft->level, draft->centre, image,
										 points + row * space->dims);
	}
}

static KbPoints
points_of(const KannSpace *space, int level, const KannValue *values, int count)
{
	KbPoints points = kann_points(space, level);

	points.item = allocate(count, sizeof(void *));
	for (; points.count < count; points.count++)
		points.item[points.count] = kann_item(points, &values[points.count]);
	kb_points_frame(&kb_palloc, &points, NULL);
	return points;
}

static void
find_centre(const KannSpace *space, const KannValue *values, KannDraft *draft)
{
	const KbPoints points = points_of(space, draft->level, values, draft->count);
	float *mean = palloc(sizeof(float) * space->dims);
	double *anchor = palloc(sizeof(double) * space->dims);
	KbLengths lengths = {0};

	kb_mean(points, mean);
	draft->centre = palloc(sizeof(double) * space->dims);
	kb_frame_widen(points.frame, mean, 1, draft->centre);
	kb_add_lengths(points, &lengths);
	kb_move_to_sphere(points, lengths, mean);
	kb_frame_widen(points.frame, mean, 1, anchor);
	draft->anchor = anchor;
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
	find_centre(index->space, values, &draft);
	return draft.anchor;
}

/* Keeps the `room` least values that it is given, in order. They start huge. */
static void
keep_least(int *least, int room, int value)
{
	for (int i = room - 1; i >= 0 && value < least[i]; i--)
		least[i] = i > 0 ? Max(least[i - 1], value) : value;
}

static int
typical_radius(const KannSpace *space, const KannDraft *draft)
{
	const size_t size = space->layout[0].image_bytes;
	int radii[LADDER_ROWS / 2 + 1], distances[LADDER_K + 1];

	memset(radii, 0x7f, sizeof radii);
	for (int i = 0; i < LADDER_ROWS; i++)
	{
		const uint8 *query = kann_image_bits(
			space, draft->images + (size_t) (i * draft->count / LADDER_ROWS) * size);

		memset(distances, 0x7f, sizeof distances);
		for (int row = 0; row < draft->count; row++)
			keep_least(distances, lengthof(distances),
					   (int) kb_kernels->hamming(query,
												 kann_image_bits(space, draft->images + row * size),
												 space->code_bytes));
		keep_least(radii, lengthof(radii), distances[LADDER_K]);
	}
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
	KannDraft draft = {.level = level, .images = allocate(count, size), .count = count};

	find_centre(space, values, &draft);
	for (int row = 0; row < count; row++)
		kann_encode(space, level, draft.centre, &draft.ball, &values[row],
					draft.images + row * size);
	kann_draft_ladder(space, &draft);
	return draft;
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
	KbPoints points = points_of(space, level, values, count);
	KannValue *before = allocate(count, sizeof(KannValue));
	int *order = allocate(count, sizeof(int));
	int first;

	if (level == 0 && index->heap != NULL &&
		sharpen(index, values, count, points.frame->unit * kb_diagonal(&space->coder) / 32))
		kb_points_frame(&kb_palloc, &points, NULL);
	memcpy(before, values, sizeof(KannValue) * count);
	first = kb_bisect(&kb_palloc, points, order);
	for (int row = 0; row < count; row++)
		values[row] = before[order[row]];
	pfree(before);
	return first;
}
