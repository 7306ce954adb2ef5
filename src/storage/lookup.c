/* The exact-match table: extendible hashing (Fagin et al., 1979) under a radix directory. */
#include "postgres.h"

#include "miscadmin.h"

#include "storage/lookup.h"

#define RADIX_SLOTS (1 << KANN_RADIX_BITS)
#define MAX_BUCKET_DEPTH (3 * KANN_RADIX_BITS)

/* The radix page that points to a bucket, and how many bits the pages above it use. */
typedef struct Parent
{
	BlockNumber block;
	int depth;
} Parent;

static inline uint32
high_bits(int count)
{
	return count == 0 ? 0 : ~0U << (32 - count);
}

static inline int
radix_slot(uint32 hash, int depth)
{
	return (int) ((hash << depth) >> (32 - KANN_RADIX_BITS));
}

void
kann_radix_fill(KannPage *page, BlockNumber child)
{
	KannRadix *radix = kann_page_write(page, 0, sizeof(KannRadix));

	for (int slot = 0; slot < RADIX_SLOTS; slot++)
		radix->child[slot] = child;
}

/* Returns the hash's bucket, locked in `mode`. Its parent cannot change while it is locked. */
static Buffer
find_bucket(Relation index, uint32 hash, int mode, Parent *parent)
{
	BlockNumber block = KANN_LOOKUP_BLOCK, wrong = KANN_NO_BLOCK;
	int depth = 0, wrong_depth = 0;

	for (;;)
	{
		Buffer buffer = kann_page_read(index, block, depth == 0 ? BUFFER_LOCK_SHARE : mode);
		const KannPage *page = kann_page(buffer);
		const KannBucket *bucket = (const KannBucket *) page->payload;

		if (page->kind == KANN_PAGE_RADIX && depth < MAX_BUCKET_DEPTH)
		{
			*parent = (Parent){block, depth};
			block = ((const KannRadix *) page->payload)->child[radix_slot(hash, depth)];
			depth += KANN_RADIX_BITS;
		}
		else if (page->kind != KANN_PAGE_BUCKET || depth == 0 || bucket->depth > MAX_BUCKET_DEPTH ||
				 bucket->depth < parent->depth || bucket->count > KANN_BUCKET_ROWS)
			kann_corrupt(index, block, "the look-up table leads to a wrong page");
		else if ((hash & high_bits(bucket->depth)) == bucket->prefix && bucket->depth <= depth)
			return buffer;
		else if (block == wrong && bucket->depth == wrong_depth)
			kann_corrupt(index, block, "the look-up table leads to a wrong bucket");
		else
		{
			/* It split after its parent was read. */
			wrong = block;
			wrong_depth = bucket->depth;
			block = KANN_LOOKUP_BLOCK;
			depth = 0;
		}
		UnlockReleaseBuffer(buffer);
	}
}

/* The places of a hash, oldest first. */
static int
find_duplicates(const KannBucket *bucket, uint32 hash, int places[KANN_DUPLICATES])
{
	int count = 0;

	for (int start = 0; start < bucket->count; start += 32)
	{
		uint32 any = 0;

		/* This loop compiles to vector compares. What it reads past the count is still the page. */
		for (int i = 0; i < 32; i++)
			any |= ((const uint32 *) bucket)[offsetof(KannBucket, hash) / 4 + start + i] == hash;
		for (int i = start; any && i < Min(start + 32, bucket->count) && count < KANN_DUPLICATES;
			 i++)
			if (bucket->hash[i] == hash)
				places[count++] = i;
	}
	return count;
}

int
kann_lookup_find(KannStore *store, uint32 hash, ItemPointerData tids[KANN_DUPLICATES])
{
	Parent parent;
	Buffer buffer = find_bucket(store->index, hash, BUFFER_LOCK_SHARE, &parent);
	const KannBucket *bucket = (const KannBucket *) kann_page(buffer)->payload;
	int places[KANN_DUPLICATES];
	int count = find_duplicates(bucket, hash, places);

	for (int i = 0; i < count; i++)
		tids[i] = bucket->tid[places[i]];
	UnlockReleaseBuffer(buffer);
	return count;
}

static inline void
append(KannBucket *bucket, uint32 hash, ItemPointerData tid)
{
	bucket->hash[bucket->count] = hash;
	bucket->tid[bucket->count++] = tid;
}

/* Splits the hash's bucket on its next bit if it is still full, in one WAL record. */
static void
split_bucket(KannStore *store, uint32 hash)
{
	KannEdit edit = {store};
	Parent parent;
	Buffer buffer = find_bucket(store->index, hash, BUFFER_LOCK_EXCLUSIVE, &parent);
	KannBucket *low = (KannBucket *) kann_page(buffer)->payload, *high;
	KannRadix *radix;
	BlockNumber block;
	uint32 bit;
	int count = low->count, span;

	if (count < KANN_BUCKET_ROWS || low->depth == MAX_BUCKET_DEPTH)
	{
		UnlockReleaseBuffer(buffer);
		return;
	}
	low = (KannBucket *) kann_edit_buffer(&edit, buffer, false)->payload;
	radix = (KannRadix *) kann_edit_page(&edit, parent.block)->payload;
	if (low->depth == parent.depth + KANN_RADIX_BITS)
	{
		KannPage *below = kann_edit_new(&edit, KANN_PAGE_RADIX, &block);

		radix->child[radix_slot(hash, parent.depth)] = block;
		kann_radix_fill(below, BufferGetBlockNumber(buffer));
		radix = (KannRadix *) below->payload;
		parent.depth = low->depth;
	}

	bit = 1U << (31 - low->depth);
	high = kann_page_write(kann_edit_new(&edit, KANN_PAGE_BUCKET, &block), 0, sizeof(KannBucket));
	high->prefix = low->prefix | bit;
	high->depth = ++low->depth;
	low->count = 0;
	for (int i = 0; i < count; i++)
		append(low->hash[i] & bit ? high : low, low->hash[i], low->tid[i]);
	span = RADIX_SLOTS >> (high->depth - parent.depth);
	for (int i = 0; i < span; i++)
		radix->child[radix_slot(high->prefix, parent.depth) + i] = block;
	kann_edit_commit(&edit);
}

