/*
 * SimHash with structured random rotations (Andoni et al., arXiv:1509.02897).
 *
 * The planes' normals are the rows of H D3 H D2 H D1, with H the Walsh-Hadamard matrix and each D
 * a random diagonal. That costs O(d log d) for d planes where a Gaussian matrix costs O(d^2).
 * The transform's additions come in the same order in every kernel table.
 */
#include "core/quantize/simhash.h"

#include <string.h>

#include "core/math/distance.h"
#include "core/simd/kernels.h"
#include "core/math/random.h"

#define ROUNDS 3
#define CACHE_LINE 64

/* Short vectors are padded to this, so that a normal's entries are sums of many terms. */
#define LEAST_WIDTH 256

struct KbSimHash
{
	int dims;
	int bits;
	int width; /* of one transform, which gives that many planes */
	float *input;
	float *work;
	uint32_t *signs;
	float *diagonals; /* [transform][round][width] */
};

KbSimHash *
kb_simhash_create(const KbAllocator *allocator, int dims, int bits, uint64_t seed)
{
	KbRandom random = kb_random(seed, 0);
	KbSimHash *planes;
	int width = LEAST_WIDTH;
	size_t entries;

	while (width < dims)
		width *= 2;
	entries = (size_t) ((bits + width - 1) / width) * ROUNDS * (size_t) width;
	planes = allocator->alloc(sizeof(KbSimHash) + CACHE_LINE +
							  (entries + 3 * (size_t) width) * sizeof(float));
	planes->dims = dims;
	planes->bits = bits;
	planes->width = width;
	planes->diagonals = (float *) ((char *) (planes + 1) + -(uintptr_t) (planes + 1) % CACHE_LINE);
	planes->input = planes->diagonals + entries;
	planes->work = planes->input + width;
	planes->signs = (uint32_t *) (planes->work + width);

	/* With sizes of exactly 1, whole-number vectors would often lie on a plane. */
	for (size_t i = 0; i < entries; i++)
	{
		uint64_t draw = kb_random_next(&random);
		float size = 1 + (float) (draw >> 44) * 0x1p-23F;

		planes->diagonals[i] = size * (float) (1 - 2 * (int) (draw & 1));
	}
	return planes;
}

static inline uint8_t
reversed(uint8_t byte)
{
	return (uint8_t) (((byte * (uint64_t) 0x80200802U) & 0x0884422110U) * 0x0101010101U >> 32);
}

void
kb_simhash(KbSimHash *planes, const double *x, uint8_t *code)
{
	const double scale = kb_unit_scale(x, planes->dims);
	const float *diagonal = planes->diagonals;
	const int width = planes->width;
	float *work = planes->work;

	for (int i = 0; i < planes->dims; i++)
		planes->input[i] = (float) (x[i] * scale);

	for (int first = 0; first < planes->bits; first += width)
	{
		int count = planes->bits - first < width ? planes->bits - first : width;

		memcpy(work, planes->input, (size_t) width * sizeof(float));
		for (int round = 0; round < ROUNDS; round++, diagonal += width)
			kb_kernels->hadamard(work, diagonal, width);

		memset(work + count, 0, (size_t) (-count & 31) * sizeof(float));
		(void) kb_kernels->cut_signs(work, (count + 31) / 32, planes->signs);
		for (int i = 0; i < count; i += 8)
			code[(first + i) / 8] = reversed((uint8_t) (planes->signs[i / 32] >> i % 32));
	}
}
