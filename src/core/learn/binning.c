/*
 * Turns a row into the small integers that trees split on. Categories of many levels get smoothed
 * target statistics (Micci-Barreca, 2001), which are cross-fitted so that no row sees its own
 * label.
 */
#include <math.h>
#include <string.h>

#include "core/learn/binning.h"
#include "core/math/random.h"
#include "core/search/neighbor.h"

#define MAX_LEVELS 8192

/* Up to this many levels are numbered in the order of their mean target, and get no statistics. */
#define FEW_LEVELS 12

/* Of more levels, only the commonest have numbers of their own. */
#define NUMBERED_LEVELS 62

/* A statistic starts from this many observations of the overall mean. */
#define PRIOR_WEIGHT 3

#define ROWS_PER_BIN 12
#define MIN_BINS 16

/* Cuts between distinct values, so that the bins have about equal weight. */
static KbBinning
bin_numbers(const KbAllocator *allocator, const KbHistogram *histogram)
{
	int left =
		(int) fmin(KB_BINS - 1, fmax(MIN_BINS, histogram->present.rows / (double) ROWS_PER_BIN));
	KbBinning binning = {.inputs = 1, .keys = allocator->alloc(left * sizeof(double))};
	double rest = histogram->present.rows, filled = 0;

	for (int i = 0; i + 1 < histogram->count && left > 1; i++)
	{
		const KbValueCount *value = &histogram->values[i];

		filled += value->rows;
		if (filled + value[1].rows / 2.0 < rest / left && histogram->count - i > left)
			continue;
		binning.keys[binning.key_count++] =
			fmin(value->value / 2 + value[1].value / 2, nextafter(value[1].value, -INFINITY));
		rest -= filled;
		filled = 0;
		left--;
	}
	return binning;
}

static int
level_of(const KbBinning *binning, double x)
{
	return isnan(x) ? binning->key_count + 1 : kb_find_key(binning->keys, binning->key_count, x);
}

/* What statistic s averages over the rows. Statistic -1 orders the levels of a small category. */
static double
target_of(const KbExamples *examples, int n, int s)
{
	const int group = examples->groups[n];

	if (examples->regression)
		return examples->rows[n].value;
	if (s < 0)
		return group;
	return examples->group_count <= KB_MAX_STATISTICS
			   ? group == s
			   : (double) (kb_mix(group * KB_MAX_STATISTICS + s + 1) & 1);
}

/* The smoothed mean of each level: a row of them without each fold, and a last with all rows. */
static double *
level_means(const KbAllocator *allocator, const KbExamples *examples, const int *levels,
			size_t count, int folds, int s)
{
	double *means = allocator->alloc(2 * sizeof(double) * count * (folds + 1));
	double *weights = means + count * (folds + 1), prior = 0, total = 0;

	allocator->check_interrupts();
	for (int n = 0; n < examples->count; n++)
	{
		const double weight = examples->rows[n].copies / examples->held_out[n];
		const double y = target_of(examples, n, s);

		total += weight;
		prior += (y - prior) * (weight / total);
		for (int fold = 0; fold <= folds; fold++)
			if (n % folds != fold)
			{
				const size_t at = fold * count + levels[n];

				weights[at] += weight;
				means[at] += (y - means[at]) * (weight / weights[at]);
			}
	}
	for (size_t at = 0; at < count * (folds + 1); at++)
		means[at] += (prior - means[at]) * (PRIOR_WEIGHT / (weights[at] + PRIOR_WEIGHT));
	return means;
}

/* Writes each level's number: by rank of `scores`, from 2. Those past NUMBERED_LEVELS share 1. */
static void
number_levels(const KbAllocator *allocator, const KbBinning *binning, const double *scores)
{
	KbNeighbor *order = allocator->alloc(binning->key_count * sizeof *order);

	for (int level = 0; level < binning->key_count; level++)
		order[level] = (KbNeighbor){scores[level], .value = level};
	kb_neighbors_sort(order, binning->key_count);
	for (int rank = 0; rank < binning->key_count; rank++)
		binning->table[(size_t) order[rank].value * binning->inputs] =
			rank < NUMBERED_LEVELS ? rank + 2 : 1;
	binning->table[(size_t) binning->key_count * binning->inputs] = 1;
	allocator->release(order);
}

