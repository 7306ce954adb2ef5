/* Rows in order, in any number: the part of a scan that may outgrow work_mem. */
#ifndef KB_INDEX_SEARCH_SPILL_H
#define KB_INDEX_SEARCH_SPILL_H

#include "index/search/candidates.h"

/* A row as a cursor gives it. */
typedef struct KannRow
{
	KannHeapTid ref; /* a row version if it has passed the snapshot and the filter */
	KbBounds bounds; /* on its distance; NaN if that is NaN, NULL or unknown */
	int group;       /* 0 if the distance is a number, else its place before or after those */
} KannRow;

typedef struct KannSpill KannSpill;

extern KannSpill *kann_spill_begin(void);

extern void kann_spill_add(KannSpill *spill, const KannRow *row, double key);

/* Each row once, by group, key and TID. No more may be added. */
extern bool kann_spill_next(KannSpill *spill, KannRow *row);

extern void kann_spill_end(KannSpill *spill);

#endif
