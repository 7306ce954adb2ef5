/* The substring tables: one B-link tree that holds the keys of them all. */
#ifndef KB_STORAGE_KEY_TREE_H
#define KB_STORAGE_KEY_TREE_H

#include "access/genam.h"

#include "storage/pager.h"

/* Makes a page the root of an empty tree. */
extern void kann_node_init_root(KannPage *page, uint32 generation);

/* Adds keys, which are in order and store->substrings->key_bytes apart. */
extern void kann_keys_add(KannStore *store, const uint8 *keys, int count);

extern bool kann_keys_hold(KannStore *store, const uint8 *key);

/* Removes the keys of the rows that the callback calls dead. */
extern void kann_keys_vacuum(KannStore *store, IndexBulkDeleteCallback is_dead, void *state);

/* Verifies the order of the keys and the links, and calls `visit`, with no lock, for each key. */
extern void kann_keys_check(KannStore *store, void (*visit)(void *, const uint8 *), void *argument);

/* A node that a walk has yet to read, and the end of the range that its parent gave it. */
typedef struct KannPendingNode
{
	BlockNumber block;
	int level;
	BlockNumber steps; /* right links followed from the parent's child */
	uint8 high[KB_MAX_KEY_BYTES];
} KannPendingNode;

/* A depth-first walk. It meets once each key that is there throughout, and holds no pin. */
typedef struct KannKeyWalk
{
	KannStore *store;
	KannPendingNode *pending; /* a stack */
	int count, capacity;
	KbHit *hits;
} KannKeyWalk;

/* Allocates in the current context. */
extern KannKeyWalk kann_key_walk(KannStore *store);

extern void kann_key_walk_start(KannKeyWalk *walk);

/* The most keys that a leaf holds. */
#define KANN_NODE_KEYS (KANN_PAYLOAD_BYTES / 8)

/*
 * Reads the next node, while walk->count > 0. Returns the number of the query's rows in it, and
 * gives their TIDs in `rows` and their scores in walk->hits.
 */
extern int kann_key_walk_next(KannKeyWalk *walk, const KbSubstringQuery *query, KannHeapTid *rows);

#endif
