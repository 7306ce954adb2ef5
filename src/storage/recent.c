/* A cache of the shared buffer that each page was last found in. */
#include "postgres.h"

#include "access/heaptoast.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"

#include "compat.h"
#include "storage/recent.h"

/* Enough for eight gigabytes of pages. Only the parts in use take memory. */
#define GUESSES (1 << 20)

/* ReadRecentBuffer may not raise the usage count, so use ReadBuffer until it reaches this. */
#define WELL_USED 3

/* A read that the kernel's cache serves takes a few microseconds; batching those only adds work. */
#define SLOW_READ_SECONDS 15e-6

static Buffer guesses[GUESSES];

/* A moving average over the reads that missed shared buffers. */
static double read_seconds;

static inline Buffer *
guess_for(Relation relation, BlockNumber block)
{
	return &guesses[(RelationGetRelid(relation) * 2654435761U / 1024 + block) % GUESSES];
}

static Buffer
timed_read(Relation relation, BlockNumber block)
{
	const int64 reads = pgBufferUsage.shared_blks_read;
	instr_time start, time;
	Buffer buffer;

	INSTR_TIME_SET_CURRENT(start);
	buffer = ReadBuffer(relation, block);
	if (pgBufferUsage.shared_blks_read != reads)
	{
		INSTR_TIME_SET_CURRENT(time);
		INSTR_TIME_SUBTRACT(time, start);
		read_seconds += (INSTR_TIME_GET_DOUBLE(time) - read_seconds) / 16;
	}
	return buffer;
}

bool
kann_reads_are_slow(void)
{
	return read_seconds > SLOW_READ_SECONDS;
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
		*guess = timed_read(relation, block);
	return *guess;
}

/* The tag is read without its lock, and only in part. */
static bool
may_be_cached(Relation relation, BlockNumber block)
{
	const Buffer guess = *guess_for(relation, block);

	return guess != InvalidBuffer && GetBufferDescriptor(guess - 1)->tag.blockNum == block;
}

void
kann_read_blocks(Relation relation, BlockNumber *blocks, int count)
{
	int missing = 0;

	/* A stream reads less far ahead after each page that it finds in memory. */
	for (int i = 0; i < count && !RelationUsesLocalBuffers(relation); i++)
		if (!may_be_cached(relation, blocks[i]))
			blocks[missing++] = blocks[i];
	if (missing > 0)
		kb_read_blocks(relation, blocks, missing);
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
	Buffer *guess = guess_for(table, block);
	const char *page;

	if (*guess == InvalidBuffer && !RelationUsesLocalBuffers(table))
		*guess = PrefetchBuffer(table, MAIN_FORKNUM, block).recent_buffer;
	page = prefetch_buffer(*guess);
	if (page != NULL)
		__builtin_prefetch(PageGetItemId((Page) page, offset));
}

void
kann_prefetch_tuple(Relation table, BlockNumber block, OffsetNumber offset, bool whole)
{
	const Buffer guess = *guess_for(table, block);
	const char *page = guess != InvalidBuffer ? BufferGetBlock(guess) : NULL;

	Assert(offset <= MaxHeapTuplesPerPage);
	if (page != NULL)
	{
		const ItemIdData item = *PageGetItemId((Page) page, offset);
		const unsigned end = item.lp_off + Min(item.lp_len, TOAST_TUPLE_THRESHOLD);

		kann_prefetch_bytes(page + item.lp_off, whole ? end - item.lp_off : 64);
		__builtin_prefetch(page + end - 1);
	}
}
