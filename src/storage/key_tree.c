/*
 * A B-link tree (Lehman and Yao, 1981) of keys of one length, on buffer locks alone. A full parent
 * splits before its child does, so each split is one WAL record. Nodes never merge.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "storage/key_tree.h"
#include "storage/meta.h"
#include "storage/recent.h"

/* Keeping a leaf in order would log half of it for each key, so this many wait at its end. */
#define UNSORTED_KEYS 32

#define MOST_LEVELS 16
#define ANY_LEVEL (-1)

static inline KannNode *
node_of(KannPage *page)
{
	return (KannNode *) page->payload;
}

static inline int
entry_bytes(const KannStore *store, int level)
{
	return store->substrings->key_bytes + (level > 0 ? (int) sizeof(BlockNumber) : 0);
}

static inline bool
is_full(const KannStore *store, const KannNode *node)
{
	return (node->count + 1) * entry_bytes(store, node->level) > (int) sizeof node->entries;
}

static inline uint8 *
entry_at(const KannStore *store, const KannNode *node, int i)
{
	return (uint8 *) node->entries + (size_t) i * entry_bytes(store, node->level);
}

static inline BlockNumber *
child_at(const KannStore *store, const KannNode *node, int i)
{
	return (BlockNumber *) (entry_at(store, node, i) + store->substrings->key_bytes);
}

static inline int
compare(const KannStore *store, const uint8 *a, const uint8 *b)
{
	return memcmp(a, b, store->substrings->key_bytes);
}

static KannNode *
init_node(KannPage *page, uint32 generation)
{
	page->generation = generation;
	return kann_page_write(page, 0, sizeof(KannNode));
}

void
kann_node_init_root(KannPage *page, uint32 generation)
{
	memset(init_node(page, generation)->high, 0xFF, KB_MAX_KEY_BYTES);
}

/* Returns the node pinned and locked in `mode`. */
static Buffer
read_node(KannStore *store, BlockNumber block, int level, int mode)
{
	Buffer buffer = kann_page_read(store->index, block, mode);
	KannPage *page = kann_page(buffer);
	const KannNode *node = node_of(page);

	kb_test_for_old_snapshot(store->snapshot, store->index, buffer);
	if (likely(page->kind == KANN_PAGE_NODE && page->generation == store->meta.generation &&
			   (level == ANY_LEVEL ? node->level < MOST_LEVELS
								   : node->level == level && block != KANN_KEY_ROOT_BLOCK) &&
			   node->count * entry_bytes(store, node->level) <= (int) sizeof node->entries &&
			   node->sorted <= node->count &&
			   (node->level == 0 || (node->sorted == node->count && node->count > 0))))
		return buffer;
	UnlockReleaseBuffer(buffer);
	kann_check_generation(store);
	kann_corrupt(store->index, block, "the substring tables lead to a wrong page");
}

