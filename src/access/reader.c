/* Reads the rows of a query on a user's table: through SPI, as the caller, in the active snapshot.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "access/reader.h"

typedef struct Reader
{
	DestReceiver receiver; /* first, so that the executor's pointer is ours */
	MemoryContext row_context;
	KbRowCallback callback;
	void *state;
	int64 rows;
} Reader;

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Reader *reader = (Reader *) receiver;
	MemoryContext caller;
	bool more;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(reader->row_context);
	more = reader->callback(reader->state, slot->tts_values, slot->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->row_context);
	reader->rows++;
	return more;
}

static void
free_plan(void *argument)
{
	KbKeptPlan *kept = argument;

	if (kept->plan != NULL)
	{
		SPI_freeplan(kept->plan);
		pfree(kept->sql);
	}
	kept->plan = NULL;
}

/* SPI must be connected. */
static SPIPlanPtr
prepare(const KbQuery *query, int options)
{
	KbKeptPlan *kept = query->kept;
	Oid types[KB_MAX_PARAMETERS];
	SPIPlanPtr plan;
	int count = 0;

	if (kept != NULL && kept->plan != NULL && strcmp(kept->sql, query->sql) == 0)
		return kept->plan;
	for (; count < KB_MAX_PARAMETERS && OidIsValid(query->parameters[count].type); count++)
		types[count] = query->parameters[count].type;
	plan = SPI_prepare_cursor(query->sql, count, types,
							  options | (kept ? CURSOR_OPT_GENERIC_PLAN : 0));
	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", query->sql, SPI_result_code_string(SPI_result));
	if (kept == NULL)
		return plan;

	if (kept->cleanup.func == NULL)
	{
		kept->cleanup = (MemoryContextCallback){.func = free_plan, .arg = kept};
		MemoryContextRegisterResetCallback(kept->context, &kept->cleanup);
	}
	free_plan(kept);
	kept->sql = MemoryContextStrdup(kept->context, query->sql);
	SPI_keepplan(plan);
	return kept->plan = plan;
}

int64
kb_read_rows(const KbQuery *query, KbRowCallback callback, void *state)
{
	Reader reader = {*None_Receiver, .callback = callback, .state = state};
	SPIExecuteOptions options = {.read_only = true, .dest = &reader.receiver};
	SPIPlanPtr plan;

	SPI_connect();
	plan = prepare(query, 0);
	reader.receiver.receiveSlot = receive_row;
	reader.row_context = AllocSetContextCreate(CurrentMemoryContext, "row", ALLOCSET_DEFAULT_SIZES);
	options.params = makeParamList(SPI_getargcount(plan));
	for (int i = 0; i < options.params->numParams; i++)
		options.params->params[i] = (ParamExternData){query->parameters[i].value, false,
													  PARAM_FLAG_CONST, query->parameters[i].type};
	if (SPI_execute_plan_extended(plan, &options) < 0)
		elog(ERROR, "could not run \"%s\"", query->sql);
	SPI_finish();
	return reader.rows;
}

static Plan *
make_plan(const KbQuery *query, int options)
{
	MemoryContext caller = CurrentMemoryContext;
	CachedPlan *cached;
	Plan *plan;

	SPI_connect();
	cached = GetCachedPlan(linitial(SPI_plan_get_plan_sources(prepare(query, options))), NULL, NULL,
						   NULL);
	MemoryContextSwitchTo(caller);
	plan = copyObject(linitial_node(PlannedStmt, cached->stmt_list)->planTree);
	ReleaseCachedPlan(cached, NULL);
	SPI_finish();
	return plan;
}

Plan *
kb_query_plan(const KbQuery *query)
{
	return make_plan(query, 0);
}

/* The planner marks a plan only if it may use workers, and a plan that does is never marked. */
bool
kb_query_is_parallel_safe(const KbQuery *query)
{
	const int settings = NewGUCNestLevel();
	bool safe;

	set_config_option("parallel_setup_cost", "1e300", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	safe = make_plan(query, CURSOR_OPT_PARALLEL_OK)->parallel_safe;
	AtEOXact_GUC(true, settings);
	return safe;
}
