/* Scores encodings of the training sample by leave-one-out, and ranks the results. */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "learn/scorer.h"
#include "learn/search.h"
#include "types/allocator.h"

#define PROBES 4000
#define WIDE_DIMS 64
#define MAX_VOTES 40
#define ERROR_RATE_WEIGHT 0.3

/* Boosted rows are scored by trees that lack a whole fold, and the model's own trees are better. */
#define BOOSTED_DISCOUNT 0.93

KnnProbedExamples
knn_choose_probes(KbExamples examples)
{
	KnnProbedExamples rows = {examples, palloc(sizeof(KbProbe) * 2 * PROBES)};

	rows.probe_count = kb_choose_probes(
		&kb_palloc, &examples, examples.dims > WIDE_DIMS ? PROBES / 2 : PROBES, rows.probes);
	return rows;
}

/* A scaling can make rows equal, so they are gathered anew. `points` gets each row's. */
static KbNearest *
scale_rows(const KbExamples *examples, const KbScaling *scaling, KbMetric metric,
		   const void **points)
{
	const bool bits = kb_metric_on_bits(metric);
	double *work = palloc(sizeof(double) * 2 * scaling->dims);
	KbRowSet *set = kb_rowset_new(
		&kb_palloc, bits ? (examples->dims + 7) / 8 : scaling->out_dims * (int) sizeof(double),
		!bits, INT_MAX, examples->regression ? KB_POOLED_TARGETS : KB_CLASSES);

	for (int n = 0; n < examples->count; n++)
	{
		const KbRow *row = &examples->rows[n];

		CHECK_FOR_INTERRUPTS();
		points[n] = kb_rowset_add(set, bits ? row->point : kb_scale(scaling, row->point, work),
								  row->value, row->copies);
	}
	return kb_nearest_new(&kb_palloc, metric, set->rows, set->count, set->bytes);
}

/* Announces the probes of one fold from `first` on, as many as can be searched for together. */
static void
expect_probes(KbNearest *nearest, const KnnEncoding *encoding, const void **points, int first,
			  int k)
{
	const KnnProbedExamples *rows = encoding->rows;
	const void *queries[KB_EXPECTED_QUERIES];
	int count = 0;
	double copies = 1;

	for (int p = first; p < rows->probe_count && count < KB_EXPECTED_QUERIES;
		 p += encoding->scaling_count)
	{
		queries[count++] = points[rows->probes[p].row];
		copies = Max(copies, Min(rows->examples.held_out[rows->probes[p].row], k));
	}
	kb_nearest_expect(nearest, queries, count, k + (int) copies);
}

