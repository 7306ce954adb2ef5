/* kann_recall: the same queries, run exactly and then under the caller's settings. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "index/am.h"
#include "index/inspect/inspect.h"
#include "planner/planner.h"
#include "access/names.h"

/* The queries are the first so many different vectors among ten times as many rows. */
#define SAMPLED_ROWS 200

/* An index, in pieces of SQL. */
typedef struct Subject
{
	Oid type;
	const char *vector, *distance;
	const char *rows; /* what follows FROM, ending in a WHERE condition */
} Subject;

/* The first of these columns is a query's vector, or a neighbour's distance. */
enum
{
	VALUE = 1,
	TABLE_ID,
	ROW_ID
};

typedef struct Measurement
{
	SPITupleTable *queries;
	bool sampled; /* are the queries rows of the table? */
	int k;
	double *radius; /* for each query, the distance of its last true neighbour */
} Measurement;

static char *
qualified_operator(Oid id)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(id));
	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(tuple);
	char *name =
		psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)),
				 NameStr(form->oprname));

	ReleaseSysCache(tuple);
	return name;
}

static Subject
describe(Oid id)
{
	Relation heap, index = kann_open_named(id, &heap);
	const char *table = RelationGetRelationName(heap);
	List *context = deparse_context_for(table, RelationGetRelid(heap));
	const AttrNumber column = index->rd_index->indkey.values[0];
	Subject subject = {
		.vector = column != 0 ? quote_identifier(get_attname(RelationGetRelid(heap), column, false))
							  : deparse_expression(linitial(RelationGetIndexExpressions(index)),
												   context, false, false)};
	Oid *arguments, op;
	int count;

	get_func_signature(index_getprocid(index, 1, KANN_DISTANCE_PROC), &arguments, &count);
	subject.type = arguments[0];
	op =
		get_opfamily_member(index->rd_opfamily[0], subject.type, subject.type, KANN_ORDER_STRATEGY);

	subject.distance = psprintf("(%s) %s $1", subject.vector, qualified_operator(op));
	subject.rows = psprintf(
		"%s %s WHERE (%s)", heap->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY",
		kb_table_sql(RelationGetRelid(heap)),
		deparse_expression((Node *) make_ands_explicit(RelationGetIndexPredicate(index)), context,
						   false, false));
	index_close(index, NoLock);
	table_close(heap, NoLock);
	return subject;
}

/* The line break ends a comment. */
static char *
in_parentheses(text *argument)
{
	char *sql = text_to_cstring(argument);
	int end = (int) strlen(sql);

	while (end > 0 && (sql[end - 1] == ';' || scanner_isspace(sql[end - 1])))
		end--;
	return psprintf("(%.*s\n)", end, sql);
}

static Datum
field(const SPITupleTable *table, uint64 row, int column, bool *null)
{
	return SPI_getbinval(table->vals[row], table->tupdesc, column, null);
}

/* A placeholder that many rows share would otherwise be most of the queries. */
static void
keep_different(SPITupleTable *sample)
{
	uint64 kept = 0;
	bool null;

	for (uint64 row = 0; row < sample->numvals && kept < SAMPLED_ROWS; row++)
	{
		uint64 other = 0;

		while (other < kept && !datum_image_eq(field(sample, row, VALUE, &null),
											   field(sample, other, VALUE, &null), false, -1))
			other++;
		if (other == kept)
			sample->vals[kept++] = sample->vals[row];
	}
	sample->numvals = kept;
}

static SPITupleTable *
read_queries(const Subject *subject, text *given)
{
	/* A bare "bit" would mean bit(1). */
	const char *type = format_type_extended(subject->type, -1,
											FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	SPI_execute(given != NULL
					? psprintf("SELECT v::%s, queries.* FROM %s AS queries(v) WHERE v IS NOT NULL",
							   type, in_parentheses(given))
					: psprintf("SELECT (%s)::%s, tableoid, ctid FROM %s AND (%s) IS NOT NULL "
							   "ORDER BY pg_catalog.hashtid(ctid), tableoid LIMIT %d",
							   subject->vector, type, subject->rows, subject->vector,
							   10 * SAMPLED_ROWS),
				true, 0);
	if (given != NULL && SPI_tuptable->tupdesc->natts != 2)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("queries must return one column, of vectors")));
	if (given == NULL)
		keep_different(SPI_tuptable);
	return SPI_tuptable;
}

