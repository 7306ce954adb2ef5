/* A build's second pass over the table, in parallel: rows are encoded and sorted by their leaf. */
#ifndef KB_INDEX_BUILD_ASSIGN_H
#define KB_INDEX_BUILD_ASSIGN_H

#include "index/build/train.h"

/* Some rows on their way to one leaf. Each is an image without its rungs, and then its hash. */
typedef struct KannRun
{
	int32 vl_len_;
	int leaf;
	int count;
	int tuple_bytes;
	KbBall ball;
	char rows[FLEXIBLE_ARRAY_MEMBER];
} KannRun;

/* The leaf of rows that are set aside. */
#define KANN_NO_LEAF (-1)

typedef struct KannAssignment KannAssignment;

extern KannAssignment *kann_assign(KannIndex *index, IndexInfo *info, const KannTraining *training,
								   int workers);

/* The runs by leaf, each valid until the next call; NULL at the end. */
extern const KannRun *kann_assigned_next(KannAssignment *assignment);

extern void kann_assign_end(KannAssignment *assignment);

#endif
