/* Filling the substring tables, which an index has if store.substrings is set. */
#ifndef KB_INDEX_SUBSTRING_TABLES_H
#define KB_INDEX_SUBSTRING_TABLES_H

#include "index/tuple.h"

extern void kann_substrings_insert(KannIndex *index, const KannValue *row);

/* Loads the rows of a build's leaves into empty tables. */
extern void kann_substrings_build(KannIndex *index);

#endif
