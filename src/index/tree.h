/* Changing the tree of cells. These functions leave garbage in the current context. */
#ifndef KB_INDEX_TREE_H
#define KB_INDEX_TREE_H

#include "index/tuple.h"

/* Makes the first leaf, for this vector, or the first cell of a list, unless there is one by now.
 */
extern void kann_create_first_cell(KannIndex *index, int level, int length, const void *data);

/*
 * Adds a row to a list, or to the nearest cell of a level that has cells, and splits that if it is
 * full. The caller holds no cell's lock, and the structure lock only for a level above the leaves.
 */
extern void kann_tree_insert(KannIndex *index, int level, const KannValue *value);

/*
 * Merges a cell's right neighbour into it, and says so, or else compacts it, where that pays. Only
 * for VACUUM, which holds no lock but the length lock.
 */
extern bool kann_tree_compact(KannIndex *index, int level, BlockNumber block);

#endif
