/*
 * Neighbourhood components analysis: the linear map under which a row's soft nearest neighbours
 * most often share its group.
 */
#ifndef KB_CORE_LEARN_NCA_H
#define KB_CORE_LEARN_NCA_H

#include "core/learn/scaling.h"

/* Wider features are first cut down to this many principal coordinates. */
#define KB_NCA_DIMS 64

/*
 * Adds the matrix to a scaling that has none, unless there is nothing to learn from. Gives the
 * same bits on every CPU. The allocator reclaims the working memory.
 */
extern void kb_fit_nca(const KbAllocator *allocator, const KbExamples *examples,
					   KbScaling *scaling);

#endif
