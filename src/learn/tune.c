/* Model selection: tries encodings, metrics, k and weights on the sample, and calibrates the best.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/learn/boost.h"
#include "core/learn/nca.h"
#include "learn/scorer.h"
#include "learn/search.h"
#include "learn/tune.h"
#include "types/allocator.h"

/* Wider features are pixels or embeddings as a rule, where these cost much and gain nothing. */
#define L1_MAX_DIMS 64
#define RANK_MAX_DIMS 200

/* Encodings that learn from the labels need this many rows. */
#define MIN_ROWS_TO_LEARN 40
#define NCA_FOLDS 3

/* A model of more one-hot values than this is too large and slow to be a candidate. */
#define MAX_ONE_HOT_VALUES 1e7

#define BACKGROUND_ROWS 32
#define BACKGROUND_VALUES 8192

/* The larger lists are tried only with the best scaling, and only if it likes a large k. */
static const int usual_ks[] = {1, 2, 3, 4, 5, 7, 9, 12, 15, 0};
static const int large_ks[] = {21, 31, 45, 0};
static const int huge_ks[] = {63, 91, 127, 0};
static const int boosted_ks[] = {1, 3, 5, 9, 15, 21, 31, 45, 63, 91, 127, 0};

typedef struct Tuner
{
	KnnScorer scorer;
	KnnMetadata *metadata;
	const KnnSample *sample;

	KbOneHot *one_hot;
	KnnProbedExamples numbers; /* the sample after one-hot encoding */
	KbScaling scalings[KNN_SCALE_NCA + 1];
	KbScaling nca_folds[NCA_FOLDS];
	KnnEncoding encodings[KNN_SCALE_AUTO];
	KnnFolds *folds;
} Tuner;

/* Encodes as many of the sample's rows as there is memory to scale and search. */
static void
encode_one_hot(Tuner *tuner)
{
	const KbExamples *sample = &tuner->sample->examples;
	KbExamples numbers = *sample;
	bool changed = false;

	for (int i = 0; tuner->one_hot != NULL && i < sample->dims; i++)
		changed |= tuner->one_hot[i].categorical || tuner->one_hot[i].marks_missing;
	if (changed)
		numbers.dims = kb_one_hot_dims(tuner->one_hot, sample->dims);
	if (!tuner->metadata->schema.bits)
	{
		const int bytes = numbers.dims * (int) sizeof(double);

		numbers.count = (int) Min(
			numbers.count, Max(500, knn_training_memory() / (kb_nearest_row_memory(bytes) +
															 changed * (bytes + sizeof(KbRow)))));
	}
	if (changed)
	{
		KbRow *rows = palloc(numbers.count * sizeof *rows);
		double *x = kb_palloc.alloc(sizeof(double) * numbers.count * numbers.dims);

		for (int n = 0; n < numbers.count; n++, x += numbers.dims)
		{
			kb_one_hot_encode(tuner->one_hot, sample->dims, sample->rows[n].x, x);
			rows[n] = sample->rows[n];
			rows[n].x = x;
		}
		numbers.rows = rows;
	}
	tuner->numbers = knn_choose_probes(numbers);
	for (KnnScale scale = 0; scale <= KNN_SCALE_NCA; scale++)
	{
		tuner->scalings[scale] = (KbScaling){.dims = numbers.dims, .out_dims = numbers.dims};
		tuner->encodings[scale] = (KnnEncoding){scale, &tuner->numbers, &tuner->scalings[scale], 1};
	}
}

/* The standard scalings also serve the importances, so they are always fitted. */
static void
fit_scalings(Tuner *tuner, KnnScale scale)
{
	const KbExamples *examples = &tuner->numbers.examples;
	KbScaling *scalings = tuner->scalings;

	if (scale == KNN_SCALE_RANK || scale == KNN_SCALE_WEIGHTED_RANK ||
		(scale == KNN_SCALE_AUTO && examples->dims <= RANK_MAX_DIMS))
	{
		kb_fit_ranks(&kb_palloc, examples, &scalings[KNN_SCALE_RANK]);
		scalings[KNN_SCALE_WEIGHTED_RANK] = scalings[KNN_SCALE_RANK];
		kb_fit_relevance(&kb_palloc, examples, &scalings[KNN_SCALE_WEIGHTED_RANK]);
	}
	kb_fit_standard(&kb_palloc, examples, &scalings[KNN_SCALE_STANDARD]);
	scalings[KNN_SCALE_WEIGHTED] = scalings[KNN_SCALE_STANDARD];
	kb_fit_relevance(&kb_palloc, examples, &scalings[KNN_SCALE_WEIGHTED]);
}