/* Leaves out every probe in turn. `results`, if given, gets the last vote of each. */
static void
score_votes(const KnnScorer *scorer, const KnnEncoding *encoding, KbMetric metric,
			KbVoteScore *votes, int count, KbHeldOutVote *results)
{
	const KbExamples *examples = &encoding->rows->examples;
	const KbClasses *classes = scorer->sample->classes;
	MemoryContext caller = MemoryContextSwitchTo(scorer->scratch);

	for (int fold = 0; fold < encoding->scaling_count; fold++)
	{
		const void **points = palloc(examples->count * sizeof *points);
		const KbLeaveOneOut test = {
			&kb_palloc, scale_rows(examples, &encoding->scalings[fold], metric, points),
			classes ? kb_class_order(classes) : NULL, scorer->class_weights};

		for (int p = fold; p < encoding->rows->probe_count; p += encoding->scaling_count)
		{
			const KbProbe *probe = &encoding->rows->probes[p];
			const KbRow row = {{(void *) points[probe->row]},
							   examples->rows[probe->row].value,
							   examples->held_out[probe->row]};
			KbHeldOutVote result;
			size_t bytes;

			if (p / encoding->scaling_count % KB_EXPECTED_QUERIES == 0)
				expect_probes(test.nearest, encoding, points, p, votes[count - 1].k);
			result = kb_score_probe(&test, probe, row, votes, count);
			bytes = result.count * sizeof(KbNeighbor);
			if (results != NULL)
			{
				results[p] = result;
				results[p].tally = memcpy(MemoryContextAlloc(caller, bytes), result.tally, bytes);
			}
			pfree(result.tally);
		}
		MemoryContextReset(scorer->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static int
list_votes(const KnnScorer *scorer, const int *ks, KbVoteScore *votes)
{
	const KnnRequest *request = scorer->request;
	const int asked[] = {request->k, 0};
	int count = 0;

	for (const int *k = request->k > 0 ? asked : ks;
		 *k != 0 && (*k < scorer->sample->sampled_rows || *k == 1 || request->k > 0); k++)
		for (int by_distance = 0; by_distance < 2; by_distance++)
			if (request->weights == NULL ||
				kb_parse_word("weights", request->weights, knn_weights_names) == by_distance)
				votes[count++] = (KbVoteScore){.k = *k, .by_distance = by_distance};
	Assert(count <= MAX_VOTES);
	return count;
}

/* Sums of weights that should be equal differ in their last bits. */
static double
round_share(double share)
{
	return rint(share * 1e12) / 1e12;
}

/* Equal losses go to the plainer candidate. */
static int
best_first(const void *left, const void *right)
{
	const KnnEntry *a = left, *b = right;

	return kb_compare(a->loss, b->loss) ? kb_compare(a->loss, b->loss) : a->arrival - b->arrival;
}

/*
 * A classifier's loss is mostly its Brier score, which varies less between samples than the error
 * rate does, so that the winner owes less to luck.
 */
static KnnEntry
make_entry(const KnnScorer *scorer, const KnnEncoding *encoding, KbMetric metric,
		   const KbVoteScore *vote)
{
	const KnnScore score = scorer->request->score;
	KnnEntry entry = {{encoding->scale, metric, vote->k, vote->by_distance, {NAN, NAN, NAN}},
					  encoding,
					  NAN,
					  scorer->count};
	double *scores = entry.candidate.scores;

	if (scorer->sample->sampled_rows > 1 && score == KNN_RMSE)
		entry.loss = scores[KNN_RMSE] = sqrt(vote->squared_error / vote->answered);
	else if (scorer->sample->sampled_rows > 1)
	{
		scores[KNN_ACCURACY] = round_share(vote->accuracy);
		scores[KNN_BALANCED_ACCURACY] = round_share(vote->balanced_accuracy);
		entry.loss = round_share(vote->squared_error) +
					 (score == KNN_AUC ? 0 : ERROR_RATE_WEIGHT * (1 - scores[score]));
	}
	if (encoding->scale == KNN_SCALE_BOOSTED)
		entry.loss *= score == KNN_RMSE ? sqrt(BOOSTED_DISCOUNT) : BOOSTED_DISCOUNT;
	return entry;
}

void
knn_try_votes(KnnScorer *scorer, const KnnEncoding *encoding, KbMetric metric, const int *ks)
{
	KbVoteScore votes[MAX_VOTES];
	const int count = list_votes(scorer, ks, votes);

	if (count == 0)
		return;
	ereport(scorer->progress, errmsg("trying scale \"%s\" with metric \"%s\"",
									 knn_scale_names[encoding->scale], kb_metric_name(metric)));
	score_votes(scorer, encoding, metric, votes, count, NULL);
	scorer->entries = repalloc(scorer->entries, (scorer->count + count) * sizeof(KnnEntry));
	for (int i = 0; i < count; i++, scorer->count++)
		scorer->entries[scorer->count] = make_entry(scorer, encoding, metric, &votes[i]);
	qsort(scorer->entries, scorer->count, sizeof(KnnEntry), best_first);
}

KbHeldOutVote *
knn_held_out_votes(const KnnScorer *scorer)
{
	const KnnEntry *best = scorer->entries;
	KbHeldOutVote *results = palloc(best->encoding->rows->probe_count * sizeof *results);

	score_votes(scorer, best->encoding, best->candidate.metric,
				&(KbVoteScore){best->candidate.k, best->candidate.by_distance}, 1, results);
	return results;
}
