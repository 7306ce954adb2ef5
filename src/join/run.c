/* One participant of a join: loading batches of queries, resolving candidates, and the result. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "index/am.h"
#include "join/join.h"
#include "types/allocator.h"
#include "types/vector.h"

/* Of the rows that kann.recall lets a join miss, the share left in cells that are not read. */
#define CELL_SHARE 0.9

/* A larger batch gains nothing from sharing cells, and falls out of the processor's cache. */
#define BATCH_QUERIES 8192
#define BATCH_QUERIES_PER_CELL 32

/* Candidates are buffered for this many rows of a query, besides twice those wanted. */
#define SPARE_CANDIDATES 32

/* Rows are prefetched this many candidates ahead. */
#define CANDIDATES_AHEAD 8

/* A row's candidates are resolved this many at a time, which bounds their garbage. */
#define ROW_CANDIDATES 64

/* Of the radix sort of candidates. */
#define DIGIT_BITS 11

JoinSpool
join_spool(const JoinPlan *plan)
{
	TupleDesc columns = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(columns, 1, NULL, plan->query_id_type, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, plan->vector_type, -1, 0);
	return (JoinSpool){tuplestore_begin_heap(false, false, work_mem),
					   MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple)};
}

void
join_spool_end(JoinSpool spool)
{
	ExecDropSingleTupleTableSlot(spool.slot);
	tuplestore_end(spool.store);
}

bool
join_spool_next(JoinSpool spool, JoinRow *row)
{
	/* A tuple read from a file is allocated in the current context, and freed by the slot. */
	MemoryContext caller = MemoryContextSwitchTo(spool.slot->tts_mcxt);
	const bool found = tuplestore_gettupleslot(spool.store, true, false, spool.slot);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	if (!found)
		return false;
	slot_getallattrs(spool.slot);
	*row = (JoinRow){{spool.slot->tts_values[0], spool.slot->tts_isnull[0]},
					 PointerGetDatum(PG_DETOAST_DATUM(spool.slot->tts_values[1]))};
	return true;
}

KannValue
join_value(const JoinRun *join, Datum vector, double *buffer)
{
	int length;
	const void *data = join->desc.function->type->view(vector, &length);

	kb_check_same_length(join->plan->length, length);
	return kann_value(&join->desc, data, buffer);
}

static double
distance_between(JoinRun *join, Datum row, Datum query)
{
	return DatumGetFloat8(FunctionCall2(&join->distance, row, query));
}

/* Keeps a row's id for the rest of the batch, and returns its place. */
static int64
add_found(JoinRun *join, NullableDatum id, uint64 ref)
{
	if (join->found_count == join->found_capacity)
		join->found = repalloc_huge(join->found, sizeof(JoinFound) * (join->found_capacity *= 2));
	join->found[join->found_count] =
		(JoinFound){join_copy_id(&join->ids, id, join->batch_context), ref};
	return join->found_count++;
}

static bool
has_row(const JoinRun *join, const JoinQuery *query, uint64 ref)
{
	for (int i = 0; i < query->best.count; i++)
		if (join->found[query->best.entries[i].item].ref == ref)
			return true;
	return false;
}

/* Finds the true distances of the candidates that are one row. */
static void
resolve_row(JoinRun *join, const KbBatchCandidate *candidates, int count)
{
	JoinRow row;
	int64 place = -1;
	const bool visible = join->source->fetch(join, candidates->ref, &row);

	for (const KbBatchCandidate *c = candidates; c < candidates + count; c++)
	{
		JoinQuery *query = &join->queries[c->query];
		double distance;

		/* The row was presumed visible, and may have kept others from being candidates. */
		query->alone |= !visible;
		if (!visible || (join->repeats && has_row(join, query, c->ref)))
			continue;
		distance = distance_between(join, row.vector, query->row.vector);
		if (join->plan->kind == JOIN_PAIRS)
		{
			if (distance <= join->plan->radius)
				join_add_pair(&join->ids, join->result, query->row.id, row.id, distance);
			continue;
		}
		if (isnan(distance) ||
			(query->best.count == query->best.k && distance >= kb_topk_threshold(&query->best)))
			continue;
		place = place < 0 ? add_found(join, row.id, c->ref) : place;
		kb_topk_push(&query->best, distance, place);
		/* Bit vectors' bounds are exact, but for an operator's own rounding. */
		if (!join->desc.function->type->bits)
			kb_batch_lower_limit(&join->batch, &join->batch.queries[c->query],
								 kb_topk_threshold(&query->best));
	}
}

