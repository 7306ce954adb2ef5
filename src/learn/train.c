/* knn_train and knn_refresh. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "learn/choose.h"
#include "learn/model_table.h"
#include "learn/search.h"

enum
{
	ARG_MODEL,
	ARG_TRAIN,
	ARG_FEATURES,
	ARG_LABEL,
	ARG_ID,
	ARG_K,
	ARG_SCALE,
	ARG_SCORE,
	ARG_METRIC,
	ARG_WEIGHTS,
	ARG_EXCLUDE /* not in the SQL functions of 0.1.0 */
};

static const char *
column_argument(FunctionCallInfo fcinfo, int argument)
{
	if (PG_ARGISNULL(argument))
		return NULL;
	return kb_column(PG_GETARG_OID(ARG_TRAIN), NameStr(*PG_GETARG_NAME(argument))).name;
}

/* The columns as the table spells them. Raises an error for one that is missing or named twice. */
static List *
resolve_names(Oid table, List *names)
{
	for (int i = 0; i < list_length(names); i++)
	{
		const char *name = kb_column(table, list_nth(names, i)).name;

		for (int j = 0; j < i; j++)
			if (strcmp(list_nth(names, j), name) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("column \"%s\" is named more than once", name));
		lfirst(list_nth_cell(names, i)) = (char *) name;
	}
	return names;
}

/* An untyped '{a,b}' or 'a, b' comes as text, like the name of one column. */
static List *
features_argument(FunctionCallInfo fcinfo, Oid table)
{
	const char *text;
	KbColumn column;
	List *names;

	if (PG_ARGISNULL(ARG_FEATURES))
		return NIL;
	text = kb_argument_type(fcinfo, ARG_FEATURES) == TEXTOID
			   ? kb_text_argument(fcinfo, ARG_FEATURES)
			   : NULL;
	if (text == NULL)
		names = knn_name_list(PG_GETARG_DATUM(ARG_FEATURES));
	else if (strpbrk(text, "{,") == NULL || kb_find_column(table, text, &column))
		names = list_make1(pstrdup(text));
	else
		names = knn_name_list(OidInputFunctionCall(
			F_ARRAY_IN, psprintf(strchr(text, '{') ? "%s" : "{%s}", text), NAMEOID, -1));
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("features cannot be empty"));
	return resolve_names(table, names);
}

static List *
exclude_argument(FunctionCallInfo fcinfo, Oid table)
{
	if (PG_NARGS() <= ARG_EXCLUDE || PG_ARGISNULL(ARG_EXCLUDE))
		return NIL;
	return resolve_names(table, knn_name_list(PG_GETARG_DATUM(ARG_EXCLUDE)));
}

static KnnRequest
read_request(FunctionCallInfo fcinfo, Oid table)
{
	KnnRequest request = {.train = kb_table_sql(table)};
	ListCell *cell;

	request.features = features_argument(fcinfo, table);
	request.label = column_argument(fcinfo, ARG_LABEL);
	request.id = column_argument(fcinfo, ARG_ID);
	request.k = PG_ARGISNULL(ARG_K) ? 0 : kb_check_k(PG_GETARG_INT32(ARG_K));
	request.scale = kb_text_argument(fcinfo, ARG_SCALE);
	request.metric = kb_text_argument(fcinfo, ARG_METRIC);
	request.weights = kb_text_argument(fcinfo, ARG_WEIGHTS);
	if (!PG_ARGISNULL(ARG_SCORE))
		request.score =
			kb_parse_word("score", kb_text_argument(fcinfo, ARG_SCORE), knn_score_names);

	/* knn_train(model, train, 'label') */
	if (request.label == NULL && list_length(request.features) == 1)
	{
		request.label = linitial(request.features);
		request.features = NIL;
	}
	if (request.label == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("knn_train needs the name of the label column"));
	foreach (cell, request.features)
		if (strcmp(lfirst(cell), request.label) == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" cannot be both a feature and the label", request.label));
	return request;
}

/* As regclass would read it; text that is no SQL name is taken as it stands. */
static RangeVar *
model_name(text *name)
{
	List *parts;

	if (VARSIZE_ANY_EXHDR(name) == 0 || SplitIdentifierString(text_to_cstring(name), '.', &parts))
		return makeRangeVarFromNameList(textToQualifiedNameList(name));
	return makeRangeVar(
		NULL, NameStr(*DatumGetName(DirectFunctionCall1(text_name, PointerGetDatum(name)))), -1);
}

