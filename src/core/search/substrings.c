/*
 * Multi-index hashing (see multi_index.c) on sorted keys, with the cyclic form of the pigeonhole
 * principle that suffix filters and pigeonring search use.
 *
 * Share radius + 1 among the parts as their quotas. If two rings differ in fewer bits than that,
 * then from some part on, every run of parts has fewer differences than its quotas add up to (the
 * cycle lemma). That part's table has the ring in this order, so its search may drop any range of
 * keys whose common prefix exceeds the quotas. The first part alone gives the usual substring
 * look-up. The later parts keep a search out of the crowded ranges that skewed codes make.
 */
#include "core/search/substrings.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/quantize/parity.h"
#include "core/search/multi_index.h"

/* These decide the stored keys. */
#define MOST_TABLES 16
#define LEAST_PART_BITS 16
#define MOST_RING_BITS 512
#define ROW_BYTES 6

/* So few keys cost less to compare than to bisect. */
#define FEW_KEYS 24

static inline int
least(int a, int b)
{
	return a < b ? a : b;
}

KbSubstrings *
kb_substrings_create(const KbAllocator *allocator, int bits, int radius, uint64_t seed)
{
	KbSubstrings *s = allocator->alloc(sizeof(KbSubstrings) + sizeof(uint16_t) * bits);
	int *weights = allocator->alloc(2 * sizeof(int) * bits), *parts = weights + bits;
	int dealt[MOST_TABLES] = {0};
	KbRandom random = kb_random(seed, 5);

	s->bits = bits;
	s->tables =
		least(least(radius + 1, MOST_TABLES), bits < LEAST_PART_BITS ? 1 : bits / LEAST_PART_BITS);
	s->part_bytes = (least(bits, MOST_RING_BITS) + 8 * s->tables - 1) / (8 * s->tables);
	s->key_bytes = (1 + s->tables * s->part_bytes + ROW_BYTES + 7) / 8 * 8;
	assert(radius <= KB_MAX_SUBSTRING_RADIUS && s->key_bytes <= KB_MAX_KEY_BYTES);
	for (int bit = 0; bit < bits; bit++)
		weights[bit] = 1;
	kb_deal_bits(allocator, &random, weights, bits, s->tables, parts);
	for (int bit = 0, width = 8 * s->part_bytes; bit < bits; bit++)
	{
		s->folded |= dealt[parts[bit]] == width;
		s->place[bit] = (uint16_t) (parts[bit] * width + dealt[parts[bit]]++ % width);
	}
	allocator->release(weights);
	return s;
}

KbRing
kb_ring(const KbSubstrings *substrings, const uint8_t *code)
{
	const int bytes = (substrings->bits + 7) / 8;
	KbRing ring = {{0}};

	for (int i = 0; i < bytes; i += 8)
		for (uint64_t word = kb_code_word(code, i, bytes); word != 0; word &= word - 1)
		{
			const unsigned place = substrings->place[(i * 8 + __builtin_ctzll(word)) ^ 7];

			ring.bytes[place / 8] ^= 0x80 >> place % 8;
		}
	return ring;
}

void
kb_substring_key(const KbSubstrings *substrings, const KbRing *ring, int table, uint64_t row,
				 uint8_t *key)
{
	const int before = table * substrings->part_bytes;
	const int after = substrings->tables * substrings->part_bytes - before;

	memset(key, 0, substrings->key_bytes);
	key[0] = (uint8_t) table;
	memcpy(key + 1, ring->bytes + before, after);
	memcpy(key + 1 + after, ring->bytes, before);
	for (int i = 1; i <= ROW_BYTES; i++, row >>= 8)
		key[substrings->key_bytes - i] = (uint8_t) row;
}

/* The 8 bytes from `at`, the first of them highest. */
static inline uint64_t
key_word(const uint8_t *key, int at)
{
	return __builtin_bswap64(kb_code_word(key + at, 0, 8));
}

