/* Scoring cells of real vectors: sign sketches, then codes. */
#include "postgres.h"

#include "index/search/probe.h"

static int
sift(KannProbe *probe, double limit)
{
	KannCell *cell = &probe->cell;
	const double *centroid;
	KbSignFilter filter;

	/* The sketches of wide vectors start on a page of their own. */
	if (cell->layout->column[KANN_SKETCHES].head_items == 0)
		kann_cell_prefetch(cell, KANN_SKETCHES, 0, NULL);
	centroid = kann_cell_read(cell, KANN_CENTROID, 0, NULL);
	if (centroid == NULL)
		return -1;
	if (!kb_estimator_enter(&probe->estimator, centroid, &cell->head->ball, limit))
		return 0;
	filter = kb_estimator_filter(&probe->estimator, probe->z, limit);
	probe->counts.scored += cell->head->count;
	return kann_sift_column(probe, KANN_SKETCHES, &filter, NULL);
}

static float
cutoff(const KannProbe *probe, double limit)
{
	return kb_estimator_cutoff(&probe->estimator, probe->z, limit);
}

static bool
refine(KannProbe *probe, KbHit hit, const char *record, KbBounds *bounds)
{
	const KannDescriptor *desc = probe->desc;
	const KbCode *code = (const KbCode *) (record + sizeof(KannRef));

	if (!kb_estimate(&probe->estimator, code, probe->limit, bounds))
		return false;
	/* By cosine the code is of the normalised vector, not of the row's own. */
	if (probe->decode && code->error == 0 && signbit(code->step) && desc->metric != KB_COSINE)
	{
		kb_decode(&desc->coder, NULL, code, probe->decoded);
		*bounds = kann_exactly(
			kb_float_distance(desc->metric, probe->decoded, probe->query->data, desc->dims));
	}
	return true;
}

/* A cell's place in a route needs no bounds. */
static bool
guess(KannProbe *probe, KbHit hit, const char *record, KbBounds *bounds)
{
	*bounds =
		kann_exactly(kb_guess(&probe->estimator, (const KbCode *) (record + sizeof(KannRef))));
	return true;
}

const KannScorer kann_real_scorer = {sift, cutoff, refine};
const KannScorer kann_centroid_scorer = {sift, cutoff, guess};
