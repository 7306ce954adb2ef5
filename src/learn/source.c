#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "core/search/nearest.h"
#include "learn/source.h"
#include "types/bitvec.h"
#include "types/allocator.h"
#include "types/vector.h"

bool
knn_is_number_type(Oid base_type)
{
	return base_type == FLOAT8OID || base_type == FLOAT4OID || base_type == INT2OID ||
		   base_type == INT4OID || base_type == INT8OID || base_type == NUMERICOID;
}

bool
knn_is_foreign_vector_type(Oid base_type)
{
	Oid function;

	return find_coercion_pathway(FLOAT4ARRAYOID, base_type, COERCION_EXPLICIT, &function) ==
		   COERCION_PATH_FUNC;
}

/* The casts are those that an expression index on such a column has. NULL for other types. */
static const char *
vector_sql(KnnSource *source, const KbColumn *column)
{
	Oid type = column->base_type, element = get_element_type(type);

	source->bits = type == source->bitvec_type || type == BITOID || type == VARBITOID;
	if (source->bits)
		return psprintf("%s::%s.bitvec", column->sql, source->schema);
	if (OidIsValid(element) && knn_is_number_type(getBaseType(element)))
		return psprintf("%s::pg_catalog.float8[]", column->sql);
	if (knn_is_foreign_vector_type(type))
		return psprintf("%s::pg_catalog.float4[]::pg_catalog.float8[]", column->sql);
	return NULL;
}

KnnSource *
knn_source_of_columns(FunctionCallInfo fcinfo, Oid table, List *features)
{
	KnnSource *source = palloc0(sizeof *source);
	StringInfo elements = makeStringInfo(), filter = makeStringInfo();
	ListCell *cell;

	source->table = table;
	source->table_name = get_rel_name(table);
	source->schema = kb_schema_sql(fcinfo);
	source->bitvec_type = kb_own_type(fcinfo, "bitvec");
	source->label = "NULL::pg_catalog.float8";
	if (list_length(features) == 1)
		source->vector = vector_sql(source, linitial(features));

	foreach (cell, features)
	{
		const KbColumn *column = lfirst(cell);
		bool first = foreach_current_index(cell) == 0;

		if (source->vector == NULL && !knn_is_number_type(column->base_type))
			kb_wrong_column_type(column,
								 list_length(features) == 1 ? "a vector or a number" : "a number");
		source->columns = lappend(source->columns, pstrdup(column->name));
		appendStringInfo(elements, "%s%s::pg_catalog.float8", first ? "" : ", ", column->sql);
		appendStringInfo(filter, "%s%s IS NOT NULL", first ? "" : " AND ", column->sql);
	}
	if (source->vector == NULL)
		source->vector = psprintf("ARRAY[%s]", elements->data);
	source->filter = filter->data;
	return source;
}

KnnSource *
knn_source(FunctionCallInfo fcinfo, Oid table, const char *features)
{
	KbColumn column;

	(void) kb_table_sql(table); /* a wrong table is the first thing to report */
	column = kb_column(table, features);
	return knn_source_of_columns(fcinfo, table, list_make1(&column));
}

void
knn_source_set_label(KnnSource *source, const char *label, bool target)
{
	KbColumn column = kb_column(source->table, label);

	if (target && !knn_is_number_type(column.base_type))
		kb_wrong_column_type(&column, "a number");
	if (!OidIsValid(lookup_type_cache(column.base_type, TYPECACHE_EQ_OPR)->eq_opr))
		kb_wrong_column_type(&column, "a type with equality");
	source->classes = target ? NULL : knn_classes_new(column.base_type, column.collation);
	source->label = target ? psprintf("%s::pg_catalog.float8", column.sql) : column.sql;
	/* IS NOT NULL would look inside a composite label. */
	source->filter = psprintf("%s AND %s IS DISTINCT FROM NULL", source->filter, column.sql);
}

Oid
knn_vector_type(const KnnSource *source)
{
	return source->bits ? source->bitvec_type : FLOAT8ARRAYOID;
}

void
knn_check_number(const char *column, double x)
{
	if (!isfinite(x))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("column \"%s\" contains %s", column, isnan(x) ? "NaN" : "infinity"));
}

static void
name_source(void *argument)
{
	const KnnSource *source = argument;

	if (list_length(source->columns) == 1)
		errcontext("reading column \"%s\" of relation \"%s\"", (char *) linitial(source->columns),
				   source->table_name);
}

void
knn_push_error_context(ErrorContextCallback *entry, const KnnSource *source)
{
	*entry = (ErrorContextCallback){error_context_stack, name_source, (void *) source};
	error_context_stack = entry;
}