static KbScaling
fit_nca(Tuner *tuner, const KbExamples *examples, KbScaling scaling)
{
	MemoryContext caller = MemoryContextSwitchTo(tuner->scorer.scratch);

	if (examples->count > 1)
		kb_fit_nca(&kb_palloc, examples, &scaling);
	MemoryContextSwitchTo(caller);
	if (scaling.matrix != NULL)
	{
		size_t bytes = sizeof(double) * scaling.dims * scaling.out_dims;

		scaling.matrix = memcpy(palloc(bytes), scaling.matrix, bytes);
	}
	MemoryContextReset(tuner->scorer.scratch);
	return scaling;
}

/*
 * NCA is fitted to the very thing that leave-one-out measures, and would score near 100% on a
 * small table. So each probe is scored under a map that was learnt without it.
 */
static void
fit_nca_folds(Tuner *tuner, KnnScale base)
{
	const KnnProbedExamples *all = &tuner->numbers;
	const int folds = all->examples.count >= 3 * all->probe_count ? 1 : NCA_FOLDS;
	KbRow *rows = palloc(all->examples.count * sizeof *rows);
	int *groups = palloc(all->examples.count * sizeof *groups);

	tuner->scalings[KNN_SCALE_NCA] = tuner->scalings[base];
	tuner->encodings[KNN_SCALE_NCA] = (KnnEncoding){KNN_SCALE_NCA, all, tuner->nca_folds, folds};
	for (int fold = 0; fold < folds; fold++)
	{
		KbExamples rest = {rows, groups, 0, all->examples.dims, all->examples.group_count};

		for (int n = 0, p = fold; n < all->examples.count; n++)
			if (p < all->probe_count && all->probes[p].row == n)
				p += folds;
			else
			{
				rows[rest.count] = all->examples.rows[n];
				groups[rest.count++] = all->examples.groups[n];
			}
		tuner->nca_folds[fold] = fit_nca(tuner, &rest, tuner->scalings[base]);
	}
}

static void
try_scale(Tuner *tuner, KnnScale scale, KbMetric metric, const int *ks)
{
	knn_try_votes(&tuner->scorer, &tuner->encodings[scale], metric, ks);
}

static const KnnCandidate *
best_candidate(const Tuner *tuner)
{
	return &tuner->scorer.entries->candidate;
}

static void
try_every_scaling(Tuner *tuner, KbMetric metric)
{
	const int dims = tuner->numbers.examples.dims;
	KnnScale best, second;
	const KnnEntry *entry;

	for (KnnScale scale = KNN_SCALE_NONE; scale < KNN_SCALE_NCA; scale++)
		if (scale < KNN_SCALE_RANK || tuner->scalings[scale].knots != NULL)
			try_scale(tuner, scale, metric, usual_ks);
	best = best_candidate(tuner)->scale;
	for (entry = tuner->scorer.entries; entry->candidate.scale == best;)
		entry++;
	second = entry->candidate.scale;

	/* A larger model is searched by its index, whose sketches reject few rows under L1. */
	if (tuner->metadata->request.metric == NULL && dims > 1 && dims <= L1_MAX_DIMS &&
		tuner->sample->rows * dims * sizeof(double) <= KNN_SMALL_TABLE)
	{
		try_scale(tuner, best, KB_L1, usual_ks);
		try_scale(tuner, second, KB_L1, usual_ks);
	}
	if (metric == KB_L2 && dims > 1 && tuner->numbers.examples.count >= MIN_ROWS_TO_LEARN)
	{
		fit_nca_folds(tuner, best);
		try_scale(tuner, KNN_SCALE_NCA, KB_L2, usual_ks);
	}
}

