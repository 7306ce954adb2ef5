/* The parallel context of a build: its shared memory, and the index as a worker opens it. */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/guc.h"

#include "index/parallel.h"

/* Below this many coordinates in all, starting a worker costs more than it saves. */
#define PARALLEL_WORK 2e6

#define KEY_TARGET 1000

typedef struct Target
{
	Oid heap, index;
	KannParams params;
	bool building;
} Target;

/* The server goes by the heap's size, which is tiny when the vectors are toasted. */
int
kann_parallel_workers(const KannIndex *index, double rows)
{
	int nesting, workers;

	if (rows * index->desc->dims < PARALLEL_WORK && min_parallel_table_scan_size > 0)
		return 0;
	nesting = NewGUCNestLevel();
	set_config_option("min_parallel_table_scan_size", "0", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	workers = plan_create_index_workers(RelationGetRelid(index->heap),
										RelationGetRelid(index->store.index));
	AtEOXact_GUC(true, nesting);
	return workers;
}

static void
share(ParallelContext *pcxt, int key, KannShare piece)
{
	void *place = shm_toc_allocate(pcxt->toc, piece.bytes);

	if (piece.contents != NULL)
		memcpy(place, piece.contents, piece.bytes);
	shm_toc_insert(pcxt->toc, key, place);
}

ParallelContext *
kann_parallel_begin(const KannIndex *index, const char *entry, int workers, const KannShare *shares,
					int count)
{
	const Target target = {RelationGetRelid(index->heap), RelationGetRelid(index->store.index),
						   index->desc->params, index->store.building};
	ParallelContext *pcxt;

	EnterParallelMode();
	pcxt = CreateParallelContext("knn_borel", entry, workers);
	shm_toc_estimate_chunk(&pcxt->estimator, sizeof target);
	for (int key = 0; key < count; key++)
		shm_toc_estimate_chunk(&pcxt->estimator, shares[key].bytes);
	shm_toc_estimate_keys(&pcxt->estimator, count + 1);
	InitializeParallelDSM(pcxt);
	share(pcxt, KEY_TARGET, (KannShare){sizeof target, &target});
	for (int key = 0; key < count; key++)
		share(pcxt, key, shares[key]);
	return pcxt;
}

void
kann_parallel_end(ParallelContext *pcxt)
{
	DestroyParallelContext(pcxt);
	ExitParallelMode();
}

/* The leader's locks keep both relations in place. */
KannIndex
kann_worker_open(shm_toc *toc)
{
	const Target *target = shm_toc_lookup(toc, KEY_TARGET, false);
	Relation heap = table_open(target->heap, AccessShareLock);
	KannIndex index = kann_index_open(index_open(target->index, AccessShareLock), heap);

	kann_index_set_params(&index, target->params);
	index.store.building = target->building;
	return index;
}

void
kann_worker_close(KannIndex *index)
{
	index_close(index->store.index, AccessShareLock);
	table_close(index->heap, AccessShareLock);
}
