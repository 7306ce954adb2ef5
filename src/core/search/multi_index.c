/*
 * Multi-index hashing (Norouzi, Punjani and Fleet, arXiv:1307.2982), applied recursively.
 *
 * Cut the codes into radius + 1 parts: a pair within the radius agrees on at least one of them.
 * So for each part in turn, rows are grouped by a hash of that part, and only rows of one group
 * are compared. A pair is reported under the first part that it agrees on.
 *
 * A group that is still large is cut again. Bits are dealt to the parts in random order, so that
 * rows which use only some of the bits still differ in every part. Each part gets an equal share of
 * the differences in a sample of the group's pairs, so constant, sparse and already matched bits
 * count for little. The same sample tells when cutting would not pay: a wide radius, or many near
 * duplicates. The sample affects only the speed; any parts give the same pairs.
 */
#include "core/search/multi_index.h"

#include <string.h>

#include "core/simd/kernels.h"

#define MAX_DEPTH 8
#define SAMPLE_PAIRS 256
#define TILE_WORDS 8192 /* of the codes that are compared at a time, to stay in the L1 cache */
#define MAX_SLOT_BITS 18
#define PREFETCH_ROWS 64

/* Part p is the bits of masks[p * words...]; the current group was hashed on `part`. */
typedef struct Level
{
	const uint32_t *masks;
	int part;
} Level;

typedef struct Join
{
	const KbAllocator *allocator;
	KbPairSearch search;
	int parts;
	int depth;
	Level levels[MAX_DEPTH];
	KbRandom random;
	uint32_t *factors; /* of hash_part */
	int tile_rows;
	uint32_t *tile;
	KbHit *hits;
} Join;

/* Rows in ascending order. Pairs are wanted between [0, left_end) and [right_start, count). */
typedef struct Group
{
	const int *rows;
	int count;
	int left_end;
	int right_start;
} Group;

static void search_group(Join *join, const int *rows, int count);

static inline const uint32_t *
code_of(const Join *join, int row)
{
	return join->search.codes + (size_t) row * (size_t) join->search.words;
}

static inline bool
agree(const uint32_t *a, const uint32_t *b, const uint32_t *mask, int words)
{
	for (int w = 0; w < words; w++)
		if (((a[w] ^ b[w]) & mask[w]) != 0)
			return false;
	return true;
}

/* A multilinear hash, which the compiler can vectorise. */
static inline uint32_t
hash_part(const uint32_t *code, const uint32_t *mask, const uint32_t *factors, int words)
{
	uint64_t hash = 0;

	for (int w = 0; w < words; w++)
		hash += (uint64_t) (code[w] & mask[w]) * factors[w];
	return (uint32_t) (kb_mix(hash) >> 32);
}

/* Is this the one group, of all that hold both codes, that reports them? */
static bool
reported_here(const Join *join, const uint32_t *a, const uint32_t *b)
{
	const int words = join->search.words;

	for (const Level *level = join->levels; level < join->levels + join->depth; level++)
		for (int part = 0; part <= level->part; part++)
			if (agree(a, b, level->masks + (size_t) part * words, words) != (part == level->part))
				return false;
	return true;
}

static void
fill_tile(Join *join, const int *rows, int count)
{
	const int words = join->search.words;

	for (int i = 0; i < count; i++)
	{
		const uint32_t *code = code_of(join, rows[i]);
		uint32_t *lane = join->tile + (i - i % KB_BLOCK_ROWS) * words + i % KB_BLOCK_ROWS;

		for (int w = 0; w < words && i + 2 < count; w += 16)
			__builtin_prefetch(code_of(join, rows[i + 2]) + w);
		for (int w = 0; w < words; w++)
			lane[w * KB_BLOCK_ROWS] = code[w];
	}
}