static void
try_scalings(Tuner *tuner, KnnScale scale, KbMetric metric)
{
	const KnnRequest *request = &tuner->metadata->request;

	encode_one_hot(tuner);
	if (tuner->metadata->schema.bits)
	{
		try_scale(tuner, KNN_SCALE_NONE, metric, usual_ks);
		if (request->metric == NULL)
			try_scale(tuner, KNN_SCALE_NONE, KB_JACCARD, usual_ks);
	}
	else
	{
		fit_scalings(tuner, scale);
		if (scale == KNN_SCALE_NCA)
			fit_nca_folds(tuner, KNN_SCALE_STANDARD);
		if (scale == KNN_SCALE_AUTO)
			try_every_scaling(tuner, metric);
		else
			try_scale(tuner, scale, metric, usual_ks);
	}
	if (request->k == 0 && best_candidate(tuner)->k >= 9)
		try_scale(tuner, best_candidate(tuner)->scale, best_candidate(tuner)->metric, large_ks);
	if (request->k == 0 && best_candidate(tuner)->k >= 31)
		try_scale(tuner, best_candidate(tuner)->scale, best_candidate(tuner)->metric, huge_ks);
}

/* Scores the rows as they will be stored. A regression's neighbours vote with their residuals. */
static void
try_boosted(Tuner *tuner, KbMetric metric)
{
	KnnProbedExamples *encoded = palloc(sizeof *encoded);
	KbScaling *identity = palloc0(sizeof *identity);
	KbExamples examples;
	KbRow *rows;
	double *x;

	ereport(tuner->scorer.progress, errmsg("fitting trees"));
	tuner->folds = knn_fit_folds(
		tuner->sample,
		tuner->scorer.count > 0 ? 1 - best_candidate(tuner)->scores[KNN_ACCURACY] : NAN);
	examples = tuner->folds->examples;
	examples.dims = identity->dims = identity->out_dims = kb_trees_dims(tuner->folds->trees);
	examples.count =
		(int) Min(examples.count,
				  Max(500, knn_training_memory() / kb_nearest_row_memory(examples.dims * 12 + 32)));
	rows = palloc(examples.count * sizeof *rows);
	x = palloc(sizeof(double) * examples.count * examples.dims);
	for (int n = 0; n < examples.count; n++, x += examples.dims)
	{
		CHECK_FOR_INTERRUPTS();
		rows[n] = examples.rows[n];
		kb_trees_encode(&tuner->folds->trees[n % tuner->folds->count], rows[n].x, x);
		rows[n].x = x;
		rows[n].value -= examples.regression ? *x : 0;
	}
	examples.rows = rows;
	*encoded = knn_choose_probes(examples);
	tuner->encodings[KNN_SCALE_BOOSTED] = (KnnEncoding){KNN_SCALE_BOOSTED, encoded, identity, 1};
	try_scale(tuner, KNN_SCALE_BOOSTED, metric, boosted_ks);
}

static void
try_encodings(Tuner *tuner)
{
	const KnnRequest *request = &tuner->metadata->request;
	const KnnSchema *schema = &tuner->metadata->schema;
	const KbExamples *examples = &tuner->sample->examples;
	const KnnScale scale =
		kb_parse_word("scale", request->scale ? request->scale : "auto", knn_scale_names);
	const KbMetric metric = kb_parse_metric(request->metric, schema->bits);
	const bool can_boost = !schema->bits && kb_can_boost(examples);
	const bool boost = scale == KNN_SCALE_BOOSTED ||
					   (scale == KNN_SCALE_AUTO && can_boost && metric != KB_COSINE &&
						tuner->sample->sampled_rows >= MIN_ROWS_TO_LEARN &&
						(schema->features > 1 || schema->dims <= RANK_MAX_DIMS));
	int dims;

	if (schema->bits && scale != KNN_SCALE_NONE && scale != KNN_SCALE_AUTO)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("scale \"%s\" does not apply to bitvec features", knn_scale_names[scale]));
	if (boost && !can_boost)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("scale \"boosted\" needs 2 to %d classes, and at most %d inputs",
					   KB_MAX_TREE_OUTPUTS, KB_MAX_TREE_INPUTS));

	if (!schema->skips_nulls)
		tuner->one_hot = kb_fit_one_hot(&kb_palloc, examples);
	dims = tuner->one_hot ? kb_one_hot_dims(tuner->one_hot, schema->dims) : schema->dims;
	if (!boost ||
		(scale == KNN_SCALE_AUTO &&
		 (dims <= schema->dims || (double) tuner->sample->rows * dims <= MAX_ONE_HOT_VALUES)))
		try_scalings(tuner, scale, metric);
	if (boost && (tuner->scorer.count == 0 || tuner->scorer.entries->loss > 0))
		try_boosted(tuner, metric);
}

