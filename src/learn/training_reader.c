/* The training reader: labelled vectors in a user's table, read with the caller's rights. */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/search/nearest.h"
#include "learn/training_reader.h"
#include "types/allocator.h"
#include "types/bitvec.h"
#include "types/vector.h"
#include "types/vector_text.h"

extern Datum bitvec_in(PG_FUNCTION_ARGS);

KnnReader *
knn_reader(FunctionCallInfo fcinfo, Oid table, const char *features)
{
	const char *table_sql = kb_table_sql(table); /* a wrong table is the first thing to report */
	const KbColumn column = kb_column(table, features);
	KnnReader *reader = palloc(sizeof *reader);

	if (column.vector == NULL && !kb_is_number_type(column.base_type))
		kb_wrong_column_type(&column, "a vector or a number");
	*reader =
		(KnnReader){.table = table,
					.table_name = get_rel_name(table),
					.column = column.name,
					.table_sql = table_sql,
					.schema = kb_schema_sql(fcinfo),
					.bitvec_type = kb_own_type(fcinfo, "bitvec"),
					.bits = column.vector != NULL && column.vector->bits,
					.vector = column.vector ? kb_vector_sql(fcinfo, &column)
											: psprintf("ARRAY[%s::pg_catalog.float8]", column.sql),
					.label = "NULL::pg_catalog.float8",
					.filter = psprintf("%s IS NOT NULL", column.sql)};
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

	errcontext("reading column \"%s\" of relation \"%s\"", reader->column, reader->table_name);
}

void
knn_push_error_context(ErrorContextCallback *entry, const KnnReader *reader)
{
	*entry = (ErrorContextCallback){error_context_stack, report_column, (void *) reader};
	error_context_stack = entry;
}

KnnPoint
knn_view_point(const KbVectorType *type, Datum vector)
{
	KnnPoint point;

	point.data = type->view(vector, &point.length);
	point.bytes = type->bits ? (point.length + 7) / 8 : point.length * (int) sizeof(double);
	return point;
}

KnnPoint
knn_point(const KnnReader *reader, Datum vector)
{
	return knn_view_point(reader->bits ? &kb_bitvec_type : &kb_array_type, vector);
}

Datum
knn_point_array(const double *x, int dims)
{
	double *copy;
	Datum array = kb_vector_new(dims, &copy);

	memcpy(copy, x, dims * sizeof *x);
	return array;
}

KnnPoint
knn_parse_point(bool bits, const char *string)
{
	if (!bits)
		return knn_view_point(&kb_array_type, kb_parse_vector(string));
	return knn_view_point(&kb_bitvec_type, DirectFunctionCall3(bitvec_in, CStringGetDatum(string),
															   0, Int32GetDatum(-1)));
}

Datum
knn_point_datum(bool bits, KnnPoint point)
{
	return bits ? PointerGetDatum(kb_bitvec_copy(point.data, point.length))
				: knn_point_array(point.data, point.length);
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
					reader->details ? ", " : "", reader->details ? reader->details : "",
					reader->table_sql, reader->filter);
}

typedef struct Loader
{
	const KnnReader *reader;
	MemoryContext context;
	size_t memory;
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
	if (rows->set == NULL)
	{
		size_t fit = loader->memory / kb_nearest_row_memory(point.bytes);

		rows->length = point.length;
		rows->set = kb_rowset_new(&kb_palloc, point.bytes, !loader->reader->bits,
								  (int) Max(1, Min(fit, (size_t) INT_MAX / 8)),
								  loader->reader->classes ? KB_CLASSES : KB_TARGETS);
	}
	kb_check_same_length(point.length, rows->length);
	kb_rowset_add(rows->set, point.data, value, 1);
	return loader->sample || !kb_rowset_overflowed(rows->set);
}

KnnRows
knn_reader_load(const KnnReader *reader, size_t memory, bool sample)
{
	Loader loader = {reader, CurrentMemoryContext, memory, sample, {0}};
	ErrorContextCallback context;

	knn_push_error_context(&context, reader);
	kb_read_rows(&(KbQuery){knn_reader_sql(reader, reader->vector)}, load_row, &loader);
	error_context_stack = context.previous;
	return loader.rows;
}
