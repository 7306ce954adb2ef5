#include "core/search/recall_curve.h"

#include <string.h>

/* The two nearest stand in for the nearest alone, whose misses are too few to count well. */
static const int curve_k[KB_CURVE_KS] = {2, 10, 100, 1000};

#define LAST_K (KB_CURVE_KS - 1)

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

/* The first step that reaches a depth, or KB_PROFILE_STEPS. */
static int
step_of(KbDepth depth, double value)
{
	double step = ceil((log2(value) - scales[depth].first) * scales[depth].per_doubling);

	return step > 0 ? (int) fmin(step, KB_CURVE_STEPS) : 0;
}

double
kb_termination_score(KbMetric metric, int dims, KbCellVisit stop, double radius)
{
	double gap;

	/* Inner products have no scale to compare with. */
	if (metric == KB_INNER)
		return sqrt(stop.rank);
	/* To a Euclidean length among the centres, within a factor that calibration absorbs. */
	if (metric != KB_L2)
		radius = metric == KB_L1 ? radius / sqrt(dims) : sqrt(fmax(radius, 0));
	gap = (stop.distance - stop.nearest) / radius * ((stop.distance + stop.nearest) / radius);
	return gap > 0 ? gap * sqrt(stop.rank) : 0;
}

int
kb_calibration_k(const KbCalibration *calibration)
{
	/* A larger k costs more and varies less from one query to the next. */
	return curve_k[calibration->count % 16 == 0 ? 3 : calibration->count % 4 == 0 ? 2 : 1];
}

void
kb_calibration_add(KbCalibration *calibration, KbMetric metric, int dims, const double *distance,
				   const KbCellVisit *stop, int found, uint32_t cells)
{
	calibration->count++;
	calibration->cells += cells;
	for (int i = 0; i < found && i < curve_k[1]; i++)
		calibration->deepest =
			stop[i].rank > calibration->deepest ? stop[i].rank : calibration->deepest;
	for (int b = 0; b < KB_CURVE_KS && found >= curve_k[b]; b++)
	{
		const int k = curve_k[b];

		calibration->radius[b] +=
			(distance[k - 1] - calibration->radius[b]) / ++calibration->useful[b];
		calibration->widest[b] = fmax(calibration->widest[b], distance[k - 1]);
		for (int depth = 0; depth < KB_DEPTHS; depth++)
		{
			int reached[KB_CURVE_STEPS + 1] = {0}, beyond = k;

			for (int i = 0; i < k; i++)
				reached[step_of(
					depth, depth == KB_RANK
							   ? stop[i].rank
							   : kb_termination_score(metric, dims, stop[i], distance[k - 1]))]++;
			for (int step = 0; step < KB_CURVE_STEPS; step++)
			{
				float share = (float) (beyond -= reached[step]) / (float) k;

				calibration->missed[depth][b][step] += share;
				calibration->squares[depth][b][step] += share * share;
			}
		}
	}
}

/* `safety` is in standard errors; the least k has few rows behind it, and the greatest few trials.
 */
static void
make_curve(const float *sums, const float *squares, double n, double safety, double decay,
		   float *missed_at)
{
	double above = 1;

	for (int step = 0; step < KB_CURVE_STEPS; step++)
	{
		double missed = 1;

		if (n >= 8)
		{
			double mean = sums[step] / n;

			missed = mean + safety * sqrt(fmax(squares[step] / n - mean * mean, 0) / (n - 1));
			/* Where the trials saw few misses or none, assume a slowly falling tail. */
			if (mean < 1 / n)
				missed = fmax(missed, fmin(above, 1 / n) * decay);
		}
		above = fmin(above, missed);
		missed_at[step] = (float) above;
	}
}

void
kb_curve_make(const KbCalibration *calibration, KbRecallCurve *curve)
{
	memset(curve, 0, sizeof *curve);
	curve->cells = (uint32_t) ceil(calibration->cells / calibration->count);
	memcpy(curve->radius, calibration->radius, sizeof curve->radius);
	for (int b = 0; b < KB_CURVE_KS; b++)
		curve->widest[b] = fmax(calibration->widest[b], b > 0 ? curve->widest[b - 1] : 0);
	for (int depth = 0; depth < KB_DEPTHS; depth++)
		for (int b = 0; b < KB_CURVE_KS; b++)
			make_curve(calibration->missed[depth][b], calibration->squares[depth][b],
					   calibration->useful[b], b == 0 || b == LAST_K ? 2 : 1,
					   exp2(-2 / scales[depth].per_doubling), curve->missed[depth][b]);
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

/* The least of the profile's ks that is at least k, or the last. */
static int
bucket_of(double k)
{
	int b = 0;

	while (b < LAST_K && k > curve_k[b])
		b++;
	return b;
}

double
kb_curve_ood_share(const KbRecallCurve *curve, double k, double radius, double missed)
{
	const int b = bucket_of(k);

	return k <= curve_k[b] && radius > 1.1 * curve->widest[b] ? pow(1 - missed, 8) : 0;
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
