/* Scoring cells of real vectors: RaBitQ sketches, then scalar-quantized codes. */
#include "postgres.h"

#include "index/search/probe.h"

/* Shorter codes cost no more to rerank. */
#define LEAST_PREFIX_DIMS 64

/* A certain bound from the sketches leaves most rows of an embedding. This reads half of their
 * codes. */
static int
filter_prefixes(KannProbe *probe, int count, double limit)
{
	KannCell *cell = &probe->cell;
	const int prefix = kb_prefix_length(&probe->estimator, limit);
	KbHit *hits = probe->hits;
	int kept = 0;

	for (int first = 0, end = 0, run; first < count; first = end)
	{
		const char *records = kann_cell_read(cell, KANN_RECORDS, (int) hits[first].row, &run),
				   *ahead;

		if (records == NULL)
			return -1;
		while (end < count && hits[end].row < hits[first].row + run)
			end++;
		ahead =
			end < count ? kann_cell_prefetch(cell, KANN_RECORDS, (int) hits[end].row, NULL) : NULL;
		kept += kb_prefix_filter(
			&probe->estimator, prefix, limit, records + sizeof(KannRef), ahead ? ahead : records,
			cell->layout->column[KANN_RECORDS].row_bytes, hits + first, end - first, hits + kept);
	}
	return kept;
}

static int
filter(KannProbe *probe, double limit, bool few)
{
	KannCell *cell = &probe->cell;
	const double *centroid;
	const KbMetric metric = probe->estimator.metric;
	KbSignFilter signs;
	int count;

	/* The sketches of wide vectors start on a page of their own. */
	if (cell->layout->column[KANN_SKETCHES].head_items == 0 && !few)
		kann_cell_prefetch(cell, KANN_SKETCHES, 0, NULL);
	centroid = kann_cell_read(cell, KANN_CENTROID, 0, NULL);
	if (centroid == NULL)
		return -1;
	if (!kb_estimator_enter(&probe->estimator, centroid, &cell->head->ball, probe->limit))
		return 0;
	if (few)
		return kann_filter_nothing(probe);
	signs = kb_estimator_filter(&probe->estimator, probe->z, probe->shrink < 1, limit);
	probe->counts.scored += cell->head->count;
	count = kann_filter_blocks(probe, KANN_SKETCHES, &signs, NULL);
	if (signs.certain && count > cell->head->count / 4 && isfinite(limit) &&
		probe->desc->dims >= LEAST_PREFIX_DIMS && (metric == KB_L2 || metric == KB_COSINE) &&
		probe->columns == NULL && probe->allowed == NULL)
		return filter_prefixes(probe, count, limit);
	return count;
}

static float
cutoff(const KannProbe *probe, double limit)
{
	return kb_estimator_cutoff(&probe->estimator, limit);
}

static bool
rerank(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate)
{
	const KbCode *code = (const KbCode *) (record + sizeof(KannRef));

	if (!kb_estimate(&probe->estimator, code, probe->limit, &candidate->bounds))
		return false;
	if (probe->z != KB_CERTAIN && probe->shrink == 1)
	{
		const KbBounds likely = kb_likely_bounds(&probe->estimator, candidate->bounds, probe->z);

		candidate->floor = likely.low;
		candidate->ceiling = likely.high;
	}
	if (probe->z != KB_CERTAIN)
		candidate->floor = fmax(candidate->floor,
								kb_estimator_floor(&probe->estimator, hit.score) / probe->shrink);
	/* By cosine the code is of the normalised vector, not of the row's own. */
	if (probe->decode && code->error == 0 && signbit(code->step) &&
		probe->desc->metric != KB_COSINE && kann_key_low(candidate) <= probe->limit)
	{
		kb_decode(probe->estimator.coder, NULL, code, probe->decoded);
		candidate->bounds.low = candidate->bounds.high = probe->measure(probe, probe->decoded);
	}
	return true;
}

/* A cell's place in a probe sequence needs no bounds. */
static bool
estimate_centroid(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate)
{
	candidate->bounds.low = candidate->bounds.high =
		kb_guess(&probe->estimator, (const KbCode *) (record + sizeof(KannRef)));
	return true;
}

const KannScorer kann_real_scorer = {filter, cutoff, rerank};
const KannScorer kann_centroid_scorer = {filter, cutoff, estimate_centroid};
