/* What is on each kind of page. README.md in this folder has the drawings. */
#ifndef KB_STORAGE_PAGE_H
#define KB_STORAGE_PAGE_H

#include "storage/bufpage.h"
#include "storage/itemptr.h"

#include "core/search/recall_curve.h"
#include "core/quantize/quantize.h"

#define KANN_MAGIC 0x4B4E
#define KANN_FORMAT 1

/* Block 0 is the metapage, so in a pointer it means "none". */
#define KANN_META_BLOCK 0
#define KANN_NO_BLOCK 0
#define KANN_LOOKUP_BLOCK 1

typedef enum KannPageKind
{
	KANN_PAGE_META = 1,
	KANN_PAGE_HEAD,
	KANN_PAGE_DATA,
	KANN_PAGE_RADIX,
	KANN_PAGE_BUCKET,
	KANN_PAGE_FREE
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
	char unused[KANN_PAYLOAD_START - SizeOfPageHeaderData - 16];
	char payload[KANN_PAYLOAD_BYTES];
} KannPage;

/*
 * A pointer, with a tag that is
 *   for a heap row:         its offset number; the high half may count a bit vector's ones
 *   for a child cell:       the child's `split` when the pointer was written
 *   for a right neighbour:  its `id`
 * No tag is 0: that marks a deleted row.
 */
typedef struct KannRef
{
	BlockNumber block;
	uint32 tag;
} KannRef;

static inline KannRef
kann_heap_ref(ItemPointer tid)
{
	return (KannRef){ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid)};
}

static inline ItemPointerData
kann_ref_tid(KannRef ref)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, ref.block, (OffsetNumber) ref.tag);
	return tid;
}

/* Leaves are level 0. Rows with no place in the space (NULL, and zero by cosine) have their own. */
#define KANN_MAX_DEPTH 7
#define KANN_NULL_LIST KANN_MAX_DEPTH
#define KANN_LEVELS (KANN_MAX_DEPTH + 1)

/* The start of a head page's payload. */
typedef struct KannHead
{
	uint32 id;
	uint32 split; /* new after a merge or a split, whose right half takes the old value */
	KannRef right;
	uint16 count; /* rows, deleted ones included */
	uint16 deleted;
	uint16 level;
	uint16 first_rung; /* of the cell's parity sketches; 0 if it has none */
	KbBall ball;
	BlockNumber page[FLEXIBLE_ARRAY_MEMBER]; /* the layout's data pages, made as they are needed */
} KannHead;

/* Everything that decides the layouts and sketches. Fixed by the first vector. */
typedef struct KannParams
{
	uint16 metric;
	uint16 sq12;       /* have the leaves' codes room for fine bits? */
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
	KannRef first[KANN_LEVELS]; /* each level is a list; the top one starts at the root */
	uint32 cells[KANN_LEVELS];
	uint32 unsettled; /* a bit for each level with a split or merge that its parents may not know */
	uint32 unused;
	KbRecallCurve curve;
} KannMeta;

typedef struct KannMetaPage
{
	KannMeta meta;
	KbCalibration calibration; /* towards the next profile */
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

#endif
