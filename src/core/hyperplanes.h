/*
 * Random hyperplanes through the origin: two vectors at angle t fall on different sides of one
 * with probability t / pi. Users store the result, so its bits may never change.
 */
#ifndef KB_HYPERPLANES_H
#define KB_HYPERPLANES_H

#include <stdint.h>

#include "core/host.h"

typedef struct KbHyperplanes KbHyperplanes;

/* One allocation. With the same dims and seed, fewer planes are a prefix of more. */
extern KbHyperplanes *kb_hyperplanes_create(const KbHost *host, int dims, int bits, uint64_t seed);

/* Writes (bits + 7) / 8 bytes: a set bit for each plane that has the finite vector x above it. */
extern void kb_hyperplanes_sides(KbHyperplanes *planes, const double *x, uint8_t *code);

#endif
