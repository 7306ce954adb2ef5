/* Every difference between the supported server versions, 15 to 18. */
#ifndef KB_COMPAT_H
#define KB_COMPAT_H

#include "access/htup_details.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "nodes/tidbitmap.h"
#include "optimizer/paths.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#define kb_vacuum_delay_point() vacuum_delay_point(false)
#define kb_count_index_search(scan)                                                                \
	((scan)->instrument ? (void) (scan)->instrument->nsearches++ : (void) 0)
#define kb_pathkey_ascends(key) ((key)->pk_cmptype == COMPARE_LT)
#else
#define kb_pathkey_ascends(key) ((key)->pk_strategy == BTLessStrategyNumber)
#define kb_vacuum_delay_point() vacuum_delay_point()
#define kb_count_index_search(scan) ((void) 0)
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define kb_decode_date_time(...) DecodeDateTime(__VA_ARGS__, &(DateTimeErrorExtra){0})
#define kb_file_of(relation) ((relation)->rd_locator)
#define kb_tuplesort_getdatum(sort, datum, null)                                                   \
	tuplesort_getdatum(sort, true, false, datum, null, NULL)
#else
#define kb_decode_date_time DecodeDateTime
#define kb_file_of(relation) ((relation)->rd_node)
#define kb_tuplesort_getdatum(sort, datum, null) tuplesort_getdatum(sort, true, datum, null, NULL)
#endif

#if PG_VERSION_NUM >= 170000
#define kb_test_for_old_snapshot(snapshot, relation, buffer) ((void) 0)
#define kb_restrict_search_path() RestrictSearchPath()
#else
#define kb_test_for_old_snapshot(snapshot, relation, buffer)                                       \
	TestForOldSnapshot(snapshot, relation, BufferGetPage(buffer))
#define kb_restrict_search_path() ((void) 0)
#endif

/* Reading blocks into shared buffers: by a read stream, or else by advice to the kernel. */
#if PG_VERSION_NUM >= 170000
#include "storage/read_stream.h"

static inline BlockNumber
kb_next_block(ReadStream *stream, void *argument, void *unused)
{
	const BlockNumber **range = argument;

	return range[0] < range[1] ? *range[0]++ : InvalidBlockNumber;
}

static inline void
kb_read_blocks(Relation relation, const BlockNumber *blocks, int count)
{
	const BlockNumber *range[] = {blocks, blocks + count};
	ReadStream *stream = read_stream_begin_relation(READ_STREAM_FULL, NULL, relation, MAIN_FORKNUM,
													kb_next_block, range, 0);

	for (Buffer buffer; (buffer = read_stream_next_buffer(stream, NULL)) != InvalidBuffer;)
		ReleaseBuffer(buffer);
	read_stream_end(stream);
}
#else
static inline void
kb_read_blocks(Relation relation, const BlockNumber *blocks, int count)
{
	for (int i = 0; i < count; i++)
		PrefetchBuffer(relation, MAIN_FORKNUM, blocks[i]);
}
#endif

/* Reading a TID bitmap a page at a time. *count is -1 for a lossy page. */
#if PG_VERSION_NUM >= 180000
typedef TBMPrivateIterator KbBitmapIterator;
#define kb_bitmap_begin tbm_begin_private_iterate
#define kb_bitmap_end tbm_end_private_iterate
#else
typedef TBMIterator KbBitmapIterator;
#define kb_bitmap_begin tbm_begin_iterate
#define kb_bitmap_end tbm_end_iterate
#endif

static inline bool
kb_bitmap_next(KbBitmapIterator *iterator, BlockNumber *block,
			   OffsetNumber offsets[MaxHeapTuplesPerPage], int *count)
{
#if PG_VERSION_NUM >= 180000
	TBMIterateResult page;

	if (!tbm_private_iterate(iterator, &page))
		return false;
	*block = page.blockno;
	*count = page.lossy ? -1 : tbm_extract_page_tuple(&page, offsets, MaxHeapTuplesPerPage);
#else
	const TBMIterateResult *page = tbm_iterate(iterator);

	if (page == NULL)
		return false;
	*block = page->blockno;
	*count = page->ntuples;
	memcpy(offsets, page->offsets, sizeof(OffsetNumber) * Max(*count, 0));
#endif
	return true;
}

