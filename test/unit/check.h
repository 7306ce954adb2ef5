/* What the unit tests share: an assertion, a allocator, and seeded input. */
#ifndef KB_TEST_CHECK_H
#define KB_TEST_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include "core/allocator.h"
#include "core/simd/kernels.h"
#include "core/math/random.h"

/* The rest of the arguments are printf's, and say which case failed. */
#define CHECK(condition, ...)                                                                      \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
		{                                                                                          \
			fprintf(stderr, "%s:%d: with %s kernels, not %s: ", __FILE__, __LINE__,                \
					kb_kernels->name, #condition);                                                 \
			fprintf(stderr, __VA_ARGS__);                                                          \
			fputc('\n', stderr);                                                                   \
			exit(1);                                                                               \
		}                                                                                          \
	} while (0)

#define COUNT_OF(array) ((int) (sizeof(array) / sizeof((array)[0])))

static inline void *
test_alloc(size_t bytes)
{
	void *memory = calloc(bytes > 0 ? bytes : 1, 1);

	CHECK(memory != NULL, "%zu bytes", bytes);
	return memory;
}

static inline void
test_poll(void)
{
}

static const KbAllocator test_host = {test_alloc, free, test_poll};

/* Runs a test with each kernel table that this CPU has, plain C first. */
static inline void
with_each_kernel_table(void (*test)(void))
{
	for (int isa = 0; isa < KB_ISA_COUNT; isa++)
		if (kb_kernels_for((KbIsa) isa) != NULL)
		{
			kb_kernels = kb_kernels_for((KbIsa) isa);
			test();
		}
}

/* Uniform in [-1, 1). */
static inline double
random_signed(KbRandom *random)
{
	return 2 * kb_random_unit(random) - 1;
}

static inline void
random_bytes(KbRandom *random, void *memory, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		((uint8_t *) memory)[i] = (uint8_t) kb_random_next(random);
}

/* A checksum, for pinning bits that users store. */
static inline uint64_t
fold_bytes(uint64_t sum, const uint8_t *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		sum = kb_mix(sum + data[i] + 1);
	return sum;
}

#endif
