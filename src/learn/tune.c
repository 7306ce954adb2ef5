/* Model selection: scores scalings, metrics, k and weights by leave-one-out, on a sample. */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/learn/nca.h"
#include "core/learn/leave_one_out.h"
#include "learn/confusion.h"
#include "learn/tune.h"
#include "types/allocator.h"

/* Fixed, so that no setting changes a model. */
#define SAMPLE_MEMORY ((size_t) 128 * 1024 * 1024)
#define SAMPLE_ROWS 100000
#define PROBES 4000

/* Wider features are pixels or embeddings as a rule, where these cost much and gain nothing. */
#define L1_MAX_DIMS 64
#define RANK_MAX_DIMS 200

#define NCA_MIN_ROWS 40
#define NCA_FOLDS 3
#define TARGET_BINS 8

#define MAX_VOTES 18
#define MAX_CANDIDATES (16 * MAX_VOTES)

/* The larger lists are tried only with the best scaling, and only if it likes a large k. */
static const int usual_ks[] = {1, 2, 3, 4, 5, 7, 9, 12, 15, 0};
static const int large_ks[] = {21, 31, 45, 0};
static const int huge_ks[] = {63, 91, 127, 0};

typedef struct Entry
{
	KnnCandidate candidate;
	double objective; /* the score, turned so that more is better */
	double squared_error;
	int arrival;
} Entry;

typedef struct Tuner
{
	const KnnRequest *request;
	const KnnReader *reader;
	int progress;
	MemoryContext scratch;

	KbExamples examples;
	int bytes;
	double total_rows;
	KbProbe *probes;
	int probe_count;

	KbScaling scalings[KNN_SCALE_NCA + 1];
	KbScaling folds[NCA_FOLDS]; /* each learnt without the probes that it is scored on */
	int fold_count;

	Entry entries[MAX_CANDIDATES];
	int entry_count;
} Tuner;

/* Targets are cut at their quantiles, so that the scalings can treat them as classes. */
static int
bin_targets(const Tuner *tuner, int *groups)
{
	const KbExamples *examples = &tuner->examples;
	int bins = Max(2, Min(TARGET_BINS, examples->count / 16));
	double *sorted = palloc(examples->count * sizeof(double));

	for (int n = 0; n < examples->count; n++)
		knn_check_number(tuner->request->label, sorted[n] = examples->rows[n].value);
	qsort(sorted, examples->count, sizeof(double), kb_compare_doubles);
	for (int n = 0; n < examples->count; n++)
		for (int bin = 1; bin < bins; bin++)
		{
			double target = examples->rows[n].value;
			int width = examples->count / bins, edge = bin * width;

			/* A value that fills much of a bin, such as a common zero, is a bin to itself. */
			groups[n] += (target > sorted[edge]) +
						 (target >= sorted[edge] && sorted[edge] == sorted[edge - width / 2]);
		}
	return 2 * bins;
}

/* Numbered as they come in the shuffled rows, so that the table's order leaves no trace. */
static int
group_classes(const Tuner *tuner, int *groups)
{
	int *numbers = palloc0(kb_class_count(tuner->reader->classes) * sizeof(int)), count = 0;

	for (int n = 0; n < tuner->examples.count; n++)
	{
		int *number = &numbers[(int) tuner->examples.rows[n].value];

		if (*number == 0)
			*number = ++count;
		groups[n] = *number - 1;
	}
	return count;
}

static void
take_rows(Tuner *tuner, KnnRows rows)
{
	KbExamples *examples = &tuner->examples;
	const KbSample sample = kb_rowset_sample(rows.set);
	int *groups = palloc0(sample.count * sizeof(int));

	*examples = (KbExamples){sample.rows, groups, sample.count, rows.length, 0};
	examples->group_count =
		tuner->reader->classes ? group_classes(tuner, groups) : bin_targets(tuner, groups);
	tuner->bytes = rows.set->bytes;
	for (int n = 0; n < examples->count; n++)
		tuner->total_rows += examples->rows[n].copies;
	tuner->probes = palloc(sizeof(KbProbe) * 2 * PROBES);
	tuner->probe_count =
		kb_choose_probes(&kb_palloc, examples->rows, groups, examples->count, examples->group_count,
						 rows.length > L1_MAX_DIMS ? PROBES / 2 : PROBES, tuner->probes);
}

