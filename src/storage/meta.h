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

#endif
