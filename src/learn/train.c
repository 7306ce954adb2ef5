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
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "learn/model_table.h"
#include "learn/tune.h"

#define MANY_CLASSES 20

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
	ARG_WEIGHTS
};

/* The columns that the caller may read: is each a key, and is it the whole primary key? */
static const char *const columns_query =
	"SELECT a.attname, "
	" a.attidentity OPERATOR(pg_catalog.<>) '' "
	" OR pg_catalog.pg_get_serial_sequence(a.attrelid::pg_catalog.regclass::pg_catalog.text, a.attname) IS NOT NULL "
	" OR EXISTS (SELECT FROM pg_catalog.pg_constraint c "
	"  WHERE c.conrelid OPERATOR(pg_catalog.=) a.attrelid AND a.attnum OPERATOR(pg_catalog.=) ANY (c.conkey) "
	"  AND (c.contype OPERATOR(pg_catalog.=) ANY ('{p,f}') "
	"   OR c.contype OPERATOR(pg_catalog.=) 'u' AND c.conkey OPERATOR(pg_catalog.=) ARRAY[a.attnum])), "
	" EXISTS (SELECT FROM pg_catalog.pg_constraint c "
	"  WHERE c.conrelid OPERATOR(pg_catalog.=) a.attrelid AND c.contype OPERATOR(pg_catalog.=) 'p' "
	"  AND c.conkey OPERATOR(pg_catalog.=) ARRAY[a.attnum]) "
	"FROM pg_catalog.pg_attribute a "
	"WHERE a.attrelid OPERATOR(pg_catalog.=) '%u' AND a.attnum OPERATOR(pg_catalog.>) 0 AND NOT a.attisdropped "
	"AND pg_catalog.has_column_privilege(a.attrelid, a.attnum, 'SELECT') ORDER BY a.attnum";

static bool
flag(uint64 row, int column)
{
	bool null;

	return DatumGetBool(
		SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, &null));
}

/* Supplies the id and the features, where they were left out. */
static void
choose_columns(FunctionCallInfo fcinfo, Oid table, KnnRequest *request)
{
	const char *id = NULL;
	List *numbers = NIL, *vectors = NIL;

	SPI_execute(psprintf(columns_query, table), true, 0);
	if (SPI_processed == 0)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		char *name = SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1);
		Oid type = kb_column(table, name).base_type;
		bool named_id = pg_strcasecmp(name, "id") == 0;

		if (flag(row, 3) || (named_id && id == NULL))
			id = name;
		if (flag(row, 2) || named_id || strcmp(name, request->label) == 0 ||
			(request->id != NULL && strcmp(name, request->id) == 0))
			continue;
		if (kb_is_number_type(type))
			numbers = lappend(numbers, name);
		else if (kb_vector_type(type) != NULL)
			vectors = lappend(vectors, name);
	}
	if (request->id == NULL)
		request->id = id;
	if (request->features == NIL)
		request->features = numbers == NIL && list_length(vectors) == 1 ? vectors : numbers;
	if (request->features == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relation \"%s\" has no numeric column besides its label and its keys",
					   get_rel_name(table)),
				errhint("Name the columns to use in \"features\"."));
}

static const char *
column_argument(FunctionCallInfo fcinfo, int argument)
{
	if (PG_ARGISNULL(argument))
		return NULL;
	return kb_column(PG_GETARG_OID(ARG_TRAIN), NameStr(*PG_GETARG_NAME(argument))).name;
}

/* An untyped '{a,b}' or 'a, b' comes as text, like the name of one column. */
static List *
features_argument(FunctionCallInfo fcinfo, Oid table)
{
	const char *text;
	KbColumn column;
	List *names;
	ListCell *cell;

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
	foreach (cell, names)
		lfirst(cell) = pstrdup(kb_column(table, lfirst(cell)).name);
	return names;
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
	if (request.id == NULL || request.features == NIL)
		choose_columns(fcinfo, table, &request);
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
summary(FunctionCallInfo fcinfo, Oid model, int64 rows, const KnnMetadata *metadata)
{
	const KnnCandidate *best = &metadata->candidates[0];
	double score = best->scores[metadata->request.score];
	Datum values[] = {ObjectIdGetDatum(model),
					  Int64GetDatum(rows),
					  Int32GetDatum(metadata->scaling.dims),
					  CStringGetTextDatum(knn_scale_names[best->scale]),
					  CStringGetTextDatum(kb_metric_name(best->metric)),
					  Int32GetDatum(best->k),
					  CStringGetTextDatum(knn_weights_names[best->by_distance]),
					  Float8GetDatum(score)};
	TupleDesc descriptor;

	get_call_result_type(fcinfo, NULL, &descriptor);
	return PointerGetDatum(
		SPI_returntuple(heap_form_tuple(descriptor, values, (bool[]){[7] = isnan(score)}),
						BlessTupleDesc(descriptor)));
}

/* A measurement taken for a class trains without an error, to a useless model. */
static void
suggest_regression(const KnnReader *reader, const char *label, int64 rows)
{
	const int64 classes = reader->classes ? kb_class_count(reader->classes) : 0;

	if (classes > MANY_CLASSES && 2 * classes > rows &&
		kb_is_number_type(kb_column(reader->table, label).base_type))
		ereport(NOTICE, errmsg("each distinct number in column \"%s\" is taken as a class", label),
				errhint("To predict a quantity, train with score => 'rmse'."));
}

/* Makes the table only if `model` is invalid. SPI is connected on entry, and finished here. */
static Datum
train(FunctionCallInfo fcinfo, KnnMetadata *metadata, Oid table, Oid model, Oid schema,
	  const char *name)
{
	const KnnRequest *request = &metadata->request;
	KnnReader *reader = knn_reader(fcinfo, table, request->features);
	const char *id = request->id ? kb_column(table, request->id).sql : "NULL::pg_catalog.text";
	bool is_new = !OidIsValid(model);
	int progress;
	int64 rows;
	Datum result;

	knn_reader_set_label(reader, request->label, request->score == KNN_RMSE);
	/* First, so that a name that is taken, or a missing right, fails before the long part. */
	if (is_new)
		model = knn_create_model(reader, request, schema, name);
	progress = knn_tune(reader, metadata);
	reader->id = id;
	rows = knn_fill_model(fcinfo, model, is_new, reader, metadata, progress);
	if (is_new)
		suggest_regression(reader, request->label, rows);
	result = summary(fcinfo, model, rows, metadata);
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
	return train(fcinfo, &metadata, PG_GETARG_OID(ARG_TRAIN), InvalidOid, schema, name->relname);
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
	return train(fcinfo, metadata, table, model, InvalidOid, NULL);
}
