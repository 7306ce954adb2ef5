/* Turns a row into the small integers that trees split on. */
#ifndef KB_CORE_LEARN_BINNING_H
#define KB_CORE_LEARN_BINNING_H

#include <stddef.h>

#include "core/learn/examples.h"

#define KB_BINS 256

/* With more classes than this, each statistic is of a random half of them. */
#define KB_MAX_STATISTICS 6

/*
 * One coordinate becomes `inputs` bytes. A number becomes its quantile bin, from 1. A category
 * becomes its level's number, and if it has many levels, also the binned target statistics of that
 * level. A missing value is 0 in the first byte.
 */
typedef struct KbBinning
{
	bool categorical;
	int inputs;
	int key_count;
	double *keys;   /* ascending: the edges between bins, or the levels */
	uint8_t *table; /* of a category: the bytes of each level, then of any other, then of NULL */
} KbBinning;

static inline size_t
kb_binning_table_size(const KbBinning *binning)
{
	return binning->categorical ? (size_t) (binning->key_count + 2) * binning->inputs : 0;
}

/*
 * Returns folds + 1 arrays of `dims` binnings, one after another. Row n is in fold n % folds. Array
 * f has seen no label of fold f, and the last has seen all.
 */
extern KbBinning *kb_fit_binnings(const KbAllocator *allocator, const KbExamples *examples,
								  int folds);

extern int kb_binned_inputs(const KbBinning *binnings, int dims);
extern void kb_bin_row(const KbBinning *binnings, int dims, const double *x, uint8_t *bins);

#endif
