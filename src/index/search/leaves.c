/*
 * A shared walk is cut into stretches at a sample of the cells. Each is an ordinary walk that ends
 * where another starts, so a process reads pages that lie together, and meets no other process.
 */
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

#include "index/parallel.h"
#include "index/search/leaves.h"

/*
 * A worker pays if it has this much to do, in seconds for each unit of parallel_setup_cost. It
 * takes milliseconds to start, and must then map each page that the leader has mapped already.
 */
#define SECONDS_PER_COST 3e-5

/* The share of that time for which the leader works alone, to learn its pace. */
#define TRIAL_SHARE 0.05

#define STRETCHES_EACH 64
#define QUEUE_BYTES 65536

enum
{
	KEY_JOB,
	KEY_QUERY,
	KEY_STARTS,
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
	double pace;            /* the leader's seconds for a cell; infinite if it will read none */
	uint32 starts, seen;    /* how many */
	pg_atomic_uint32 taken; /* stretches */
	pg_atomic_uint32 over;  /* is the rest of no use, or to be done by the leader alone? */
	pg_atomic_uint64 limit; /* which the leader lowers */
} Job;

/* What one worker gives back. */
typedef struct Seat
{
	KannCounts counts;
	BufferUsage buffers;
	WalUsage wal;
	uint64 queue[QUEUE_BYTES / sizeof(uint64)];
} Seat;

/* One process's part in a job. */
typedef struct Hand
{
	Job *job;
	KannProbe *probe;
	const uint64 *start; /* the keys of the right links that lead to the stretches */
	kann_set_hash *starts, *seen;
	KannWalk walk;
} Hand;

static double
seconds_since(instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_DOUBLE(now);
}

static kann_set_hash *
set_of(const uint64 *keys, uint32 count)
{
	kann_set_hash *set = kann_set_create(CurrentMemoryContext, count, NULL);

	for (uint32 i = 0; i < count; i++)
		kann_set_add(set, keys[i]);
	return set;
}

static uint64 *
keys_of(kann_set_hash *set)
{
	uint64 *keys = palloc(sizeof(uint64) * set->members);
	kann_set_iterator iterator;

	kann_set_start_iterate(set, &iterator);
	for (uint32 i = 0; i < set->members; i++)
		keys[i] = kann_set_iterate(set, &iterator)->key;
	return keys;
}

static Hand
lend_hand(shm_toc *toc, KannProbe *probe)
{
	Job *job = shm_toc_lookup(toc, KEY_JOB, false);
	const uint64 *start = shm_toc_lookup(toc, KEY_STARTS, false);

	return (Hand){job, probe, start, set_of(start, job->starts),
				  set_of(shm_toc_lookup(toc, KEY_SEEN, false), job->seen)};
}

/* Probes the cell that a walk has opened. False if it changed, and comes next again. */
static bool
probe_step(KannProbe *probe, KannWalk *walk, kann_set_hash *seen)
{
	bool whole;

	probe->next = walk->next.block;
	whole = kann_set_lookup(seen, probe->cell.stamp) != NULL || kann_probe_cell(probe);
	kann_cell_release(&probe->cell);
	if (!whole)
		kann_walk_again(walk);
	return whole;
}

/* Probes one cell; false when none is left. */
static bool
take_turn(Hand *hand)
{
	KannWalk *walk = &hand->walk;
	KannRef wanted;

	if (pg_atomic_read_u32(&hand->job->over))
		return false;
	if (walk->next.block == KANN_NO_BLOCK)
	{
		const uint32 stretch = pg_atomic_fetch_add_u32(&hand->job->taken, 1);

		if (stretch >= hand->job->starts)
			return false;
		walk->next = kann_key_pointer(hand->start[stretch]);
		walk->at = (KannRef){KANN_NO_BLOCK};
	}
	wanted = walk->next;
	kann_walk_next(walk, &hand->probe->cell);
	if (kann_downlink_key(walk->at) != kann_downlink_key(wanted))
	{
		/* The cell is gone, and its rows may be in a stretch that has been read. */
		kann_cell_release(&hand->probe->cell);
		pg_atomic_write_u32(&hand->job->over, true);
	}
	else if (probe_step(hand->probe, walk, hand->seen) &&
			 kann_set_lookup(hand->starts, kann_downlink_key(walk->next)) != NULL)
		walk->next.block = KANN_NO_BLOCK;
	return true;
}

static void
send_matches(void *queue, KannCandidate *matches, int count)
{
	if (shm_mq_send(queue, sizeof(KannCandidate) * count, matches, false, true) != SHM_MQ_SUCCESS)
		ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the search's leader has gone")));
}

