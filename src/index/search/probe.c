/* Probing one cell: the first-stage filter, then the rerank of its hits, best first. */
#include "postgres.h"

#include <float.h>

#include "executor/instrument.h"

#include "index/search/probe.h"
#include "storage/recent.h"
#include "types/allocator.h"

/* Candidates are handed over in batches of at most this many. */
#define CANDIDATE_BATCH 128

/* So few rows cost less to rerank than their cell does to filter. */
#define FEW_ROWS 12

/* Of the histogram that finds the best hits. */
#define BINS 64
#define SAMPLED_HITS 12

/* How far prefetching runs ahead of the records being read. */
#define RECORD_BYTES_AHEAD 4096

int
kann_filter_nothing(KannProbe *probe)
{
	const int rows = probe->cell.head->count;
	int count = 0;

	for (int first = 0; first < rows; first += KB_BLOCK_ROWS)
		for (uint32 left = probe->columns ? probe->columns->masks[first / KB_BLOCK_ROWS]
										  : (1U << Min(rows - first, KB_BLOCK_ROWS)) - 1;
			 left != 0; left &= left - 1)
			probe->hits[count++] = (KbHit){first + __builtin_ctz(left), -INFINITY};
	return count;
}

static int
unscored_filter(KannProbe *probe, double limit, bool few)
{
	return kann_filter_nothing(probe);
}

static float
unscored_cutoff(const KannProbe *probe, double limit)
{
	return INFINITY;
}

static bool
unscored_rerank(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate)
{
	candidate->bounds = probe->query ? (KbBounds){-INFINITY, INFINITY} : (KbBounds){0, 0};
	return true;
}

static const KannScorer unscored = {unscored_filter, unscored_cutoff, unscored_rerank};

void
kann_probe_init(KannProbe *probe, KannIndex *index, bool leaves)
{
	const KannDescriptor *desc = index->desc;
	const int level = leaves ? 0 : 1;

	*probe = (KannProbe){
		.shrink = 1,
		.cell = kann_cell_cursor(&index->store),
		.desc = desc,
		.leaves = leaves,
		.hits = palloc(sizeof(KbHit) * desc->layout[level].capacity),
		.best = palloc(sizeof(KbHit) * desc->layout[level].capacity),
		.first_bytes = desc->layout[level].column[KANN_RECORDS].row_bytes,
		.candidates = palloc(sizeof(KannCandidate) * CANDIDATE_BATCH),
	};
	if (kann_holds_bits(desc, level))
		probe->sketches =
			palloc(sizeof(uint32) * (desc->fold_words + desc->rung_words * KB_LAST_RUNG));
	else
	{
		kb_estimator_init(&probe->estimator, &kb_palloc, kann_coder(desc, level),
						  leaves && desc->function->external);
		probe->first_bytes = sizeof(KannRef) + sizeof(KbCode) + desc->dims;
		probe->decoded = leaves ? palloc(sizeof(double) * desc->dims) : NULL;
	}
}

void
kann_probe_start(KannProbe *probe, KbMetric metric, const KannValue *query)
{
	probe->query = query;
	probe->settled = false;
	probe->blocks_read = pgBufferUsage.shared_blks_read;
	if (query == NULL || query->point == NULL)
		probe->scorer = &unscored;
	else if (probe->sketches != NULL)
	{
		probe->scorer = &kann_bit_scorer;
		probe->sketched = 0;
		probe->query_rung = 0;
		probe->prefer_fold = false;
		probe->ones = kb_kernels->ones(query->data, probe->desc->code_bytes);
		kb_cube_fold(query->data, probe->desc->code_bytes, probe->sketches,
					 probe->desc->fold_words);
	}
	else
	{
		probe->scorer = probe->leaves ? &kann_real_scorer : &kann_centroid_scorer;
		kb_estimator_start(&probe->estimator, metric, query->point);
	}
}

