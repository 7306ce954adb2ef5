/* Where a cell's columns lie among its pages. Follows from the parameters, so it is not stored. */
#ifndef KB_STORAGE_LAYOUT_H
#define KB_STORAGE_LAYOUT_H

#include "storage/page.h"

/* A cell keeps this many consecutive rungs of the ladder. */
#define KANN_RUNGS 3

typedef enum KannColumnId
{
	KANN_RECORDS,  /* a KannRef and the row's code */
	KANN_SKETCHES, /* in blocks */
	KANN_FILTERS,  /* the filter columns, in blocks */
	KANN_RUNG,     /* and the next KANN_RUNGS - 1, in blocks */
	KANN_CENTROID = KANN_RUNG + KANN_RUNGS,
	KANN_COLUMNS
} KannColumnId;

/* A column is an array of items: single rows, or blocks of KB_BLOCK_ROWS. */
typedef struct KannColumn
{
	int row_bytes; /* 0 if the column is absent */
	int tuple_offset;
	bool blocked;
	int item_bytes;
	int head_items; /* the first items are on the head page, */
	int head_offset;
	int first_slot; /* the rest on the pages of these slots */
	int page_items;
	int item_pages; /* more than 1 if an item outgrows a page */
} KannColumn;

/* In memory a row is an index tuple: its columns, one after another, its KannRef first. */
typedef struct KannLayout
{
	int capacity;
	int slots;
	int head_bytes;
	int tuple_bytes;
	KannColumn column[KANN_COLUMNS];
} KannLayout;

#define KANN_HEAD_SLOT (-1)

typedef struct KannPlace
{
	int slot;
	int offset; /* in the payload */
	int items;  /* on this page from here on */
} KannPlace;

extern void kann_layout_init(KannLayout *layout, int capacity, const int row_bytes[KANN_COLUMNS]);

/* Where a byte of an item is. */
static inline KannPlace
kann_place(const KannColumn *column, int item, int byte)
{
	int within;

	if (item < column->head_items)
		return (KannPlace){KANN_HEAD_SLOT, column->head_offset + item * column->item_bytes + byte,
						   column->head_items - item};
	item -= column->head_items;
	if (column->item_pages > 1)
		return (KannPlace){column->first_slot + item * column->item_pages +
							   byte / KANN_PAYLOAD_BYTES,
						   byte % KANN_PAYLOAD_BYTES, 1};
	within = item % column->page_items;
	return (KannPlace){column->first_slot + item / column->page_items,
					   within * column->item_bytes + byte, column->page_items - within};
}

/* Does a cell with this head store the column for each row? */
static inline bool
kann_has_column(const KannLayout *layout, const KannHead *head, int id)
{
	return layout->column[id].row_bytes > 0 && (id < KANN_RUNG || head->variant > 0);
}

#endif