/* Compares all pairs of a group, a cache-sized tile at a time. */
static void
compare_all(Join *join, Group group)
{
	const KbPairSearch *search = &join->search;
	KbBitFilter filter = {.words = search->words, .base = (float) search->radius};

	for (int first = 0; first < group.left_end; first += join->tile_rows)
	{
		int left = group.left_end - first;
		int count = left < join->tile_rows ? left : join->tile_rows;

		fill_tile(join, group.rows + first, count);
		for (int j = first < group.right_start ? group.right_start : first + 1; j < group.count;
			 j++)
		{
			int found;

			if (j % 16 == 1)
				join->allocator->check_interrupts();
			filter.query = code_of(join, group.rows[j]);
			found = kb_kernels->filter_bits(&filter, join->tile, first,
											j - first < count ? j - first : count, join->hits);
			for (const KbHit *hit = join->hits; hit < join->hits + found; hit++)
				if (reported_here(join, code_of(join, group.rows[hit->row]), filter.query))
					search->report(search->context, group.rows[hit->row], group.rows[j],
								   (int) hit->score);
		}
	}
}

static void
draw_pair(Join *join, Group group, const uint32_t **a, const uint32_t **b)
{
	uint32_t i = kb_random_below(&join->random, (uint32_t) group.left_end);
	uint32_t j = kb_random_below(&join->random, (uint32_t) (group.count - group.right_start));

	*a = code_of(join, group.rows[i]);
	*b = code_of(join, group.rows[group.right_start + (int) j]);
}

void
kb_deal_bits(const KbAllocator *allocator, KbRandom *random, const int *weights, int bits,
			 int parts, int *part)
{
	int *order = allocator->alloc(sizeof(int) * bits);
	int64_t total = 0, passed = 0;

	for (int bit = 0; bit < bits; total += weights[bit++])
	{
		const uint32_t at = kb_random_below(random, bit + 1);

		order[bit] = order[at];
		order[at] = bit;
	}
	for (int i = 0; i < bits; passed += weights[order[i++]])
		part[order[i]] = (int) ((2 * passed + weights[order[i]]) * parts / (2 * total + 1));
	allocator->release(order);
}

/* Deals out the bits so that sampled pairs differ about equally often in each part. */
static void
choose_parts(Join *join, Group group, uint32_t *masks)
{
	const int bits = join->search.words * 32;
	int *differences = join->allocator->alloc(2 * sizeof(int) * bits), *part = differences + bits;

	for (int sample = 0; sample < SAMPLE_PAIRS; sample++)
	{
		const uint32_t *a, *b;

		draw_pair(join, group, &a, &b);
		for (int w = 0; w < join->search.words; w++)
			for (uint32_t x = a[w] ^ b[w]; x != 0; x &= x - 1)
				differences[w * 32 + __builtin_ctz(x)]++;
	}
	kb_deal_bits(join->allocator, &join->random, differences, bits, join->parts, part);
	for (int bit = 0; bit < bits; bit++)
		masks[(size_t) part[bit] * join->search.words + bit / 32] |= 1U << bit % 32;
	join->allocator->release(differences);
}

/* The mean number of parts that a pair agrees on: the share of comparisons that remain. */
static double
share_left(Join *join, Group group, const uint32_t *masks)
{
	int agreements = 0;

	for (int sample = 0; sample < SAMPLE_PAIRS; sample++)
	{
		const uint32_t *a, *b;

		draw_pair(join, group, &a, &b);
		for (int part = 0; part < join->parts; part++)
			agreements +=
				agree(a, b, masks + (size_t) part * join->search.words, join->search.words);
	}
	return (double) agreements / SAMPLE_PAIRS;
}

/* The time to group the rows by every part, as a share of the time to compare all pairs. */
static double
grouping_share(const Join *join, Group group)
{
	static const double word_nanoseconds[KB_ISA_COUNT] = {
		[KB_ISA_PLAIN] = 0.5, [KB_ISA_NEON] = 0.3, [KB_ISA_AVX2] = 0.12, [KB_ISA_AVX512] = 0.04};
	const double words = join->search.words;
	double pairs = (double) group.left_end * (group.count - group.right_start);

	if (group.right_start < group.left_end)
		pairs /= 2;
	return (double) group.count * join->parts * (12 + words) /
		   (pairs * (words + 1) * word_nanoseconds[kb_kernels->isa]);
}

