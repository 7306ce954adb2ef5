/* The SQL functions knn_join, knn_graph and knn_pairs: their arguments, and the spool of queries.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "access/call.h"
#include "join/join.h"

/* A table, and the columns that the three arguments from `first` name. */
typedef struct Side
{
	const char *table;
	KbColumn id, features;
	bool bits;
} Side;

static Side
read_side(FunctionCallInfo fcinfo, int first)
{
	const Oid table = PG_GETARG_OID(first);
	Side side = {kb_table_sql(table)};
	const KbColumn *features = &side.features;

	side.features = kb_column(table, NameStr(*PG_GETARG_NAME(first + 2)));
	side.id = kb_column(table, NameStr(*PG_GETARG_NAME(first + 1)));
	if (TypeCategory(features->base_type) == TYPCATEGORY_STRING)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" holds text, not bits or numbers", features->name),
			errhint(
				"Convert it with bitvec_from_hex or knn_vector, in a generated column or a view."));
	/* Not every type with a cast to bitvec: an integer's sign would count as 33 bits. */
	if (features->vector == NULL && features->base_type != BYTEAOID &&
		features->base_type != INT8OID)
		kb_wrong_column_type(features, "a vector, bytea or bigint");
	side.bits = features->vector == NULL || features->vector->bits;
	return side;
}

/* Looks for a type's own operator for a metric, in any schema. Returns that schema, or NULL. */
static const char *
find_operator(JoinPlan *plan, Oid type, KbMetric metric)
{
	CatCList *operators =
		SearchSysCacheList3(OPERNAMENSP, CStringGetDatum(kb_metric_operator(metric)),
							ObjectIdGetDatum(type), ObjectIdGetDatum(type));
	const char *schema = NULL;

	for (int i = 0; i < operators->n_members; i++)
	{
		const Form_pg_operator form = (Form_pg_operator) GETSTRUCT(&operators->members[i]->tuple);
		const KbDistanceFunction *function = kb_distance_function(form->oprcode);

		/* Anyone may give a known function another name, so take only its own schema's. */
		if (function == NULL || function->metric != metric || function->form != KB_DISTANCE ||
			form->oprnamespace != get_func_namespace(form->oprcode))
			continue;
		plan->function = form->oprcode;
		plan->vector_type = type;
		schema = quote_identifier(get_namespace_name(form->oprnamespace));
	}
	ReleaseSysCacheList(operators);
	return schema;
}

/* A side's column as the operator takes it. The distances on arrays read real[] as it is. */
static const char *
vector_sql(FunctionCallInfo fcinfo, const JoinPlan *plan, const Side *side)
{
	const KbColumn *column = &side->features;
	const char *own;

	if (column->base_type == plan->vector_type ||
		(column->base_type == FLOAT4ARRAYOID && plan->vector_type == FLOAT8ARRAYOID))
		return column->sql;
	own = side->bits ? psprintf("%s::%s.bitvec", column->sql, kb_schema_sql(fcinfo))
					 : kb_vector_sql(fcinfo, column);
	if (plan->vector_type == BITOID)
		return psprintf("%s::pg_catalog.varbit", own);
	return side->bits || plan->vector_type == FLOAT8ARRAYOID
			   ? own
			   : psprintf("%s::%s", own, format_type_be_qualified(plan->vector_type));
}

static char *
rows_sql(FunctionCallInfo fcinfo, const JoinPlan *plan, const Side *side)
{
	return psprintf("SELECT %s, %s FROM %s", side->id.sql, vector_sql(fcinfo, plan, side),
					side->table);
}

static void
describe_table(FunctionCallInfo fcinfo, JoinPlan *plan, const Side *side, KbMetric metric)
{
	const KbColumn *features = &side->features;
	const char *schema = features->vector ? find_operator(plan, features->base_type, metric) : NULL;

	if (schema == NULL)
		schema = find_operator(plan, side->bits ? kb_own_type(fcinfo, "bitvec") : FLOAT8ARRAYOID,
							   metric);
	plan->table = features->table;
	plan->bits = side->bits;
	plan->id_type = side->id.type;
	plan->id_collation = side->id.collation;
	plan->id_column = get_attnum(plan->table, side->id.name);
	plan->vector_column = get_attnum(plan->table, features->name);
	strlcpy(plan->rows_sql, rows_sql(fcinfo, plan, side), JOIN_SQL_BYTES);
	snprintf(plan->search_sql, JOIN_SQL_BYTES,
			 "SELECT %s, %s OPERATOR(%s.%s) $1 FROM %s ORDER BY 2 LIMIT %d", side->id.sql,
			 vector_sql(fcinfo, plan, side), schema, kb_metric_operator(metric), side->table,
			 join_wanted(plan));
}

