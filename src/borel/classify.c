/* borel_classify: a k-NN vote among the nearest keys. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "borel/table.h"
#include "access/classes.h"

/* Takes rows of (key, label). Any number may share a key, so they are merged as they come. */
typedef struct Vote
{
	double query;
	KbClasses *classes;
	KbNeighbor *neighbors;
	int count;
	int capacity;
} Vote;

static bool
add_neighbor(void *state, const Datum *values, const bool *nulls)
{
	Vote *vote = state;
	const double key = borel_finite(values[0], "a stored key");

	if (vote->count == vote->capacity)
	{
		vote->count = kb_vote_merge(vote->neighbors, vote->count);
		vote->capacity = Max(vote->capacity, 2 * vote->count);
		vote->neighbors = repalloc(vote->neighbors, vote->capacity * sizeof(KbNeighbor));
	}
	vote->neighbors[vote->count++] =
		(KbNeighbor){.distance = fabs(key - vote->query),
					 .weight = 1,
					 .value = kb_class_number(vote->classes, values[1])};
	return true;
}

PG_FUNCTION_INFO_V1(borel_classify);
Datum
borel_classify(PG_FUNCTION_ARGS)
{
	const Oid train = PG_GETARG_OID(0);
	const char *table = kb_table_sql(train);
	const char *key = borel_key_sql(train, NameStr(*PG_GETARG_NAME(1)));
	const KbColumn label = kb_column(train, NameStr(*PG_GETARG_NAME(2)));
	const int k = borel_int_within(fcinfo, 4, "k", 1, PG_INT32_MAX);
	const KbQuery query = {borel_line_sql(table, key, psprintf("%s, t.%s", key, label.sql),
										  psprintf("t.%s IS DISTINCT FROM NULL", label.sql), k,
										  "WITH TIES"),
						   borel_site(fcinfo)->plans,
						   {{FLOAT8OID, PG_GETARG_DATUM(3)}}};
	Vote vote = {borel_finite(PG_GETARG_DATUM(3), "query_key"),
				 kb_classes_new(label.type, label.collation), palloc(32 * sizeof(KbNeighbor)),
				 .capacity = 32};

	kb_read_rows(&query, add_neighbor, &vote);
	vote.count = kb_vote_merge(vote.neighbors, vote.count);
	if (vote.count == 0)
		PG_RETURN_NULL();
	kb_vote_tally(vote.neighbors, kb_vote_weigh(vote.neighbors, vote.count, k, false),
				  kb_class_order(vote.classes));
	PG_RETURN_TEXT_P(kb_class_text(vote.classes, (int) vote.neighbors[0].value));
}