/* The share of the trees' gain or, without trees, of the variance that the label explains. */
static void
set_importances(const Tuner *tuner)
{
	const KnnSchema *schema = &tuner->metadata->schema;
	const double *standard = tuner->scalings[KNN_SCALE_STANDARD].gain,
				 *weighted = tuner->scalings[KNN_SCALE_WEIGHTED].gain;
	double total = 0;

	for (int i = 0, at = 0, number = 0; i < schema->count; i++)
	{
		KnnColumn *column = &schema->columns[i];

		for (int end = at + (column->kind == KNN_UNUSED ? 0 : column->width); at < end; at++)
			if (tuner->folds != NULL || schema->bits)
				column->importance += schema->bits ? 1 : tuner->folds->importance[at];
			else
				for (int last =
						 number + (tuner->one_hot ? kb_one_hot_width(&tuner->one_hot[at]) : 1);
					 number < last; number++)
					column->importance +=
						standard[number] > 0 ? pow(weighted[number] / standard[number], 2) : 0;
		total += column->importance;
	}
	for (int i = 0; i < schema->count && total > 0; i++)
		schema->columns[i].importance /= total;
}

/* Lists the classes in the metadata, and returns each one's place there, by its number. */
static int *
list_classes(const KnnSample *sample, KnnMetadata *metadata)
{
	const int count = metadata->class_count = kb_class_count(sample->classes);
	const char **names = palloc(count * sizeof *names);
	int *places = palloc(count * sizeof *places);

	metadata->classes = palloc(count * sizeof(KnnClass));
	for (int c = 0; c < count; c++)
	{
		CHECK_FOR_INTERRUPTS();
		metadata->classes[c] =
			(KnnClass){names[c] = knn_class_name(sample->classes, c), sample->class_rows[c]};
	}
	qsort(metadata->classes, count, sizeof(KnnClass), knn_compare_classes);
	for (int c = 0; c < count; c++)
		places[c] = knn_find_class(metadata, names[c]);
	return places;
}

/* Keeps the probes' votes, by the key of their stored rows. `places` is NULL for a regression. */
static void
store_votes(const Tuner *tuner, const KbHeldOutVote *votes, int count, const int *places)
{
	KnnMetadata *metadata = tuner->metadata;
	KbNeighbor *order = palloc(count * sizeof *order);
	int entries = 0;

	for (int p = 0; p < count; p++)
	{
		const KnnPoint point = {tuner->sample->examples.rows[votes[p].row].x, 0,
								metadata->schema.dims};
		const KnnPoint stored = knn_encode(metadata, &metadata->trees, point);

		order[p] = (KbNeighbor){
			knn_vote_key(stored, places ? places[(int) votes[p].actual] : votes[p].actual),
			.value = p};
		entries += votes[p].count;
	}
	kb_neighbors_sort(order, count);
	metadata->votes = palloc(entries * sizeof(KnnStoredVote));
	for (int i = 0; i < count; i++)
	{
		const KbHeldOutVote *vote = &votes[(int) order[i].value];

		for (int c = 0; c < vote->count && (i == 0 || order[i].distance > order[i - 1].distance);
			 c++)
			metadata->votes[metadata->vote_count++] =
				(KnnStoredVote){order[i].distance,
								places ? places[(int) vote->tally[c].value] : vote->tally[c].value,
								vote->tally[c].weight};
	}
}

