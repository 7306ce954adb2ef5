#include "postgres.h"

#include "nodes/params.h"

#include "borel/table.h"
#include "learn/source.h"

char *
borel_key_sql(Oid table, const char *name)
{
	KbColumn key = kb_column(table, name);

	if (!knn_is_number_type(key.base_type))
		kb_wrong_column_type(&key, "double precision");
	return psprintf("t.%s::pg_catalog.float8", key.sql);
}

char *
borel_line_sql(const char *table, const char *key, const char *columns, const char *condition,
			   int k, const char *ties)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int down = 0; down < 2; down++)
		appendStringInfo(&sql,
						 "%s(SELECT %s FROM %s t WHERE %s AND %s OPERATOR(pg_catalog.%s) $1"
						 " ORDER BY %s %s FETCH FIRST %d ROWS %s)",
						 down ? " UNION ALL " : "", columns, table, condition, key,
						 down ? "<" : ">=", key, down ? "DESC" : "ASC", k, ties);
	return sql.data;
}

static void
forget_plan(void *argument)
{
	BorelPlan *kept = argument;

	if (kept->plan != NULL)
	{
		SPI_freeplan(kept->plan);
		pfree(kept->sql);
	}
	kept->plan = NULL;
}

static void
keep_plan(BorelPlan *kept, MemoryContext context, const char *sql, const ParamListInfoData *values)
{
	Oid *types = palloc(values->numParams * sizeof(Oid));

	if (kept->cleanup.func == NULL)
	{
		kept->cleanup = (MemoryContextCallback){.func = forget_plan, .arg = kept};
		MemoryContextRegisterResetCallback(context, &kept->cleanup);
	}
	forget_plan(kept);
	for (int i = 0; i < values->numParams; i++)
		types[i] = values->params[i].ptype;

	/* One plan suits every key, and a custom plan would copy the map. */
	SPIPlanPtr plan = SPI_prepare_cursor(sql, values->numParams, types, CURSOR_OPT_GENERIC_PLAN);

	kept->sql = MemoryContextStrdup(context, sql);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\"", sql);
	kept->plan = plan;
}

void
borel_run(FunctionCallInfo fcinfo, int slot, const char *sql, const BorelParameter *parameters,
		  int count, DestReceiver *receiver)
{
	BorelPlan *kept = &borel_site(fcinfo)->plans[slot];
	SPIExecuteOptions options = {
		.params = makeParamList(count), .read_only = true, .dest = receiver};

	for (int i = 0; i < count; i++)
		options.params->params[i] = (ParamExternData){
			.value = parameters[i].value, .pflags = PARAM_FLAG_CONST, .ptype = parameters[i].type};
	if (kept->plan == NULL || strcmp(kept->sql, sql) != 0)
		keep_plan(kept, fcinfo->flinfo->fn_mcxt, sql, options.params);
	if (SPI_execute_plan_extended(kept->plan, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
}
