/* A build's second pass over the table, in parallel: rows are encoded and sorted by their leaf. */
#ifndef KB_INDEX_BUILD_ASSIGN_H
#define KB_INDEX_BUILD_ASSIGN_H

#include "index/build/train.h"

/* Some rows on their way to one leaf. Each is an index tuple without its rungs, and then its hash.
 */
typedef struct KannRun
{
	int32 vl_len_;
	int leaf;
	int count;
	int tuple_bytes;
	KbBall ball;
	char rows[FLEXIBLE_ARRAY_MEMBER];
} KannRun;

/* The level of a run. Those for a list have its level, negated, as their leaf. */
static inline int
kann_run_level(int leaf)
{
	return leaf < 0 ? -leaf : 0;
}

typedef struct KannAssignment KannAssignment;

extern KannAssignment *kann_assign(KannIndex *index, IndexInfo *info, const KannTraining *training,
								   int workers);

/* The runs by leaf, each valid until the next call; NULL at the end. */
extern const KannRun *kann_assigned_next(KannAssignment *assignment);

extern void kann_assign_end(KannAssignment *assignment);

#endif
