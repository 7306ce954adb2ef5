/* The SQL functions that use a trained model. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "learn/search.h"
#include "learn/confusion.h"
#include "learn/metadata.h"
#include "learn/row_query.h"

typedef struct Model
{
	const KnnMetadata *metadata;
	const KnnCandidate *choice;
	KnnReader *reader;
	KnnSearch *search;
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
	model->metadata = knn_read_metadata(fcinfo, table);
	model->choice = &model->metadata->candidates[0];
	model->reader = knn_reader(fcinfo, table, list_make1("features"));
	knn_reader_set_label(model->reader, "label", model->metadata->request.score == KNN_RMSE);
	model->search = knn_search_new(
		model->reader, kb_parse_metric(kb_metric_name(model->choice->metric), model->reader->bits));
	model->row_query =
		knn_row_query_new(model->metadata->request.features, knn_vector_type(model->reader));
	model->query_type = kb_argument_type(fcinfo, 1);
	model->work = palloc(sizeof(double) * 2 * model->metadata->scaling.dims);
	MemoryContextSwitchTo(caller);
	return model;
}

static Model *
open_model_of_kind(FunctionCallInfo fcinfo, bool regression)
{
	Model *model = open_model(fcinfo);

	if ((model->reader->classes == NULL) != regression)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is a %s model", get_rel_name(model->reader->table),
				   regression ? "classification" : "regression"),
			errhint("A model trained with score => 'rmse' predicts numbers; any other, classes."));
	return model;
}

static void
require_vector_type(const Model *model, Oid type)
{
	if (type != knn_vector_type(model->reader))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("model \"%s\" takes a query of type %s, not %s",
					   get_rel_name(model->reader->table),
					   format_type_be(knn_vector_type(model->reader)), format_type_be(type)));
}

static Datum
scale_vector(const Model *model, Datum vector)
{
	const KbScaling *scaling = &model->metadata->scaling;
	KnnPoint point;

	vector = PointerGetDatum(PG_DETOAST_DATUM(vector));
	point = knn_point(model->reader, vector);
	if (scaling->dims == 0)
		return vector;
	if (point.length != scaling->dims)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("model \"%s\" takes a query of length %d, not %d",
					   get_rel_name(model->reader->table), scaling->dims, point.length));
	if (model->reader->bits)
		return vector;
	return knn_point_array(kb_scale(scaling, point.data, model->work), scaling->out_dims);
}

/* The query argument, scaled. False for a row with a NULL feature. */
static bool
read_query(FunctionCallInfo fcinfo, const Model *model, Datum *vector)
{
	*vector = PG_GETARG_DATUM(1);
	if (model->query_type == TEXTOID)
		*vector = knn_parse_vector(model->reader, PG_GETARG_TEXT_PP(1));
	else if (model->query_type != RECORDOID)
		require_vector_type(model, model->query_type);
	else if (!knn_row_vector(model->row_query, *vector, vector))
		return false;
	*vector = scale_vector(model, *vector);
	return true;
}

/* With `own`, the vector is that of a stored row with that label, which does not vote. */
static KnnNeighbors
find_voters(const Model *model, Datum vector, const double *own)
{
	int k = model->choice->k;
	KnnNeighbors found =
		knn_find(model->search, knn_point(model->reader, vector), vector, k + (own != NULL));

	if (own != NULL)
		found.count = kb_vote_leave_out(found.voters, found.count, *own, false);
	found.count = kb_vote_weigh(found.voters, found.count, k, model->choice->by_distance);
	return found;
}

static KnnNeighbors
voters_for_query(FunctionCallInfo fcinfo, const Model *model)
{
	Datum vector;

	return read_query(fcinfo, model, &vector) ? find_voters(model, vector, NULL)
											  : (KnnNeighbors){0};
}

PG_FUNCTION_INFO_V1(knn_predict);
Datum
knn_predict(PG_FUNCTION_ARGS)
{
	return knn_return_label(fcinfo, voters_for_query(fcinfo, open_model(fcinfo)));
}

PG_FUNCTION_INFO_V1(knn_model_proba);
Datum
knn_model_proba(PG_FUNCTION_ARGS)
{
	return knn_return_probabilities(fcinfo,
									voters_for_query(fcinfo, open_model_of_kind(fcinfo, false)));
}

