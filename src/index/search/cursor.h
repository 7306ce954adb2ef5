/* A scan: every row that qualifies, once, nearest first. No index page is pinned between calls. */
#ifndef KB_INDEX_SEARCH_CURSOR_H
#define KB_INDEX_SEARCH_CURSOR_H

#include "index/search/search.h"
#include "index/search/spill.h"

typedef struct KannRequest
{
	const KbDistanceFunction *function;
	Datum query;
	bool query_is_null;

	double radius;            /* no row beyond it qualifies */
	bool nan_rows, null_rows; /* may a row qualify whose distance is NaN, or NULL? */
	KannRowFilter filter;
	KannColumnFilter *columns; /* bound; may be NULL */

	/* Runs the scans of other indexes for a superset of the qualifying rows. May be NULL. */
	TIDBitmap *(*bitmap)(void *argument);
	bool bitmap_first; /* are few rows expected? */

	bool ordered;
	bool nan_first, nulls_first;

	/* If set, rows are ordered by this key of theirs instead. It returns false for NULL. */
	bool (*sort_key)(void *argument, TupleTableSlot *row, double *key);
	void *argument;

	/*
	 * Below a recall of 1 the rows are only nearly in order, but for the `page_rows` that follow
	 * the first `page_offset`: those are sorted, and then the scan ends. 0 for no page.
	 */
	KannEffort effort;
	double expected_rows; /* how many will be read; 0 if that is unknown */
	int64 page_offset, page_rows;
	bool wants_distance;
} KannRequest;

/* How rows were filtered, for EXPLAIN ANALYZE. */
typedef enum KannPrefilter
{
	KANN_BY_BITMAP = 1,
	KANN_BY_TABLE_SCAN = 2
} KannPrefilter;

typedef struct KannCursor KannCursor;

/* Every row that the snapshot sees is in the index by now, so the metapage is read only here. */
extern KannCursor *kann_cursor_open(Relation relation, Relation heap, Snapshot snapshot);
extern void kann_cursor_close(KannCursor *cursor);

/* Ends the scan, and returns the context of the next, for what its request points to. */
extern MemoryContext kann_cursor_reset(KannCursor *cursor);

extern void kann_cursor_start(KannCursor *cursor, const KannRequest *given);

/* The next row, or NULL. */
extern TupleTableSlot *kann_cursor_next(KannCursor *cursor);

/* The last row's distance, or false if only the operator can say: it is NULL, or not finite. */
extern bool kann_cursor_distance(KannCursor *cursor, double *distance);

/* Over all scans. */
typedef struct KannCursorStats
{
	KannCounts counts;
	int64 searches;
	int prefilters;   /* of KannPrefilter */
	bool approximate; /* was any row taken from an approximate search? */
} KannCursorStats;

extern KannCursorStats kann_cursor_stats(const KannCursor *cursor);

#endif
