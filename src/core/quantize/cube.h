/* A bit vector's point in real space, its XOR fold, and the tail bounds of parity sketches. */
#ifndef KB_CORE_QUANTIZE_CUBE_H
#define KB_CORE_QUANTIZE_CUBE_H

#include <stdbool.h>
#include <stdint.h>

/* Bit vectors are routed as points of at most this many dimensions. */
#define KB_CUBE_DIMS 1024

/* Rung j of the ladder is the parity sketch of range 4^j. */
#define KB_FIRST_RUNG 1
#define KB_LAST_RUNG 8

static inline int
kb_rung_range(int rung)
{
	return 1 << (2 * rung);
}

/*
 * A point whose squared Euclidean distances are Hamming distances: exactly if it has a dimension
 * for each bit, otherwise on average, since bits then share KB_CUBE_DIMS with random signs.
 */
extern void kb_cube_point(const uint8_t *code, int bytes, float *point, int dims);
extern void kb_cube_embed(const uint8_t *code, int bytes, double *point, int dims);

/* XORs the code's 32-bit words into `words` words, which never lengthens a Hamming distance. */
extern void kb_cube_fold(const uint8_t *code, int bytes, uint32_t *folded, int words);

/* The rung that best tells rows within this radius from rows beyond it. */
extern int kb_rung_for(double radius);

/*
 * A count of differing sketch bits that a row within `radius` exceeds about as often as a normal
 * variable exceeds z; or, if `proven`, with a chance of at most exp(-z^2 / 2).
 */
extern double kb_rung_cutoff(int rung, int bits, double radius, double z, bool proven);

#endif
