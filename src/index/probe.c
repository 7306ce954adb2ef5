#include "postgres.h"

#include <float.h>

#include "index/probe.h"
#include "types/host.h"

#define MATCH_ROOM 128
#define BINS 64

static int
blind_sift(KannProbe *probe, double limit)
{
	for (int row = 0; row < probe->cell.head->count; row++)
		probe->hits[row] = (KbHit){row, 0};
	return probe->cell.head->count;
}

static float
blind_cutoff(const KannProbe *probe, double limit)
{
	return INFINITY;
}

static KbBounds
blind_refine(KannProbe *probe, KbHit hit, const char *record)
{
	return probe->query ? (KbBounds){-INFINITY, INFINITY, -INFINITY, INFINITY} : kann_exactly(0);
}

static const KannScorer blind_scorer = {blind_sift, blind_cutoff, blind_refine};

void
kann_probe_init(KannProbe *probe, KannIndex *index, bool leaves)
{
	const KannSpace *space = index->space;
	const int level = leaves ? 0 : 1;

	*probe = (KannProbe){
		.shrink = 1,
		.cell = kann_cell_cursor(&index->store),
		.space = space,
		.leaves = leaves,
		.hits = palloc(sizeof(KbHit) * space->layout[level].capacity),
		.matches = palloc(sizeof(KannMatch) * MATCH_ROOM),
	};
	if (kann_holds_bits(space, level))
		probe->sketches =
			palloc(sizeof(uint32) * (space->fold_words + space->rung_words * KB_LAST_RUNG));
	else
	{
		kb_estimator_init(&probe->estimator, &kb_server, leaves ? &space->coder : &space->router);
		probe->decoded = leaves ? palloc(sizeof(double) * space->dims) : NULL;
	}
}

void
kann_probe_start(KannProbe *probe, KbMetric metric, const KannValue *query)
{
	probe->query = query;
	if (query == NULL || (probe->leaves && isinf(query->slop) && query->data != NULL))
		probe->scorer = &blind_scorer;
	else if (probe->sketches != NULL)
	{
		probe->scorer = &kann_bit_scorer;
		probe->sketched = 0;
		probe->ones = kb_kernels->ones(query->data, probe->space->code_bytes);
		kb_cube_fold(query->data, probe->space->code_bytes, probe->sketches,
					 probe->space->fold_words);
	}
	else
	{
		probe->scorer = &kann_real_scorer;
		kb_estimator_start(&probe->estimator, metric, query->point);
	}
}

/* A score that at least `wanted` hits do not exceed, and usually not many more. */
static float
score_of_best(const KbHit *hits, int count, int wanted)
{
	float low = FLT_MAX, high = -FLT_MAX, scale;
	uint16 bins[BINS] = {0};
	int bin = 0;

	for (int i = 0; i < count; i++)
	{
		low = hits[i].score < low ? hits[i].score : low;
		high = hits[i].score > high ? hits[i].score : high;
	}
	scale = (BINS - 1) / (high - low);
	if (!(scale > 0 && scale < FLT_MAX))
		return INFINITY;
	for (int i = 0; i < count; i++)
		bins[hits[i].score > low ? (int) ((hits[i].score - low) * scale) : 0]++;
	for (int seen = bins[0]; seen < wanted; seen += bins[bin])
		bin++;
	return low + (float) (bin + 1) / scale;
}

static void
hand_over(KannProbe *probe, int count)
{
	kann_cell_release(&probe->cell);
	if (count > 0)
		probe->take(probe->argument, probe->matches, count);
}

/* Refines the hits that score no more than `best`. Returns how many are left, or -1. */
static int
refine_hits(KannProbe *probe, int count, float best)
{
	const size_t stride = probe->cell.layout->column[KANN_RECORDS].row_bytes;
	const bool certain = probe->z == KB_CERTAIN || probe->shrink < 1;
	KbHit *hits = probe->hits;
	int left = 0, matched = 0;

	for (int i = 0; i < count; i++)
	{
		KannMatch *match = &probe->matches[matched];
		const char *record;
		int run;

		if (hits[i].score > best)
		{
			hits[left++] = hits[i];
			continue;
		}
		record = kann_cell_read(&probe->cell, KANN_RECORDS, (int) hits[i].row, &run);
		if (record == NULL)
			return -1;
		if (i + 1 < count && hits[i + 1].row - hits[i].row < (uint32) run &&
			!(hits[i + 1].score > best))
			for (size_t line = 0; line < Min(stride, 1024); line += 64)
				__builtin_prefetch(record + (hits[i + 1].row - hits[i].row) * stride + line);
		match->ref = *(const KannRef *) record;
		if (match->ref.tag == 0)
			continue;
		kann_check_ref(&probe->cell, match->ref);
		match->bounds = probe->scorer->refine(probe, hits[i], record);
		match->source = probe->source;
		if (certain)
		{
			match->bounds.near = match->bounds.low;
			match->bounds.far = match->bounds.high;
		}
		probe->counts.reranked++;
		if (match->bounds.near <= probe->limit && ++matched == MATCH_ROOM)
		{
			hand_over(probe, matched);
			matched = 0;
		}
	}
	hand_over(probe, matched);
	return left;
}

bool
kann_probe_cell(KannProbe *probe)
{
	int count = kann_cell_rows(&probe->cell) > 0
					? probe->scorer->sift(probe, probe->limit * probe->shrink)
					: 0;

	probe->counts.cells++;
	/* The most promising rows go first: they lower the limit, which spares most of the others. */
	for (int batch = probe->batch; count > 0; batch = Min(4 * batch, PG_UINT16_MAX))
	{
		float cutoff;
		int kept = 0;

		count = refine_hits(probe, count,
							count > 2 * batch + 8 ? score_of_best(probe->hits, count, batch + 4)
												  : INFINITY);
		if (count <= 0)
			break;
		cutoff = probe->scorer->cutoff(probe, probe->limit * probe->shrink);
		for (int i = 0; i < count; i++)
		{
			probe->hits[kept] = probe->hits[i];
			kept += !(probe->hits[i].score > cutoff);
		}
		count = kept;
	}
	kann_cell_release(&probe->cell);
	return count == 0;
}

void
kann_probe_level(KannProbe *probe, int level)
{
	for (KannWalk walk = kann_walk(probe->cell.store, level); kann_walk_next(&walk, &probe->cell);)
	{
		probe->source = probe->cell.block;
		if (!kann_probe_cell(probe))
			kann_walk_again(&walk);
	}
}
