/* The boosted encoding, calibration and the area under the ROC curve. */
#include <math.h>

#include "arena.h"
#include "core/learn/boost.h"
#include "core/learn/metrics.h"

#define ROWS 600
#define FOLDS 3

/* The class is the exclusive or of two signs, or with `noise` a coin. The category has 100 levels.
 */
static KbExamples
make_examples(KbRandom *random, bool noise)
{
	static const bool categorical[] = {false, false, true};
	KbRow *rows = arena_alloc(ROWS * sizeof *rows);
	int *groups = arena_alloc(ROWS * sizeof *groups);
	double *ones = arena_alloc(ROWS * sizeof *ones);

	for (int n = 0; n < ROWS; n++)
	{
		double *x = arena_alloc(3 * sizeof *x);

		x[0] = random_signed(random);
		x[1] = n % 10 == 0 ? NAN : random_signed(random);
		x[2] = kb_random_below(random, 100);
		groups[n] = noise ? (int) kb_random_below(random, 2) : (x[0] > 0) != (x[1] > 0);
		rows[n] = (KbRow){{x}, groups[n], ones[n] = 1, 0};
	}
	return (KbExamples){rows, groups, ROWS, 3, 2, false, categorical, ones};
}

/* The share of rows whose first coordinate has the sign of their class, each under its own fold. */
static double
accuracy(const KbExamples *examples, const KbTrees *trees, int folds)
{
	double out[1 + KB_MAX_KEPT_INPUTS], right = 0;

	for (int n = 0; n < ROWS; n++)
	{
		kb_trees_encode(&trees[n % folds], examples->rows[n].x, out);
		right += (out[0] > 0) == examples->groups[n];
	}
	return right / ROWS;
}

/* Held-out rows score as new rows do, whether there is something to learn or nothing. */
static void
folds_are_honest(bool noise)
{
	KbRandom random = kb_random(3, noise);
	const KbExamples train = make_examples(&random, noise), test = make_examples(&random, noise);
	double importance[3] = {0};
	const KbTrees *trees =
		kb_fit_trees(&arena_host, &train, (KbBoosting){FOLDS, false, NAN}, importance);
	const double held_out = accuracy(&train, trees, FOLDS),
				 fresh = accuracy(&test, trees + FOLDS, 1);

	CHECK(noise ? held_out < 0.6 : fresh > 0.95 && held_out > 0.93, "%g held out, %g new", held_out,
		  fresh);
	CHECK(noise || importance[2] < 0.1, "the category has importance %g", importance[2]);
	arena_clear();
}

/* Against a count over all pairs. Many rows tie, and give some classes no vote. */
static void
area_counts_pairs(void)
{
	KbRandom random = kb_random(4, 0);
	const KbRoc roc = kb_roc_new(&arena_host);
	double p[200][3] = {{0}}, wanted = 0, area;

	for (int n = 0; n < 200; n++)
	{
		KbNeighbor tally[3];
		int count = 0;

		for (int c = 0; c < 3; c++)
			if ((p[n][c] = kb_random_below(&random, c == n % 3 ? 5 : 3) / 8.0) > 0)
				tally[count++] = (KbNeighbor){0, p[n][c], c, 0};
		kb_roc_add(roc, tally, count, n % 3, 1);
	}
	for (int c = 0; c < 3; c++)
	{
		double wins = 0, pairs = 0;

		for (int a = c; a < 200; a += 3)
			for (int b = 0; b < 200; b++)
			{
				pairs += b % 3 != c;
				wins += (b % 3 != c) * (kb_compare(p[a][c], p[b][c]) + 1) / 2.0;
			}
		wanted += wins / pairs / 3;
	}
	area = kb_roc_area(roc);
	CHECK(fabs(area - wanted) < 1e-12, "%.15g for %.15g", area, wanted);
	arena_clear();
}

/* Votes whose odds are the square of the true odds need the power 1/2. */
static void
calibration_undoes_overconfidence(void)
{
	static KbHeldOutVote votes[4000];
	static KbNeighbor tallies[4000][2];
	KbRandom random = kb_random(5, 0);
	KbNeighbor tally[2] = {{0, 16 / 17.0, 0, 0}, {0, 1 / 17.0, 1, 0}};

	for (int n = 0; n < 4000; n++)
	{
		const double p = kb_random_unit(&random), share = p * p / (p * p + (1 - p) * (1 - p));

		tallies[n][0] = (KbNeighbor){0, share, 0, 0};
		tallies[n][1] = (KbNeighbor){0, 1 - share, 1, 0};
		votes[n] = (KbHeldOutVote){n, kb_random_unit(&random) > p, 1 / 4000.0, tallies[n], 2};
	}
	kb_calibrate(kb_fit_calibration(&arena_host, votes, 4000, 2), tally, 2);
	CHECK(fabs(tally[0].weight - 0.8) < 0.03 && fabs(tally[0].weight + tally[1].weight - 1) < 1e-12,
		  "%g and %g", tally[0].weight, tally[1].weight);
	arena_clear();
}

int
main(void)
{
	folds_are_honest(false);
	folds_are_honest(true);
	area_counts_pairs();
	calibration_undoes_overconfidence();
	return 0;
}