uint64_t
kb_key_row(const KbSubstrings *substrings, const uint8_t *key)
{
	return key_word(key, substrings->key_bytes - 8) & (((uint64_t) 1 << 8 * ROW_BYTES) - 1);
}

static inline int
quota(const KbSubstrings *substrings, int radius, int part)
{
	return (radius + substrings->tables - part) / substrings->tables;
}

void
kb_substring_query(KbSubstringQuery *query, const KbSubstrings *substrings, const KbRing *ring,
				   int radius, int table)
{
	int allowed = -1, differences = 0;

	assert(radius <= KB_MAX_SUBSTRING_RADIUS && table < kb_tables_read(substrings, radius));
	query->substrings = substrings;
	query->radius = radius;
	query->table = table;
	kb_substring_key(substrings, ring, table, 0, query->key);
	for (int i = 0; i < substrings->tables; i++)
		for (allowed += quota(substrings, radius, (table + i) % substrings->tables);
			 differences < allowed; differences++)
			query->earliest[differences] = (uint16_t) (8 + 8 * i * substrings->part_bytes);
	query->earliest[radius] = UINT16_MAX;
}

/* The bits from `at` in which a key differs from the query's, but for its row. */
static inline __attribute__((always_inline)) uint64_t
differences_at(const KbSubstringQuery *query, const uint8_t *key, int at, int key_bytes)
{
	const uint64_t word = key_word(key, at) ^ key_word(query->key, at);

	return at + 8 < key_bytes ? word : word >> 8 * ROW_BYTES << 8 * ROW_BYTES;
}

/*
 * Is there a key within the quotas that starts with the first `fixed` bits of `bound`, and is no
 * less than it (`above`) or no greater? Such a key follows the bound up to an exit, a bit that may
 * be flipped towards that side, and is free to follow the query from there on.
 */
static inline bool
has_room(const KbSubstringQuery *query, const uint8_t *bound, int fixed, bool above)
{
	const int key_bytes = query->substrings->key_bytes;
	const uint16_t *earliest = query->earliest;

	for (int at = 0, last_exit = -1; at < key_bytes; at += 8)
	{
		const uint64_t exits = above ? ~key_word(bound, at) : key_word(bound, at);

		for (uint64_t word = differences_at(query, bound, at, key_bytes); word != 0; earliest++)
		{
			const int shift = 63 - __builtin_clzll(word), bit = 8 * at + 63 - shift;

			if (exits >> shift != 0)
				last_exit = bit - __builtin_ctzll(exits >> shift);
			/* An exit at this bit avoids the difference. An earlier one is a difference instead. */
			if (last_exit >= fixed && (last_exit == bit || last_exit >= *earliest))
				return true;
			if (bit < *earliest)
				return false;
			word ^= (uint64_t) 1 << shift;
		}
		if (exits != 0)
			last_exit = 8 * at + 63 - __builtin_ctzll(exits);
	}
	return true;
}

static bool
range_has_room(const KbSubstringQuery *query, const uint8_t *low, const uint8_t *high)
{
	int at = 0, fixed;

	while (at + 8 < query->substrings->key_bytes && key_word(low, at) == key_word(high, at))
		at += 8;
	fixed = 8 * at + __builtin_clzll((key_word(low, at) ^ key_word(high, at)) | 1) + 1;
	return has_room(query, low, fixed, true) || has_room(query, high, fixed, false);
}

/* Is this the table whose part follows the last greatest sum of differences less quotas? */
static inline __attribute__((always_inline)) bool
found_here(const KbSubstringQuery *query, const uint8_t *key)
{
	const KbSubstrings *s = query->substrings;
	int start = 0, sum = 0, greatest = 0;

	for (int part = 0; part < s->tables; part++)
	{
		const int at = 1 + (part + s->tables - query->table) % s->tables * s->part_bytes;

		if (sum >= greatest)
		{
			greatest = sum;
			start = part;
		}
		sum -= quota(s, query->radius, part);
		for (int i = at; i < at + s->part_bytes; i++)
			sum += __builtin_popcount(key[i] ^ query->key[i]);
	}
	return start == query->table && key[0] == query->table;
}