/* Adds the rows that belong in the first one's bucket, while it has capacity. Returns how many. */
static int
fill_bucket(KannStore *store, const KannLookupRow *rows, int count)
{
	KannEdit edit = {store};
	Parent parent;
	Buffer buffer = find_bucket(store->index, rows->hash, BUFFER_LOCK_EXCLUSIVE, &parent);
	KannBucket *bucket = (KannBucket *) kann_edit_buffer(&edit, buffer, false)->payload;
	uint16 alike[256] = {0}; /* by their last byte, so that few rows need look for duplicates */
	int done = 0;

	for (int i = 0; i < bucket->count; i++)
		alike[(uint8) bucket->hash[i]]++;
	for (; done < count && (rows[done].hash & high_bits(bucket->depth)) == bucket->prefix; done++)
	{
		const KannLookupRow row = rows[done];
		int places[KANN_DUPLICATES];

		if (alike[(uint8) row.hash] >= KANN_DUPLICATES &&
			find_duplicates(bucket, row.hash, places) == KANN_DUPLICATES)
		{
			for (int i = KANN_DUPLICATES / 2 + 1; i < KANN_DUPLICATES; i++)
				bucket->tid[places[i - 1]] = bucket->tid[places[i]];
			bucket->tid[places[KANN_DUPLICATES - 1]] = row.tid;
		}
		else if (bucket->count < KANN_BUCKET_ROWS)
		{
			append(bucket, row.hash, row.tid);
			alike[(uint8) row.hash]++;
		}
		else if (bucket->depth < MAX_BUCKET_DEPTH)
			break;
	}
	kann_edit_commit(&edit);
	return done;
}

static void
add_rows(KannStore *store, const KannLookupRow *rows, int count)
{
	for (int done = 0, added; done < count; done += added)
	{
		CHECK_FOR_INTERRUPTS();
		added = fill_bucket(store, rows + done, count - done);
		if (added == 0)
			split_bucket(store, rows[done].hash);
	}
}

void
kann_lookup_add(KannStore *store, uint32 hash, ItemPointer tid)
{
	add_rows(store, &(KannLookupRow){hash, *tid}, 1);
}

/* A radix sort on the high bits brings each bucket's rows together, and keeps duplicates in order.
 */
void
kann_lookup_load(KannStore *store, KannLookupRow *rows, int count)
{
	KannLookupRow *from = rows, *to = palloc_extended(sizeof *rows * count, MCXT_ALLOC_HUGE);

	for (int shift = 32 - 2 * KANN_RADIX_BITS; shift < 32; shift += KANN_RADIX_BITS)
	{
		KannLookupRow *sorted = to;
		int start[RADIX_SLOTS + 1] = {0};

		for (int i = 0; i < count; i++)
			start[(from[i].hash >> shift) % RADIX_SLOTS + 1]++;
		for (int slot = 0; slot < RADIX_SLOTS; slot++)
			start[slot + 1] += start[slot];
		for (int i = 0; i < count; i++)
			to[start[(from[i].hash >> shift) % RADIX_SLOTS]++] = from[i];
		to = from;
		from = sorted;
	}
	pfree(to);
	add_rows(store, rows, count);
}

/* Going through the buckets in hash order, no split can move a row behind the cursor. */
static uint32
hash_after(const KannBucket *bucket)
{
	return (bucket->prefix | ~high_bits(bucket->depth)) + 1;
}

uint32
kann_lookup_copy(KannStore *store, uint32 hash, KannBucket *copy)
{
	Parent parent;
	Buffer buffer = find_bucket(store->index, hash, BUFFER_LOCK_SHARE, &parent);

	*copy = *(const KannBucket *) kann_page(buffer)->payload;
	for (int i = 0; i < copy->count; i++)
		if ((copy->hash[i] & high_bits(copy->depth)) != copy->prefix)
			kann_corrupt(store->index, BufferGetBlockNumber(buffer),
						 "a row is in the wrong bucket");
	UnlockReleaseBuffer(buffer);
	return hash_after(copy);
}

void
kann_lookup_vacuum(KannStore *store, IndexBulkDeleteCallback is_dead, void *state)
{
	uint32 hash = 0;

	do
	{
		KannEdit edit = {store};
		Parent parent;
		Buffer buffer;
		KannBucket *bucket;
		int kept = 0;

		kb_vacuum_delay_point();
		buffer = find_bucket(store->index, hash, BUFFER_LOCK_EXCLUSIVE, &parent);
		bucket = (KannBucket *) kann_page(buffer)->payload;
		hash = hash_after(bucket);
		for (int i = 0; i < bucket->count; i++)
		{
			if (is_dead(&bucket->tid[i], state))
			{
				if (edit.count == 0)
					bucket = (KannBucket *) kann_edit_buffer(&edit, buffer, false)->payload;
			}
			else if (kept++ < i)
			{
				bucket->hash[kept - 1] = bucket->hash[i];
				bucket->tid[kept - 1] = bucket->tid[i];
			}
		}
		if (edit.count == 0)
			UnlockReleaseBuffer(buffer);
		else
			bucket->count = (uint16) kept;
		kann_edit_commit(&edit);
	} while (hash != 0);
}
