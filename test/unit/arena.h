/* A allocator that reclaims its memory as a whole, as a server's memory context does. */
#ifndef KB_TEST_ARENA_H
#define KB_TEST_ARENA_H

#include "check.h"

static void *arena_blocks[1 << 16];
static int arena_count;

static inline void *
arena_alloc(size_t bytes)
{
	CHECK(arena_count < COUNT_OF(arena_blocks), "too many blocks");
	return arena_blocks[arena_count++] = test_alloc(bytes);
}

static inline void
arena_release(void *memory)
{
	int at = arena_count - 1;

	while (at >= 0 && arena_blocks[at] != memory)
		at--;
	CHECK(at >= 0, "not a block of the arena");
	arena_blocks[at] = arena_blocks[--arena_count];
	free(memory);
}

static inline void
arena_clear(void)
{
	while (arena_count > 0)
		free(arena_blocks[--arena_count]);
}

static const KbAllocator arena_host = {arena_alloc, arena_release, test_poll};

#endif
