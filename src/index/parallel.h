/* Parallel workers on one index, for a build. */
#ifndef KB_INDEX_PARALLEL_H
#define KB_INDEX_PARALLEL_H

#include "access/parallel.h"

#include "index/descriptor.h"

/* How many workers a build of this many rows should ask for. */
extern int kann_parallel_workers(const KannIndex *index, double rows);

/* A piece of shared memory. Its key is its place among the shares. */
typedef struct KannShare
{
	size_t bytes;
	const void *contents; /* may be NULL */
} KannShare;

/* Enters parallel mode, with workers ready to launch at `entry`. */
extern ParallelContext *kann_parallel_begin(const KannIndex *index, const char *entry, int workers,
											const KannShare *shares, int count);
extern void kann_parallel_end(ParallelContext *pcxt);

/* A worker opens and closes the leader's index. */
extern KannIndex kann_worker_open(shm_toc *toc);
extern void kann_worker_close(KannIndex *index);

#endif