/*
 * What a worker loses against the leader's pace goes on mapping pages, and unmapping them takes
 * about as long. The leader must wait for that, so it is left enough to do meanwhile.
 */
static bool
should_leave(const Hand *hand, instr_time start)
{
	Job *job = hand->job;
	const double share_left = 1 - (double) pg_atomic_read_u32(&job->taken) / job->starts;

	return hand->walk.next.block == KANN_NO_BLOCK &&
		   seconds_since(start) > job->pace * ((double) hand->walk.steps +
											   share_left * hand->probe->cell.store->meta.cells[0]);
}

PGDLLEXPORT void kann_search_worker(dsm_segment *segment, shm_toc *toc);

void
kann_search_worker(dsm_segment *segment, shm_toc *toc)
{
	Seat *seat = (Seat *) shm_toc_lookup(toc, KEY_SEATS, false) + ParallelWorkerNumber;
	KannIndex index = kann_worker_open(toc);
	const KannValue query = kann_value(index.desc, shm_toc_lookup(toc, KEY_QUERY, false),
									   palloc(sizeof(double) * index.desc->dims));
	KannProbe probe;
	Hand hand = lend_hand(toc, &probe);
	instr_time start;

	shm_mq_set_sender((shm_mq *) seat->queue, MyProc);
	kann_probe_init(&probe, &index, true);
	kann_probe_start(&probe, index.desc->metric, &query);
	probe.z = hand.job->z;
	probe.shrink = hand.job->shrink;
	probe.decode = hand.job->decode;
	probe.batch = PG_UINT16_MAX;
	probe.take = send_matches;
	probe.argument = shm_mq_attach((shm_mq *) seat->queue, segment, NULL);

	InstrStartParallelQuery();
	INSTR_TIME_SET_CURRENT(start);
	do
		probe.limit = (Limit64){.bits = pg_atomic_read_u64(&hand.job->limit)}.value;
	while (take_turn(&hand) && !should_leave(&hand, start));
	InstrEndParallelQuery(&seat->buffers, &seat->wal);
	seat->counts = probe.counts;
	shm_mq_detach(probe.argument);
	kann_worker_close(&index);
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
			probe->take(probe->argument, matches, (int) (bytes / sizeof(KannCandidate)));
		best = Min(best, result);
	}
	return best;
}

