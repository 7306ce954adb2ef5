/* Reading the pages that a search is about to need in batches, once it has missed shared buffers.
 */
#ifndef KB_INDEX_SEARCH_READ_AHEAD_H
#define KB_INDEX_SEARCH_READ_AHEAD_H

#include "executor/instrument.h"

#include "index/search/probe.h"
#include "storage/recent.h"

/* Has this process read a page from a disk since the probe was started, or last read ahead? */
static inline bool
kann_is_cold(const KannProbe *probe)
{
	return pgBufferUsage.shared_blks_read != probe->blocks_read && kann_reads_are_slow();
}

/*
 * Brings into shared buffers what probing these cells at the present limit will read. It changes
 * no result: the blocks may hold anything by now. The probe's cursor is left on no cell.
 */
extern void kann_read_cells_ahead(KannProbe *probe, int level, const BlockNumber *heads, int count);

#endif
