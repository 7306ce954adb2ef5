/*
 * Scanning a tile for many queries at once. The scan only bounds distances: it collects, for each
 * query, the rows that may be among its k nearest or within its radius, and the caller resolves
 * those candidates with the true distance.
 */
#ifndef KB_CORE_SEARCH_BATCH_H
#define KB_CORE_SEARCH_BATCH_H

#include "core/math/topk.h"
#include "core/search/tile.h"

/* A point rounded whole: coordinate i is about unit * rounded.step * (levels[i] - 128). */
typedef struct KbRoundedPoint
{
	double unit;
	KbRounded rounded;
	uint32_t levels[];
} KbRoundedPoint;

static inline size_t
kb_rounded_point_bytes(int dims)
{
	return sizeof(KbRoundedPoint) + ((size_t) dims + 15) / 16 * 16;
}

/* Fills `out`, which has that many bytes, and returns it. */
extern const KbRoundedPoint *kb_round_point(const double *point, int dims, void *out);

typedef struct KbBatchQuery
{
	const double *point;         /* where it is routed; of length 1 under cosine */
	const KbRoundedPoint *whole; /* of a real vector */
	const uint32_t *bits;        /* of a bit vector, padded with zeros to whole words */
	uint64_t first_ref;          /* rows with a lower ref are left out */
	double limit;                /* rows beyond it are of no use; `resolve` may lower it */
	KbTopK upper; /* the least upper bounds so far, each with its cell; k is 0 for a radius */
} KbBatchQuery;

typedef struct KbBatchCandidate
{
	uint64_t ref;
	uint32_t query;
	float low; /* at most its distance */
} KbBatchCandidate;

typedef struct KbBatch KbBatch;

struct KbBatch
{
	const KbAllocator *allocator;
	KbMetric metric;
	int length;
	bool single;      /* does the true distance sum in single precision? */
	bool approximate; /* may the codes' errors be taken to be isotropic? */
	bool ties;        /* are the rows that tie with the k-th wanted too? */
	KbBatchQuery *queries;
	int count;

	/* Finds the true distances of candidates. It may reorder them. */
	void (*resolve)(KbBatch *batch, KbBatchCandidate *candidates, int count);
	KbBatchCandidate *candidates;
	int candidate_count;
	int candidate_capacity;
};

/* A scan of one tile. */
typedef struct KbTileScan
{
	const KbTile *tile;
	int cell;
	const int *queries; /* in ascending order */
	int count;

	/* If not NULL, asked before a row becomes a candidate. */
	bool (*is_visible)(void *argument, int row);
	void *argument;

	/* May a query have met some of these rows before? Then they do not lower its limit. */
	bool repeats;
} KbTileScan;

/* Takes note that the query has k rows within this distance. */
static inline void
kb_batch_lower_limit(const KbBatch *batch, KbBatchQuery *query, double distance)
{
	/* The next double down, without a call; infinity gives NaN, and changes nothing. */
	if (!batch->ties)
		distance -= fabs(distance) * 0x1.0000000000001p-53 + 0x1p-1074;
	query->limit = distance < query->limit ? distance : query->limit;
}

/* If any query has a first_ref, the tile's refs must ascend. */
extern void kb_batch_scan(KbBatch *batch, const KbTileScan *request);

/* Adds a candidate whose distance is at least `low`. */
extern void kb_batch_add(KbBatch *batch, const KbBatchQuery *query, uint64_t ref, double low);

/* Resolves all candidates that are still in reach. */
extern void kb_batch_flush(KbBatch *batch);

/* No row within the query's limit is further from its point than this. Negative if none can be. */
extern double kb_batch_reach(const KbBatch *batch, const KbBatchQuery *query);

#endif
