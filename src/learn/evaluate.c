/* The SQL functions that judge a model: on a test table, or on its own rows, each left out in turn.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "core/search/nearest.h"
#include "learn/model.h"
#include "types/allocator.h"

/* As a class number: the answer for a row that has none. */
#define NO_CLASS (-1)

/* Log loss takes no probability as less than this. */
#define LEAST_PROBABILITY 1e-15

/* A row that waits to be searched for with others. */
typedef struct Waiting
{
	NullableDatum id; /* text */
	double actual;
	KnnPoint encoded;
	bool stored; /* is it one of the model's, to be left out? */
} Waiting;

typedef struct Evaluation Evaluation;

struct Evaluation
{
	FunctionCallInfo fcinfo;
	KnnModel *model;
	MemoryContext context;

	/* Takes each row's class number or target, and its vote. */
	void (*take)(Evaluation *evaluation, NullableDatum id, double actual, KnnVote vote);

	Waiting *waiting;
	int waiting_count;
	MemoryContext waiting_context;

	/* Of the stored rows. */
	KbRowSet *class_rows; /* a point is a class number */
	double stored_rows;
	double stored_mean;
	int *numbers; /* of the metadata's classes, by place */

	/* Of the rows evaluated. */
	KbRowSet *confusion; /* a point is the actual class, and its value the predicted one */
	KbRoc roc;
	double rows;
	double log_loss;
	double squared_error;
	double absolute_error;
	double mean;
	double squared_deviation;
};

static Evaluation
begin_evaluation(FunctionCallInfo fcinfo, KnnModel *model)
{
	return (Evaluation){
		fcinfo,
		model,
		CurrentMemoryContext,
		.waiting = palloc(sizeof(Waiting) * KB_EXPECTED_QUERIES),
		.waiting_context =
			AllocSetContextCreate(CurrentMemoryContext, "knn waiting rows", ALLOCSET_DEFAULT_SIZES),
		.class_rows = kb_rowset_new(&kb_palloc, sizeof(double), true, INT_MAX, KB_CLASSES),
		.numbers = palloc0((model->metadata->class_count + 1) * sizeof(int)),
		.confusion = kb_rowset_new(&kb_palloc, sizeof(double), true, INT_MAX, KB_CLASSES),
		.roc = kb_roc_new(&kb_palloc)};
}

/* The model's rows: their features, their label or target, and their id as text. */
static KbQuery
stored_rows_query(const KnnModel *model, const char *features)
{
	const KnnReader *reader = model->reader;

	return (KbQuery){psprintf("SELECT %s, label%s, id::pg_catalog.text FROM %s WHERE %s", features,
							  model->classes ? "" : "::pg_catalog.float8", reader->table_sql,
							  reader->filter)};
}

static bool
count_stored_row(void *state, const Datum *values, const bool *nulls)
{
	Evaluation *evaluation = state;
	KnnModel *model = evaluation->model;
	const double value = knn_value(model->reader, values[1]);

	evaluation->stored_mean += (value - evaluation->stored_mean) / ++evaluation->stored_rows;
	if (model->classes == NULL)
		return true;
	if (knn_class_place(model, (int) value) >= 0)
		evaluation->numbers[knn_class_place(model, (int) value)] = (int) value;
	MemoryContextSwitchTo(evaluation->context);
	kb_rowset_add(evaluation->class_rows, &value, 0, 1);
	return true;
}

static void
count_stored_rows(Evaluation *evaluation)
{
	const KbQuery query = stored_rows_query(evaluation->model, "NULL");

	if (evaluation->stored_rows == 0)
		kb_read_rows(&query, count_stored_row, evaluation);
}

