/* The metapage. */
#ifndef KB_STORAGE_META_H
#define KB_STORAGE_META_H

#include "storage/pager.h"

/* Writes the pages of an empty index into a fork that has none. */
extern void kann_store_create(Relation index, ForkNumber fork, const KannParams *params);

/* Refreshes store->meta. The one place that checks the format. */
extern void kann_meta_read(KannStore *store);

extern void kann_calibration_read(KannStore *store, KbCalibration *calibration);

/* The metapage, to change; it must be the edit's last page, and kann_meta_commit must follow. */
extern KannMetaPage *kann_meta_edit(KannEdit *edit);
extern void kann_meta_commit(KannEdit *edit);

static inline bool
kann_is_settled(const KannStore *store, int level)
{
	return (store->meta.unsettled & (1U << level)) == 0;
}

/* Records that the level's parents agree with it again. Needs the structure lock. */
extern void kann_settle(KannStore *store, int level);

/*
 * Forgets the tree and the vector length, in one WAL record. Needs the exclusive length lock. The
 * pages stay as they are, for the scans in progress, until VACUUM frees them.
 */
extern void kann_abandon_tree(KannStore *store);

/* Raises an error if the tree was abandoned after store->meta was read. Needs no buffer locked. */
extern void kann_check_generation(const KannStore *store);

#endif
