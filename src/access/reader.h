/* Reads the rows of a query on a user's table: through SPI, as the caller, in the active snapshot.
 */
#ifndef KB_ACCESS_READER_H
#define KB_ACCESS_READER_H

#include "executor/spi.h"

#define KB_MAX_PARAMETERS 4

/* A generic plan that outlives one reading. Start with {context}; it is freed with that context. */
typedef struct KbKeptPlan
{
	MemoryContext context;
	char *sql;
	SPIPlanPtr plan;
	MemoryContextCallback cleanup;
} KbKeptPlan;

typedef struct KbParameter
{
	Oid type; /* invalid past the last */
	Datum value;
} KbParameter;

typedef struct KbQuery
{
	const char *sql;
	KbKeptPlan *kept; /* or NULL; its plan is used for as long as `sql` stays the same */
	KbParameter parameters[KB_MAX_PARAMETERS];
} KbQuery;

/* Takes a row, in a memory context that is reset after it. Returns false to stop the query. */
typedef bool (*KbRowCallback)(void *state, const Datum *values, const bool *nulls);

/* Streams a read-only query into `callback`, and returns the number of rows passed to it. */
extern int64 kb_read_rows(const KbQuery *query, KbRowCallback callback, void *state);

/* A copy of the query's generic plan. */
extern Plan *kb_query_plan(const KbQuery *query);

/* May a parallel worker run it, with its views and policies? */
extern bool kb_query_is_parallel_safe(const KbQuery *query);

#endif