/* The vote that training took without this row, if it kept one. */
static KnnVote
stored_vote(const Evaluation *evaluation, KnnPoint point, double actual)
{
	KnnModel *model = evaluation->model;
	const KnnStoredVote *votes = model->metadata->votes, *end = votes + model->metadata->vote_count;
	const double key =
		knn_vote_key(point, model->classes ? knn_class_place(model, (int) actual) : actual);
	const KnnStoredVote *first =
							bsearch(&key, votes, end - votes, sizeof *votes, kb_compare_doubles),
						*last = first;
	KbNeighbor *tally;

	if (first == NULL || model->classes == NULL)
		return first ? (KnnVote){1, NULL, first->value} : (KnnVote){0};
	while (first > votes && first[-1].key == key)
		first--;
	while (last < end && last->key == key)
		last++;
	tally = palloc((last - first) * sizeof *tally);
	for (int c = 0; c < last - first; c++)
		tally[c] = (KbNeighbor){0, first[c].share, evaluation->numbers[(int) first[c].value]};
	return knn_decide(model, tally, (int) (last - first));
}

static KnnVote
vote_on_row(const Evaluation *evaluation, const Waiting *row)
{
	KnnModel *model = evaluation->model;
	KnnVote vote = {0};
	double own = row->actual;

	if (row->encoded.data == NULL)
		return vote;
	if (row->stored && model->metadata->vote_count > 0)
		vote = stored_vote(evaluation, row->encoded, row->actual);
	own -= model->residuals ? *(const double *) row->encoded.data : 0;
	return vote.count > 0 ? vote : knn_vote_at(model, row->encoded, row->stored ? &own : NULL);
}

static void
take_waiting_rows(Evaluation *evaluation)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(evaluation->waiting_context, "knn vote", ALLOCSET_DEFAULT_SIZES);
	const Waiting *end = evaluation->waiting + evaluation->waiting_count;
	const void *queries[KB_EXPECTED_QUERIES];
	int count = 0, length = 0;

	/* The rows of one table or one encoder have one length, unless they have been tampered with. */
	for (const Waiting *row = evaluation->waiting; row < end; row++)
		if (row->encoded.data != NULL && (count == 0 || row->encoded.length == length))
		{
			queries[count++] = row->encoded.data;
			length = row->encoded.length;
		}
	knn_expect(evaluation->model->search, queries, count, length, evaluation->model->choice->k + 1);
	for (const Waiting *row = evaluation->waiting; row < end; row++)
	{
		MemoryContextSwitchTo(scratch);
		evaluation->take(evaluation, row->id, row->actual, vote_on_row(evaluation, row));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(evaluation->waiting_context);
	evaluation->waiting_count = 0;
}

static void
add_waiting_row(Evaluation *evaluation, Waiting row)
{
	MemoryContext caller = MemoryContextSwitchTo(evaluation->waiting_context);

	if (!row.id.isnull)
		row.id.value = PointerGetDatum(DatumGetTextPCopy(row.id.value));
	if (row.encoded.data != NULL)
		row.encoded.data = memcpy(palloc(row.encoded.bytes), row.encoded.data, row.encoded.bytes);
	MemoryContextSwitchTo(caller);
	evaluation->waiting[evaluation->waiting_count++] = row;
	if (evaluation->waiting_count == KB_EXPECTED_QUERIES)
		take_waiting_rows(evaluation);
}

static bool
leave_row_out(void *state, const Datum *values, const bool *nulls)
{
	Evaluation *evaluation = state;
	const KnnReader *reader = evaluation->model->reader;

	add_waiting_row(evaluation, (Waiting){{values[2], nulls[2]},
										  knn_value(reader, values[1]),
										  knn_point(reader, values[0]),
										  true});
	return true;
}

static void
test_example(void *state, const KnnExample *example)
{
	Evaluation *evaluation = state;
	const KnnModel *model = evaluation->model;
	const KnnPoint point = example->point;

	add_waiting_row(evaluation, (Waiting){{0, true},
										  knn_value(model->reader, example->label),
										  point.data ? knn_encode(model->metadata,
																  &model->metadata->trees, point)
													 : point});
}

