#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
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

KnnSource *
knn_source_of_columns(FunctionCallInfo fcinfo, Oid table, List *features)
{
	KnnSource *source = palloc0(sizeof *source);
	StringInfo elements = makeStringInfo(), filter = makeStringInfo();
	const KbColumn *leading = linitial(features);
	ListCell *cell;

	source->table = table;
	source->table_name = get_rel_name(table);
	source->schema = kb_schema_sql(fcinfo);
	source->bitvec_type = kb_own_type(fcinfo, "bitvec");
	source->label = "NULL::pg_catalog.float8";
	if (list_length(features) == 1 && leading->vector != NULL)
	{
		source->bits = leading->vector->bits;
		source->vector = kb_vector_sql(fcinfo, leading);
	}

	foreach (cell, features)
	{
		const KbColumn *column = lfirst(cell);
		bool first = foreach_current_index(cell) == 0;

		if (source->vector == NULL && !kb_is_number_type(column->base_type))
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

	if (target && !kb_is_number_type(column.base_type))
		kb_wrong_column_type(&column, "a number");
	if (!OidIsValid(lookup_type_cache(column.base_type, TYPECACHE_EQ_OPR)->eq_opr))
		kb_wrong_column_type(&column, "a type with equality");
	source->classes = target ? NULL : kb_classes_new(column.base_type, column.collation);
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
	return source->classes ? kb_class_number(source->classes, label) : DatumGetFloat8(label);
}

char *
knn_source_sql(const KnnSource *source, const char *first)
{
	return psprintf("SELECT %s, %s%s%s FROM %s WHERE %s", first, source->label,
					source->id ? ", " : "", source->id ? source->id : "",
					kb_table_sql(source->table), source->filter);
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
		rows->set = kb_rowset_new(&kb_palloc, point.bytes, !loader->source->bits,
								  (int) Max(1, Min(fit, (size_t) loader->most)),
								  loader->source->classes ? KB_CLASSES : KB_TARGETS);
	}
	kb_check_same_length(point.length, rows->length);
	kb_rowset_add(rows->set, point.data, value, 1);
	return loader->sample || !kb_rowset_overflowed(rows->set);
}

KnnRows
knn_source_load(const KnnSource *source, size_t memory, int most, bool sample)
{
	Loader loader = {source, CurrentMemoryContext, memory, most, sample, {0}};
	ErrorContextCallback context;

	knn_push_error_context(&context, source);
	kb_read_rows(&(KbQuery){knn_source_sql(source, source->vector)}, load_row, &loader);
	error_context_stack = context.previous;
	return loader.rows;
}
