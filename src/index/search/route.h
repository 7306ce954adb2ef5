/*
 * The coarse quantizer of an inverted file (IVF; Jegou, Douze and Schmid, 2011): finding the cells
 * nearest to a point through the levels above them, and probing them in that order.
 */
#ifndef KB_INDEX_SEARCH_ROUTE_H
#define KB_INDEX_SEARCH_ROUTE_H

#include "core/math/topk.h"
#include "index/search/probe.h"
#include "index/search/set.h"

/* An index of so few leaves is always searched exactly. */
#define KANN_FEW_CELLS 4

typedef struct KannNearCell
{
	double distance;
	KannDownlink ref;
	BlockNumber parent;
} KannNearCell;

typedef struct KannNearCells
{
	KannNearCell *cell;
	int count;
	int read_ahead; /* the cells before this one have been */
} KannNearCells;

typedef struct KannCoarseQuantizer
{
	KannIndex *index;
	KannProbe probe;
	KbTopK nearest; /* its items are places in `found` */
	KannNearCell *found;
	bool stale; /* set when a downlink proves out of date */
	bool lost;  /* set when one leads to no cell, whose rows may then be anywhere */
} KannCoarseQuantizer;

extern void kann_quantizer_init(KannCoarseQuantizer *quantizer, KannIndex *index);

/* A query by inner product goes where that is greatest; all else goes to the nearest centroids. */
extern void kann_quantizer_start(KannCoarseQuantizer *quantizer, const KannValue *value,
								 bool inner_product);

/*
 * About the `count` nearest cells of a level below the top, nearest first, or fewer if there are
 * fewer. The caller frees the array. Takes and leaves no lock.
 */
extern KannNearCells kann_nearest_cells(KannCoarseQuantizer *quantizer, int level, int count);

/* A search's progress through the leaves. */
typedef struct KannProbeSequence
{
	kann_set_hash *seen; /* the downlinks followed, and the stamps of the cells probed */
	KbCellVisit last;    /* its rank is the source of its candidates */

	/* Asked before each cell, with no buffer locked. The visit is NULL once cells are in no order.
	 */
	bool (*worth_probing)(void *argument, const KbCellVisit *visit);
	void *argument;
} KannProbeSequence;

/* These take a sequence on, and return false if a cell was not worth probing: */

/* through the `count` nearest leaves, */
extern bool kann_probe_nearest_cells(KannCoarseQuantizer *quantizer, KannProbe *probe,
									 KannProbeSequence *sequence, int count);

/* or through every cell of a level that it has not seen. With no sequence, probes them all. */
extern bool kann_probe_level(KannProbe *probe, int level, KannProbeSequence *sequence);

#endif
