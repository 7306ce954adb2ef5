/* A trained model, open for one statement: its queries, its neighbours and its vote. */
#include "postgres.h"

#include <limits.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "learn/codec.h"
#include "learn/model.h"
#include "types/allocator.h"

/* A vote of this many more neighbours than k is worth remembering. */
#define MANY_TIES 200

#define LOW_DIMENSIONS 6

KnnModel *
knn_open_model(FunctionCallInfo fcinfo)
{
	const Oid table = PG_GETARG_OID(0);
	KnnModel *model = knn_kept_state(fcinfo, table);
	MemoryContext caller = CurrentMemoryContext;
	const KnnMetadata *metadata;

	if (model != NULL)
		return model;
	model = knn_keep_state(fcinfo, table, sizeof *model);
	model->context = CurrentMemoryContext;
	model->metadata = metadata = knn_read_metadata(fcinfo, table);
	model->choice = &metadata->candidates[0];
	model->reader = knn_reader(fcinfo, table, "features");
	model->name = model->reader->table_name;
	knn_reader_set_label(model->reader, "label", metadata->request.score == KNN_RMSE);
	model->classes = model->reader->classes;
	model->residuals = metadata->trees.regression;
	if (model->residuals)
		model->reader->label = psprintf("%s OPERATOR(pg_catalog.-) (%s)[1]", model->reader->label,
										model->reader->vector);
	knn_require(table,
				model->reader->bits == metadata->schema.bits &&
					model->reader->bits == kb_metric_on_bits(model->choice->metric),
				"numbers");
	model->search =
		knn_search_new(model->reader, model->choice->metric,
					   metadata->trees.count > 0 ||
						   (!metadata->schema.bits &&
							metadata->scaling.out_dims <= LOW_DIMENSIONS && metadata->format > 1));
	model->places = palloc(0);
	model->class_weights = palloc(0);
	MemoryContextSwitchTo(caller);
	return model;
}

KnnModel *
knn_open_model_of_kind(FunctionCallInfo fcinfo, bool regression)
{
	KnnModel *model = knn_open_model(fcinfo);

	if ((model->classes == NULL) != regression)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is a %s model", model->name,
				   regression ? "classification" : "regression"),
			errhint("A model trained with score => 'rmse' predicts numbers; any other, classes."));
	return model;
}

static KnnPoint
read_row(KnnModel *model, HeapTupleHeader row)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};

	if (model->descriptor == NULL || model->descriptor->tdtypeid != HeapTupleHeaderGetTypeId(row) ||
		model->descriptor->tdtypmod != HeapTupleHeaderGetTypMod(row))
	{
		MemoryContext caller = MemoryContextSwitchTo(model->context);
		TupleDesc descriptor = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row),
														   HeapTupleHeaderGetTypMod(row));

		model->binding = knn_bind(&model->metadata->schema, descriptor);
		model->values = palloc(descriptor->natts * sizeof(Datum));
		model->nulls = palloc(descriptor->natts * sizeof(bool));
		model->descriptor = descriptor;
		MemoryContextSwitchTo(caller);
	}
	heap_deform_tuple(&tuple, model->descriptor, model->values, model->nulls);
	return knn_read_point(model->binding, model->values, model->nulls);
}

/* Names the features in an error about a vector query. */
static int
describe_features(const KnnSchema *schema)
{
	StringInfo names = makeStringInfo();

	for (int i = 0; i < schema->count; i++)
		if (schema->columns[i].kind != KNN_UNUSED)
			appendStringInfo(names, "%s\"%s\"", names->len > 0 ? ", " : "",
							 schema->columns[i].name);
	errdetail("Its features are %s.", names->data);
	return errhint(
		"Pass a row that has those columns, or train with the columns of the vector in \"features\".");
}

static KnnPoint
read_vector(FunctionCallInfo fcinfo, const KnnModel *model)
{
	const KnnSchema *schema = &model->metadata->schema;
	KnnPoint point;

	if (model->query_type != TEXTOID && model->query_type != knn_vector_type(model->reader))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("model \"%s\" takes a query of type %s, not %s", model->name,
					   format_type_be(knn_vector_type(model->reader)),
					   format_type_be(model->query_type)));
	point = model->query_type == TEXTOID
				? knn_parse_point(schema->bits, kb_text_argument(fcinfo, 1))
				: knn_point(model->reader, PG_GETARG_DATUM(1));
	if (point.length != knn_query_length(schema))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("model \"%s\" takes a query of length %d, not %d", model->name,
					   knn_query_length(schema), point.length),
				describe_features(schema));
	for (int i = 0; i < schema->count; i++)
		if (schema->columns[i].kind == KNN_CATEGORY || schema->columns[i].kind == KNN_DATE)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("model \"%s\" takes a row, since a vector cannot hold column \"%s\"",
						   model->name, schema->columns[i].name),
					describe_features(schema));
	return point;
}

KnnPoint
knn_read_query(FunctionCallInfo fcinfo, KnnModel *model)
{
	if (!OidIsValid(model->query_type))
		model->query_type = kb_argument_type(fcinfo, 1);
	/* A model of format 1 may have no rows. */
	if (model->metadata->scaling.dims == 0)
		return (KnnPoint){NULL};
	return model->query_type == RECORDOID ? read_row(model, PG_GETARG_HEAPTUPLEHEADER(1))
										  : read_vector(fcinfo, model);
}

