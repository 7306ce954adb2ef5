/* The access method's callbacks, settings and operator classes. */
#ifndef KB_INDEX_AM_H
#define KB_INDEX_AM_H

#include "access/amapi.h"
#include "nodes/pathnodes.h"

#include "index/search/search.h"

/* An operator class has its distance as its first operator, and may have a ball operator. */
#define KANN_ORDER_STRATEGY 1
#define KANN_BALL_STRATEGY 2

/* kann.recall, kann.slack and kann.confidence. */
extern KannEffort kann_effort;

/* Called once, when the library loads. */
extern void kann_define_settings(void);

/* The parameters of an index that has no vector yet, from its operator class and options. */
extern KannParams kann_initial_params(Relation index);

/* The right operand of the ball operator. Returns false if it holds no rows, for a NULL in it. */
typedef struct KannBall
{
	Datum centre;
	double radius;
	int metric;
} KannBall;

extern bool kann_read_ball(Datum datum, KannBall *ball);

extern bytea *kann_options(Datum options, bool validate);
extern bool kann_validate(Oid opclass);
extern IndexBuildResult *kann_build(Relation heap, Relation relation, struct IndexInfo *info);
extern void kann_build_empty(Relation relation);
extern char *kann_build_phase_name(int64 phase);
extern bool kann_insert(Relation relation, Datum *values, bool *isnull, ItemPointer tid,
						Relation heap, IndexUniqueCheck unique, bool unchanged,
						struct IndexInfo *info);
extern IndexBulkDeleteResult *kann_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
											   IndexBulkDeleteCallback is_dead, void *state);
extern IndexBulkDeleteResult *kann_vacuum_cleanup(IndexVacuumInfo *info,
												  IndexBulkDeleteResult *stats);
extern void kann_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup,
							   Cost *total, Selectivity *selectivity, double *correlation,
							   double *pages);
extern IndexScanDesc kann_begin_scan(Relation index, int keys, int orderings);
extern void kann_rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orderings,
						int ordering_count);
extern int64 kann_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap);
extern void kann_end_scan(IndexScanDesc scan);

/* kann_insert, for an open index under the length lock. Leaves garbage in the current context. */
extern void kann_insert_row(KannIndex *index, ItemPointer tid, Datum *values, bool *isnull,
							bool alive);

static inline bool
kann_is_ours(const IndexOptInfo *index)
{
	return (void (*)(void)) index->amcostestimate == (void (*)(void)) kann_cost_estimate;
}

#endif
