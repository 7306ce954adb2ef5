/* Interleaved keys against long division on big integers; their order; their pinned values. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/borel/code.h"
#include "core/borel/cover.h"
#include "core/borel/key.h"

#define MAX_DIMS 130
#define TOP (((uint64_t) 1 << 52) - 1)

static const int lengths[] = {1, 2, 3, 4, 5, 7, 8, 13, 16, 26, 27, 33, 51, 52, 53, 64, MAX_DIMS};

/* A two's complement multiple of 2^-1074, which every double is. */
#define LIMBS 34
typedef struct Big
{
	uint64_t limb[LIMBS];
} Big;

/* a * times + b */
static Big
combine(Big a, int times, Big b)
{
	__int128 carry = 0;

	for (int i = 0; i < LIMBS; i++, carry >>= 64)
		a.limb[i] = (uint64_t) (carry += (__int128) a.limb[i] * times + b.limb[i]);
	return a;
}

static Big
big(double x)
{
	Big magnitude = {{0}}, zero = {{0}};
	int exponent;
	uint64_t digits = (uint64_t) ldexp(frexp(fabs(x), &exponent), 53);

	for (int at = exponent - 53 + 1074; digits != 0; digits >>= 1, at++)
		if (digits & 1)
			magnitude.limb[at / 64] |= (uint64_t) 1 << at % 64;
	return combine(magnitude, x < 0 ? -1 : 1, zero);
}

typedef struct Fraction
{
	Big over, under;
} Fraction;

/* 1 is written with the top digit for ever. */
static int
next_digit(Fraction *u, int base)
{
	int digit = 0;

	u->over = combine(u->over, base, (Big){{0}});
	for (; digit < base - 1; digit++)
	{
		Big rest = combine(u->under, -1, u->over);

		if (rest.limb[LIMBS - 1] >> 63)
			break;
		u->over = rest;
	}
	return digit;
}

static Fraction
scaled(const KbUnitScale *scale, const double *x, int i)
{
	if (scale->kind == KB_UNIT_SQUEEZE)
	{
		Big under = combine(big(fabs(x[i])), 1, big(1));

		return (Fraction){combine(big(x[i]), 1, under), combine(under, 1, under)};
	}

	double lo = scale->lo[i * scale->stride], hi = scale->hi[i * scale->stride];

	if (lo == hi)
		return (Fraction){big(0), big(1)};
	return (Fraction){combine(big(lo), -1, big(fmin(fmax(x[i], lo), hi))),
					  combine(big(lo), -1, big(hi))};
}

static double
reference(const KbUnitScale *scale, const double *x, int first, int dims, int base)
{
	Fraction u[MAX_DIMS];
	double key = 0, whole = 1;
	int places = (int) (52 / log2(base) + 1e-9);

	for (int i = 0; i < dims; i++)
		u[i] = scaled(scale, x, first + i);
	for (int t = 0; t < places; t++, whole *= base)
	{
		double sum = 0;
		int start = t * dims / places, end = (t + 1) * dims / places;

		for (int i = start; dims > places && i < end; i++)
			if (memcmp(&u[i].over, &u[i].under, sizeof(Big)) == 0)
				sum += 1;
			else
				for (int digit = 1; digit <= 32; digit++)
					sum += ldexp(next_digit(&u[i], 2), -digit);
		key = key * base + (dims > places ? fmin(floor(sum * base / (end - start)), base - 1)
										  : next_digit(&u[t % dims], base));
	}
	return key / whole;
}

/* The numbers that rounding gets wrong. */
static double
awkward(KbRandom *random, int style)
{
	static const double edges[] = {0,       -0.0,         1,     3,     0.1, DBL_MAX,
								   DBL_MIN, DBL_TRUE_MIN, 1e300, 1e-300};

	const double u = random_signed(random);

	switch (style % 6)
	{
		case 0:
			return u;
		case 1:
			return (double) kb_random_below(random, 25) - 8;
		case 2:
			return kb_random_below(random, 13) / 10.0;
		case 3:
			return 1e8 + kb_random_below(random, 64) * 0x1p-26;
		case 4:
			return ldexp(u, (int) kb_random_below(random, 2098) - 1074);
		default:
			return edges[kb_random_below(random, COUNT_OF(edges))] * (u < 0 ? -1 : 1);
	}
}