/* Prefetches what leads to a candidate's two vectors, or if they are needed `soon`, those. */
static inline void
prefetch_candidate(JoinRun *join, const KbBatchCandidate *candidates, int at, bool soon)
{
	const JoinQuery *query = &join->queries[candidates[at].query];

	if (at == 0 || candidates[at].ref != candidates[at - 1].ref)
		join->source->prefetch(join, candidates[at].ref, soon);
	__builtin_prefetch(soon ? (const void *) query->best.entries : query);
	if (soon)
		join_prefetch_vector(join, query->row.vector);
	else
		__builtin_prefetch(&join->batch.queries[candidates[at].query]);
}

/* A least-significant-digit radix sort, on the bits in which refs differ. */
static void
sort_by_ref(KbBatchCandidate *candidates, int count)
{
	KbBatchCandidate *from = candidates, *to = palloc_extended(sizeof *to * count, MCXT_ALLOC_HUGE);
	uint64 varying = 0;

	for (int i = 0; i < count; i++)
		varying |= candidates[i].ref ^ candidates->ref;
	while (varying != 0)
	{
		const int shift = __builtin_ctzll(varying);
		const uint64 mask = (1 << DIGIT_BITS) - 1;
		int starts[(1 << DIGIT_BITS) + 1] = {0};
		KbBatchCandidate *sorted = to;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
			starts[(from[i].ref >> shift & mask) + 1]++;
		for (uint64 digit = 1; digit <= mask; digit++)
			starts[digit] += starts[digit - 1];
		for (int i = 0; i < count; i++)
			to[starts[from[i].ref >> shift & mask]++] = from[i];
		to = from;
		from = sorted;
		varying &= ~(mask << shift);
	}
	if (from != candidates)
		memcpy(candidates, from, sizeof *from * count);
}

/* Candidates are taken in the order of their rows, so that each row is fetched once. */
static void
resolve(KbBatch *batch, KbBatchCandidate *candidates, int count)
{
	JoinRun *join = (JoinRun *) batch;
	MemoryContext caller = MemoryContextSwitchTo(join->resolve_context);

	if (count > 1)
		sort_by_ref(candidates, count);
	for (int first = 0, end = 0, ahead = 0; first < count; first = end)
	{
		CHECK_FOR_INTERRUPTS();
		while (end < count && end - first < ROW_CANDIDATES &&
			   candidates[end].ref == candidates[first].ref)
			end++;
		for (; ahead < Min(end + CANDIDATES_AHEAD, count); ahead++)
		{
			prefetch_candidate(join, candidates, ahead, false);
			prefetch_candidate(join, candidates, Max(ahead - CANDIDATES_AHEAD / 2, 0), true);
		}
		resolve_row(join, candidates + first, end - first);
		MemoryContextReset(join->resolve_context);
	}
	MemoryContextSwitchTo(caller);
}

typedef struct Searcher
{
	JoinRun *join;
	JoinQuery *query;
} Searcher;

static bool
take_row(void *state, const Datum *values, const bool *nulls)
{
	const Searcher *searcher = state;

	if (!nulls[1] && !isnan(DatumGetFloat8(values[1])))
		kb_topk_push(&searcher->query->best, DatumGetFloat8(values[1]),
					 add_found(searcher->join, (NullableDatum){values[0], nulls[0]}, 0));
	return true;
}

static void
search_alone(JoinRun *join, JoinQuery *query)
{
	query->best.count = 0;
	kb_read_rows(&(KbQuery){join->plan->search_sql,
							join->kept,
							{{join->plan->vector_type, query->row.vector}}},
				 take_row, &(Searcher){join, query});
}

/* Rows with the query's id, at its distance from itself, are all alike in the result. */
static bool
is_own_row(JoinRun *join, const JoinQuery *query, NullableDatum id, double distance)
{
	const NullableDatum own = query->row.id;

	return id.isnull == own.isnull &&
		   (id.isnull || datum_image_eq(id.value, own.value, join->ids.type->typbyval,
										join->ids.type->typlen)) &&
		   distance == distance_between(join, query->row.vector, query->row.vector);
}

static void
add_neighbors(JoinRun *join, JoinQuery *query)
{
	Datum values[4] = {join_result_id(&join->query_ids, query->row.id)};
	bool nulls[4] = {query->row.id.isnull};
	bool own_row_due = join->plan->kind == JOIN_GRAPH;

	kb_topk_sort(&query->best);
	for (int i = 0, rank = 0; i < query->best.count && rank < join->plan->k; i++)
	{
		const KbTopKEntry entry = query->best.entries[i];
		const NullableDatum id = join->found[entry.item].id;

		if (own_row_due && is_own_row(join, query, id, entry.key))
		{
			own_row_due = false;
			continue;
		}
		values[1] = join_result_id(&join->ids, id);
		nulls[1] = id.isnull;
		values[2] = Float8GetDatum(entry.key);
		values[3] = Int32GetDatum(++rank);
		tuplestore_putvalues(join->result->setResult, join->result->setDesc, values, nulls);
	}
}

