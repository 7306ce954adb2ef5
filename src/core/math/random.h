/*
 * The generator behind everything that is derived from a seed and stored (SplitMix64). Its
 * output is part of the stored formats, which is why the server's generator is not used.
 */
#ifndef KB_CORE_MATH_RANDOM_H
#define KB_CORE_MATH_RANDOM_H

#include <stdint.h>

typedef struct KbRandom
{
	uint64_t state;
} KbRandom;

/* A bijection that spreads every input bit over the output. */
static inline uint64_t
kb_mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
	return x ^ (x >> 31);
}

/* One seed gives many independent streams. */
static inline KbRandom
kb_random(uint64_t seed, uint64_t stream)
{
	return (KbRandom){kb_mix(kb_mix(seed + 0x9e3779b97f4a7c15U) + stream)};
}

static inline uint64_t
kb_random_next(KbRandom *random)
{
	return kb_mix(random->state += 0x9e3779b97f4a7c15U);
}

/* Uniform in [0, bound). */
static inline uint32_t
kb_random_below(KbRandom *random, uint32_t bound)
{
	return (uint32_t) (((kb_random_next(random) >> 32) * bound) >> 32);
}

/* Uniform in [0, 1). */
static inline double
kb_random_unit(KbRandom *random)
{
	return (double) (kb_random_next(random) >> 11) * 0x1p-53;
}

#endif
