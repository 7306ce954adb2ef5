/* Computing where a cell's columns lie among its pages. */
#include "postgres.h"

#include "core/simd/kernels.h"
#include "storage/layout.h"

static int
column_items(const KannLayout *layout, int id)
{
	if (id == KANN_CENTROID)
		return 1;
	return layout->column[id].blocked ? layout->capacity / KB_BLOCK_ROWS : layout->capacity;
}

/* A scan reads the head anyway, so what it reads next goes there as far as it fits. */
static int
share_head(KannLayout *layout, int id, int used)
{
	KannColumn *column = &layout->column[id];

	column->head_offset = (int) TYPEALIGN(64, used);
	if (column->row_bytes == 0)
		return used;
	column->head_items = Min((KANN_PAYLOAD_BYTES - column->head_offset) / column->item_bytes,
							 column_items(layout, id));
	return column->head_offset + column->head_items * column->item_bytes;
}

void
kann_layout_init(KannLayout *layout, int capacity, const int row_bytes[KANN_COLUMNS])
{
	Assert(capacity % KB_BLOCK_ROWS == 0);
	*layout = (KannLayout){.capacity = capacity};
	for (int id = 0; id < KANN_COLUMNS; id++)
	{
		KannColumn *column = &layout->column[id];

		if (row_bytes[id] == 0)
			continue;
		column->row_bytes = row_bytes[id];
		column->blocked = id != KANN_RECORDS && id != KANN_CENTROID;
		column->item_bytes = row_bytes[id] * (column->blocked ? KB_BLOCK_ROWS : 1);
		column->item_pages = (column->item_bytes + KANN_PAYLOAD_BYTES - 1) / KANN_PAYLOAD_BYTES;
		column->page_items = Max(KANN_PAYLOAD_BYTES / column->item_bytes, 1);
		column->first_slot = layout->slots;
		layout->slots += (column_items(layout, id) + column->page_items - 1) / column->page_items *
						 column->item_pages;
		column->tuple_offset = layout->tuple_bytes;
		if (id != KANN_CENTROID)
			layout->tuple_bytes += row_bytes[id];
	}
	layout->tuple_bytes = (int) MAXALIGN(layout->tuple_bytes);
	layout->head_bytes = (int) (offsetof(KannHead, page) + sizeof(BlockNumber) * layout->slots);
	if (layout->head_bytes > KANN_PAYLOAD_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("vectors of this length do not fit kann pages of %d bytes", BLCKSZ)));
	share_head(layout, KANN_SKETCHES, share_head(layout, KANN_CENTROID, layout->head_bytes));
}
