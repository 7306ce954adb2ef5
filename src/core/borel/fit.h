/*
 * Fitting a map. Only +, -, *, / and square roots are used, in a fixed order, so one sample gives
 * the same map on every CPU.
 */
#ifndef KB_CORE_BOREL_FIT_H
#define KB_CORE_BOREL_FIT_H

#include "core/borel/map.h"
#include "core/borel/sample.h"

#define KB_MAP_MAX_CLASSES 2048

/* The sample is settled and not empty. */
extern KbMap *kb_fit_quantiles(const KbSample *sample, const KbAllocator *allocator);

/* The same, with at most KB_MAP_MAX_CLASSES labels. Leaves working memory for the allocator to
 * free. */
extern KbMap *kb_fit_cells(const KbSample *sample, bool labelled, const KbAllocator *allocator);

#endif
