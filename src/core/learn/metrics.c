/*
 * Calibration of a vote's shares, by temperature scaling (Guo et al., 2017) and smoothing, and the
 * area under the ROC curve, as the Mann-Whitney statistic.
 */
#include <limits.h>
#include <math.h>

#include "core/learn/metrics.h"

/* 1 comes first, and another must lower the log loss of all the votes by MIN_EVIDENCE. */
static const double powers[] = {1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.2, 1.5, 2};
#define MIN_EVIDENCE 2

void
kb_calibrate(KbCalibration calibration, KbNeighbor *tally, int count)
{
	double total = 0;

	if (calibration.power != 1)
		for (int c = 0; c < count; c++)
			total += tally[c].weight = pow(tally[c].weight, calibration.power);
	for (int c = 0; c < count; c++)
		tally[c].weight = (1 - calibration.smoothing) * tally[c].weight / (total > 0 ? total : 1) +
						  kb_least_probability(calibration);
}

/*
 * The weight of the uniform distribution in its mixture with the shares of the actual classes, by
 * bisection on the likelihood's slope. One more vote is taken to have missed, so it is never 0.
 */
static double
fit_smoothing(const KbHeldOutVote *votes, const double *shares, int count, int classes)
{
	double low = 0, high = 1;

	for (int step = 0; step < 20; step++)
	{
		const double middle = (low + high) / 2;
		double slope = 1 / (middle * count);

		for (int n = 0; n < count; n++)
			slope += votes[n].weight * (1.0 / classes - shares[n]) /
					 ((1 - middle) * shares[n] + middle / classes);
		*(slope > 0 ? &low : &high) = middle;
	}
	return fmin(high, 0.99);
}

KbCalibration
kb_fit_calibration(const KbAllocator *allocator, const KbHeldOutVote *votes, int count, int classes)
{
	double *shares = allocator->alloc(count * sizeof *shares), least = INFINITY;
	KbCalibration best = {1, 0, classes};

	for (size_t i = 0; i < sizeof powers / sizeof *powers && count > 1 && classes > 1; i++)
	{
		double loss = i > 0 ? MIN_EVIDENCE / (double) count : 0, smoothing;

		allocator->check_interrupts();
		for (int n = 0; n < count; n++)
		{
			double total = 0, own = 0;

			for (int c = 0; c < votes[n].count; c++)
			{
				const double share = pow(votes[n].tally[c].weight, powers[i]);

				total += share;
				own += votes[n].tally[c].value == votes[n].actual ? share : 0;
			}
			shares[n] = own > 0 ? own / total : 0;
		}
		smoothing = fit_smoothing(votes, shares, count, classes);
		for (int n = 0; n < count; n++)
			loss -= votes[n].weight * log((1 - smoothing) * shares[n] + smoothing / classes);
		if (loss < least)
		{
			least = loss;
			best = (KbCalibration){powers[i], smoothing, classes};
		}
	}
	allocator->release(shares);
	return best;
}

KbRoc
kb_roc_new(const KbAllocator *allocator)
{
	return (KbRoc){kb_rowset_new(allocator, 2 * sizeof(double), true, INT_MAX, KB_CLASSES)};
}

/* Rows that gave a class no vote are not kept for it, apart from its own, which score -1. */
void
kb_roc_add(KbRoc roc, const KbNeighbor *tally, int count, double actual, double weight)
{
	bool voted = false;

	for (int c = 0; c < count; c++)
	{
		kb_rowset_add(roc.scores, (double[]){tally[c].value, tally[c].weight},
					  tally[c].value == actual, weight);
		voted |= tally[c].value == actual;
	}
	if (!voted)
		kb_rowset_add(roc.scores, (double[]){actual, -1}, 1, weight);
}

static int
by_class_then_likeliest(const void *left, const void *right)
{
	const double *a = ((const KbRow *) left)->x, *b = ((const KbRow *) right)->x;

	return a[0] != b[0] ? kb_compare(a[0], b[0]) : kb_compare(b[1], a[1]);
}

double
kb_roc_area(KbRoc roc)
{
	KbRow *rows = roc.scores->rows, *end = rows + roc.scores->count;
	double total = 0, sum = 0;
	int classes = 0;

	qsort(rows, end - rows, sizeof *rows, by_class_then_likeliest);
	for (const KbRow *row = rows; row < end; row++)
		total += row->value * row->copies;
	while (rows < end)
	{
		const double class = rows->x[0];
		double positives = 0, negatives = 0, inversions = 0;

		while (rows < end && rows->x[0] == class)
		{
			const KbRow *first = rows;
			double tied[2] = {0};

			for (; rows < end && by_class_then_likeliest(first, rows) == 0; rows++)
				tied[rows->value > 0] += rows->copies;
			positives += tied[1];
			if (first->x[1] < 0)
				tied[0] = total - positives - negatives;
			inversions += tied[1] * (negatives + tied[0] / 2);
			negatives += tied[0];
		}
		if (positives > 0 && positives < total * (1 - 1e-12))
		{
			sum += 1 - inversions / (positives * (total - positives));
			classes++;
		}
	}
	return classes > 0 ? sum / classes : NAN;
}