KnnPoint
knn_point(const KnnSource *source, Datum vector)
{
	KbBits bits;
	KbVector floats;

	if (source->bits)
	{
		bits = kb_bits(vector);
		return (KnnPoint){bits.data, bits.bytes, bits.bits};
	}
	if (list_length(source->columns) > 1)
	{
		/* The array is one that source->vector built. */
		const double *x = (const double *) ARR_DATA_PTR(DatumGetArrayTypeP(vector));

		for (int i = 0; i < list_length(source->columns); i++)
			knn_check_number(list_nth(source->columns, i), x[i]);
	}
	floats = kb_vector(vector);
	return (KnnPoint){floats.x, floats.dims * (int) sizeof(double), floats.dims};
}

Datum
knn_point_array(const double *x, int dims)
{
	double *copy;
	Datum array = kb_vector_new(dims, &copy);

	memcpy(copy, x, dims * sizeof *x);
	return array;
}

Datum
knn_parse_vector(const KnnSource *source, const text *literal)
{
	char *string = text_to_cstring(literal);
	Oid input, parameter;

	/* [1, 2], as JSON and pgvector write it. */
	if (!source->bits && strchr(string, '{') == NULL)
		for (char *c = string; *c != '\0'; c++)
			if (*c == '[' || *c == ']')
				*c = *c == '[' ? '{' : '}';
	getTypeInputInfo(knn_vector_type(source), &input, &parameter);
	return OidInputFunctionCall(input, string, parameter, -1);
}

double
knn_value(const KnnSource *source, Datum label)
{
	return source->classes ? knn_class_number(source->classes, label) : DatumGetFloat8(label);
}

char *
knn_source_sql(const KnnSource *source, const char *first)
{
	return psprintf("SELECT %s, %s%s%s FROM %s WHERE %s", first, source->label,
					source->id ? ", " : "", source->id ? source->id : "",
					kb_table_sql(source->table), source->filter);
}

typedef struct Stream
{
	DestReceiver receiver;
	MemoryContext row_context;
	KnnTaker take;
	void *state;
} Stream;

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Stream *stream = (Stream *) receiver;
	MemoryContext caller;
	bool more;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(stream->row_context);
	more = stream->take(stream->state, slot->tts_values, slot->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(stream->row_context);
	return more;
}

void
knn_stream(SPIPlanPtr plan, ParamListInfo params, KnnTaker take, void *state)
{
	Stream stream = {*None_Receiver,
					 AllocSetContextCreate(CurrentMemoryContext, "knn row", ALLOCSET_DEFAULT_SIZES),
					 take, state};
	SPIExecuteOptions options = {.params = params, .read_only = true, .dest = &stream.receiver};

	stream.receiver.receiveSlot = receive_row;
	if (SPI_execute_plan_extended(plan, &options) < 0)
		elog(ERROR, "could not read the training rows");
	MemoryContextDelete(stream.row_context);
}

SPIPlanPtr
knn_prepare(const char *sql, Oid parameter_type)
{
	SPIPlanPtr plan = SPI_prepare(sql, OidIsValid(parameter_type) ? 1 : 0, &parameter_type);

	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	return plan;
}

typedef struct Loader
{
	const KnnSource *source;
	MemoryContext context;
	size_t memory;
	int most;
	bool sample;
	KnnRows rows;
} Loader;

static bool
load_row(void *state, const Datum *values, const bool *nulls)
{
	Loader *loader = state;
	KnnRows *rows = &loader->rows;
	KnnPoint point = knn_point(loader->source, values[0]);
	double value = nulls[1] ? 0 : knn_value(loader->source, values[1]);

	MemoryContextSwitchTo(loader->context);
	if (rows->seen++ == 0)
	{
		size_t fit = loader->memory / kb_nearest_row_memory(point.bytes);

		rows->length = point.length;
		rows->set = kb_rowset_new(&kb_palloc, point.bytes, (int) Min(fit, (size_t) loader->most),
								  loader->source->classes ? KB_CLASSES : KB_TARGETS);
	}
	kb_check_same_length(point.length, rows->length);
	kb_rowset_add(rows->set, point.data, value, 1);
	return loader->sample || rows->set->halvings == 0;
}

KnnRows
knn_source_load(const KnnSource *source, size_t memory, int most, bool sample)
{
	Loader loader = {source, CurrentMemoryContext, memory, most, sample, {0}};
	ErrorContextCallback context;

	knn_push_error_context(&context, source);
	SPI_connect();
	knn_stream(knn_prepare(knn_source_sql(source, source->vector), InvalidOid), NULL, load_row,
			   &loader);
	SPI_finish();
	error_context_stack = context.previous;
	return loader.rows;
}
