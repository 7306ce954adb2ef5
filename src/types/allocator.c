/* The core's allocator, implemented by the server. */
#include "postgres.h"

#include <sys/mman.h>

#include "miscadmin.h"

#include "types/allocator.h"

#define HUGE_PAGE ((size_t) 2 << 20)

static void *
palloc_zeroed(size_t bytes)
{
	char *memory = palloc_extended(bytes, MCXT_ALLOC_HUGE);

#ifdef MADV_HUGEPAGE
	/* Transparent huge pages spare a large array its page faults and most of its TLB misses. */
	if (bytes >= 2 * HUGE_PAGE)
		(void) madvise((char *) TYPEALIGN(HUGE_PAGE, memory),
					   TYPEALIGN_DOWN(HUGE_PAGE, bytes - HUGE_PAGE), MADV_HUGEPAGE);
#endif
	return memset(memory, 0, bytes);
}

static void
check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

const KbAllocator kb_palloc = {palloc_zeroed, pfree, check_for_interrupts};
