/* The training reader: labelled vectors in a user's table, read with the caller's rights. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/search/nearest.h"
#include "learn/training_reader.h"
#include "types/allocator.h"
#include "types/vector.h"
#include "types/vector_text.h"

KnnReader *
knn_reader(FunctionCallInfo fcinfo, Oid table, List *features)
{
	KnnReader *reader = palloc0(sizeof *reader);
	StringInfo elements = makeStringInfo(), filter = makeStringInfo();
	ListCell *cell;

	reader->table_sql = kb_table_sql(table); /* a wrong table is the first thing to report */
	reader->table = table;
	reader->table_name = get_rel_name(table);
	reader->schema = kb_schema_sql(fcinfo);
	reader->bitvec_type = kb_own_type(fcinfo, "bitvec");
	reader->label = "NULL::pg_catalog.float8";

	foreach (cell, features)
	{
		const KbColumn column = kb_column(table, lfirst(cell));
		bool first = foreach_current_index(cell) == 0;

		if (list_length(features) == 1 && column.vector != NULL)
		{
			reader->bits = column.vector->bits;
			reader->vector = kb_vector_sql(fcinfo, &column);
		}
		else if (!kb_is_number_type(column.base_type))
			kb_wrong_column_type(&column,
								 list_length(features) == 1 ? "a vector or a number" : "a number");
		reader->columns = lappend(reader->columns, pstrdup(column.name));
		appendStringInfo(elements, "%s%s::pg_catalog.float8", first ? "" : ", ", column.sql);
		appendStringInfo(filter, "%s%s IS NOT NULL", first ? "" : " AND ", column.sql);
	}
	if (reader->vector == NULL)
		reader->vector = psprintf("ARRAY[%s]", elements->data);
	reader->filter = filter->data;
	return reader;
}

void
knn_reader_set_label(KnnReader *reader, const char *label, bool target)
{
	KbColumn column = kb_column(reader->table, label);

	if (target && !kb_is_number_type(column.base_type))
		kb_wrong_column_type(&column, "a number");
	if (!OidIsValid(lookup_type_cache(column.base_type, TYPECACHE_EQ_OPR)->eq_opr))
		kb_wrong_column_type(&column, "a type with equality");
	reader->classes = target ? NULL : kb_classes_new(column.base_type, column.collation);
	reader->label = target ? psprintf("%s::pg_catalog.float8", column.sql) : column.sql;
	/* IS NOT NULL would look inside a composite label. */
	reader->filter = psprintf("%s AND %s IS DISTINCT FROM NULL", reader->filter, column.sql);
}

Oid
knn_vector_type(const KnnReader *reader)
{
	return reader->bits ? reader->bitvec_type : FLOAT8ARRAYOID;
}

void
knn_check_number(const char *column, double x)
{
	if (!isfinite(x))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("column \"%s\" contains %s", column, isnan(x) ? "NaN" : "infinity"));
}

static void
report_column(void *argument)
{
	const KnnReader *reader = argument;

	if (list_length(reader->columns) == 1)
		errcontext("reading column \"%s\" of relation \"%s\"", (char *) linitial(reader->columns),
				   reader->table_name);
}

void
knn_push_error_context(ErrorContextCallback *entry, const KnnReader *reader)
{
	*entry = (ErrorContextCallback){error_context_stack, report_column, (void *) reader};
	error_context_stack = entry;
}

KnnPoint
knn_point(const KnnReader *reader, Datum vector)
{
	KnnPoint point;

	if (list_length(reader->columns) > 1)
	{
		/* The array is one that reader->vector built. */
		const double *x = (const double *) ARR_DATA_PTR(DatumGetArrayTypeP(vector));

		for (int i = 0; i < list_length(reader->columns); i++)
			knn_check_number(list_nth(reader->columns, i), x[i]);
	}
	point.data = (reader->bits ? &kb_bitvec_type : &kb_array_type)->view(vector, &point.length);
	point.bytes = reader->bits ? (point.length + 7) / 8 : point.length * (int) sizeof(double);
	return point;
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
knn_parse_vector(const KnnReader *reader, const text *literal)
{
	char *string = text_to_cstring(literal);
	Oid input, parameter;

	if (!reader->bits)
		return kb_parse_vector(string);
	getTypeInputInfo(knn_vector_type(reader), &input, &parameter);
	return OidInputFunctionCall(input, string, parameter, -1);
}

double
knn_value(const KnnReader *reader, Datum label)
{
	return reader->classes ? kb_class_number(reader->classes, label) : DatumGetFloat8(label);
}

char *
knn_reader_sql(const KnnReader *reader, const char *first)
{
	return psprintf("SELECT %s, %s%s%s FROM %s WHERE %s", first, reader->label,
					reader->id ? ", " : "", reader->id ? reader->id : "", reader->table_sql,
					reader->filter);
}

typedef struct Loader
{
	const KnnReader *reader;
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
	KnnPoint point = knn_point(loader->reader, values[0]);
	double value = nulls[1] ? 0 : knn_value(loader->reader, values[1]);

	MemoryContextSwitchTo(loader->context);
	if (rows->seen++ == 0)
	{
		size_t fit = loader->memory / kb_nearest_row_memory(point.bytes);

		rows->length = point.length;
		rows->set = kb_rowset_new(&kb_palloc, point.bytes, !loader->reader->bits,
								  (int) Max(1, Min(fit, (size_t) loader->most)),
								  loader->reader->classes ? KB_CLASSES : KB_TARGETS);
	}
	kb_check_same_length(point.length, rows->length);
	kb_rowset_add(rows->set, point.data, value, 1);
	return loader->sample || !kb_rowset_overflowed(rows->set);
}

KnnRows
knn_reader_load(const KnnReader *reader, size_t memory, int most, bool sample)
{
	Loader loader = {reader, CurrentMemoryContext, memory, most, sample, {0}};
	ErrorContextCallback context;

	knn_push_error_context(&context, reader);
	kb_read_rows(&(KbQuery){knn_reader_sql(reader, reader->vector)}, load_row, &loader);
	error_context_stack = context.previous;
	return loader.rows;
}
