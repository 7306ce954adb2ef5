/*
 * A search starts as ORDER BY ... LIMIT, which uses an index where there is one. Once a statement
 * has spent on those about what reading the table would cost, the table is read into memory and
 * searched there. The moment of that switch must not show in the results, so a table that may be
 * read is searched exactly from the start. That is a small table, or one with no index to use.
 * The exception is a table of endless duplicates, on which SQL would take hours.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/search/nearest.h"
#include "core/search/recall.h"
#include "learn/finder.h"
#include "learn/options.h"
#include "types/allocator.h"
#include "types/vector.h"

/* Up to this many bytes of vectors, an exact search in memory is faster than the index. */
#define SMALL_TABLE (16 * 1024 * 1024)

/* While rows tie with the k-th, the LIMIT grows by this factor, and the last try has none. */
#define LIMIT_GROWTH 8
#define LIMIT_TRIES 4

/* So many ties mean few distinct rows, and memory holds each of those once. */
#define CROWD 1000

struct KnnFinder
{
	const KnnSource *source;
	KbMetric metric;
	MemoryContext context;
	KbKeptPlan plans[LIMIT_TRIES];

	bool surveyed;
	bool small;
	bool may_load;
	bool prefers_sql;    /* so that only searches with a crowd of ties count toward the switch */
	double seconds_left; /* before the table is read */

	KbNearest *nearest; /* once it has been */
	int length;
};

typedef struct Kept
{
	MemoryContext context;
	Oid table;
	Oid role;
	bool one_statement;
	void *state;
} Kept;

/*
 * An executor's memory goes with its statement, and so with its snapshot. PL/pgSQL, though, keeps
 * one for its expressions through a whole transaction or block, while rows and policies change.
 */
static bool
lasts_one_statement(MemoryContext context)
{
	MemoryContext parent = MemoryContextGetParent(context);

	return strcmp(context->name, "ExecutorState") == 0 && parent != TopTransactionContext &&
		   strcmp(parent->name, "SPI Proc") != 0;
}

void *
knn_kept_state(FunctionCallInfo fcinfo, Oid table)
{
	const Kept *kept = fcinfo->flinfo->fn_extra;

	if (kept == NULL || !kept->one_statement || kept->table != table || kept->role != GetUserId())
		return NULL;
	return kept->state;
}

void *
knn_keep_state(FunctionCallInfo fcinfo, Oid table, size_t size)
{
	MemoryContext owner = fcinfo->flinfo->fn_mcxt;
	Kept *kept = fcinfo->flinfo->fn_extra;

	if (kept == NULL)
	{
		kept = MemoryContextAllocZero(owner, sizeof *kept);
		kept->context = AllocSetContextCreate(owner, "knn training rows", ALLOCSET_DEFAULT_SIZES);
		kept->one_statement = lasts_one_statement(owner);
		fcinfo->flinfo->fn_extra = kept;
	}
	MemoryContextReset(kept->context);
	MemoryContextSwitchTo(kept->context);
	kept->table = table;
	kept->role = GetUserId();
	kept->state = palloc0(size);
	return kept->state;
}

KnnFinder *
knn_finder_new(const KnnSource *source, KbMetric metric)
{
	KnnFinder *finder = palloc0(sizeof *finder);

	finder->source = source;
	finder->metric = metric;
	finder->context = CurrentMemoryContext;
	for (int i = 0; i < LIMIT_TRIES; i++)
		finder->plans[i].context = CurrentMemoryContext;
	return finder;
}

/* The LIMIT is in the text, so that a generic plan knows it. */
static KbQuery
search_query(KnnFinder *finder, Datum vector, int k, int attempt)
{
	const KnnSource *source = finder->source;
	char *sql =
		knn_source_sql(source, psprintf("%s OPERATOR(%s.%s) $1", source->vector, source->schema,
										kb_metric_operator(finder->metric)));

	return (KbQuery){attempt == LIMIT_TRIES - 1 ? psprintf("%s ORDER BY 1", sql)
												: psprintf("%s ORDER BY 1 LIMIT %.0f", sql,
														   (k + 1) * pow(LIMIT_GROWTH, attempt)),
					 &finder->plans[attempt],
					 {{knn_vector_type(source), vector}}};
}

