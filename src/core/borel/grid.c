/* Boxes and distances in the space of Z-order keys. */
#include "core/borel/grid.h"

#include <assert.h>
#include <float.h>
#include <math.h>

#include "core/simd/kernels.h"

/* What a distance may lose to rounding: a share of itself, and what underflows in single precision.
 */
#define DISTANCE_ERROR 1e-5
#define SINGLE_UNDERFLOW 1e-18

/* Keeps a sum of squares finite. */
#define LARGEST_GAP 1e150

static inline uint64_t
lowest_bit(uint64_t x)
{
	return x & -x;
}

/* The bits below the highest set bit of x, and that bit. */
static inline uint64_t
bits_through(uint64_t x)
{
	return x == 0 ? 0 : UINT64_MAX >> __builtin_clzll(x);
}

static inline int64_t
level_count(const KbGrid *grid, int i)
{
	return (int64_t) 1 << ((KB_KEY_BITS - 1U - i) / grid->dims + 1);
}

void
kb_grid_init(KbGrid *grid, KbUnitScale scale, int dims, bool total)
{
	assert(dims >= 1 && dims <= (total ? KB_TOTAL_MAX_DIMS : KB_KEY_BITS));
	grid->scale = scale;
	grid->dims = dims;
	grid->total = total;
	grid->masks[0] = kb_key_mask(dims, 0);
	for (int i = 1; i < dims; i++)
		grid->masks[i] = grid->masks[0] >> i;
}

uint64_t
kb_grid_part(const KbGrid *grid, int i, double x)
{
	const int64_t count = level_count(grid, i);
	const int64_t least = grid->total, greatest = count - (grid->total ? 3 : 1);
	int64_t level;

	if (isfinite(x) || !grid->total)
	{
		level = kb_key_level(&grid->scale,
							 x < -DBL_MAX  ? -DBL_MAX
							 : x < DBL_MAX ? x
										   : DBL_MAX,
							 i, count);
		level = level < least ? least : level > greatest ? greatest : level;
	}
	else
		level = x < 0 ? 0 : greatest + 1;
	return kb_kernels->interleave(&(uint64_t){level}, 1, grid->masks[i]);
}

/* Narrows one coordinate of a box to [least, greatest]. Returns false if nothing is left. */
static inline bool
narrow(KbKeyRange *corners, uint64_t mask, uint64_t least, uint64_t greatest)
{
	least = least > (corners->first & mask) ? least : corners->first & mask;
	greatest = greatest < (corners->last & mask) ? greatest : corners->last & mask;
	*corners = (KbKeyRange){(corners->first & ~mask) | least, (corners->last & ~mask) | greatest};
	return least <= greatest;
}

void
kb_box_bound(const KbGrid *grid, KbBox *box, int i, bool upper, double passing, double failing)
{
	const uint64_t mask = grid->masks[i], top = grid->total ? mask - lowest_bit(mask) : mask;
	const uint64_t outer = kb_grid_part(grid, i, passing), edge = kb_grid_part(grid, i, failing);

	box->bounded |= (uint64_t) 1 << i;
	box->empty |= !narrow(&box->outer, mask, upper ? 0 : outer, upper ? outer : top);

	/* The levels next to `edge`: a carry or a borrow passes through the other coordinates' bits. */
	if (upper)
		box->has_inner &= edge > 0 && narrow(&box->inner, mask, 0, (edge - 1) & mask);
	else
		box->has_inner &= edge < top && narrow(&box->inner, mask, ((edge | ~mask) + 1) & mask, top);
}

/*
 * BIGMIN (Tropf and Herzog, 1981). The box is halved at each bit in which the key and the corners
 * do not all agree, and the search follows the key, remembering the last upper half that it left.
 */
uint64_t
kb_corners_next(const KbGrid *grid, KbKeyRange corners, uint64_t key)
{
	uint64_t next = KB_NO_KEY, differing;

	if (key > corners.last)
		return KB_NO_KEY;
	while ((differing = (corners.first ^ key) | (corners.last ^ key)) != 0)
	{
		const int place = 63 - __builtin_clzll(differing);
		const uint64_t bit = (uint64_t) 1 << place;
		const uint64_t below = grid->masks[(KB_KEY_BITS - 1U - place) % grid->dims] & (bit - 1);

		if (((corners.first ^ corners.last) & bit) == 0)
			return key & bit ? next : corners.first;
		if (key & bit)
			corners.first = (corners.first | bit) & ~below;
		else
		{
			next = (corners.first | bit) & ~below;
			corners.last = (corners.last & ~bit) | below;
		}
	}
	return key;
}

double
kb_corners_width(const KbGrid *grid, KbKeyRange corners, int i)
{
	return (double) (kb_kernels->extract_bits(corners.last, grid->masks[i]) -
					 kb_kernels->extract_bits(corners.first, grid->masks[i]) + 1) /
		   (double) level_count(grid, i);
}

