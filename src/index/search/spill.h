/* A scan's rows in order, in any number: the part of a scan that may outgrow work_mem. */
#ifndef KB_INDEX_SEARCH_SPILL_H
#define KB_INDEX_SEARCH_SPILL_H

#include "index/search/search.h"

typedef struct KannSpill KannSpill;

/* A row and what is known of its distance. */
typedef struct KannRow
{
	KannRef ref;
	double distance; /* if it is not exact, it is no less than the true one */
	bool exact;
} KannRow;

extern KannSpill *kann_spill_begin(void);

/* Adds the leaves' rows within the search's radius; by their true distances if `ordered`. */
extern void kann_spill_leaves(KannSpill *spill, KannSearch *search, bool ordered);

/* Adds the rows that have no distance, or a NaN. */
extern void kann_spill_aside(KannSpill *spill, KannIndex *index);

/* Each row once, by distance. No more may be added. */
extern bool kann_spill_next(KannSpill *spill, KannRow *row);

extern void kann_spill_end(KannSpill *spill);

#endif
