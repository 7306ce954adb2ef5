/* Multi-index hashing for stored codes: the keys of substring tables, and searches among them. */
#ifndef KB_CORE_SEARCH_SUBSTRINGS_H
#define KB_CORE_SEARCH_SUBSTRINGS_H

#include "core/allocator.h"
#include "core/simd/kernels.h"

#define KB_MAX_SUBSTRING_RADIUS 63
#define KB_MAX_KEY_BYTES 88

/*
 * A code's bits are dealt to `tables` parts of whole bytes, which form its ring. Its key in table t
 * is the byte t, the ring from part t on, zeros up to a multiple of 8 bytes, and a 48-bit row.
 * Keys are ordered as by memcmp.
 */
typedef struct KbSubstrings
{
	int bits;
	int tables;
	int part_bytes;
	int key_bytes;
	bool folded;      /* do bits share places? A ring's distance is then only a lower bound. */
	uint16_t place[]; /* of each bit, in the ring */
} KbSubstrings;

/* For searches up to this radius. The result is part of the stored format. */
extern KbSubstrings *kb_substrings_create(const KbAllocator *allocator, int bits, int radius,
										  uint64_t seed);

typedef struct KbRing
{
	uint8_t bytes[KB_MAX_KEY_BYTES];
} KbRing;

extern KbRing kb_ring(const KbSubstrings *substrings, const uint8_t *code);

extern void kb_substring_key(const KbSubstrings *substrings, const KbRing *ring, int table,
							 uint64_t row, uint8_t *key);

extern uint64_t kb_key_row(const KbSubstrings *substrings, const uint8_t *key);

/* A search of one table. Each row within the radius is found in exactly one table. */
typedef struct KbSubstringQuery
{
	const KbSubstrings *substrings;
	int radius;
	int table;
	uint8_t key[KB_MAX_KEY_BYTES];
	uint16_t earliest[KB_MAX_SUBSTRING_RADIUS + 1]; /* bit of a key that may hold each difference */
} KbSubstringQuery;

/* The tables that a search reads are the first so many. */
static inline int
kb_tables_read(const KbSubstrings *substrings, int radius)
{
	return radius < substrings->tables ? radius + 1 : substrings->tables;
}

extern void kb_substring_query(KbSubstringQuery *query, const KbSubstrings *substrings,
							   const KbRing *ring, int radius, int table);

/* Keys that lie `stride` bytes apart, all below `high`. The first `sorted` are in order. */
typedef struct KbKeys
{
	const uint8_t *first;
	int stride;
	int count;
	int sorted;
	const uint8_t *high;
} KbKeys;

/* Finds the keys of the query's rows, scored by their rings' distances. Returns how many. */
extern int kb_matching_keys(const KbSubstringQuery *query, KbKeys keys, KbHit *hits);

/* Finds, in order, the sorted keys from which to the next there is room for such a key. */
extern int kb_matching_ranges(const KbSubstringQuery *query, KbKeys keys, KbHit *hits);

/* About how many ranges a search reads, if each table is cut into this many of uniform codes. */
extern double kb_ranges_read(const KbSubstrings *substrings, int radius, double ranges);

#endif
