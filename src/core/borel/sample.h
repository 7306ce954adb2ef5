/*
 * The rows that a map is fitted to: those of the distinct input rows whose hashes are least. So
 * the sample, and the map, do not depend on the order in which rows arrive.
 */
#ifndef KB_CORE_BOREL_SAMPLE_H
#define KB_CORE_BOREL_SAMPLE_H

#include <stdint.h>

#include "core/allocator.h"

typedef struct KbSampleRow
{
	uint64_t hash;  /* of x; rows with equal hashes and labels are taken to be equal */
	uint64_t label; /* only its equality matters */
	double *x;
} KbSampleRow;

typedef struct KbSample
{
	int dims;
	int count;
	int room;
	uint64_t cutoff;   /* no greater hash can be among the least */
	KbSampleRow *rows; /* those past `count` keep their x for reuse */
} KbSample;

static inline KbSample
kb_sample(int dims)
{
	return (KbSample){.dims = dims, .cutoff = UINT64_MAX};
}

extern void kb_sample_add(KbSample *sample, const double *x, uint64_t label,
						  const KbAllocator *allocator);

/* Leaves the sample in `rows`, shuffled by hash. Allocates nothing, and more rows may follow. */
extern void kb_sample_settle(KbSample *sample);

#endif