static Datum
summary(const KnnTraining *training, int64 rows)
{
	const KnnMetadata *metadata = training->metadata;
	const KnnCandidate *best = &metadata->candidates[0];
	double score = training->tuning.score;
	Datum values[] = {ObjectIdGetDatum(training->model),
					  Int64GetDatum(rows),
					  Int32GetDatum(knn_query_length(&metadata->schema)),
					  CStringGetTextDatum(knn_scale_names[best->scale]),
					  CStringGetTextDatum(kb_metric_name(best->metric)),
					  Int32GetDatum(best->k),
					  CStringGetTextDatum(knn_weights_names[best->by_distance]),
					  Float8GetDatum(score)};
	TupleDesc descriptor;

	get_call_result_type(training->fcinfo, NULL, &descriptor);
	return PointerGetDatum(
		SPI_returntuple(heap_form_tuple(descriptor, values, (bool[]){[7] = isnan(score)}),
						BlessTupleDesc(descriptor)));
}

/* Makes the table only if `model` is invalid. SPI is connected on entry, and finished here. */
static Datum
train(KnnTraining training, List *exclude, Oid schema, const char *name)
{
	KnnMetadata *metadata = training.metadata;
	const KnnCandidate *earlier = metadata->candidates;
	const KnnSample *sample;
	Datum result;

	*metadata = (KnnMetadata){KNN_FORMAT, metadata->request, metadata->schema};
	training.sample = sample = knn_choose_columns(training.table, metadata, exclude);
	/* Now, so that a missing right fails before the long part. */
	if (earlier == NULL)
		training.model = knn_create_model(&training, schema, name);
	knn_check_label(&metadata->schema, sample);
	training.progress = sample->sampled_rows < (double) sample->rows ? NOTICE : DEBUG1;
	ereport(training.progress, errmsg("choosing on a sample of %.0f of the %lld rows",
									  sample->sampled_rows, (long long) sample->rows));
	training.tuning = knn_tune(sample, metadata, training.progress);
	result = summary(&training, knn_fill_model(&training, earlier));
	SPI_finish();
	return result;
}

PG_FUNCTION_INFO_V1(knn_train);
Datum
knn_train(PG_FUNCTION_ARGS)
{
	KnnMetadata metadata = {0};
	RangeVar *name;
	Oid schema;

	if (PG_ARGISNULL(ARG_MODEL) || PG_ARGISNULL(ARG_TRAIN))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s cannot be NULL", PG_ARGISNULL(ARG_MODEL) ? "model" : "train"));
	name = model_name(PG_GETARG_TEXT_PP(ARG_MODEL));
	schema = RangeVarGetCreationNamespace(name);
	if (OidIsValid(get_relname_relid(name->relname, schema)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", name->relname),
				errhint("knn_refresh trains a model again, and DROP TABLE removes one."));

	SPI_connect();
	metadata.request = read_request(fcinfo, PG_GETARG_OID(ARG_TRAIN));
	return train((KnnTraining){fcinfo, PG_GETARG_OID(ARG_TRAIN), InvalidOid, &metadata},
				 exclude_argument(fcinfo, PG_GETARG_OID(ARG_TRAIN)), schema, name->relname);
}

/* Metadata can name any table, whose rows go to the model's owner: so only the owner may refresh.
 */
static void
require_owner(Oid model)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(model));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", model);
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	if (owner != GetUserId())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("only its owner can refresh model \"%s\"", get_rel_name(model)),
			errhint("SET ROLE to %s first.", quote_identifier(GetUserNameFromId(owner, false))));
}

PG_FUNCTION_INFO_V1(knn_refresh);
Datum
knn_refresh(PG_FUNCTION_ARGS)
{
	Oid model = PG_GETARG_OID(ARG_MODEL), table;
	KnnMetadata *metadata;

	if (PG_ARGISNULL(ARG_MODEL))
		PG_RETURN_NULL();
	(void) kb_table_sql(model);
	require_owner(model);
	/* Refreshes take turns; two that had both read the model could not both truncate it. */
	LockRelationOid(model, ShareUpdateExclusiveLock);

	SPI_connect();
	metadata = knn_read_metadata(fcinfo, model);
	table = PG_ARGISNULL(ARG_TRAIN) ? DatumGetObjectId(DirectFunctionCall1(
										  regclassin, CStringGetDatum(metadata->request.train)))
									: PG_GETARG_OID(ARG_TRAIN);
	metadata->request.train = kb_table_sql(table);
	metadata->request.features = resolve_names(table, metadata->request.features);
	metadata->request.label = kb_column(table, metadata->request.label).name;
	return train((KnnTraining){fcinfo, table, model, metadata}, NIL, InvalidOid, NULL);
}
