/* Decides which columns of a table a model uses: by the catalog, then by type, then by their
 * values. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "learn/choose.h"
#include "types/allocator.h"
#include "types/vector.h"

/* A column of fewer values than this is not taken for an identifier, unless none repeats. */
#define MANY_VALUES 20
#define FEW_VALUES 8

/* A level can be learnt from this many rows. */
#define COMMON_LEVEL 5

/* Leaves some of a vector's length for the indicators of one-hot encoding. */
#define MAX_MIXED_DIMS (KB_MAX_DIMS - 6000)

static const char *const identifies_rows = "identifies rows";

/* The columns that the caller may read: is each a key, the primary key, or a foreign key? */
static const char *const columns_query =
	"SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), "
	" a.attidentity OPERATOR(pg_catalog.<>) '' "
	" OR pg_catalog.pg_get_serial_sequence(a.attrelid::pg_catalog.regclass::pg_catalog.text, a.attname) IS NOT NULL, "
	" (SELECT pg_catalog.string_agg(c.contype::pg_catalog.text, '') FROM pg_catalog.pg_constraint c "
	"  WHERE c.conrelid OPERATOR(pg_catalog.=) a.attrelid AND c.conkey OPERATOR(pg_catalog.=) ARRAY[a.attnum]) "
	"FROM pg_catalog.pg_attribute a "
	"WHERE a.attrelid OPERATOR(pg_catalog.=) '%u' AND a.attnum OPERATOR(pg_catalog.>) 0 AND NOT a.attisdropped "
	"AND pg_catalog.has_column_privilege(a.attrelid, a.attnum, 'SELECT') ORDER BY a.attnum";

typedef struct Chooser
{
	Oid table;
	KnnRequest *request;
	KnnSchema *schema;
	KnnProfile *profiles; /* by column, then one for the label */
	bool automatic;       /* were the features left to us? */
	StringInfo left_out;
} Chooser;

static int
place_in(List *names, const char *name)
{
	ListCell *cell;

	foreach (cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return foreach_current_index(cell);
	return -1;
}

static void
leave_out(Chooser *chooser, KnnColumn *column, const char *reason)
{
	column->kind = KNN_UNUSED;
	column->reason = reason;
	appendStringInfo(chooser->left_out, "%s\"%s\" (%s)", chooser->left_out->len > 0 ? ", " : "",
					 column->name, reason);
}

/* Text is a category until it has been profiled. */
static void
choose_by_type(Chooser *chooser, KnnProfile *profile, bool foreign_key)
{
	KnnColumn *column = profile->column;
	const Oid type = profile->source.base_type;
	const TYPCATEGORY category = TypeCategory(type);

	if (profile->source.vector != NULL)
	{
		column->kind = profile->source.vector->bits ? KNN_BITS : KNN_VECTOR;
		column->reason = profile->source.vector->bits ? "bit string" : "vector";
	}
	else if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
	{
		column->kind = KNN_DATE;
		column->width = KNN_DATE_WIDTH;
		column->reason = "date";
	}
	else if (foreign_key || category == TYPCATEGORY_STRING || category == TYPCATEGORY_ENUM ||
			 category == TYPCATEGORY_NETWORK || type == CHAROID || type == UUIDOID)
	{
		column->kind = KNN_CATEGORY;
		column->reason = "category";
	}
	else if (knn_is_quantity_type(type))
	{
		column->kind = KNN_NUMBER;
		column->reason = type == BOOLOID ? "boolean" : "number";
	}
	else if (chooser->automatic)
		leave_out(chooser, column, "its type cannot be used");
	else
		kb_wrong_column_type(&profile->source, "one that a model can use");
}

/* A refresh keeps the reasons that the first training gave. */
static const char *
earlier_reason(const KnnSchema *earlier, const char *name)
{
	for (int i = 0; i < earlier->count; i++)
		if (strcmp(earlier->columns[i].name, name) == 0)
			return earlier->columns[i].reason;
	return "not among the features";
}

/* Features that were named come first, in their order. */
static void
choose_by_catalog(Chooser *chooser, List *exclude, const KnnSchema *earlier)
{
	KnnRequest *request = chooser->request;
	KnnSchema *schema = chooser->schema;
	const char *id = NULL;
	SPITupleTable *rows;

	SPI_execute(psprintf(columns_query, chooser->table), true, 0);
	rows = SPI_tuptable;
	schema->count = list_length(request->features);
	schema->columns = palloc0((rows->numvals + schema->count) * sizeof(KnnColumn));
	chooser->profiles = palloc0((rows->numvals + schema->count + 1) * sizeof(KnnProfile));
	for (uint64 row = 0; row < rows->numvals; row++)
	{
		const char *name = SPI_getvalue(rows->vals[row], rows->tupdesc, 1);
		const char *constraints = SPI_getvalue(rows->vals[row], rows->tupdesc, 4);
		const bool named_id = pg_strcasecmp(name, "id") == 0;
		const bool key = named_id || *SPI_getvalue(rows->vals[row], rows->tupdesc, 3) == 't' ||
						 (constraints && strpbrk(constraints, "pu"));
		const int listed = place_in(request->features, name),
				  place = listed >= 0 ? listed : schema->count++;
		KnnColumn *column = &schema->columns[place];

		*column = (KnnColumn){name, SPI_getvalue(rows->vals[row], rows->tupdesc, 2), .width = 1};
		chooser->profiles[place] = (KnnProfile){kb_column(chooser->table, name), column};
		if ((constraints && strchr(constraints, 'p')) || (named_id && id == NULL))
			id = name;
		if (strcmp(name, request->label) == 0)
			column->reason = "the label";
		else if (place_in(exclude, name) >= 0)
			column->reason = "excluded";
		else if (listed < 0 && !chooser->automatic)
			column->reason = earlier_reason(earlier, name);
		else if (listed < 0 && request->id != NULL && strcmp(name, request->id) == 0)
			column->reason = "the id";
		else if (listed < 0 && key)
			leave_out(chooser, column, "a key");
		else
			choose_by_type(
				chooser, &chooser->profiles[place],
				constraints && strchr(constraints, 'f') &&
					(chooser->automatic || strcmp(earlier_reason(earlier, name), "category") == 0));
	}
	for (int i = 0; i < Max(schema->count, 1); i++)
		if (schema->count == 0 || schema->columns[i].name == NULL)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(chooser->table));
	if (request->id == NULL && earlier->count == 0)
		request->id = id;
}

