/* Finding the rows of one cell that may be within a limit of the query: sketches, then codes. */
#ifndef KB_INDEX_SEARCH_PROBE_H
#define KB_INDEX_SEARCH_PROBE_H

#include "index/search/candidates.h"
#include "index/descriptor.h"

typedef struct KannProbe KannProbe;

/* What differs between the kinds of cell. `sift` fails if the cell has changed. */
typedef struct KannScorer
{
	/* Fills probe->hits, in row order, from the sketches; returns their count, or -1. */
	int (*sift)(KannProbe *probe, double limit);
	/* The highest score, from the last sift, of a row within this limit. */
	float (*cutoff)(const KannProbe *probe, double limit);
	/* Bounds a hit's distance from its record, or returns false if it is beyond the limit. */
	bool (*refine)(KannProbe *probe, KbHit hit, const char *record, KbBounds *bounds);
} KannScorer;

extern const KannScorer kann_real_scorer, kann_centroid_scorer, kann_bit_scorer;

/* For EXPLAIN ANALYZE. */
typedef struct KannCounts
{
	int64 cells;
	int64 scored;
	int64 reranked;
	int64 fetched;
	int range; /* of the parity sketch that was last read */
} KannCounts;

static inline void
kann_add_counts(KannCounts *sum, const KannCounts *counts)
{
	sum->cells += counts->cells;
	sum->scored += counts->scored;
	sum->reranked += counts->reranked;
	sum->fetched += counts->fetched;
	sum->range = Max(sum->range, counts->range);
}

struct KannProbe
{
	/* The caller sets these, and `take` may change the last three. */
	double z;      /* KB_CERTAIN, or how deep into its tail a sketch's error is trusted */
	bool decode;   /* is an exact distance worth decoding a lossless code for? */
	double shrink; /* sketches look only this share of the way to the limit */
	uint32 source; /* copied into matches */
	void (*take)(void *argument, KannCandidate *matches, int count); /* no buffer is locked */
	void *argument;
	double limit;
	int batch;     /* about how many rows `take` needs before it can lower the limit */
	bool finished; /* could no other row be of use? */

	KannCell cell;    /* the caller opens it */
	BlockNumber next; /* the cell that it expects to open after that, or KANN_NO_BLOCK */
	KannCounts counts;

	const KannDescriptor *desc;
	const KannScorer *scorer;
	const KannValue *query;
	bool leaves;
	bool settled; /* did the last rows refined leave the limit where it was? */
	KbHit *hits, *best;
	size_t first_bytes; /* of a record: those that every hit needs */
	KannCandidate *matches;
	KbEstimator estimator;
	double *decoded;

	/* Bit vectors. */
	uint32 ones;
	uint32 *sketches; /* the query's fold, then its rungs as they are needed */
	uint32 sketched;  /* a bit for each of those */
	bool crowded;     /* has a rung let too many rows through, for this query? */
	int rung;         /* that the hits' scores come from; 0 if they bound the distance itself */
};

/* For the leaves, or for all levels above. The index must have a vector. */
extern void kann_probe_init(KannProbe *probe, KannIndex *index, bool leaves);

/* The query must outlive its use. With none, or one too large to narrow, every row matches. */
extern void kann_probe_start(KannProbe *probe, KbMetric metric, const KannValue *query);

/* Probes and releases the open cell. False if it changed: open it again, and expect repeats. */
extern bool kann_probe_cell(KannProbe *probe);

/* For scorers: fills probe->hits from a column of blocks, by one of the two filters. */
extern int kann_sift_column(KannProbe *probe, KannColumnId id, KbSignFilter *signs,
							KbBitFilter *bits);

#endif