typedef struct Case
{
	double x[MAX_DIMS], lo[MAX_DIMS], hi[MAX_DIMS], knots[MAX_DIMS * 5];
	KbUnitScale scales[4];
} Case;

static int
ascending(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

static void
make_case(Case *c, KbRandom *random, int dims, int style)
{
	for (int i = 0; i < dims; i++)
	{
		double *knots = c->knots + i * 5;

		for (int k = 0; k < 5; k++)
			knots[k] = awkward(random, style);
		qsort(knots, 5, sizeof(double), ascending);
		c->lo[i] = knots[0];
		c->hi[i] = knots[1 + kb_random_below(random, 4)];
		c->x[i] = awkward(random, style);

		/* On a step, as near as doubles get, or just beside it. */
		double share = kb_random_below(random, 9) / 8.0;

		if (style & 8)
			c->x[i] = fmin(c->lo[i] * (1 - share) + c->hi[i] * share, DBL_MAX);
		if (style & 16)
			c->x[i] = nextafter(c->x[i], kb_random_below(random, 2) ? DBL_MAX : -DBL_MAX);
	}
	c->scales[0] = (KbUnitScale){.kind = KB_UNIT_SQUEEZE};
	c->scales[1] = (KbUnitScale){KB_UNIT_BOUNDS, 1, c->lo, c->hi, NULL};
	c->scales[2] = (KbUnitScale){KB_UNIT_BOUNDS, 0, c->lo, c->hi, NULL};
	c->scales[3] = (KbUnitScale){KB_UNIT_RANKS, 5, NULL, NULL, c->knots};
}

static void
check_exact(const Case *c, int dims, int style)
{
	static const int bases[] = {2, 3, 3, 4, 10};
	const int base = bases[style % COUNT_OF(bases)], size = style % 2 ? 16 : 40;
	double keys[MAX_DIMS];

	for (int s = 0; s < 3; s++)
		CHECK(kb_key_value(kb_key(&c->scales[s], c->x, dims)) ==
				  reference(&c->scales[s], c->x, 0, dims, 2),
			  "scale %d, %d dimensions, style %d", s, dims, style);
	kb_key_groups(&c->scales[1], c->x, dims, size, base, keys);
	for (int first = 0; first < dims; first += size)
		CHECK(keys[first / size] == reference(&c->scales[1], c->x, first,
											  dims - first < size ? dims - first : size, base),
			  "base %d, %d dimensions, style %d", base, dims, style);
}

static void
check_monotone(const Case *c, KbRandom *random, int dims, int style)
{
	uint8_t before[MAX_DIMS * 8], after[MAX_DIMS * 8];
	double grown[MAX_DIMS];

	kb_code_encode(c->x, dims, before);
	for (int trial = 0; trial < 6; trial++)
	{
		int i = (int) kb_random_below(random, dims);
		double options[] = {nextafter(c->x[i], DBL_MAX), awkward(random, style), c->hi[i]};

		memcpy(grown, c->x, dims * sizeof(double));
		grown[i] = fmax(grown[i], options[trial % 3]);
		for (int s = 0; s < 4; s++)
		{
			uint64_t key = kb_key(&c->scales[s], grown, dims);

			CHECK(key >= kb_key(&c->scales[s], c->x, dims) && key <= TOP, "scale %d, %a to %a", s,
				  c->x[i], grown[i]);
		}
		kb_code_encode(grown, dims, after);
		CHECK((memcmp(after, before, (size_t) dims * 8) > 0) == (grown[i] > c->x[i]), "%a to %a",
			  c->x[i], grown[i]);
	}
}

static uint64_t
check_code(const double *x, int dims, uint64_t sum)
{
	uint8_t *code = test_alloc((size_t) dims * 8);
	double back[MAX_DIMS];

	kb_code_encode(x, dims, code);
	CHECK(kb_code_decode(code, dims, back), "%d dimensions", dims);
	for (int t = 0; t < dims * 64; t++)
	{
		double value = x[t % dims], magnitude = fabs(value);
		uint64_t bits;

		memcpy(&bits, &magnitude, sizeof bits);
		CHECK(back[t % dims] == value, "%a came back as %a", value, back[t % dims]);
		CHECK((code[t / 8] >> (7 - t % 8) & 1) ==
				  (t < dims ? value >= 0 : (int) (bits >> (63 - t / dims) & 1) ^ (value < 0)),
			  "bit %d of %d dimensions", t, dims);
	}
	sum = fold_bytes(sum, code, (size_t) dims * 8);
	free(code);
	return sum;
}

static void
test_keys(void)
{
	KbRandom random = kb_random(1, 0), moves = kb_random(2, 0);
	uint64_t sum = 0;
	Case c;

	for (int n = 0; n < COUNT_OF(lengths); n++)
		for (int style = 0, dims = lengths[n]; style < (dims <= 16 ? 96 : 32); style++)
		{
			double groups[MAX_DIMS];

			make_case(&c, &random, dims, style);
			check_exact(&c, dims, style);
			check_monotone(&c, &moves, dims, style);
			sum = check_code(c.x, dims, sum);
			for (int s = 0; s < 4; s++)
				sum = kb_mix(sum + kb_key(&c.scales[s], c.x, dims));
			kb_key_groups(&c.scales[1], c.x, dims, 5, 3, groups);
			sum = fold_bytes(sum, (const uint8_t *) groups, (dims + 4) / 5 * sizeof(double));
			sum = kb_mix(sum + kb_key_of_bits((const uint8_t *) groups, dims));
		}
	/* Users have stored these keys: this number must never change. */
	CHECK(sum == 0xaadffbb6d9a7cda3U, "%#llx", (unsigned long long) sum);
}

/* Every point of a box is covered; and with ranges enough, no other. */
static void
test_cover(void)
{
	static const double lo = 0, hi = 16;
	const KbUnitScale scale = {KB_UNIT_BOUNDS, 0, &lo, &hi, NULL};
	static KbKeyRange ranges[4096];
	KbRandom random = kb_random(3, 0);

	for (int trial = 0; trial < 600; trial++)
	{
		const int dims = trial < 400 ? 1 + trial % 3 : lengths[trial % COUNT_OF(lengths)];
		const int limit = trial % 4 == 0 ? 4096 : 1 + (int) kb_random_below(&random, 70);
		double least[MAX_DIMS], greatest[MAX_DIMS], x[MAX_DIMS], volume = 1, covered = 0;

		for (int i = 0; i < dims; i++)
		{
			least[i] = kb_random_below(&random, 16);
			greatest[i] = least[i] + 1 + kb_random_below(&random, 16 - (int) least[i]);
			volume *= (greatest[i] - least[i]) / 16;
			greatest[i] = nextafter(greatest[i], 0);
		}

		KbKeyRange corners = {kb_key(&scale, least, dims), kb_key(&scale, greatest, dims)};
		int count = kb_cover_box(corners, dims, limit, ranges, &test_host);

		CHECK(count >= 1 && count <= limit, "%d ranges of %d", count, limit);
		for (int r = 0; r < count; r++)
		{
			CHECK(ranges[r].first <= ranges[r].last, "trial %d", trial);
			CHECK(r == 0 || ranges[r].first > ranges[r - 1].last + 1, "trial %d", trial);
			covered += kb_key_value(ranges[r].last - ranges[r].first + 1);
		}
		CHECK(limit < 4096 || dims > 3 || covered == volume, "trial %d", trial);
		for (int point = 0; point < 100; point++)
		{
			for (int i = 0; i < dims; i++)
				x[i] =
					fmin(fmax(least[i] + (greatest[i] - least[i]) * (0.5 + random_signed(&random)),
							  least[i]),
						 greatest[i]);

			uint64_t key = kb_key(&scale, x, dims);
			int r = 0;

			while (r < count && ranges[r].last < key)
				r++;
			CHECK(r < count && ranges[r].first <= key, "trial %d", trial);
		}
	}
}

/* A key's centre has that key. */
static void
test_centre(void)
{
	static const double lo = -8, hi = 24;
	const KbUnitScale scale = {KB_UNIT_BOUNDS, 0, &lo, &hi, NULL};
	KbRandom random = kb_random(4, 0);
	double x[MAX_DIMS];

	for (int trial = 0; trial < 500; trial++)
	{
		const int dims = lengths[trial % COUNT_OF(lengths)];
		const uint64_t key = kb_random_next(&random) & TOP;

		kb_key_centre(&scale, key, dims, x);
		CHECK(kb_key(&scale, x, dims) == key, "%d dimensions", dims);
	}
}

int
main(void)
{
	with_each_kernel_table(test_keys);
	test_cover();
	test_centre();
	return 0;
}
