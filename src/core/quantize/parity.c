/* The parity sketch of Kushilevitz, Ostrovsky and Rabani (2000), with its matrix drawn by row. */
#include "core/quantize/parity.h"

#include <math.h>

KbParity *
kb_parity_create(const KbAllocator *allocator, int range, int bits, uint64_t seed)
{
	KbParity *parity = allocator->alloc(sizeof(KbParity) + bits * sizeof(uint32_t));
	uint64_t zero_chance = (((uint64_t) range - 1) << 32) / (uint64_t) range;
	uint64_t survival = zero_chance;

	parity->seed = kb_mix(seed) + (uint64_t) range;
	parity->range = range;
	parity->bits = bits;
	for (int j = 0; j < bits; j++)
	{
		parity->survival[j] = (uint32_t) survival;
		survival = (survival * zero_chance + 0x80000000U) >> 32;
	}
	return parity;
}

/* A geometric draw, in integers: how many zeros come before the row's next one, up to `most`. */
static inline int
draw_zeros(const KbParity *parity, KbRandom *random, int most)
{
	uint32_t draw = (uint32_t) (kb_random_next(random) >> 32);
	int zeros = 0;

	if (draw < parity->survival[most - 1])
		return most;
	for (int span = most; span > 1; span -= span / 2)
		zeros += draw < parity->survival[zeros + span / 2 - 1] ? span / 2 : 0;
	return zeros;
}

int
kb_parity_next_one(const KbParity *parity, KbRandom *random, int column)
{
	return ++column < parity->bits ? column + draw_zeros(parity, random, parity->bits - column)
								   : column;
}

void
kb_parity_add_row(const KbParity *parity, int row, uint8_t *sketch)
{
	KbRandom random = kb_parity_row(parity, row);

	for (int column = -1; (column = kb_parity_next_one(parity, &random, column)) < parity->bits;)
		sketch[column / 8] ^= (uint8_t) (0x80 >> (column % 8));
}

double
kb_parity_rate(int range, double distance)
{
	return (1 - pow(1 - 2.0 / range, distance)) / 2;
}
