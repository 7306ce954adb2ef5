/*
 * knn_join, knn_graph and knn_pairs. The leader spools the queries and plans the join; each
 * participant then searches its share of them, a batch at a time.
 */
#ifndef KB_JOIN_JOIN_H
#define KB_JOIN_JOIN_H

#include "access/names.h"
#include "access/reader.h"
#include "core/search/batch_route.h"
#include "index/tuple.h"
#include "join/ids.h"
#include "storage/recent.h"

/* Holds a statement with a few qualified names. */
#define JOIN_SQL_BYTES (32 * NAMEDATALEN)

/* Of maintenance_work_mem, the share for the table's rows if they are read into memory. */
#define JOIN_TABLE_SHARE 0.75

typedef enum JoinKind
{
	JOIN_KNN,
	JOIN_GRAPH,
	JOIN_PAIRS
} JoinKind;

typedef enum JoinMethod
{
	JOIN_BY_QUERY, /* ORDER BY ... LIMIT, for one query at a time */
	JOIN_BY_INDEX, /* a batch of queries meets the leaves of a kann index */
	JOIN_BY_TABLE  /* or the table's rows, in memory */
} JoinMethod;

/* It has no pointers, since workers get a copy. */
typedef struct JoinPlan
{
	JoinKind kind;
	int k;
	double radius;

	Oid table;
	Oid id_type, query_id_type, id_collation;
	AttrNumber id_column, vector_column;
	Oid function; /* the operator's */
	bool bits;
	Oid vector_type;                 /* that it takes */
	char rows_sql[JOIN_SQL_BYTES];   /* selects the id and the vector */
	char search_sql[JOIN_SQL_BYTES]; /* and the id and the distance of the rows nearest to $1 */

	/* Known once the queries are spooled. */
	int64 queries;
	int length, vector_bytes; /* of the first */
	double rows;              /* in the table, by estimate */
	JoinMethod method;
	Oid index;
	int workers;
} JoinPlan;

/* The rows that a query is searched for. In a graph, its own is one of them. */
static inline int
join_wanted(const JoinPlan *plan)
{
	return plan->k + (plan->kind == JOIN_GRAPH);
}

/* Are the table's rows read from the spool of queries? */
static inline bool
join_reads_spool(const JoinPlan *plan)
{
	return plan->kind != JOIN_KNN && plan->method == JOIN_BY_TABLE;
}

/* Rows of an id and a detoasted vector. */
typedef struct JoinSpool
{
	Tuplestorestate *store;
	TupleTableSlot *slot;
} JoinSpool;

/* The spooled queries that one participant answers. They are dealt out in turn. */
typedef struct JoinShare
{
	int participant, participants;
} JoinShare;

static inline bool
join_owns(JoinShare share, int64 query)
{
	return query % share.participants == share.participant;
}

typedef struct JoinRow
{
	NullableDatum id;
	Datum vector; /* detoasted */
} JoinRow;

typedef struct JoinQuery
{
	JoinRow row;
	KbTopK best; /* true distances; an item is a place in the join's `found` */
	bool alone; /* does it need a search of its own, since the batch's bounds do not hold for it? */
} JoinQuery;

typedef struct JoinFound
{
	NullableDatum id;
	uint64 ref;
} JoinFound;

typedef struct JoinRun JoinRun;

/* Where a batch finds the table's rows. */
typedef struct JoinSource
{
	double cells;  /* about how many a query is routed among */
	double memory; /* the share of maintenance_work_mem that is left for a batch */

	/* Searches for the join's batch, and resolves every candidate. */
	void (*search)(JoinRun *join);
	/* A candidate's row, valid until the current context is reset. False if it is not visible. */
	bool (*fetch)(JoinRun *join, uint64 ref, JoinRow *row);
	/* Called twice before a row is fetched: to find it, and then `soon` before, to read it. */
	void (*prefetch)(JoinRun *join, uint64 ref, bool soon);
	void (*close)(JoinRun *join); /* may be NULL */
} JoinSource;

/* One participant's state. */
struct JoinRun
{
	KbBatch batch; /* first, so that its callback can find the rest */
	const JoinPlan *plan;
	JoinSource *source;
	JoinSpool spool;
	ReturnSetInfo *result;
	int64 share_count; /* about how many queries it has in all */
	double missed;     /* the share of the rows wanted that it may miss */

	KannDescriptor desc; /* only as much of one as kann_value reads */
	FmgrInfo distance;
	JoinIds ids, query_ids;
	KbKeptPlan *kept; /* of search_sql */

	/* The batch. Its ids are in batch_context. */
	JoinQuery *queries;
	char *slots, *hot_slots; /* for each query: see SlotLayout */
	JoinFound *found;
	int64 found_count, found_capacity;
	bool repeats; /* may a candidate have been resolved before? */

	MemoryContext batch_context;
	MemoryContext row_context;     /* reset after each query, and each search */
	MemoryContext resolve_context; /* reset after each candidate's row */
};

/* plan.c */
extern bool join_is_exact(const JoinPlan *plan);

/* The bytes that the table's rows may take in memory, and those that one takes besides its id. */
extern double join_table_memory(void);
extern double join_row_memory(const JoinPlan *plan, double vector_bytes);

/* Chooses the method and the number of workers, for the spooled queries. */
extern void join_choose_method(JoinPlan *plan);

/* parallel.c: runs the join, in as many workers as the plan asks for and the server grants. */
extern void join_execute(const JoinPlan *plan, JoinSpool spool, ReturnSetInfo *result);

/* run.c */
extern JoinSpool join_spool(const JoinPlan *plan);
extern void join_spool_end(JoinSpool spool);

/* The next spooled row, valid until the next call or a reset of the current context. */
extern bool join_spool_next(JoinSpool spool, JoinRow *row);

/* Answers a share of the spooled queries, of which there are about `count`. */
extern void join_run(const JoinPlan *plan, JoinSpool spool, JoinShare share, int64 count,
					 ReturnSetInfo *result);

/* A vector's data and point, in the current context and `buffer`. Checks its length. */
extern KannValue join_value(const JoinRun *join, Datum vector, double *buffer);

static inline void
join_prefetch_vector(const JoinRun *join, Datum vector)
{
	kann_prefetch_bytes(DatumGetPointer(vector), Min(join->plan->vector_bytes, 2048));
}

/* Can bounds on its distances be computed? */
static inline bool
join_is_regular(const KannValue *value)
{
	return value->list == 0 && value->recon_error == 0;
}

/* by_index.c, by_table.c */
extern JoinSource *join_open_index(JoinRun *join);
extern JoinSource *join_open_table(JoinRun *join);

/* hamming_pairs.c: knn_pairs by multi-index hashing. The query selects an id and a bitvec. */
extern void join_hamming_pairs(const char *sql, const KbColumn *id, Oid bitvec, double radius,
							   ReturnSetInfo *result);

#endif
