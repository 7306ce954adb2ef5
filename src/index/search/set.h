/* A hash set of 64-bit keys: rows, downlinks or cell versions. */
#ifndef KB_INDEX_SEARCH_SET_H
#define KB_INDEX_SEARCH_SET_H

#include "core/math/random.h"
#include "storage/page.h"

typedef struct KannKey
{
	uint64 key;
	char status;
} KannKey;

#define SH_PREFIX kann_set
#define SH_ELEMENT_TYPE KannKey
#define SH_KEY_TYPE uint64
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((uint32) kb_mix(key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Adds a key; false if it was there. */
static inline bool
kann_set_add(kann_set_hash *set, uint64 key)
{
	bool found;

	kann_set_insert(set, key, &found);
	return !found;
}

static inline uint64
kann_downlink_key(KannDownlink downlink)
{
	return (uint64) downlink.block << 32 | downlink.tag;
}

#endif
