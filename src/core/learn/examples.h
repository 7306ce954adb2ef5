/* The sample that a model is fitted to: its columns' values, and its duplicate rows. */
#ifndef KB_CORE_LEARN_EXAMPLES_H
#define KB_CORE_LEARN_EXAMPLES_H

#include "core/math/rowset.h"

/*
 * How many of a row's copies are held out with it. Copies that come from storing an observation
 * again must all go, or they give its label away. Those that are separate observations must stay.
 */
typedef struct KbDuplicates
{
	double unit; /* every observation is stored this many times */
	double most; /* a row with no more copies than this is one observation */
} KbDuplicates;

static inline double
kb_held_out_copies(KbDuplicates duplicates, double copies)
{
	return copies <= duplicates.most || copies < duplicates.unit ? copies : duplicates.unit;
}

/*
 * Rows in random order, each in one of `group_count` groups: its class, or a bin of targets. Before
 * encoding, NaN is a missing value, and a categorical coordinate holds the hash of its level.
 */
typedef struct KbExamples
{
	const KbRow *rows;
	const int *groups;
	int count;
	int dims;
	int group_count;
	bool regression;
	const bool *categorical; /* by coordinate */
	const double *held_out;  /* by row: the copies that make one observation */
} KbExamples;

typedef struct KbValueCount
{
	double value;
	double copies;
	int rows;
} KbValueCount;

/* The distinct values of one coordinate. */
typedef struct KbHistogram
{
	KbValueCount *values; /* ascending; the caller releases them */
	int count;
	KbValueCount present; /* the sums over `values` */
	KbValueCount missing;
} KbHistogram;

/* A coordinate of -1 stands for the rows' own values. */
extern KbHistogram kb_histogram(const KbAllocator *allocator, const KbExamples *examples,
								int coordinate);

/* Keeps at most `limit` values, the commonest, that have `least` copies or more. */
extern void kb_keep_commonest(KbHistogram *histogram, int limit, double least);

/* How many of the ascending keys are less than x? */
static inline int
kb_lower_bound(const double *keys, int count, double x)
{
	const double *base = keys;

	for (; count > 1; count -= count / 2)
		base += (base[count / 2 - 1] < x) * (count / 2);
	return (int) (base - keys) + (count > 0 && *base < x);
}

/* The place of x among the ascending keys, or `count`. */
static inline int
kb_find_key(const double *keys, int count, double x)
{
	const int place = kb_lower_bound(keys, count, x);

	return place < count && keys[place] == x ? place : count;
}

/* With `bits`, the points are strings of `dims` bits. */
extern KbDuplicates kb_find_duplicates(const KbAllocator *allocator, const KbExamples *examples,
									   bool bits);

/* Are these integers that repeat far less often than chance would make them, as row numbers do? */
extern bool kb_is_serial(const KbHistogram *histogram);

/* Is the label all but a function of this coordinate alone? */
extern bool kb_determines_label(const KbAllocator *allocator, const KbExamples *examples,
								int coordinate);

#endif