/* A counting sort by hash, which keeps each group's rows in ascending order. */
static void
search_parts(Join *join, Group group, const uint32_t *masks)
{
	const KbAllocator *allocator = join->allocator;
	Level *level = &join->levels[join->depth++];
	const int words = join->search.words;
	int slot_bits = 1;
	uint32_t *slots = allocator->alloc((size_t) group.count * sizeof(uint32_t));
	int *sorted = allocator->alloc((size_t) group.count * sizeof(int));
	int *ends;

	/* Short codes are cheaper to compare than to keep apart; long ones need a slot each. */
	while (slot_bits < MAX_SLOT_BITS &&
		   (int64_t) 16 << slot_bits < (int64_t) group.count * (words < 64 ? words : 64))
		slot_bits++;
	ends = allocator->alloc(sizeof(int) << slot_bits);

	level->masks = masks;
	for (int part = 0; part < join->parts; part++)
	{
		allocator->check_interrupts();
		level->part = part;
		memset(ends, 0, sizeof(int) << slot_bits);
		for (int i = 0; i < group.count; i++)
		{
			slots[i] = hash_part(code_of(join, group.rows[i]), masks + (size_t) part * words,
								 join->factors, words) >>
					   (32 - slot_bits);
			ends[slots[i]]++;
		}
		for (int slot = 0, start = 0; slot < 1 << slot_bits; slot++)
		{
			int size = ends[slot];

			ends[slot] = start;
			start += size;
		}
		for (int i = 0; i < group.count; i++)
			sorted[ends[slots[i]]++] = group.rows[i];
		for (int slot = 0, start = 0, ahead = 0; slot < 1 << slot_bits; start = ends[slot++])
		{
			if (ends[slot] - start < 2)
				continue;
			for (; ahead < ends[slot] + PREFETCH_ROWS && ahead < group.count; ahead++)
				__builtin_prefetch(code_of(join, sorted[ahead]));
			search_group(join, sorted + start, ends[slot] - start);
		}
	}
	join->depth--;
	allocator->release(ends);
	allocator->release(sorted);
	allocator->release(slots);
}

static int
count_below(const int *rows, int count, int bound)
{
	int below = 0;

	for (int i = 0; i < count; i++)
		below += rows[i] < bound;
	return below;
}

static void
search_group(Join *join, const int *rows, int count)
{
	const double worthwhile = 0.8;
	Group group = {rows, count, count_below(rows, count, join->search.left_end),
				   count_below(rows, count, join->search.right_start)};
	double overhead;
	uint32_t *masks;

	if (count < 2 || group.left_end == 0 || group.right_start == count)
		return;
	overhead = grouping_share(join, group);
	if (overhead >= worthwhile || join->depth == MAX_DEPTH || count < SAMPLE_PAIRS)
	{
		compare_all(join, group);
		return;
	}

	masks = join->allocator->alloc(sizeof(uint32_t) * join->parts * join->search.words);
	choose_parts(join, group, masks);
	if (overhead + share_left(join, group, masks) < worthwhile)
		search_parts(join, group, masks);
	else
		compare_all(join, group);
	join->allocator->release(masks);
}

void
kb_find_pairs(const KbAllocator *allocator, const KbPairSearch *search)
{
	Join join = {.allocator = allocator, .search = *search, .parts = search->radius + 1};
	int *rows = allocator->alloc((size_t) search->rows * sizeof(int));

	join.tile_rows = (TILE_WORDS / KB_BLOCK_ROWS / search->words + 1) * KB_BLOCK_ROWS;
	join.tile = allocator->alloc((size_t) join.tile_rows * search->words * sizeof(uint32_t));
	join.hits = allocator->alloc((size_t) join.tile_rows * sizeof(KbHit));
	join.factors = allocator->alloc(sizeof(uint32_t) * search->words);
	for (int w = 0; w < search->words; w++)
		join.factors[w] = (uint32_t) kb_random_next(&join.random) | 1;
	for (int i = 0; i < search->rows; i++)
		rows[i] = i;
	search_group(&join, rows, search->rows);
	allocator->release(join.factors);
	allocator->release(join.hits);
	allocator->release(join.tile);
	allocator->release(rows);
}