/* Looks up the classes that the searches have met since the last call. */
static void
learn_classes(KnnModel *model)
{
	const KnnMetadata *metadata = model->metadata;
	const int count = kb_class_count(model->classes);

	if (model->known == count)
		return;
	model->places = repalloc(model->places, pg_nextpower2_32(count) * sizeof(int));
	model->class_weights = repalloc(model->class_weights, pg_nextpower2_32(count) * sizeof(double));
	for (; model->known < count; model->known++)
	{
		const int place =
			metadata->class_count > 0
				? knn_find_class(metadata, knn_class_name(model->classes, model->known))
				: -1;

		/* A label that was renamed after training weighs as the first class does. */
		model->places[model->known] = place;
		model->class_weights[model->known] =
			metadata->class_count > 0 && knn_balances_classes(metadata)
				? 1 / metadata->classes[Max(place, 0)].rows
				: 1;
	}
}

int
knn_class_place(KnnModel *model, int number)
{
	learn_classes(model);
	return model->places[number];
}

double
knn_class_weight(KnnModel *model, int number)
{
	learn_classes(model);
	return model->class_weights[number];
}

KnnNeighbors
knn_model_neighbors(KnnModel *model, KnnPoint encoded, const double *own)
{
	const int k = model->choice->k;
	KnnNeighbors found = knn_find(model->search, encoded, k + (own != NULL));
	double copies = 1;

	if (own != NULL)
	{
		for (int i = 0; i < found.count && found.voters[i].distance == 0; i++)
			if (found.voters[i].value == *own)
				copies = kb_held_out_copies(model->metadata->duplicates, found.voters[i].weight);
		if (copies > 1)
			found = knn_find(model->search, encoded, k + (int) copies);
		found.count = kb_vote_leave_out(found.voters, found.count, *own, copies, false);
	}
	found.count = kb_vote_weigh(found.voters, found.count, k, model->choice->by_distance);
	return found;
}

KnnVote
knn_decide(KnnModel *model, KbNeighbor *tally, int count)
{
	int winner = 0;

	if (knn_balances_classes(model->metadata))
	{
		learn_classes(model);
		winner = kb_vote_winner(tally, count, model->class_weights);
	}
	kb_calibrate(model->metadata->calibration, tally, count);
	return (KnnVote){count, tally, tally[winner].value, tally[winner].weight};
}

static void
remember_mean(KnnModel *model, KnnPoint encoded, double mean, double rows)
{
	MemoryContext caller = MemoryContextSwitchTo(model->context);
	const int64 limit = 1 + work_mem * INT64CONST(1024) / (encoded.bytes + 64);

	if (model->means == NULL)
		model->means = kb_rowset_new(&kb_palloc, encoded.bytes, !model->reader->bits,
									 (int) Min(INT_MAX / 8, limit), KB_POOLED_TARGETS);
	kb_rowset_add(model->means, encoded.data, mean, rows);
	MemoryContextSwitchTo(caller);
}

/*
 * Rows that tie differ in their targets and are not merged, so a vote among many is remembered. For
 * leave-one-out that is the mean and the count of the rows at the point, if no others vote.
 */
static KnnVote
vote_on_target(KnnModel *model, KnnPoint encoded, const double *own)
{
	const int known = model->means ? kb_rowset_find(model->means, encoded.data, 0) : -1;
	const double offset = model->residuals ? *(const double *) encoded.data : 0;
	const double unit = model->metadata->duplicates.unit;
	KnnNeighbors found;
	double mean, rows = 0;

	if (known >= 0)
	{
		const KbRow *row = &model->means->rows[known];

		mean = own ? row->value + (row->value - *own) * unit / (row->copies - unit) : row->value;
		return (KnnVote){1, NULL, mean + offset};
	}
	found = knn_model_neighbors(model, encoded, own);
	if (found.count == 0)
		return (KnnVote){0};
	mean = kb_vote_mean(found.voters, found.count);
	if (found.count > model->choice->k + MANY_TIES && own == NULL)
		remember_mean(model, encoded, mean, 1);
	else if (found.count > model->choice->k + MANY_TIES &&
			 found.voters[found.count - 1].distance == 0)
	{
		found = knn_find(model->search, encoded, 1);
		for (int i = 0; i < found.count; i++)
			rows += found.voters[i].weight;
		remember_mean(model, encoded, kb_vote_mean(found.voters, found.count), rows);
	}
	return (KnnVote){1, NULL, mean + offset};
}

KnnVote
knn_vote_at(KnnModel *model, KnnPoint encoded, const double *own)
{
	KnnNeighbors found;

	if (model->classes == NULL)
		return vote_on_target(model, encoded, own);
	found = knn_model_neighbors(model, encoded, own);
	if (found.count == 0)
		return (KnnVote){0};
	return knn_decide(model, found.voters,
					  kb_vote_tally(found.voters, found.count, kb_class_order(model->classes)));
}

KnnVote
knn_predict_point(KnnModel *model, KnnPoint point)
{
	if (point.data == NULL)
		return (KnnVote){0};
	return knn_vote_at(model, knn_encode(model->metadata, &model->metadata->trees, point), NULL);
}

double
knn_probability_of(const KnnModel *model, KnnVote vote, double class_number)
{
	for (int c = 0; c < vote.count; c++)
		if (vote.tally[c].value == class_number)
			return vote.tally[c].weight;
	return kb_least_probability(model->metadata->calibration);
}

Datum
knn_as_type_of(FunctionCallInfo fcinfo, int argument, Datum string)
{
	Oid input, parameter;

	if (argument >= PG_NARGS())
		return string;
	getTypeInputInfo(get_fn_expr_argtype(fcinfo->flinfo, argument), &input, &parameter);
	return OidInputFunctionCall(input, TextDatumGetCString(string), parameter, -1);
}
