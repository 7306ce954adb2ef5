/* Probing every leaf, with parallel workers if that would otherwise take long. */
#ifndef KB_INDEX_SEARCH_LEAVES_H
#define KB_INDEX_SEARCH_LEAVES_H

#include "index/search/search.h"

/*
 * Gives the search's probe every leaf whose stamp is not in `seen`, which may be NULL, until the
 * probe is `finished`. Workers only read the index: all matches are taken in this process.
 */
extern void kann_probe_leaves(KannSearch *search, kann_set_hash *seen);

#endif
