/* What is on each kind of page. README.md in this folder has the drawings. */
#ifndef KB_STORAGE_PAGE_H
#define KB_STORAGE_PAGE_H

#include "storage/bufpage.h"
#include "storage/itemptr.h"

#include "core/search/recall_curve.h"
#include "core/search/substrings.h"
#include "core/quantize/quantize.h"

#define KANN_MAGIC 0x4B4E

/* Format 2 uses fields that are zero in format 1, which is raised when its metapage next changes.
 */
#define KANN_FORMAT 2

/* Block 0 is the metapage, so in a pointer it means "none". */
#define KANN_META_BLOCK 0
#define KANN_NO_BLOCK 0
#define KANN_LOOKUP_BLOCK 1
#define KANN_KEY_ROOT_BLOCK 3 /* if the index has substring tables */

typedef enum KannPageKind
{
	KANN_PAGE_META = 1,
	KANN_PAGE_HEAD,
	KANN_PAGE_DATA,
	KANN_PAGE_RADIX,
	KANN_PAGE_BUCKET,
	KANN_PAGE_FREE,
	KANN_PAGE_NODE
} KannPageKind;

/* The payload starts on a cache line, and pd_lower marks how much of it is in use. */
#define KANN_PAYLOAD_START 64
#define KANN_PAYLOAD_BYTES (BLCKSZ - KANN_PAYLOAD_START)

typedef struct KannPage
{
	char standard[SizeOfPageHeaderData];
	uint16 magic;
	uint16 kind;
	BlockNumber owner; /* of a data page: its cell's head */
	uint64 stamp;      /* the same on all pages of a cell, and new whenever it is rewritten */
	uint32 generation; /* the metapage's, when the cell or node was written */
	char unused[KANN_PAYLOAD_START - SizeOfPageHeaderData - 20];
	char payload[KANN_PAYLOAD_BYTES];
} KannPage;

/* A block and a tag. No tag is 0: that marks a deleted row. Each use has its own name below. */
typedef struct KannRef
{
	BlockNumber block;
	uint32 tag;
} KannRef;

/* The tag's low half is the offset number. The high half has flags, or a bit vector's popcount. */
typedef KannRef KannHeapTid;

/* The tag is the child's `split` when the downlink was written. */
typedef KannRef KannDownlink;

/* The tag is the right neighbour's `id`. */
typedef KannRef KannRightLink;

/* Flags of rows in the null list, which are otherwise NULL. */
#define KANN_ZERO_VECTOR (1U << 16) /* has no cosine distance */
#define KANN_UNPLACED (1U << 17)    /* a dead row's vector that is invalid or of another length */

static inline KannHeapTid
kann_heap_ref(ItemPointer tid)
{
	return (KannHeapTid){ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid)};
}

/* A heap TID as one number, in physical order. */
static inline uint64
kann_row_key(KannHeapTid ref)
{
	return (uint64) ref.block << 16 | (ref.tag & PG_UINT16_MAX);
}

static inline KannHeapTid
kann_key_row(uint64 key)
{
	return (KannHeapTid){(BlockNumber) (key >> 16), key & PG_UINT16_MAX};
}

static inline ItemPointerData
kann_ref_tid(KannHeapTid ref)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, ref.block, (OffsetNumber) ref.tag);
	return tid;
}

/*
 * Leaves are level 0. Two more levels are outside the tree, and hold only heap TIDs: the irregular
 * list, of vectors whose single-precision distances may overflow or underflow, and the null list.
 */
#define KANN_MAX_DEPTH 6
#define KANN_IRREGULAR_LIST 6
#define KANN_NULL_LIST 7
#define KANN_LEVELS 8

static inline bool
kann_is_list(int level)
{
	return level >= KANN_MAX_DEPTH;
}

/* Do cells of this level hold heap TIDs, rather than downlinks? */
static inline bool
kann_holds_rows(int level)
{
	return level == 0 || kann_is_list(level);
}

#define KANN_QUANTILES 7

/* Of a leaf under Jaccard: its first `sorted` rows are in order of their counts of ones. */
typedef struct KannWeights
{
	uint64 unused;
	uint16 sorted;
	uint16 quantile[KANN_QUANTILES]; /* the counts of evenly spaced ones, from first to last */
} KannWeights;

/* The start of a head page's payload. */
typedef struct KannHead
{
	uint32 id;
	uint32 split; /* new after a merge or a split, whose right half takes the old value */
	KannRightLink right;
	uint16 count; /* rows, deleted ones included */
	uint16 deleted;
	uint16 level;

	/* Of a leaf of bit vectors: the first rung of its parity sketches, or 0 if it has none. */
	uint16 variant;
	union
	{
		KbBall ball;
		KannWeights weights;
	};
	BlockNumber page[FLEXIBLE_ARRAY_MEMBER]; /* the layout's data pages, made as they are needed */
} KannHead;

/* The index parameters: what decides the layouts and sketches. */
typedef struct KannParams
{
	uint16 metric;
	union
	{
		uint16 sq12;  /* real vectors: do codes have 12 bits, as format 1 gave long ones? */
		uint16 radii; /* bit vectors: substring tables serve the radii below this */
	};
	int32 length;      /* dimensions or bits; 0 until there is a vector */
	int32 sketch_bits; /* the option: -1 lets each cell choose */
	int32 repeats;
	uint64 seed;
} KannParams;

typedef struct KannMeta
{
	uint32 format;
	uint32 depth;
	KannParams params;
	KannRightLink first[KANN_LEVELS]; /* each level is a list; the top one starts at the root */
	uint32 cells[KANN_LEVELS];
	uint32 unsettled; /* a bit for each level with a split or merge that its parents may not know */
	uint32 generation; /* raised when the tree is abandoned for one of another vector length */
	KbRecallCurve curve;
} KannMeta;

typedef struct KannMetaPage
{
	KannMeta meta;
	KbCalibration calibration; /* towards the next recall curve */
} KannMetaPage;

/* The look-up table is a trie on a vector's hash, taken from the high bits down. */
#define KANN_RADIX_BITS 10
#define KANN_BUCKET_ROWS ((KANN_PAYLOAD_BYTES - 8) / (4 + (int) sizeof(ItemPointerData)))

typedef struct KannRadix
{
	BlockNumber child[1 << KANN_RADIX_BITS];
} KannRadix;

typedef struct KannBucket
{
	uint32 prefix;
	uint16 depth; /* how many high bits of a hash must equal the prefix's */
	uint16 count;
	uint32 hash[KANN_BUCKET_ROWS];
	ItemPointerData tid[KANN_BUCKET_ROWS];
} KannBucket;

/* A node of the substring tables' tree. Above the leaves, a child's block follows each key. */
typedef struct KannNode
{
	uint16 level;
	uint16 count;
	uint32 sorted; /* the first so many entries are in order; above the leaves, all */
	BlockNumber right;
	uint32 unused;
	uint8 high[KB_MAX_KEY_BYTES]; /* all its keys are below this, and none of those to its right */
	uint8 entries[KANN_PAYLOAD_BYTES - 16 - KB_MAX_KEY_BYTES];
} KannNode;

static inline bool
kann_has_substrings(const KannParams *params)
{
	return params->metric == KB_HAMMING && params->radii > 0;
}

#endif
