/* Scores encodings of the training sample by leave-one-out, and ranks the results. */
#ifndef KB_LEARN_SCORER_H
#define KB_LEARN_SCORER_H

#include "core/learn/leave_one_out.h"
#include "learn/metadata.h"
#include "learn/sample.h"

/* Examples, and those of them that are left out in turn. */
typedef struct KnnProbedExamples
{
	KbExamples examples;
	KbProbe *probes;
	int probe_count;
} KnnProbedExamples;

/* Probe p is scored under scalings[p % scaling_count], which must not have been fitted to it. */
typedef struct KnnEncoding
{
	KnnScale scale;
	const KnnProbedExamples *rows;
	const KbScaling *scalings;
	int scaling_count;
} KnnEncoding;

typedef struct KnnEntry
{
	KnnCandidate candidate;
	const KnnEncoding *encoding;
	double loss;
	int arrival;
} KnnEntry;

typedef struct KnnScorer
{
	const KnnRequest *request;
	const KnnSample *sample;
	const double *class_weights; /* by class number, or NULL */
	int progress;
	MemoryContext scratch;

	KnnEntry *entries; /* best first */
	int count;
} KnnScorer;

extern KnnProbedExamples knn_choose_probes(KbExamples examples);

/* Adds an entry for each way of weighting, with each k of a list that ends in 0, or the request's.
 */
extern void knn_try_votes(KnnScorer *scorer, const KnnEncoding *encoding, KbMetric metric,
						  const int *ks);

/* The best entry's vote for each of its probes. */
extern KbHeldOutVote *knn_held_out_votes(const KnnScorer *scorer);

#endif
