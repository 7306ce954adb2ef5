#include "core/search/recall_curve.h"

#include <string.h>

/* The two nearest stand in for the nearest alone, whose misses are too few to count well. */
static const int profile_k[KB_PROFILE_KS] = {2, 10, 100, 1000};

#define LAST_K (KB_PROFILE_KS - 1)

/* Step s of a measure is at depth 2^(first + s / per_doubling). It grows as rank^power. */
static const struct
{
	double first, per_doubling, power;
} scales[KB_DEPTHS] = {[KB_RANK] = {0, 3.5, 1}, [KB_REMOTENESS] = {-10, 3, 0.5}};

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

	return step > 0 ? (int) fmin(step, KB_PROFILE_STEPS) : 0;
}

double
kb_remoteness(KbMetric metric, int dims, KbStop stop, double radius)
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
kb_trial_k(const KbTrials *trials)
{
	/* A larger k costs more and varies less from one query to the next. */
	return profile_k[trials->count % 16 == 0 ? 3 : trials->count % 4 == 0 ? 2 : 1];
}

void
kb_trial_add(KbTrials *trials, KbMetric metric, int dims, const double *distance,
			 const KbStop *stop, int found, uint32_t cells)
{
	trials->count++;
	trials->cells += cells;
	for (int i = 0; i < found && i < profile_k[1]; i++)
		trials->deepest = stop[i].rank > trials->deepest ? stop[i].rank : trials->deepest;
	for (int b = 0; b < KB_PROFILE_KS && found >= profile_k[b]; b++)
	{
		const int k = profile_k[b];

		trials->radius[b] += (distance[k - 1] - trials->radius[b]) / ++trials->useful[b];
		trials->widest[b] = fmax(trials->widest[b], distance[k - 1]);
		for (int depth = 0; depth < KB_DEPTHS; depth++)
		{
			int reached[KB_PROFILE_STEPS + 1] = {0}, beyond = k;

			for (int i = 0; i < k; i++)
				reached[step_of(depth, depth == KB_RANK ? stop[i].rank
														: kb_remoteness(metric, dims, stop[i],
																		distance[k - 1]))]++;
			for (int step = 0; step < KB_PROFILE_STEPS; step++)
			{
				float share = (float) (beyond -= reached[step]) / (float) k;

				trials->missed[depth][b][step] += share;
				trials->squares[depth][b][step] += share * share;
			}
		}
	}
}

/* `safety` is in standard errors; the least k has few rows behind it, and the greatest few trials.
 */
static void
make_curve(const float *sums, const float *squares, double n, double safety, double decay,
		   float *curve)
{
	double above = 1;

	for (int step = 0; step < KB_PROFILE_STEPS; step++)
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
		curve[step] = (float) above;
	}
}

void
kb_profile_make(const KbTrials *trials, KbProfile *profile)
{
	memset(profile, 0, sizeof *profile);
	profile->cells = (uint32_t) ceil(trials->cells / trials->count);
	memcpy(profile->radius, trials->radius, sizeof profile->radius);
	for (int b = 0; b < KB_PROFILE_KS; b++)
		profile->widest[b] = fmax(trials->widest[b], b > 0 ? profile->widest[b - 1] : 0);
	for (int depth = 0; depth < KB_DEPTHS; depth++)
		for (int b = 0; b < KB_PROFILE_KS; b++)
			make_curve(trials->missed[depth][b], trials->squares[depth][b], trials->useful[b],
					   b == 0 || b == LAST_K ? 2 : 1, exp2(-2 / scales[depth].per_doubling),
					   profile->missed[depth][b]);
}

/* The step, with a fraction, at which a curve falls to `missed`. */
static double
step_for(const float *curve, double missed)
{
	int step = 0;

	while (step < KB_PROFILE_STEPS && !(curve[step] <= missed))
		step++;
	if (step == 0 || step == KB_PROFILE_STEPS)
		return step == 0 ? 0 : INFINITY;
	return step - (missed - curve[step]) / (curve[step - 1] - curve[step]);
}

/* The least of the profile's ks that is at least k, or the last. */
static int
bucket_of(double k)
{
	int b = 0;

	while (b < LAST_K && k > profile_k[b])
		b++;
	return b;
}

double
kb_profile_stranger(const KbProfile *profile, double k, double radius, double missed)
{
	const int b = bucket_of(k);

	return k <= profile_k[b] && radius > 1.1 * profile->widest[b] ? pow(1 - missed, 8) : 0;
}

double
kb_profile_depth(const KbProfile *profile, KbDepth depth, double k, double missed, uint32_t cells)
{
	double step, growth = fmax((double) cells / profile->cells, 1);
	const int b = bucket_of(k);

	if (profile->cells == 0)
		return INFINITY;
	step = step_for(profile->missed[depth][b], missed);
	if (k > profile_k[b])
		growth *= pow(k / profile_k[b], 0.7);
	else if (b > 0 && k < profile_k[b])
		step += (step_for(profile->missed[depth][b - 1], missed) - step) * log(profile_k[b] / k) /
				log((double) profile_k[b] / profile_k[b - 1]);
	return isfinite(step) ? depth_at(depth, step) * pow(growth, scales[depth].power) : INFINITY;
}

double
kb_profile_rows(const KbProfile *profile, double radius)
{
	const double *radii = profile->radius;
	int b = 1;

	/* log k is taken to be straight between and beyond the measured radii. */
	while (b < LAST_K && (radius > radii[b] || radii[b] <= radii[b - 1]))
		b++;
	if (!(radii[b] > radii[b - 1]))
		return 0;
	return profile_k[b - 1] * pow((double) profile_k[b] / profile_k[b - 1],
								  (radius - radii[b - 1]) / (radii[b] - radii[b - 1]));
}