int
kann_filter_rows(KannProbe *probe, KannColumnId id, KbSignFilter *signs, KbBitFilter *bits,
				 int first, int total, int count)
{
	KannCell *cell = &probe->cell;
	const KannColumn *column = &cell->layout->column[id];
	const char *next_head = kann_prefetch_page(cell->store->index, probe->next);

	for (int item = Max(column->head_items, first / KB_BLOCK_ROWS), run;
		 item * KB_BLOCK_ROWS < total; item += run)
		kann_prefetch_second_half(kann_cell_prefetch(cell, id, item, &run));
	for (int row = first, run; row < total; row += run * KB_BLOCK_ROWS)
	{
		const uint32 *blocks = kann_cell_read(cell, id, row / KB_BLOCK_ROWS, &run);
		const int rows = Min(run * KB_BLOCK_ROWS, total - row), left = total - row - rows;
		const char *ahead = next_head;
		int wanted = cell->layout->column[KANN_SKETCHES].head_offset,
			covered = rows * column->row_bytes;

		if (blocks == NULL)
			return -1;
		/* While a page is scored the next one streams in: this cell's, or the next cell's head. */
		if (left > 0)
		{
			ahead = kann_cell_prefetch(cell, id, (row + rows) / KB_BLOCK_ROWS, NULL);
			wanted = Min((int) TYPEALIGN(KB_BLOCK_ROWS, left) * column->row_bytes,
						 column->page_items * column->item_bytes);
		}
		else
			wanted += KANN_PAYLOAD_START + column->head_items * column->item_bytes;
		if (signs != NULL)
		{
			signs->ahead = ahead;
			count += kb_kernels->filter_signs(signs, blocks, row, rows, probe->hits + count);
		}
		else
		{
			bits->ahead = ahead;
			count += kb_kernels->filter_bits(bits, blocks, row, rows, probe->hits + count);
		}
		if (ahead != NULL && wanted > covered)
			kann_prefetch_bytes(ahead + covered, Min(wanted, BLCKSZ) - covered);
	}
	return count;
}

/* A score that about `wanted` hits do not exceed, or a few more. Many are judged by a sample. */
static float
score_of_best(const KbHit *hits, int count, int wanted)
{
	const int stride = Max(wanted / SAMPLED_HITS, 1);
	float low = FLT_MAX, high = -FLT_MAX, scale;
	uint16 bins[BINS] = {0};
	int bin = 0;

	for (int i = 0; i < count; i += stride)
	{
		low = hits[i].score < low ? hits[i].score : low;
		high = hits[i].score > high ? hits[i].score : high;
	}
	scale = (BINS - 1) / (high - low);
	if (!(scale > 0 && scale < FLT_MAX))
		return INFINITY;
	for (int i = 0; i < count; i += stride)
		bins[hits[i].score > low ? (int) ((hits[i].score - low) * scale) : 0]++;
	wanted = stride > 1 ? wanted / stride * 3 / 2 : wanted;
	for (int seen = bins[0]; seen < wanted; seen += bins[bin])
		bin++;
	return low + (float) (bin + 1) / scale;
}

/* Records that lie together on a page, so that only the first need be looked for. */
typedef struct Run
{
	const char *start;
	uint32 first, end;
} Run;

static inline const char *
record_in(const Run *run, uint32 row, size_t stride)
{
	return run->start + (row - run->first) * stride;
}

static void
hand_over(KannProbe *probe, int count)
{
	kann_cell_release(&probe->cell);
	if (count > 0)
		probe->take(probe->argument, probe->candidates, count);
}

static inline void
prefetch_record(const KannCell *cell, Run *run, uint32 row, size_t stride, size_t bytes)
{
	if (row >= run->end)
	{
		int length;

		run->start = kann_cell_prefetch(cell, KANN_RECORDS, (int) row, &length);
		run->first = row;
		run->end = row + length;
	}
	if (run->start != NULL)
		kann_prefetch_bytes(record_in(run, row, stride), bytes);
}

