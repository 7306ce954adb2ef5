/* kann_check: verifying an index's structure, and its rows against the table. */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "common/pg_prng.h"
#include "lib/bloomfilter.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "core/simd/kernels.h"
#include "index/filter_columns.h"
#include "index/ladder.h"
#include "index/search/heap.h"
#include "index/inspect/inspect.h"
#include "index/search/route.h"
#include "index/weights.h"
#include "storage/key_tree.h"
#include "storage/lookup.h"
#include "storage/meta.h"
#include "types/vector.h"

typedef struct Check
{
	KannIndex index;
	KannHeap *heap;
	MemoryContext per_cell;
	KannCell cell;
	Tuplesortstate *rows;  /* while looking for duplicate rows */
	bloom_filter *indexed; /* while comparing with the table */
	bool against_table;
	double *point, *other;
	float *rotated;
	IndexInfo *info; /* these two compute the filter columns */
	EState *estate;
} Check;

static void
expect(Check *check, bool holds, const char *fault)
{
	if (!holds)
		kann_corrupt(check->index.store.index, check->cell.block, "%s", fault);
}

/* Everything in the row of a bit vector follows from its bits. */
static void
check_bits(Check *check, const char *tuple, const void *bits)
{
	const KannDescriptor *desc = check->index.desc;
	KannValue value = kann_decode(desc, 0, NULL, tuple, NULL);
	char *proper = palloc(desc->layout[0].tuple_bytes);

	value.data = bits;
	kann_encode(desc, 0, NULL, NULL, &value, proper);
	kann_encode_rungs(desc, check->cell.head->variant, proper, 1);
	expect(check, memcmp(tuple, proper, desc->layout[0].tuple_bytes) == 0,
		   "a row's codes do not match its vector");
	pfree(proper);
}

/* Could the row's sketch have been made from a point within `recon_error` of this one? */
static bool
sketch_fits(Check *check, const KbCoder *coder, const double *centroid, const char *tuple,
			const double *point, double recon_error)
{
	const int bits = 32 * coder->words;
	const uint32 *signs =
		(const uint32 *) (tuple + check->cell.layout->column[KANN_SKETCHES].tuple_offset);
	const double unit = kb_unit_of(kb_kernels->widest_gap(point, centroid, coder->dims));
	const double length =
		sqrt(kb_kernels->narrow(point, centroid, 1 / unit, coder->dims, check->rotated));
	const double scale = check->cell.head->ball.unit / unit;
	/* The last term covers lengths that underflow in single precision. */
	const double margin = recon_error / unit + 1e-3 * length + 1e-37 * scale;
	double along = 0;
	float lengths[2];

	kb_rotate(coder->rotation, check->rotated);
	for (int i = 0; i < bits; i++)
		along += signs[i / 32] >> (i % 32) & 1 ? check->rotated[i] : -check->rotated[i];
	memcpy(lengths, signs + coder->words, sizeof lengths);
	/* NaN stands for a length that no float holds, and excludes nothing. */
	return !(fabs(along / sqrt(bits) - lengths[0] * scale) > margin ||
			 fabs(length - hypot((double) lengths[0], lengths[1]) * scale) > margin ||
			 lengths[1] < 0);
}

/* The bounds that exact search relies on, against the row's vector or else its decoded one. */
static void
check_reals(Check *check, const double *centroid, const char *tuple, const KannValue *value)
{
	const KannDescriptor *desc = check->index.desc;
	const int level = check->cell.head->level;
	const KbCode *code = (const KbCode *) (tuple + sizeof(KannRef));
	const KbCoder *coder = kann_coder(desc, level);
	const KbBall *ball = &check->cell.head->ball;
	const double *point = value ? value->point : check->other;
	double recon_error = kb_decode(coder, centroid, code, check->other);

	expect(check, isfinite(code->low) && isfinite(code->step) && code->error >= 0,
		   "a row's code is impossible");
	if (value != NULL)
	{
		expect(check,
			   kb_float_distance(coder->l1 ? KB_L1 : KB_L2, check->other, point, desc->dims) <=
				   recon_error * (1 + 1e-9),
			   "a row's codes do not match its vector");
		recon_error = 0;
	}
	expect(check,
		   kb_float_distance(KB_L2, point, centroid, desc->dims) <=
			   (ball->radius + recon_error) * (1 + 1e-9),
		   "a row lies outside its cell's radius");
	expect(check,
		   level > 0 ||
			   sketch_fits(check, coder, centroid, tuple, point, recon_error + ball->recon_error),
		   "a row's sketch does not match its vector");
}

