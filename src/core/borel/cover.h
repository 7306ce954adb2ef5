/* Covering a box with a few ranges of Z-order keys. */
#ifndef KB_CORE_BOREL_COVER_H
#define KB_CORE_BOREL_COVER_H

#include <stdint.h>

#include "core/allocator.h"

#define KB_MAX_RANGES 65536

/* Both ends are inside. */
typedef struct KbKeyRange
{
	uint64_t first;
	uint64_t last;
} KbKeyRange;

/*
 * `corners` holds the keys of the box's least and greatest corner. Writes at most `limit`
 * ranges, ascending and with gaps between them, and returns their number.
 */
extern int kb_cover_box(KbKeyRange corners, int dims, int limit, KbKeyRange *ranges,
						const KbAllocator *allocator);

#endif
