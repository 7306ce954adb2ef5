#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "index/crew.h"
#include "index/leaves.h"

/* A worker pays if it has this much to do, in seconds for each unit of parallel_setup_cost. */
#define SECONDS_PER_COST 1e-5

/* The share of that time for which the leader works alone, to learn its pace. */
#define TRIAL_SHARE 0.1

#define QUEUE_BYTES 65536

enum
{
	KEY_JOB,
	KEY_QUERY,
	KEY_SEEN,
	KEY_SEATS
};

typedef union Limit64
{
	double value;
	uint64 bits;
} Limit64;

typedef struct Job
{
	double z, shrink;
	bool decode;
	uint32 seen;            /* how many stamps */
	pg_atomic_uint64 next;  /* the first cell that nobody has claimed, as a pointer's key */
	pg_atomic_uint64 limit; /* which the leader lowers */
	pg_atomic_uint32 upset; /* has a cell gone, or changed while it was read? */
} Job;

/* What one worker gives back. */
typedef struct Seat
{
	KannCounts counts;
	BufferUsage buffers;
	WalUsage wal;
	uint64 queue[QUEUE_BYTES / sizeof(uint64)];
} Seat;

static bool
probe_unless_seen(KannProbe *probe, kann_set_hash *seen)
{
	bool whole = true;

	probe->next = probe->cell.head->right.block;
	if (seen == NULL || kann_set_lookup(seen, probe->cell.stamp) == NULL)
		whole = kann_probe_cell(probe);
	kann_cell_release(&probe->cell);
	return whole;
}

static void
call_off(Job *job, bool upset)
{
	pg_atomic_fetch_or_u32(&job->upset, upset);
	pg_atomic_write_u64(&job->next, 0);
}

/*
 * Claims a cell by moving the shared pointer along the right link of the version that is then
 * read, so the crew's steps together are one walk. False when none is left. A walk that must go
 * back is the leader's to redo, and so is one that may be in a loop.
 */
static bool
take_turn(Job *job, KannProbe *probe, kann_set_hash *seen, int64 turn)
{
	KannCell *cell = &probe->cell;
	uint64 key = pg_atomic_read_u64(&job->next);
	const KannRef wanted = {(BlockNumber) (key >> 32), (uint32) key};

	if (wanted.block == KANN_NO_BLOCK)
		return false;
	if (turn > 4 * (int64) cell->store->meta.cells[0] + 64 ||
		!kann_cell_open(cell, wanted.block, 0) || cell->head->id != wanted.tag ||
		(pg_atomic_compare_exchange_u64(&job->next, &key, kann_pointer_key(cell->head->right)) &&
		 !probe_unless_seen(probe, seen)))
		call_off(job, true);
	kann_cell_release(cell);
	return true;
}

static void
send_matches(void *queue, KannMatch *matches, int count)
{
	if (shm_mq_send(queue, sizeof(KannMatch) * count, matches, false, true) != SHM_MQ_SUCCESS)
		ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the search's leader has gone")));
}

PGDLLEXPORT void kann_search_worker(dsm_segment *segment, shm_toc *toc);

void
kann_search_worker(dsm_segment *segment, shm_toc *toc)
{
	Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	Seat *seat = (Seat *) shm_toc_lookup(toc, KEY_SEATS, false) + ParallelWorkerNumber;
	const uint64 *stamps = shm_toc_lookup(toc, KEY_SEEN, false);
	KannIndex index = kann_crew_join(toc);
	const KannValue query = kann_value(index.space, shm_toc_lookup(toc, KEY_QUERY, false),
									   palloc(sizeof(double) * index.space->dims));
	kann_set_hash *seen = kann_set_create(CurrentMemoryContext, job->seen, NULL);
	KannProbe probe;
	int64 turn = 0;

	for (uint32 i = 0; i < job->seen; i++)
		kann_set_add(seen, stamps[i]);
	shm_mq_set_sender((shm_mq *) seat->queue, MyProc);
	kann_probe_init(&probe, &index, true);
	kann_probe_start(&probe, index.space->metric, &query);
	probe.z = job->z;
	probe.shrink = job->shrink;
	probe.decode = job->decode;
	probe.batch = PG_UINT16_MAX;
	probe.take = send_matches;
	probe.argument = shm_mq_attach((shm_mq *) seat->queue, segment, NULL);

	InstrStartParallelQuery();
	do
		probe.limit = (Limit64){.bits = pg_atomic_read_u64(&job->limit)}.value;
	while (take_turn(job, &probe, seen, turn++));
	InstrEndParallelQuery(&seat->buffers, &seat->wal);
	seat->counts = probe.counts;
	shm_mq_detach(probe.argument);
	kann_crew_leave(&index);
}

/* Takes a message from each worker that has sent one. Returns the most hopeful of the results. */
static shm_mq_result
receive_matches(KannProbe *probe, List *queues)
{
	shm_mq_result best = SHM_MQ_DETACHED;
	ListCell *queue;

	foreach (queue, queues)
	{
		Size bytes;
		void *matches;
		const shm_mq_result result = shm_mq_receive(lfirst(queue), &bytes, &matches, true);

		if (result == SHM_MQ_SUCCESS)
			probe->take(probe->argument, matches, (int) (bytes / sizeof(KannMatch)));
		best = Min(best, result);
	}
	return best;
}

