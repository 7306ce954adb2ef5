/*
 * KannSort. The child's rows pass through three stages: dropping all but a group's first row,
 * sorting each run of rows that tie on the first key, and sorting the limit's page. The first two
 * do not depend on the limit, so pages fit together.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "executor/nodes.h"

/* The least batch after the page, and the first where there is no limit. */
#define LEAST_BATCH 16

/* Rows that wait for the child's end. min and max ignore NULL, and min prefers any number to NaN.
 */
enum
{
	NAN_ROWS,
	NULL_ROWS,
	LATE_ROWS, /* found after the page, and nearer than a row already returned */
	STORES
};

typedef struct KannSortState
{
	CustomScanState node;
	PlanState *child;
	ExprState *count, *offset;
	int key_count;
	AttrNumber *columns;
	Oid *operators, *collations;
	bool *nulls_first;
	SortSupport keys;
	TupleHashTable groups; /* or NULL */
	MemoryContext group_context;
	AttrNumber aggregate; /* or 0 */
	bool is_min;

	TupleTableSlot *first, *ahead;            /* the first rows of this run and of the next */
	TupleTableSlot *stored, *in_run, *output; /* read from a store, the run and the batch */
	TupleTableSlot *last;                     /* returned */

	/* The rest is zeroed by a rescan. */
	bool started, child_ended, has_number, reads_all, in_a_run;
	int64 to_skip, batch_rows;
	Tuplesortstate *run, *batch;
	Tuplestorestate *store[STORES];
} KannSortState;

static List *
field(const KannSortState *sort, KannSortField which)
{
	return list_nth(((CustomScan *) sort->node.ss.ps.plan)->custom_private, which);
}

static void
init_groups(KannSortState *sort, TupleDesc fields)
{
	const int count = list_length(field(sort, KANN_SORT_GROUP_COLUMNS));
	AttrNumber *columns = palloc(sizeof(AttrNumber) * count);
	Oid *operators = palloc(sizeof(Oid) * count), *collations = palloc(sizeof(Oid) * count), *equal;
	FmgrInfo *hash;

	for (int i = 0; i < count; i++)
	{
		columns[i] = (AttrNumber) list_nth_int(field(sort, KANN_SORT_GROUP_COLUMNS), i);
		operators[i] = (Oid) list_nth_int(field(sort, KANN_SORT_GROUP_OPERATORS), i);
		collations[i] = TupleDescAttr(fields, columns[i] - 1)->attcollation;
	}
	execTuplesHashPrepare(count, operators, &equal, &hash);
	sort->group_context =
		AllocSetContextCreate(CurrentMemoryContext, "kann groups", ALLOCSET_DEFAULT_SIZES);
	sort->groups = kb_tuple_hash_table(&sort->node.ss.ps, fields, count, columns, equal, hash,
									   collations, sort->group_context);
	if (field(sort, KANN_SORT_AGGREGATE) != NIL)
	{
		sort->aggregate = (AttrNumber) linitial_int(field(sort, KANN_SORT_AGGREGATE));
		sort->is_min = lsecond_int(field(sort, KANN_SORT_AGGREGATE));
	}
}

