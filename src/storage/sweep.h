/* Finding the pages that a crash, a cancelled rewrite or an abandoned tree left unreferenced. */
#ifndef KB_STORAGE_SWEEP_H
#define KB_STORAGE_SWEEP_H

#include "storage/cell.h"

/*
 * Frees them, and tells the free-space map of every free page. Returns how many are free. Needs the
 * length lock.
 */
extern BlockNumber kann_sweep(KannStore *store, BufferAccessStrategy strategy);

#endif
