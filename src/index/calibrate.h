/* The index measures how many cells a recall needs, with its own rows as trial queries. */
#ifndef KB_INDEX_CALIBRATE_H
#define KB_INDEX_CALIBRATE_H

#include "access/parallel.h"

#include "index/descriptor.h"

/* Replaces the profile. */
extern void kann_calibrate(KannIndex *index);

/* The same in a build, whose workers start on the trials before the leader joins them. */
extern ParallelContext *kann_calibrate_launch(KannIndex *index, int workers);
extern void kann_calibrate_finish(KannIndex *index, ParallelContext *pcxt);

/* One split's share of the trials: enough for a new profile whenever the index grows by a quarter.
 */
extern void kann_calibrate_some(KannIndex *index);

#endif
