/*
 * Routing a batch of queries to cells, in a few passes. In each pass the caller goes through its
 * cells once, and scans each for the queries that want it. The first pass has each query's nearest
 * cells; the k-th distance among their rows decides how far the last one goes.
 */
#ifndef KB_CORE_SEARCH_BATCH_ROUTE_H
#define KB_CORE_SEARCH_BATCH_ROUTE_H

#include "core/search/batch.h"
#include "core/search/recall_curve.h"

typedef struct KbRouter KbRouter;

typedef struct KbCells
{
	int count;
	int dims;
	double **centroids; /* NULL if every query wants every cell */
	double *radii;      /* no row's point is further from its cell's centroid */

	/* An index's calibration. With none, a sample of the batch is searched exactly to make one. */
	const KbRecallCurve *curve;

	/* Scans the cells that queries want. `last` is set in the pass after which none is wanted. */
	void (*pass)(void *argument, KbBatch *batch, KbRouter *router, bool last);
	void *argument;
} KbCells;

/* The working memory for each query, in bytes. */
static inline double
kb_router_query_bytes(double cells)
{
	return (cells + KB_BLOCK_POINTS) * (sizeof(float) + 1 / 8.0) + 8;
}

/*
 * Searches the cells for every query, missing about this share of the k nearest rows. Leaves its
 * memory to the allocator.
 */
extern void kb_batch_search(KbBatch *batch, const KbCells *cells, int k, double missed);

/* The queries that want a cell in this pass, or for cell -1 all. Valid until the next call. */
extern KbTileScan kb_router_scan(KbRouter *router, int cell);

#endif