static Job *
write_job(shm_toc *toc, const KannProbe *probe, kann_set_hash *seen, KannRef next)
{
	Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	uint64 *stamps = shm_toc_lookup(toc, KEY_SEEN, false);
	kann_set_iterator iterator;

	*job = (Job){probe->z, probe->shrink, probe->decode};
	pg_atomic_init_u64(&job->next, kann_pointer_key(next));
	pg_atomic_init_u64(&job->limit, (Limit64){probe->limit}.bits);
	pg_atomic_init_u32(&job->upset, false);
	if (seen != NULL)
		for (kann_set_start_iterate(seen, &iterator); job->seen < seen->members;)
			stamps[job->seen++] = kann_set_iterate(seen, &iterator)->key;
	return job;
}

/* Probes the leaves from `next` on. False if they are still to be done. */
static bool
lead_crew(ParallelContext *crew, KannSearch *search, kann_set_hash *seen, KannRef next)
{
	KannProbe *probe = &search->probe;
	Job *job = write_job(crew->toc, probe, seen, next);
	Seat *seats = shm_toc_lookup(crew->toc, KEY_SEATS, false);
	List *queues = NIL;

	for (int i = 0; i < crew->nworkers; i++)
		shm_mq_set_receiver(shm_mq_create(seats[i].queue, QUEUE_BYTES), MyProc);
	LaunchParallelWorkers(crew);
	ereport(DEBUG1, (errmsg_internal("searching index \"%s\" with %d parallel workers",
									 RelationGetRelationName(search->index->store.index),
									 crew->nworkers_launched)));
	for (int i = 0; i < crew->nworkers_launched; i++)
		queues = lappend(
			queues, shm_mq_attach((shm_mq *) seats[i].queue, crew->seg, crew->worker[i].bgwhandle));

	for (int64 turn = 0;;)
	{
		const shm_mq_result news = receive_matches(probe, queues);

		pg_atomic_write_u64(&job->limit, (Limit64){probe->limit}.bits);
		if (probe->finished)
			call_off(job, false);
		if (news == SHM_MQ_SUCCESS || ((parallel_leader_participation || queues == NIL) &&
									   take_turn(job, probe, seen, turn++)))
			continue;
		if (news == SHM_MQ_DETACHED)
			break;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	WaitForParallelWorkersToFinish(crew);

	for (int i = 0; i < crew->nworkers_launched; i++)
	{
		shm_mq_detach(list_nth(queues, i));
		InstrAccumParallelQuery(&seats[i].buffers, &seats[i].wal);
		kann_add_counts(&probe->counts, &seats[i].counts);
	}
	probe->counts.workers = Max(probe->counts.workers, crew->nworkers_launched);
	list_free(queues);
	return !pg_atomic_read_u32(&job->upset);
}

static bool
share_walk(KannSearch *search, kann_set_hash *seen, KannRef next, int workers)
{
	const KannShare shares[] = {
		[KEY_JOB] = {sizeof(Job)},
		[KEY_QUERY] = {kann_data_bytes(search->index->space), search->query->data},
		[KEY_SEEN] = {sizeof(uint64) * (seen ? seen->members : 0)},
		[KEY_SEATS] = {sizeof(Seat) * workers},
	};
	KannIndex index = *search->index;
	bool done = false;

	/* A bitmap scan is not given its table. */
	index.heap = table_open(index.store.index->rd_index->indrelid, NoLock);
	if (RelationGetParallelWorkers(index.heap, -1) >= 0)
		workers = Min(workers, RelationGetParallelWorkers(index.heap, -1));
	if (workers > 0)
	{
		ParallelContext *crew =
			kann_crew_begin(&index, "kann_search_worker", workers, shares, lengthof(shares));

		done = crew->seg != NULL && lead_crew(crew, search, seen, next);
		kann_crew_end(crew);
	}
	table_close(index.heap, NoLock);
	return done;
}

/* The leader runs the filter and the index's expression in parallel mode, which forbids much. */
static bool
may_have_workers(const KannSearch *search)
{
	Relation index = search->index->store.index;
	Query holder = {.type = T_Query, .commandType = CMD_SELECT};

	if (search->query == NULL || IsInParallelMode() || !ActiveSnapshotSet() ||
		RelationUsesLocalBuffers(index))
		return false;
	holder.havingQual = (Node *) lappend(RelationGetIndexExpressions(index),
										 search->filter ? search->filter->expr : NULL);
	return max_parallel_hazard(&holder) == PROPARALLEL_SAFE;
}

/* The planner cannot know how much a query's bounds will exclude, so the clock decides. */
static int
workers_worth_starting(const KannSearch *search, instr_time start, uint64 cells_done)
{
	const double least = parallel_setup_cost * SECONDS_PER_COST;
	const double cells_left = (double) search->index->store.meta.cells[0] - (double) cells_done;
	instr_time spent;

	INSTR_TIME_SET_CURRENT(spent);
	INSTR_TIME_SUBTRACT(spent, start);
	if (INSTR_TIME_GET_DOUBLE(spent) <= TRIAL_SHARE * least || cells_left <= 0)
		return 0;
	return (int) Min(INSTR_TIME_GET_DOUBLE(spent) / (double) cells_done * cells_left / least,
					 max_parallel_workers_per_gather);
}

void
kann_probe_leaves(KannSearch *search, kann_set_hash *seen)
{
	KannProbe *probe = &search->probe;
	KannWalk walk = kann_walk(probe->cell.store, 0);
	bool decided = false;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	while (!probe->finished && kann_walk_next(&walk, &probe->cell))
	{
		int workers;

		if (!probe_unless_seen(probe, seen))
			kann_walk_again(&walk);
		else if (!decided && (workers = workers_worth_starting(search, start, walk.steps)) > 0)
		{
			decided = true;
			if (may_have_workers(search) && share_walk(search, seen, walk.next, workers))
				return;
		}
	}
}
