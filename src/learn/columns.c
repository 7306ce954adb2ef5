/* Reads a model's columns from rows of any type, into points. */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "learn/columns.h"
#include "learn/text_value.h"
#include "types/number.h"
#include "types/vector.h"

/* A column as one row type has it. */
typedef struct Field
{
	const KnnColumn *column;
	int position;
	Oid type; /* beneath any domain */
	const KbVectorType *vector;
	bool is_text;
	FmgrInfo output;
} Field;

struct KnnBinding
{
	const KnnSchema *schema;
	Field *fields;
	double *x;
};

void
knn_measure_schema(KnnSchema *schema)
{
	schema->features = schema->dims = 0;
	schema->bits = false;
	for (const KnnColumn *column = schema->columns; column < schema->columns + schema->count;
		 column++)
		if (column->kind != KNN_UNUSED)
		{
			schema->bits = schema->features++ == 0 && column->kind == KNN_BITS;
			schema->dims += column->width;
		}
}

int
knn_query_length(const KnnSchema *schema)
{
	int length = schema->dims;

	for (int i = 0; i < schema->count; i++)
		length -= schema->columns[i].kind == KNN_DATE ? KNN_DATE_WIDTH - 1 : 0;
	return length;
}

/* The column of that name or, failing that, of that name in another letter case. */
static int
find_attribute(TupleDesc descriptor, const char *name)
{
	int found = -1;

	for (int exact = 1; exact >= 0 && found < 0; exact--)
		for (int i = 0; i < descriptor->natts; i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

			if (attribute->attisdropped ||
				(exact ? strcmp : pg_strcasecmp)(NameStr(attribute->attname), name) != 0)
				continue;
			if (found >= 0)
				ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
						errmsg("the row has more than one column \"%s\"", name),
						errhint("Select the model's columns once each, or rename the others."));
			found = i;
		}
	return found;
}

static Field
bind_column(const KnnColumn *column, TupleDesc descriptor)
{
	Field field = {column, find_attribute(descriptor, column->name)};
	Oid output;
	bool varlena;

	if (field.position < 0 && column->constant)
		return field;
	if (field.position < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the row has no column \"%s\", which the model needs", column->name));
	field.type = getBaseType(TupleDescAttr(descriptor, field.position)->atttypid);
	field.vector = kb_vector_type(field.type);
	field.is_text = field.type == TEXTOID || field.type == VARCHAROID || field.type == BPCHAROID;
	getTypeOutputInfo(field.type, &output, &varlena);
	fmgr_info(output, &field.output);
	return field;
}

KnnBinding *
knn_bind(const KnnSchema *schema, TupleDesc descriptor)
{
	KnnBinding *binding = palloc(sizeof *binding);

	*binding = (KnnBinding){schema, palloc(schema->count * sizeof(Field)),
							palloc(schema->dims * sizeof(double))};
	for (int i = 0; i < schema->count; i++)
		binding->fields[i] = schema->columns[i].kind == KNN_UNUSED
								 ? (Field){&schema->columns[i], -1}
								 : bind_column(&schema->columns[i], descriptor);
	return binding;
}

int
knn_bound_position(const KnnBinding *binding, int i)
{
	return binding->fields[i].position;
}

/* The value's normalised text, or NULL. */
static char *
read_word(Field *field, Datum value)
{
	const char *string;

	if (field->is_text)
	{
		const text *stored = DatumGetTextPP(value);

		return knn_normalize(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	}
	string = OutputFunctionCall(&field->output, value);
	return knn_normalize(string, strlen(string));
}

/* The result for text that is not what the column holds. */
static double
unreadable(const Field *field, const char *word, const char *wanted)
{
	if (word != NULL && !(field->column->from_text && field->is_text))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" holds a value of type %s that is not %s", field->column->name,
					   format_type_be(field->type), wanted),
				pg_is_ascii(word) ? errdetail("The value is \"%.100s\".", word) : 0);
	return NAN;
}

