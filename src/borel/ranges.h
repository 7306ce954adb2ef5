/* The key ranges that a search reads. */
#ifndef KB_BOREL_RANGES_H
#define KB_BOREL_RANGES_H

#include "core/borel/map.h"

typedef struct BorelRanges
{
	int count;
	KbKeyRange *items;
} BorelRanges;

/* `corners` holds the keys of the box's least and greatest corner. */
extern BorelRanges borel_box_ranges(KbKeyRange corners, int dims, int limit);

/* For a map of cells. `cells` may be more than it has. */
extern BorelRanges borel_near_ranges(const KbMap *map, KbMapSpace space, const double *query,
									 int cells);

#endif
