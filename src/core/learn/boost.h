/* Fits the boosted encoding, with one set of trees for each fold and one for new rows. */
#ifndef KB_CORE_LEARN_BOOST_H
#define KB_CORE_LEARN_BOOST_H

#include "core/learn/trees.h"

/* Are there two classes or more, and few enough classes and coordinates? */
extern bool kb_can_boost(const KbExamples *examples);

/* About how much memory the fit takes for each row. */
extern size_t kb_boost_row_memory(const KbExamples *examples, int folds);

typedef struct KbBoosting
{
	int folds;          /* row n is in fold n % folds */
	bool large;         /* make the encoding for the speed of searching very many rows */
	double rival_error; /* an error rate to give up on if it is far out of reach; or NaN */
} KbBoosting;

/*
 * Returns folds + 1 encodings. Encoding f is fitted without fold f, and the last to all rows.
 * Writes each coordinate's share of the gain to `importance`, which starts as zeros.
 */
extern KbTrees *kb_fit_trees(const KbAllocator *allocator, const KbExamples *examples,
							 KbBoosting request, double *importance);

#endif
