/* A build's second pass over the table, in parallel: rows are encoded and sorted by their leaf. */
#ifndef KANN_ASSIGN_H
#define KANN_ASSIGN_H

#include "index/train.h"

/* A row on its way to its leaf. */
typedef struct KannAssigned
{
	int32 vl_len_;
	uint32 hash;
	KbBall ball; /* of this row alone */
	char image[FLEXIBLE_ARRAY_MEMBER];
} KannAssigned;

/* The leaf of rows that are set aside. */
#define KANN_NO_LEAF (-1)

typedef struct KannAssignment KannAssignment;

extern KannAssignment *kann_assign(KannIndex *index, IndexInfo *info, const KannTraining *training);

/* The rows by leaf, each valid until the next call; NULL at the end. */
extern const KannAssigned *kann_assigned_next(KannAssignment *assignment, int *leaf);

extern void kann_assign_end(KannAssignment *assignment);

#endif