bool
knn_is_quantity_type(Oid type)
{
	return kb_is_number_type(type) || type == BOOLOID || type == MONEYOID || type == INTERVALOID ||
		   type == TIMEOID || type == TIMETZOID;
}

/* NaN for a missing value. Times and intervals are in seconds. */
static double
read_number(Field *field, Datum value)
{
	const char *word;
	double x;

	switch (field->type)
	{
		case FLOAT8OID:
		case FLOAT4OID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return kb_number_value(value, field->type);
		case BOOLOID:
			return DatumGetBool(value);
		case MONEYOID:
			value = DirectFunctionCall1(cash_numeric, value);
			/* FALLTHROUGH */
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8, value));
		case TIMEOID:
			return (double) DatumGetTimeADT(value) / USECS_PER_SEC;
		case TIMETZOID:
			return (double) DatumGetTimeTzADTP(value)->time / USECS_PER_SEC;
		case INTERVALOID:
			return (DatumGetIntervalP(value)->month * (double) DAYS_PER_MONTH +
					DatumGetIntervalP(value)->day) *
					   SECS_PER_DAY +
				   (double) DatumGetIntervalP(value)->time / USECS_PER_SEC;
		default:
			word = read_word(field, value);
			if (word != NULL &&
				(knn_parse_number(word, field->column->european && field->is_text, &x) ||
				 knn_parse_boolean(word, &x)))
				return x;
			return unreadable(field, word, "a number");
	}
}

/* An infinite date is a missing one. */
static double
read_days(Field *field, Datum value)
{
	const char *word;
	double days;

	if (field->type == DATEOID)
		return DATE_NOT_FINITE(DatumGetDateADT(value)) ? NAN : (double) DatumGetDateADT(value);
	if (field->type == TIMESTAMPOID || field->type == TIMESTAMPTZOID)
		return TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value))
				   ? NAN
				   : (double) DatumGetTimestamp(value) / USECS_PER_DAY;
	word = read_word(field, value);
	if (word != NULL && knn_parse_date(word,
									   field->column->from_text ? field->column->european
																: DateOrder == DATEORDER_DMY,
									   &days))
		return days;
	return unreadable(field, word, "a date");
}

static void
expand_date(double days, double x[KNN_DATE_WIDTH])
{
	const int julian = (int) floor(days) + POSTGRES_EPOCH_JDATE;
	int year, month, day;

	j2date(julian, &year, &month, &day);
	x[0] = days;
	x[1] = julian % 7;
	x[2] = (month - 1) * 31 + day;
	x[3] = rint((days - floor(days)) * SECS_PER_DAY);
}

static void
report_column(void *name)
{
	errcontext("reading column \"%s\"", (const char *) name);
}

static KnnPoint
read_vector(Field *field, Datum value)
{
	const KnnColumn *column = field->column;
	ErrorContextCallback context = {error_context_stack, report_column, (void *) column->name};
	KnnPoint point;

	error_context_stack = &context;
	if (field->vector != NULL && field->vector->bits == (column->kind == KNN_BITS))
		point = knn_view_point(field->vector, value);
	else if (field->vector == NULL &&
			 (TypeCategory(field->type) == TYPCATEGORY_STRING || field->type == UNKNOWNOID ||
			  field->type == JSONOID || field->type == JSONBOID || field->type == BYTEAOID ||
			  (column->kind == KNN_VECTOR && kb_is_number_type(field->type))))
		point =
			knn_parse_point(column->kind == KNN_BITS, OutputFunctionCall(&field->output, value));
	else
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" has type %s, not %s", column->name,
					   format_type_be(field->type),
					   column->kind == KNN_BITS ? "a bit string" : "a vector of numbers"));
	kb_check_same_length(point.length, column->width);
	error_context_stack = context.previous;
	return point;
}