/* While one query's rows are added, prefetches the next one's, and the queue of the one after. */
static void
prefetch_neighbors(const JoinRun *join, int at)
{
	const KbTopK *next = &join->queries[Min(at + 1, join->batch.count - 1)].best;
	const KbTopK *after = &join->queries[Min(at + 2, join->batch.count - 1)].best;

	kann_prefetch_bytes((const char *) after->entries, sizeof(KbTopKEntry) * after->count);
	for (int i = 0; i < next->count; i++)
		__builtin_prefetch(&join->found[next->entries[i].item]);
}

/*
 * Where the parts of a query lie in its two slots. The first has its point and vector. The second
 * has what each tile needs, so that a batch's second slots fit the processor's caches: its queues,
 * and its bits or rounded point.
 */
typedef struct SlotLayout
{
	size_t vector, bytes;
	size_t code, hot_bytes;
} SlotLayout;

static SlotLayout
slot_layout(const JoinRun *join)
{
	const KannDescriptor *desc = &join->desc;
	const bool array = desc->function->type == &kb_array_type;
	const size_t point = sizeof(double) * desc->dims, align = point > 256 ? 64 : 8;
	SlotLayout at;

	/* An array is kept as float8[], which the operator need not convert, and may be its own point.
	 */
	at.vector = array && desc->metric != KB_COSINE ? 0 : point;
	at.bytes = TYPEALIGN(align, at.vector + (array ? ARR_OVERHEAD_NONULLS(1) + point
												   : (size_t) join->plan->vector_bytes));
	at.code = sizeof(KbTopKEntry) * 2 * join_wanted(join->plan);
	at.hot_bytes = at.code + (join->plan->bits ? MAXALIGN(desc->code_bytes)
											   : kb_rounded_point_bytes(desc->dims));
	return at;
}

/* Adds a query to the batch, unless it has no distance from anything. */
static void
add_query(JoinRun *join, JoinRow row, int64 number)
{
	const KannDescriptor *desc = &join->desc;
	const SlotLayout at = slot_layout(join);
	const int k = join_wanted(join->plan), place = join->batch.count;
	const size_t point_bytes = sizeof(double) * desc->dims;
	char *slot = join->slots + place * at.bytes, *hot = join->hot_slots + place * at.hot_bytes;
	const KannValue value = join_value(join, row.vector, (double *) slot);
	const bool alone = join->source == NULL || !join_is_regular(&value);
	KbTopKEntry *entries = (KbTopKEntry *) hot;
	const double *point = (double *) slot;
	double *x;

	if (value.list == KANN_NULL_LIST)
		return;
	if (desc->function->type == &kb_array_type)
	{
		row.vector = kb_vector_new(desc->dims, &x);
		memcpy(x, value.data, point_bytes);
	}
	/* Vectors of one type and length have one size. */
	Assert(VARSIZE(DatumGetPointer(row.vector)) <= at.bytes - at.vector);
	memcpy(slot + at.vector, DatumGetPointer(row.vector), VARSIZE(DatumGetPointer(row.vector)));
	if (alone)
		point = kb_zeros;
	else if (at.vector == 0)
		point = (double *) ARR_DATA_PTR((ArrayType *) slot);
	else if (value.point != point)
		memcpy(slot, value.point, point_bytes);
	if (join->plan->bits)
		memcpy(hot + at.code, value.data, desc->code_bytes);

	join->batch.count++;
	join->queries[place] = (JoinQuery){{join_copy_id(&join->query_ids, row.id, join->batch_context),
										PointerGetDatum(slot + at.vector)},
									   {entries, k},
									   alone};
	/* Another extension's Jaccard distance rounds otherwise. */
	join->batch.queries[place] = (KbBatchQuery){
		.point = point,
		.whole = join->plan->bits ? NULL : kb_round_point(point, desc->dims, hot + at.code),
		.bits = (uint32 *) (hot + at.code),
		.first_ref = join->plan->kind == JOIN_PAIRS ? number + 1 : 0,
		.limit = alone ? -INFINITY : join->plan->radius + (desc->metric == KB_JACCARD ? 1e-12 : 0),
		.upper = {entries + k, k}};
}