/* Passes each row of the test table to `take` or, with no table, each of the model's own. */
static void
evaluate(Evaluation *evaluation, Oid test)
{
	const KnnModel *model = evaluation->model;
	KnnExampleScan scan = {test, model->classes == NULL, .callback = test_example,
						   .state = evaluation};

	if (!OidIsValid(test))
	{
		const KbQuery query = stored_rows_query(model, model->reader->vector);

		if (model->metadata->vote_count > 0)
			count_stored_rows(evaluation);
		kb_read_rows(&query, leave_row_out, evaluation);
		take_waiting_rows(evaluation);
		return;
	}
	(void) kb_table_sql(test);
	if (model->classes != NULL)
	{
		const KbColumn label = kb_column(test, model->metadata->request.label);
		const Oid type = kb_column(model->reader->table, "label").base_type;

		scan.label =
			label.base_type == type
				? label.sql
				: psprintf("%s::pg_catalog.text::%s", label.sql,
						   format_type_extended(
							   type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	}
	if (model->metadata->scaling.dims > 0)
		knn_scan_examples(&model->metadata->schema, &scan);
	take_waiting_rows(evaluation);
}

static void
count_answer(Evaluation *evaluation, NullableDatum id, double actual, KnnVote vote)
{
	MemoryContextSwitchTo(evaluation->context);
	kb_rowset_add(evaluation->confusion, &actual, vote.count > 0 ? vote.value : NO_CLASS, 1);
}

static int
compare_cells(const void *left, const void *right, void *classes)
{
	const KbRow *a = left, *b = right;
	const int order = kb_class_compare(classes, (int) *a->x, (int) *b->x);

	return order ? order : kb_class_compare(classes, (int) a->value, (int) b->value);
}

/* Format 1 keeps a text[] of actual, predicted (or NULL) and count, cell after cell. */
static void
return_stored_confusion(FunctionCallInfo fcinfo, ArrayType *cells)
{
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(cells, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	for (int i = 0; i + 3 <= count; i += 3)
	{
		if (!nulls[i + 2])
			values[i + 2] = Int64GetDatum(pg_strtoint64(TextDatumGetCString(values[i + 2])));
		kb_add_row(fcinfo, values + i, nulls + i);
	}
}

PG_FUNCTION_INFO_V1(knn_confusion);
Datum
knn_confusion(PG_FUNCTION_ARGS)
{
	Evaluation evaluation;
	KbClasses *classes;
	KbRow *cells;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	evaluation = begin_evaluation(fcinfo, knn_open_model_of_kind(fcinfo, false));
	if (PG_ARGISNULL(1) && evaluation.model->metadata->confusion != NULL)
	{
		return_stored_confusion(fcinfo, evaluation.model->metadata->confusion);
		return (Datum) 0;
	}
	evaluation.take = count_answer;
	evaluate(&evaluation, PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1));

	classes = evaluation.model->classes;
	cells = evaluation.confusion->rows;
	qsort_interruptible(cells, evaluation.confusion->count, sizeof *cells, compare_cells, classes);
	for (const KbRow *cell = cells; cell < cells + evaluation.confusion->count; cell++)
		kb_add_row(fcinfo,
				   (Datum[]){knn_value_text(classes, *cell->x),
							 cell->value == NO_CLASS ? 0 : knn_value_text(classes, cell->value),
							 Int64GetDatum((int64) cell->copies)},
				   (bool[3]){false, cell->value == NO_CLASS});
	return (Datum) 0;
}

static void
return_answer(Evaluation *evaluation, NullableDatum id, double actual, KnnVote vote)
{
	KbClasses *classes = evaluation->model->classes;

	kb_add_row(evaluation->fcinfo,
			   (Datum[]){id.isnull ? 0 : knn_as_type_of(evaluation->fcinfo, 1, id.value),
						 knn_value_text(classes, actual),
						 vote.count > 0 ? knn_value_text(classes, vote.value) : 0,
						 Float8GetDatum(vote.probability)},
			   (bool[]){id.isnull, false, vote.count == 0, vote.count == 0 || classes == NULL});
}

/* Not strict where it has a second argument, which gives only the ids' type. */
PG_FUNCTION_INFO_V1(knn_cross_validate);
Datum
knn_cross_validate(PG_FUNCTION_ARGS)
{
	Evaluation evaluation;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	evaluation = begin_evaluation(fcinfo, knn_open_model(fcinfo));
	evaluation.take = return_answer;
	evaluate(&evaluation, InvalidOid);
	return (Datum) 0;
}

/* A row with no answer is not scored. */
static void
score_answer(Evaluation *evaluation, NullableDatum id, double actual, KnnVote vote)
{
	const double deviation = actual - evaluation->mean;

	if (vote.count == 0)
		return;
	evaluation->rows++;
	if (evaluation->model->classes != NULL)
	{
		evaluation->log_loss -=
			log(Max(LEAST_PROBABILITY, knn_probability_of(evaluation->model, vote, actual)));
		count_answer(evaluation, id, actual, vote);
		kb_roc_add(evaluation->roc, vote.tally, vote.count, actual, 1);
		return;
	}
	evaluation->squared_error += (vote.value - actual) * (vote.value - actual);
	evaluation->absolute_error += fabs(vote.value - actual);
	evaluation->mean += deviation / evaluation->rows;
	evaluation->squared_deviation += deviation * (actual - evaluation->mean);
}

/* The columns of knn_score after the first. */
enum
{
	ACCURACY,
	BALANCED_ACCURACY,
	AUC,
	LOG_LOSS,
	RMSE,
	MAE,
	R2,
	BASELINE,
	MEASURES
};

static void
measure_classes(const Evaluation *evaluation, double *measures)
{
	const KbClasses *classes = evaluation->model->classes;
	const KnnScore score = evaluation->model->metadata->request.score;
	const int count = kb_class_count(classes);
	double *rows = palloc0(sizeof(double) * 2 * count), *right = rows + count, present = 0,
		   recalls = 0, all_right = 0;
	const KbRow *commonest = evaluation->class_rows->rows;

	for (const KbRow *cell = evaluation->confusion->rows;
		 cell < evaluation->confusion->rows + evaluation->confusion->count; cell++)
	{
		rows[(int) *cell->x] += cell->copies;
		right[(int) *cell->x] += *cell->x == cell->value ? cell->copies : 0;
	}
	for (int c = 0; c < count; c++)
	{
		present += rows[c] > 0;
		recalls += rows[c] > 0 ? right[c] / rows[c] : 0;
		all_right += right[c];
	}
	for (const KbRow *class = commonest;
		 class < evaluation->class_rows->rows + evaluation->class_rows->count; class ++)
		if (class->copies > commonest->copies ||
			(class->copies == commonest->copies &&
			 kb_class_compare(classes, (int) *class->x, (int) *commonest->x) < 0))
			commonest = class;

	measures[ACCURACY] = all_right / evaluation->rows;
	measures[BALANCED_ACCURACY] = recalls / present;
	measures[AUC] = kb_roc_area(evaluation->roc);
	measures[LOG_LOSS] = evaluation->log_loss / evaluation->rows;
	measures[BASELINE] = score == KNN_AUC        ? 0.5
						 : score == KNN_ACCURACY ? rows[(int) *commonest->x] / evaluation->rows
												 : (rows[(int) *commonest->x] > 0) / present;
}

PG_FUNCTION_INFO_V1(knn_score);
Datum
knn_score(PG_FUNCTION_ARGS)
{
	double measures[MEASURES] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
	Datum values[1 + MEASURES];
	bool nulls[1 + MEASURES] = {false};
	Evaluation evaluation;
	TupleDesc descriptor;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	evaluation = begin_evaluation(fcinfo, knn_open_model(fcinfo));
	evaluation.take = score_answer;
	count_stored_rows(&evaluation);
	evaluate(&evaluation, PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1));
	if (evaluation.rows > 0 && evaluation.model->classes != NULL)
		measure_classes(&evaluation, measures);
	else if (evaluation.rows > 0)
	{
		measures[RMSE] = sqrt(evaluation.squared_error / evaluation.rows);
		measures[MAE] = evaluation.absolute_error / evaluation.rows;
		measures[R2] = evaluation.squared_deviation > 0
						   ? 1 - evaluation.squared_error / evaluation.squared_deviation
						   : NAN;
		measures[BASELINE] = hypot(sqrt(evaluation.squared_deviation / evaluation.rows),
								   evaluation.mean - evaluation.stored_mean);
	}

	values[0] = Int64GetDatum((int64) evaluation.rows);
	for (int i = 0; i < MEASURES; i++)
	{
		values[1 + i] = Float8GetDatum(measures[i]);
		nulls[1 + i] = isnan(measures[i]);
	}
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), values, nulls));
}
