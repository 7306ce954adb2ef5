/* The parity sketches of bit vectors, and the cache of their matrices. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/math/topk.h"
#include "core/quantize/parity_table.h"
#include "index/ladder.h"
#include "types/allocator.h"

/* A leaf's radius is the median over this many rows of the distance to the LADDER_K-th nearest. */
#define LADDER_ROWS 9
#define LADDER_K 10

/* Up to this radius, the fold lets no more rows through than a rung does. */
#define FOLD_RADIUS 128

/* The cache is emptied before it takes a further matrix beyond this size. */
#define CACHE_BYTES (8 * 1024 * 1024)

typedef struct Matrix
{
	const KbParity *parity;
	uint64 seed;
	int code_bytes;
	KbParityTable *table;
} Matrix;

static MemoryContext cache;
static List *matrices;

/* Valid until the next call. */
static KbParityTable *
find_matrix(const KannDescriptor *desc, int rung, int repeat)
{
	const int bits = desc->rung_words / desc->params.repeats * 32;
	const uint64 seed = desc->params.seed + kb_mix(repeat);
	MemoryContext caller;
	Matrix *matrix;
	ListCell *item;

	foreach (item, matrices)
	{
		matrix = lfirst(item);
		if (matrix->seed == seed && matrix->parity->range == kb_rung_range(rung) &&
			matrix->parity->bits == bits && matrix->code_bytes == desc->code_bytes)
			return matrix->table;
	}
	if (cache == NULL)
		cache =
			AllocSetContextCreate(TopMemoryContext, "kann parity matrices", ALLOCSET_DEFAULT_SIZES);
	if (MemoryContextMemAllocated(cache, false) > CACHE_BYTES)
	{
		matrices = NIL;
		MemoryContextReset(cache);
	}
	caller = MemoryContextSwitchTo(cache);
	matrix = palloc(sizeof(Matrix));
	*matrix = (Matrix){kb_parity_create(&kb_palloc, kb_rung_range(rung), bits, seed), seed,
					   desc->code_bytes};
	matrix->table = kb_parity_table_create(&kb_palloc, matrix->parity, desc->code_bytes);
	matrices = lappend(matrices, matrix);
	MemoryContextSwitchTo(caller);
	return matrix->table;
}

/* Sketches `count` codes that lie `stride` bytes apart, as their sketches do, a matrix at a time.
 */
static void
sketch_codes(const KannDescriptor *desc, int rung, const uint8 *bits, uint8 *sketches, int count,
			 size_t stride)
{
	const int bytes = desc->rung_words / desc->params.repeats * 4;

	for (int repeat = 0; repeat < desc->params.repeats; repeat++, sketches += bytes)
	{
		KbParityTable *table = find_matrix(desc, rung, repeat);

		for (size_t row = 0; row < (size_t) count; row++)
		{
			CHECK_FOR_INTERRUPTS();
			kb_parity_table_sketch(table, bits + row * stride, sketches + row * stride);
		}
	}
}

void
kann_sketch(const KannDescriptor *desc, int rung, const uint8 *bits, uint32 *sketch)
{
	sketch_codes(desc, rung, bits, (uint8 *) sketch, 1, 0);
}

void
kann_encode_rungs(const KannDescriptor *desc, int variant, char *tuples, int count)
{
	const KannColumn *column = desc->layout[0].column;
	const size_t size = desc->layout[0].tuple_bytes;

	for (int i = 0; desc->rung_words > 0 && variant > 0 && i < KANN_RUNGS; i++)
	{
		char *sketches = tuples + column[KANN_RUNG + i].tuple_offset;
		const char *folds = tuples + column[KANN_SKETCHES].tuple_offset;

		sketch_codes(desc, variant + i, kann_tuple_bits(desc, tuples), (uint8 *) sketches, count,
					 size);
		for (size_t row = 0; desc->weighted && row < (size_t) count; row++)
			memcpy(sketches + row * size + 4 * desc->rung_words,
				   folds + row * size + 4 * desc->fold_words, sizeof(float));
	}
}

static int
typical_radius(const KannDescriptor *desc, const KannCellBuilder *builder)
{
	const size_t size = desc->layout[0].tuple_bytes;
	const uint8 *bits = kann_tuple_bits(desc, builder->tuples);
	KbTopK radii = {(KbTopKEntry[LADDER_ROWS]){{0}}, LADDER_ROWS / 2 + 1};

	for (int i = 0; i < LADDER_ROWS; i++)
	{
		const uint8 *query = bits + (size_t) (i * builder->count / LADDER_ROWS) * size;
		KbTopK nearest = {(KbTopKEntry[LADDER_K + 1]){{0}}, LADDER_K + 1};

		for (int row = 0; row < builder->count; row++)
			kb_topk_push(&nearest, kb_kernels->hamming(query, bits + row * size, desc->code_bytes),
						 0);
		kb_topk_push(&radii, kb_topk_threshold(&nearest), 0);
	}
	return (int) kb_topk_threshold(&radii);
}

void
kann_add_ladder(const KannDescriptor *desc, KannCellBuilder *builder)
{
	const bool measured = builder->count > LADDER_K;
	const bool automatic = desc->params.sketch_bits == KANN_AUTOMATIC;
	/* Where neighbours differ in more bits, the bits themselves tell more than their parities. */
	const int widest = desc->params.length / 16;
	int radius;

	if (builder->level != 0 || desc->rung_words == 0 || (automatic && widest <= FOLD_RADIUS))
		return;
	radius = measured ? typical_radius(desc, builder) : desc->params.length / 32;
	if (automatic && (!measured || radius <= FOLD_RADIUS || radius > widest))
		return;
	builder->variant =
		Min(Max(kb_rung_for(radius) - 1, KB_FIRST_RUNG), KB_LAST_RUNG - KANN_RUNGS + 1);
	kann_encode_rungs(desc, builder->variant, builder->tuples, builder->count);
}
