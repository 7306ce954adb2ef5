/*
 * Labelled points in memory, equal rows held once. Past its limit the set keeps a random sample,
 * chosen by content, so that the order of arrival changes nothing.
 */
#ifndef KB_CORE_MATH_ROWSET_H
#define KB_CORE_MATH_ROWSET_H

#include <stdbool.h>
#include <stdint.h>

#include "core/allocator.h"

typedef struct KbRow
{
	void *point;  /* doubles, or packed bits */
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
	int bytes; /* of one point */
	int limit;
	int halvings; /* the set holds one distinct row in 2^halvings */
	KbValues values;

	const KbAllocator *allocator;
	int capacity;
	int allotted;    /* rows[count..allotted) own a spare point */
	uint32_t *slots; /* 2 * capacity of them: a row number + 1 */
} KbRowSet;

/* There is no destructor: the allocator reclaims the memory as a whole. */
extern KbRowSet *kb_rowset_new(const KbAllocator *allocator, int bytes, int limit, KbValues values);

/* Returns the set's copy of the point, which is good only if the set never samples. */
extern const void *kb_rowset_add(KbRowSet *set, const void *point, double value, double copies);

/* Puts the rows in a random order that depends only on their content. Add no more after it. */
extern void kb_rowset_shuffle(KbRowSet *set);

#endif