static void
work_and_receive(Hand *hand, List *queues)
{
	KannProbe *probe = hand->probe;
	bool working = parallel_leader_participation || queues == NIL;

	for (;;)
	{
		shm_mq_result news;

		CHECK_FOR_INTERRUPTS();
		news = receive_matches(probe, queues);
		pg_atomic_write_u64(&hand->job->limit, (Limit64){probe->limit}.bits);
		if (probe->finished)
			pg_atomic_write_u32(&hand->job->over, true);
		if (news == SHM_MQ_SUCCESS)
			continue;
		working = working && take_turn(hand);
		if (working)
			continue;
		if (news == SHM_MQ_DETACHED)
			break;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/* False if the walk was not completed. */
static bool
lead_crew(ParallelContext *pcxt, KannProbe *probe)
{
	Hand hand = lend_hand(pcxt->toc, probe);
	Seat *seats = shm_toc_lookup(pcxt->toc, KEY_SEATS, false);
	List *queues = NIL;
	ListCell *queue;

	pg_atomic_init_u32(&hand.job->taken, 0);
	pg_atomic_init_u32(&hand.job->over, false);
	pg_atomic_init_u64(&hand.job->limit, (Limit64){probe->limit}.bits);
	for (int i = 0; i < pcxt->nworkers; i++)
		shm_mq_set_receiver(shm_mq_create(seats[i].queue, QUEUE_BYTES), MyProc);
	LaunchParallelWorkers(pcxt);
	ereport(DEBUG1, (errmsg_internal("searching index \"%s\" with %d parallel workers",
									 RelationGetRelationName(probe->cell.store->index),
									 pcxt->nworkers_launched)));
	for (int i = 0; i < pcxt->nworkers_launched; i++)
		queues = lappend(
			queues, shm_mq_attach((shm_mq *) seats[i].queue, pcxt->seg, pcxt->worker[i].bgwhandle));
	work_and_receive(&hand, queues);
	WaitForParallelWorkersToFinish(pcxt);

	foreach (queue, queues)
	{
		const int i = foreach_current_index(queue);

		shm_mq_detach(lfirst(queue));
		InstrAccumParallelQuery(&seats[i].buffers, &seats[i].wal);
		kann_add_counts(&probe->counts, &seats[i].counts);
	}
	probe->counts.workers = Max(probe->counts.workers, pcxt->nworkers_launched);
	return !pg_atomic_read_u32(&hand.job->over);
}

/* The first leaf, and about `wanted` others that their parents point to. */
static kann_set_hash *
choose_starts(KannStore *store, int wanted)
{
	kann_set_hash *starts = kann_set_create(CurrentMemoryContext, wanted, NULL);
	KannCell parent = kann_cell_cursor(store), leaf = kann_cell_cursor(store);
	const int stride = (int) store->meta.cells[0] / wanted + 1;
	int row = 0;

	kann_set_add(starts, kann_downlink_key(store->meta.first[0]));
	for (KannWalk walk = kann_walk(store, 1); kann_walk_next(&walk, &parent);
		 row -= parent.head->count)
		for (; row < parent.head->count; row += stride)
		{
			const KannRef *pointer = kann_cell_read(&parent, KANN_RECORDS, row, NULL);
			const BlockNumber block = pointer != NULL ? pointer->block : KANN_NO_BLOCK;

			kann_cell_release(&parent);
			if (block != KANN_NO_BLOCK && kann_cell_open(&leaf, block, 0))
				kann_set_add(starts, kann_downlink_key((KannRef){block, leaf.head->id}));
			kann_cell_release(&leaf);
		}
	return starts;
}

static bool
share_walk(KannSearch *search, kann_set_hash *seen, int workers, double pace)
{
	KannProbe *probe = &search->probe;
	KannIndex index = *search->index;
	bool done = false;

	/* A bitmap scan is not given its table. */
	index.heap = table_open(index.store.index->rd_index->indrelid, NoLock);
	if (RelationGetParallelWorkers(index.heap, -1) >= 0)
		workers = Min(workers, RelationGetParallelWorkers(index.heap, -1));
	if (workers > 0)
	{
		kann_set_hash *starts = choose_starts(&index.store, STRETCHES_EACH * (workers + 1));
		const Job job = {probe->z,        probe->shrink,
						 probe->decode,   parallel_leader_participation ? pace : INFINITY,
						 starts->members, seen->members};
		const KannShare shares[] = {
			[KEY_JOB] = {sizeof job, &job},
			[KEY_QUERY] = {kann_data_bytes(index.desc), search->query->data},
			[KEY_STARTS] = {sizeof(uint64) * job.starts, keys_of(starts)},
			[KEY_SEEN] = {sizeof(uint64) * job.seen, keys_of(seen)},
			[KEY_SEATS] = {sizeof(Seat) * workers},
		};
		ParallelContext *pcxt =
			kann_parallel_begin(&index, "kann_search_worker", workers, shares, lengthof(shares));

		done = pcxt->seg != NULL && lead_crew(pcxt, probe);
		kann_parallel_end(pcxt);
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

/* Starts the walk, and returns the seconds that a cell takes, or 0 if no more is to be done. */
static double
measure_pace(KannProbe *probe, KannWalk *walk, kann_set_hash *seen, double seconds)
{
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	do
	{
		if (probe->finished || !kann_walk_next(walk, &probe->cell))
			return 0;
		if (probe_step(probe, walk, seen))
			kann_set_add(seen, probe->cell.stamp);
	} while (seconds_since(start) <= seconds);
	return seconds_since(start) / (double) walk->steps;
}

/* The planner cannot know how much a query's bounds will exclude, so the clock decides. */
void
kann_probe_leaves(KannSearch *search, kann_set_hash *seen)
{
	KannProbe *probe = &search->probe;
	KannWalk walk = kann_walk(probe->cell.store, 0);
	kann_set_hash *done = seen ? seen : kann_set_create(CurrentMemoryContext, 16, NULL);
	const double least = parallel_setup_cost * SECONDS_PER_COST;
	const double pace = measure_pace(probe, &walk, done, TRIAL_SHARE * least);
	const double left = pace * (probe->cell.store->meta.cells[0] - (double) walk.steps);
	const int workers = left > least ? (int) Min(left / least, max_parallel_workers_per_gather) : 0;

	if (!(workers > 0 && may_have_workers(search) && share_walk(search, done, workers, pace)))
		while (!probe->finished && kann_walk_next(&walk, &probe->cell))
			probe_step(probe, &walk, done);
	if (seen == NULL)
		kann_set_destroy(done);
}
