/* Converts model metadata to and from the SQL type knn_recipe, and validates it. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "learn/metadata.h"

#define FORMAT_VERSION 1

/* A candidate is stored as its scale, metric, k, weights and scores. */
#define CANDIDATE_WIDTH (4 + KNN_SCORE_COUNT)

const char *const knn_scale_names[] = {"none",          "standard", "weighted", "rank",
									   "weighted_rank", "nca",      "auto",     NULL};
const char *const knn_score_names[] = {"accuracy", "balanced_accuracy", "rmse", NULL};

/* The attributes of the SQL type knn_recipe. */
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
	CANDIDATES,
	CONFUSION,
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

Datum
knn_name_array(List *names)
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
knn_metadata_datum(FunctionCallInfo fcinfo, const KnnMetadata *metadata)
{
	const KnnRequest *request = &metadata->request;
	const KbScaling *scaling = &metadata->scaling;
	double *table = palloc(sizeof(double) * CANDIDATE_WIDTH * metadata->candidate_count);
	Fields fields = {.values = {[FORMAT] = Int32GetDatum(FORMAT_VERSION),
								[FEATURES] = knn_name_array(request->features),
								[K] = Int32GetDatum(request->k),
								[LENGTH] = Int32GetDatum(scaling->dims),
								[CONFUSION] = PointerGetDatum(metadata->confusion)},
					 .nulls = {[K] = request->k == 0, [CONFUSION] = metadata->confusion == NULL}};

	for (size_t i = 0; i < (size_t) metadata->candidate_count; i++)
	{
		const KnnCandidate *candidate = &metadata->candidates[i];
		double *row = table + i * CANDIDATE_WIDTH;

		row[0] = candidate->scale;
		row[1] = candidate->metric;
		row[2] = candidate->k;
		row[3] = candidate->by_distance;
		memcpy(row + 4, candidate->scores, sizeof candidate->scores);
	}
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
	put_floats(&fields, CANDIDATES, table, metadata->candidate_count * CANDIDATE_WIDTH);
	return HeapTupleGetDatum(heap_form_tuple(
		lookup_rowtype_tupdesc_copy(knn_metadata_type(fcinfo), -1), fields.values, fields.nulls));
}

/* A model's owner can write anything into its metadata. */
static void
require(const Fields *fields, bool valid, const char *field)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the recipe of model \"%s\" is damaged", get_rel_name(fields->model)),
				errdetail("Its field \"%s\" is not valid.", field),
				errhint("Drop the model and train it again."));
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
	require(fields,
			ARR_NDIM(array) == 1 && !ARR_HASNULL(array) && width > 0 &&
				ARR_DIMS(array)[0] >= width &&
				(rows ? ARR_DIMS(array)[0] % width == 0 : ARR_DIMS(array)[0] == width),
			name);
	if (rows != NULL)
		*rows = (int) (ARR_DIMS(array)[0] / width);
	return (const double *) ARR_DATA_PTR(array);
}

static void
get_scaling(const Fields *fields, KbScaling *scaling)
{
	scaling->dims = scaling->out_dims = DatumGetInt32(fields->values[LENGTH]);
	require(fields, !fields->nulls[LENGTH] && scaling->dims >= 0 && scaling->dims <= 65536,
			"length");
	scaling->knots = get_floats(fields, KNOTS, "knots", (int64) scaling->dims * KB_KNOTS, NULL);
	scaling->shift = get_floats(fields, SHIFT, "shift", scaling->dims, NULL);
	scaling->gain = get_floats(fields, GAIN, "gain", scaling->dims, NULL);
	scaling->matrix = get_floats(fields, MATRIX, "matrix", scaling->dims, &scaling->out_dims);
	require(fields, (scaling->shift == NULL) == (scaling->gain == NULL), "gain");
	require(fields, scaling->out_dims <= scaling->dims, "matrix");
}

static void
get_candidates(const Fields *fields, KnnMetadata *metadata)
{
	const double *row =
		get_floats(fields, CANDIDATES, "candidates", CANDIDATE_WIDTH, &metadata->candidate_count);

	require(fields, row != NULL, "candidates");
	metadata->candidates = palloc(metadata->candidate_count * sizeof(KnnCandidate));
	for (int i = 0; i < metadata->candidate_count; i++, row += CANDIDATE_WIDTH)
	{
		require(fields,
				row[0] >= 0 && row[0] <= KNN_SCALE_NCA && row[1] >= 0 && row[1] <= KB_JACCARD &&
					(int) row[1] != KB_INNER && row[2] >= 1 && row[2] <= KB_MAX_K,
				"candidates");
		metadata->candidates[i] =
			(KnnCandidate){(KnnScale) row[0], (KbMetric) row[1], (int) row[2], row[3] != 0, {0}};
		memcpy(metadata->candidates[i].scores, row + 4, sizeof metadata->candidates[i].scores);
	}
}

static KnnMetadata *
parse_metadata(Oid model, HeapTupleHeader header)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc descriptor = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), -1);
	KnnMetadata *metadata = palloc0(sizeof *metadata);
	Fields fields = {.model = model};

	require(&fields, descriptor->natts == FIELD_COUNT, "format");
	heap_deform_tuple(&tuple, descriptor, fields.values, fields.nulls);
	ReleaseTupleDesc(descriptor);
	if (DatumGetInt32(fields.values[FORMAT]) != FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("model \"%s\" has format %d, and this version reads format %d",
					   get_rel_name(model), DatumGetInt32(fields.values[FORMAT]), FORMAT_VERSION));
	require(&fields, !fields.nulls[TRAIN], "train");
	require(&fields, !fields.nulls[FEATURES], "features");
	require(&fields, !fields.nulls[LABEL], "label");
	require(&fields, !fields.nulls[SCORE], "score");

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
	require(&fields, metadata->request.features != NIL, "features");
	get_scaling(&fields, &metadata->scaling);
	get_candidates(&fields, metadata);
	if (!fields.nulls[CONFUSION])
		metadata->confusion = DatumGetArrayTypePCopy(fields.values[CONFUSION]);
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
