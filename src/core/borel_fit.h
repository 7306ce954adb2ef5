/*
 * Fitting a map. Only +, -, *, / and square roots are used, in a fixed order, so one sample gives
 * the same map on every CPU.
 */
#ifndef KB_BOREL_FIT_H
#define KB_BOREL_FIT_H

#include "core/borel_map.h"
#include "core/borel_sample.h"

#define KB_MAP_MAX_CLASSES 2048

/* The sample is settled and not empty. */
extern KbMap *kb_fit_quantiles(const KbSample *sample, const KbHost *host);

/* The same, with at most KB_MAP_MAX_CLASSES labels. Leaves working memory for the host to free. */
extern KbMap *kb_fit_cells(const KbSample *sample, bool labelled, const KbHost *host);

#endif
