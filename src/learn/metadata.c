/* Converts model metadata to and from the SQL type knn_recipe, and validates it. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "core/math/random.h"
#include "learn/codec.h"
#include "types/vector.h"

const char *const knn_scale_names[] = {"none", "standard", "weighted", "rank", "weighted_rank",
									   "nca",  "boosted",  "auto",     NULL};
const char *const knn_score_names[] = {"accuracy", "balanced_accuracy", "rmse", "auc", NULL};

/* The attributes of the SQL type knn_recipe. Their number is fixed, so that old dumps restore. */
enum
{
	FORMAT,
	TRAIN,
	FEATURES,
	LABEL,
	ID,
	K,
	SCALE,
	METRIC,
	WEIGHTS,
	SCORE,
	LENGTH,
	KNOTS,
	SHIFT,
	GAIN,
	MATRIX,
	NUMBERS,
	STRINGS,
	FIELD_COUNT
};

typedef struct Fields
{
	Oid model;
	Datum values[FIELD_COUNT];
	bool nulls[FIELD_COUNT];
} Fields;

Oid
knn_metadata_type(FunctionCallInfo fcinfo)
{
	return kb_own_type(fcinfo, "knn_recipe");
}

static Datum
name_array(List *names)
{
	ArrayBuildState *array = initArrayResult(NAMEOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, names)
		accumArrayResult(array, DirectFunctionCall1(namein, CStringGetDatum(lfirst(cell))), false,
						 NAMEOID, CurrentMemoryContext);
	return makeMdArrayResult(array, 1, &array->nelems, (int[]){1}, CurrentMemoryContext, false);
}

List *
knn_name_list(Datum array)
{
	List *names = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &items,
					  NULL, &count);
	for (int i = 0; i < count; i++)
		names = lappend(names, pstrdup(NameStr(*DatumGetName(items[i]))));
	return names;
}

static void
put_text(Fields *fields, int field, const char *string)
{
	fields->nulls[field] = string == NULL;
	if (string != NULL)
		fields->values[field] = CStringGetTextDatum(string);
}

static void
put_floats(Fields *fields, int field, const double *x, int count)
{
	fields->nulls[field] = x == NULL;
	if (x != NULL)
		fields->values[field] = knn_point_array(x, count);
}

Datum
knn_metadata_datum(FunctionCallInfo fcinfo, KnnMetadata *metadata)
{
	const KnnRequest *request = &metadata->request;
	const KbScaling *scaling = &metadata->scaling;
	Fields fields = {.values = {[FORMAT] = Int32GetDatum(KNN_FORMAT),
								[FEATURES] = name_array(request->features),
								[K] = Int32GetDatum(request->k),
								[LENGTH] = Int32GetDatum(scaling->dims)},
					 .nulls = {[K] = request->k == 0}};

	put_text(&fields, TRAIN, request->train);
	put_text(&fields, LABEL, request->label);
	put_text(&fields, ID, request->id);
	put_text(&fields, SCALE, request->scale);
	put_text(&fields, METRIC, request->metric);
	put_text(&fields, WEIGHTS, request->weights);
	put_text(&fields, SCORE, knn_score_names[request->score]);
	put_floats(&fields, KNOTS, scaling->knots, scaling->dims * KB_KNOTS);
	put_floats(&fields, SHIFT, scaling->shift, scaling->dims);
	put_floats(&fields, GAIN, scaling->gain, scaling->dims);
	put_floats(&fields, MATRIX, scaling->matrix, scaling->dims * scaling->out_dims);
	knn_pack(metadata, &fields.values[NUMBERS], &fields.values[STRINGS]);
	return HeapTupleGetDatum(heap_form_tuple(
		lookup_rowtype_tupdesc_copy(knn_metadata_type(fcinfo), -1), fields.values, fields.nulls));
}

static const char *
get_text(const Fields *fields, int field)
{
	return fields->nulls[field] ? NULL : TextDatumGetCString(fields->values[field]);
}

