/* The ids in a join's result: keeping, ordering and converting them. */
#ifndef KB_JOIN_IDS_H
#define KB_JOIN_IDS_H

#include "nodes/execnodes.h"
#include "utils/typcache.h"

typedef struct JoinIds
{
	TypeCacheEntry *type; /* cmp_proc is invalid if they have no order */
	Oid collation;
	FmgrInfo output; /* fn_oid is invalid if they are returned as they are, */
	FmgrInfo input;  /* and here if they are returned as text */
	Oid input_parameter;
} JoinIds;

/* Raises an error unless the result type is text, or one that the ids convert to implicitly. */
extern JoinIds join_ids(Oid type, Oid collation, Oid result_type);

/* A detoasted copy in `context`. Leaves garbage in the current one. */
extern NullableDatum join_copy_id(const JoinIds *ids, NullableDatum id, MemoryContext context);

/* The id as the result has it, in the current context. */
extern Datum join_result_id(JoinIds *ids, NullableDatum id);

/* Adds a row of knn_pairs, the smaller id first. Leaves garbage in the current context. */
extern void join_add_pair(JoinIds *ids, ReturnSetInfo *result, NullableDatum a, NullableDatum b,
						  double distance);

#endif