PG_FUNCTION_INFO_V1(knn_model_regress);
Datum
knn_model_regress(PG_FUNCTION_ARGS)
{
	return knn_return_mean(fcinfo, voters_for_query(fcinfo, open_model_of_kind(fcinfo, true)));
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

/* At one distance, by label and then by id, so that the order of the rows leaves no trace. */
static int
compare_neighbors(const void *left, const void *right, void *state)
{
	const KnnNeighbors *order = state;
	const KbNeighbor *a = left, *b = right;
	const text *a_id = order->ids[a->row], *b_id = order->ids[b->row];

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	if (a->value != b->value)
		return order->classes ? kb_class_compare(order->classes, (int) a->value, (int) b->value)
							  : kb_compare(a->value, b->value);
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
	KnnNeighbors weighted;
	double total = 0;

	model->reader->id = "id::pg_catalog.text";
	weighted = voters_for_query(fcinfo, model);
	kb_begin_rows(fcinfo);
	if (weighted.count > 0)
		qsort_interruptible(weighted.voters, weighted.count, sizeof(KbNeighbor), compare_neighbors,
							&weighted);
	for (int i = 0; i < weighted.count; i++)
		total += weighted.voters[i].weight;
	for (int i = 0; i < weighted.count; i++)
	{
		const KbNeighbor *voter = &weighted.voters[i];
		const text *id = weighted.ids[voter->row];

		kb_add_row(fcinfo,
				   (Datum[]){PointerGetDatum(id), knn_value_text(weighted.classes, voter->value),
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
	const KnnMetadata *metadata = knn_read_metadata(fcinfo, PG_GETARG_OID(0));

	kb_begin_rows(fcinfo);
	for (int i = 0; i < metadata->candidate_count; i++)
	{
		const KnnCandidate *candidate = &metadata->candidates[i];
		Datum values[7] = {CStringGetTextDatum(knn_scale_names[candidate->scale]),
						   Int32GetDatum(candidate->k),
						   CStringGetTextDatum(knn_weights_names[candidate->by_distance]),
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

typedef struct Evaluation
{
	const Model *model;
	const KnnReader *test; /* the model's own reader, for leave-one-out */
	KnnConfusion confusion;
} Evaluation;

static bool
evaluate_row(void *state, const Datum *values, const bool *nulls)
{
	Evaluation *evaluation = state;
	const Model *model = evaluation->model;
	double actual = knn_value(evaluation->test, values[1]);
	KnnNeighbors weighted = {0};

	if (evaluation->test == model->reader)
		weighted = find_voters(model, values[0], &actual);
	else if (!nulls[0])
		weighted = find_voters(model, scale_vector(model, values[0]), NULL);
	if (weighted.count > 0)
		kb_vote_tally(weighted.voters, weighted.count, kb_class_order(model->reader->classes));
	knn_confusion_add(&evaluation->confusion, (int) actual,
					  weighted.count > 0 ? (int) weighted.voters[0].value : KNN_NO_CLASS, 1);
	return true;
}

/* Keeps the rows that have a NULL feature, with a NULL vector. */
static KnnReader *
test_reader(FunctionCallInfo fcinfo, const Model *model, Oid table)
{
	KnnReader *test = knn_reader(fcinfo, table, model->metadata->request.features);

	require_vector_type(model, knn_vector_type(test));
	test->vector = psprintf("CASE WHEN %s THEN %s END", test->filter, test->vector);
	test->filter = "true";
	knn_reader_set_label(test, model->metadata->request.label, false);
	return test;
}

PG_FUNCTION_INFO_V1(knn_confusion);
Datum
knn_confusion(PG_FUNCTION_ARGS)
{
	Evaluation evaluation;
	const Model *model;
	const KnnReader *test;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	model = open_model_of_kind(fcinfo, false);
	if (PG_ARGISNULL(1) && model->metadata->confusion != NULL)
	{
		knn_return_confusion(fcinfo, model->metadata->confusion);
		return (Datum) 0;
	}
	test = PG_ARGISNULL(1) ? model->reader : test_reader(fcinfo, model, PG_GETARG_OID(1));
	evaluation =
		(Evaluation){model, test, knn_confusion_new(test->classes, model->reader->classes)};
	kb_read_rows(&(KbQuery){knn_reader_sql(test, test->vector)}, evaluate_row, &evaluation);
	knn_return_confusion(fcinfo, knn_confusion_cells(&evaluation.confusion));
	return (Datum) 0;
}
