/* The core's allocator, implemented by the server. */
#include "postgres.h"

#include "miscadmin.h"

#include "types/allocator.h"

static void *
palloc_zeroed(size_t bytes)
{
	return palloc_extended(bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

const KbAllocator kb_palloc = {palloc_zeroed, pfree, check_for_interrupts};