typedef struct Spooler
{
	JoinPlan *plan;
	JoinSpool spool;
	JoinIds ids;
} Spooler;

static bool
spool_query(void *state, const Datum *values, const bool *nulls)
{
	Spooler *spooler = state;
	JoinPlan *plan = spooler->plan;
	NullableDatum id;
	Datum vector;

	if (nulls[1])
		return true;
	id = join_copy_id(&spooler->ids, (NullableDatum){values[0], nulls[0]}, CurrentMemoryContext);
	vector = PointerGetDatum(PG_DETOAST_DATUM(values[1]));
	if (plan->queries++ == 0)
	{
		kb_distance_function(plan->function)->type->view(vector, &plan->length);
		plan->vector_bytes = (int) VARSIZE(DatumGetPointer(vector));
	}
	tuplestore_putvalues(spooler->spool.store, spooler->spool.slot->tts_tupleDescriptor,
						 (Datum[]){id.value, vector}, (bool[]){id.isnull, false});
	return true;
}

static void
run(FunctionCallInfo fcinfo, JoinPlan *plan, const Side *table, const Side *queries,
	KbMetric metric)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Oid result_type = TupleDescAttr(result->setDesc, 0)->atttypid;
	Spooler spooler = {plan, .ids = join_ids(queries->id.type, InvalidOid, result_type)};

	describe_table(fcinfo, plan, table, metric);
	plan->query_id_type = queries->id.type;
	/* These raise the errors, for the ids and for privileges, whatever the method. */
	join_ids(plan->id_type, InvalidOid, result_type);
	kb_read_rows(&(KbQuery){psprintf("%s LIMIT 0", plan->rows_sql)}, NULL, NULL);

	spooler.spool = join_spool(plan);
	kb_read_rows(&(KbQuery){rows_sql(fcinfo, plan, queries)}, spool_query, &spooler);
	if (plan->queries > 0)
	{
		join_choose_method(plan);
		join_execute(plan, spooler.spool, result);
	}
	join_spool_end(spooler.spool);
}

/* Begins the result. As if the function were strict, it stays empty if one of the first is NULL. */
static bool
has_arguments(FunctionCallInfo fcinfo, int count)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < count; i++)
		if (PG_ARGISNULL(i))
			return false;
	return true;
}

/* Some overloads have no metric, and perhaps id_type in its place. */
static KbMetric
metric_argument(FunctionCallInfo fcinfo, int argument, bool bits)
{
	const bool given = argument < PG_NARGS() && kb_argument_type(fcinfo, argument) == TEXTOID;

	return kb_parse_any_metric(given ? kb_text_argument(fcinfo, argument) : NULL, bits);
}

/* knn_join, or with the queries' arguments at 0, knn_graph. */
static Datum
nearest_rows(FunctionCallInfo fcinfo, JoinKind kind, int first_query_argument)
{
	const int k_argument = first_query_argument + 3;
	JoinPlan plan = {kind, .radius = INFINITY};
	Side table, queries;

	if (!has_arguments(fcinfo, k_argument + 1))
		return (Datum) 0;
	plan.k = kb_check_k(PG_GETARG_INT32(k_argument));
	table = read_side(fcinfo, 0);
	queries = read_side(fcinfo, first_query_argument);
	if (queries.bits != table.bits)
		kb_wrong_column_type(&queries.features,
							 psprintf("%s, as the table has", format_type_be(table.features.type)));
	run(fcinfo, &plan, &table, &queries, metric_argument(fcinfo, k_argument + 1, table.bits));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(knn_join);
Datum
knn_join(PG_FUNCTION_ARGS)
{
	return nearest_rows(fcinfo, JOIN_KNN, 3);
}

PG_FUNCTION_INFO_V1(knn_graph);
Datum
knn_graph(PG_FUNCTION_ARGS)
{
	return nearest_rows(fcinfo, JOIN_GRAPH, 0);
}

PG_FUNCTION_INFO_V1(knn_pairs);
Datum
knn_pairs(PG_FUNCTION_ARGS)
{
	JoinPlan plan = {JOIN_PAIRS};
	KbMetric metric;
	Side side;

	if (!has_arguments(fcinfo, 4))
		return (Datum) 0;
	plan.radius = PG_GETARG_FLOAT8(3);
	side = read_side(fcinfo, 0);
	metric = metric_argument(fcinfo, 4, side.bits);
	if (isnan(plan.radius) || (plan.radius < 0 && metric != KB_INNER))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the radius must be a number that is not negative"));
	if (metric != KB_HAMMING)
	{
		run(fcinfo, &plan, &side, &side, metric);
		return (Datum) 0;
	}
	plan.vector_type = kb_own_type(fcinfo, "bitvec");
	join_hamming_pairs(rows_sql(fcinfo, &plan, &side), &side.id, plan.vector_type, plan.radius,
					   (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}
