/*
 * Testing conditions on the filter columns of a cell. A row is rejected only if it cannot pass;
 * those that remain are tested again in the table.
 */
#ifndef KB_INDEX_SEARCH_COLUMN_FILTER_H
#define KB_INDEX_SEARCH_COLUMN_FILTER_H

#include "nodes/execnodes.h"

#include "index/descriptor.h"

typedef struct KannCondition KannCondition;

typedef struct KannColumnFilter
{
	KannCondition *root;
	ExprContext *context; /* holds the operands */
	MemoryContext scratch;

	/* Of the last cell: a bit for each row that may pass, a word for each block. */
	uint16 *masks;
	char *blocks;

	/* Since kann_column_filter_start. */
	int64 tested, passed;
	int64 calls; /* of operators */
	bool calls_operators;
} KannColumnFilter;

/*
 * Compiles what it can of the clauses, whose Vars are the table's, numbered `varno`. They may be
 * applied to any row of the index, dead or hidden: only operators that raise no error for a value
 * are used. Returns NULL if no row could be rejected. With no parent, the result only shows that.
 */
extern KannColumnFilter *kann_column_filter(Relation index, Index varno, List *clauses,
											PlanState *parent);

/* Evaluates the conditions' operands, in the current context. */
extern void kann_column_filter_bind(KannColumnFilter *filter);

/* Begins a search. */
extern void kann_column_filter_start(KannColumnFilter *filter);

/*
 * Sets the masks for an open leaf, and may leave a page of it locked. Returns how many rows may
 * pass, or -1 if the cell has changed.
 */
extern int kann_column_filter_apply(KannColumnFilter *filter, KannCell *cell);

static inline bool
kann_column_filter_passed(const KannColumnFilter *filter, uint32 row)
{
	return filter->masks[row / KB_BLOCK_ROWS] >> row % KB_BLOCK_ROWS & 1;
}

#endif