/* Profiles the features and a regression's target, and leaves out the vectors that are no use. */
static void
choose_by_profile(Chooser *chooser)
{
	KnnSchema *schema = chooser->schema;
	KnnProfile *label = &chooser->profiles[schema->count];
	const bool regression = chooser->request->score == KNN_RMSE;
	int dims = 0;

	*label = (KnnProfile){kb_column(chooser->table, chooser->request->label), &schema->label};
	schema->label =
		(KnnColumn){label->source.name,
					.kind = regression && label->source.vector == NULL ? KNN_CATEGORY : KNN_UNUSED};
	knn_measure_schema(schema);
	knn_profile_columns(chooser->table, chooser->profiles, schema->count + 1,
						schema->features == 1);
	if (regression && schema->label.kind != KNN_NUMBER && !label->blank &&
		!knn_is_quantity_type(label->source.base_type))
		kb_wrong_column_type(&label->source, "a number");
	if (!OidIsValid(lookup_type_cache(label->source.base_type, TYPECACHE_EQ_OPR)->eq_opr))
		kb_wrong_column_type(&label->source, "a type with equality");

	for (KnnColumn *column = schema->columns; column < schema->columns + schema->count; column++)
	{
		const char *fault = column->width == 0 ? "not vectors of one length"
							: schema->features > 1 && dims + column->width > MAX_MIXED_DIMS
								? "too many dimensions in all"
								: NULL;

		if (column->kind == KNN_UNUSED)
			continue;
		if (fault == NULL)
			dims += column->width;
		else if (chooser->automatic)
			leave_out(chooser, column, fault);
		else
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("column \"%s\" cannot be a feature: %s", column->name, fault));
	}
}

/* Do nearly all of a category's rows have levels too rare to learn from? */
static bool
is_mostly_distinct(const KbHistogram *histogram)
{
	double common = 0;

	for (int i = 0; i < histogram->count; i++)
		common += histogram->values[i].copies >= COMMON_LEVEL ? histogram->values[i].copies : 0;
	return histogram->count >=
			   (histogram->count == histogram->present.copies ? FEW_VALUES : MANY_VALUES) &&
		   histogram->count > 0.22 * histogram->present.copies &&
		   common < 0.2 * histogram->present.copies;
}

/* Distinct integers too sparse for kb_is_serial count if their name is like "user_id" or "UserID".
 */