/* Might the plan find its rows without reading them all? Another server may have an index. */
static bool
may_use_index(const Plan *plan)
{
	List *children = NIL;
	ListCell *cell;

	if (plan == NULL)
		return false;
	if (IsA(plan, IndexScan))
		return ((const IndexScan *) plan)->indexorderby != NIL;
	if (IsA(plan, Sort) && IsA(plan->lefttree, ForeignScan))
		return false;
	if (IsA(plan, ForeignScan))
		return true;
	if (IsA(plan, CustomScan))
	{
		children = ((const CustomScan *) plan)->custom_plans;
		if (children == NIL && plan->lefttree == NULL)
			return true;
	}
	else if (IsA(plan, Append))
		children = ((const Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		children = ((const MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, SubqueryScan))
		children = list_make1(((const SubqueryScan *) plan)->subplan);
	foreach (cell, children)
		if (may_use_index(lfirst(cell)))
			return true;
	return may_use_index(plan->lefttree);
}

/* Has the session asked for a particular approximation? */
static bool
approximation_chosen(void)
{
	double slack;

	return parse_real(GetConfigOption("kann.slack", false, false), &slack, 0, NULL) ||
		   strtod(GetConfigOption("kann.recall", false, false), NULL) < KB_DEFAULT_RECALL;
}

static void
survey(KnnFinder *finder, int bytes, int k)
{
	const KbQuery query = search_query(finder, 0, k, 0);
	double rows = kb_query_plan(&(KbQuery){knn_source_sql(finder->source, "1")})->plan_rows;
	bool indexed = may_use_index(kb_query_plan(&query));
	bool fits = rows * (double) kb_nearest_row_memory(bytes) <= knn_cache_size * 1024.0;

	/* Bit strings are scanned in memory, which costs as much as a wider float row does. */
	finder->small = fits && rows * Max(bytes, finder->source->bits ? 1024 : 64) <= SMALL_TABLE &&
					!approximation_chosen();
	finder->may_load = finder->source->id == NULL && knn_cache_size > 0;
	finder->prefers_sql = !finder->small && (indexed || !fits);
	finder->seconds_left = rows * (150 + bytes) * 1e-9;
	finder->surveyed = true;
}

static void
load(KnnFinder *finder)
{
	MemoryContext context =
		AllocSetContextCreate(finder->context, "knn rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KnnRows rows =
		knn_source_load(finder->source, knn_cache_size * (size_t) 1024, INT_MAX / 8, false);

	finder->may_load = false;
	if (rows.set != NULL && !kb_rowset_overflowed(rows.set))
	{
		finder->nearest = kb_nearest_new(&kb_palloc, finder->metric, rows.set->rows,
										 rows.set->count, rows.set->bytes);
		finder->length = rows.length;
	}
	MemoryContextSwitchTo(caller);
	if (finder->nearest == NULL)
		MemoryContextDelete(context);
}

typedef struct Search
{
	const KnnSource *source;
	MemoryContext context;
	int k;
	int capacity;
	bool passed_ties; /* has a row come that is no neighbour? */
	KnnNeighbors found;
} Search;

static bool
take_neighbor(void *state, const Datum *values, const bool *nulls)
{
	Search *search = state;
	KnnNeighbors *found = &search->found;
	double distance = nulls[0] ? NAN : DatumGetFloat8(values[0]);

	search->passed_ties = isnan(distance) || (found->count >= search->k &&
											  distance > found->voters[found->count - 1].distance);
	if (search->passed_ties)
		return false;
	if (found->count == search->capacity)
	{
		search->capacity *= 2;
		found->voters = repalloc(found->voters, search->capacity * sizeof(KbNeighbor));
		found->ids = repalloc(found->ids, search->capacity * sizeof(text *));
	}
	found->voters[found->count] =
		(KbNeighbor){distance, 1, knn_value(search->source, values[1]), found->count};
	MemoryContextSwitchTo(search->context);
	found->ids[found->count++] =
		search->source->id == NULL || nulls[2] ? NULL : DatumGetTextPCopy(values[2]);
	return true;
}

static KnnNeighbors
search_table(KnnFinder *finder, KnnPoint query, Datum vector, int k)
{
	Search search = {.source = finder->source,
					 .context = CurrentMemoryContext,
					 .k = k,
					 .capacity = 32,
					 .found = {palloc(32 * sizeof(KbNeighbor)), 0, palloc(32 * sizeof(text *))}};
	int settings = NewGUCNestLevel();
	instr_time start, end;

	if (!finder->surveyed)
		survey(finder, query.bytes, k);
	if (finder->small)
		set_config_option("kann.recall", "1", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);

	INSTR_TIME_SET_CURRENT(start);
	for (int attempt = 0; attempt < LIMIT_TRIES; attempt++)
	{
		const KbQuery sql = search_query(finder, vector, k, attempt);

		search.found.count = 0;
		kb_read_rows(&sql, take_neighbor, &search);
		if (search.passed_ties || search.found.count < (k + 1) * pow(LIMIT_GROWTH, attempt))
			break;
	}
	INSTR_TIME_SET_CURRENT(end);
	if (!finder->prefers_sql || search.found.count > CROWD + k)
		finder->seconds_left -= INSTR_TIME_GET_DOUBLE(end) - INSTR_TIME_GET_DOUBLE(start);

	AtEOXact_GUC(true, settings);
	return search.found;
}

KnnNeighbors
knn_find(KnnFinder *finder, KnnPoint query, Datum vector, int k)
{
	KnnNeighbors found = {0};
	ErrorContextCallback context;

	if (finder->may_load && finder->seconds_left < 0)
		load(finder);
	knn_push_error_context(&context, finder->source);
	if (finder->nearest == NULL)
		found = search_table(finder, query, vector, k);
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(finder->context);

		kb_check_same_length(finder->length, query.length);
		found.count = kb_nearest_find(finder->nearest, query.data, k, &found.voters);
		MemoryContextSwitchTo(caller);
	}
	error_context_stack = context.previous;

	if (finder->source->id != NULL)
		kb_neighbors_sort(found.voters, found.count);
	else
		found.count = kb_vote_merge(found.voters, found.count);
	return found;
}
