/* The coarse quantizer, and probe sequences. */
#include "postgres.h"

#include "index/search/read_ahead.h"
#include "index/search/route.h"
#include "storage/recent.h"

/* To choose n cells, this many + CHOICE_EACH * n of their level's centroids are looked at. */
#define CHOICE_LEAST 3072
#define CHOICE_EACH 24

/* Cells whose heads are prefetched together. */
#define HEADS_AHEAD 4

/* The most cells that are read ahead together. A search may stop before it needs them. */
#define READ_AHEAD_CELLS 32

/* Splits that one stale downlink is followed across. */
#define MAX_HOPS 4

static void
take_downlinks(void *argument, KannCandidate *candidates, int count)
{
	KannCoarseQuantizer *quantizer = argument;
	KbTopK *nearest = &quantizer->nearest;

	for (const KannCandidate *c = candidates; c < candidates + count; c++)
	{
		/* A cell that enters a full queue takes the place of the one that leaves. */
		const uint64 place =
			nearest->count < nearest->k ? (uint64) nearest->count : nearest->entries[0].item;

		if (kb_topk_push(nearest, c->bounds.low, place))
			quantizer->found[place] = (KannNearCell){c->bounds.low, c->ref, c->source};
	}
	quantizer->probe.limit = kb_topk_threshold(nearest);
}

void
kann_quantizer_init(KannCoarseQuantizer *quantizer, KannIndex *index)
{
	*quantizer = (KannCoarseQuantizer){.index = index};
	kann_probe_init(&quantizer->probe, index, false);
	quantizer->probe.take = take_downlinks;
	quantizer->probe.argument = quantizer;
}

void
kann_quantizer_start(KannCoarseQuantizer *quantizer, const KannValue *value, bool inner_product)
{
	quantizer->stale = quantizer->lost = false;
	kann_probe_start(&quantizer->probe, inner_product ? KB_INNER : KB_L2, value);
}

/* Probes the cell behind a downlink, and any split from it that its parent does not know yet. */
static void
follow(KannCoarseQuantizer *quantizer, KannProbe *probe, KannDownlink downlink, int level,
	   kann_set_hash *seen)
{
	KannCell *cell = &probe->cell;
	BlockNumber block = downlink.block;

	for (int hops = 0; hops < MAX_HOPS && block != KANN_NO_BLOCK;)
	{
		if (!kann_cell_open(cell, block, level))
		{
			quantizer->stale = quantizer->lost = true;
			return;
		}
		if (level > 0)
			probe->source = block;
		if (kann_set_add(seen, cell->stamp) && !kann_probe_cell(probe))
			continue;
		kann_cell_release(cell);
		if (cell->head->split == downlink.tag)
			return;
		quantizer->stale = true;
		block = cell->head->right.block;
		hops++;
	}
}

/* Prepares for the cell at this place, and those after it. */
static void
prefetch_next(KannProbe *probe, KannNearCells *cells, int at, int level)
{
	if (at >= cells->read_ahead && kann_is_cold(probe))
	{
		BlockNumber heads[READ_AHEAD_CELLS];
		const int count = Min(Min(at / 2 + 1, READ_AHEAD_CELLS), cells->count - at);

		for (int i = 0; i < count; i++)
			heads[i] = cells->cell[at + i].ref.block;
		kann_read_cells_ahead(probe, level, heads, count);
		cells->read_ahead = at + count;
	}
	for (int i = at + 1; at % HEADS_AHEAD == 0 && i < Min(at + 1 + HEADS_AHEAD, cells->count); i++)
		kann_prefetch_second_half(
			kann_prefetch_page(probe->cell.store->index, cells->cell[i].ref.block));
	probe->next = at + 1 < cells->count ? cells->cell[at + 1].ref.block : KANN_NO_BLOCK;
}

KannNearCells
kann_nearest_cells(KannCoarseQuantizer *quantizer, int level, int count)
{
	const KannMeta *meta = &quantizer->index->store.meta;
	const int above = level + 1;
	const double share = (CHOICE_LEAST + (double) CHOICE_EACH * count) / meta->cells[level];
	KannNearCells parents = {0}, result = {palloc(sizeof(KannNearCell) * count)};
	KannProbe *probe = &quantizer->probe;

	Assert(above < (int) meta->depth);
	if (above + 1 < (int) meta->depth && share < 0.75)
		parents = kann_nearest_cells(quantizer, above, (int) ceil(share * meta->cells[above]));
	quantizer->nearest = (KbTopK){palloc(sizeof(KbTopKEntry) * count), count};
	quantizer->found = palloc(sizeof(KannNearCell) * count);
	probe->limit = INFINITY;
	probe->batch = count;
	/* A wrong choice among the last of many cells costs little. */
	probe->z = count < 8 ? 2.5 : count < 24 ? 1.5 : 0.25;
	if (parents.cell != NULL)
	{
		kann_set_hash *seen = kann_set_create(CurrentMemoryContext, parents.count + 8, NULL);

		for (int i = 0; i < parents.count; i++)
		{
			prefetch_next(probe, &parents, i, above);
			follow(quantizer, probe, parents.cell[i].ref, above, seen);
		}
		kann_set_destroy(seen);
		pfree(parents.cell);
	}
	if (quantizer->nearest.count == 0)
		kann_probe_level(probe, above, NULL);
	kb_topk_sort(&quantizer->nearest);
	for (; result.count < quantizer->nearest.count; result.count++)
		result.cell[result.count] = quantizer->found[quantizer->nearest.entries[result.count].item];
	pfree(quantizer->nearest.entries);
	pfree(quantizer->found);
	return result;
}

bool
kann_probe_nearest_cells(KannCoarseQuantizer *quantizer, KannProbe *probe,
						 KannProbeSequence *sequence, int count)
{
	KannNearCells cells = kann_nearest_cells(quantizer, 0, count);
	bool worth = true;

	for (int i = 0; i < cells.count && worth; i++)
	{
		const KannNearCell *cell = &cells.cell[i];
		const KbCellVisit visit = {sequence->last.rank + 1, cell->distance,
								   sequence->last.rank > 0 ? sequence->last.nearest
														   : cell->distance};

		if (!kann_set_add(sequence->seen, kann_downlink_key(cell->ref)))
			continue;
		/* After a lost cell, no bound on the rest holds. */
		worth = sequence->worth_probing(sequence->argument, quantizer->lost ? NULL : &visit);
		if (!worth)
			break;
		sequence->last = visit;
		probe->source = visit.rank;
		prefetch_next(probe, &cells, i, 0);
		follow(quantizer, probe, cell->ref, 0, sequence->seen);
	}
	pfree(cells.cell);
	return worth;
}

bool
kann_probe_level(KannProbe *probe, int level, KannProbeSequence *sequence)
{
	KannWalk walk = kann_walk(probe->cell.store, level);

	while (walk.next.block != KANN_NO_BLOCK)
	{
		if (sequence != NULL && !sequence->worth_probing(sequence->argument, NULL))
			return false;
		if (kann_is_cold(probe))
			kann_read_cells_ahead(probe, level, &walk.next.block, 1);
		kann_walk_next(&walk, &probe->cell);
		probe->source = sequence ? ++sequence->last.rank : probe->cell.block;
		probe->next = walk.next.block;
		if (sequence != NULL && kann_set_lookup(sequence->seen, probe->cell.stamp) != NULL)
			kann_cell_release(&probe->cell);
		else if (!kann_probe_cell(probe))
			kann_walk_again(&walk);
	}
	return true;
}