static bool
is_same_row(const SPITupleTable *a, uint64 i, const SPITupleTable *b, uint64 j)
{
	bool null;

	return field(a, i, TABLE_ID, &null) == field(b, j, TABLE_ID, &null) &&
		   ItemPointerEquals((ItemPointer) DatumGetPointer(field(a, i, ROW_ID, &null)),
							 (ItemPointer) DatumGetPointer(field(b, j, ROW_ID, &null)));
}

/* Returns the count of true neighbours found. The exact pass, which comes first, defines them. */
static int64
run_pass(Measurement *m, const char *sql, Oid type, bool exact, double *mean_ms)
{
	SPIPlanPtr plan = SPI_prepare_cursor(sql, 1, &type, CURSOR_OPT_PARALLEL_OK);
	instr_time spent, start, end;
	int64 found = 0;

	INSTR_TIME_SET_ZERO(spent);
	for (uint64 q = 0; q < m->queries->numvals; q++)
	{
		bool null;
		Datum query = field(m->queries, q, VALUE, &null);
		int taken = 0;

		INSTR_TIME_SET_CURRENT(start);
		SPI_execute_plan(plan, &query, NULL, true, 0);
		INSTR_TIME_SET_CURRENT(end);
		INSTR_TIME_ACCUM_DIFF(spent, end, start);
		for (uint64 row = 0; row < SPI_processed && taken < m->k; row++)
		{
			Datum distance = field(SPI_tuptable, row, VALUE, &null);

			if (null || (m->sampled && is_same_row(m->queries, q, SPI_tuptable, row)))
				continue;
			if (exact)
				m->radius[q] = DatumGetFloat8(distance);
			found += float8_le(DatumGetFloat8(distance), m->radius[q]);
			taken++;
		}
		SPI_freetuptable(SPI_tuptable);
	}
	*mean_ms = INSTR_TIME_GET_MILLISEC(spent) / (double) Max(m->queries->numvals, 1);
	return found;
}

static void
set_for_pass(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

PG_FUNCTION_INFO_V1(kann_recall);

Datum
kann_recall(PG_FUNCTION_ARGS)
{
	Measurement m = {.sampled = PG_ARGISNULL(2)};
	double mean_ms, exact_ms;
	TupleDesc fields;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	m.k = PG_GETARG_INT32(1);
	if (m.k < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("k must be at least 1, not %d", m.k)));

	Subject subject = describe(PG_GETARG_OID(0));
	char *sql =
		psprintf("SELECT %s, tableoid, ctid FROM %s AND %s ORDER BY 1 LIMIT %u", subject.distance,
				 subject.rows, PG_ARGISNULL(3) ? "true" : in_parentheses(PG_GETARG_TEXT_PP(3)),
				 (unsigned) m.k + m.sampled);

	SPI_connect();
	m.queries = read_queries(&subject, m.sampled ? NULL : PG_GETARG_TEXT_PP(2));
	m.radius = palloc0(sizeof(double) * m.queries->numvals);

	const int level = NewGUCNestLevel();
	const bool untimed = m.queries->numvals == 0;
	volatile int64 wanted, found;

	set_for_pass("enable_indexscan", "on");
	set_for_pass("jit", "off");
	kann_forced_indexes = find_all_inheritors(PG_GETARG_OID(0), NoLock, NULL);
	PG_TRY();
	{
		const int exact = NewGUCNestLevel();

		set_for_pass("kann.recall", "1");
		wanted = run_pass(&m, sql, subject.type, true, &exact_ms);
		AtEOXact_GUC(true, exact);
		found = run_pass(&m, sql, subject.type, false, &mean_ms);
	}
	PG_FINALLY();
	{
		kann_forced_indexes = NIL;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
	SPI_finish();

	Datum values[] = {Float8GetDatum((double) found / (double) Max(wanted, 1)),
					  Float8GetDatum(mean_ms), Float8GetDatum(exact_ms)};
	bool nulls[] = {wanted == 0, untimed, untimed};

	get_call_result_type(fcinfo, NULL, &fields);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(fields), values, nulls)));
}