typedef struct Search
{
	const KbSubstringQuery *query;
	KbKeys keys;
	bool ranges;
	int first, end; /* the keys that compare_keys is to read */
	KbHit *hits;
	int count;
} Search;

static inline const uint8_t *
key_at(const KbKeys *keys, int i)
{
	return keys->first + (size_t) i * keys->stride;
}

static inline __attribute__((always_inline)) void
compare_keys(Search *search)
{
	const KbSubstringQuery *query = search->query;
	const int key_bytes = query->substrings->key_bytes;

	for (int i = search->first; i < search->end; i++)
	{
		const uint8_t *key = key_at(&search->keys, i);
		int distance = 0;

		for (int at = 0; at < key_bytes; at += 8)
			distance += __builtin_popcountll(differences_at(query, key, at, key_bytes));
		if (distance <= query->radius && found_here(query, key))
			search->hits[search->count++] = (KbHit){i, (float) distance};
	}
}

KB_VARIANTS(compare_keys, Search *);

static void
compare_some(Search *search, int first, int end)
{
	search->first = first;
	search->end = end;
	compare_keys_for[kb_kernels->isa](search);
}

static void
bisect(Search *search, int first, int end)
{
	const KbKeys *keys = &search->keys;
	const int middle = (first + end) / 2;

	__builtin_prefetch(key_at(keys, middle));
	if (!range_has_room(search->query, key_at(keys, first),
						end < keys->sorted ? key_at(keys, end) : keys->high))
		return;
	if (search->ranges && end - first == 1)
		search->hits[search->count++] = (KbHit){first, 0};
	else if (!search->ranges && end - first <= FEW_KEYS)
		compare_some(search, first, end);
	else
	{
		__builtin_prefetch(key_at(keys, (first + middle) / 2));
		__builtin_prefetch(key_at(keys, (middle + end) / 2));
		bisect(search, first, middle);
		bisect(search, middle, end);
	}
}

int
kb_matching_keys(const KbSubstringQuery *query, KbKeys keys, KbHit *hits)
{
	Search search = {query, keys, false, .hits = hits};

	if (keys.sorted > 0)
		bisect(&search, 0, keys.sorted);
	compare_some(&search, keys.sorted, keys.count);
	return search.count;
}

int
kb_matching_ranges(const KbSubstringQuery *query, KbKeys keys, KbHit *hits)
{
	Search search = {query, keys, true, .hits = hits};

	assert(keys.sorted > 0 && keys.sorted == keys.count);
	bisect(&search, 0, keys.sorted);
	return search.count;
}

/* Counts the prefixes within the quotas, of the length that tells the ranges apart. */
double
kb_ranges_read(const KbSubstrings *substrings, int radius, double ranges)
{
	const int ring_bits = least(substrings->bits, MOST_RING_BITS);
	const int length = least(ranges > 1 ? ilogb(ranges) + 1 : 0, ring_bits);
	double total = 0;

	for (int table = 0; table < kb_tables_read(substrings, radius); table++)
	{
		double prefixes[KB_MAX_SUBSTRING_RADIUS + 1]; /* by their differences */
		int allowed = -1, most = 0;

		prefixes[0] = 1;
		for (int bit = 0, part = 0; bit < length; bit++)
		{
			if (bit * substrings->tables >= part * ring_bits)
				allowed += quota(substrings, radius, (table + part++) % substrings->tables);
			if (most < allowed)
				prefixes[++most] = 0;
			for (int i = most; i > 0; i--)
				prefixes[i] += prefixes[i - 1];
		}
		for (int i = 0; i <= most; i++)
			total += prefixes[i];
	}
	return total;
}
