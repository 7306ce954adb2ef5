/* What can be asked of a trained model. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "learn/answer.h"
#include "learn/confusion.h"
#include "learn/options.h"
#include "learn/recipe.h"
#include "learn/rowquery.h"

typedef struct Model
{
	const KnnRecipe *recipe;
	const KnnCandidate *choice;
	KnnSource *source;
	KnnFinder *finder;
	KnnRowQuery *row_query;
	Oid query_type;
	double *work;
} Model;

static Model *
open_model(FunctionCallInfo fcinfo)
{
	Oid table = PG_GETARG_OID(0);
	Model *model = knn_kept_state(fcinfo, table);
	MemoryContext caller = CurrentMemoryContext;

	if (model != NULL)
		return model;
	model = knn_keep_state(fcinfo, table, sizeof *model);
	model->recipe = knn_read_recipe(fcinfo, table);
	model->choice = &model->recipe->candidates[0];
	model->source = knn_source(fcinfo, table, "features");
	knn_source_set_label(model->source, "label", model->recipe->request.score == KNN_RMSE);
	model->finder = knn_finder_new(
		model->source, kb_parse_metric(kb_metric_name(model->choice->metric), model->source->bits));
	model->row_query =
		knn_row_query_new(model->recipe->request.features, knn_vector_type(model->source));
	model->query_type = kb_argument_type(fcinfo, 1);
	model->work = palloc(sizeof(double) * 2 * model->recipe->scaling.dims);
	MemoryContextSwitchTo(caller);
	return model;
}

static Model *
open_model_of_kind(FunctionCallInfo fcinfo, bool regression)
{
	Model *model = open_model(fcinfo);

	if ((model->source->classes == NULL) != regression)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is a %s model", get_rel_name(model->source->table),
				   regression ? "classification" : "regression"),
			errhint("A model trained with score => 'rmse' predicts numbers; any other, classes."));
	return model;
}

static void
require_vector_type(const Model *model, Oid type)
{
	if (type != knn_vector_type(model->source))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("model \"%s\" takes a query of type %s, not %s",
					   get_rel_name(model->source->table),
					   format_type_be(knn_vector_type(model->source)), format_type_be(type)));
}

static Datum
scale_vector(const Model *model, Datum vector)
{
	const KbScaling *scaling = &model->recipe->scaling;
	KnnPoint point;

	vector = PointerGetDatum(PG_DETOAST_DATUM(vector));
	point = knn_point(model->source, vector);
	if (scaling->dims == 0)
		return vector;
	if (point.length != scaling->dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("model \"%s\" takes a query of length %d, not %d",
					   get_rel_name(model->source->table), scaling->dims, point.length));
	if (model->source->bits)
		return vector;
	return knn_point_array(kb_scale(scaling, point.data, model->work), scaling->out_dims);
}

/* The query argument, scaled. False for a row with a NULL feature. */
static bool
read_query(FunctionCallInfo fcinfo, const Model *model, Datum *vector)
{
	*vector = PG_GETARG_DATUM(1);
	if (model->query_type == TEXTOID)
		*vector = knn_parse_vector(model->source, PG_GETARG_TEXT_PP(1));
	else if (model->query_type != RECORDOID)
		require_vector_type(model, model->query_type);
	else if (!knn_row_vector(model->row_query, *vector, vector))
		return false;
	*vector = scale_vector(model, *vector);
	return true;
}

/* With `own`, the vector is that of a stored row with that label, which does not vote. */
static KnnNeighbors
seat_voters(const Model *model, Datum vector, const double *own)
{
	int k = model->choice->k;
	KnnNeighbors found =
		knn_find(model->finder, knn_point(model->source, vector), vector, k + (own != NULL));

	if (own != NULL)
		found.count = kb_vote_leave_out(found.voters, found.count, *own, false);
	found.count = kb_vote_weigh(found.voters, found.count, k, model->choice->by_distance);
	return found;
}

static KnnNeighbors
seat_for_query(FunctionCallInfo fcinfo, const Model *model)
{
	Datum vector;

	return read_query(fcinfo, model, &vector) ? seat_voters(model, vector, NULL)
											  : (KnnNeighbors){0};
}

PG_FUNCTION_INFO_V1(knn_predict);
Datum
knn_predict(PG_FUNCTION_ARGS)
{
	const Model *model = open_model(fcinfo);

	return knn_answer_label(fcinfo, model->source, seat_for_query(fcinfo, model));
}

PG_FUNCTION_INFO_V1(knn_model_proba);
Datum
knn_model_proba(PG_FUNCTION_ARGS)
{
	const Model *model = open_model_of_kind(fcinfo, false);

	return knn_answer_probabilities(fcinfo, model->source, seat_for_query(fcinfo, model));
}

PG_FUNCTION_INFO_V1(knn_model_regress);
Datum
knn_model_regress(PG_FUNCTION_ARGS)
{
	return knn_answer_mean(fcinfo, seat_for_query(fcinfo, open_model_of_kind(fcinfo, true)));
}

PG_FUNCTION_INFO_V1(knn_scale);
Datum
knn_scale(PG_FUNCTION_ARGS)
{
	const Model *model = open_model(fcinfo);
	Datum vector;

	require_vector_type(model, FLOAT8ARRAYOID);
	if (!read_query(fcinfo, model, &vector))
		PG_RETURN_NULL();
	return vector;
}