/* Counts rows of `width` numbers; there must be just one unless `rows` is given. */
static const double *
get_floats(const Fields *fields, int field, const char *name, int64 width, int *rows)
{
	ArrayType *array;

	if (fields->nulls[field])
		return NULL;
	array = DatumGetArrayTypePCopy(fields->values[field]);
	knn_require(fields->model,
				ARR_NDIM(array) == 1 && !ARR_HASNULL(array) && width > 0 &&
					ARR_DIMS(array)[0] >= width &&
					(rows ? ARR_DIMS(array)[0] % width == 0 : ARR_DIMS(array)[0] == width),
				name);
	if (rows != NULL)
		*rows = (int) (ARR_DIMS(array)[0] / Max(width, 1));
	return (const double *) ARR_DATA_PTR(array);
}

static void
get_scaling(const Fields *fields, KbScaling *scaling)
{
	scaling->dims = scaling->out_dims = DatumGetInt32(fields->values[LENGTH]);
	knn_require(fields->model,
				!fields->nulls[LENGTH] && scaling->dims >= 0 && scaling->dims <= 65536, "length");
	scaling->knots = get_floats(fields, KNOTS, "knots", (int64) scaling->dims * KB_KNOTS, NULL);
	scaling->shift = get_floats(fields, SHIFT, "shift", scaling->dims, NULL);
	scaling->gain = get_floats(fields, GAIN, "gain", scaling->dims, NULL);
	scaling->matrix = get_floats(fields, MATRIX, "matrix", scaling->dims, &scaling->out_dims);
	knn_require(fields->model, (scaling->shift == NULL) == (scaling->gain == NULL), "gain");
	knn_require(fields->model, scaling->out_dims <= scaling->dims, "matrix");
}

/* Format 1 has numbers or one vector, and no prediction for a row with a NULL among them. */
static void
infer_schema(KnnMetadata *metadata)
{
	KnnSchema *schema = &metadata->schema;
	const int count = list_length(metadata->request.features);
	const KnnKind kind = count > 1                                           ? KNN_NUMBER
						 : kb_metric_on_bits(metadata->candidates[0].metric) ? KNN_BITS
																			 : KNN_VECTOR;

	*schema = (KnnSchema){palloc(count * sizeof(KnnColumn)), count, .skips_nulls = true};
	for (int i = 0; i < count; i++)
		schema->columns[i] = (KnnColumn){list_nth(metadata->request.features, i),
										 NULL,
										 count > 1 ? "number" : "vector",
										 NAN,
										 kind,
										 count > 1 ? 1 : metadata->scaling.dims};
	knn_measure_schema(schema);
	metadata->calibration = KB_UNCALIBRATED;
	metadata->duplicates = (KbDuplicates){1, 1};
}

static KnnMetadata *
parse_metadata(Oid model, HeapTupleHeader header)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc descriptor = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), -1);
	KnnMetadata *metadata = palloc0(sizeof *metadata);
	Fields fields = {.model = model};
	ArrayType *strings;

	knn_require(model, descriptor->natts == FIELD_COUNT, "format");
	heap_deform_tuple(&tuple, descriptor, fields.values, fields.nulls);
	ReleaseTupleDesc(descriptor);
	metadata->format = DatumGetInt32(fields.values[FORMAT]);
	if (metadata->format < 1 || metadata->format > KNN_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has format %d, and this version reads formats 1 to %d",
					   get_rel_name(model), metadata->format, KNN_FORMAT));
	knn_require(model, !fields.nulls[NUMBERS], "numbers");
	knn_require(model, !fields.nulls[TRAIN], "train");
	knn_require(model, !fields.nulls[FEATURES], "features");
	knn_require(model, !fields.nulls[LABEL], "label");
	knn_require(model, !fields.nulls[SCORE], "score");

	metadata->request =
		(KnnRequest){.train = get_text(&fields, TRAIN),
					 .features = knn_name_list(fields.values[FEATURES]),
					 .label = get_text(&fields, LABEL),
					 .id = get_text(&fields, ID),
					 .k = fields.nulls[K] ? 0 : kb_check_k(DatumGetInt32(fields.values[K])),
					 .scale = get_text(&fields, SCALE),
					 .metric = get_text(&fields, METRIC),
					 .weights = get_text(&fields, WEIGHTS),
					 .score = kb_parse_word("score", get_text(&fields, SCORE), knn_score_names)};
	knn_require(model, metadata->request.features != NIL, "features");
	get_scaling(&fields, &metadata->scaling);
	strings = fields.nulls[STRINGS] ? NULL : DatumGetArrayTypePCopy(fields.values[STRINGS]);
	knn_unpack(model, metadata, DatumGetArrayTypeP(fields.values[NUMBERS]), strings);
	if (metadata->format == 1)
	{
		infer_schema(metadata);
		metadata->confusion = strings;
	}
	metadata->schema.label.name = metadata->request.label;
	/* A model of format 1 may have no rows, and then has no length. */
	knn_require(model,
				(metadata->format == 1 && metadata->scaling.dims == 0) ||
					metadata->scaling.dims ==
						(metadata->one_hot
							 ? kb_one_hot_dims(metadata->one_hot, metadata->schema.dims)
							 : metadata->schema.dims),
				"length");
	return metadata;
}

