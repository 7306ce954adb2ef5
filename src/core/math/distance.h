/*
 * True distances. Every operator, and every order that the index promises, comes from here.
 * Results have the same bits on every CPU.
 */
#ifndef KB_CORE_MATH_DISTANCE_H
#define KB_CORE_MATH_DISTANCE_H

#include <stdbool.h>
#include <stdint.h>

/* A closed interval that holds a distance. */
typedef struct KbBounds
{
	double low, high;
} KbBounds;

/* Stored in indexes: append only. */
typedef enum KbMetric
{
	KB_L2,
	KB_COSINE,
	KB_INNER, /* the negative inner product */
	KB_L1,
	KB_HAMMING,
	KB_JACCARD
} KbMetric;

static inline bool
kb_metric_on_bits(KbMetric metric)
{
	return metric >= KB_HAMMING;
}

/*
 * For finite input of any magnitude: the distance, an infinity where that is not a finite
 * double, or NaN for the cosine with a zero vector. Non-finite input gives a non-finite result,
 * so a caller may put off looking for it until then.
 */
extern double kb_float_distance(KbMetric metric, const double *a, const double *b, int dims);

extern double kb_bit_distance(KbMetric metric, const uint8_t *a, const uint8_t *b, int bytes);

/* Either of those, for vectors of `length` doubles or bits. */
static inline double
kb_distance(KbMetric metric, const void *a, const void *b, int length)
{
	return kb_metric_on_bits(metric) ? kb_bit_distance(metric, a, b, (length + 7) / 8)
									 : kb_float_distance(metric, a, b, length);
}

/* A power of two that brings the largest coordinate near 1: between 2^-74 and 2^24. */
extern double kb_unit_scale(const double *x, int dims);

/* The Jaccard distance, from the Hamming distance and the two vectors' total of set bits. */
static inline double
kb_jaccard(uint32_t hamming, uint32_t ones)
{
	return hamming == 0 ? 0.0 : 2.0 * hamming / ((double) ones + hamming);
}

#endif