/* A hash table of tuples of any kind of slot, with no data of the caller's. */
static inline TupleHashTable
kb_tuple_hash_table(PlanState *parent, TupleDesc fields, int count, AttrNumber *columns,
					const Oid *equal, FmgrInfo *hash, Oid *collations, MemoryContext tuples)
{
	MemoryContext scratch = parent->ps_ExprContext->ecxt_per_tuple_memory;

#if PG_VERSION_NUM >= 180000
	return BuildTupleHashTable(parent, fields, NULL, count, columns, equal, hash, collations, 64, 0,
							   CurrentMemoryContext, tuples, scratch, false);
#else
	return BuildTupleHashTableExt(parent, fields, count, columns, equal, hash, collations, 64, 0,
								  CurrentMemoryContext, tuples, scratch, false);
#endif
}

#if PG_VERSION_NUM >= 180000
#define kb_is_descending(pathkey) ((pathkey)->pk_cmptype == COMPARE_GT)
#else
#define kb_is_descending(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#endif

/* The expressions of an equivalence class that use exactly these relations. */
static inline List *
kb_member_expressions(EquivalenceClass *class, Relids relids)
{
	List *expressions = NIL;
	EquivalenceMember *member;

#if PG_VERSION_NUM >= 180000
	EquivalenceMemberIterator iterator;

	setup_eclass_member_iterator(&iterator, class, relids);
	while ((member = eclass_member_iterator_next(&iterator)) != NULL)
#else
	for (int i = 0; i < list_length(class->ec_members) && (member = list_nth(class->ec_members, i));
		 i++)
#endif
		if (bms_equal(member->em_relids, relids))
			expressions = lappend(expressions, member->em_expr);
	return expressions;
}

/* What a window's run condition, if it has one, compares one of its functions with. */
static inline Node *
kb_run_condition_bound(const WindowClause *window, List *functions)
{
#if PG_VERSION_NUM >= 170000
	for (int i = 0; i < list_length(functions); i++)
		if (list_nth_node(WindowFunc, functions, i)->runCondition != NIL)
			return (Node *) linitial_node(WindowFuncRunCondition,
										  list_nth_node(WindowFunc, functions, i)->runCondition)
				->arg;
	return NULL;
#else
	const Node *condition = window->runCondition != NIL ? linitial(window->runCondition) : NULL;

	return condition == NULL                        ? NULL
		   : IsA(get_leftop(condition), WindowFunc) ? get_rightop(condition)
													: get_leftop(condition);
#endif
}

#define KB_NORETURN __attribute__((noreturn))

/* Lengthens the file of a relation that no one else extends. */
static inline void
kb_add_zero_pages(Relation relation, BlockNumber first, int count)
{
#if PG_VERSION_NUM >= 160000
	smgrzeroextend(RelationGetSmgr(relation), MAIN_FORKNUM, first, count, false);
#else
	static PGAlignedBlock zeros;

	for (int i = 0; i < count; i++)
		smgrextend(RelationGetSmgr(relation), MAIN_FORKNUM, first + i, zeros.data, false);
#endif
}

/* A new page at the fork's end, locked exclusively before anyone else can learn of it. */
static inline Buffer
kb_extend_relation(Relation relation, ForkNumber fork)
{
#if PG_VERSION_NUM >= 160000
	return ExtendBufferedRel(BMR_REL(relation), fork, NULL, EB_LOCK_FIRST);
#else
	Buffer buffer;

	LockRelationForExtension(relation, ExclusiveLock);
	buffer = ReadBufferExtended(relation, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	UnlockRelationForExtension(relation, ExclusiveLock);
	return buffer;
#endif
}

#endif
