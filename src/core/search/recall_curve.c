/* Measuring the recall curve, and reading search depths from it. */
#include "core/search/recall_curve.h"

#include <string.h>

/* The two nearest stand in for the nearest alone, whose misses are too few to count well. */
static const int curve_k[KB_CURVE_KS] = {2, 10, 100, 1000};

#define LAST_K (KB_CURVE_KS - 1)

/* Fewer queries than these make no curve. */
#define LEAST_QUERIES 6

/* Step s of a measure is at depth 2^(first + s / per_doubling). It grows as rank^power. */
static const struct
{
	double first, per_doubling, power;
} scales[KB_DEPTHS] = {[KB_RANK] = {0, 3.5, 1}, [KB_TERMINATION_SCORE] = {-10, 3, 0.5}};

static double
depth_at(KbDepth depth, double step)
{
	return exp2(scales[depth].first + step / scales[depth].per_doubling);
}

/* The first step that reaches a depth, or KB_CURVE_STEPS. */
static int
step_of(KbDepth depth, double value)
{
	double step = ceil((log2(value) - scales[depth].first) * scales[depth].per_doubling);

	return step > 0 ? (int) fmin(step, KB_CURVE_STEPS) : 0;
}

double
kb_termination_score(KbCurveQuery query, KbCellVisit visit, double radius)
{
	double gap;

	/* Inner products have no scale to compare with. */
	if (query.metric == KB_INNER)
		return sqrt(visit.rank);
	/* To a Euclidean length among the centroids, within a factor that calibration absorbs. */
	if (query.metric != KB_L2)
		radius = query.metric == KB_L1 ? radius / sqrt(query.dims) : sqrt(fmax(radius, 0));
	gap = (visit.distance - visit.nearest) / radius * ((visit.distance + visit.nearest) / radius);
	return gap > 0 ? gap * sqrt(visit.rank) : 0;
}

KbQueryKind
kb_calibration_kind(uint32_t number)
{
	return number % KB_QUERY_KINDS;
}

int
kb_calibration_k(uint32_t number)
{
	/* A larger k costs more and varies less from one query to the next. */
	number /= KB_QUERY_KINDS;
	return curve_k[number % 16 == 0 ? 3 : number % 4 == 0 ? 2 : 1];
}

/* Adds the share of k rows that lie beyond each step. `reached` counts those that each one adds. */
static void
add_shares(const int *reached, int k, float *sums, float *squares)
{
	for (int step = 0, beyond = k; step < KB_CURVE_STEPS; step++)
	{
		const float share = (float) (beyond -= reached[step]) / (float) k;

		sums[step] += share;
		if (squares != NULL)
			squares[step] += share * share;
	}
}

void
kb_calibration_add(KbCalibration *c, KbQueryKind kind, KbCurveQuery query, const double *distance,
				   const KbCellVisit *visit, int found, uint32_t cells)
{
	c->count++;
	c->cells += cells;
	for (int i = 0; i < found && i < curve_k[1]; i++)
		c->deepest = visit[i].rank > c->deepest ? visit[i].rank : c->deepest;
	for (int b = 0; b < KB_CURVE_KS && found >= curve_k[b]; b++)
	{
		const int k = curve_k[b];
		const double product = -distance[k - 1] / query.length;
		int ranks[KB_CURVE_STEPS + 1] = {0}, scores[KB_CURVE_STEPS + 1] = {0};

		c->useful[kind][b]++;
		if (kind == KB_STORED_ROW)
			c->radius[b] += (distance[k - 1] - c->radius[b]) / c->useful[kind][b];
		if (query.metric != KB_INNER)
			c->norms.widest[b] = fmax(c->norms.widest[b], distance[k - 1]);
		else if (kind == KB_STORED_ROW && isfinite(product))
			c->norms.product[b] += (product - c->norms.product[b]) / c->useful[kind][b];
		for (int i = 0; i < k; i++)
		{
			ranks[step_of(KB_RANK, visit[i].rank)]++;
			scores[step_of(KB_TERMINATION_SCORE,
						   kb_termination_score(query, visit[i], distance[k - 1]))]++;
		}
		add_shares(ranks, k, c->by_rank[b], NULL);
		add_shares(scores, k, c->by_score[kind][b], c->squares[kind][b]);
	}
}

/* The mean share that n queries missed, plus so many standard errors. */
static double
with_margin(double sum, double squares, double n, double errors)
{
	const double mean = sum / n;

	return mean + errors * sqrt(fmax(squares / n - mean * mean, 0) / (n - 1));
}

/* Raises `missed_at` to the falling curve of one set of queries. `squares` may be NULL. */
static void
raise_to_curve(const float *sums, const float *squares, double n, double errors, KbDepth depth,
			   float *missed_at)
{
	const double decay = exp2(-2 / scales[depth].per_doubling);
	double above = 1;

	for (int step = 0; step < KB_CURVE_STEPS; step++)
	{
		double missed = with_margin(sums[step], squares ? squares[step] : 0, n, errors);

		/* Where the queries saw few misses or none, assume a slowly falling tail. */
		if (sums[step] < 1)
			missed = fmax(missed, fmin(above, 1 / n) * decay);
		above = fmin(above, missed);
		missed_at[step] = fmaxf(missed_at[step], (float) above);
	}
}