/* A scaling can make rows equal, so they are gathered anew. `points` gets each row's. */
static KbNearest *
scale_rows(const Tuner *tuner, const KbScaling *scaling, KbMetric metric, const void **points)
{
	bool bits = tuner->reader->bits;
	double *work = palloc(sizeof(double) * 2 * scaling->dims);
	KbRowSet *set =
		kb_rowset_new(&kb_palloc, bits ? tuner->bytes : scaling->out_dims * (int) sizeof(double),
					  !bits, INT_MAX, tuner->reader->classes ? KB_CLASSES : KB_POOLED_TARGETS);

	for (int n = 0; n < tuner->examples.count; n++)
	{
		const KbRow *row = &tuner->examples.rows[n];

		CHECK_FOR_INTERRUPTS();
		points[n] = kb_rowset_add(set, bits ? row->point : kb_scale(scaling, row->point, work),
								  row->value, row->copies);
	}
	return kb_nearest_new(&kb_palloc, metric, set->rows, set->count, set->bytes);
}

/* Leaves out every probe in turn. `confusion`, if given, counts the first vote's answers. */
static void
score_votes(Tuner *tuner, KnnScale scale, KbMetric metric, KbVoteScore *votes, int count,
			KnnConfusion *confusion)
{
	const KbClasses *classes = tuner->reader->classes;
	int folds = scale == KNN_SCALE_NCA ? tuner->fold_count : 1;
	MemoryContext caller = MemoryContextSwitchTo(tuner->scratch);

	for (int fold = 0; fold < folds; fold++)
	{
		const KbScaling *scaling =
			scale == KNN_SCALE_NCA ? &tuner->folds[fold] : &tuner->scalings[scale];
		const void **points = palloc(tuner->examples.count * sizeof *points);
		KbNearest *nearest = scale_rows(tuner, scaling, metric, points);

		for (int p = fold; p < tuner->probe_count; p += folds)
		{
			const KbProbe *probe = &tuner->probes[p];
			const KbRow *row = &tuner->examples.rows[probe->row];

			kb_score_probe(&kb_palloc, nearest, classes ? kb_class_order(classes) : NULL, probe,
						   points[probe->row], row->value, votes, count);
			if (confusion != NULL)
				knn_confusion_add(confusion, (int) row->value, votes[0].prediction, row->copies);
		}
		MemoryContextReset(tuner->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static int
list_votes(const Tuner *tuner, const int *ks, KbVoteScore *votes)
{
	const KnnRequest *request = tuner->request;
	int count = 0;

	if (request->k > 0)
		ks = &request->k;
	for (; *ks != 0 && (*ks < tuner->total_rows || *ks == 1 || request->k > 0); ks++)
	{
		for (int by_distance = 0; by_distance < 2; by_distance++)
			if (request->weights == NULL ||
				kb_parse_word("weights", request->weights, knn_weights_names) == by_distance)
				votes[count++] = (KbVoteScore){.k = *ks, .by_distance = by_distance};
		if (request->k > 0)
			break;
	}
	return count;
}

/* Sums of weights that should be equal differ in their last bits. */
static double
round_share(double share)
{
	return rint(share * 1e12) / 1e12;
}

/* Equal scores go to the better probabilities, then to the plainer candidate. */
static int
best_first(const void *left, const void *right)
{
	const Entry *a = left, *b = right;

	if (a->objective != b->objective)
		return kb_compare(b->objective, a->objective);
	if (a->squared_error != b->squared_error)
		return kb_compare(a->squared_error, b->squared_error);
	return a->arrival - b->arrival;
}

static void
enter(Tuner *tuner, KnnScale scale, KbMetric metric, const KbVoteScore *vote)
{
	KnnScore score = tuner->request->score;
	Entry *entry = &tuner->entries[tuner->entry_count];
	double *scores = entry->candidate.scores;

	*entry = (Entry){{scale, metric, vote->k, vote->by_distance, {NAN, NAN, NAN}},
					 .arrival = tuner->entry_count++};
	if (tuner->total_rows > 1 && score == KNN_RMSE)
		scores[KNN_RMSE] = sqrt(vote->squared_error / vote->answered);
	else if (tuner->total_rows > 1)
	{
		scores[KNN_ACCURACY] = round_share(vote->accuracy);
		scores[KNN_BALANCED_ACCURACY] = round_share(vote->balanced_accuracy);
		entry->squared_error = round_share(vote->squared_error);
	}
	entry->objective = isnan(scores[score]) ? -INFINITY
					   : score == KNN_RMSE  ? -scores[score]
											: scores[score];
}

static void
try_votes(Tuner *tuner, KnnScale scale, KbMetric metric, const int *ks)
{
	KbVoteScore votes[MAX_VOTES];
	int count = list_votes(tuner, ks, votes);

	if (count == 0)
		return;
	ereport(tuner->progress, errmsg("trying scale \"%s\" with metric \"%s\"",
									knn_scale_names[scale], kb_metric_name(metric)));
	if (tuner->probe_count > 0)
		score_votes(tuner, scale, metric, votes, count, NULL);
	for (int i = 0; i < count; i++)
		enter(tuner, scale, metric, &votes[i]);
	qsort(tuner->entries, tuner->entry_count, sizeof(Entry), best_first);
}

/* Fits each scaling up to NCA that `scale` is, or builds on; with `all`, every one that suits. */
static void
fit_scalings(Tuner *tuner, KnnScale scale, bool all)
{
	const KbExamples *examples = &tuner->examples;
	KbScaling *scalings = tuner->scalings;
	bool ranked = scale == KNN_SCALE_RANK || scale == KNN_SCALE_WEIGHTED_RANK;

	if (ranked || (all && examples->dims <= RANK_MAX_DIMS))
	{
		kb_fit_ranks(&kb_palloc, examples, &scalings[KNN_SCALE_RANK]);
		scalings[KNN_SCALE_WEIGHTED_RANK] = scalings[KNN_SCALE_RANK];
		kb_fit_relevance(&kb_palloc, examples, &scalings[KNN_SCALE_WEIGHTED_RANK]);
	}
	if (!ranked && scale != KNN_SCALE_NONE)
	{
		kb_fit_standard(&kb_palloc, examples, &scalings[KNN_SCALE_STANDARD]);
		scalings[KNN_SCALE_WEIGHTED] = scalings[KNN_SCALE_STANDARD];
		kb_fit_relevance(&kb_palloc, examples, &scalings[KNN_SCALE_WEIGHTED]);
	}
}

static KbScaling
fit_nca(Tuner *tuner, const KbExamples *examples, KbScaling scaling)
{
	MemoryContext caller = MemoryContextSwitchTo(tuner->scratch);

	if (examples->count > 1)
		kb_fit_nca(&kb_palloc, examples, &scaling);
	MemoryContextSwitchTo(caller);
	if (scaling.matrix != NULL)
	{
		size_t bytes = sizeof(double) * scaling.dims * scaling.out_dims;

		scaling.matrix = memcpy(palloc(bytes), scaling.matrix, bytes);
	}
	MemoryContextReset(tuner->scratch);
	return scaling;
}

/*
 * NCA is fitted to the very thing that leave-one-out measures, and would score near 100% on a
 * small table. So each probe is scored under a map that was learnt without it.
 */
static void
fit_folds(Tuner *tuner, KnnScale base)
{
	const KbExamples *all = &tuner->examples;
	KbRow *rows = palloc(all->count * sizeof *rows);
	int *groups = palloc(all->count * sizeof *groups);

	tuner->scalings[KNN_SCALE_NCA] = tuner->scalings[base];
	tuner->fold_count = all->count >= 3 * tuner->probe_count ? 1 : NCA_FOLDS;
	for (int fold = 0; fold < tuner->fold_count; fold++)
	{
		KbExamples rest = {rows, groups, 0, all->dims, all->group_count};

		for (int n = 0, p = fold; n < all->count; n++)
			if (p < tuner->probe_count && tuner->probes[p].row == n)
				p += tuner->fold_count;
			else
			{
				rows[rest.count] = all->rows[n];
				groups[rest.count++] = all->groups[n];
			}
		tuner->folds[fold] = fit_nca(tuner, &rest, tuner->scalings[base]);
	}
}

static void
try_every_scale(Tuner *tuner, KbMetric metric)
{
	int dims = tuner->examples.dims;
	KnnScale best, second;
	const Entry *entry = tuner->entries;

	for (KnnScale scale = KNN_SCALE_NONE; scale < KNN_SCALE_NCA; scale++)
		if (scale < KNN_SCALE_RANK || tuner->scalings[scale].knots != NULL)
			try_votes(tuner, scale, metric, usual_ks);
	best = entry->candidate.scale;
	while (entry->candidate.scale == best)
		entry++;
	second = entry->candidate.scale;

	if (tuner->request->metric == NULL && dims > 1 && dims <= L1_MAX_DIMS)
	{
		try_votes(tuner, best, KB_L1, usual_ks);
		try_votes(tuner, second, KB_L1, usual_ks);
	}
	if (metric == KB_L2 && dims > 1 && tuner->examples.count >= NCA_MIN_ROWS)
	{
		fit_folds(tuner, best);
		try_votes(tuner, KNN_SCALE_NCA, KB_L2, usual_ks);
	}
}

/* `scale` past KNN_SCALE_NCA is "auto". */
static void
search(Tuner *tuner, int scale, KbMetric metric)
{
	const KnnCandidate *best = &tuner->entries[0].candidate;

	for (int i = 0; i <= KNN_SCALE_NCA; i++)
		tuner->scalings[i] =
			(KbScaling){.dims = tuner->examples.dims, .out_dims = tuner->examples.dims};
	if (tuner->reader->bits || tuner->examples.count == 0)
	{
		try_votes(tuner, KNN_SCALE_NONE, metric, usual_ks);
		if (tuner->reader->bits && tuner->request->metric == NULL)
			try_votes(tuner, KNN_SCALE_NONE, KB_JACCARD, usual_ks);
	}
	else
	{
		fit_scalings(tuner, scale, scale > KNN_SCALE_NCA);
		if (scale == KNN_SCALE_NCA)
			fit_folds(tuner, KNN_SCALE_STANDARD);
		if (scale > KNN_SCALE_NCA)
			try_every_scale(tuner, metric);
		else
			try_votes(tuner, scale, metric, usual_ks);
	}
	if (tuner->request->k == 0 && best->k >= 9)
		try_votes(tuner, best->scale, best->metric, large_ks);
	if (tuner->request->k == 0 && best->k >= 31)
		try_votes(tuner, best->scale, best->metric, huge_ks);
}

static ArrayType *
held_out_confusion(Tuner *tuner, const KnnCandidate *best)
{
	KnnConfusion confusion = knn_confusion_new(tuner->reader->classes, tuner->reader->classes);
	KbVoteScore vote = {.k = best->k, .by_distance = best->by_distance};

	score_votes(tuner, best->scale, best->metric, &vote, 1, &confusion);
	return knn_confusion_cells(&confusion);
}

int
knn_tune(const KnnReader *reader, KnnMetadata *metadata)
{
	const KnnRequest *request = &metadata->request;
	int scale = kb_parse_word("scale", request->scale ? request->scale : "auto", knn_scale_names);
	KbMetric metric = kb_parse_metric(request->metric, reader->bits);
	Tuner *tuner = palloc0(sizeof *tuner);
	const KnnCandidate *best = &tuner->entries[0].candidate;
	KnnRows rows;
	bool sampled;

	if (reader->bits && scale != KNN_SCALE_NONE && scale <= KNN_SCALE_NCA)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("scale \"%s\" does not apply to bitvec features", knn_scale_names[scale]));
	tuner->request = request;
	tuner->reader = reader;
	tuner->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "knn candidate", ALLOCSET_DEFAULT_SIZES);

	rows = knn_reader_load(reader, SAMPLE_MEMORY, SAMPLE_ROWS, true);
	if (rows.set != NULL && rows.set->count > 0)
		take_rows(tuner, rows);
	tuner->examples.dims = rows.length;
	sampled = tuner->total_rows < (double) rows.seen;
	tuner->progress = sampled ? NOTICE : DEBUG1;
	ereport(tuner->progress, errmsg("choosing on a sample of %.0f of the %lld rows",
									tuner->total_rows, (long long) rows.seen));
	search(tuner, scale, metric);

	metadata->scaling = tuner->scalings[best->scale];
	metadata->confusion = NULL;
	if (best->scale == KNN_SCALE_NCA)
	{
		metadata->scaling = fit_nca(tuner, &tuner->examples, metadata->scaling);
		if (reader->classes != NULL && tuner->probe_count == tuner->examples.count && !sampled)
			metadata->confusion = held_out_confusion(tuner, best);
	}
	metadata->candidate_count = tuner->entry_count;
	metadata->candidates = palloc(tuner->entry_count * sizeof(KnnCandidate));
	for (int i = 0; i < tuner->entry_count; i++)
		metadata->candidates[i] = tuner->entries[i].candidate;
	return tuner->progress;
}
