/*
 * Z-order (Morton) keys in exact arithmetic. A coordinate's level is estimated in floating point,
 * and only next to a step is it decided by an exact integer predicate.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/borel/key.h"
#include "core/simd/kernels.h"

#define INLINE static inline __attribute__((always_inline))

/* Pooled coordinates are cut to this many steps before they are averaged. */
#define POOL_STEPS ((int64_t) 1 << 32)

/* mantissa * 2^exponent, up to a factor that all terms share. */
typedef struct Term
{
	__int128 mantissa;
	int exponent;
} Term;

INLINE Term
term(int64_t times, double x)
{
	uint64_t bits;

	memcpy(&bits, &x, sizeof bits);
	int exponent = (int) (bits >> 52) & 0x7ff;
	int64_t mantissa = (int64_t) (bits << 12 >> 12) | (int64_t) (exponent > 0) << 52;

	return (Term){(__int128) times * (bits >> 63 ? -mantissa : mantissa),
				  exponent + (exponent == 0)};
}

INLINE void
larger_exponent_first(Term *a, Term *b)
{
	Term first = *a;

	if (first.exponent < b->exponent)
	{
		*a = *b;
		*b = first;
	}
}

/* Whether a + b + c >= 0, exactly. Each mantissa is below 2^105 in magnitude. */
INLINE bool
sum_is_nonnegative(Term a, Term b, Term c)
{
	larger_exponent_first(&a, &b);
	larger_exponent_first(&b, &c);
	larger_exponent_first(&a, &b);

	/* The larger terms are whole numbers, so flooring the smaller ones keeps the answer. */
	int shift = b.exponent - c.exponent;
	__int128 sum = b.mantissa + (c.mantissa >> (shift < 127 ? shift : 127));

	shift = a.exponent - b.exponent;
	return a.mantissa + (sum >> (shift < 127 ? shift : 127)) >= 0;
}

/* Whether x, scaled into [0, 1], is at least level / steps. */
static bool
reaches(KbUnitKind kind, double x, double lo, double hi, int64_t level, int64_t steps)
{
	if (kind == KB_UNIT_BOUNDS)
		return sum_is_nonnegative(term(steps, x), term(level - steps, lo), term(-level, hi));
	return sum_is_nonnegative(term(steps - level, 1), term(-steps, 0.5),
							  term(x < 0 ? level : steps - level, x));
}

/*
 * floor(steps * u), where u is x scaled into [0, 1] and `estimate` is within 2^-51 of it. Exact
 * arithmetic is needed only next to a step.
 */
INLINE int64_t
exact_level(KbUnitKind kind, double x, double lo, double hi, double estimate, int64_t steps)
{
	double least = (estimate - 0x1p-50) * (double) steps;
	int64_t level = (int64_t) ((estimate + 0x1p-50) * (double) steps);

	level = level < steps ? level : steps;
	while (__builtin_expect((double) level > least, 0) && !reaches(kind, x, lo, hi, level, steps))
		level--;
	return level;
}

INLINE int64_t
level_between(double x, double lo, double hi, int64_t steps)
{
	if (x <= lo || lo == hi)
		return 0;
	if (x >= hi)
		return steps;

	double estimate = (x - lo) / (hi - lo);

	if (__builtin_expect(isinf(hi - lo), 0))
		estimate = (x / 2 - lo / 2) / (hi / 2 - lo / 2);
	return exact_level(KB_UNIT_BOUNDS, x, lo, hi, estimate, steps);
}

INLINE int64_t
knots_below(const double *knots, int64_t count, double x, bool or_equal)
{
	int64_t first = 0;

	for (; count > 1; count -= count / 2)
		first += (or_equal ? knots[first + count / 2] <= x : knots[first + count / 2] < x)
					 ? count / 2
					 : 0;
	return first + (or_equal ? knots[first] <= x : knots[first] < x);
}

