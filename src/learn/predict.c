/* The SQL functions that answer a query with a model. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "learn/model.h"
#include "learn/text_value.h"

static KnnVote
vote_on_query(FunctionCallInfo fcinfo, KnnModel *model)
{
	return knn_predict_point(model, knn_read_query(fcinfo, model));
}

/* Not strict where it has a third argument, which gives only the result's type. */
PG_FUNCTION_INFO_V1(knn_predict);
Datum
knn_predict(PG_FUNCTION_ARGS)
{
	KnnModel *model;
	KnnVote vote;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	model = knn_open_model(fcinfo);
	vote = vote_on_query(fcinfo, model);
	if (vote.count == 0)
		PG_RETURN_NULL();
	return knn_as_type_of(fcinfo, 2, knn_value_text(model->classes, vote.value));
}

PG_FUNCTION_INFO_V1(knn_model_regress);
Datum
knn_model_regress(PG_FUNCTION_ARGS)
{
	const KnnVote vote = vote_on_query(fcinfo, knn_open_model_of_kind(fcinfo, true));

	if (vote.count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(vote.value);
}

PG_FUNCTION_INFO_V1(knn_model_proba);
Datum
knn_model_proba(PG_FUNCTION_ARGS)
{
	KnnModel *model = knn_open_model_of_kind(fcinfo, false);
	const KnnMetadata *metadata = model->metadata;
	const KnnVote vote = vote_on_query(fcinfo, model);
	bool *voted = palloc0(metadata->class_count + 1); /* by place, from -1 */

	kb_begin_rows(fcinfo);
	for (int c = 0; c < vote.count; c++)
	{
		voted[1 + knn_class_place(model, (int) vote.tally[c].value)] = true;
		kb_add_row(fcinfo,
				   (Datum[]){knn_value_text(model->classes, vote.tally[c].value),
							 Float8GetDatum(vote.tally[c].weight)},
				   (bool[2]){false});
	}
	for (int place = 0; place < metadata->class_count && vote.count > 0; place++)
		if (!voted[1 + place])
			kb_add_row(fcinfo,
					   (Datum[]){CStringGetTextDatum(metadata->classes[place].name),
								 Float8GetDatum(kb_least_probability(metadata->calibration))},
					   (bool[2]){false});
	return (Datum) 0;
}

/* Are two labels equal but for letter case and spaces, or the same number, boolean or date? */
static bool
same_label(const char *left, const char *right)
{
	const char *a = knn_normalize(left, strlen(left)), *b = knn_normalize(right, strlen(right));
	double x, y;

	if (a == NULL || b == NULL)
		return strcmp(left, right) == 0;
	return strcmp(a, b) == 0 ||
		   (knn_parse_number(a, false, &x) && knn_parse_number(b, false, &y) && x == y) ||
		   (knn_parse_boolean(a, &x) && knn_parse_boolean(b, &y) && x == y) ||
		   (knn_parse_date(a, DateOrder == DATEORDER_DMY, &x) &&
			knn_parse_date(b, DateOrder == DATEORDER_DMY, &y) && x == y);
}

static int
find_class(const KnnModel *model, const char *name)
{
	const KnnMetadata *metadata = model->metadata;
	int place = knn_find_class(metadata, name);
	StringInfo names;

	for (int c = 0; c < metadata->class_count && place < 0; c++)
		place = same_label(name, metadata->classes[c].name) ? c : -1;
	if (place >= 0)
		return place;
	names = makeStringInfo();
	for (int c = 0; c < metadata->class_count && names->len < 500; c++)
		appendStringInfo(names, "%s\"%s\"", c > 0 ? ", " : "", metadata->classes[c].name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("model \"%s\" has no class \"%s\"", model->name, name),
			errdetail("Its classes include %s.", names->data));
}

PG_FUNCTION_INFO_V1(knn_probability);
Datum
knn_probability(PG_FUNCTION_ARGS)
{
	KnnModel *model = knn_open_model_of_kind(fcinfo, false);
	const char *name = kb_text_argument(fcinfo, 2);
	/* A model of format 1 does not list its classes. */
	const int place = model->metadata->format > 1 ? find_class(model, name) : -1;
	const KnnVote vote = vote_on_query(fcinfo, model);

	if (vote.count == 0)
		PG_RETURN_NULL();
	for (int c = 0; c < vote.count; c++)
	{
		const int number = (int) vote.tally[c].value;

		if (place >= 0 ? knn_class_place(model, number) == place
					   : same_label(name, kb_class_string(model->classes, number)))
			PG_RETURN_FLOAT8(vote.tally[c].weight);
	}
	PG_RETURN_FLOAT8(kb_least_probability(model->metadata->calibration));
}

PG_FUNCTION_INFO_V1(knn_scale);
Datum
knn_scale(PG_FUNCTION_ARGS)
{
	KnnModel *model = knn_open_model(fcinfo);
	KnnPoint point;

	if (model->reader->bits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("model \"%s\" holds bit strings, which are not scaled", model->name));
	point = knn_read_query(fcinfo, model);
	if (point.data == NULL)
		PG_RETURN_NULL();
	return knn_point_datum(false, knn_encode(model->metadata, &model->metadata->trees, point));
}

/* At one distance, by label and then by id, so that the order of the rows leaves no trace. */
static int
compare_neighbors(const void *left, const void *right, void *state)
{
	const KnnNeighbors *found = state;
	const KbNeighbor *a = left, *b = right;
	const text *a_id = found->details[a->row][0], *b_id = found->details[b->row][0];

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	if (a->value != b->value)
		return found->classes ? kb_class_compare(found->classes, (int) a->value, (int) b->value)
							  : kb_compare(a->value, b->value);
	if (a_id == NULL || b_id == NULL)
		return (a_id == NULL) - (b_id == NULL);
	if (VARSIZE(a_id) != VARSIZE(b_id))
		return VARSIZE(a_id) < VARSIZE(b_id) ? -1 : 1;
	return memcmp(a_id, b_id, VARSIZE(a_id));
}

/* Not strict where it has a third argument, which gives only the ids' type. */
PG_FUNCTION_INFO_V1(knn_neighbors);
Datum
knn_neighbors(PG_FUNCTION_ARGS)
{
	KnnModel *model;
	KnnNeighbors found;
	KnnPoint point;
	double total = 0;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return (Datum) 0;
	model = knn_open_model(fcinfo);
	model->reader->details = model->classes ? "id::pg_catalog.text, NULL::pg_catalog.text"
											: "id::pg_catalog.text, label::pg_catalog.text";
	point = knn_read_query(fcinfo, model);
	if (point.data == NULL)
		return (Datum) 0;
	found = knn_model_neighbors(model, knn_encode(model->metadata, &model->metadata->trees, point),
								NULL);
	qsort_interruptible(found.voters, found.count, sizeof(KbNeighbor), compare_neighbors, &found);
	for (KbNeighbor *voter = found.voters; voter < found.voters + found.count; voter++)
		total += voter->weight *= model->classes ? knn_class_weight(model, (int) voter->value) : 1;
	for (const KbNeighbor *voter = found.voters; voter < found.voters + found.count; voter++)
	{
		text *const *details = found.details[voter->row];

		kb_add_row(
			fcinfo,
			(Datum[]){details[0] ? knn_as_type_of(fcinfo, 2, PointerGetDatum(details[0])) : 0,
					  model->classes ? knn_value_text(model->classes, voter->value)
									 : PointerGetDatum(details[1]),
					  Float8GetDatum(voter->distance), Float8GetDatum(voter->weight / total)},
			(bool[4]){details[0] == NULL});
	}
	return (Datum) 0;
}
