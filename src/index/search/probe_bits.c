/* Scoring cells of bit vectors: the paper's ladder of parity sketches, then the full codes. */
#include "postgres.h"

#include "index/search/probe.h"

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
	if (isinf(radius))
		return INFINITY;
	return kb_rung_cutoff(rung, probe->desc->rung_words * 32, Max(radius, 0), probe->z,
						  probe->shrink < 1);
}

static int
filter_column(KannProbe *probe, KannColumnId column, const uint32 *query, int words, Reach reach)
{
	KbBitFilter filter = {query, words, probe->desc->weighted, (float) reach.base,
						  (float) reach.slope};

	return kann_sift_column(probe, column, NULL, &filter);
}

/* Keeps the rows whose sketch on this rung is within `reach` of the query's. */
static int
filter_rung(KannProbe *probe, int rung, Reach reach)
{
	const KannDescriptor *desc = probe->desc;
	uint32 *sketch = probe->sketches + desc->fold_words + (size_t) (rung - 1) * desc->rung_words;

	if (!(probe->sketched & (1U << rung)))
		kann_sketch(desc, rung, probe->query->data, sketch);
	probe->sketched |= 1U << rung;
	probe->rung = rung;
	probe->counts.range = kb_rung_range(rung);
	return filter_column(probe, KANN_RUNG + rung - probe->cell.head->first_rung, sketch,
						 desc->rung_words, reach);
}

/*
 * With no limit yet, a binary search finds the least range whose ball around the query's sketch
 * holds enough rows. Every row is then a hit, and that range's scores say which to rerank first.
 */
static int
search_ladder(KannProbe *probe)
{
	int low = probe->cell.head->first_rung, high = low + KANN_RUNGS - 1;

	while (low < high)
	{
		int rung = (low + high) / 2;
		double ball = probe->desc->rung_words * 32 *
					  kb_parity_rate(kb_rung_range(rung), kb_rung_range(rung) / 1.5);
		int inside = filter_rung(probe, rung, (Reach){ball, 0});

		if (inside < 0)
			return -1;
		if (inside >= probe->batch)
			high = rung;
		else
			low = rung + 1;
	}
	return filter_rung(probe, low, (Reach){INFINITY, 0});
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

static int
sift(KannProbe *probe, double limit)
{
	const KannDescriptor *desc = probe->desc;
	const int first = probe->cell.head->first_rung;
	const Reach reach = reach_of(probe, limit);
	const double radius = reach.base + reach.slope * probe->ones; /* for a row like the query */
	const bool automatic = desc->params.sketch_bits == KANN_AUTOMATIC;
	double at, slope;
	int rung, count;

	probe->counts.scored += probe->cell.head->count;
	probe->rung = 0;
	/* Where the ladder does not pay the fold still may, unless the radius fills it up. */
	if (desc->is_short || probe->z == KB_CERTAIN ||
		(automatic && (probe->crowded || first == 0) && radius < desc->fold_words * 32 / 3.0))
		return filter_column(probe, KANN_SKETCHES, probe->sketches, desc->fold_words, reach);
	if (first > 0 && isinf(radius))
		return search_ladder(probe);
	rung = Max(kb_rung_for(radius), first);
	if (first == 0 || (rung >= first + KANN_RUNGS && automatic))
		return filter_codes(probe, widest_reach(probe, limit));

	/* The cutoff is concave in the radius, so a tangent bounds it for rows of every weight. */
	rung = Min(rung, first + KANN_RUNGS - 1);
	at = sketch_cutoff(probe, rung, radius);
	slope =
		reach.slope > 0 ? (sketch_cutoff(probe, rung, radius + 0.1) - at) * 10 * reach.slope : 0;
	count = filter_rung(probe, rung, (Reach){at - slope * probe->ones, slope});
	probe->crowded = count > probe->cell.head->count / 16;
	return count;
}

static float
cutoff(const KannProbe *probe, double limit)
{
	double radius = widest_reach(probe, limit);

	return (float) (probe->rung > 0 ? sketch_cutoff(probe, probe->rung, radius) : radius);
}

static bool
refine(KannProbe *probe, KbHit hit, const char *record, KbBounds *bounds)
{
	const KannDescriptor *desc = probe->desc;
	double distance = hit.score;

	if (!desc->is_short)
		distance = kb_bit_distance(desc->metric, (const uint8 *) record + sizeof(KannRef),
								   probe->query->data, desc->code_bytes);
	else if (desc->weighted)
		distance =
			kb_jaccard((uint32) hit.score, probe->ones + (((const KannRef *) record)->tag >> 16));
	*bounds = kann_exactly(distance);
	return distance <= probe->limit;
}

const KannScorer kann_bit_scorer = {sift, cutoff, refine};