/* Calibrates the best candidate on its held-out votes, and returns its score. */
static double
calibrate(const Tuner *tuner)
{
	KnnMetadata *metadata = tuner->metadata;
	const KnnSample *sample = tuner->sample;
	const int count = tuner->scorer.entries->encoding->rows->probe_count;
	/* The final map of NCA has seen the rows, which shows on a small table. */
	const bool flatters =
		best_candidate(tuner)->scale == KNN_SCALE_NCA && count == sample->set->count;
	KbHeldOutVote *votes = sample->classes || flatters ? knn_held_out_votes(&tuner->scorer) : NULL;
	const int *places = sample->classes ? list_classes(sample, metadata) : NULL;
	KbRoc roc;

	if (flatters)
		store_votes(tuner, votes, count, places);
	metadata->calibration =
		sample->classes ? kb_fit_calibration(&kb_palloc, votes, count, metadata->class_count)
						: KB_UNCALIBRATED;
	if (metadata->request.score != KNN_AUC)
		return best_candidate(tuner)->scores[metadata->request.score];
	roc = kb_roc_new(&kb_palloc);
	for (int p = 0; votes != NULL && p < count; p++)
	{
		kb_calibrate(metadata->calibration, votes[p].tally, votes[p].count);
		kb_roc_add(roc, votes[p].tally, votes[p].count, votes[p].actual, votes[p].weight);
	}
	return kb_roc_area(roc);
}

/* Puts the best encoding, and the list of candidates, in the metadata. */
static void
adopt_best(Tuner *tuner)
{
	KnnMetadata *metadata = tuner->metadata;
	const KbExamples *examples = &tuner->sample->examples;
	const KnnScale scale = best_candidate(tuner)->scale;

	metadata->scaling = (KbScaling){.dims = examples->dims, .out_dims = examples->dims};
	if (scale == KNN_SCALE_BOOSTED)
		metadata->trees = tuner->folds->trees[tuner->folds->count];
	else
	{
		metadata->one_hot = tuner->one_hot;
		metadata->scaling = scale == KNN_SCALE_NCA
								? fit_nca(tuner, &tuner->numbers.examples, tuner->scalings[scale])
								: tuner->scalings[scale];
	}
	metadata->candidate_count = tuner->scorer.count;
	metadata->candidates = palloc(tuner->scorer.count * sizeof(KnnCandidate));
	for (int i = 0; i < tuner->scorer.count; i++)
		metadata->candidates[i] = tuner->scorer.entries[i].candidate;

	metadata->duplicates = tuner->sample->duplicates;
	metadata->background_count =
		metadata->schema.bits
			? 0
			: Min(Min(BACKGROUND_ROWS, examples->count), 1 + BACKGROUND_VALUES / examples->dims);
	metadata->background = palloc(sizeof(double) * metadata->background_count * examples->dims);
	for (size_t n = 0; n < (size_t) metadata->background_count; n++)
		memcpy(metadata->background + n * examples->dims, examples->rows[n].x,
			   examples->dims * sizeof(double));
}

KnnTuning
knn_tune(const KnnSample *sample, KnnMetadata *metadata, int progress)
{
	Tuner tuner = {
		{&metadata->request, sample, NULL, progress,
		 AllocSetContextCreate(CurrentMemoryContext, "knn candidate", ALLOCSET_DEFAULT_SIZES),
		 palloc(0)},
		metadata,
		sample};

	if (knn_balances_classes(metadata))
	{
		double *weights = palloc(kb_class_count(sample->classes) * sizeof *weights);

		for (int c = 0; c < kb_class_count(sample->classes); c++)
			weights[c] = 1 / sample->class_rows[c];
		tuner.scorer.class_weights = weights;
	}
	try_encodings(&tuner);
	adopt_best(&tuner);
	set_importances(&tuner);
	return (KnnTuning){calibrate(&tuner), metadata->trees.count > 0 ? tuner.folds : NULL};
}
