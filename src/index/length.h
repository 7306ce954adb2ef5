/* Changing an index's vector length, when no live row has the old one. */
#ifndef KB_INDEX_LENGTH_H
#define KB_INDEX_LENGTH_H

#include "index/descriptor.h"

/*
 * Leaves the index with this length or with none, unless a row of the present length is committed
 * and not deleted, or may yet be. The caller holds the length lock in ShareLock mode; it may be
 * released meanwhile. Refreshes the index.
 */
extern void kann_release_length(KannIndex *index, int wanted);

#endif
