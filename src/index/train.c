#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "core/random.h"
#include "core/refine.h"
#include "index/train.h"
#include "types/host.h"

#define SAMPLES_PER_CELL 40
#define LEAST_SAMPLE 1024

/* Further passes over the table, if memory holds under half of the sample that the cells need. */
#define REFINING_PASSES 2

/* Bytes beside each sampled point, here and in the clustering. */
#define POINT_OVERHEAD 48

/* Each row draws a lot, and is in the sample while that is below the rate. */
typedef struct Sampler
{
	KannIndex *index;
	MemoryContext lasting, per_row;
	KbRandom random;
	double rows;
	double rate;

	const double *early[KB_FRAME_ROWS]; /* held back until there is a frame */
	KbFrame *frame;
	float *points;
	float *lots;
	int count, room;

	KbPoints batch; /* while refining: the same memory */
	KbRefinement *refinement;
} Sampler;

void
kann_report_phase(KannPhase phase)
{
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, phase);
}

static int
most_points(int dims)
{
	return (int) Min(
		Max(maintenance_work_mem * 1024.0 * 0.6 / (sizeof(float) * dims + POINT_OVERHEAD),
			2 * KB_FRAME_ROWS),
		1e8);
}

/* Lowers the rate while it is more than the cells need, or there is no more room. */
static void
make_room(Sampler *s)
{
	const size_t dims = s->index->space->dims;
	const double enough = (double) SAMPLES_PER_CELL / s->index->space->cell_rows;
	int kept = 0;

	if (s->rate <= enough && s->room < most_points((int) dims))
	{
		s->room = Min(2 * s->room, most_points((int) dims));
		s->points = repalloc_huge(s->points, sizeof(float) * dims * s->room);
		s->lots = repalloc_huge(s->lots, sizeof(float) * s->room);
		return;
	}
	s->rate = s->rate > enough ? Max(0.5 * s->rate, enough) : 0.8 * s->rate;
	for (int i = 0; i < s->count; i++)
		if (s->lots[i] < s->rate)
		{
			s->lots[kept] = s->lots[i];
			memmove(s->points + dims * kept++, s->points + dims * i, sizeof(float) * dims);
		}
	s->count = kept;
}

static void
fit_frame(Sampler *s)
{
	const size_t dims = s->index->space->dims;

	s->frame = kb_frame_fit(&kb_server, s->early, s->count, (int) dims);
	s->room = Min(LEAST_SAMPLE, most_points((int) dims));
	s->points = palloc_extended(sizeof(float) * dims * s->room, MCXT_ALLOC_HUGE);
	s->lots = palloc(sizeof(float) * s->room);
	for (int i = 0; i < s->count; i++)
	{
		kb_frame_narrow(s->frame, s->early[i], s->points + dims * i);
		s->lots[i] = (float) kb_random_unit(&s->random);
		pfree((void *) s->early[i]);
	}
}

static void
add_point(Sampler *s, const double *point, double lot)
{
	const size_t dims = s->index->space->dims;

	if (s->frame == NULL)
	{
		s->early[s->count++] = memcpy(palloc(sizeof(double) * dims), point, sizeof(double) * dims);
		if (s->count == KB_FRAME_ROWS)
			fit_frame(s);
		return;
	}
	kb_frame_narrow(s->frame, point, s->points + dims * s->count);
	s->lots[s->count++] = (float) lot;
	if (s->refinement != NULL && s->count == s->batch.count)
	{
		kb_refine_add(s->refinement, s->batch);
		s->count = 0;
	}
	while (s->count == s->room)
		make_room(s);
}

static void
sample_row(Relation relation, ItemPointer tid, Datum *values, bool *isnull, bool alive,
		   void *argument)
{
	Sampler *s = argument;
	double lot = kb_random_unit(&s->random);
	MemoryContext caller;
	KannValue value;

	s->rows += !isnull[0];
	if (isnull[0] || lot >= s->rate)
		return;
	caller = MemoryContextSwitchTo(s->per_row);
	if (s->index->space->dims == 0)
	{
		int length;

		kann_datum_data(s->index->space->metric, values[0], &length);
		kann_index_set_length(s->index, length);
	}
	value = kann_value(s->index->space, kann_index_data(s->index, values[0]),
					   palloc(sizeof(double) * s->index->space->dims));
	MemoryContextSwitchTo(s->lasting);
	if (value.point != NULL)
		add_point(s, value.point, lot);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(s->per_row);
}

static void
refine_centres(Sampler *s, IndexInfo *info, KbCentres *centres, KbPoints batch, double rows)
{
	s->rate = SAMPLES_PER_CELL * (double) centres->count / rows;
	s->batch = batch;
	s->count = 0;
	s->refinement = kb_refine_begin(&kb_server, centres);
	table_index_build_scan(s->index->heap, s->index->store.index, info, false, true, sample_row, s,
						   NULL);
	batch.count = s->count;
	kb_refine_add(s->refinement, batch);
	kb_refine_end(s->refinement, batch.zero);
}

KannTraining
kann_train(KannIndex *index, IndexInfo *info)
{
	Sampler s = {index, CurrentMemoryContext,
				 AllocSetContextCreate(CurrentMemoryContext, "kann sample", ALLOCSET_DEFAULT_SIZES),
				 kb_random(index->space->shape.seed, 4), .rate = 1};
	KannTraining training = {0};
	KbPoints points;
	double cells;

	kann_report_phase(KANN_SAMPLING);
	training.table_rows = table_index_build_scan(index->heap, index->store.index, info, false, true,
												 sample_row, &s, NULL);
	training.rows = s.rows;
	if (s.count == 0)
	{
		kann_index_set_length(index, 0);
		return training;
	}
	if (s.frame == NULL)
		fit_frame(&s);

	kann_report_phase(KANN_TRAINING);
	points = (KbPoints){palloc_extended(sizeof(float *) * s.count, MCXT_ALLOC_HUGE), s.count,
						index->space->dims,
						kb_frame_zero(&kb_server, s.frame, index->space->router.zeros)};
	for (size_t i = 0; i < (size_t) s.count; i++)
		points.point[i] = s.points + i * points.dims;
	/* If memory holds too few points for all the cells, writing divides the crowded ones. */
	cells = Min(rint(s.count / s.rate / index->space->cell_rows), floor(s.count / 4.0));
	training.frame = s.frame;
	training.centres = kb_kmeans(&kb_server, points, (int) Max(cells, 1), index->space->shape.seed);
	for (int pass = 0; pass < REFINING_PASSES && points.count < cells * SAMPLES_PER_CELL / 2;
		 pass++)
		refine_centres(&s, info, training.centres, points, training.rows);
	MemoryContextDelete(s.per_row);
	pfree(points.point);
	pfree(s.points);
	pfree(s.lots);
	return training;
}
