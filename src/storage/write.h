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

/*
 * Each of these takes effect in one WAL record, so a crash leaves at most some pages that
 * nothing points to. They leave the cursors out of date. Those that make a cell return the
 * downlink that a parent should hold. A split or a merge leaves its level unsettled.
 */

/* Puts a cell first on its level. Only for a level that has none, or during a build. */
extern KannDownlink kann_cell_create(KannStore *store, const KannCellBuilder *builder);

extern void kann_cell_rewrite(KannCell *cell, const KannCellBuilder *builder);

/* The cell becomes `left`, and `right` its new neighbour, which no parent knows yet. */
extern KannDownlink kann_cell_split(KannCell *cell, const KannCellBuilder *left,
									const KannCellBuilder *right);

/* The cell takes the new contents, and its right neighbour goes. Both parents are then out of date.
 */
extern void kann_cell_merge(KannCell *cell, KannCell *neighbour, const KannCellBuilder *builder);

#endif