typedef struct Explanation
{
	const Model *model;
	text **ids;
} Explanation;

/* At one distance, by label and then by id, so that the order of the rows leaves no trace. */
static int
compare_neighbors(const void *left, const void *right, void *state)
{
	const Explanation *explanation = state;
	const KbClasses *classes = explanation->model->source->classes;
	const KbNeighbor *a = left, *b = right;
	const text *a_id = explanation->ids[a->row], *b_id = explanation->ids[b->row];

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	if (a->value != b->value && classes != NULL)
		return kb_class_order(classes)->precedes(kb_class_order(classes)->state, (int) a->value,
												 (int) b->value)
				   ? -1
				   : 1;
	if (a->value != b->value)
		return a->value < b->value ? -1 : 1;
	if (a_id == NULL || b_id == NULL)
		return (a_id == NULL) - (b_id == NULL);
	if (VARSIZE(a_id) != VARSIZE(b_id))
		return VARSIZE(a_id) < VARSIZE(b_id) ? -1 : 1;
	return memcmp(a_id, b_id, VARSIZE(a_id));
}

PG_FUNCTION_INFO_V1(knn_neighbors);
Datum
knn_neighbors(PG_FUNCTION_ARGS)
{
	const Model *model = open_model(fcinfo);
	KnnNeighbors seated;
	double total = 0;

	model->source->id = "id::pg_catalog.text";
	seated = seat_for_query(fcinfo, model);
	kb_begin_rows(fcinfo);
	if (seated.count > 0)
		qsort_interruptible(seated.voters, seated.count, sizeof(KbNeighbor), compare_neighbors,
							&(Explanation){model, seated.ids});
	for (int i = 0; i < seated.count; i++)
		total += seated.voters[i].weight;
	for (int i = 0; i < seated.count; i++)
	{
		const KbNeighbor *voter = &seated.voters[i];
		const text *id = seated.ids[voter->row];

		kb_add_row(fcinfo,
				   (Datum[]){PointerGetDatum(id), knn_value_text(model->source, voter->value),
							 Float8GetDatum(voter->distance),
							 Float8GetDatum(voter->weight / total)},
				   (bool[4]){id == NULL});
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(knn_evaluate);
Datum
knn_evaluate(PG_FUNCTION_ARGS)
{
	const KnnRecipe *recipe = knn_read_recipe(fcinfo, PG_GETARG_OID(0));

	kb_begin_rows(fcinfo);
	for (int i = 0; i < recipe->candidate_count; i++)
	{
		const KnnCandidate *candidate = &recipe->candidates[i];
		Datum values[7] = {CStringGetTextDatum(knn_scale_names[candidate->scale]),
						   Int32GetDatum(candidate->k),
						   CStringGetTextDatum(knn_weights_name(candidate->by_distance)),
						   [6] = CStringGetTextDatum(kb_metric_name(candidate->metric))};
		bool nulls[7] = {false};

		for (int score = 0; score < KNN_SCORE_COUNT; score++)
		{
			values[3 + score] = Float8GetDatum(candidate->scores[score]);
			nulls[3 + score] = isnan(candidate->scores[score]);
		}
		kb_add_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

typedef struct Examination
{
	const Model *model;
	const KnnSource *test; /* the model's own source, for leave-one-out */
	KnnConfusion confusion;
} Examination;

static bool
examine_row(void *state, const Datum *values, const bool *nulls)
{
	Examination *examination = state;
	const Model *model = examination->model;
	double actual = knn_value(examination->test, values[1]);
	KnnNeighbors seated = {0};

	if (examination->test == model->source)
		seated = seat_voters(model, values[0], &actual);
	else if (!nulls[0])
		seated = seat_voters(model, scale_vector(model, values[0]), NULL);
	if (seated.count > 0)
		kb_vote_tally(seated.voters, seated.count, kb_class_order(model->source->classes));
	knn_confusion_add(&examination->confusion, (int) actual,
					  seated.count > 0 ? (int) seated.voters[0].value : KNN_NO_CLASS, 1);
	return true;
}

/* Keeps the rows that have a NULL feature, with a NULL vector. */
static KnnSource *
test_source(FunctionCallInfo fcinfo, const Model *model, Oid table)
{
	KnnSource *test = knn_request_source(fcinfo, &model->recipe->request, table);

	require_vector_type(model, knn_vector_type(test));
	test->vector = psprintf("CASE WHEN %s THEN %s END", test->filter, test->vector);
	test->filter = "true";
	knn_source_set_label(test, model->recipe->request.label, false);
	return test;
}

PG_FUNCTION_INFO_V1(knn_confusion);
Datum
knn_confusion(PG_FUNCTION_ARGS)
{
	Examination examination;
	const Model *model;
	const KnnSource *test;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	model = open_model_of_kind(fcinfo, false);
	if (PG_ARGISNULL(1) && model->recipe->confusion != NULL)
	{
		knn_return_confusion(fcinfo, model->recipe->confusion);
		return (Datum) 0;
	}
	test = PG_ARGISNULL(1) ? model->source : test_source(fcinfo, model, PG_GETARG_OID(1));
	examination =
		(Examination){model, test, knn_confusion_new(test->classes, model->source->classes)};
	kb_read_rows(&(KbQuery){knn_source_sql(test, test->vector)}, examine_row, &examination);
	knn_return_confusion(fcinfo, knn_confusion_cells(&examination.confusion));
	return (Datum) 0;
}
