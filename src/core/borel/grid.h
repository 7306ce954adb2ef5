/*
 * The geometry of Z-order keys: which keys can lie in a box, and how near to a point a range of
 * keys can come. Every answer is conservative, so a search that trusts it loses no row.
 *
 * A coordinate's level is its number in its own digits. Its part is that level spread over its bits
 * of the key; parts compare as levels do.
 */
#ifndef KB_CORE_BOREL_GRID_H
#define KB_CORE_BOREL_GRID_H

#include "core/borel/cover.h"
#include "core/borel/key.h"

/* What stands for a NULL key, which sorts last, and for the end of a search. */
#define KB_NULL_KEY ((uint64_t) 1 << KB_KEY_BITS)
#define KB_NO_KEY UINT64_MAX

/* A total grid needs three digits for each coordinate. */
#define KB_TOTAL_MAX_DIMS 16

typedef struct KbGrid
{
	KbUnitScale scale;
	int dims; /* 1 to KB_KEY_BITS */

	/*
	 * Does every value have a level? Then the lowest is for -infinity, the highest for NULL, and
	 * the next for infinity and NaN. Otherwise rows are finite, as borel_reduce requires.
	 */
	bool total;
	uint64_t masks[KB_KEY_BITS]; /* of each coordinate's bits */
} KbGrid;

extern void kb_grid_init(KbGrid *grid, KbUnitScale scale, int dims, bool total);

/* The part of any double, monotone in PostgreSQL's order, where NaN is greatest. */
extern uint64_t kb_grid_part(const KbGrid *grid, int i, double x);

/* Both members hold the keys of a box's least and greatest corner. */
typedef struct KbBox
{
	KbKeyRange outer; /* no row with a key outside it meets the conditions */
	KbKeyRange inner; /* every row with a key inside it meets them */
	bool empty;
	bool has_inner;
	uint64_t bounded; /* a bit for each coordinate that has a condition */
} KbBox;

/* The box with no conditions. */
#define KB_WHOLE_BOX ((KbBox){{0, KB_NULL_KEY - 1}, {0, KB_NULL_KEY - 1}, .has_inner = true})

/*
 * Adds a lower or an upper bound on coordinate i. No value beyond `passing` meets it, and every
 * value on the inner side of `failing` does.
 */
extern void kb_box_bound(const KbGrid *grid, KbBox *box, int i, bool upper, double passing,
						 double failing);

static inline bool
kb_corners_hold(const KbGrid *grid, KbKeyRange corners, uint64_t key)
{
	bool inside = true;

	for (int i = 0; i < grid->dims; i++)
	{
		const uint64_t mask = grid->masks[i], least = corners.first & mask;

		inside &= (key & mask) - least <= (corners.last & mask) - least;
	}
	return inside;
}

/* The least key from `key` on that lies between the corners, or KB_NO_KEY. */
extern uint64_t kb_corners_next(const KbGrid *grid, KbKeyRange corners, uint64_t key);

/* The share of coordinate i's levels that lie between the corners. */
extern double kb_corners_width(const KbGrid *grid, KbKeyRange corners, int i);

/* A point from which distances are measured, over some of the coordinates. */
typedef struct KbOrigin
{
	uint64_t used; /* a bit for each of them */
	bool l1;       /* or else Euclidean */
	bool single;   /* may coordinates and sums be rounded to single precision? */
	uint64_t key;
	double x[KB_KEY_BITS];
} KbOrigin;

/* Sets a coordinate of an origin that began as zeros. x is finite. */
extern void kb_origin_set(const KbGrid *grid, KbOrigin *origin, int i, double x);

/* Narrows the outer box to that of a ball. The radius is not NaN. */
extern void kb_box_ball(const KbGrid *grid, KbBox *box, const KbOrigin *origin, double radius);

/*
 * A lower bound on the distance to any row whose key lies between the corners. It is infinite only
 * if none of them has finite coordinates. Sets *nearest to the key that attains it.
 */
extern double kb_corners_distance(const KbGrid *grid, const KbOrigin *origin, KbKeyRange corners,
								  uint64_t *nearest);

/*
 * The same for the keys of a range that also lie between the corners, or -1 if there are none.
 * Unless `tight`, the range is first widened to all keys with its common prefix, which is faster.
 */
extern double kb_range_distance(const KbGrid *grid, const KbOrigin *origin, KbKeyRange corners,
								KbKeyRange range, bool tight, uint64_t *nearest);

#endif
