/*
 * The paper's map h(x) = x M mod 2, where M's entries are Bernoulli(1 / range). Two vectors at
 * Hamming distance r differ in a sketch bit with probability (1 - (1 - 2 / range)^r) / 2.
 */
#ifndef KB_CORE_QUANTIZE_PARITY_H
#define KB_CORE_QUANTIZE_PARITY_H

#include <stdint.h>

#include "core/allocator.h"
#include "core/math/random.h"

/*
 * Up to eight bytes of a code, the first one lowest. Loops over set bits take a word at a time,
 * since they would mispredict the end of each byte.
 */
static inline uint64_t
kb_code_word(const uint8_t *code, int first, int bytes)
{
	const uint8_t *b = code + first;
	uint64_t word = 0;

	/* This compiles to one load. */
	if (first + 8 <= bytes)
		return (uint64_t) b[0] | (uint64_t) b[1] << 8 | (uint64_t) b[2] << 16 |
			   (uint64_t) b[3] << 24 | (uint64_t) b[4] << 32 | (uint64_t) b[5] << 40 |
			   (uint64_t) b[6] << 48 | (uint64_t) b[7] << 56;
	for (int i = 0; first + i < bytes; i++)
		word |= (uint64_t) b[i] << 8 * i;
	return word;
}

/* M is never stored: a row is drawn from the seed when a set bit calls for it. */
typedef struct KbParity
{
	uint64_t seed;
	int range;
	int bits;
	uint32_t survival[]; /* [j]: 2^32 times the chance of j + 1 zeros in a row */
} KbParity;

/* One allocation. */
extern KbParity *kb_parity_create(const KbAllocator *allocator, int range, int bits, uint64_t seed);

/* The generator of one row of M. */
static inline KbRandom
kb_parity_row(const KbParity *parity, int row)
{
	return kb_random(parity->seed, (uint64_t) row);
}

/* The column of the row's next 1 after `column`, which starts at -1; `bits` if there is none. */
extern int kb_parity_next_one(const KbParity *parity, KbRandom *random, int column);

/* Adds one row of M to a sketch. */
extern void kb_parity_add_row(const KbParity *parity, int row, uint8_t *sketch);

/* The chance that a sketch bit differs, at this Hamming distance. */
extern double kb_parity_rate(int range, double distance);

#endif
