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
	KannShape shape;
	bool building;
} Target;

/* The server goes by the heap's size, which is tiny when the vectors are toasted. */
int
kann_crew_size(const KannIndex *index, double rows)
{
	int nesting, workers;

	if (rows * index->space->dims < PARALLEL_WORK && min_parallel_table_scan_size > 0)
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
share(ParallelContext *crew, int key, KannShare piece)
{
	void *place = shm_toc_allocate(crew->toc, piece.bytes);

	if (piece.contents != NULL)
		memcpy(place, piece.contents, piece.bytes);
	shm_toc_insert(crew->toc, key, place);
}

ParallelContext *
kann_crew_begin(const KannIndex *index, const char *entry, int workers, const KannShare *shares,
				int count)
{
	const Target target = {RelationGetRelid(index->heap), RelationGetRelid(index->store.index),
						   index->space->shape, index->store.building};
	ParallelContext *crew;

	EnterParallelMode();
	crew = CreateParallelContext("knn_borel", entry, workers);
	shm_toc_estimate_chunk(&crew->estimator, sizeof target);
	for (int key = 0; key < count; key++)
		shm_toc_estimate_chunk(&crew->estimator, shares[key].bytes);
	shm_toc_estimate_keys(&crew->estimator, count + 1);
	InitializeParallelDSM(crew);
	share(crew, KEY_TARGET, (KannShare){sizeof target, &target});
	for (int key = 0; key < count; key++)
		share(crew, key, shares[key]);
	return crew;
}

void
kann_crew_end(ParallelContext *crew)
{
	DestroyParallelContext(crew);
	ExitParallelMode();
}

/* The leader's locks keep both relations in place. */
KannIndex
kann_crew_join(shm_toc *toc)
{
	const Target *target = shm_toc_lookup(toc, KEY_TARGET, false);
	Relation heap = table_open(target->heap, AccessShareLock);
	KannIndex index = kann_index_open(index_open(target->index, AccessShareLock), heap);

	kann_index_set_shape(&index, target->shape);
	index.store.building = target->building;
	return index;
}

void
kann_crew_leave(KannIndex *index)
{
	index_close(index->store.index, AccessShareLock);
	table_close(index->heap, AccessShareLock);
}
