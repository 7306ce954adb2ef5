/* kann_info, and opening an index that a user has named. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/index.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "index/am.h"
#include "index/inspect/inspect.h"

Relation
kann_open_named(Oid id, Relation *heap)
{
	Oid heap_id = IndexGetRelation(id, true);
	Relation index;

	*heap = OidIsValid(heap_id) ? relation_open(heap_id, AccessShareLock) : NULL;
	index = try_relation_open(id, AccessShareLock);
	if (index == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", id)));
	if (*heap == NULL || index->rd_indam == NULL || index->rd_indam->ambuild != kann_build)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a kann index", RelationGetRelationName(index))));
	if (RELATION_IS_OTHER_TEMP(index) || !index->rd_index->indisvalid ||
		(!RelationIsPermanent(index) && RecoveryInProgress()))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("index \"%s\" cannot be read from this session",
					RelationGetRelationName(index)),
			 errdetail(
				 "It is invalid, another session's temporary index, or unlogged on a standby.")));
	return index;
}

KannIndex
kann_inspect(Oid id)
{
	Relation heap, index = kann_open_named(id, &heap);

	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is a partitioned index, which has no pages",
							   RelationGetRelationName(index)),
						errhint("pg_partition_tree() lists the indexes of its partitions.")));
	return kann_index_open(index, heap);
}

void
kann_inspect_end(KannIndex *index)
{
	relation_close(index->store.index, NoLock);
	relation_close(index->heap, NoLock);
}

/* Even a count says something of rows that the caller may not see. */
static void
check_sees_all_rows(Relation heap)
{
	if (pg_class_aclcheck(RelationGetRelid(heap), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(heap));
	if (check_enable_rls(RelationGetRelid(heap), InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("row security hides rows of table \"%s\"", RelationGetRelationName(heap))));
}

PG_FUNCTION_INFO_V1(kann_info);

Datum
kann_info(PG_FUNCTION_ARGS)
{
	KannIndex index = kann_inspect(PG_GETARG_OID(0));
	const KannMeta *meta = &index.store.meta;
	const KannDescriptor *desc = index.desc;
	KannCell cell = kann_cell_cursor(&index.store);
	double bytes = (double) RelationGetNumberOfBlocks(index.store.index) * BLCKSZ;
	Datum ranges[KB_LAST_RUNG];
	int range_count = 0, bits;
	uint32 rungs = 0;
	int64 rows = 0;
	TupleDesc fields;

	if (!has_privs_of_role(GetUserId(), ROLE_PG_STAT_SCAN_TABLES))
		check_sees_all_rows(index.heap);
	get_call_result_type(fcinfo, NULL, &fields);
	for (int level = 0; level < KANN_LEVELS; level++)
		for (KannWalk walk = kann_walk(&index.store, level);
			 kann_holds_rows(level) && kann_walk_next(&walk, &cell);)
		{
			rows += kann_cell_rows(&cell);
			rungs |= desc->rung_words > 0 && cell.head->variant > 0
						 ? ((1U << KANN_RUNGS) - 1) << cell.head->variant
						 : 0;
		}
	for (int rung = KB_FIRST_RUNG; rung <= KB_LAST_RUNG; rung++)
		if (rungs & (1U << rung))
			ranges[range_count++] = Int32GetDatum(kb_rung_range(rung));
	if (kb_metric_on_bits(desc->metric))
		bits = rungs != 0 ? desc->rung_words * 32 / meta->params.repeats : 0;
	else
		bits = 32 * desc->inner_coder.words;
	kann_inspect_end(&index);

	Datum values[] = {
		Int64GetDatum(rows),
		Int64GetDatum(meta->cells[0]),
		Int32GetDatum(meta->depth),
		PointerGetDatum(
			construct_array(ranges, range_count, INT4OID, sizeof(int32), true, TYPALIGN_INT)),
		Int32GetDatum(bits),
		Float8GetDatum(bytes / (double) Max(rows, 1)),
		Int32GetDatum(meta->format),
		Int32GetDatum(meta->params.length),
		Int32GetDatum(meta->params.repeats),
	};
	bool nulls[lengthof(values)] = {[5] = rows == 0, [7] = meta->params.length == 0};

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(fields), values, nulls)));
}