/* Compares a tuple's filter columns with those of the row that has been fetched. */
static void
check_filters(Check *check, const char *tuple)
{
	const KannColumn *column = &check->cell.layout->column[KANN_FILTERS];
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (column->row_bytes == 0)
		return;
	ResetPerTupleExprContext(check->estate);
	GetPerTupleExprContext(check->estate)->ecxt_scantuple = check->heap->slot;
	FormIndexDatum(check->info, check->heap->slot, check->estate, values, isnull);
	expect(check,
		   memcmp(tuple + column->tuple_offset,
				  kann_encode_filters(check->index.store.index, values, isnull),
				  column->row_bytes) == 0,
		   "a row's filter columns do not match the table");
}

/* A row that the snapshot does not see may be halfway through its insert, or its removal. */
static void
check_keys_of_row(Check *check, const char *tuple)
{
	const KbSubstrings *substrings = check->index.desc->substrings;
	const KannHeapTid ref = *(const KannHeapTid *) tuple;
	const KbRing ring = kb_ring(substrings, kann_tuple_bits(check->index.desc, tuple));
	uint8 key[KB_MAX_KEY_BYTES];

	for (int table = 0; table < substrings->tables; table++)
	{
		kb_substring_key(substrings, &ring, table, kann_row_key(ref), key);
		expect(check,
			   kann_keys_hold(&check->index.store, key) || !kann_heap_fetch(check->heap, ref),
			   "a substring table lacks a row");
	}
}

static void
check_row(Check *check, const double *centroid, const char *tuple)
{
	const KannDescriptor *desc = check->index.desc;
	const KannRef ref = *(const KannRef *) tuple;
	const int level = check->cell.head->level;
	const bool of_table = kann_holds_rows(level);
	uint64 key = kann_row_key(ref);
	KannValue value = {0};

	kann_check_ref(&check->cell, ref);
	if (of_table && check->rows != NULL)
		tuplesort_putdatum(check->rows, Int64GetDatum((int64) key), false);
	if (of_table && check->indexed != NULL)
	{
		const void *data;

		bloom_add_element(check->indexed, (unsigned char *) &key, sizeof key);
		if ((level == KANN_NULL_LIST && (ref.tag & KANN_UNPLACED)) ||
			!kann_heap_fetch(check->heap, ref))
			return;
		check_filters(check, tuple);
		data = kann_heap_data(check->heap);
		value = data != NULL ? kann_value(desc, data, check->point)
							 : (KannValue){.list = KANN_NULL_LIST};
		expect(check, value.list == level || (data == NULL && level == KANN_IRREGULAR_LIST),
			   "a row's codes do not match its vector");
	}
	if (kann_holds_bits(desc, level))
		check_bits(check, tuple, value.data ? value.data : kann_tuple_bits(desc, tuple));
	else if (!kann_is_list(level))
		check_reals(check, centroid, tuple, value.point ? &value : NULL);
	if (level == 0 && desc->substrings != NULL && check->indexed == NULL)
		check_keys_of_row(check, tuple);
}

static bool
is_found_by_weight(Check *check, int row, const char *tuple)
{
	const KannHead *head = check->cell.head;
	const double weight = kann_tuple_weight(check->index.desc, tuple);
	const KannRows rows = kann_rows_weighing(&head->weights, weight, weight);

	return head->weights.sorted <= head->count &&
		   (row >= head->weights.sorted || (row >= rows.first && row < rows.end));
}

/* Checks the open cell, and notes its downlinks. False if it changed meanwhile. */
static bool
check_cell(Check *check, kann_set_hash *downlinks)
{
	KannCell *cell = &check->cell;
	const size_t size = cell->layout->tuple_bytes;
	const int centroid_bytes = cell->layout->column[KANN_CENTROID].row_bytes;
	char *tuples = palloc0(size * cell->head->count);
	double *centroid = palloc(centroid_bytes);
	int deleted = 0;

	if ((centroid_bytes > 0 && !kann_cell_centroid(cell, centroid)) ||
		!kann_cell_tuples(cell, 0, cell->head->count, tuples))
		return false;
	for (size_t row = 0; row < cell->head->count; row++)
	{
		const KannRef *ref = (const KannRef *) (tuples + row * size);

		CHECK_FOR_INTERRUPTS();
		if (ref->tag == 0)
			deleted++;
		/* On a standby, a downlink may be read halfway through being replaced. */
		else if (downlinks == NULL || !RecoveryInProgress())
			check_row(check, centroid, tuples + row * size);
		if (cell->head->level == 0 && check->index.desc->weighted)
			expect(check, is_found_by_weight(check, (int) row, tuples + row * size),
				   "a row is out of the order of bit counts");
		if (ref->tag != 0 && downlinks != NULL)
			kann_set_add(downlinks, kann_downlink_key(*ref));
	}
	/* VACUUM may have deleted more since the head was read. */
	expect(check, deleted >= cell->head->deleted, "a cell miscounts its deleted rows");
	return true;
}

