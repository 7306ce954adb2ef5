/* Finds the rows whose keys lie in a box, a batch at a time. */
#ifndef KB_BOREL_SCAN_BOX_H
#define KB_BOREL_SCAN_BOX_H

#include "borel/scan/btree.h"
#include "borel/scan/query.h"

/* Pins on pages of the visibility map, by page number modulo this. Each covers 256 MB of a table.
 */
#define BOREL_MAP_PINS 16

typedef struct BorelBoxWalk
{
	BorelTree *tree;
	const BorelQuery *query;
	Relation table;

	/* Is a row left unfetched if it is visible to all and certainly in the box? */
	bool index_only;
	Buffer map_pins[BOREL_MAP_PINS];

	uint64 next_key;
	BlockNumber next_page; /* where to look for it */

	/* The batch: rows that need no fetch, and the others, in the table's order. */
	int64 counted;
	uint64 *rows;
	int count;
	int position;
	int capacity;
} BorelBoxWalk;

/* Starts a search, in the current memory context. Keeps the tree, the query and the pins. */
extern void borel_box_begin(BorelBoxWalk *walk);

/* Reads the next batch, which is not empty unless this returns false. Holds no index pin after it.
 */
extern bool borel_box_fill(BorelBoxWalk *walk);

/* Takes a row of the batch. Returns whether its key lies in the inner box. */
extern bool borel_box_take(BorelBoxWalk *walk, ItemPointer tid);

extern void borel_box_end(BorelBoxWalk *walk);

/* Can a row with this key, which is in the outer box, be inside the query's ball? */
static inline bool
borel_ball_holds(const BorelQuery *query, uint64 key)
{
	return query->centre.used == 0 ||
		   kb_corners_distance(&query->grid, &query->centre, (KbKeyRange){key, key},
							   &(uint64){0}) <= query->radius;
}

#endif