/* The number of sorted entries that are no greater than the key. */
static int
rank_of(const KannStore *store, const KannNode *node, const uint8 *key)
{
	int low = 0, high = node->sorted;

	while (low < high)
	{
		const int middle = (low + high) / 2;

		if (compare(store, entry_at(store, node, middle), key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Moves the unsorted entries to their places. */
static void
sort_node(const KannStore *store, KannNode *node)
{
	const size_t bytes = entry_bytes(store, node->level);
	uint8 entry[KB_MAX_KEY_BYTES + sizeof(BlockNumber)];

	for (; node->sorted < node->count; node->sorted++)
	{
		uint8 *from = entry_at(store, node, node->sorted);
		uint8 *to = entry_at(store, node, rank_of(store, node, memcpy(entry, from, bytes)));

		memmove(to + bytes, to, from - to);
		memcpy(to, entry, bytes);
	}
}

/* Returns the key's node on a level no higher than the root's, locked in `mode`. */
static Buffer
find_node(KannStore *store, const uint8 *key, int level, int mode)
{
	BlockNumber block = KANN_KEY_ROOT_BLOCK;
	int at = ANY_LEVEL, lock = BUFFER_LOCK_SHARE;

	for (BlockNumber steps = 0;;)
	{
		const Buffer buffer = read_node(store, block, at, lock);
		const KannNode *node = node_of(kann_page(buffer));

		if (node->level < level || !kann_has_block(store->index, steps))
			kann_corrupt(store->index, block, "the substring tables lead to a wrong page");
		if (compare(store, key, node->high) >= 0)
		{
			/* It split after its parent was read. */
			block = node->right;
			steps++;
		}
		else if (node->level > level)
		{
			block = *child_at(store, node, Max(rank_of(store, node, key) - 1, 0));
			at = node->level - 1;
		}
		else if (lock == mode)
			return buffer;
		lock = node->level == level || at == level ? mode : BUFFER_LOCK_SHARE;
		UnlockReleaseBuffer(buffer);
	}
}

/* Moves a full root's entries to a new child, so that the root stays in its block. */
static void
deepen_root(KannStore *store, Buffer buffer)
{
	KannEdit edit = {store};
	KannNode *root = node_of(kann_edit_buffer(&edit, buffer, false));
	BlockNumber block;

	*init_node(kann_edit_new(&edit, KANN_PAGE_NODE, &block), store->meta.generation) = *root;
	root->level++;
	root->count = root->sorted = 1;
	memset(root->entries, 0, sizeof root->entries);
	*child_at(store, root, 0) = block;
	kann_edit_commit(&edit);
}

/* Takes one step towards room in the key's node on a level, which was full and is not the root. */
static void
split_node(KannStore *store, const uint8 *key, int level)
{
	const Buffer above = find_node(store, key, level + 1, BUFFER_LOCK_EXCLUSIVE);
	KannNode *parent = node_of(kann_page(above)), *left, *right;
	BlockNumber block = *child_at(store, parent, Max(rank_of(store, parent, key) - 1, 0));
	KannEdit edit = {store};
	Buffer buffer;

	if (is_full(store, parent))
	{
		if (BufferGetBlockNumber(above) == KANN_KEY_ROOT_BLOCK)
			deepen_root(store, above);
		else
		{
			UnlockReleaseBuffer(above);
			split_node(store, key, level + 1);
		}
		return;
	}
	parent = node_of(kann_edit_buffer(&edit, above, false));
	if (block == BufferGetBlockNumber(above))
		kann_corrupt(store->index, block, "a page has two uses");
	buffer = read_node(store, block, level, BUFFER_LOCK_EXCLUSIVE);
	left = node_of(kann_edit_buffer(&edit, buffer, false));
	if (compare(store, key, left->high) >= 0)
		kann_corrupt(store->index, block, "the substring tables lead to a wrong page");
	if (is_full(store, left))
	{
		/* Keys that come in order, as a build's do, leave their nodes nine tenths full. */
		const bool in_order = left->right == KANN_NO_BLOCK && left->sorted == left->count &&
							  rank_of(store, left, key) == left->count;
		const int kept = in_order ? left->count * 9 / 10 : left->count / 2;

		sort_node(store, left);
		right = init_node(kann_edit_new(&edit, KANN_PAGE_NODE, &block), store->meta.generation);
		memcpy(right, left, offsetof(KannNode, entries));
		right->count = right->sorted = left->count - kept;
		memcpy(right->entries, entry_at(store, left, kept),
			   (size_t) right->count * entry_bytes(store, level));
		left->count = left->sorted = kept;
		left->right = block;
		memcpy(left->high, right->entries, store->substrings->key_bytes);

		memcpy(entry_at(store, parent, parent->count), left->high, store->substrings->key_bytes);
		*child_at(store, parent, parent->count++) = block;
		sort_node(store, parent);
	}
	kann_edit_commit(&edit);
}

/* Adds the keys that belong in the first one's leaf, while it has room. Returns how many. */
static int
fill_leaf(KannStore *store, const uint8 *keys, int count)
{
	const size_t bytes = store->substrings->key_bytes;
	const Buffer buffer = find_node(store, keys, 0, BUFFER_LOCK_EXCLUSIVE);
	KannNode *leaf = node_of(kann_page(buffer));
	KannEdit edit = {store};
	int done = 0;

	if (is_full(store, leaf))
	{
		if (BufferGetBlockNumber(buffer) == KANN_KEY_ROOT_BLOCK)
			deepen_root(store, buffer);
		else
			UnlockReleaseBuffer(buffer);
		split_node(store, keys, 0);
		return 0;
	}
	leaf = node_of(kann_edit_buffer(&edit, buffer, false));
	for (; done < count && !is_full(store, leaf) && compare(store, keys, leaf->high) < 0;
		 done++, keys += bytes)
	{
		uint8 *entry = memcpy(entry_at(store, leaf, leaf->count), keys, bytes);

		if (leaf->sorted == leaf->count++ &&
			(leaf->sorted == 0 || compare(store, entry - bytes, entry) < 0))
			leaf->sorted++;
	}
	if (leaf->count - leaf->sorted >= UNSORTED_KEYS)
		sort_node(store, leaf);
	kann_edit_commit(&edit);
	return done;
}

void
kann_keys_add(KannStore *store, const uint8 *keys, int count)
{
	for (int done = 0; done < count;)
	{
		CHECK_FOR_INTERRUPTS();
		done += fill_leaf(store, keys + (size_t) done * store->substrings->key_bytes, count - done);
	}
}

bool
kann_keys_hold(KannStore *store, const uint8 *key)
{
	const Buffer buffer = find_node(store, key, 0, BUFFER_LOCK_SHARE);
	const KannNode *leaf = node_of(kann_page(buffer));
	const int rank = rank_of(store, leaf, key);
	bool found = rank > 0 && compare(store, entry_at(store, leaf, rank - 1), key) == 0;

	for (int i = leaf->sorted; i < leaf->count && !found; i++)
		found = compare(store, entry_at(store, leaf, i), key) == 0;
	UnlockReleaseBuffer(buffer);
	return found;
}

static KannHeapTid
row_of(const KannStore *store, Buffer buffer, const uint8 *key)
{
	const KannHeapTid row = kann_key_row(kb_key_row(store->substrings, key));

	kann_check_row(store->index, BufferGetBlockNumber(buffer), row);
	return row;
}

/* Going through the leaves in key order, no split can move a key behind the cursor. */
void
kann_keys_vacuum(KannStore *store, IndexBulkDeleteCallback is_dead, void *state)
{
	uint8 next[KB_MAX_KEY_BYTES] = {0};

	for (bool more = true; more;)
	{
		KannEdit edit = {store};
		Buffer buffer;
		KannNode *leaf;
		int kept = 0, sorted = 0;

		kb_vacuum_delay_point();
		buffer = find_node(store, next, 0, BUFFER_LOCK_EXCLUSIVE);
		leaf = node_of(kann_page(buffer));
		memcpy(next, leaf->high, sizeof next);
		more = leaf->right != KANN_NO_BLOCK;
		for (int i = 0; i < leaf->count; i++)
		{
			ItemPointerData tid = kann_ref_tid(row_of(store, buffer, entry_at(store, leaf, i)));

			if (!is_dead(&tid, state))
			{
				if (kept++ < i)
					memcpy(entry_at(store, leaf, kept - 1), entry_at(store, leaf, i),
						   store->substrings->key_bytes);
				sorted += i < leaf->sorted;
			}
			else if (edit.count == 0)
				leaf = node_of(kann_edit_buffer(&edit, buffer, false));
		}
		if (edit.count == 0)
			UnlockReleaseBuffer(buffer);
		else
		{
			leaf->count = (uint16) kept;
			leaf->sorted = (uint16) sorted;
		}
		kann_edit_commit(&edit);
	}
}

typedef struct Check
{
	KannStore *store;
	void (*visit)(void *, const uint8 *);
	void *argument;
} Check;

/* Checks the nodes that hold the keys from `low` to `high`: this one, and any split from it. */
static void
check_range(const Check *check, BlockNumber block, int level, const uint8 *low, const uint8 *high)
{
	KannStore *store = check->store;
	KannNode *node = palloc(sizeof(KannNode));
	uint8 from[KB_MAX_KEY_BYTES];

	for (memcpy(from, low, store->substrings->key_bytes); compare(store, from, high) < 0;
		 memcpy(from, node->high, sizeof from), block = node->right)
	{
		const Buffer buffer = read_node(store, block, level, BUFFER_LOCK_SHARE);
		bool sound;

		*node = *node_of(kann_page(buffer));
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
		sort_node(store, node);
		sound = compare(store, from, node->high) < 0 && compare(store, node->high, high) <= 0 &&
				(node->right == KANN_NO_BLOCK) == (node->high[0] == 0xFF) &&
				(node->count == 0 || compare(store, from, node->entries) <= 0);
		for (int i = 0; i < node->count && sound; i++)
		{
			const uint8 *key = entry_at(store, node, i);
			const uint8 *next = i + 1 < node->count ? entry_at(store, node, i + 1) : node->high;

			sound = compare(store, key, next) < 0;
			if (sound && node->level > 0)
				check_range(check, *child_at(store, node, i), node->level - 1, key, next);
			else if (sound)
				check->visit(check->argument, key);
		}
		if (!sound)
			kann_corrupt(store->index, block, "the substring tables are out of order");
	}
	pfree(node);
}

void
kann_keys_check(KannStore *store, void (*visit)(void *, const uint8 *), void *argument)
{
	uint8 low[KB_MAX_KEY_BYTES] = {0}, high[KB_MAX_KEY_BYTES];

	check_range(&(Check){store, visit, argument}, KANN_KEY_ROOT_BLOCK, ANY_LEVEL, low,
				memset(high, 0xFF, sizeof high));
}

KannKeyWalk
kann_key_walk(KannStore *store)
{
	const int capacity = 8;

	return (KannKeyWalk){store, palloc(sizeof(KannPendingNode) * capacity), 0, capacity,
						 palloc(sizeof(KbHit) * KANN_NODE_KEYS)};
}

static void
push(KannKeyWalk *walk, BlockNumber block, int level, const uint8 *high)
{
	KannPendingNode *pending;

	if (walk->count == walk->capacity)
	{
		walk->capacity *= 4;
		walk->pending = repalloc(walk->pending, sizeof(KannPendingNode) * walk->capacity);
	}
	pending = &walk->pending[walk->count++];
	pending->block = block;
	pending->level = level;
	pending->steps = 0;
	memcpy(pending->high, high, walk->store->substrings->key_bytes);
}

void
kann_key_walk_start(KannKeyWalk *walk)
{
	/* No node's high key is below this one, and the root has no neighbour. */
	static const uint8 zeros[KB_MAX_KEY_BYTES];

	walk->count = 0;
	push(walk, KANN_KEY_ROOT_BLOCK, ANY_LEVEL, zeros);
}

int
kann_key_walk_next(KannKeyWalk *walk, const KbSubstringQuery *query, KannHeapTid *rows)
{
	KannStore *store = walk->store;
	const KannPendingNode at = walk->pending[--walk->count];
	Buffer buffer;
	const KannNode *node;
	KbKeys keys;
	int found = 0;

	CHECK_FOR_INTERRUPTS();
	if (walk->count > 0)
		kann_prefetch_second_half(
			kann_prefetch_page(store->index, walk->pending[walk->count - 1].block));
	buffer = read_node(store, at.block, at.level, BUFFER_LOCK_SHARE);
	node = node_of(kann_page(buffer));
	keys = (KbKeys){node->entries, entry_bytes(store, node->level), node->count, node->sorted,
					node->high};
	if (compare(store, node->high, at.high) < 0)
	{
		/* It split after its parent was read. */
		if (!kann_has_block(store->index, at.steps))
			kann_corrupt(store->index, at.block, "the substring tables form a loop");
		push(walk, node->right, node->level, at.high);
		walk->pending[walk->count - 1].steps = at.steps + 1;
	}
	if (node->level == 0)
		found = kb_matching_keys(query, keys, walk->hits);
	else
		for (int hit = kb_matching_ranges(query, keys, walk->hits); hit-- > 0;)
		{
			const int i = (int) walk->hits[hit].row;

			push(walk, *child_at(store, node, i), node->level - 1,
				 i + 1 < node->count ? entry_at(store, node, i + 1) : node->high);
		}
	for (int i = 0; i < found; i++)
		rows[i] = row_of(store, buffer, entry_at(store, node, (int) walk->hits[i].row));
	UnlockReleaseBuffer(buffer);
	return found;
}
