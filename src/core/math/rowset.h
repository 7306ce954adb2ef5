/*
 * Labelled points in memory, equal rows held once. Past its limit the set is a bottom-k sample: it
 * keeps the rows with the least hashes, so that the order of arrival changes nothing.
 */
#ifndef KB_CORE_MATH_ROWSET_H
#define KB_CORE_MATH_ROWSET_H

#include <stdbool.h>
#include <stdint.h>

#include "core/allocator.h"

typedef struct KbRow
{
	union
	{
		void *point; /* packed bits, or: */
		double *x;
	};
	double value; /* a class number, or a regression target */
	double copies;
	uint64_t hash;
} KbRow;

typedef enum KbValues
{
	KB_CLASSES,
	KB_TARGETS,
	KB_POOLED_TARGETS /* rows at one point are held once, with the mean of their targets */
} KbValues;

typedef struct KbRowSet
{
	KbRow *rows;
	int count;
	int bytes;    /* of one point */
	bool doubles; /* are the points doubles, of which -0 equals 0? */
	int limit;
	KbValues values;

	const KbAllocator *allocator;
	uint64_t cutoff; /* rows with a greater hash are not in the sample */
	int trim_at;     /* the count at which the cutoff is next lowered */
	int capacity;
	int allotted;    /* rows[count..allotted) own a spare point */
	uint32_t *slots; /* open addressing, 2 * capacity of them: a row number + 1 */
} KbRowSet;

/* Rows in a pseudo-random order that depends only on their content. */
typedef struct KbSample
{
	KbRow *rows;
	int count;
	int dims; /* if the points are doubles */
} KbSample;

/* There is no destructor: the allocator reclaims the memory as a whole. */
extern KbRowSet *kb_rowset_new(const KbAllocator *allocator, int bytes, bool doubles, int limit,
							   KbValues values);

/* Returns the set's copy of the point, which is good only if the set never samples. */
extern const void *kb_rowset_add(KbRowSet *set, const void *point, double value, double copies);

/* The row's place in `rows`, or -1. */
extern int kb_rowset_find(KbRowSet *set, const void *point, double value);

/* Borel maps and models depend on it, so it must not change. */
extern uint64_t kb_hash_point(const void *data, int bytes);

/* Have more distinct rows been added than the limit? */
static inline bool
kb_rowset_overflowed(const KbRowSet *set)
{
	return set->count > set->limit || set->cutoff < UINT64_MAX;
}

/* At most `limit` rows, in a new array. Their points last until the next kb_rowset_add. */
extern KbSample kb_rowset_sample(const KbRowSet *set);

#endif
