/* Opening an index that a user has named. */
#ifndef KB_INDEX_INSPECT_INSPECT_H
#define KB_INDEX_INSPECT_INSPECT_H

#include "index/descriptor.h"

/* Locks the table, then the index, for the transaction. Checks the kind, but no privilege. */
extern KannIndex kann_inspect(Oid id);
extern void kann_inspect_end(KannIndex *index);

/* Opens and locks a readable kann index, which may be partitioned, and before it its table. */
extern Relation kann_open_named(Oid id, Relation *heap);

#endif
