/* Hamming radius searches through the substring tables, a leaf at a time. */
#include "postgres.h"

#include "index/search/substring_scan.h"
#include "storage/key_tree.h"

/* A page of the tables takes as long to search as this many bytes of sketches do to scan. */
#define PAGE_COST_BYTES 16384

struct KannSubstringScan
{
	KannCounts *counts;
	KbRing ring;
	KbSubstringQuery query;
	KannKeyWalk walk;

	/* An ordered scan searches each radius in turn, and keeps the rows at just that distance. */
	bool ordered;
	int last_radius;

	int position, count;
	KannHeapTid rows[KANN_NODE_KEYS];
};

double
kann_substring_pages(const KannIndex *index, double radius)
{
	const KannDescriptor *desc = index->desc;
	const KbSubstrings *substrings = desc->substrings;
	const double rows = (double) index->store.meta.cells[0] * desc->cell_rows;
	double pages;

	if (substrings == NULL || !(radius >= 0 && radius < desc->params.radii))
		return 0;
	pages = kb_ranges_read(substrings, (int) radius, rows * substrings->key_bytes / BLCKSZ);
	return (pages - substrings->tables) * PAGE_COST_BYTES <=
				   rows * desc->layout[0].column[KANN_SKETCHES].row_bytes
			   ? pages
			   : 0;
}

static void
start_table(KannSubstringScan *scan, int radius, int table)
{
	kb_substring_query(&scan->query, scan->walk.store->substrings, &scan->ring, radius, table);
	kann_key_walk_start(&scan->walk);
}

KannSubstringScan *
kann_substring_scan(KannIndex *index, const KannValue *query, double radius, bool ordered,
					KannCounts *counts)
{
	KannSubstringScan *scan;

	if (query == NULL || query->point == NULL || kann_substring_pages(index, radius) == 0 ||
		(ordered && index->desc->substrings->folded))
		return NULL;
	scan = palloc(sizeof(KannSubstringScan));
	scan->counts = counts;
	scan->ring = kb_ring(index->desc->substrings, query->data);
	scan->walk = kann_key_walk(&index->store);
	scan->ordered = ordered;
	scan->last_radius = (int) radius;
	scan->position = scan->count = 0;
	start_table(scan, ordered ? 0 : scan->last_radius, 0);
	return scan;
}

bool
kann_substring_next(KannSubstringScan *scan, KannCandidate *candidate)
{
	const KbSubstringQuery *query = &scan->query;

	for (;;)
	{
		while (scan->position < scan->count)
		{
			const double distance = scan->walk.hits[scan->position].score;

			*candidate =
				kann_candidate(scan->rows[scan->position++], (KbBounds){distance, distance});
			if (query->substrings->folded)
				candidate->bounds.high = query->substrings->bits;
			if (!scan->ordered || distance == query->radius)
				return true;
		}
		if (scan->walk.count > 0)
		{
			scan->count = kann_key_walk_next(&scan->walk, query, scan->rows);
			scan->position = 0;
			scan->counts->substring_pages++;
		}
		else if (query->table + 1 < kb_tables_read(query->substrings, query->radius))
			start_table(scan, query->radius, query->table + 1);
		else if (query->radius < scan->last_radius)
			start_table(scan, query->radius + 1, 0);
		else
			return false;
	}
}