/* How many queries make a batch. Batches are of equal size. */
static int
batch_capacity(const JoinRun *join)
{
	const JoinSource *source = join->source;
	const double k = join_wanted(join->plan), count = (double) Max(join->share_count, 1);
	double bytes, most;

	if (source == NULL)
		return 1;
	bytes = (double) (sizeof(JoinQuery) + sizeof(KbBatchQuery) + slot_layout(join).bytes +
					  slot_layout(join).hot_bytes) +
			kb_router_query_bytes(source->cells) + k * 2 * sizeof(JoinFound) +
			(2 * k + SPARE_CANDIDATES) * 2 * sizeof(KbBatchCandidate);
	most = Min(maintenance_work_mem * 1024.0 * source->memory, 8.0 * MaxAllocSize) / bytes;
	most = Max(floor(Min(most, BATCH_QUERIES + BATCH_QUERIES_PER_CELL * source->cells)), 1);
	return (int) ceil(count / ceil(count / most));
}

static void
allocate_batch(JoinRun *join, int capacity)
{
	KbBatch *batch = &join->batch;

	join->slots = (char *) TYPEALIGN(64, kb_palloc.alloc(slot_layout(join).bytes * capacity + 64));
	join->hot_slots = kb_palloc.alloc(slot_layout(join).hot_bytes * capacity);
	join->queries = kb_palloc.alloc(sizeof(JoinQuery) * capacity);
	batch->queries = kb_palloc.alloc(sizeof(KbBatchQuery) * capacity);
	batch->candidate_capacity = capacity * (2 * join_wanted(join->plan) + SPARE_CANDIDATES);
	batch->candidates =
		palloc_extended(sizeof(KbBatchCandidate) * batch->candidate_capacity, MCXT_ALLOC_HUGE);
	join->found_capacity = 64;
	join->found = palloc(sizeof(JoinFound) * join->found_capacity);
}

/* Searches for the batch, adds its rows to the result, and empties it. */
static void
finish_batch(JoinRun *join)
{
	if (join->source != NULL)
		join->source->search(join);
	MemoryContextReset(join->row_context);
	for (int i = 0; i < join->batch.count && join->plan->kind != JOIN_PAIRS; i++)
	{
		CHECK_FOR_INTERRUPTS();
		prefetch_neighbors(join, i);
		if (join->queries[i].alone)
			search_alone(join, &join->queries[i]);
		add_neighbors(join, &join->queries[i]);
		MemoryContextReset(join->row_context);
	}
	MemoryContextReset(join->batch_context);
	join->batch.count = 0;
	join->found_count = 0;
	join->repeats = false;
}

void
join_run(const JoinPlan *plan, JoinSpool spool, JoinShare share, int64 count, ReturnSetInfo *result)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "knn join", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const KbDistanceFunction *function = kb_distance_function(plan->function);
	const Oid result_type = TupleDescAttr(result->setDesc, 0)->atttypid;
	const int dims = function->type->bits ? Min(plan->length, KB_CUBE_DIMS) : plan->length;
	JoinRun join = {
		.batch = {&kb_palloc, function->metric, plan->length, function->external,
				  .resolve = resolve},
		.plan = plan,
		.spool = spool,
		.result = result,
		.share_count = count,
		.missed = join_is_exact(plan)
					  ? 0
					  : CELL_SHARE * (1 - kann_effort.recall) * plan->k / join_wanted(plan),
		.desc = {.function = function,
				 .metric = function->metric,
				 .dims = dims,
				 .inner_coder.zeros = kb_zeros,
				 .code_bytes = (plan->length + 7) / 8},
		.ids = join_ids(plan->id_type, plan->id_collation, result_type),
		.query_ids = join_ids(plan->query_id_type, InvalidOid, result_type),
		.kept = palloc0(sizeof(KbKeptPlan)),
		.batch_context = GenerationContextCreate(context, "knn join batch", ALLOCSET_DEFAULT_SIZES),
		.resolve_context =
			AllocSetContextCreate(context, "knn join candidate", ALLOCSET_DEFAULT_SIZES),
		.row_context = AllocSetContextCreate(context, "knn join row", ALLOCSET_DEFAULT_SIZES)};
	JoinRow row;
	int capacity;

	join.kept->context = context;
	fmgr_info(plan->function, &join.distance);
	if (plan->method != JOIN_BY_QUERY)
		join.source = (plan->method == JOIN_BY_INDEX ? join_open_index : join_open_table)(&join);
	capacity = batch_capacity(&join);

	allocate_batch(&join, capacity);
	MemoryContextSwitchTo(join.row_context);
	for (int64 number = 0; join_spool_next(spool, &row); number++)
	{
		if (join_owns(share, number))
			add_query(&join, row, number);
		if (join.batch.count == capacity)
			finish_batch(&join);
		MemoryContextReset(join.row_context);
	}
	if (join.batch.count > 0)
		finish_batch(&join);
	if (join.source != NULL && join.source->close != NULL)
		join.source->close(&join);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
