/* A round of Lloyd's algorithm over more points than fit in memory, a batch at a time. */
#ifndef KB_CORE_CLUSTER_LLOYD_H
#define KB_CORE_CLUSTER_LLOYD_H

#include "core/cluster/kmeans.h"

typedef struct KbRefinement KbRefinement;

extern KbRefinement *kb_refine_begin(const KbAllocator *allocator, KbCentres *centres);
extern void kb_refine_add(KbRefinement *refinement, KbPoints points);

/* Moves the centres, and frees the refinement. Of the points it needs only their frame. */
extern void kb_refine_end(KbRefinement *refinement, KbPoints points);

#endif
