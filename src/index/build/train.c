/* A build's first pass over the table: a sample, and the leaves' centroids from it. */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "core/math/random.h"
#include "index/cell_builder.h"
#include "index/build/train.h"
#include "types/allocator.h"

#define SAMPLES_PER_CELL 40
#define LEAST_SAMPLE 512
#define MANY_CELLS 3072

/* Further passes over the table, if memory holds under half of the sample that the cells need. */
#define REFINING_PASSES 2

/* Bytes beside each sampled point, here and in the clustering. */
#define POINT_OVERHEAD 48

/* Bernoulli sampling: a row is in the sample while its random key is below the rate. */
typedef struct Sampler
{
	KannIndex *index;
	MemoryContext context, per_row;
	KbRandom random;
	double rows;
	double rate;

	const void *early[KB_FRAME_ROWS]; /* held back until there is a frame */
	KbPoints rows_read;               /* the form that rows come in */
	KbPoints sample;                  /* and are kept in */
	char *items;
	float *keys;
	int count, capacity;

	KbLloyd *refinement; /* fed whenever the sample's memory is full */
} Sampler;

void
kann_report_phase(KannPhase phase)
{
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, phase);
}

static int
most_points(size_t bytes)
{
	return (int) Min(Max(maintenance_work_mem * 1024.0 * 0.6 / (double) (bytes + POINT_OVERHEAD),
						 2 * KB_FRAME_ROWS),
					 1e8);
}

/* Lowers the rate while it is more than the cells need, or memory is full. */
static void
shrink_or_grow(Sampler *s)
{
	const size_t bytes = s->sample.bytes;
	const double enough = (double) SAMPLES_PER_CELL / s->index->desc->cell_rows;
	int kept = 0;

	if (s->rate <= enough && s->capacity < most_points(bytes))
	{
		s->capacity = Min(2 * s->capacity, most_points(bytes));
		s->items = repalloc_huge(s->items, bytes * s->capacity);
		s->keys = repalloc_huge(s->keys, sizeof(float) * s->capacity);
		return;
	}
	s->rate = s->rate > enough ? Max(0.5 * s->rate, enough) : 0.8 * s->rate;
	for (int i = 0; i < s->count; i++)
		if (s->keys[i] < s->rate)
		{
			s->keys[kept] = s->keys[i];
			memmove(s->items + bytes * kept++, s->items + bytes * i, bytes);
		}
	s->count = kept;
}

static void
keep(Sampler *s, const void *item, double key)
{
	KbPoints row = s->rows_read;

	row.item = &item;
	row.count = 1;
	memcpy(s->items + (size_t) s->sample.bytes * s->count,
		   s->sample.form == row.form ? item : kb_point(&row, 0), s->sample.bytes);
	s->keys[s->count++] = (float) key;
}

static void
fit_frame(Sampler *s)
{
	const int count = s->count;

	s->rows_read.item = s->early;
	s->rows_read.count = count;
	kb_points_frame(&kb_palloc, &s->rows_read, NULL);
	s->sample = kb_quick_form(s->rows_read);
	s->capacity = Min(LEAST_SAMPLE, most_points(s->sample.bytes));
	s->items = palloc_extended((size_t) s->sample.bytes * s->capacity, MCXT_ALLOC_HUGE);
	s->keys = palloc(sizeof(float) * s->capacity);
	s->count = 0;
	for (int i = 0; i < count; i++)
	{
		keep(s, s->early[i], kb_random_unit(&s->random));
		pfree((void *) s->early[i]);
	}
}

static void
add_item(Sampler *s, const void *item, double key)
{
	if (s->items == NULL)
	{
		s->early[s->count++] = memcpy(palloc(s->rows_read.bytes), item, s->rows_read.bytes);
		if (s->count == KB_FRAME_ROWS)
			fit_frame(s);
		return;
	}
	keep(s, item, key);
	if (s->refinement != NULL && s->count == s->sample.count)
	{
		kb_lloyd_add(s->refinement, s->sample);
		s->count = 0;
	}
	while (s->count == s->capacity)
		shrink_or_grow(s);
}