KnnMetadata *
knn_read_metadata(FunctionCallInfo fcinfo, Oid model)
{
	const char *table = kb_table_sql(model);
	MemoryContext caller = CurrentMemoryContext;
	KnnMetadata *metadata;
	KbColumn column;
	bool null;

	if (!kb_find_column(model, "recipe", &column) || column.type != knn_metadata_type(fcinfo))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a model", get_rel_name(model)),
				errhint("knn_train makes a model. knn_classify works on a table as it is."));

	SPI_connect();
	SPI_execute(
		psprintf("SELECT recipe FROM %s WHERE features IS NULL AND recipe IS DISTINCT FROM NULL",
				 table),
		true, 2);
	if (SPI_processed != 1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("model \"%s\" has %s recipe", get_rel_name(model),
				   SPI_processed == 0 ? "no" : "more than one"),
			errdetail(
				"A model has one row with a recipe and no features, which its readers must be able to see."));
	MemoryContextSwitchTo(caller);
	metadata = parse_metadata(model, DatumGetHeapTupleHeader(SPI_getbinval(
										 SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &null)));
	SPI_finish();
	return metadata;
}

KnnPoint
knn_encode(const KnnMetadata *metadata, const KbTrees *trees, KnnPoint point)
{
	const int dims = trees->count > 0 ? kb_trees_dims(trees) : metadata->scaling.out_dims;
	const double *x = point.data;
	double *work;

	if (metadata->schema.bits)
		return point;
	work = palloc(sizeof(double) * (trees->count > 0 ? dims : 3 * metadata->scaling.dims));
	if (trees->count > 0)
	{
		kb_trees_encode(trees, x, work);
		return (KnnPoint){work, dims * (int) sizeof(double), dims};
	}
	if (metadata->one_hot != NULL)
	{
		kb_one_hot_encode(metadata->one_hot, point.length, x, work);
		x = work;
	}
	return (KnnPoint){kb_scale(&metadata->scaling, x, work + metadata->scaling.dims),
					  dims * (int) sizeof(double), dims};
}

const char *
knn_class_name(KbClasses *classes, int number)
{
	static const char *const settings[][2] = {{"DateStyle", "ISO"},
											  {"IntervalStyle", "postgres"},
											  {"TimeZone", "GMT"},
											  {"extra_float_digits", "1"},
											  {"bytea_output", "hex"}};
	const int level = NewGUCNestLevel();
	const char *name;

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	name = kb_class_string(classes, number);
	AtEOXact_GUC(true, level);
	return name;
}

int
knn_compare_classes(const void *left, const void *right)
{
	return strcmp(((const KnnClass *) left)->name, ((const KnnClass *) right)->name);
}

int
knn_find_class(const KnnMetadata *metadata, const char *name)
{
	const KnnClass *found =
		metadata->class_count == 0
			? NULL
			: bsearch(&(KnnClass){name}, metadata->classes, metadata->class_count, sizeof *found,
					  knn_compare_classes);

	return found ? (int) (found - metadata->classes) : -1;
}

double
knn_vote_key(KnnPoint stored, double label)
{
	label += 0.0;
	return (double) (kb_mix(kb_hash_point(stored.data, stored.bytes) +
							kb_hash_point(&label, sizeof label)) >>
					 12);
}