static void
begin_sort(CustomScanState *node, EState *estate, int eflags)
{
	KannSortState *sort = (KannSortState *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	const int count = sort->key_count = list_length(field(sort, KANN_SORT_COLUMNS));
	TupleTableSlot **slots[] = {&sort->ahead,  &sort->first,  &sort->stored,
								&sort->in_run, &sort->output, &sort->last};

	sort->child = ExecInitNode(linitial(plan->custom_plans), estate, eflags);
	node->custom_ps = list_make1(sort->child);
	sort->count = ExecInitExpr(linitial(plan->custom_exprs), &node->ss.ps);
	sort->offset = ExecInitExpr(lsecond(plan->custom_exprs), &node->ss.ps);
	sort->columns = palloc(sizeof(AttrNumber) * count);
	sort->operators = palloc(sizeof(Oid) * count);
	sort->collations = palloc(sizeof(Oid) * count);
	sort->nulls_first = palloc(sizeof(bool) * count);
	sort->keys = palloc0(sizeof(SortSupportData) * count);
	for (int i = 0; i < count; i++)
	{
		SortSupport key = &sort->keys[i];

		key->ssup_cxt = CurrentMemoryContext;
		key->ssup_attno = sort->columns[i] =
			(AttrNumber) list_nth_int(field(sort, KANN_SORT_COLUMNS), i);
		key->ssup_collation = sort->collations[i] =
			(Oid) list_nth_int(field(sort, KANN_SORT_COLLATIONS), i);
		key->ssup_nulls_first = sort->nulls_first[i] =
			list_nth_int(field(sort, KANN_SORT_NULLS_FIRST), i);
		sort->operators[i] = (Oid) list_nth_int(field(sort, KANN_SORT_OPERATORS), i);
		PrepareSortSupportFromOrderingOp(sort->operators[i], key);
	}
	for (size_t i = 0; i < lengthof(slots); i++)
		*slots[i] =
			ExecInitExtraTupleSlot(estate, ExecGetResultType(sort->child), &TTSOpsMinimalTuple);
	if (field(sort, KANN_SORT_GROUP_COLUMNS) != NIL)
		init_groups(sort, ExecGetResultType(sort->child));
}

/* By the first `count` keys. */
static int
compare(KannSortState *sort, TupleTableSlot *a, TupleTableSlot *b, int count)
{
	int order = 0;

	for (SortSupport key = sort->keys; order == 0 && key < sort->keys + count; key++)
	{
		bool a_null, b_null;
		const Datum a_value = slot_getattr(a, key->ssup_attno, &a_null);
		const Datum b_value = slot_getattr(b, key->ssup_attno, &b_null);

		order = ApplySortComparator(a_value, a_null, b_value, b_null, key);
	}
	return order;
}

/* Starts a sort, or empties the one that there is. */
static void
begin_tuplesort(KannSortState *sort, Tuplesortstate **state)
{
	if (*state != NULL)
		tuplesort_reset(*state);
	else
		*state = tuplesort_begin_heap(ExecGetResultType(sort->child), sort->key_count,
									  sort->columns, sort->operators, sort->collations,
									  sort->nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

static void
defer(KannSortState *sort, int store, TupleTableSlot *slot)
{
	if (sort->store[store] == NULL)
		sort->store[store] = tuplestore_begin_heap(false, false, work_mem);
	tuplestore_puttupleslot(sort->store[store], slot);
}

static TupleTableSlot *
next_deferred(KannSortState *sort, int store)
{
	return sort->store[store] != NULL &&
				   tuplestore_gettupleslot(sort->store[store], true, false, sort->stored)
			   ? sort->stored
			   : NULL;
}

/*
 * A row that sorts first only for its NULL or NaN may not give its group's aggregate. Nothing can
 * then be returned until all rows have been read.
 */
static bool
defers_row(KannSortState *sort, TupleTableSlot *slot)
{
	bool null;
	const Datum value = slot_getattr(slot, sort->aggregate, &null);

	if (!null && !(sort->is_min && isnan(DatumGetFloat8(value))))
	{
		sort->has_number |= !isnan(DatumGetFloat8(value));
		return false;
	}
	sort->reads_all |= !sort->has_number;
	defer(sort, null ? NULL_ROWS : NAN_ROWS, slot);
	return true;
}

/* The next row that is the first of its group. */
static TupleTableSlot *
next_distinct(KannSortState *sort)
{
	for (;;)
	{
		TupleTableSlot *slot = sort->child_ended ? NULL : ExecProcNode(sort->child);
		bool is_new = true;

		CHECK_FOR_INTERRUPTS();
		sort->child_ended = TupIsNull(slot);
		if (sort->child_ended)
		{
			slot = next_deferred(sort, NAN_ROWS);
			slot = slot ? slot : next_deferred(sort, NULL_ROWS);
		}
		else if (sort->aggregate != 0 && defers_row(sort, slot))
			continue;
		if (slot != NULL && sort->groups != NULL)
		{
			ResetExprContext(sort->node.ss.ps.ps_ExprContext);
			LookupTupleHashEntry(sort->groups, slot, &is_new, NULL);
		}
		if (is_new)
			return slot;
	}
}

/* The same, with each run of rows that tie on the first key in the order of the others. */
static TupleTableSlot *
next_in_sequence(KannSortState *sort)
{
	TupleTableSlot *slot;

	if (sort->in_a_run && tuplesort_gettupleslot(sort->run, true, false, sort->in_run, NULL))
		return sort->in_run;
	sort->in_a_run = false;
	slot = TupIsNull(sort->ahead) ? next_distinct(sort) : sort->ahead;
	if (slot == NULL || (sort->key_count == 1 && !sort->reads_all))
		return slot;
	ExecCopySlot(sort->first, slot);
	ExecClearTuple(sort->ahead);
	while ((slot = next_distinct(sort)) != NULL &&
		   (sort->reads_all || compare(sort, sort->first, slot, 1) == 0))
	{
		if (!sort->in_a_run)
		{
			begin_tuplesort(sort, &sort->run);
			tuplesort_puttupleslot(sort->run, sort->first);
		}
		sort->in_a_run = true;
		tuplesort_puttupleslot(sort->run, slot);
	}
	if (slot != NULL)
		ExecCopySlot(sort->ahead, slot);
	if (!sort->in_a_run)
		return sort->first;
	tuplesort_performsort(sort->run);
	return next_in_sequence(sort);
}

/* Sorts the next batch. Returns false if it is empty. */
static bool
fill_batch(KannSortState *sort)
{
	TupleTableSlot *slot;
	int64 rows = 0;

	begin_tuplesort(sort, &sort->batch);
	for (; rows < sort->batch_rows && (slot = next_in_sequence(sort)) != NULL; rows++)
		tuplesort_puttupleslot(sort->batch, slot);
	tuplesort_performsort(sort->batch);
	sort->batch_rows = Max(2 * rows, LEAST_BATCH);
	return rows > 0;
}

/* Row locks, ties and window functions may ask for more rows than the page has. */
static TupleTableSlot *
next_row(KannSortState *sort)
{
	if (sort->to_skip > 0)
	{
		sort->to_skip--;
		return next_in_sequence(sort);
	}
	do
		while (sort->batch != NULL &&
			   tuplesort_gettupleslot(sort->batch, true, false, sort->output, NULL))
		{
			if (TupIsNull(sort->last) ||
				compare(sort, sort->last, sort->output, sort->key_count) <= 0)
				return ExecCopySlot(sort->last, sort->output);
			defer(sort, LATE_ROWS, sort->output);
		}
	while (fill_batch(sort));
	return next_deferred(sort, LATE_ROWS);
}

static TupleTableSlot *
exec_sort(CustomScanState *node)
{
	KannSortState *sort = (KannSortState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;
	TupleTableSlot *slot, *scan_slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	const int columns = scan_slot->tts_tupleDescriptor->natts;

	if (!sort->started && (!kann_evaluate_limit(sort->count, sort->offset, context,
												&sort->batch_rows, &sort->to_skip) ||
						   sort->batch_rows == 0))
		sort->batch_rows = LEAST_BATCH;
	sort->started = true;
	slot = next_row(sort);
	if (slot == NULL)
		return NULL;
	slot_getallattrs(slot);
	memcpy(scan_slot->tts_values, slot->tts_values, sizeof(Datum) * columns);
	memcpy(scan_slot->tts_isnull, slot->tts_isnull, sizeof(bool) * columns);
	ResetExprContext(context);
	context->ecxt_scantuple = ExecStoreVirtualTuple(scan_slot);
	return node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : scan_slot;
}

static void
release_rows(KannSortState *sort)
{
	ExecClearTuple(sort->ahead);
	ExecClearTuple(sort->last);
	ExecClearTuple(sort->stored);
	ExecClearTuple(sort->in_run);
	ExecClearTuple(sort->output);
	if (sort->run != NULL)
		tuplesort_end(sort->run);
	if (sort->batch != NULL)
		tuplesort_end(sort->batch);
	for (int i = 0; i < STORES; i++)
		if (sort->store[i] != NULL)
			tuplestore_end(sort->store[i]);
	memset((char *) sort + offsetof(KannSortState, started), 0,
		   sizeof(KannSortState) - offsetof(KannSortState, started));
}

static void
rescan_sort(CustomScanState *node)
{
	KannSortState *sort = (KannSortState *) node;

	release_rows(sort);
	if (sort->groups != NULL)
	{
		ResetTupleHashTable(sort->groups);
		MemoryContextReset(sort->group_context);
	}
	kann_pass_changed_params(node);
	if (sort->child->chgParam == NULL)
		ExecReScan(sort->child);
}

static void
end_sort(CustomScanState *node)
{
	release_rows((KannSortState *) node);
	ExecEndNode(((KannSortState *) node)->child);
}

static Node *
create_sort(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = "KannSort",
		.BeginCustomScan = begin_sort,
		.ExecCustomScan = exec_sort,
		.EndCustomScan = end_sort,
		.ReScanCustomScan = rescan_sort,
	};
	KannSortState *sort = (KannSortState *) newNode(sizeof(KannSortState), T_CustomScanState);

	sort->node.methods = &methods;
	return (Node *) sort;
}

const CustomScanMethods kann_sort_methods = {"KannSort", create_sort};
