/*
 * Probing one cell: finding the rows that may be within a limit of the query, by a first-stage
 * filter on their sketches and a rerank on their codes.
 */
#ifndef KB_INDEX_SEARCH_PROBE_H
#define KB_INDEX_SEARCH_PROBE_H

#include "core/quantize/estimate.h"
#include "index/search/candidates.h"
#include "index/search/column_filter.h"
#include "index/search/tid_set.h"
#include "index/tuple.h"

typedef struct KannProbe KannProbe;

/* What differs between the kinds of cell. Each may leave a page of the cell locked. */
typedef struct KannScorer
{
	/*
	 * Fills probe->hits, in row order, with the rows whose sketches may be within the limit.
	 * Returns their count, or -1 if the cell has changed. With `few`, it may skip the sketches.
	 */
	int (*filter)(KannProbe *probe, double limit, bool few);
	/* The highest score, from the last filter, of a row within this limit. */
	float (*cutoff)(const KannProbe *probe, double limit);
	/* Sets a candidate's bounds and clamps, or returns false if it is beyond probe->limit. */
	bool (*rerank)(KannProbe *probe, KbHit hit, const char *record, KannCandidate *candidate);
} KannScorer;

extern const KannScorer kann_real_scorer, kann_centroid_scorer, kann_bit_scorer;

/* For EXPLAIN ANALYZE. */
typedef struct KannCounts
{
	int64 cells;
	int64 scored;
	int64 reranked;
	int64 fetched;
	int64 substring_pages;
	int range; /* of the parity sketch that was last read */
} KannCounts;

struct KannProbe
{
	/* The caller sets these, and `take` may change the last two. */
	double z;    /* KB_CERTAIN, or how deep into its tail a sketch's error is trusted */
	bool decode; /* is an exact distance worth decoding a lossless code for? */
	double (*measure)(KannProbe *probe, const double *x); /* then gives that distance */
	double shrink;             /* sketches look only this share of the way to the limit */
	uint32 source;             /* copied into candidates */
	KannColumnFilter *columns; /* these two reject rows before their codes are read; may be NULL */
	const KannTidSet *allowed;
	void (*take)(void *argument, KannCandidate *candidates, int count); /* no buffer is locked */
	void *argument;
	double limit;
	int batch; /* about how many rows `take` needs before it can lower the limit */

	KannCell cell;    /* the caller opens it */
	BlockNumber next; /* the cell that it expects to open after that, or KANN_NO_BLOCK */
	KannCounts counts;
	int64 blocks_read; /* by this process, for kann_is_cold */

	const KannDescriptor *desc;
	const KannScorer *scorer;
	const KannValue *query;
	bool leaves;
	bool settled; /* did the last rows reranked leave the limit where it was? */
	KbHit *hits, *best;
	size_t first_bytes; /* of a record: those that every hit needs */
	KannCandidate *candidates;
	KbEstimator estimator;
	double *decoded;

	/* Bit vectors. */
	uint32 ones;
	uint32 *sketches; /* the query's fold, then its rungs as they are needed */
	uint32 sketched;  /* a bit for each of those */
	int query_rung;   /* chosen in the first cell that has a ladder; 0 until then */
	bool prefer_fold; /* did that rung let too many rows through? */
	int rung;         /* that the hits' scores come from; 0 if they bound the distance itself */
};

/* For the leaves, or for all levels above. The index must have a vector. */
extern void kann_probe_init(KannProbe *probe, KannIndex *index, bool leaves);

/*
 * The query must outlive its use. With none, every row is at distance 0. With one that has no
 * point, every row is a candidate of unbounded distance.
 */
extern void kann_probe_start(KannProbe *probe, KbMetric metric, const KannValue *query);

/* Probes and releases the open cell. False if it changed: open it again, and expect repeats. */
extern bool kann_probe_cell(KannProbe *probe);

/* kann_filter_blocks, for the rows from the start of a block to `total`, after `count` hits. */
extern int kann_filter_rows(KannProbe *probe, KannColumnId id, KbSignFilter *signs,
							KbBitFilter *bits, int first, int total, int count);

/* For scorers: fills probe->hits from a column of blocks, by one of the two filters, */
static inline int
kann_filter_blocks(KannProbe *probe, KannColumnId id, KbSignFilter *signs, KbBitFilter *bits)
{
	return kann_filter_rows(probe, id, signs, bits, 0, probe->cell.head->count, 0);
}

/* or with every row that the filter columns pass, at the least score. */
extern int kann_filter_nothing(KannProbe *probe);

#endif
