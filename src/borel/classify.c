/* k-NN on the line. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "borel/table.h"
#include "access/classes.h"

/* Takes rows of (key, label). Any number may share a key, so they are merged as they come. */
typedef struct Ballot
{
	double query;
	KbClasses *classes;
	KbNeighbor *voters;
	int count;
	int room;
} Ballot;

static bool
take_voter(void *state, const Datum *values, const bool *nulls)
{
	Ballot *ballot = state;
	double key = DatumGetFloat8(values[0]);

	if (!isfinite(key))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a stored key cannot be %s", isnan(key) ? "NaN" : "infinity"));
	if (ballot->count == ballot->room)
	{
		ballot->count = kb_vote_merge(ballot->voters, ballot->count);
		ballot->room = Max(ballot->room, 2 * ballot->count);
		ballot->voters = repalloc(ballot->voters, ballot->room * sizeof(KbNeighbor));
	}
	ballot->voters[ballot->count++] =
		(KbNeighbor){.distance = fabs(key - ballot->query),
					 .weight = 1,
					 .value = kb_class_number(ballot->classes, values[1])};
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
	Ballot ballot = {PG_GETARG_FLOAT8(3), kb_classes_new(label.type, label.collation),
					 palloc(32 * sizeof(KbNeighbor)), .room = 32};

	if (!isfinite(ballot.query))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("query_key cannot be %s", isnan(ballot.query) ? "NaN" : "infinity"));

	kb_read_rows(&query, take_voter, &ballot);
	ballot.count = kb_vote_merge(ballot.voters, ballot.count);
	if (ballot.count == 0)
		PG_RETURN_NULL();
	kb_vote_tally(ballot.voters, kb_vote_weigh(ballot.voters, ballot.count, k, false),
				  kb_class_order(ballot.classes));
	PG_RETURN_TEXT_P(kb_class_text(ballot.classes, (int) ballot.voters[0].value));
}
