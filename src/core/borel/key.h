/*
 * Z-order keys, made by interleaving digits. Users store them, so each is defined over the real
 * numbers and computed without rounding error: no CPU, compiler or release can change one.
 */
#ifndef KB_CORE_BOREL_KEY_H
#define KB_CORE_BOREL_KEY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A key is an integer below 2^52, which SQL sees divided by 2^52. */
#define KB_KEY_BITS 52
#define KB_KEY_MAX_BASE 256

static inline double
kb_key_value(uint64_t key)
{
	return (double) (int64_t) key * 0x1p-52;
}

/* The bits of a binary key that belong to one of `dims` <= 52 coordinates. */
extern uint64_t kb_key_mask(int dims, int coordinate);

/* How coordinates are brought into [0, 1]. Each way is monotone. */
typedef enum KbUnitKind
{
	KB_UNIT_SQUEEZE, /* 1/2 + x / (2 + 2|x|) */
	KB_UNIT_BOUNDS,  /* (x - lo) / (hi - lo), clamped; 0 where lo = hi */
	KB_UNIT_RANKS    /* linear between quantiles; a value that several share gets the middle one */
} KbUnitKind;

typedef struct KbUnitScale
{
	KbUnitKind kind;
	/* Coordinate i finds its bounds, or its first knot, at [i * stride]. */
	size_t stride;
	const double *lo;
	const double *hi;
	const double *knots; /* `stride` for each coordinate, ascending; at most KB_MAX_KNOTS */
} KbUnitScale;

#define KB_MAX_KNOTS 129

/* Here and below, all doubles are finite, and lo <= hi. */
extern uint64_t kb_key(const KbUnitScale *scale, const double *x, int dims);

/* floor(steps * u), from 0 to steps, where u is x scaled as coordinate i. */
extern int64_t kb_key_level(const KbUnitScale *scale, double x, int i, int64_t steps);

/*
 * The inverse, within *error: no value below it reaches `level`, and no value above it falls short,
 * unless lo = hi. `steps` is a power of two, and 0 < level < steps.
 */
extern double kb_key_edge(const KbUnitScale *scale, int64_t level, int i, int64_t steps,
						  double *error);

/* Bit 0 is the high bit of data[0]. */
extern uint64_t kb_key_of_bits(const uint8_t *data, int bits);

/* One number in [0, 1) for each run of `size` coordinates, from their digits in `base`. */
extern void kb_key_groups(const KbUnitScale *bounds, const double *x, int dims, int size, int base,
						  double *keys);

/* The centre of the box of points that have this key. */
extern void kb_key_centre(const KbUnitScale *bounds, uint64_t key, int dims, double *x);

#endif
