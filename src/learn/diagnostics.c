/*
 * Is k-NN meaningful on this data? Each function takes some of the table's own rows as queries,
 * and measures the distance from each to every row.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/float.h"

#include "core/search/nearest.h"
#include "learn/answer.h"
#include "learn/options.h"
#include "types/allocator.h"

/* Queries are as many as about this many bytes of comparisons allow. */
#define WORK_BYTES 2e10
#define MIN_QUERIES 100
#define MAX_QUERIES 5000
#define MIN_MEMORY ((size_t) 16 * 1024 * 1024)
#define PROFILE_STEPS 100

typedef struct Survey
{
	KbMetric metric;
	const KbRow *rows;     /* in the order of their points in memory */
	const KbRow *shuffled; /* the first are the queries */
	int count;
	int bytes;
	int queries;
	double total;
} Survey;

/* A value, and the number of rows that have it. */
typedef struct Reading
{
	double value;
	double copies;
} Reading;

static Survey
load_survey(FunctionCallInfo fcinfo, const KnnSource *source, int metric_argument)
{
	Survey survey = {kb_parse_metric(kb_text_argument(fcinfo, metric_argument), source->bits)};
	KbRowSet *set =
		knn_source_load(source, Max(knn_cache_size * (size_t) 1024, MIN_MEMORY), INT_MAX / 8, true)
			.set;
	double affordable;

	if (set == NULL || set->count == 0)
		return survey;
	survey.rows = set->rows;
	affordable = WORK_BYTES / set->count / (set->bytes + 128);
	survey.shuffled = kb_rowset_sample(set).rows;
	survey.count = set->count;
	survey.bytes = set->bytes;
	survey.queries = Min(set->count, (int) Max(MIN_QUERIES, Min(MAX_QUERIES, affordable)));
	for (int n = 0; n < set->count; n++)
		survey.total += set->rows[n].copies;
	return survey;
}

static double
distance_between(const Survey *survey, int query, int row)
{
	return kb_point_distance(survey->metric, survey->shuffled[query].point, survey->rows[row].point,
							 survey->bytes);
}

static int
ascending(const void *left, const void *right)
{
	return float8_cmp_internal(((const Reading *) left)->value, ((const Reading *) right)->value);
}

static double
median(Reading *readings, int count, double total)
{
	double below = 0;
	int i = 0;

	qsort(readings, count, sizeof *readings, ascending);
	while ((below += readings[i].copies) < total / 2)
		i++;
	return below == total / 2 ? (readings[i].value + readings[i + 1].value) / 2 : readings[i].value;
}

typedef struct Instability
{
	Reading *counts;
	int count;
	double queries;
	double radius;
	double within;
	double unstable;
	double terms; /* Levina and Bickel's estimate of the dimension is terms / logs */
	double logs;
} Instability;

static void
add_query(Instability *sums, const Survey *survey, KbNearest *nearest, int query, int k, double c)
{
	const KbRow *row = &survey->shuffled[query];
	KbNeighbor *voters;
	int count = kb_nearest_find(nearest, row->point, k + 1, &voters);
	double radius, within = -1;

	count = kb_vote_leave_out(voters, kb_vote_merge(voters, count), row->value, false);
	count = kb_vote_weigh(voters, count, k, false);
	if (count == 0)
		return;
	radius = voters[count - 1].distance;
	for (int n = 0; n < survey->count; n++)
		if (distance_between(survey, query, n) <= (1 + c) * radius)
			within += survey->rows[n].copies;

	sums->counts[sums->count++] = (Reading){within, row->copies};
	sums->queries += row->copies;
	sums->radius += row->copies * radius;
	sums->within += row->copies * within;
	sums->unstable += within >= (survey->total - 1) / 2 ? row->copies : 0;
	for (int i = 0; i < count - 1; i++)
		if (voters[i].distance > 0)
		{
			sums->terms += row->copies * voters[i].weight;
			sums->logs += row->copies * voters[i].weight * log(radius / voters[i].distance);
		}
}

static Datum
instability_row(FunctionCallInfo fcinfo, const Survey *survey, const Instability *sums)
{
	Datum values[7] = {
		[5] = Int64GetDatum((int64) survey->total), [6] = Int64GetDatum((int64) sums->queries)};
	bool nulls[7] = {[4] = !(sums->logs > 0)};
	TupleDesc shape;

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
				Float8GetDatum(sums->terms / sums->logs * (survey->metric == KB_COSINE ? 2 : 1));
	}
	get_call_result_type(fcinfo, NULL, &shape);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(shape), values, nulls));
}

PG_FUNCTION_INFO_V1(knn_instability);
Datum
knn_instability(PG_FUNCTION_ARGS)
{
	Instability sums = {0};
	KbNearest *nearest;
	Survey survey;
	double c;
	int k;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		PG_RETURN_NULL();
	k = kb_check_k(PG_GETARG_INT32(2));
	c = PG_GETARG_FLOAT8(3);
	if (!(c >= 0) || isinf(c))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("c must be a finite number, 0 or more"));

	survey =
		load_survey(fcinfo, knn_source(fcinfo, PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1))), 4);
	nearest = kb_nearest_new(&kb_palloc, survey.metric, survey.rows, survey.count, survey.bytes);
	sums.counts = palloc(survey.queries * sizeof(Reading));
	for (int query = 0; query < survey.queries; query++)
		add_query(&sums, &survey, nearest, query, k, c);
	return instability_row(fcinfo, &survey, &sums);
}

/* Infinite if there is no other class. */
static double
margin(const Survey *survey, int query)
{
	double least = INFINITY;

	CHECK_FOR_INTERRUPTS();
	for (int n = 0; n < survey->count; n++)
		if (survey->rows[n].value != survey->shuffled[query].value)
			least = fmin(least, distance_between(survey, query, n));
	return least;
}

PG_FUNCTION_INFO_V1(knn_margin_profile);
Datum
knn_margin_profile(PG_FUNCTION_ARGS)
{
	KnnSource *source;
	Survey survey;
	Reading *margins;
	double total = 0, below = 0, steps = 0;

	kb_begin_rows(fcinfo);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return (Datum) 0;
	source = knn_source(fcinfo, PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)));
	knn_source_set_label(source, NameStr(*PG_GETARG_NAME(2)), false);
	survey = load_survey(fcinfo, source, 3);

	margins = palloc((survey.queries + 1) * sizeof *margins);
	for (int query = 0; query < survey.queries; query++)
	{
		margins[query] = (Reading){margin(&survey, query), survey.shuffled[query].copies};
		total += margins[query].copies;
	}
	qsort(margins, survey.queries, sizeof *margins, ascending);
	margins[survey.queries].value = INFINITY;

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
