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
	live->reader = knn_reader(fcinfo, table, features);
	knn_reader_set_label(live->reader, label, target);

	query_type = kb_argument_type(fcinfo, ARG_QUERY);
	live->text_query = query_type == TEXTOID;
	if (!live->text_query && query_type != knn_vector_type(live->reader))
	{
		KbColumn column = kb_column(table, features);

		kb_wrong_column_type(&column, psprintf("%s, as the query has", format_type_be(query_type)));
	}
	live->metric = kb_parse_metric(metric, live->reader->bits);
	live->search = knn_search_new(live->reader, live->metric, false);
	MemoryContextSwitchTo(caller);
	return live;
}

/* The weighted voters or, of classes, their tally. Any NULL argument but the metric leaves none. */
static KnnNeighbors
find_voters(FunctionCallInfo fcinfo, bool target)
{
	KnnNeighbors found = {0};
	KnnPoint query;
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

	query = live->text_query
				? knn_parse_point(live->reader->bits, kb_text_argument(fcinfo, ARG_QUERY))
				: knn_point(live->reader, PG_GETARG_DATUM(ARG_QUERY));
	found = knn_find(live->search, query, k);
	found.count = kb_vote_weigh(found.voters, found.count, k, by_distance);
	for (int i = 0; target && i < found.count; i++)
		knn_check_number(NameStr(live->label), found.voters[i].value);
	if (!target && found.count > 0)
		found.count = kb_vote_tally(found.voters, found.count, kb_class_order(found.classes));
	return found;
}

PG_FUNCTION_INFO_V1(knn_classify);
Datum
knn_classify(PG_FUNCTION_ARGS)
{
	const KnnNeighbors tally = find_voters(fcinfo, false);

	if (tally.count == 0)
		PG_RETURN_NULL();
	return knn_value_text(tally.classes, tally.voters[0].value);
}

PG_FUNCTION_INFO_V1(knn_proba);
Datum
knn_proba(PG_FUNCTION_ARGS)
{
	const KnnNeighbors tally = find_voters(fcinfo, false);

	kb_begin_rows(fcinfo);
	for (int i = 0; i < tally.count; i++)
		kb_add_row(fcinfo,
				   (Datum[]){knn_value_text(tally.classes, tally.voters[i].value),
							 Float8GetDatum(tally.voters[i].weight)},
				   (bool[2]){false});
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(knn_regress);
Datum
knn_regress(PG_FUNCTION_ARGS)
{
	const KnnNeighbors found = find_voters(fcinfo, true);

	if (found.count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_vote_mean(found.voters, found.count));
}