/*
 * Returns the downlinks that a level holds, given those that lead to it. With `still`, nothing
 * splits or merges, so the level must agree with its count and, once settled, with its parents.
 */
static kann_set_hash *
check_level(Check *check, int level, kann_set_hash *parents, bool still)
{
	KannStore *store = &check->index.store;
	const bool parented = still && !kann_is_list(level) && kann_is_settled(store, level);
	kann_set_hash *own = NULL;
	uint32 cells = 0;

	if (level > 0 && !kann_is_list(level))
		own = kann_set_create(CurrentMemoryContext, 256, NULL);
	if (still && !kann_is_settled(store, level))
		ereport(DEBUG1,
				(errmsg_internal("index \"%s\" has an unfinished split or merge on level %d",
								 RelationGetRelationName(store->index), level)));
	for (KannWalk walk = kann_walk(store, level); kann_walk_next(&walk, &check->cell); cells++)
	{
		MemoryContext caller = MemoryContextSwitchTo(check->per_cell);
		const KannRef downlink = {check->cell.block, check->cell.head->split};

		if (!check_cell(check, own))
			kann_walk_again(&walk);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(check->per_cell);
		if (parented)
			expect(check,
				   parents ? kann_set_lookup(parents, kann_downlink_key(downlink)) != NULL
						   : cells == 0,
				   "a cell has no parent");
	}
	if ((still && cells != store->meta.cells[level]) ||
		(parented && parents != NULL && cells != parents->members))
		kann_corrupt(store->index, KANN_META_BLOCK,
					 "a level's cells are miscounted: found %u on level %d, expected %u", cells,
					 level, store->meta.cells[level]);
	return own;
}

/* A row that the snapshot does not see may have been removed, and its place reused, meanwhile. */
static void
check_distinct(Check *check)
{
	Datum key;
	bool null;

	tuplesort_performsort(check->rows);
	for (int64 last = 0; kb_tuplesort_getdatum(check->rows, &key, &null); last = DatumGetInt64(key))
		if (DatumGetInt64(key) == last && kann_heap_fetch(check->heap, kann_key_row((uint64) last)))
			kann_corrupt(check->index.store.index, KANN_META_BLOCK, "it holds row (%u,%u) twice",
						 (uint32) (last >> 16), (uint32) (last & PG_UINT16_MAX));
	tuplesort_end(check->rows);
	check->rows = NULL;
}

static void
check_structure(Check *check)
{
	/* No lock holds back a standby's replay. */
	const bool still = !RecoveryInProgress();
	kann_set_hash *parents = NULL;

	if (still)
	{
		check->rows = tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false,
											maintenance_work_mem, NULL, TUPLESORT_NONE);
		kann_lock_structure(check->index.store.index);
	}
	kann_index_refresh(&check->index);
	for (int level = (int) check->index.store.meta.depth - 1; level >= 0; level--)
		parents = check_level(check, level, parents, still);
	for (int level = KANN_MAX_DEPTH; level < KANN_LEVELS; level++)
		check_level(check, level, NULL, still);
	if (still)
	{
		kann_unlock_structure(check->index.store.index);
		check_distinct(check);
	}
}

static void
check_key(void *argument, const uint8 *key)
{
	Check *check = argument;
	const KbSubstrings *substrings = check->index.desc->substrings;
	const KannHeapTid ref = kann_key_row(kb_key_row(substrings, key));
	uint8 proper[KB_MAX_KEY_BYTES];
	bool sound = key[0] < substrings->tables;

	kann_check_row(check->index.store.index, KANN_NO_BLOCK, ref);
	if (sound && check->against_table && kann_heap_fetch(check->heap, ref))
	{
		const void *data = kann_heap_data(check->heap);
		const KbRing ring = data != NULL ? kb_ring(substrings, data) : (KbRing){{0}};

		kb_substring_key(substrings, &ring, key[0], kann_row_key(ref), proper);
		sound = data != NULL && memcmp(key, proper, substrings->key_bytes) == 0;
	}
	if (!sound)
		kann_corrupt(check->index.store.index, KANN_NO_BLOCK,
					 "a row's substring key does not match its vector");
}

