/* A Bloom filter with one multiplicative hash, for tests in a search's inner loops. */
#ifndef KB_INDEX_SEARCH_BLOOM_H
#define KB_INDEX_SEARCH_BLOOM_H

typedef struct KannBloom
{
	uint64 *bits;
	int shift;
} KannBloom;

/* Of 2^log_bits bits, and at least one word. Allocates in the current context. */
static inline KannBloom
kann_bloom(int log_bits)
{
	log_bits = Max(log_bits, 6);
	return (KannBloom){palloc0((size_t) 1 << (log_bits - 3)), 64 - log_bits};
}

static inline uint64
kann_bloom_bit(const KannBloom *bloom, uint64 key)
{
	return key * UINT64CONST(0x9e3779b97f4a7c15) >> bloom->shift;
}

static inline void
kann_bloom_add(KannBloom *bloom, uint64 key)
{
	const uint64 bit = kann_bloom_bit(bloom, key);

	bloom->bits[bit / 64] |= UINT64CONST(1) << bit % 64;
}

static inline bool
kann_bloom_may_hold(const KannBloom *bloom, uint64 key)
{
	const uint64 bit = kann_bloom_bit(bloom, key);

	return bloom->bits[bit / 64] >> bit % 64 & 1;
}

#endif
