/* Scoring cells of real vectors: RaBitQ sketches, then scalar-quantized codes. */
#include "postgres.h"

#include "index/search/probe.h"

static int
filter(KannProbe *probe, double limit, bool few)
{
	KannCell *cell = &probe->cell;
	const double *centroid;
	KbSignFilter signs;

	/* The sketches of wide vectors start on a page of their own. */
	if (cell->layout->column[KANN_SKETCHES].head_items == 0 && !few)
		kann_cell_prefetch(cell, KANN_SKETCHES, 0, NULL);
	centroid = kann_cell_read(cell, KANN_CENTROID, 0, NULL);
	if (centroid == NULL)
		return -1;
	probe->estimator.coder = kann_coder(probe->desc, cell->head->level, cell->head->variant);
	if (!kb_estimator_enter(&probe->estimator, centroid, &cell->head->ball, probe->limit))
		return 0;
	if (few)
		return kann_filter_nothing(probe);
	signs = kb_estimator_filter(&probe->estimator, probe->z, probe->shrink < 1, limit);
	probe->counts.scored += cell->head->count;
	return kann_filter_blocks(probe, KANN_SKETCHES, &signs, NULL);
}

static float
cutoff(const KannProbe *probe, double limit)
{
	return kb_estimator_cutoff(&probe->estimator, limit);
}

static bool
rerank(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate)
{
	const KannDescriptor *desc = probe->desc;
	const KbCode *code = (const KbCode *) (record + sizeof(KannRef));

	if (!kb_estimate(&probe->estimator, code, probe->limit, &candidate->bounds))
		return false;
	if (probe->z != KB_CERTAIN)
		candidate->floor = kb_estimator_floor(&probe->estimator, hit.score) / probe->shrink;
	/* By cosine the code is of the normalised vector, not of the row's own. */
	if (probe->decode && code->error == 0 && signbit(code->step) && desc->metric != KB_COSINE &&
		!desc->function->external)
	{
		kb_decode(probe->estimator.coder, NULL, code, probe->decoded);
		candidate->bounds.low = candidate->bounds.high =
			kb_float_distance(desc->metric, probe->decoded, probe->query->data, desc->dims);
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