static void
check_lookup(Check *check)
{
	KannBucket *bucket = palloc(sizeof(KannBucket));
	uint32 hash = 0;

	do
	{
		CHECK_FOR_INTERRUPTS();
		hash = kann_lookup_copy(&check->index.store, hash, bucket);
		for (int i = 0; check->against_table && i < bucket->count; i++)
		{
			const void *data;

			if (!kann_heap_fetch(check->heap, kann_heap_ref(&bucket->tid[i])))
				continue;
			data = kann_heap_data(check->heap);
			if (data != NULL && kann_hash(check->index.desc, data) != bucket->hash[i])
				kann_corrupt(check->index.store.index, KANN_NO_BLOCK,
							 "a row's hash does not match its vector");
		}
	} while (hash != 0);
}

static void
expect_indexed(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
			   void *argument)
{
	uint64 key = kann_row_key(kann_heap_ref(tid));

	if (bloom_lacks_element(((Check *) argument)->indexed, (unsigned char *) &key, sizeof key))
		kann_corrupt(index, KANN_META_BLOCK, "it lacks row (%u,%u)", ItemPointerGetBlockNumber(tid),
					 ItemPointerGetOffsetNumber(tid));
}

static void
check_against_table(Check *check, Snapshot snapshot)
{
	KannIndex *index = &check->index;
	IndexInfo *info = BuildIndexInfo(index->store.index);
	int64 rows = 0;

	if (IsolationUsesXactSnapshot() && index->store.index->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->store.index->rd_indextuple->t_data),
							   snapshot->xmin))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("index \"%s\" is newer than this transaction's snapshot",
							   RelationGetRelationName(index->store.index))));
	for (int level = 0; level < KANN_LEVELS; level++)
		rows += (int64) index->store.meta.cells[level] * index->desc->layout[level].capacity;
	check->indexed =
		bloom_create(rows + 1, maintenance_work_mem, pg_prng_uint64(&pg_global_prng_state));
	check->info = BuildIndexInfo(index->store.index);
	check->estate = CreateExecutorState();
	for (int level = 0; level < KANN_LEVELS; level++)
		if (kann_holds_rows(level))
			check_level(check, level, NULL, false);
	FreeExecutorState(check->estate);
	/* This makes the scan go by the snapshot. */
	info->ii_Concurrent = true;
	table_index_build_scan(index->heap, index->store.index, info, true, false, expect_indexed,
						   check,
						   table_beginscan_strat(index->heap, snapshot, 0, NULL, true, true));
}

PG_FUNCTION_INFO_V1(kann_check);

Datum
kann_check(PG_FUNCTION_ARGS)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	Check check = {kann_inspect(PG_GETARG_OID(0))};
	const Oid owner = check.index.heap->rd_rel->relowner;
	Oid user;
	int security, nesting;

	if (!has_privs_of_role(GetUserId(), owner))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX,
					   RelationGetRelationName(check.index.store.index));
	/* Index expressions run as the table's owner, as they do in maintenance commands. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(owner, security | SECURITY_RESTRICTED_OPERATION);
	nesting = NewGUCNestLevel();
	kb_restrict_search_path();
	kann_lock_length(check.index.store.index, ShareLock);

	check.heap = kann_heap_open(&check.index, snapshot);
	check.per_cell =
		AllocSetContextCreate(CurrentMemoryContext, "kann check", ALLOCSET_DEFAULT_SIZES);
	check.cell = kann_cell_cursor(&check.index.store);
	check.point = palloc(sizeof(double) * KB_MAX_DIMS);
	check.other = palloc(sizeof(double) * KB_MAX_DIMS);
	check.rotated = palloc(sizeof(float) * TYPEALIGN(32, KB_MAX_DIMS));
	check.against_table = PG_GETARG_BOOL(1);
	check_structure(&check);
	check_lookup(&check);
	if (check.index.desc->substrings != NULL)
		kann_keys_check(&check.index.store, check_key, &check);
	if (check.against_table)
		check_against_table(&check, snapshot);
	kann_heap_close(check.heap);
	kann_unlock_length(check.index.store.index, ShareLock);

	AtEOXact_GUC(false, nesting);
	SetUserIdAndSecContext(user, security);
	UnregisterSnapshot(snapshot);
	kann_inspect_end(&check.index);
	PG_RETURN_VOID();
}
