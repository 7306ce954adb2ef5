/*
 * Is k-NN meaningful on this data? Each function takes some of the table's own rows as queries,
 * and measures the distance from each to every row.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"

#include "core/search/nearest.h"
#include "learn/search.h"
#include "types/allocator.h"

/* Queries are as many as about this many bytes of comparisons allow. */
#define WORK_BYTES 2e10
#define MIN_QUERIES 100
#define MAX_QUERIES 5000
#define MIN_MEMORY ((size_t) 16 * 1024 * 1024)
#define PROFILE_STEPS 100

typedef struct Dataset
{
	KbMetric metric;
	const KbRow *rows;     /* in the order of their points in memory */
	const KbRow *shuffled; /* the first are the queries */
	int count;
	int bytes;
	int queries;
	double total;
} Dataset;

/* A value, and the number of rows that have it. */
typedef struct Weighted
{
	double value;
	double copies;
} Weighted;

static Dataset
load_dataset(FunctionCallInfo fcinfo, const KnnReader *reader, int metric_argument)
{
	Dataset data = {kb_parse_metric(kb_text_argument(fcinfo, metric_argument), reader->bits)};
	KbRowSet *set =
		knn_reader_load(reader, Max(knn_cache_size * (size_t) 1024, MIN_MEMORY), true).set;
	double affordable;

	if (set == NULL || set->count == 0)
		return data;
	data.rows = set->rows;
	affordable = WORK_BYTES / set->count / (set->bytes + 128);
	data.shuffled = kb_rowset_sample(set).rows;
	data.count = set->count;
	data.bytes = set->bytes;
	data.queries = Min(set->count, (int) Max(MIN_QUERIES, Min(MAX_QUERIES, affordable)));
	for (int n = 0; n < set->count; n++)
		data.total += set->rows[n].copies;
	return data;
}

static double
distance_between(const Dataset *data, int query, int row)
{
	return kb_point_distance(data->metric, data->shuffled[query].point, data->rows[row].point,
							 data->bytes);
}

/* The weighted median. Sorts the values. */
static double
median(Weighted *values, int count, double total)
{
	double below = 0;
	int i = 0;

	qsort(values, count, sizeof *values, kb_compare_doubles);
	while ((below += values[i].copies) < total / 2)
		i++;
	return below == total / 2 ? (values[i].value + values[i + 1].value) / 2 : values[i].value;
}

typedef struct Instability
{
	Weighted *counts;
	int count;
	double queries;
	double radius;
	double within;
	double unstable;
	double terms; /* Levina and Bickel's estimate of the dimension is terms / logs */
	double logs;
} Instability;

/* Adds one row, as a leave-one-out query, to the sums. */
static void
add_query(Instability *sums, const Dataset *data, KbNearest *nearest, int query, int k, double c)
{
	const KbRow *row = &data->shuffled[query];
	KbNeighbor *voters;
	int count = kb_nearest_find(nearest, row->point, k + 1, &voters);
	double radius, within = -1;

	count = kb_vote_leave_out(voters, kb_vote_merge(voters, count), row->value, 1, false);
	count = kb_vote_weigh(voters, count, k, false);
	if (count == 0)
		return;
	radius = voters[count - 1].distance;
	for (int n = 0; n < data->count; n++)
		if (distance_between(data, query, n) <= (1 + c) * radius)
			within += data->rows[n].copies;

	sums->counts[sums->count++] = (Weighted){within, row->copies};
	sums->queries += row->copies;
	sums->radius += row->copies * radius;
	sums->within += row->copies * within;
	sums->unstable += within >= (data->total - 1) / 2 ? row->copies : 0;
	for (int i = 0; i < count - 1; i++)
		if (voters[i].distance > 0)
		{
			sums->terms += row->copies * voters[i].weight;
			sums->logs += row->copies * voters[i].weight * log(radius / voters[i].distance);
		}
}

static Datum
instability_row(FunctionCallInfo fcinfo, const Dataset *data, const Instability *sums)
{
	Datum values[7] = {
		[5] = Int64GetDatum((int64) data->total), [6] = Int64GetDatum((int64) sums->queries)};
	bool nulls[7] = {[4] = !(sums->logs > 0)};
	TupleDesc descriptor;

	if (sums->count == 0)
		memset(nulls, true, 5);
	else
	{
		values[0] = Float8GetDatum(sums->radius / sums->queries);
		values[1] = Float8GetDatum(sums->within / sums->queries);
		values[2] = Float8GetDatum(median(sums->counts, sums->count, sums->queries));
		values[3] = Float8GetDatum(sums->unstable / sums->queries);
		/* Cosine distance goes as the square of the angle. */
		if (!nulls[4])
			values[4] =
				Float8GetDatum(sums->terms / sums->logs * (data->metric == KB_COSINE ? 2 : 1));
	}
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), values, nulls));
}

PG_FUNCTION_INFO_V1(knn_instability);
Datum
knn_instability(PG_FUNCTION_ARGS)
{
	Instability sums = {0};
	KbNearest *nearest;
	Dataset data;
	double c;
	int k;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		PG_RETURN_NULL();
	k = kb_check_k(PG_GETARG_INT32(2));
	c = PG_GETARG_FLOAT8(3);
	if (!(c >= 0) || isinf(c))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("c must be a finite number, 0 or more"));

	data =
		load_dataset(fcinfo, knn_reader(fcinfo, PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1))), 4);
	nearest = kb_nearest_new(&kb_palloc, data.metric, data.rows, data.count, data.bytes);
	sums.counts = palloc(data.queries * sizeof(Weighted));
	for (int query = 0; query < data.queries; query++)
		add_query(&sums, &data, nearest, query, k, c);
	return instability_row(fcinfo, &data, &sums);
}

/* Infinite if there is no other class. */
static double
margin(const Dataset *data, int query)
{
	double least = INFINITY;

	CHECK_FOR_INTERRUPTS();
	for (int n = 0; n < data->count; n++)
		if (data->rows[n].value != data->shuffled[query].value)
			least = fmin(least, distance_between(data, query, n));
	return least;
}

PG_FUNCTION_INFO_V1(knn_margin_profile);
Datum
knn_margin_profile(PG_FUNCTION_ARGS)
{
	KnnReader *reader;
	Dataset data;
	Weighted *margins;
	double total = 0, below = 0, steps = 0;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return (Datum) 0;
	reader = knn_reader(fcinfo, PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)));
	knn_reader_set_label(reader, NameStr(*PG_GETARG_NAME(2)), false);
	data = load_dataset(fcinfo, reader, 3);

	margins = palloc((data.queries + 1) * sizeof *margins);
	for (int query = 0; query < data.queries; query++)
	{
		margins[query] = (Weighted){margin(&data, query), data.shuffled[query].copies};
		total += margins[query].copies;
	}
	qsort(margins, data.queries, sizeof *margins, kb_compare_doubles);
	margins[data.queries].value = INFINITY;

	/* A row for each hundredth of the share, and none in the middle of a tie. */
	for (int i = 0; isfinite(margins[i].value); i++)
	{
		below += margins[i].copies;
		if (margins[i + 1].value == margins[i].value ||
			(floor(below * PROFILE_STEPS / total) == steps && isfinite(margins[i + 1].value)))
			continue;
		steps = floor(below * PROFILE_STEPS / total);
		kb_add_row(fcinfo,
				   (Datum[]){Float8GetDatum(margins[i].value), Float8GetDatum(below / total)},
				   (bool[2]){false});
	}
	return (Datum) 0;
}
