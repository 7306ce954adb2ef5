/* Boxes and distances in key space never exclude a row, at any magnitude, and are nearly tight. */
#include <float.h>
#include <math.h>

#include "arena.h"
#include "check.h"
#include "core/borel/fit.h"
#include "core/borel/grid.h"

#define ROWS 60

static KbRandom rng;

static uint64_t
key_of(const KbGrid *grid, const double *x)
{
	uint64_t key = 0;

	for (int i = 0; i < grid->dims; i++)
		key |= kb_grid_part(grid, i, x[i]);
	return key;
}

/* BIGMIN against a search of every key, in boxes whose corners differ only in their last 10 bits.
 */
static void
test_next_key(void)
{
	for (int trial = 0; trial < 200; trial++)
	{
		const uint64_t base = kb_random_next(&rng) >> 22 << 10;
		KbKeyRange corners = {0, 0};
		uint64_t want = KB_NO_KEY;
		KbGrid grid;

		kb_grid_init(&grid, (KbUnitScale){0}, 1 + trial % 7, false);
		for (int i = 0; i < grid.dims; i++)
		{
			const uint64_t a = (base + kb_random_below(&rng, 1024)) & grid.masks[i];
			const uint64_t b = (base + kb_random_below(&rng, 1024)) & grid.masks[i];

			corners.first |= a < b ? a : b;
			corners.last |= a < b ? b : a;
		}
		for (uint64_t key = base + 1030; key + 6 > base; key--)
		{
			want = kb_corners_hold(&grid, corners, key) ? key : want;
			CHECK(kb_corners_next(&grid, corners, key) == want, "trial %d", trial);
		}
	}
}

static void
check_bounds(const KbGrid *grid, double (*x)[KB_TOTAL_MAX_DIMS], int a, int b)
{
	const uint64_t key = key_of(grid, x[a]), other = key_of(grid, x[b]);
	KbOrigin origin = {.l1 = a % 2};
	KbBox box = KB_WHOLE_BOX, ball = KB_WHOLE_BOX;
	long double sum = 0;
	bool inside = true;
	uint64_t nearest;

	for (int i = 0; i < grid->dims; i++)
	{
		const long double gap = fabsl((long double) x[a][i] - x[b][i]);

		kb_origin_set(grid, &origin, i, x[b][i]);
		sum += origin.l1 ? gap : gap * gap;
		if (i < 2)
		{
			kb_box_bound(grid, &box, i, (b + i) % 2, x[b][i], x[b][i]);
			inside &= (b + i) % 2 ? x[a][i] <= x[b][i] : x[a][i] >= x[b][i];
		}
	}
	CHECK(!inside || (!box.empty && kb_corners_hold(grid, box.outer, key)), "rows %d and %d", a, b);
	CHECK(inside || !box.has_inner || !kb_corners_hold(grid, box.inner, key), "rows %d and %d", a,
		  b);

	const double distance = (double) (origin.l1 ? sum : sqrtl(sum));
	const double bound = kb_corners_distance(grid, &origin, (KbKeyRange){key, key}, &nearest);
	const KbKeyRange range = key < other ? (KbKeyRange){key / 2, key + (other - key) / 2}
										 : (KbKeyRange){key, key + (KB_NULL_KEY - 1 - key) / 3};
	const double least =
		kb_range_distance(grid, &origin, KB_WHOLE_BOX.outer, range, true, &nearest);

	CHECK(bound <= distance && least >= 0 && least <= bound, "%g, %g and %g", least, bound,
		  distance);
	CHECK(nearest >= range.first && nearest <= range.last, "rows %d and %d", a, b);
	kb_box_ball(grid, &ball, &origin, distance);
	CHECK(!ball.empty && kb_corners_hold(grid, ball.outer, key), "rows %d and %d", a, b);
	if (grid->total && grid->dims <= 2 && a < ROWS / 2 && b < ROWS / 2 && distance < 1e100 &&
		distance > 1e-100)
		CHECK(bound > 0.99 * distance, "%g for %g", bound, distance);
}

static void
test_bounds(void)
{
	static const double sizes[][2] = {
		{0, 1}, {1e9, 1}, {0, 1e-300}, {0, DBL_MAX / 8}, {-1e300, 1e290}};
	static const int lengths[] = {1, 2, 5, 16};

	for (int n = 0; n < COUNT_OF(sizes) * COUNT_OF(lengths); n++)
	{
		const double offset = sizes[n % COUNT_OF(sizes)][0], size = sizes[n % COUNT_OF(sizes)][1];
		const double lo = offset - size, hi = offset + size / 2;
		const int dims = lengths[n / COUNT_OF(sizes)];
		double x[ROWS][KB_TOTAL_MAX_DIMS];
		KbRow rows[ROWS];

		/* A grid of values, so that many are equal or lie on a step. The later half spreads wider.
		 */
		for (int row = 0; row < ROWS; row++)
		{
			for (int i = 0; i < dims; i++)
				x[row][i] =
					offset + size * (rint(random_signed(&rng) * 16) / (row < ROWS / 2 ? 16 : 2));
			rows[row].x = x[row];
		}

		const KbMap *map = kb_fit_index_map(&(KbSample){rows, ROWS / 2, dims}, &arena_host);
		const KbMap *unfitted = kb_fit_index_map(&(KbSample){rows, 0, dims}, &arena_host);
		const KbUnitScale scales[] = {kb_map_ranks(map, 0),
									  kb_map_ranks(unfitted, 0),
									  {KB_UNIT_SQUEEZE},
									  {KB_UNIT_BOUNDS, 0, &lo, &hi}};

		CHECK(!kb_map_fault(map, kb_map_bytes(map)) &&
				  !kb_map_fault(unfitted, kb_map_bytes(unfitted)),
			  "case %d", n);
		for (int s = 0; s < COUNT_OF(scales); s++)
		{
			KbGrid grid;

			kb_grid_init(&grid, scales[s], dims, s == 0);
			for (int a = 0; a < ROWS; a++)
			{
				CHECK(grid.total || key_of(&grid, x[a]) == kb_key(&scales[s], x[a], dims),
					  "case %d", n);
				for (int b = a % 12; b < ROWS; b += 12)
					check_bounds(&grid, x, a, b);
			}
		}
	}
	arena_clear();
}

int
main(void)
{
	rng = kb_random(18, 0);
	kb_kernels = kb_kernels_best();
	test_next_key();
	test_bounds();
	return 0;
}
