/* The lossless interleaving: codes sort, byte by byte, as keys do. */
#ifndef KB_CORE_BOREL_CODE_H
#define KB_CORE_BOREL_CODE_H

#include <stdbool.h>
#include <stdint.h>

/* All 64 bits of every coordinate, interleaved into 8 * dims bytes. -0 is taken as 0. */
extern void kb_code_encode(const double *x, int dims, uint8_t *code);

/* False if no vector has this code. */
extern bool kb_code_decode(const uint8_t *code, int dims, double *x);

#endif