static int64_t
level_by_rank(double x, const double *knots, int64_t count, int64_t steps)
{
	int64_t below = knots_below(knots, count, x, false);

	if (below == count || count < 2)
		return below == count ? steps : 0;
	if (knots[below] == x)
		return (below + knots_below(knots, count, x, true) - 1) * steps / (2 * (count - 1));
	if (below == 0)
		return 0;
	return ((below - 1) * steps + level_between(x, knots[below - 1], knots[below], steps)) /
		   (count - 1);
}

/* floor(steps * u), from 0 to steps <= 2^52, where u is coordinate i scaled into [0, 1]. */
INLINE int64_t
level_of(const KbUnitScale *scale, KbUnitKind kind, double x, int i, int64_t steps)
{
	if (kind == KB_UNIT_BOUNDS)
		return level_between(x, scale->lo[i * scale->stride], scale->hi[i * scale->stride], steps);
	if (kind == KB_UNIT_RANKS)
		return level_by_rank(x, scale->knots + i * scale->stride, (int64_t) scale->stride, steps);
	return exact_level(kind, x, 0, 0, 0.5 + 0.5 * (x / (1 + fabs(x))), steps);
}

int64_t
kb_key_level(const KbUnitScale *scale, double x, int i, int64_t steps)
{
	return level_of(scale, scale->kind, x, i, steps);
}

double
kb_key_edge(const KbUnitScale *scale, int64_t level, int i, int64_t steps, double *error)
{
	const double step = 1 / (double) steps;
	double u = (double) level * step, lo, hi;

	if (scale->kind == KB_UNIT_SQUEEZE)
	{
		const double x = (2 * u - 1) / (1 - fabs(2 * u - 1));

		*error = fabs(x) * 0x1p-50;
		return x;
	}
	if (scale->kind == KB_UNIT_BOUNDS)
	{
		lo = scale->lo[i * scale->stride];
		hi = scale->hi[i * scale->stride];
	}
	else
	{
		const int64_t rank = level * (int64_t) (scale->stride - 1);
		const double *knot = scale->knots + i * scale->stride + (rank >> __builtin_ctzll(steps));

		lo = knot[0];
		hi = knot[1];
		u = (double) (rank & (steps - 1)) * step;
	}
	*error = fabs(lo) * 0x1p-50 + fabs(hi) * 0x1p-50 + DBL_MIN;
	return lo * (1 - u) + hi * u;
}

/* The digit places of a key: as many as 52 bits hold. */
typedef struct Places
{
	int count;
	int64_t power[KB_KEY_BITS + 1];
} Places;

/* With more coordinates than places, place t averages those from here to the next one's start. */
INLINE int
pool_start(int place, int places, int dims)
{
	return place * dims / places;
}

/* Interleaves x[first...]. Inlined, so that a constant kind and base cost nothing. */
INLINE uint64_t
interleave(const KbUnitScale *scale, KbUnitKind kind, const double *x, int first, int dims,
		   const Places *places, int base)
{
	const int count = places->count;
	uint64_t key = 0;

	if (dims > count)
	{
		for (int t = 0; t < count; t++)
		{
			int start = pool_start(t, count, dims), end = pool_start(t + 1, count, dims);
			int64_t sum = 0, digit;

			for (int i = start; i < end; i++)
				sum += level_of(scale, kind, x[first + i], first + i, POOL_STEPS);
			digit = (int) (sum * base / POOL_STEPS) / (end - start);
			key = key * base + (digit < base ? digit : base - 1);
		}
		return key;
	}

	const int rounds = count / dims, extra = count % dims;

	for (int i = 0; i < dims; i++)
	{
		int digits = rounds + (i < extra);
		int64_t steps = places->power[digits];
		uint64_t level = level_of(scale, kind, x[first + i], first + i, steps);

		level -= level == (uint64_t) steps;
		for (int t = i + (digits - 1) * dims; t >= 0; t -= dims, level /= base)
			key += level % base * places->power[count - 1 - t];
	}
	return key;
}