/* Fills binnings[fold * dims] for each fold, and for all rows. */
static void
bin_levels(const KbAllocator *allocator, const KbExamples *examples, int i, KbHistogram *histogram,
		   int folds, KbBinning *binnings)
{
	const int classes = examples->regression ? 2 : examples->group_count;
	const int statistics = histogram->count <= FEW_LEVELS ? 0
						   : classes == 2                 ? 1
														  : (int) fmin(classes, KB_MAX_STATISTICS);
	int *levels = allocator->alloc(examples->count * sizeof *levels);
	KbBinning binning = {true, 1 + statistics};
	double *scores;
	size_t count, size;

	kb_keep_commonest(histogram, MAX_LEVELS, statistics > 0 ? 2 : 1);
	binning.key_count = histogram->count;
	binning.keys = allocator->alloc(histogram->count * sizeof(double));
	for (int level = 0; level < histogram->count; level++)
		binning.keys[level] = histogram->values[level].value;
	for (int n = 0; n < examples->count; n++)
		levels[n] = level_of(&binning, examples->rows[n].x[i]);
	count = binning.key_count + 2;
	size = kb_binning_table_size(&binning);
	binning.table = allocator->alloc(size * (folds + 1));

	scores = level_means(allocator, examples, levels, count, folds, -1);
	for (int level = 0; level < binning.key_count; level++)
		scores[level] =
			statistics > 0 ? -histogram->values[level].copies : scores[folds * count + level];
	number_levels(allocator, &binning, scores);
	allocator->release(scores);
	for (int fold = 0; fold <= folds; fold++)
	{
		binnings[(size_t) fold * examples->dims] = binning;
		binnings[(size_t) fold * examples->dims].table =
			memmove(binning.table + fold * size, binning.table, size);
	}

	for (int s = 0; s < statistics; s++)
	{
		double *means = level_means(allocator, examples, levels, count, folds, s);
		double least = INFINITY, greatest = -INFINITY;

		for (size_t at = 0; at < count * (folds + 1); at++)
		{
			least = fmin(least, means[at]);
			greatest = fmax(greatest, means[at]);
		}
		for (size_t at = 0;
			 at < count * (folds + 1) && greatest > least && isfinite(greatest - least); at++)
			binning.table[at * binning.inputs + 1 + s] =
				(uint8_t) (1.5 + (means[at] - least) / (greatest - least) * 126);
		allocator->release(means);
	}
	allocator->release(levels);
}

KbBinning *
kb_fit_binnings(const KbAllocator *allocator, const KbExamples *examples, int folds)
{
	KbBinning *binnings = allocator->alloc(sizeof *binnings * examples->dims * (folds + 1));

	for (int i = 0; i < examples->dims; i++)
	{
		KbHistogram histogram = kb_histogram(allocator, examples, i);

		if (examples->categorical[i])
			bin_levels(allocator, examples, i, &histogram, folds, binnings + i);
		else
			for (int fold = 0; fold <= folds; fold++)
				binnings[fold * examples->dims + i] =
					fold == 0 ? bin_numbers(allocator, &histogram) : binnings[i];
		allocator->release(histogram.values);
	}
	return binnings;
}

int
kb_binned_inputs(const KbBinning *binnings, int dims)
{
	int inputs = 0;

	for (int i = 0; i < dims; i++)
		inputs += binnings[i].inputs;
	return inputs;
}

void
kb_bin_row(const KbBinning *binnings, int dims, const double *x, uint8_t *bins)
{
	for (int i = 0; i < dims; i++)
	{
		const KbBinning *binning = &binnings[i];

		if (!binning->categorical)
			*bins++ = isnan(x[i]) ? 0 : 1 + kb_lower_bound(binning->keys, binning->key_count, x[i]);
		else
			for (int j = 0, level = level_of(binning, x[i]); j < binning->inputs; j++)
				*bins++ = binning->table[level * binning->inputs + j];
	}
}
