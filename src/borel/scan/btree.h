/*
 * Reads the leaves of a B-tree whose first column is a Borel key. The access method's own scan
 * would copy a whole leaf at each skip, and does not tell which keys a leaf covers.
 */
#ifndef KB_BOREL_SCAN_BTREE_H
#define KB_BOREL_SCAN_BTREE_H

#include "access/nbtree.h"

#include "core/borel/grid.h"

typedef struct BorelTree
{
	Relation index;
	Snapshot snapshot; /* an MVCC snapshot, which keeps deleted pages from being reused */
	bool fractions;    /* are the keys float8, rather than bigint? */
	BlockNumber root;  /* P_NONE if the tree is empty */
	int64 leaves_read;
} BorelTree;

typedef struct BorelLeaf
{
	Buffer buffer; /* pinned and share-locked */
	Page page;
	OffsetNumber first;
	OffsetNumber end; /* one past the last */

	/*
	 * The leaf has every entry whose key is from `low` to below `high`. Entries with the key `high`
	 * may go on in the leaf `right`. The last leaf has the high key KB_NO_KEY.
	 */
	uint64 low;
	uint64 high;
	BlockNumber right;
} BorelLeaf;

/* Reads the root's place. Call it before each search. */
extern void borel_tree_begin(BorelTree *tree);

/*
 * The first leaf that may hold `key`, at or below the page `start`: the root, or the `right` of a
 * leaf whose high key is `key`. The caller holds no other lock on the index, and releases the
 * buffer.
 */
extern BorelLeaf borel_find_leaf(BorelTree *tree, BlockNumber start, uint64 key);

/* The first offset from `from` on whose key is at least `key`, or `end`. */
extern OffsetNumber borel_leaf_search(const BorelTree *tree, const BorelLeaf *leaf,
									  OffsetNumber from, uint64 key);

static inline IndexTuple
borel_leaf_tuple(const BorelLeaf *leaf, OffsetNumber offset)
{
	return (IndexTuple) PageGetItem(leaf->page, PageGetItemId(leaf->page, offset));
}

static inline uint64
borel_tuple_key(const BorelTree *tree, IndexTuple tuple)
{
	const char *data = (const char *) tuple + IndexInfoFindDataOffset(tuple->t_info);

	if (IndexTupleHasNulls(tuple) && att_isnull(0, (bits8 *) (tuple + 1)))
		return KB_NULL_KEY;
	return tree->fractions ? (int64) (*(const double *) data / kb_key_value(1))
						   : *(const int64 *) data;
}

/* Returns the number of an entry's heap TIDs: many if it is deduplicated, none if it is marked
 * dead. */
static inline int
borel_leaf_tids(const BorelTree *tree, const BorelLeaf *leaf, OffsetNumber offset,
				ItemPointer *tids)
{
	IndexTuple tuple = borel_leaf_tuple(leaf, offset);

	/* On a standby the marks may be ahead of the snapshot. */
	if (ItemIdIsDead(PageGetItemId(leaf->page, offset)) && !tree->snapshot->takenDuringRecovery)
		return 0;
	*tids = BTreeTupleIsPosting(tuple) ? BTreeTupleGetPosting(tuple) : &tuple->t_tid;
	return BTreeTupleIsPosting(tuple) ? BTreeTupleGetNPosting(tuple) : 1;
}

#endif
