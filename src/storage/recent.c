/* A cache of the shared buffer that each page was last found in. */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"

#include "compat.h"
#include "storage/recent.h"

/* Enough for two gigabytes of pages. Only the parts in use take memory. */
#define GUESSES (1 << 18)

/* ReadRecentBuffer may not raise the usage count, so use ReadBuffer until it reaches this. */
#define WELL_USED 3

static Buffer guesses[GUESSES];

static inline Buffer *
guess_for(Relation relation, BlockNumber block)
{
	return &guesses[(RelationGetRelid(relation) * 2654435761U / 1024 + block) % GUESSES];
}

Buffer
kann_read_buffer(Relation relation, BlockNumber block)
{
	Buffer *guess = guess_for(relation, block);

	/* Only ReadBuffer charges a page to VACUUM's cost balance. */
	if (RelationUsesLocalBuffers(relation) || VacuumCostActive)
		return ReadBuffer(relation, block);
	if (*guess != InvalidBuffer &&
		BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&GetBufferDescriptor(*guess - 1)->state)) >=
			WELL_USED &&
		ReadRecentBuffer(kb_file_of(relation), MAIN_FORKNUM, block, *guess))
	{
		pgstat_count_buffer_read(relation);
		pgstat_count_buffer_hit(relation);
	}
	else
		*guess = ReadBuffer(relation, block);
	return *guess;
}

static const char *
prefetch_buffer(Buffer buffer)
{
	if (buffer == InvalidBuffer || BufferIsLocal(buffer))
		return NULL;
	__builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
	__builtin_prefetch(BufferGetBlock(buffer));
	return BufferGetBlock(buffer);
}

const char *
kann_prefetch_page(Relation relation, BlockNumber block)
{
	return prefetch_buffer(*guess_for(relation, block));
}

void
kann_prefetch_row(Relation table, BlockNumber block, OffsetNumber offset)
{
	const char *page = prefetch_buffer(PrefetchBuffer(table, MAIN_FORKNUM, block).recent_buffer);

	if (page != NULL)
		__builtin_prefetch(PageGetItemId((Page) page, offset));
}
