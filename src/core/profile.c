#include "core/profile.h"

#include <math.h>
#include <string.h>

/* The two nearest stand in for the nearest alone, whose misses are too few to count well. */
static const int profile_k[KB_PROFILE_KS] = {2, 10, 100, 1000};

#define LAST_K (KB_PROFILE_KS - 1)

/* Every count up to 8, then four steps to a doubling. */
static double
cells_at(int step)
{
	return step < 8 ? step + 1 : (double) ((uint32_t) (4 + (step - 7) % 4) << ((step - 3) / 4));
}

int
kb_trial_k(const KbTrials *trials)
{
	/* A larger k costs more and varies less from one query to the next. */
	return profile_k[trials->count % 16 == 0 ? 3 : trials->count % 4 == 0 ? 2 : 1];
}

void
kb_trial_add(KbTrials *trials, const double *distance, const uint32_t *rank, int found,
			 uint32_t cells)
{
	trials->count++;
	trials->cells += cells;
	for (int i = 0; i < found && i < profile_k[1]; i++)
		trials->deepest = rank[i] > trials->deepest ? rank[i] : trials->deepest;
	for (int b = 0; b < KB_PROFILE_KS && found >= profile_k[b]; b++)
	{
		const int k = profile_k[b];

		if (trials->useful[b]++ == 0 || distance[k - 1] > trials->far_radius[b])
			trials->far_radius[b] = distance[k - 1];
		trials->radius[b] += (distance[k - 1] - trials->radius[b]) / trials->useful[b];
		for (int step = 0, beyond = 1; step < KB_PROFILE_STEPS && beyond > 0; step++)
		{
			const uint32_t read = (uint32_t) cells_at(step);
			float share;

			beyond = 0;
			for (int i = 0; i < k; i++)
				beyond += rank[i] > read;
			share = (float) beyond / (float) k;
			trials->missed[b][step] += share;
			trials->squares[b][step] += share * share;
		}
	}
}

void
kb_profile_make(const KbTrials *trials, KbProfile *profile)
{
	memset(profile, 0, sizeof *profile);
	profile->cells = (uint32_t) ceil(trials->cells / trials->count);
	for (int b = 0; b < KB_PROFILE_KS; b++)
	{
		const double n = trials->useful[b];
		double above = 1;

		profile->radius[b] = trials->radius[b];
		profile->far_radius[b] = trials->far_radius[b];
		if (b > 0 && profile->far_radius[b] < profile->far_radius[b - 1])
			profile->far_radius[b] = profile->far_radius[b - 1];
		for (int step = 0; step < KB_PROFILE_STEPS; step++)
		{
			double missed = 1;

			if (n >= 8)
			{
				double mean = trials->missed[b][step] / n;
				double variance = fmax(trials->squares[b][step] / n - mean * mean, 0);

				/* One standard error of safety. */
				missed = mean + sqrt(variance / (n - 1));
				/* Where the trials saw few misses or none, assume a slowly falling tail. */
				if (step == 0)
					missed = fmax(missed, 1 / n);
				else if (mean < 1 / n)
					missed = fmax(missed,
								  fmin(above, 1 / n) * pow(cells_at(step - 1) / cells_at(step), 2));
			}
			above = fmin(above, missed);
			profile->missed[b][step] = (float) above;
		}
	}
}

static double
cells_for(const float *curve, double missed)
{
	int step = 0;

	while (step < KB_PROFILE_STEPS && curve[step] > missed)
		step++;
	if (step == KB_PROFILE_STEPS)
		return INFINITY;
	if (step == 0)
		return 1;
	return cells_at(step) - (cells_at(step) - cells_at(step - 1)) * (missed - curve[step]) /
								(curve[step - 1] - curve[step]);
}

double
kb_profile_cells(const KbProfile *profile, double k, double missed, uint32_t cells)
{
	double need = 0;

	if (profile->cells == 0)
		return cells;
	for (int b = 0; b < KB_PROFILE_KS; b++)
	{
		double below = need;

		need = fmax(cells_for(profile->missed[b], missed), below);
		if (k <= profile_k[b])
		{
			if (b > 0 && k < profile_k[b] && isfinite(need))
				need = below * pow(need / below, log(k / profile_k[b - 1]) /
													 log((double) profile_k[b] / profile_k[b - 1]));
			break;
		}
		if (b == LAST_K)
			need *= pow(k / profile_k[b], 0.7);
	}
	if (cells > profile->cells)
		need *= (double) cells / profile->cells;
	return fmin(ceil(need), cells);
}

/* Reads k off a rising curve of radii, with log k straight between and beyond its points. */
static double
k_at(const double *radii, double radius)
{
	int b = 1;

	while (b < LAST_K && (radius > radii[b] || radii[b] <= radii[b - 1]))
		b++;
	if (!(radii[b] > radii[b - 1]))
		return 0;
	return profile_k[b - 1] * pow((double) profile_k[b] / profile_k[b - 1],
								  (radius - radii[b - 1]) / (radii[b] - radii[b - 1]));
}

double
kb_profile_rows(const KbProfile *profile, double radius)
{
	return k_at(profile->radius, radius);
}

double
kb_profile_least_rows(const KbProfile *profile, double radius)
{
	return radius > profile->far_radius[1] ? fmin(k_at(profile->far_radius, radius), 1000) : 0;
}