/* Writes the coordinates of a value that is not NULL. False if it is missing all the same. */
static bool
read_field(Field *field, Datum value, double *x)
{
	const KnnColumn *column = field->column;
	const char *word;
	KnnPoint point;

	switch (column->kind)
	{
		case KNN_CATEGORY:
			word = read_word(field, value);
			*x = word ? knn_level_hash(word) : NAN;
			break;
		case KNN_DATE:
			if (!isnan(*x = read_days(field, value)))
				expand_date(*x, x);
			break;
		case KNN_BITS:
			point = read_vector(field, value);
			for (int i = 0; i < point.length; i++)
				x[i] = ((const uint8 *) point.data)[i / 8] >> (7 - i % 8) & 1;
			break;
		default:
			/* A vector of one number may be given as that number, and the reverse. */
			if (field->vector != NULL || (column->kind == KNN_VECTOR &&
										  (column->width > 1 || !kb_is_number_type(field->type))))
				memcpy(x, read_vector(field, value).data, column->width * sizeof *x);
			else if (isinf(*x = read_number(field, value)))
				knn_check_number(column->name, *x);
	}
	return !isnan(*x);
}

KnnPoint
knn_read_point(KnnBinding *binding, const Datum *values, const bool *nulls)
{
	const KnnSchema *schema = binding->schema;
	double *x = binding->x;

	for (Field *field = binding->fields; field < binding->fields + schema->count; field++)
	{
		const bool null = field->position < 0 || nulls[field->position];

		if (field->column->kind == KNN_UNUSED)
			continue;
		if (schema->bits && !null)
			return read_vector(field, values[field->position]);
		if (null || !read_field(field, values[field->position], x))
		{
			if (schema->skips_nulls)
				return (KnnPoint){NULL};
			for (int i = 0; i < field->column->width; i++)
				x[i] = NAN;
		}
		x += field->column->width;
	}
	return (KnnPoint){binding->x, schema->dims * (int) sizeof(double), schema->dims};
}

typedef struct Scanner
{
	const KnnExampleScan *scan;
	KnnBinding *binding;
	Field label;
} Scanner;

static bool
scan_row(void *state, const Datum *values, const bool *nulls)
{
	Scanner *scanner = state;
	KnnExample example = {.label = values[0], .id = {values[1], nulls[1]}};

	if (nulls[0])
		return true;
	if (scanner->scan->regression)
	{
		const double target = read_number(&scanner->label, values[0]);

		if (isnan(target) && !kb_is_number_type(scanner->label.type))
			return true;
		knn_check_number(scanner->label.column->name, target);
		example.label = Float8GetDatum(target);
	}
	example.point = knn_read_point(scanner->binding, values, nulls);
	scanner->scan->callback(scanner->scan->state, &example);
	return true;
}

static const char *
field_sql(const Field *field, TupleDesc descriptor)
{
	return quote_identifier(NameStr(TupleDescAttr(descriptor, field->position)->attname));
}

void
knn_scan_examples(const KnnSchema *schema, const KnnExampleScan *scan)
{
	const char *table = kb_table_sql(scan->table);
	Relation relation = relation_open(scan->table, AccessShareLock);
	TupleDesc descriptor = RelationGetDescr(relation);
	Scanner scanner = {scan, knn_bind(schema, descriptor), bind_column(&schema->label, descriptor)};
	StringInfo sql = makeStringInfo();
	int position = 2;

	appendStringInfo(sql, "SELECT %s, %s",
					 scan->label ? scan->label : field_sql(&scanner.label, descriptor),
					 scan->id ? scan->id : "NULL::pg_catalog.text");
	for (Field *field = scanner.binding->fields; field < scanner.binding->fields + schema->count;
		 field++)
		if (field->position >= 0)
		{
			appendStringInfo(sql, ", %s", field_sql(field, descriptor));
			field->position = position++;
		}
	relation_close(relation, NoLock);
	appendStringInfo(sql, " FROM %s", table);
	kb_read_rows(&(KbQuery){sql->data}, scan_row, &scanner);
}
