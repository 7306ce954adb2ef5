/* Finding the cells nearest to a point, through the levels above them. */
#ifndef KB_INDEX_SEARCH_ROUTE_H
#define KB_INDEX_SEARCH_ROUTE_H

#include "index/search/probe.h"

/* An index of so few leaves is always searched exactly. */
#define KANN_FEW_CELLS 4

/* A set of rows, or of cell versions. */
typedef struct KannKey
{
	uint64 key;
	char status;
} KannKey;

#define SH_PREFIX kann_set
#define SH_ELEMENT_TYPE KannKey
#define SH_KEY_TYPE uint64
#define SH_SCOPE extern
#define SH_DECLARE
#include "lib/simplehash.h"

/* Adds a key; false if it was there. */
static inline bool
kann_set_add(kann_set_hash *set, uint64 key)
{
	bool found;

	kann_set_insert(set, key, &found);
	return !found;
}

static inline uint64
kann_downlink_key(KannRef pointer)
{
	return (uint64) pointer.block << 32 | pointer.tag;
}

typedef struct KannCoarseQuantizer
{
	KannIndex *index;
	KannProbe probe;
	KannQueue *list;
	bool stale; /* set when a pointer proves out of date */
	bool lost;  /* set when one leads to no cell, whose rows may then be anywhere */
} KannCoarseQuantizer;

extern void kann_quantizer_init(KannCoarseQuantizer *quantizer, KannIndex *index);

/* A query by inner product goes where that is greatest; all else goes to the nearest centres. */
extern void kann_quantizer_start(KannCoarseQuantizer *quantizer, const KannValue *value,
								 bool inner_product);

/*
 * Pointers to the `count` nearest cells of a level below the top, nearest first, or fewer if
 * there are fewer. Each one's source is its parent. The caller frees the list.
 */
extern KannQueue kann_nearest_cells(KannCoarseQuantizer *quantizer, int level, int count);

/* A search's progress through the leaves, nearest first. */
typedef struct KannProbeSequence
{
	kann_set_hash *seen; /* the pointers followed, and the stamps of the cells probed */
	KbCellVisit stop;    /* the latest cell; its rank is the source of its matches */
	bool (*worth_probing)(void *argument, KbCellVisit stop);
	void *argument;
} KannProbeSequence;

/* Takes a tour on through the `count` nearest leaves. False if one was not worth probing. */
extern bool kann_probe_nearest_cells(KannCoarseQuantizer *quantizer, KannProbe *probe,
									 KannProbeSequence *sequence, int count);

/* Probes every cell of a level whose stamp is not in `seen`, which may be NULL. */
extern void kann_probe_level(KannProbe *probe, int level, kann_set_hash *seen);

#endif