void
kb_origin_set(const KbGrid *grid, KbOrigin *origin, int i, double x)
{
	assert(isfinite(x) && (origin->used >> i & 1) == 0);
	origin->used |= (uint64_t) 1 << i;
	origin->key |= kb_grid_part(grid, i, x);
	origin->x[i] = x;
}

void
kb_box_ball(const KbGrid *grid, KbBox *box, const KbOrigin *origin, double radius)
{
	KbBox ball = *box;

	radius = (fmax(radius, 0) + (origin->single ? SINGLE_UNDERFLOW : DBL_MIN)) *
			 (1 + 2 * DISTANCE_ERROR);
	for (int i = 0; i < grid->dims; i++)
		for (int upper = 0; upper < 2 && origin->used >> i & 1; upper++)
		{
			const double reach = radius + fabs(origin->x[i]) * (origin->single ? 0x1p-22 : 0x1p-50);
			const double bound =
				upper ? fmin(origin->x[i] + reach, DBL_MAX) : fmax(origin->x[i] - reach, -DBL_MAX);

			kb_box_bound(grid, &ball, i, upper, bound, bound);
		}
	*box = (KbBox){ball.outer, box->inner, ball.empty, box->has_inner, ball.bounded};
}

/*
 * A lower bound on the gap between x and any value of a level of coordinate i. The level is above
 * x's own if `above`, and otherwise below it.
 */
static inline double
gap_to_level(const KbGrid *grid, const KbOrigin *origin, int i, int64_t level, bool above)
{
	const int64_t count = level_count(grid, i);
	double error, edge, gap;

	if (grid->total && (level == 0 || level >= count - 2))
		return INFINITY;
	edge = kb_key_edge(&grid->scale, level + !above, i, count, &error);
	gap = (above ? edge - origin->x[i] : origin->x[i] - edge) - error;
	gap -= origin->single ? fabs(edge) * 0x1p-22 : 0;
	return gap > LARGEST_GAP ? LARGEST_GAP : gap > 0 ? gap : 0;
}

double
kb_corners_distance(const KbGrid *grid, const KbOrigin *origin, KbKeyRange corners,
					uint64_t *nearest)
{
	double sum = 0;

	*nearest = 0;
	for (int i = 0; i < grid->dims; i++)
	{
		const uint64_t mask = grid->masks[i], own = origin->key & mask;
		const uint64_t least = corners.first & mask, greatest = corners.last & mask;
		const uint64_t part = own < least ? least : own > greatest ? greatest : own;

		*nearest |= part;
		if (part != own && origin->used >> i & 1)
		{
			const double gap = gap_to_level(
				grid, origin, i, (int64_t) kb_kernels->extract_bits(part, mask), part > own);

			sum += origin->l1 ? gap : gap * gap;
		}
	}
	sum = (origin->l1 ? sum : sqrt(sum)) * (1 - DISTANCE_ERROR);

	/* Squares this small are subnormal, and may have been rounded up. */
	return sum > (origin->single ? SINGLE_UNDERFLOW / DISTANCE_ERROR : 1e-150) ? sum : 0;
}

typedef struct RangeSearch
{
	const KbGrid *grid;
	const KbOrigin *origin;
	KbKeyRange corners;
	KbKeyRange range;
	double best; /* -1 until a key is found */
	uint64_t key;
} RangeSearch;

/* Branch and bound over `cell`, the keys with one prefix. */
static void
search_cell(RangeSearch *search, KbKeyRange cell)
{
	const uint64_t half = (cell.last - cell.first) / 2;
	const KbKeyRange halves[2] = {{cell.first, cell.first + half}, {cell.last - half, cell.last}};
	KbKeyRange inside = cell;
	uint64_t key;
	double distance;

	if (cell.last < search->range.first || cell.first > search->range.last)
		return;
	for (int i = 0; i < search->grid->dims; i++)
	{
		const uint64_t mask = search->grid->masks[i];

		if (!narrow(&inside, mask, search->corners.first & mask, search->corners.last & mask))
			return;
	}
	distance = kb_corners_distance(search->grid, search->origin, inside, &key);
	if (search->best >= 0 && distance >= search->best)
		return;
	if (key >= search->range.first && key <= search->range.last)
	{
		search->best = distance;
		search->key = key;
		return;
	}
	search_cell(search, halves[key > halves[0].last]);
	search_cell(search, halves[key <= halves[0].last]);
}

double
kb_range_distance(const KbGrid *grid, const KbOrigin *origin, KbKeyRange corners, KbKeyRange range,
				  bool tight, uint64_t *nearest)
{
	const uint64_t free_bits = bits_through(range.first ^ range.last);
	const KbKeyRange cell = {range.first & ~free_bits, range.first | free_bits};
	RangeSearch search = {grid, origin, corners, tight ? range : cell, -1};

	assert(range.first <= range.last && range.last < KB_NULL_KEY);
	search_cell(&search, cell);
	*nearest = search.key;
	return search.best;
}
