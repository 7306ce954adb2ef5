/* Scoring cells of bit vectors: the paper's ladder of parity sketches, then the full codes. */
#include "postgres.h"

#include "core/math/topk.h"
#include "core/quantize/parity.h"
#include "index/ladder.h"
#include "index/search/probe.h"
#include "index/weights.h"

/* The range is chosen as for this k, whatever k is. */
#define LADDER_K 10

/* The fold tells distances apart up to this share of its bits. */
#define FOLD_REACH (1 / 3.0)

/* Rows within a limit have a Hamming distance of at most base + slope * (their count of ones). */
typedef struct Reach
{
	double base, slope;
} Reach;

static Reach
reach_of(const KannProbe *probe, double limit)
{
	double slope = limit / (2 - limit) * (1 + 1e-6);

	if (!probe->desc->weighted)
		return (Reach){floor(limit), 0};
	return limit < 1 ? (Reach){slope * probe->ones + 0.02, slope} : (Reach){INFINITY, 0};
}

/* The same for a row of any weight, which is at most the query's plus the distance. */
static double
widest_reach(const KannProbe *probe, double limit)
{
	Reach reach = reach_of(probe, limit);

	return reach.slope < 1 ? (reach.base + reach.slope * probe->ones) / (1 - reach.slope)
						   : INFINITY;
}

static double
sketch_cutoff(const KannProbe *probe, int rung, double radius)
{
	if (radius >= probe->desc->params.length)
		return INFINITY;
	return kb_rung_cutoff(rung, probe->desc->rung_words * 32, Max(radius, 0), probe->z,
						  probe->shrink < 1);
}

static KbBitFilter
bit_filter(const KannProbe *probe, const uint32 *query, int words, Reach reach)
{
	return (KbBitFilter){query, words, probe->desc->weighted, (float) reach.base,
						 (float) reach.slope};
}

/* Filters by the folds. Under Jaccard, skips the blocks whose weights are too far from the query's.
 */
static int
filter_folds(KannProbe *probe, Reach reach)
{
	const KannHead *head = probe->cell.head;
	const double ratio = (1 - probe->limit) * (1 - 1e-9);
	KbBitFilter filter = bit_filter(probe, probe->sketches, probe->desc->fold_words, reach);
	KannRows rows;
	int unsorted, count = 0;

	if (!probe->desc->weighted || !(ratio > 0) || head->weights.sorted > head->count)
		return kann_filter_blocks(probe, KANN_SKETCHES, NULL, &filter);
	rows = kann_rows_weighing(&head->weights, probe->ones * ratio, probe->ones / ratio);
	rows.first = (int) TYPEALIGN_DOWN(KB_BLOCK_ROWS, rows.first);
	unsorted = head->weights.sorted < head->count
				   ? (int) TYPEALIGN_DOWN(KB_BLOCK_ROWS, head->weights.sorted)
				   : head->count;
	rows.end = Min(rows.end, unsorted);
	probe->counts.scored -= unsorted - Max(rows.end - rows.first, 0);
	if (rows.first < rows.end)
		count = kann_filter_rows(probe, KANN_SKETCHES, NULL, &filter, rows.first, rows.end, 0);
	return count < 0 ? -1
					 : kann_filter_rows(probe, KANN_SKETCHES, NULL, &filter, unsorted, head->count,
										count);
}

/* Keeps the rows whose sketch on this rung is within `reach` of the query's. */
static int
filter_rung(KannProbe *probe, int rung, Reach reach)
{
	const KannDescriptor *desc = probe->desc;
	uint32 *sketch = probe->sketches + desc->fold_words + (size_t) (rung - 1) * desc->rung_words;
	KbBitFilter filter = bit_filter(probe, sketch, desc->rung_words, reach);

	if (!(probe->sketched & (1U << rung)))
		kann_sketch(desc, rung, probe->query->data, sketch);
	probe->sketched |= 1U << rung;
	probe->rung = rung;
	probe->counts.range = kb_rung_range(rung);
	return kann_filter_blocks(probe, KANN_RUNG + rung - probe->cell.head->variant, NULL, &filter);
}

/*
 * The paper's binary search for the least range whose ball around the query's sketch holds enough
 * rows. Every row is then a hit, and that range's scores say which to rerank first.
 */
static int
search_ladder(KannProbe *probe)
{
	int low = probe->cell.head->variant, high = low + KANN_RUNGS - 1;

	while (low < high)
	{
		int rung = (low + high) / 2;
		double ball = probe->desc->rung_words * 32 *
					  kb_parity_rate(kb_rung_range(rung), kb_rung_range(rung) / 1.5);
		int inside = filter_rung(probe, rung, (Reach){ball, 0});

		if (inside < 0)
			return -1;
		if (inside >= LADDER_K)
			high = rung;
		else
			low = rung + 1;
	}
	probe->query_rung = low;
	return filter_rung(probe, low, (Reach){INFINITY, 0});
}

