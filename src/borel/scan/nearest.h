/* Finds rows in order of distance from a query's origin, among those whose keys lie in its box. */
#ifndef KB_BOREL_SCAN_NEAREST_H
#define KB_BOREL_SCAN_NEAREST_H

#include "borel/scan/btree.h"
#include "borel/scan/query.h"

typedef struct BorelNearest BorelNearest;

typedef enum BorelStep
{
	BOREL_DONE,
	BOREL_CANDIDATE,  /* an index entry: test its row, and if it passes, queue it with its distance
					   */
	BOREL_UNMEASURED, /* an index entry whose row has no distance: return it now, if it passes */
	BOREL_NEAREST     /* a queued row, and none that remains is nearer */
} BorelStep;

/* Lives in the current memory context. Holds no pin between calls. */
extern BorelNearest *borel_nearest_begin(BorelTree *tree, const BorelQuery *query);

extern BorelStep borel_nearest_next(BorelNearest *walk, ItemPointer tid);

/* `distance` is infinity for NULL. */
extern void borel_nearest_queue(BorelNearest *walk, ItemPointer tid, double distance);

#endif
