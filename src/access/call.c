/* The arguments and the results that the SQL functions on tables have in common. */
#include "postgres.h"

#include "funcapi.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "access/call.h"

static const char *const metric_names[] = {"ip", "l2", "cosine", "l1", "hamming", "jaccard", NULL};
static const char *const metric_operators[] = {"<#>", "<->", "<=>", "<+>", "<~>", "<%>"};
static const KbMetric metrics[] = {KB_INNER, KB_L2, KB_COSINE, KB_L1, KB_HAMMING, KB_JACCARD};

const char *
kb_text_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

int
kb_parse_word(const char *argument, const char *word, const char *const *choices)
{
	const char *start = word;
	size_t length;
	StringInfo list;

	while (scanner_isspace(*start))
		start++;
	for (length = strlen(start); length > 0 && scanner_isspace(start[length - 1]);)
		length--;
	for (int i = 0; choices[i] != NULL; i++)
		if (strlen(choices[i]) == length && pg_strncasecmp(start, choices[i], length) == 0)
			return i;

	list = makeStringInfo();
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(list, "%s%s", i > 0 ? ", " : "", choices[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid %s: \"%s\"", argument, word), errhint("Use one of: %s.", list->data));
}

/* Chooses among the metrics from place `first` on. */
static KbMetric
parse_metric(const char *name, bool bits, int first)
{
	KbMetric metric;

	if (name == NULL)
		return bits ? KB_HAMMING : KB_L2;
	metric = metrics[first + kb_parse_word("metric", name, metric_names + first)];
	if (kb_metric_on_bits(metric) != bits)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("metric \"%s\" does not apply to %s features", kb_metric_name(metric),
					   bits ? "bitvec" : "numeric"));
	return metric;
}

KbMetric
kb_parse_metric(const char *name, bool bits)
{
	return parse_metric(name, bits, 1);
}

KbMetric
kb_parse_any_metric(const char *name, bool bits)
{
	return parse_metric(name, bits, 0);
}

static int
metric_place(KbMetric metric)
{
	int place = (int) lengthof(metrics) - 1;

	while (place > 0 && metrics[place] != metric)
		place--;
	return place;
}

const char *
kb_metric_name(KbMetric metric)
{
	return metric_names[metric_place(metric)];
}

const char *
kb_metric_operator(KbMetric metric)
{
	return metric_operators[metric_place(metric)];
}

int
kb_check_k(int k)
{
	if (k < 1 || k > KB_MAX_K)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be between 1 and %d, not %d", KB_MAX_K, k));
	return k;
}

void
kb_begin_rows(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
}

void
kb_add_row(FunctionCallInfo fcinfo, const Datum *values, const bool *nulls)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, (Datum *) values, (bool *) nulls);
}