static void
sample_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	Sampler *s = argument;
	double key = kb_random_unit(&s->random);
	MemoryContext caller;
	KannIndex *index = s->index;
	const void *data;
	KannValue value;
	int length;

	/* Dead rows decide nothing: neither the length nor the centroids. */
	s->rows += !isnull[0];
	if (isnull[0] || !alive || key >= s->rate)
		return;
	caller = MemoryContextSwitchTo(s->per_row);
	data = kann_row_data(index, values, isnull, alive, &length);
	if (index->desc->dims == 0)
	{
		kann_index_set_length(index, length);
		s->rows_read = kann_points(index->desc, 0);
	}
	value =
		kann_row_value(index, tid, values, isnull, data, length,
					   kann_holds_bits(index->desc, 0) ? NULL : palloc(sizeof(double) * length));
	MemoryContextSwitchTo(s->context);
	if (value.list == 0)
		add_item(s, kann_item(s->rows_read, &value), key);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(s->per_row);
}

/* One round of Lloyd's algorithm over a fresh sample, streamed through the sample's memory. */
static void
refine_centroids(Sampler *s, IndexInfo *info, KbCentroids *centroids, double rows)
{
	KbPoints rest = s->sample;

	s->rate = SAMPLES_PER_CELL * (double) centroids->count / rows;
	s->count = 0;
	s->refinement = kb_lloyd_begin(&kb_palloc, centroids);
	table_index_build_scan(s->index->heap, s->index->store.index, info, false, true, sample_row, s,
						   NULL);
	rest.count = s->count;
	kb_lloyd_add(s->refinement, rest);
	kb_lloyd_end(s->refinement, rest);
}

/* Routing among many cells is costly, so a large table's hold up to half as many rows again. */
static double
cells_for(const KannDescriptor *desc, double rows)
{
	const double cells = rows / desc->cell_rows;

	return rint(cells / Min(Max(pow(cells / MANY_CELLS, 0.2), 1), 1.5));
}

KannTraining
kann_train(KannIndex *index, IndexInfo *info)
{
	Sampler s = {index, CurrentMemoryContext,
				 AllocSetContextCreate(CurrentMemoryContext, "kann sample", ALLOCSET_DEFAULT_SIZES),
				 kb_random(index->desc->params.seed, 4), .rate = 1};
	KannTraining training = {0};
	double cells;

	kann_report_phase(KANN_SAMPLING);
	training.table_rows = table_index_build_scan(index->heap, index->store.index, info, false, true,
												 sample_row, &s, NULL);
	training.rows = s.rows;
	if (s.count == 0)
	{
		kann_index_refresh(index);
		return training;
	}
	if (s.items == NULL)
		fit_frame(&s);

	kann_report_phase(KANN_TRAINING);
	s.sample.item = palloc_extended(sizeof(void *) * s.count, MCXT_ALLOC_HUGE);
	s.sample.count = s.count;
	for (size_t i = 0; i < (size_t) s.count; i++)
		s.sample.item[i] = s.items + i * s.sample.bytes;
	/* If memory holds too few points for all the cells, overfull ones are split when written. */
	cells = Min(cells_for(index->desc, s.count / s.rate),
				floor(Min(s.count, most_points(sizeof(float) * s.sample.dims)) / 4.0));
	training.frame = s.sample.frame;
	training.centroids =
		kb_kmeans(&kb_palloc, s.sample, (int) Max(cells, 1), index->desc->params.seed);
	for (int pass = 0; pass < REFINING_PASSES && s.sample.count < cells * SAMPLES_PER_CELL / 2;
		 pass++)
		refine_centroids(&s, info, training.centroids, training.rows);
	MemoryContextDelete(s.per_row);
	pfree(s.sample.item);
	pfree(s.items);
	pfree(s.keys);
	return training;
}
