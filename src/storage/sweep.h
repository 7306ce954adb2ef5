/* Finding the pages that a crash or a cancelled rewrite left with nothing pointing to them. */
#ifndef KB_STORAGE_SWEEP_H
#define KB_STORAGE_SWEEP_H

#include "storage/cell.h"

/* Frees them, and tells the free-space map of every free page. Returns how many are free. */
extern BlockNumber kann_sweep(KannStore *store, BufferAccessStrategy strategy);

#endif
