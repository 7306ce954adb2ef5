/*
 * The shared buffer that each page was in when this process last read it. A search touches
 * hundreds of pages that are in no CPU cache, and waiting for them is most of its time. Knowing
 * the buffer skips the server's hash table, and lets a page be prefetched before it is pinned.
 * These are only guesses: a wrong one costs time, and what is read through one only aims a
 * prefetch.
 */
#ifndef KB_STORAGE_RECENT_H
#define KB_STORAGE_RECENT_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

/* ReadBuffer. */
extern Buffer kann_read_buffer(Relation relation, BlockNumber block);

/* Have this process's recent misses of shared buffers had to wait for a disk? */
extern bool kann_reads_are_slow(void);

/* Reads these blocks into shared buffers, several at a time. Overwrites the array. */
extern void kann_read_blocks(Relation relation, BlockNumber *blocks, int count);

/* Prefetches what pinning and locking the page will touch. Returns where it may be, or NULL. */
extern const char *kann_prefetch_page(Relation relation, BlockNumber block);

/* The same for a heap row's line pointer. With no guess, the page is looked up or asked of the
 * kernel. */
extern void kann_prefetch_row(Relation table, BlockNumber block, OffsetNumber offset);

/* A little later, prefetches the tuple that it points to: all of it, or its two ends. */
extern void kann_prefetch_tuple(Relation table, BlockNumber block, OffsetNumber offset, bool whole);

/* Each 4 kB of a page has an address to be translated, and a CPU can wait for several at once. */
static inline void
kann_prefetch_second_half(const char *page)
{
	if (page != NULL)
		__builtin_prefetch(page + BLCKSZ / 2);
}

static inline void
kann_prefetch_bytes(const char *start, size_t bytes)
{
	for (const char *line = (const char *) TYPEALIGN_DOWN(64, start); line < start + bytes;
		 line += 64)
		__builtin_prefetch(line);
}

#endif
