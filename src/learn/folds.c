/* Cross-fitting: deals the sample's rows to folds, fits the trees, and finds a row's fold again. */
#include "postgres.h"

#include "core/learn/boost.h"
#include "learn/folds.h"
#include "types/allocator.h"

/* A large sample loses little to a larger held-out share. */
#define FOLDS 5
#define FEWER_FOLDS 3
#define LARGE_SAMPLE 12000

#define LARGE_TABLE 200000
#define MIN_ROWS 500

/* Where the observations of one row of the set went: to `parts` examples in turn, from `first`. */
struct KnnPlace
{
	int first;
	int parts; /* 0 for a row that is in none */
	int64 copies_seen;
};

/* Equal rows that are separate observations go to different folds, as distinct rows do. */
static void
deal_rows(KnnFolds *folds)
{
	const KbExamples *sample = &folds->sample->examples;
	const size_t fit =
		knn_training_memory() / (kb_boost_row_memory(sample, folds->count) + sizeof(KbRow) + 28);
	const int limit = (int) Min(Max(fit, MIN_ROWS), Min(folds->sample->sampled_rows,
														(double) sample->count * folds->count));
	KbRow *rows = palloc(limit * sizeof *rows);
	int *groups = palloc(limit * sizeof *groups), count = 0;
	double *held_out = palloc(limit * sizeof *held_out);

	for (int n = 0; n < sample->count; n++)
	{
		const KbRow *row = &sample->rows[n];
		const int64 observations = (int64) (row->copies / sample->held_out[n]);
		const int parts = (int) Min(observations, folds->count);

		if (count + parts > limit)
			break;
		folds->places[kb_rowset_find(folds->sample->set, row->point, row->value)] =
			(struct KnnPlace){count, parts};
		for (int part = 0; part < parts; part++, count++)
		{
			const int64 share = (observations - part + parts - 1) / parts;

			rows[count] = (KbRow){{row->point}, row->value, (double) share * sample->held_out[n]};
			groups[count] = sample->groups[n];
			held_out[count] = sample->held_out[n];
		}
	}
	folds->examples = *sample;
	folds->examples.rows = rows;
	folds->examples.groups = groups;
	folds->examples.held_out = held_out;
	folds->examples.count = count;
}

KnnFolds *
knn_fit_folds(const KnnSample *sample, double rival_error)
{
	KnnFolds *folds = palloc(sizeof *folds);

	*folds = (KnnFolds){sample, sample->examples.count < LARGE_SAMPLE ? FOLDS : FEWER_FOLDS,
						.importance = palloc0(sample->examples.dims * sizeof(double)),
						.places = palloc0(sample->set->count * sizeof(struct KnnPlace))};
	deal_rows(folds);
	folds->trees = kb_fit_trees(
		&kb_palloc, &folds->examples,
		(KbBoosting){folds->count, sample->rows >= LARGE_TABLE, rival_error}, folds->importance);
	return folds;
}

const KbTrees *
knn_trees_for_row(KnnFolds *folds, KnnPoint point, double value)
{
	const int row = kb_rowset_find(folds->sample->set, point.data, value);
	struct KnnPlace *place;
	int64 observation;

	if (row < 0 || folds->places[row].parts == 0)
		return &folds->trees[folds->count];
	place = &folds->places[row];
	observation = place->copies_seen++ / (int64) folds->examples.held_out[place->first];
	return &folds->trees[(place->first + observation % place->parts) % folds->count];
}
