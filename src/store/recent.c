#include "postgres.h"

#include "pgstat.h"
#include "storage/buf_internals.h"

#include "compat.h"
#include "store/recent.h"

/* Enough for two gigabytes of pages. Only the parts in use take memory. */
#define GUESSES (1 << 18)

/* One read in this many goes the long way, as only that tells the server a page is in demand. */
#define LONG_WAY 31

static Buffer guesses[GUESSES];

static inline Buffer *
guess_for(Relation relation, BlockNumber block)
{
	return &guesses[(RelationGetRelid(relation) * 2654435761U / 1024 + block) % GUESSES];
}

Buffer
kann_read_buffer(Relation relation, BlockNumber block)
{
	static uint32 reads;
	Buffer *guess = guess_for(relation, block);

	if (RelationUsesLocalBuffers(relation))
		return ReadBuffer(relation, block);
	if (*guess != InvalidBuffer && ++reads % LONG_WAY != 0 &&
		ReadRecentBuffer(kb_file_of(relation), MAIN_FORKNUM, block, *guess))
	{
		pgstat_count_buffer_read(relation);
		pgstat_count_buffer_hit(relation);
	}
	else
		*guess = ReadBuffer(relation, block);
	return *guess;
}

const char *
kann_prefetch_page(Relation relation, BlockNumber block)
{
	Buffer guess = *guess_for(relation, block);

	if (guess == InvalidBuffer)
		return NULL;
	__builtin_prefetch(GetBufferDescriptor(guess - 1), 1);
	__builtin_prefetch(BufferGetBlock(guess));
	return BufferGetBlock(guess);
}
