/* Changing cells. The caller holds the locks that pager.h asks for, and no buffer lock. */
#ifndef KB_STORAGE_WRITE_H
#define KB_STORAGE_WRITE_H

#include "storage/cell.h"

/* Overwrites a row, or appends one if `row` is the count, and stores the cursor's head. */
extern void kann_cell_put(KannCell *cell, int row, const char *tuple);

/* Marks rows as deleted, given in rising order, in the cell and in the cursor's head. */
extern void kann_cell_delete(KannCell *cell, const int *rows, int count);

/* A cell in memory, before it is written. */
typedef struct KannCellBuilder
{
	int level;
	int variant; /* as in KannHead */
	union
	{
		KbBall ball;
		KannWeights weights;
	};
	double *centroid;               /* that the codes are measured from */
	const double *routing_centroid; /* where a parent should place the cell; not stored in it */
	char *tuples;
	int count;
} KannCellBuilder;

/* New head pages, in local memory, whose data pages have been written. */
typedef struct KannStaged
{
	KannPage *left, *right;
} KannStaged;

/*
 * The long part of a rewrite, or of a split if there is a `right`: it changes nothing that others
 * see, and for a cell that holds rows needs only that cell's lock. It then takes the right half's.
 */
extern KannStaged kann_cell_stage(KannCell *cell, const KannCellBuilder *left,
								  const KannCellBuilder *right);

static inline KannDownlink
kann_staged_downlink(const KannPage *head)
{
	return (KannDownlink){head->owner, ((const KannHead *) head->payload)->split};
}

/* Frees the data pages of the version that the cursor is on, once another has replaced it. */
extern void kann_cell_free_pages(KannCell *cell);

/*
 * Each of these needs the structure lock, and takes effect in one WAL record, so a crash leaves at
 * most some pages that nothing points to. They leave the cursors out of date. A split or a merge
 * leaves its level unsettled.
 */

/* Puts a cell first on its level. Only for a level that has none, or during a build. */
extern KannDownlink kann_cell_create(KannStore *store, const KannCellBuilder *builder);

/* The cell becomes the left half. The right one, which no parent knows yet, is unlocked. */
extern void kann_cell_install(KannCell *cell, KannStaged staged);

/* The cell takes the new contents, and its right neighbour goes. Both parents are then out of date.
 */
extern void kann_cell_merge(KannCell *cell, KannCell *neighbour, const KannCellBuilder *builder);

#endif
