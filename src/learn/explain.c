/* The SQL functions that describe a model: its columns, its candidates, and the causes of an
 * answer. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "core/math/random.h"
#include "learn/model.h"

PG_FUNCTION_INFO_V1(knn_features);
Datum
knn_features(PG_FUNCTION_ARGS)
{
	const KnnMetadata *metadata = knn_read_metadata(fcinfo, PG_GETARG_OID(0));
	const KnnSchema *schema = &metadata->schema;

	kb_begin_rows(fcinfo);
	for (const KnnColumn *column = schema->columns; column < schema->columns + schema->count;
		 column++)
	{
		const bool used = column->kind != KNN_UNUSED && !column->constant;

		kb_add_row(fcinfo,
				   (Datum[]){CStringGetTextDatum(column->name),
							 column->type ? CStringGetTextDatum(column->type) : 0,
							 BoolGetDatum(used), CStringGetTextDatum(column->reason),
							 Float8GetDatum(column->importance)},
				   (bool[]){false, column->type == NULL, false, false,
							!used || isnan(column->importance)});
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

		for (size_t score = 0; score < lengthof(candidate->scores); score++)
		{
			values[3 + score] = Float8GetDatum(candidate->scores[score]);
			nulls[3 + score] = isnan(candidate->scores[score]);
		}
		kb_add_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

/* The probability of a class at a point, or the predicted target. NaN if there is no answer. */
static double
answer_at(KnnModel *model, KnnPoint point, double class_number, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const KnnVote vote = knn_predict_point(model, point);
	const double answer = vote.count == 0  ? NAN
						  : model->classes ? knn_probability_of(model, vote, class_number)
										   : vote.value;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return answer;
}

/*
 * Shapley values, by sampling (Strumbelj and Kononenko, 2014). Each background row is turned into
 * the query a column at a time, in random order, and a column is credited with the change that it
 * makes in the answer. So the effects add up to the answer less the background's mean answer.
 */
static double *
sample_effects(KnnModel *model, KnnPoint query, double class_number, const int *starts)
{
	const KnnMetadata *metadata = model->metadata;
	const KnnSchema *schema = &metadata->schema;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "knn explain", ALLOCSET_DEFAULT_SIZES);
	double *effects = palloc0(schema->count * sizeof *effects), *x = palloc(query.bytes);
	int *order = palloc0(schema->count * sizeof *order);
	const KnnPoint point = {x, query.bytes, query.length};
	KbRandom random = kb_random(0, 0);

	for (size_t n = 0; n < (size_t) metadata->background_count; n++)
	{
		double before;

		for (int i = 0; i < schema->count; i++)
		{
			const int j = (int) kb_random_below(&random, i + 1);

			order[i] = order[j];
			order[j] = i;
		}
		memcpy(x, metadata->background + n * schema->dims, query.bytes);
		before = answer_at(model, point, class_number, scratch);
		for (int step = 0; step < schema->count; step++)
		{
			const int i = order[step];
			const size_t bytes = (starts[i + 1] - starts[i]) * sizeof *x;
			const double *wanted = (const double *) query.data + starts[i];
			double after;

			if (memcmp(x + starts[i], wanted, bytes) == 0)
				continue;
			memcpy(x + starts[i], wanted, bytes);
			after = answer_at(model, point, class_number, scratch);
			effects[i] += (after - before) / metadata->background_count;
			before = after;
		}
	}
	MemoryContextDelete(scratch);
	return effects;
}

/* Column i of the query as text, or NULL. */
static const char *
query_value(const KnnModel *model, KnnPoint query, int i, const int *starts)
{
	const int position = model->binding ? knn_bound_position(model->binding, i) : -1;
	const int width = starts[i + 1] - starts[i];
	const double *x = (const double *) query.data + starts[i];
	Oid type, output;
	bool varlena;
	Datum value;

	if (model->binding != NULL && (position < 0 || model->nulls[position]))
		return NULL;
	if (model->binding != NULL)
	{
		type = TupleDescAttr(model->descriptor, position)->atttypid;
		value = model->values[position];
	}
	else if (model->metadata->schema.columns[i].kind == KNN_NUMBER)
		return TextDatumGetCString(knn_value_text(NULL, *x));
	else
	{
		type = knn_vector_type(model->reader);
		value = model->reader->bits ? knn_point_datum(true, query) : knn_point_array(x, width);
	}
	getTypeOutputInfo(type, &output, &varlena);
	return OidOutputFunctionCall(output, value);
}

typedef struct Effect
{
	double rank; /* first, for kb_compare_doubles */
	int column;
} Effect;

static int
strongest_first(const void *left, const void *right)
{
	const int order = kb_compare_doubles(left, right);

	return order ? order : ((const Effect *) left)->column - ((const Effect *) right)->column;
}

PG_FUNCTION_INFO_V1(knn_explain);
Datum
knn_explain(PG_FUNCTION_ARGS)
{
	KnnModel *model = knn_open_model(fcinfo);
	const KnnSchema *schema = &model->metadata->schema;
	const KnnPoint query = knn_read_query(fcinfo, model);
	const KnnVote vote = knn_predict_point(model, query);
	int *starts = palloc0((schema->count + 1) * sizeof *starts);
	Effect *order = palloc(schema->count * sizeof *order);
	const double *effects;

	if (model->metadata->format == 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("model \"%s\" was trained by a version that kept nothing to explain it by",
					   model->name),
				errhint("Train it again with knn_refresh."));
	kb_begin_rows(fcinfo);
	if (vote.count == 0)
		return (Datum) 0;
	for (int i = 0; i < schema->count; i++)
		starts[i + 1] =
			starts[i] + (schema->columns[i].kind == KNN_UNUSED ? 0 : schema->columns[i].width);
	effects = sample_effects(model, query, vote.value, starts);
	for (int i = 0; i < schema->count; i++)
		order[i] = (Effect){-fabs(effects[i]), i};
	qsort(order, schema->count, sizeof *order, strongest_first);
	for (int n = 0; n < schema->count; n++)
	{
		const int i = order[n].column;
		const char *value;

		if (schema->columns[i].kind == KNN_UNUSED || schema->columns[i].constant)
			continue;
		value = query_value(model, query, i, starts);
		kb_add_row(fcinfo,
				   (Datum[]){CStringGetTextDatum(schema->columns[i].name),
							 value ? CStringGetTextDatum(value) : 0, Float8GetDatum(effects[i])},
				   (bool[]){false, value == NULL, schema->bits || isnan(effects[i])});
	}
	return (Datum) 0;
}
