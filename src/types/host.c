#include "postgres.h"

#include "miscadmin.h"

#include "types/host.h"

static void *
server_alloc(size_t bytes)
{
	return palloc_extended(bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
server_poll(void)
{
	CHECK_FOR_INTERRUPTS();
}

const KbHost kb_server = {server_alloc, pfree, server_poll};
