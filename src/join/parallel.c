/*
 * A join in parallel workers. The leader deals the spooled queries out, all search their shares,
 * and the leader then collects the workers' rows. No one sends while it has tuples to receive, so
 * full queues cannot deadlock, and shared memory holds nothing but the queues.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tqueue.h"
#include "miscadmin.h"

#include "join/join.h"

#define QUEUE_BYTES ((Size) 256 * 1024)

enum
{
	KEY_SHARED,
	KEY_QUEUES /* for each worker, its queries and then its result */
};

typedef struct Shared
{
	JoinPlan plan;
	Oid result_type;
	int participants; /* set before the first query is sent */
} Shared;

PGDLLEXPORT void knn_join_worker(dsm_segment *segment, shm_toc *toc);

static shm_mq *
queue_of(shm_toc *toc, int worker, bool result)
{
	return (shm_mq *) ((char *) shm_toc_lookup(toc, KEY_QUEUES, false) +
					   (2 * worker + result) * QUEUE_BYTES);
}

/* Receives tuples until the sender detaches. */
static void
receive_all(shm_mq_handle *queue, Tuplestorestate *store, TupleTableSlot *slot)
{
	TupleQueueReader *reader = CreateTupleQueueReader(queue);

	for (MinimalTuple tuple; (tuple = TupleQueueReaderNext(reader, false, NULL)) != NULL;)
		tuplestore_puttupleslot(store, ExecStoreMinimalTuple(tuple, slot, false));
	ExecClearTuple(slot);
	DestroyTupleQueueReader(reader);
}

/* A receiver that has gone has failed, and its error ends the join. */
static void
send_tuple(shm_mq_handle *queue, TupleTableSlot *slot)
{
	bool copied;
	const MinimalTuple tuple = ExecFetchSlotMinimalTuple(slot, &copied);

	Assert(!copied);
	CHECK_FOR_INTERRUPTS();
	shm_mq_send(queue, tuple->t_len, tuple, false, false);
}

static int64
share_size(const JoinPlan *plan, int participants)
{
	return (plan->queries - 1) / participants + 1;
}

void
knn_join_worker(dsm_segment *segment, shm_toc *toc)
{
	const Shared *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	const JoinPlan *plan = &shared->plan;
	const Oid types[] = {shared->result_type, shared->result_type, FLOAT8OID, INT4OID};
	shm_mq *in = queue_of(toc, ParallelWorkerNumber, false);
	shm_mq *out = queue_of(toc, ParallelWorkerNumber, true);
	const JoinSpool spool = join_spool(plan);
	ReturnSetInfo result = {.setResult = tuplestore_begin_heap(false, false, work_mem),
							.setDesc = CreateTemplateTupleDesc(plan->kind == JOIN_PAIRS ? 3 : 4)};
	JoinShare share = {0, 1};
	shm_mq_handle *queue;
	TupleTableSlot *slot;

	for (int i = 0; i < result.setDesc->natts; i++)
		TupleDescInitEntry(result.setDesc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	shm_mq_set_receiver(in, MyProc);
	shm_mq_set_sender(out, MyProc);
	queue = shm_mq_attach(out, segment, NULL);
	receive_all(shm_mq_attach(in, segment, NULL), spool.store, spool.slot);
	if (join_reads_spool(plan))
		share = (JoinShare){ParallelWorkerNumber + 1, shared->participants};
	join_run(plan, spool, share, share_size(plan, shared->participants), &result);
	join_spool_end(spool);

	slot = MakeSingleTupleTableSlot(result.setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(result.setResult, true, false, slot))
		send_tuple(queue, slot);
	shm_mq_detach(queue);
	tuplestore_end(result.setResult);
}

/* Sends each worker its share of the spool, or all of it if it is the table too. */
static void
deal_queries(const JoinPlan *plan, JoinSpool spool, shm_mq_handle **queues, int workers)
{
	for (int64 number = 0; tuplestore_gettupleslot(spool.store, true, false, spool.slot); number++)
		for (int w = 0; w < workers; w++)
			if (join_reads_spool(plan) || join_owns((JoinShare){w + 1, workers + 1}, number))
				send_tuple(queues[w], spool.slot);
	for (int w = 0; w < workers; w++)
		shm_mq_detach(queues[w]);
	tuplestore_rescan(spool.store);
}

static void
run_with_workers(ParallelContext *context, Shared *shared, JoinSpool spool, ReturnSetInfo *result)
{
	const JoinPlan *plan = &shared->plan;
	const int planned = context->nworkers;
	shm_mq_handle **queues = palloc(sizeof(shm_mq_handle *) * 2 * planned);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(result->setDesc, &TTSOpsMinimalTuple);
	int workers;

	for (int w = 0; w < planned; w++)
	{
		shm_mq_set_sender(shm_mq_create(queue_of(context->toc, w, false), QUEUE_BYTES), MyProc);
		shm_mq_set_receiver(shm_mq_create(queue_of(context->toc, w, true), QUEUE_BYTES), MyProc);
	}
	LaunchParallelWorkers(context);
	workers = context->nworkers_launched;
	shared->participants = workers + 1;
	for (int i = 0; i < 2 * workers; i++)
		queues[i] = shm_mq_attach(queue_of(context->toc, i % workers, i >= workers), context->seg,
								  context->worker[i % workers].bgwhandle);
	deal_queries(plan, spool, queues, workers);
	join_run(plan, spool, (JoinShare){0, workers + 1}, share_size(plan, workers + 1), result);
	for (int w = 0; w < workers; w++)
		receive_all(queues[workers + w], result->setResult, slot);
	WaitForParallelWorkersToFinish(context);
	ExecDropSingleTupleTableSlot(slot);
}

void
join_execute(const JoinPlan *plan, JoinSpool spool, ReturnSetInfo *result)
{
	ParallelContext *context;
	Shared *shared;

	if (plan->workers == 0)
	{
		join_run(plan, spool, (JoinShare){0, 1}, plan->queries, result);
		return;
	}
	EnterParallelMode();
	context = CreateParallelContext("knn_borel", "knn_join_worker", plan->workers);
	shm_toc_estimate_chunk(&context->estimator, sizeof *shared);
	shm_toc_estimate_chunk(&context->estimator, 2 * QUEUE_BYTES * plan->workers);
	shm_toc_estimate_keys(&context->estimator, 2);
	InitializeParallelDSM(context);
	shared = shm_toc_allocate(context->toc, sizeof *shared);
	*shared = (Shared){*plan, TupleDescAttr(result->setDesc, 0)->atttypid};
	shm_toc_insert(context->toc, KEY_SHARED, shared);
	shm_toc_insert(context->toc, KEY_QUEUES,
				   shm_toc_allocate(context->toc, 2 * QUEUE_BYTES * plan->workers));
	run_with_workers(context, shared, spool, result);
	DestroyParallelContext(context);
	ExitParallelMode();
}
