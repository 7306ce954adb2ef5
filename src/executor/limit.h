/*
 * An access method is not told the LIMIT. A marker node above the Limit tells each kann scan
 * beneath it, and only such a scan may be approximate.
 */
#ifndef KB_EXECUTOR_LIMIT_H
#define KB_EXECUTOR_LIMIT_H

#include "nodes/extensible.h"

#include "index/search/probe.h"

/* What the marker leaves in the fn_extra of a scan's ordering key. */
typedef struct KannMark
{
	const LimitState *limit;
	bool looks_past; /* will the plan read on past the limit, to see where ties end? */

	/* The scan node's filter, if the scan may apply it while it searches. */
	ExprState *filter;
	ExprContext *context;

	/* Does the projection take a known distance from the context's CASE value? */
	bool takes_distance;

	KannCounts counts;
} KannMark;

/* Its one child is the Limit, or a Sort above the Limit. */
extern const CustomScanMethods kann_marker_methods;

/* May a scan evaluate these clauses itself, and the executor then again? */
extern bool kann_can_apply(Node *clauses);

#endif