static bool
is_row_number(const char *name, const KbHistogram *histogram)
{
	const size_t length = strlen(name);
	const bool named_as_id = length > 2 && pg_strcasecmp(name + length - 2, "id") == 0 &&
							 (!isalpha((uint8) name[length - 3]) ||
							  (name[length - 2] == 'I' && islower((uint8) name[length - 3])));

	return histogram->present.copies < COMMON_LEVEL * histogram->count &&
		   (kb_is_serial(histogram) || (named_as_id && histogram->count >= FEW_VALUES &&
										histogram->count == histogram->present.rows));
}

/* Why the sample shows a column at this coordinate to be of no use, or NULL. */
static const char *
fault_in_values(const KnnProfile *profile, const KnnSample *sample, int coordinate)
{
	KnnColumn *column = profile->column;
	const KbHistogram histogram = kb_histogram(&kb_palloc, &sample->examples, coordinate);
	const char *fault = NULL;

	if (histogram.count == 0)
		fault = "always NULL";
	else if (histogram.count == 1 && histogram.missing.rows == 0 && column->kind < KNN_VECTOR)
	{
		column->constant = true;
		column->reason = "constant";
		fault = column->kind == KNN_NUMBER ? NULL : column->reason;
	}
	else if (column->kind == KNN_CATEGORY && is_mostly_distinct(&histogram))
		fault = profile->wordy ? "free text" : identifies_rows;
	else if (column->kind == KNN_NUMBER && is_row_number(column->name, &histogram))
		fault = identifies_rows;
	pfree(histogram.values);
	return fault;
}

/* Returns whether any column was left out. If only row numbers would remain, they are features. */
static bool
choose_by_values(Chooser *chooser, const KnnSample *sample)
{
	KnnSchema *schema = chooser->schema;
	const char **faults = palloc0(schema->count * sizeof *faults);
	bool others = false, changed = false;

	for (int i = 0, at = 0; i < schema->count; i++)
		if (schema->columns[i].kind != KNN_UNUSED)
		{
			faults[i] = fault_in_values(&chooser->profiles[i], sample, at);
			others |= faults[i] == NULL && !schema->columns[i].constant;
			at += schema->columns[i].width;
		}
	for (int i = 0; i < schema->count; i++)
		if (faults[i] != NULL &&
			(others || (faults[i] == identifies_rows ? schema->columns[i].kind != KNN_NUMBER
													 : !schema->columns[i].constant)))
		{
			if (faults[i] == identifies_rows && chooser->request->id == NULL)
				chooser->request->id = schema->columns[i].name;
			leave_out(chooser, &schema->columns[i], faults[i]);
			changed = true;
		}
	return changed;
}

static KnnSample *
draw_sample(Chooser *chooser)
{
	KnnSchema *schema = chooser->schema;

	knn_measure_schema(schema);
	if (schema->features == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relation \"%s\" has no column to learn from", get_rel_name(chooser->table)),
				chooser->left_out->len > 0 ? errdetail("Left out: %s.", chooser->left_out->data)
										   : 0,
				errhint("Name the columns to use in \"features\"."));
	schema->skips_nulls = false;
	for (int i = 0; i < schema->count; i++)
		schema->skips_nulls |= schema->features == 1 && schema->columns[i].kind >= KNN_VECTOR;
	return knn_sample(chooser->table, schema, chooser->request->score == KNN_RMSE);
}

KnnSample *
knn_choose_columns(Oid table, KnnMetadata *metadata, List *exclude)
{
	KnnRequest *request = &metadata->request;
	const KnnSchema earlier = metadata->schema;
	KnnSchema *schema = &metadata->schema;
	Chooser chooser = {table, request, schema, .automatic = request->features == NIL,
					   .left_out = makeStringInfo()};
	KnnSample *sample;

	choose_by_catalog(&chooser, exclude, &earlier);
	choose_by_profile(&chooser);

	/* Without an identifier, rows may turn out to be duplicates, so the sample is drawn again. */
	for (sample = draw_sample(&chooser);
		 chooser.automatic && !schema->skips_nulls && choose_by_values(&chooser, sample);
		 sample = draw_sample(&chooser))
		MemoryContextDelete(sample->context);

	request->features = NIL;
	for (int i = 0; i < schema->count; i++)
		if (schema->columns[i].kind != KNN_UNUSED)
			request->features = lappend(request->features, (char *) schema->columns[i].name);
	if (chooser.left_out->len > 0)
		ereport(NOTICE, errmsg("columns left out: %s", chooser.left_out->data));
	return sample;
}
