/*
 * SimHash (Charikar, 2002). Random hyperplanes through the origin: two vectors at angle t fall on
 * different sides of one with probability t / pi. Users store the result, so its bits may never
 * change.
 */
#ifndef KB_CORE_QUANTIZE_SIMHASH_H
#define KB_CORE_QUANTIZE_SIMHASH_H

#include <stdint.h>

#include "core/allocator.h"

typedef struct KbSimHash KbSimHash;

/* One allocation. With the same dims and seed, fewer planes are a prefix of more. */
extern KbSimHash *kb_simhash_create(const KbAllocator *allocator, int dims, int bits,
									uint64_t seed);

/* Writes (bits + 7) / 8 bytes: a set bit for each plane that has the finite vector x above it. */
extern void kb_simhash(KbSimHash *planes, const double *x, uint8_t *code);

#endif
