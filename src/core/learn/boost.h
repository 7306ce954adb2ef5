/* Fits the boosted encoding, with one set of trees for each fold and one for new rows. */
#ifndef KB_CORE_LEARN_BOOST_H
#define KB_CORE_LEARN_BOOST_H

#include "core/learn/trees.h"

/* Are there two classes or more, and few enough classes and coordinates? */
extern bool kb_can_boost(const KbExamples *examples);

/* About how much memory the fit takes for each row. */
extern size_t kb_boost_row_memory(const KbExamples *examples, int folds);

/*
 * Returns folds + 1 encodings. Row n is in fold n % folds; encoding f is fitted without fold f, and
 * the last to all rows. Adds each coordinate's share of the gain to `importance`. With `large`, the
 * encoding is made for the speed of searching very many rows.
 */
extern KbTrees *kb_fit_trees(const KbAllocator *allocator, const KbExamples *examples, int folds,
							 bool large, double *importance);

#endif