uint64_t
kb_key_mask(int dims, int coordinate)
{
	uint64_t mask = (uint64_t) 1 << (KB_KEY_BITS - 1 - coordinate);

	for (int shift = dims; shift < KB_KEY_BITS; shift *= 2)
		mask |= mask >> shift;
	return mask;
}

/* All coordinates get as many digits as the first; the kernel's shift drops the excess. */
INLINE uint64_t
binary_key(const KbUnitScale *scale, KbUnitKind kind, const double *x, int dims)
{
	static const Places binary = {KB_KEY_BITS}; /* pooling needs no powers */
	const int64_t steps = (int64_t) 1 << ((KB_KEY_BITS - 1U) / dims + 1);
	uint64_t levels[KB_KEY_BITS];

	if (dims > KB_KEY_BITS)
		return interleave(scale, kind, x, 0, dims, &binary, 2);
	for (int i = 0; i < dims; i++)
	{
		const int64_t level = level_of(scale, kind, x[i], i, steps);

		levels[i] = level - (level == steps);
	}
	return kb_kernels->interleave(levels, dims, kb_key_mask(dims, 0));
}

uint64_t
kb_key(const KbUnitScale *scale, const double *x, int dims)
{
	if (scale->kind == KB_UNIT_SQUEEZE)
		return binary_key(scale, KB_UNIT_SQUEEZE, x, dims);
	if (scale->kind == KB_UNIT_BOUNDS)
		return binary_key(scale, KB_UNIT_BOUNDS, x, dims);
	return binary_key(scale, KB_UNIT_RANKS, x, dims);
}

uint64_t
kb_key_of_bits(const uint8_t *data, int bits)
{
	const int count = bits < KB_KEY_BITS ? bits : KB_KEY_BITS;
	uint64_t key = 0;

	for (int t = 0, i = 0; t < count; t++)
	{
		int end = bits > KB_KEY_BITS ? pool_start(t + 1, KB_KEY_BITS, bits) : t + 1;
		int size = end - i, ones = 0;

		for (; i < end; i++)
			ones += data[i >> 3] >> (7 - (i & 7)) & 1;
		key = key << 1 | (2 * ones >= size);
	}
	return key << (KB_KEY_BITS - count);
}

void
kb_key_groups(const KbUnitScale *bounds, const double *x, int dims, int size, int base,
			  double *keys)
{
	Places places = {0, {1}};

	for (; places.power[places.count] * base <= (int64_t) 1 << KB_KEY_BITS; places.count++)
		places.power[places.count + 1] = places.power[places.count] * base;

	for (int first = 0, count; first < dims; first += count)
	{
		count = size < dims - first ? size : dims - first;

		/* The default base gets its own copy, in which the divisions are multiplications. */
		uint64_t key = base == 3
						   ? interleave(bounds, KB_UNIT_BOUNDS, x, first, count, &places, 3)
						   : interleave(bounds, KB_UNIT_BOUNDS, x, first, count, &places, base);

		*keys++ = (double) key / (double) places.power[places.count];
	}
}

void
kb_key_centre(const KbUnitScale *bounds, uint64_t key, int dims, double *x)
{
	const int count = dims < KB_KEY_BITS ? dims : KB_KEY_BITS;

	for (int pool = 0; pool < count; pool++)
	{
		double u = 0, digit = 0.5;

		for (int t = pool; t < KB_KEY_BITS; t += count, digit /= 2)
			u += key >> (KB_KEY_BITS - 1 - t) & 1 ? digit : 0;
		u += digit;
		for (int i = pool_start(pool, count, dims); i < pool_start(pool + 1, count, dims); i++)
		{
			double lo = bounds->lo[i * bounds->stride], hi = bounds->hi[i * bounds->stride];
			double centre = isinf(hi - lo) ? lo * (1 - u) + hi * u : lo + (hi - lo) * u;

			x[i] = centre < hi ? centre : hi;
		}
	}
}