/* Reranks hits, which are in row order, and releases the cell. False if it has changed. */
static bool
rerank_hits(KannProbe *probe, const KbHit *hits, int count)
{
	KannCell *cell = &probe->cell;
	const size_t stride = cell->layout->column[KANN_RECORDS].row_bytes;
	/* Under a TID set, most records are rejected by their first bytes. */
	const size_t first_bytes =
		probe->allowed ? sizeof(KannRef) : Min(probe->first_bytes, RECORD_BYTES_AHEAD / 2);
	const int lead = (int) (RECORD_BYTES_AHEAD / Max(first_bytes, 256));
	int found = 0, prefetched = 0;
	Run run = {0}, ahead = {0};

	for (int i = 0; i < count; i++)
	{
		KannCandidate *candidate = &probe->candidates[found];
		const char *record;

		for (; prefetched < Min(i + lead, count); prefetched++)
			prefetch_record(cell, &ahead, hits[prefetched].row, stride, first_bytes);
		if (hits[i].row >= run.end)
		{
			int length;

			run.start = kann_cell_read(cell, KANN_RECORDS, (int) hits[i].row, &length);
			run.first = hits[i].row;
			run.end = run.first + length;
			if (run.start == NULL)
				return false;
		}
		record = record_in(&run, hits[i].row, stride);
		candidate->ref = *(const KannRef *) record;
		if (candidate->ref.tag == 0)
			continue;
		kann_check_ref(cell, candidate->ref);
		if (probe->allowed != NULL && !kann_tid_set_may_hold(probe->allowed, candidate->ref))
			continue;
		probe->counts.reranked++;
		candidate->floor = -INFINITY;
		candidate->ceiling = INFINITY;
		candidate->source = probe->source;
		if (probe->scorer->rerank(probe, hits[i], record, candidate) &&
			kann_key_low(candidate) <= probe->limit && ++found == CANDIDATE_BATCH)
		{
			hand_over(probe, found);
			found = 0;
			run.end = 0;
		}
	}
	hand_over(probe, found);
	return true;
}

/* Copies the hits that score more than `least` and no more than `most`; a NaN is below both. */
static int
select_hits(const KbHit *hits, int count, float least, float most, KbHit *out)
{
	const bool first = isnan(least);
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		out[kept] = hits[i];
		kept += (first | (hits[i].score > least)) & !(hits[i].score > most);
	}
	return kept;
}

/* Reranks about `wanted` of the best hits. Returns how many others are still in reach, or -1. */
static int
rerank_best(KannProbe *probe, int count, int wanted)
{
	const float best = score_of_best(probe->hits, count, wanted);

	if (!rerank_hits(probe, probe->best, select_hits(probe->hits, count, NAN, best, probe->best)))
		return -1;
	return select_hits(probe->hits, count, best,
					   probe->scorer->cutoff(probe, probe->limit * probe->shrink), probe->hits);
}

/* The hits of the rows that pass the filter columns and the first-stage filter, or -1. */
static int
find_hits(KannProbe *probe)
{
	const double limit = probe->limit * probe->shrink;
	int count, kept = 0;

	if (kann_cell_rows(&probe->cell) == 0)
		return 0;
	if (probe->columns == NULL)
		return probe->scorer->filter(probe, limit, false);
	kann_prefetch_page(probe->cell.store->index, probe->next);
	count = kann_column_filter_apply(probe->columns, &probe->cell);
	if (count > 0)
		count = probe->scorer->filter(probe, limit, count <= FEW_ROWS);
	for (int i = 0; i < count; i++)
	{
		probe->hits[kept] = probe->hits[i];
		kept += kann_column_filter_passed(probe->columns, probe->hits[i].row);
	}
	return count < 0 ? -1 : kept;
}

bool
kann_probe_cell(KannProbe *probe)
{
	int count = find_hits(probe);

	probe->counts.cells++;
	/* The most promising rows go first: they lower the limit, which spares most of the others. */
	for (int batch = probe->batch; count > 0; batch = Min(4 * batch, PG_UINT16_MAX))
	{
		const double before = probe->limit;

		if (count <= 2 * batch + 8 || (probe->settled && isfinite(before)))
			count = rerank_hits(probe, probe->hits, count) ? 0 : -1;
		else
			count = rerank_best(probe, count, batch + 4);
		probe->settled = probe->limit == before;
	}
	kann_cell_release(&probe->cell);
	return count == 0;
}
