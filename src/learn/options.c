#include "postgres.h"

#include <limits.h>

#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "learn/options.h"

int knn_cache_size = 1024 * 1024;

static const char *const metric_names[] = {"l2", "cosine", "l1", "hamming", "jaccard", NULL};
static const char *const metric_operators[] = {"<->", "<=>", "<+>", "<~>", "<%>"};
static const KbMetric metrics[] = {KB_L2, KB_COSINE, KB_L1, KB_HAMMING, KB_JACCARD};
static const char *const weights_names[] = {"uniform", "distance", NULL};

void
knn_define_settings(void)
{
	DefineCustomIntVariable(
		"kann.cache_size",
		"The memory in which a classifier may hold its training rows for one statement.", NULL,
		&knn_cache_size, knn_cache_size, 0, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL,
		NULL);
}

const char *
knn_text_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

int
knn_parse_word(const char *argument, const char *word, const char *const *choices)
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

KbMetric
knn_parse_metric(const char *name, bool bits)
{
	KbMetric metric;

	if (name == NULL)
		return bits ? KB_HAMMING : KB_L2;
	metric = metrics[knn_parse_word("metric", name, metric_names)];
	if (kb_metric_on_bits(metric) != bits)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("metric \"%s\" does not apply to %s features", knn_metric_name(metric),
					   bits ? "bitvec" : "numeric"));
	return metric;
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
knn_metric_name(KbMetric metric)
{
	return metric_names[metric_place(metric)];
}

const char *
knn_metric_operator(KbMetric metric)
{
	return metric_operators[metric_place(metric)];
}

bool
knn_parse_weights(const char *name)
{
	return knn_parse_word("weights", name, weights_names) == 1;
}

const char *
knn_weights_name(bool by_distance)
{
	return weights_names[by_distance];
}

int
knn_check_k(int k)
{
	if (k < 1 || k > KNN_MAX_K)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be between 1 and %d, not %d", KNN_MAX_K, k));
	return k;
}
