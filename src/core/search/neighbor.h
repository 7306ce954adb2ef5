/* A row found by a search, and the sort that lists of them use. */
#ifndef KB_CORE_SEARCH_NEIGHBOR_H
#define KB_CORE_SEARCH_NEIGHBOR_H

#include <stdint.h>
#include <stdlib.h>

typedef struct KbNeighbor
{
	double distance; /* never NaN */
	double weight;   /* before kb_vote_weigh, the number of rows that this entry stands for */
	double value;    /* a class number, or a regression target */
	uint32_t row;    /* the caller's own */
} KbNeighbor;

/* Lists longer than this go to qsort. */
#define KB_SHORT_LIST 256

/* A total order, with NaN last. */
static inline int
kb_compare(double a, double b)
{
	return a < b ? -1 : a > b ? 1 : (a != a) - (b != b);
}

/* For qsort, on doubles or on structs that begin with one. */
static inline int
kb_compare_doubles(const void *left, const void *right)
{
	return kb_compare(*(const double *) left, *(const double *) right);
}

static inline int
kb_nearest_first(const void *left, const void *right)
{
	const KbNeighbor *a = left, *b = right;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	return kb_compare(a->value, b->value) ? kb_compare(a->value, b->value)
										  : kb_compare(a->weight, b->weight);
}

/* Insertion sort, in which the comparison is inlined. */
static inline __attribute__((always_inline)) void
kb_neighbors_sort_by(KbNeighbor *list, int count, int (*order)(const void *, const void *))
{
	if (count > KB_SHORT_LIST)
	{
		qsort(list, count, sizeof *list, order);
		return;
	}

	for (int i = 1; i < count; i++)
	{
		KbNeighbor moved = list[i];
		int j = i;

		for (; j > 0 && order(&moved, &list[j - 1]) < 0; j--)
			list[j] = list[j - 1];
		list[j] = moved;
	}
}

/* By distance, then value, then weight. */
extern void kb_neighbors_sort(KbNeighbor *list, int count);

#endif
