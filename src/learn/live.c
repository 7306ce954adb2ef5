/* knn_classify, knn_proba and knn_regress, on a table as it stands. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "learn/answer.h"
#include "learn/options.h"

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
	KnnSource *source;
	KnnFinder *finder;
} Live;

static KbMetric
metric_argument(FunctionCallInfo fcinfo, const KnnSource *source)
{
	return kb_parse_metric(kb_text_argument(fcinfo, ARG_METRIC), source->bits);
}

static Live *
open_table(FunctionCallInfo fcinfo, bool target)
{
	Oid table = PG_GETARG_OID(ARG_TRAIN), query_type;
	const char *features = NameStr(*PG_GETARG_NAME(ARG_FEATURES));
	const char *label = NameStr(*PG_GETARG_NAME(ARG_LABEL));
	Live *live = knn_kept_state(fcinfo, table);
	MemoryContext caller = CurrentMemoryContext;

	if (live != NULL && strcmp(NameStr(live->features), features) == 0 &&
		strcmp(NameStr(live->label), label) == 0 &&
		live->metric == metric_argument(fcinfo, live->source))
		return live;

	live = knn_keep_state(fcinfo, table, sizeof *live);
	namestrcpy(&live->features, features);
	namestrcpy(&live->label, label);
	live->source = knn_source(fcinfo, table, features);
	knn_source_set_label(live->source, label, target);

	query_type = kb_argument_type(fcinfo, ARG_QUERY);
	live->text_query = query_type == TEXTOID;
	if (!live->text_query && query_type != knn_vector_type(live->source))
	{
		KbColumn column = kb_column(table, features);

		kb_wrong_column_type(&column, psprintf("%s, as the query has", format_type_be(query_type)));
	}
	live->metric = metric_argument(fcinfo, live->source);
	live->finder = knn_finder_new(live->source, live->metric);
	MemoryContextSwitchTo(caller);
	return live;
}

/* Any NULL argument but the metric leaves no voters. */
static KnnNeighbors
seat_voters(FunctionCallInfo fcinfo, bool target, const KnnSource **source)
{
	KnnNeighbors found = {0};
	Datum vector = PG_GETARG_DATUM(ARG_QUERY);
	const Live *live;
	bool by_distance;
	int k;

	*source = NULL;
	for (int i = 0; i < ARG_METRIC; i++)
		if (PG_ARGISNULL(i))
			return found;
	k = kb_check_k(PG_GETARG_INT32(ARG_K));
	by_distance = knn_parse_weights(kb_text_argument(fcinfo, ARG_WEIGHTS));
	live = open_table(fcinfo, target);
	*source = live->source;

	vector = live->text_query ? knn_parse_vector(*source, DatumGetTextPP(vector))
							  : PointerGetDatum(PG_DETOAST_DATUM(vector));
	found = knn_find(live->finder, knn_point(*source, vector), vector, k);
	found.count = kb_vote_weigh(found.voters, found.count, k, by_distance);
	for (int i = 0; target && i < found.count; i++)
		knn_check_number(NameStr(live->label), found.voters[i].value);
	return found;
}

PG_FUNCTION_INFO_V1(knn_classify);
Datum
knn_classify(PG_FUNCTION_ARGS)
{
	const KnnSource *source;
	KnnNeighbors seated = seat_voters(fcinfo, false, &source);

	return knn_answer_label(fcinfo, source, seated);
}

PG_FUNCTION_INFO_V1(knn_proba);
Datum
knn_proba(PG_FUNCTION_ARGS)
{
	const KnnSource *source;
	KnnNeighbors seated = seat_voters(fcinfo, false, &source);

	return knn_answer_probabilities(fcinfo, source, seated);
}

PG_FUNCTION_INFO_V1(knn_regress);
Datum
knn_regress(PG_FUNCTION_ARGS)
{
	const KnnSource *source;

	return knn_answer_mean(fcinfo, seat_voters(fcinfo, true, &source));
}