/* Would the scores of a whole cell let over a sixteenth of it through, around its k-th least? */
static bool
is_unselective(const KannProbe *probe, int count)
{
	KbTopK least = {(KbTopKEntry[LADDER_K]){{0}}, LADDER_K};
	double cutoff;
	int through = 0;

	for (int i = 0; i < count; i++)
		kb_topk_push(&least, probe->hits[i].score, 0);
	cutoff = kb_topk_threshold(&least) + probe->z * sqrt(kb_topk_threshold(&least));
	for (int i = 0; i < count; i++)
		through += probe->hits[i].score <= cutoff;
	return through > count / 16;
}

/* The ladder's last rung. */
static int
filter_codes(KannProbe *probe, double reach)
{
	KannCell *cell = &probe->cell;
	const size_t stride = cell->layout->column[KANN_RECORDS].row_bytes;
	int count = 0;

	for (int row = 0, run; row < cell->head->count;)
	{
		const char *record = kann_cell_read(cell, KANN_RECORDS, row, &run);

		if (record == NULL)
			return -1;
		for (int end = Min(row + run, cell->head->count); row < end; row++, record += stride)
		{
			uint32 distance = kb_kernels->hamming((const uint8 *) record + sizeof(KannRef),
												  probe->query->data, probe->desc->code_bytes);

			probe->hits[count] = (KbHit){row, (float) distance};
			count += distance <= reach;
		}
	}
	return count;
}

/* Whether a rung is read, and which, must not depend on the limit: see KannCandidate. */
static int
filter(KannProbe *probe, double limit, bool few)
{
	const KannDescriptor *desc = probe->desc;
	const int first = probe->cell.head->variant;
	const Reach reach = reach_of(probe, limit);
	const double radius = reach.base + reach.slope * probe->ones; /* for a row like the query */
	const double fold_reach = desc->fold_words * 32 * FOLD_REACH;
	double at, slope;
	int rung, count;

	probe->rung = 0;
	if (few && !desc->is_short)
		return kann_filter_nothing(probe);
	probe->counts.scored += probe->cell.head->count;
	if (desc->is_short || probe->z == KB_CERTAIN ||
		((probe->prefer_fold || first == 0) && radius < fold_reach))
		return filter_folds(probe, reach);
	if (probe->prefer_fold || first == 0)
		return filter_codes(probe, widest_reach(probe, limit));
	if (probe->query_rung == 0)
	{
		count = search_ladder(probe);
		probe->prefer_fold = desc->params.sketch_bits == KANN_AUTOMATIC &&
							 kb_rung_range(probe->query_rung) / 1.5 <= fold_reach + 1 &&
							 is_unselective(probe, count);
		return count;
	}

	/* The cutoff is concave in the radius, so a tangent bounds it for rows of every weight. */
	rung = Min(Max(probe->query_rung, first), first + KANN_RUNGS - 1);
	at = sketch_cutoff(probe, rung, radius);
	if (isinf(at + sketch_cutoff(probe, rung, widest_reach(probe, limit))) || reach.slope == 0)
		return filter_rung(probe, rung, (Reach){reach.slope == 0 ? at : INFINITY, 0});
	slope = (sketch_cutoff(probe, rung, radius + 0.1) - at) * 10 * reach.slope;
	return filter_rung(probe, rung, (Reach){at + 0.5 - slope * probe->ones, slope});
}

static float
cutoff(const KannProbe *probe, double limit)
{
	double radius = widest_reach(probe, limit);

	return (float) (probe->rung > 0 ? sketch_cutoff(probe, probe->rung, radius) : radius);
}

/* The least Hamming radius from `low` up whose cutoff a score is within. */
static int
least_radius(const KannProbe *probe, float score, int low)
{
	int high = probe->desc->params.length;

	while (low < high)
	{
		const int middle = (low + high) / 2;

		if ((float) sketch_cutoff(probe, probe->rung, middle) >= score)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static bool
rerank(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate)
{
	const KannDescriptor *desc = probe->desc;
	const uint8 *code = (const uint8 *) record + sizeof(KannRef);
	const uint32 hamming = desc->is_short
							   ? (uint32) hit.score
							   : kb_kernels->hamming(code, probe->query->data, desc->code_bytes);
	uint32 ones = probe->ones;
	double distance = hamming, rounding = 0;

	if (desc->weighted)
	{
		ones +=
			desc->is_short ? candidate->ref.tag >> 16 : kb_kernels->ones(code, desc->code_bytes);
		distance = kb_jaccard(hamming, ones);
		rounding = desc->function->external && distance > 0 && distance < 1 ? 0x1p-52 : 0;
	}
	candidate->bounds = (KbBounds){distance - rounding, distance + rounding};
	if (candidate->bounds.low > probe->limit)
		return false;
	if (probe->rung > 0 &&
		(probe->shrink < 1 || (float) sketch_cutoff(probe, probe->rung, hamming) < hit.score))
	{
		const int radius = least_radius(probe, hit.score, probe->shrink < 1 ? 0 : (int) hamming);

		candidate->floor = (desc->weighted ? kb_jaccard(radius, ones) : radius) / probe->shrink;
	}
	return true;
}

const KannScorer kann_bit_scorer = {filter, cutoff, rerank};
