#include <stdlib.h>
#include <string.h>

#include "core/borel/sample.h"
#include "core/math/random.h"

#define MAX_ROWS 32768
#define MAX_VALUES (1 << 22)

static int
row_limit(const KbSample *sample)
{
	return MAX_VALUES / sample->dims < MAX_ROWS ? MAX_VALUES / sample->dims : MAX_ROWS;
}

static uint64_t
hash_vector(const double *x, int dims)
{
	uint64_t sum = 0;

	for (int i = 0; i < dims; i++)
	{
		double value = x[i] + 0.0;
		uint64_t bits;

		memcpy(&bits, &value, sizeof bits);
		sum += kb_mix(bits + 0x9e3779b97f4a7c15U * (i + 1));
	}
	return kb_mix(sum);
}

static int
compare_rows(const void *left, const void *right)
{
	const KbSampleRow *a = left, *b = right;

	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return (a->label > b->label) - (a->label < b->label);
}

void
kb_sample_settle(KbSample *sample)
{
	KbSampleRow *rows = sample->rows;
	int kept = 0;

	qsort(rows, sample->count, sizeof *rows, compare_rows);
	for (int i = 0; i < sample->count && kept < row_limit(sample); i++)
		if (kept == 0 || compare_rows(&rows[i], &rows[kept - 1]) != 0)
		{
			KbSampleRow row = rows[i];

			rows[i] = rows[kept];
			rows[kept++] = row;
		}
	sample->count = kept;
	if (kept == row_limit(sample))
		sample->cutoff = rows[kept - 1].hash;
}

/* Keeps a third of the room free, so that sorting costs each row a bounded share. */
static void
make_room(KbSample *sample, const KbAllocator *allocator)
{
	if (sample->room > 0)
		kb_sample_settle(sample);
	if (sample->count * 3 < sample->room * 2)
		return;

	int room = 2 * sample->count + 16;
	KbSampleRow *rows = allocator->alloc(room * sizeof *rows);

	if (sample->room > 0)
	{
		memcpy(rows, sample->rows, sample->room * sizeof *rows);
		allocator->release(sample->rows);
	}
	sample->rows = rows;
	sample->room = room;
}

void
kb_sample_add(KbSample *sample, const double *x, uint64_t label, const KbAllocator *allocator)
{
	uint64_t hash = hash_vector(x, sample->dims);

	if (hash > sample->cutoff)
		return;
	if (sample->count == sample->room)
		make_room(sample, allocator);

	KbSampleRow *row = &sample->rows[sample->count];

	if (row->x == NULL)
		row->x = allocator->alloc(sample->dims * sizeof(double));
	for (int i = 0; i < sample->dims; i++)
		row->x[i] = x[i] + 0.0;
	row->hash = hash;
	row->label = label;
	sample->count++;
}
