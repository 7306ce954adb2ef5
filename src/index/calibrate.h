/* The index measures how many cells a recall needs, with its own rows as trial queries. */
#ifndef KANN_CALIBRATE_H
#define KANN_CALIBRATE_H

#include "index/space.h"

/* Replaces the profile. */
extern void kann_calibrate(KannIndex *index);

/* One split's share of the trials: enough for a new profile whenever the index grows by a quarter.
 */
extern void kann_calibrate_some(KannIndex *index);

#endif
