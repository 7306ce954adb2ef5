/* Every pair of codes within a Hamming radius, exactly, by multi-index hashing. */
#ifndef KB_CORE_SEARCH_MULTI_INDEX_H
#define KB_CORE_SEARCH_MULTI_INDEX_H

#include <stdint.h>

#include "core/allocator.h"
#include "core/math/random.h"

/* The working memory that a search usually takes for each row, besides its code. */
#define KB_PAIRS_ROW_BYTES 14

/* Asks for the pairs of rows i < j with i < left_end and j >= right_start. */
typedef struct KbPairSearch
{
	const uint32_t *codes; /* row after row, padded with zeros to whole words */
	int words;
	int rows;
	int left_end;
	int right_start;
	int radius;
	void (*report)(void *context, int i, int j, int distance); /* once a pair, in no order */
	void *context;
} KbPairSearch;

extern void kb_find_pairs(const KbAllocator *allocator, const KbPairSearch *search);

/*
 * Gives each bit a part, in random order, so that the parts' weights are about equal. Substring
 * tables store what this decides.
 */
extern void kb_deal_bits(const KbAllocator *allocator, KbRandom *random, const int *weights,
						 int bits, int parts, int *part);

#endif
