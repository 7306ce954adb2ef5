/*
 * Neighbour search in a training table. It starts as ORDER BY ... LIMIT, which uses an index where
 * there is one. Once the estimated cost of a statement's searches reaches that of reading the
 * table, the table is read into memory and searched there (the ski-rental rule). The switch must
 * not show in the results, so a table that may be read is searched exactly from the start. That is
 * a small table, or one with no index to use. The exception is a table of very many duplicates, on
 * which SQL would take hours.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "core/search/nearest.h"
#include "core/search/recall.h"
#include "learn/search.h"
#include "types/allocator.h"
#include "types/vector.h"

/* While rows tie with the k-th, the LIMIT grows by this factor, and the last try has none. */
#define LIMIT_GROWTH 8
#define LIMIT_TRIES 4

/* So many ties mean few distinct rows, and memory holds each of those once. */
#define MANY_TIES 1000

/* Costs, in rows read into memory: of starting a query, and of each row that it returns. */
#define QUERY_COST 200
#define NEIGHBOR_COST 4

int knn_cache_size = 1024 * 1024;
const char *const knn_weights_names[] = {"uniform", "distance", NULL};

struct KnnSearch
{
	const KnnReader *reader;
	KbMetric metric;
	bool low_dimensional;
	MemoryContext context;
	KbKeptPlan plans[LIMIT_TRIES];

