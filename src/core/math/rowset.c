/* A hash set of labelled points, with bottom-k sampling (Cohen and Kaplan, 2007). */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/math/random.h"
#include "core/math/rowset.h"

#define SLAB_BYTES 65536

static uint64_t
bits_of(double x)
{
	uint64_t bits;

	memcpy(&bits, &x, sizeof bits);
	return bits;
}

uint64_t
kb_hash_point(const void *data, int bytes)
{
	const uint8_t *point = data;
	uint64_t sum = 0, position = 0, word = 0;
	int i = 0;

	for (; i + 8 <= bytes; i += 8)
	{
		memcpy(&word, point + i, 8);
		sum += kb_mix(word + (position += 0x9e3779b97f4a7c15U));
	}
	word = 0;
	memcpy(&word, point + i, bytes - i);
	return kb_mix(sum + kb_mix(word));
}

/* The slot of an equal row, or the empty one where it belongs. */
static uint32_t *
find_slot(const KbRowSet *set, const void *point, double value, uint64_t hash)
{
	uint32_t mask = 2U * set->capacity - 1;
	bool any_value = set->values == KB_POOLED_TARGETS;

	for (uint32_t i = kb_mix(hash + (any_value ? 0 : bits_of(value))) & mask;; i = (i + 1) & mask)
	{
		const KbRow *row;

		if (set->slots[i] == 0)
			return &set->slots[i];
		row = &set->rows[set->slots[i] - 1];
		if (row->hash == hash && (any_value || bits_of(row->value) == bits_of(value)) &&
			memcmp(row->point, point, set->bytes) == 0)
			return &set->slots[i];
	}
}

static void
resize(KbRowSet *set, int capacity)
{
	KbRow *rows = set->allocator->alloc(capacity * sizeof *rows);

	if (set->rows != NULL)
	{
		memcpy(rows, set->rows, set->allotted * sizeof *rows);
		set->allocator->release(set->rows);
		set->allocator->release(set->slots);
	}
	set->rows = rows;
	set->capacity = capacity;
	set->slots = set->allocator->alloc(sizeof *set->slots * 2 * capacity);
	for (int i = 0; i < set->count; i++)
		*find_slot(set, rows[i].point, rows[i].value, rows[i].hash) = i + 1;
}

static void
allot_points(KbRowSet *set)
{
	size_t stride = (set->bytes + 7U) & ~7U;
	int count = (int) (SLAB_BYTES / stride) + 1;
	char *slab;

	if (set->allotted == set->capacity)
		resize(set, set->capacity * 2);
	if (count > set->capacity - set->allotted)
		count = set->capacity - set->allotted;
	slab = set->allocator->alloc(count * stride);
	for (int i = 0; i < count; i++)
		set->rows[set->allotted++].point = slab + i * stride;
}

static int
by_hash(const void *left, const void *right)
{
	const KbRow *a = left, *b = right;

	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	if (a->copies != b->copies)
		return a->copies > b->copies ? -1 : 1;
	return (a->value > b->value) - (a->value < b->value);
}

/* Lowers the cutoff to the limit-th hash. Classes that share that point all stay. */
static void
trim(KbRowSet *set)
{
	assert(set->limit > 0 && set->count > set->limit);
	qsort(set->rows, set->count, sizeof *set->rows, by_hash);
	set->cutoff = set->rows[set->limit - 1].hash;
	while (set->rows[set->count - 1].hash > set->cutoff)
		set->count--;
	set->trim_at = set->count + set->count / 4 + 1;
	resize(set, set->capacity);
}

KbRowSet *
kb_rowset_new(const KbAllocator *allocator, int bytes, bool doubles, int limit, KbValues values)
{
	KbRowSet *set = allocator->alloc(sizeof *set);

	*set = (KbRowSet){.allocator = allocator,
					  .bytes = bytes,
					  .doubles = doubles,
					  .limit = limit,
					  .values = values,
					  .cutoff = UINT64_MAX,
					  .trim_at = limit};
	resize(set, 256);
	allot_points(set);
	return set;
}

/* Copies and hashes a row into the spare one after the last. */
static inline KbRow *
stage_row(KbRowSet *set, const void *point, double value)
{
	KbRow *row;

	assert(set->count < set->allotted);
	row = &set->rows[set->count];
	*row = (KbRow){{memcpy(row->point, point, set->bytes)}, value + 0.0};
	/* -0 + 0 is 0, after which equal numbers have equal bits. */
	for (int i = 0, dims = set->doubles ? set->bytes / 8 : 0; i < dims; i++)
		row->x[i] += 0.0;
	row->hash = kb_hash_point(row->point, set->bytes);
	/* Class numbers are arbitrary, so they must not decide the sample. */
	if (set->values == KB_TARGETS)
		row->hash = kb_mix(row->hash + bits_of(row->value));
	return row;
}

int
kb_rowset_find(KbRowSet *set, const void *point, double value)
{
	const KbRow *row = stage_row(set, point, value);

	return row->hash > set->cutoff ? -1
								   : (int) *find_slot(set, row->point, row->value, row->hash) - 1;
}

const void *
kb_rowset_add(KbRowSet *set, const void *point, double value, double copies)
{
	KbRow *row = stage_row(set, point, value);
	uint32_t *slot;

	if (row->hash > set->cutoff)
		return NULL;

	slot = find_slot(set, row->point, row->value, row->hash);
	if (*slot == 0)
		*slot = ++set->count;
	row = &set->rows[*slot - 1];
	row->copies += copies;
	if (set->values == KB_POOLED_TARGETS)
		row->value += (value - row->value) * (copies / row->copies);
	point = row->point;
	if (set->count > set->trim_at)
		trim(set);
	if (set->count == set->allotted)
		allot_points(set);
	return point;
}

/*
 * Class numbers follow the order of arrival, so they must not order the classes that share a point.
 * A hash of all of a class's rows does, in place of the point's.
 */
static void
order_tied_classes(const KbRowSet *set, KbRow *rows)
{
	uint64_t *hashes;
	int last = 0;

	for (int i = 0; i < set->count; i++)
		last = rows[i].value > last ? (int) rows[i].value : last;
	hashes = set->allocator->alloc((last + 1) * sizeof *hashes);
	for (int i = 0; i < set->count; i++)
		hashes[(int) rows[i].value] += kb_mix(rows[i].hash + bits_of(rows[i].copies));
	for (int first = 0, end = 0; first < set->count; first = end)
	{
		const KbRow lead = rows[first];

		for (; end < set->count && rows[end].hash == lead.hash && rows[end].copies == lead.copies;
			 end++)
			rows[end].hash = hashes[(int) rows[end].value];
		qsort(rows + first, end - first, sizeof *rows, by_hash);
	}
	set->allocator->release(hashes);
}

KbSample
kb_rowset_sample(const KbRowSet *set)
{
	KbRow *rows = set->allocator->alloc(set->count * sizeof *rows);

	qsort(memcpy(rows, set->rows, set->count * sizeof *rows), set->count, sizeof *rows, by_hash);
	if (set->values == KB_CLASSES)
		order_tied_classes(set, rows);
	return (KbSample){rows, set->count < set->limit ? set->count : set->limit, set->bytes / 8};
}
