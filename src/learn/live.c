/* knn_classify, knn_proba and knn_regress, on a table as it stands. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "learn/search.h"

enum
{
	ARG_TRAIN,
	ARG_FEATURES,
	ARG_LABEL,
	ARG_QUERY,
	ARG_K,
	ARG_WEIGHTS,
	ARG_METRIC
};

typedef struct Live
{
	NameData features;
	NameData label;
	KbMetric metric;
	bool text_query;
	KnnReader *reader;
	KnnSearch *search;
} Live;

/* The state of the last call, if its arguments were the same, or else a new one. */
static Live *
open_table(FunctionCallInfo fcinfo, bool target)
{
	Oid table = PG_GETARG_OID(ARG_TRAIN), query_type;
	const char *features = NameStr(*PG_GETARG_NAME(ARG_FEATURES));
	const char *label = NameStr(*PG_GETARG_NAME(ARG_LABEL));
	const char *metric = kb_text_argument(fcinfo, ARG_METRIC);
	Live *live = knn_kept_state(fcinfo, table);
	MemoryContext caller = CurrentMemoryContext;

	if (live != NULL && strcmp(NameStr(live->features), features) == 0 &&
		strcmp(NameStr(live->label), label) == 0 &&
		live->metric == kb_parse_metric(metric, live->reader->bits))
		return live;

	live = knn_keep_state(fcinfo, table, sizeof *live);
	namestrcpy(&live->features, features);
	namestrcpy(&live->label, label);
	live->reader = knn_reader(fcinfo, table, list_make1((char *) features));
	knn_reader_set_label(live->reader, label, target);

	query_type = kb_argument_type(fcinfo, ARG_QUERY);
	live->text_query = query_type == TEXTOID;
	if (!live->text_query && query_type != knn_vector_type(live->reader))
	{
		KbColumn column = kb_column(table, features);

		kb_wrong_column_type(&column, psprintf("%s, as the query has", format_type_be(query_type)));
	}
	live->metric = kb_parse_metric(metric, live->reader->bits);
	live->search = knn_search_new(live->reader, live->metric);
	MemoryContextSwitchTo(caller);
	return live;
}

/* Any NULL argument but the metric leaves no voters. */
static KnnNeighbors
find_voters(FunctionCallInfo fcinfo, bool target)
{
	KnnNeighbors found = {0};
	Datum vector = PG_GETARG_DATUM(ARG_QUERY);
	const Live *live;
	bool by_distance;
	int k;

	for (int i = 0; i < ARG_METRIC; i++)
		if (PG_ARGISNULL(i))
			return found;
	k = kb_check_k(PG_GETARG_INT32(ARG_K));
	by_distance =
		kb_parse_word("weights", kb_text_argument(fcinfo, ARG_WEIGHTS), knn_weights_names);
	live = open_table(fcinfo, target);

	vector = live->text_query ? knn_parse_vector(live->reader, DatumGetTextPP(vector))
							  : PointerGetDatum(PG_DETOAST_DATUM(vector));
	found = knn_find(live->search, knn_point(live->reader, vector), vector, k);
	found.count = kb_vote_weigh(found.voters, found.count, k, by_distance);
	for (int i = 0; target && i < found.count; i++)
		knn_check_number(NameStr(live->label), found.voters[i].value);
	return found;
}

PG_FUNCTION_INFO_V1(knn_classify);
Datum
knn_classify(PG_FUNCTION_ARGS)
{
	return knn_return_label(fcinfo, find_voters(fcinfo, false));
}

PG_FUNCTION_INFO_V1(knn_proba);
Datum
knn_proba(PG_FUNCTION_ARGS)
{
	return knn_return_probabilities(fcinfo, find_voters(fcinfo, false));
}

PG_FUNCTION_INFO_V1(knn_regress);
Datum
knn_regress(PG_FUNCTION_ARGS)
{
	return knn_return_mean(fcinfo, find_voters(fcinfo, true));
}