	double query_cost; /* 0 until the first search */
	double budget;     /* the cost that remains before the table is read */
	bool small;
	bool may_load;
	bool prefers_sql; /* if so, only searches with many ties are charged to the budget */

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

void
knn_define_settings(void)
{
	DefineCustomIntVariable(
		"kann.cache_size",
		"The memory in which a classifier may hold its training rows for one statement.", NULL,
		&knn_cache_size, knn_cache_size, 0, MAX_KILOBYTES, PGC_USERSET,
		GUC_UNIT_KB | GUC_ALLOW_IN_PARALLEL, NULL, NULL, NULL);
}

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

KnnSearch *
knn_search_new(const KnnReader *reader, KbMetric metric, bool low_dimensional)
{
	KnnSearch *search = palloc0(sizeof *search);

	search->reader = reader;
	search->metric = metric;
	search->low_dimensional = low_dimensional;
	search->context = CurrentMemoryContext;
	for (int i = 0; i < LIMIT_TRIES; i++)
		search->plans[i].context = CurrentMemoryContext;
	return search;
}

/* Every row that can vote, with its distance from $1. */
static char *
distances_sql(const KnnSearch *search)
{
	const KnnReader *reader = search->reader;

	return knn_reader_sql(reader, psprintf("%s OPERATOR(%s.%s) $1", reader->vector, reader->schema,
										   kb_metric_operator(search->metric)));
}

/* The LIMIT is in the text, so that a generic plan knows it. */
static KbQuery
search_query(KnnSearch *search, Datum vector, int k, int attempt)
{
	return (KbQuery){
		psprintf(attempt == LIMIT_TRIES - 1 ? "%s ORDER BY 1" : "%s ORDER BY 1 LIMIT %.0f",
				 distances_sql(search), (k + 1) * pow(LIMIT_GROWTH, attempt)),
		&search->plans[attempt],
		{{knn_vector_type(search->reader), vector}}};
}

/* Sets the cost rule from the planner's estimates, for vectors of this size. */
static void
estimate_costs(KnnSearch *search, int bytes, int k)
{
	const KnnReader *reader = search->reader;
	const KbQuery query = search_query(search, 0, k, 0);
	const Plan *scan =
		kb_query_plan(&(KbQuery){distances_sql(search), NULL, {query.parameters[0]}});
	const double rows = scan->plan_rows;
	/* Only an index, here or on another server, finds the nearest rows for less than a scan. */
	const bool indexed = kb_query_plan(&query)->total_cost <= scan->total_cost;
	const bool fits = rows * (double) kb_nearest_row_memory(bytes) <= knn_cache_size * 1024.0;
	double slack;
	const bool approximation_chosen =
		parse_real(GetConfigOption("kann.slack", false, false), &slack, 0, NULL) ||
		strtod(GetConfigOption("kann.recall", false, false), NULL) < KB_DEFAULT_RECALL;

	/* Bit strings are scanned in memory, which costs as much as a wider float row does. */
	search->small = fits &&
					(search->low_dimensional ||
					 rows * Max(bytes, reader->bits ? 1024 : 64) <= KNN_SMALL_TABLE) &&
					!approximation_chosen;
	search->may_load = reader->details == NULL && knn_cache_size > 0;
	search->prefers_sql = !search->small && (indexed || !fits);
	search->query_cost = QUERY_COST + rows / (!indexed ? 2 : search->low_dimensional ? 1024 : 32);
	search->budget = rows;
}

/* Reads the table into memory, unless it turns out not to fit. */
static void
load(KnnSearch *search)
{
	MemoryContext context =
		AllocSetContextCreate(search->context, "knn rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KnnRows rows = knn_reader_load(search->reader, knn_cache_size * (size_t) 1024, false);

	search->may_load = false;
	if (rows.set != NULL && !kb_rowset_overflowed(rows.set))
	{
		search->nearest = kb_nearest_new(&kb_palloc, search->metric, rows.set->rows,
										 rows.set->count, rows.set->bytes);
		search->length = rows.length;
	}
	MemoryContextSwitchTo(caller);
	if (search->nearest == NULL)
		MemoryContextDelete(context);
}

typedef struct Collector
{
	const KnnReader *reader;
	MemoryContext context;
	int k;
	int capacity;
	bool passed_ties; /* has a row come that is no neighbour? */
	KnnNeighbors found;
} Collector;

static bool
take_neighbor(void *state, const Datum *values, const bool *nulls)
{
	Collector *collector = state;
	KnnNeighbors *found = &collector->found;
	double distance = nulls[0] ? NAN : DatumGetFloat8(values[0]);

	collector->passed_ties =
		isnan(distance) ||
		(found->count >= collector->k && distance > found->voters[found->count - 1].distance);
	if (collector->passed_ties)
		return false;
	if (found->count == collector->capacity)
	{
		collector->capacity *= 2;
		found->voters = repalloc(found->voters, collector->capacity * sizeof(KbNeighbor));
		found->details = repalloc(found->details, collector->capacity * sizeof *found->details);
	}
	found->voters[found->count] =
		(KbNeighbor){distance, 1, knn_value(collector->reader, values[1]), found->count};
	MemoryContextSwitchTo(collector->context);
	for (int i = 0; i < 2 && collector->reader->details != NULL; i++)
		found->details[found->count][i] = nulls[2 + i] ? NULL : DatumGetTextPCopy(values[2 + i]);
	found->count++;
	return true;
}

/* One search by SQL. */
static KnnNeighbors
search_table(KnnSearch *search, KnnPoint query, int k)
{
	Collector collector = {
		.reader = search->reader,
		.context = CurrentMemoryContext,
		.k = k,
		.capacity = 32,
		.found = {palloc(32 * sizeof(KbNeighbor)), 0, NULL, palloc(32 * sizeof(text *[2]))}};
	const Datum vector = knn_point_datum(search->reader->bits, query);
	int settings = NewGUCNestLevel();

	if (search->query_cost == 0)
		estimate_costs(search, query.bytes, k);
	if (search->small)
		set_config_option("kann.recall", "1", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);

	for (int attempt = 0; attempt < LIMIT_TRIES; attempt++)
	{
		const KbQuery sql = search_query(search, vector, k, attempt);

		collector.found.count = 0;
		kb_read_rows(&sql, take_neighbor, &collector);
		if (collector.passed_ties || collector.found.count < (k + 1) * pow(LIMIT_GROWTH, attempt))
			break;
	}
	if (!search->prefers_sql || collector.found.count > MANY_TIES + k)
		search->budget -= search->query_cost + NEIGHBOR_COST * collector.found.count;

	AtEOXact_GUC(true, settings);
	return collector.found;
}

void
knn_expect(KnnSearch *search, const void *const *queries, int count, int length, int k)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);

	if (search->nearest != NULL && length == search->length)
		kb_nearest_expect(search->nearest, queries, count, k);
	MemoryContextSwitchTo(caller);
}

KnnNeighbors
knn_find(KnnSearch *search, KnnPoint query, int k)
{
	KnnNeighbors found = {0};
	ErrorContextCallback context;

	if (search->may_load && search->budget < 0)
		load(search);
	knn_push_error_context(&context, search->reader);
	if (search->nearest == NULL)
		found = search_table(search, query, k);
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(search->context);

		kb_check_same_length(search->length, query.length);
		found.count = kb_nearest_find(search->nearest, query.data, k, &found.voters);
		MemoryContextSwitchTo(caller);
	}
	error_context_stack = context.previous;

	if (search->reader->details != NULL)
		kb_neighbors_sort(found.voters, found.count);
	else
		found.count = kb_vote_merge(found.voters, found.count);
	found.classes = search->reader->classes;
	return found;
}

Datum
knn_value_text(KbClasses *classes, double value)
{
	if (classes == NULL)
		return CStringGetTextDatum(float8out_internal(value));
	return datumCopy(PointerGetDatum(kb_class_text(classes, (int) value)), false, -1);
}