void
kb_curve_make(const KbCalibration *c, KbRecallCurve *curve)
{
	memset(curve, 0, sizeof *curve);
	curve->cells = (uint32_t) ceil(c->cells / c->count);
	memcpy(curve->radius, c->radius, sizeof curve->radius);
	curve->norms = c->norms;
	for (int b = 0; b < KB_CURVE_KS; b++)
	{
		double n = 0;

		/* The least k has few rows behind it, and the greatest few queries. */
		for (int kind = 0; kind < KB_QUERY_KINDS; kind++)
			if (c->useful[kind][b] >= LEAST_QUERIES)
			{
				raise_to_curve(c->by_score[kind][b], c->squares[kind][b], c->useful[kind][b],
							   b == 0 || b == LAST_K ? 2 : 1, KB_TERMINATION_SCORE,
							   curve->missed[KB_TERMINATION_SCORE][b]);
				n += c->useful[kind][b];
			}
		if (n > 0)
			raise_to_curve(c->by_rank[b], NULL, n, 0, KB_RANK, curve->missed[KB_RANK][b]);
		for (int step = 0; n == 0 && step < KB_CURVE_STEPS; step++)
			curve->missed[KB_RANK][b][step] = curve->missed[KB_TERMINATION_SCORE][b][step] = 1;
	}
}

void
kb_curve_raise(const KbCalibration *c, KbRecallCurve *curve)
{
	for (int kind = 0; kind < KB_QUERY_KINDS; kind++)
		for (int b = 0; b < KB_CURVE_KS && c->useful[kind][b] >= LEAST_QUERIES; b++)
		{
			float *missed_at = curve->missed[KB_TERMINATION_SCORE][b];
			bool worse = false;

			for (int step = 0; step < KB_CURVE_STEPS; step++)
				worse |= missed_at[step] < 0.1 &&
						 with_margin(c->by_score[kind][b][step], c->squares[kind][b][step],
									 c->useful[kind][b], -2) > missed_at[step];
			if (worse)
				raise_to_curve(c->by_score[kind][b], c->squares[kind][b], c->useful[kind][b], 1,
							   KB_TERMINATION_SCORE, missed_at);
		}
}

/* The step, with a fraction, at which a curve falls to `missed`. */
static double
step_for(const float *missed_at, double missed)
{
	int step = 0;

	while (step < KB_CURVE_STEPS && !(missed_at[step] <= missed))
		step++;
	if (step == 0 || step == KB_CURVE_STEPS)
		return step == 0 ? 0 : INFINITY;
	return step - (missed - missed_at[step]) / (missed_at[step - 1] - missed_at[step]);
}

/* The least of the curve's ks that is at least k, or the last. */
static int
bucket_of(double k)
{
	int b = 0;

	while (b < LAST_K && k > curve_k[b])
		b++;
	return b;
}

double
kb_curve_ood_share(const KbRecallCurve *curve, KbCurveQuery query, double k, double radius,
				   double missed)
{
	const int b = bucket_of(k);
	bool beyond = query.metric != KB_INNER && k <= curve_k[b];

	for (int i = 0; i <= b; i++)
		beyond &= radius > 1.1 * curve->norms.widest[i];
	return beyond ? pow(1 - missed, 8) : 0;
}

double
kb_curve_radius_ratio(const KbRecallCurve *curve, KbCurveQuery query, double k, double radius)
{
	const int b = bucket_of(k);
	const bool inner = query.metric == KB_INNER;
	const double usual = inner ? curve->norms.product[b] : curve->radius[b];

	if (k > curve_k[b] || !(usual > 0))
		return 1;
	return fmin(fmax(inner ? usual * query.length / fmax(-radius, 0) : pow(radius / usual, 1.5), 1),
				2);
}

double
kb_curve_depth(const KbRecallCurve *curve, KbDepth depth, double k, double missed, uint32_t cells)
{
	double step, growth = fmax((double) cells / curve->cells, 1);
	const int b = bucket_of(k);

	if (curve->cells == 0)
		return INFINITY;
	step = step_for(curve->missed[depth][b], missed);
	if (k > curve_k[b])
		growth *= pow(k / curve_k[b], 0.7);
	else if (b > 0 && k < curve_k[b])
		step += (step_for(curve->missed[depth][b - 1], missed) - step) * log(curve_k[b] / k) /
				log((double) curve_k[b] / curve_k[b - 1]);
	return isfinite(step) ? depth_at(depth, step) * pow(growth, scales[depth].power) : INFINITY;
}

double
kb_curve_rows(const KbRecallCurve *curve, double radius)
{
	const double *radii = curve->radius;
	int b = 1;

	/* log k is taken to be straight between and beyond the measured radii. */
	while (b < LAST_K && (radius > radii[b] || radii[b] <= radii[b - 1]))
		b++;
	if (!(radii[b] > radii[b - 1]))
		return 0;
	return curve_k[b - 1] * pow((double) curve_k[b] / curve_k[b - 1],
								(radius - radii[b - 1]) / (radii[b] - radii[b - 1]));
}
