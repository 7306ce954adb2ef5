/* Calibration: the index measures how far a search must go, with queries made from its own rows. */
#ifndef KB_INDEX_CALIBRATE_H
#define KB_INDEX_CALIBRATE_H

#include "access/parallel.h"

#include "index/tuple.h"

/* Replaces the recall curve. None of these may be called with a cell locked. */
extern void kann_calibrate(KannIndex *index);

/* The same in a build, whose workers start on the queries before the leader joins them. */
extern ParallelContext *kann_calibrate_launch(KannIndex *index, int workers);
extern void kann_calibrate_finish(KannIndex *index, ParallelContext *pcxt);

/*
 * Runs a query after some inserts: enough for a new curve whenever a quarter as many rows as the
 * index holds have been written. The new row is one source of the queries.
 */
extern void kann_calibrate_after_insert(KannIndex *index, const KannValue *row);

#endif
