/* Every difference between the supported server versions, 15 to 18. */
#ifndef KB_COMPAT_H
#define KB_COMPAT_H

#include "commands/explain.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#define kb_vacuum_delay_point() vacuum_delay_point(false)
#define kb_count_index_search(scan)                                                                \
	((scan)->instrument ? (void) (scan)->instrument->nsearches++ : (void) 0)
/* This count outweighs any cost, and a setting that is off adds one to it. */
#define kb_disable_path(path) ((path)->disabled_nodes = 100)
#define kb_pathkey_ascends(key) ((key)->pk_cmptype == COMPARE_LT)
#else
#define kb_pathkey_ascends(key) ((key)->pk_strategy == BTLessStrategyNumber)
#define kb_disable_path(path) ((void) 0)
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
