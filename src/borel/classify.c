/* k-NN on the line. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/tuptable.h"

#include "borel/table.h"
#include "learn/classes.h"

/* Takes rows of (key, label). Any number may share a key, so they are merged as they come. */
typedef struct Ballot
{
	DestReceiver receiver;
	MemoryContext context;
	double query;
	KnnClasses *classes;
	KbVoter *voters;
	int count;
	int room;
} Ballot;

static void
open_ballot(DestReceiver *receiver, int operation, TupleDesc columns)
{
	Ballot *ballot = (Ballot *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(ballot->context);

	ballot->classes = knn_classes_new(TupleDescAttr(columns, 1)->atttypid,
									  TupleDescAttr(columns, 1)->attcollation);
	ballot->room = 32;
	ballot->voters = palloc(ballot->room * sizeof(KbVoter));
	MemoryContextSwitchTo(caller);
}

static bool
take_voter(TupleTableSlot *row, DestReceiver *receiver)
{
	Ballot *ballot = (Ballot *) receiver;

	slot_getallattrs(row);

	double key = DatumGetFloat8(row->tts_values[0]);

	if (!isfinite(key))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a stored key cannot be %s", isnan(key) ? "NaN" : "infinity"));
	if (ballot->count == ballot->room)
	{
		ballot->count = kb_vote_merge(ballot->voters, ballot->count);
		ballot->room = Max(ballot->room, 2 * ballot->count);
		ballot->voters = repalloc(ballot->voters, ballot->room * sizeof(KbVoter));
	}
	ballot->voters[ballot->count++] =
		(KbVoter){.distance = fabs(key - ballot->query),
				  .weight = 1,
				  .value = knn_class_number(ballot->classes, row->tts_values[1])};
	return true;
}

static void
close_ballot(DestReceiver *receiver)
{
	Ballot *ballot = (Ballot *) receiver;

	ballot->count = kb_vote_merge(ballot->voters, ballot->count);
}

PG_FUNCTION_INFO_V1(borel_classify);
Datum
borel_classify(PG_FUNCTION_ARGS)
{
	const Oid train = PG_GETARG_OID(0);
	const char *table = kb_table_sql(train);
	const char *key = borel_key_sql(train, NameStr(*PG_GETARG_NAME(1)));
	const char *label = kb_column(train, NameStr(*PG_GETARG_NAME(2))).sql;
	const int k = borel_int_within(fcinfo, 4, "k", 1, PG_INT32_MAX);
	const BorelParameter query = {FLOAT8OID, PG_GETARG_DATUM(3)};
	Ballot ballot = {.receiver = {.receiveSlot = take_voter,
								  .rStartup = open_ballot,
								  .rShutdown = close_ballot,
								  .mydest = DestNone},
					 .context = CurrentMemoryContext,
					 .query = PG_GETARG_FLOAT8(3)};

	if (!isfinite(ballot.query))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("query_key cannot be %s", isnan(ballot.query) ? "NaN" : "infinity"));

	SPI_connect();
	borel_run(fcinfo, 0,
			  borel_line_sql(table, key, psprintf("%s, t.%s", key, label),
							 psprintf("t.%s IS DISTINCT FROM NULL", label), k, "WITH TIES"),
			  &query, 1, &ballot.receiver);
	SPI_finish();

	if (ballot.count == 0)
		PG_RETURN_NULL();
	kb_vote_tally(ballot.voters, kb_vote_seat(ballot.voters, ballot.count, k, false),
				  knn_class_order(ballot.classes));
	PG_RETURN_TEXT_P(knn_class_text(ballot.classes, (int) ballot.voters[0].value));
}
