/*
 * The read side of Lehman and Yao's protocol, as in the server's nbtree/README: one page is locked
 * at a time, and a search moves right past pages that have split or been deleted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"

#include "borel/scan/btree.h"
#include "compat.h"

static Buffer
lock_page(const BorelTree *tree, BlockNumber block)
{
	const Buffer buffer = ReadBuffer(tree->index, block);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	_bt_checkpage(tree->index, buffer);
	kb_test_for_old_snapshot(tree->snapshot, tree->index, buffer);
	return buffer;
}

static BlockNumber
read_root(const BorelTree *tree)
{
	const Buffer buffer = lock_page(tree, BTREE_METAPAGE);
	const BlockNumber root = BTPageGetMeta(BufferGetPage(buffer))->btm_fastroot;

	UnlockReleaseBuffer(buffer);
	return root;
}

void
borel_tree_begin(BorelTree *tree)
{
	Assert(IsMVCCSnapshot(tree->snapshot));
	pgstat_count_index_scan(tree->index);
	tree->root = read_root(tree);
	if (tree->root != P_NONE)
		return;

	/* There is no leaf to take a predicate lock on; and one may have been made before this lock. */
	PredicateLockRelation(tree->index, tree->snapshot);
	tree->root = read_root(tree);
}

OffsetNumber
borel_leaf_search(const BorelTree *tree, const BorelLeaf *leaf, OffsetNumber from, uint64 key)
{
	for (int count = leaf->end - from; count > 0;)
	{
		const bool before = borel_tuple_key(tree, borel_leaf_tuple(leaf, from + count / 2)) < key;

		from += before ? count / 2 + 1 : 0;
		count = (count - before) / 2;
	}
	return from;
}

BorelLeaf
borel_find_leaf(BorelTree *tree, BlockNumber start, uint64 key)
{
	BorelLeaf at = {0}; /* it describes the internal pages on the way too */

	for (BlockNumber block = start;; UnlockReleaseBuffer(at.buffer))
	{
		CHECK_FOR_INTERRUPTS();
		at.buffer = lock_page(tree, block);
		at.page = BufferGetPage(at.buffer);

		const BTPageOpaqueData *opaque = BTPageGetOpaque(at.page);

		block = at.right = opaque->btpo_next;
		if (P_IGNORE(opaque) && P_RIGHTMOST(opaque))
			elog(ERROR, "fell off the end of index \"%s\"", RelationGetRelationName(tree->index));
		if (P_IGNORE(opaque))
			continue;
		at.first = P_FIRSTDATAKEY(opaque);
		at.end = OffsetNumberNext(PageGetMaxOffsetNumber(at.page));
		at.high =
			P_RIGHTMOST(opaque) ? KB_NO_KEY : borel_tuple_key(tree, borel_leaf_tuple(&at, P_HIKEY));
		if (at.high < key)
		{
			at.low = at.high + 1;
			continue;
		}
		if (P_ISLEAF(opaque))
			break;

		/* The last child whose separator is below the key. The first has none. */
		const OffsetNumber child = borel_leaf_search(tree, &at, at.first + 1, key) - 1;

		if (child > at.first)
			at.low = borel_tuple_key(tree, borel_leaf_tuple(&at, child)) + 1;
		block = BTreeTupleGetDownLink(borel_leaf_tuple(&at, child));
	}
	Assert(at.low <= key && key <= at.high);

	/* A binary search would wait for each line pointer and each tuple in turn. */
	for (int line = 0; line < BLCKSZ; line += PG_CACHE_LINE_SIZE / 2)
		__builtin_prefetch((char *) at.page + line);
	PredicateLockPage(tree->index, BufferGetBlockNumber(at.buffer), tree->snapshot);
	tree->leaves_read++;
	return at;
}
