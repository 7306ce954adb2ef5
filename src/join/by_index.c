/*
 * A join's rows from the leaves of a kann index. Each batch lists the leaves, and each of its
 * passes walks their level and copies to a tile those that queries want. A leaf that has been
 * rewritten since the listing is scanned for every query, in the last pass, so no row is lost to a
 * split.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/search/search.h"
#include "join/join.h"
#include "types/allocator.h"

/* A leaf as it was listed. */
typedef struct Leaf
{
	BlockNumber block; /* the key */
	uint64 stamp;
	int cell;
	int pass;    /* the last one that scanned it */
	bool routed; /* can queries be routed to it? Bit vectors have only their parent's centroid. */
} Leaf;

typedef enum Visibility
{
	UNKNOWN,
	VISIBLE,
	INVISIBLE
} Visibility;

typedef struct IndexSource
{
	JoinSource source; /* first */
	KannIndex index;
	KannHeap *heap;
	KannCell cell;
	KbTile tile;
	uint8 *visibility; /* of the tile's rows */
	double *centroid;  /* the open cell's */
	double *point;
	char *tuples; /* of a leaf of bit vectors */

	HTAB *leaves;
	KbCells cells;
	int pass;
} IndexSource;

/* Copies the open cell's centroid, if it has one. False if the cell has changed. */
static bool
read_centroid(IndexSource *source)
{
	return kann_holds_bits(source->index.desc, source->cell.head->level) ||
		   kann_cell_centroid(&source->cell, source->centroid);
}

/* Lists the open leaf, with its own centroid until its parent gives it another. */
static void
list_leaf(IndexSource *source, int *capacity)
{
	const size_t bytes = sizeof(double) * source->index.desc->dims;
	KbCells *cells = &source->cells;
	bool listed;
	Leaf *leaf = hash_search(source->leaves, &source->cell.block, HASH_ENTER, &listed);

	if (listed)
		return;
	if (cells->count == *capacity)
	{
		*capacity *= 2;
		cells->centroids = repalloc(cells->centroids, sizeof(double *) * *capacity);
		cells->radii = repalloc(cells->radii, sizeof(double) * *capacity);
	}
	*leaf = (Leaf){source->cell.block, source->cell.stamp, cells->count++,
				   .routed = source->tuples == NULL || source->index.store.meta.depth == 1};
	cells->centroids[leaf->cell] = memcpy(palloc(bytes), source->centroid, bytes);
	cells->radii[leaf->cell] = source->tuples == NULL ? source->cell.head->ball.radius : INFINITY;
}

/* Moves the centroids of the open parent's leaves to where single searches have them. */
static bool
read_downlinks(IndexSource *source)
{
	const KannDescriptor *desc = source->index.desc;
	KbCells *cells = &source->cells;

	for (int row = 0; row < source->cell.head->count; row++)
	{
		const KannDownlink *downlink = kann_cell_read(&source->cell, KANN_RECORDS, row, NULL);
		Leaf *leaf;

		if (downlink == NULL)
			return false;
		leaf = hash_search(source->leaves, &downlink->block, HASH_FIND, NULL);
		if (downlink->tag == 0 || leaf == NULL)
			continue;
		kb_decode(&desc->inner_coder, source->centroid, (const KbCode *) (downlink + 1),
				  source->point);
		cells->radii[leaf->cell] +=
			kb_float_distance(KB_L2, source->point, cells->centroids[leaf->cell], desc->dims);
		memcpy(cells->centroids[leaf->cell], source->point, sizeof(double) * desc->dims);
		leaf->routed = true;
	}
	return true;
}

static void
list_leaves(IndexSource *source)
{
	KannStore *store = &source->index.store;
	HASHCTL control = {
		.keysize = sizeof(BlockNumber), .entrysize = sizeof(Leaf), .hcxt = CurrentMemoryContext};
	int capacity = 64;

	source->leaves = hash_create("knn join leaves", store->meta.cells[0], &control,
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	source->cells.count = 0;
	source->cells.centroids = palloc(sizeof(double *) * capacity);
	source->cells.radii = palloc(sizeof(double) * capacity);
	for (int level = 0; level < Min((int) store->meta.depth, 2); level++)
		for (KannWalk walk = kann_walk(store, level); kann_walk_next(&walk, &source->cell);)
		{
			if (!read_centroid(source) || (level > 0 && !read_downlinks(source)))
				kann_walk_again(&walk);
			else if (level == 0)
				list_leaf(source, &capacity);
			kann_cell_release(&source->cell);
		}
}

static bool
load_bits(IndexSource *source)
{
	KannCell *cell = &source->cell;

	if (!kann_cell_tuples(cell, 0, cell->head->count, source->tuples))
		return false;
	for (size_t row = 0; row < cell->head->count; row++)
	{
		const char *tuple = source->tuples + row * cell->layout->tuple_bytes;
		const KannHeapTid ref = *(const KannHeapTid *) tuple;

		if (ref.tag != 0)
			kb_tile_add(&source->tile, kann_row_key(ref),
						kann_tuple_bits(source->index.desc, tuple), 0);
	}
	return true;
}

static bool
load_codes(IndexSource *source)
{
	KannCell *cell = &source->cell;
	const KbCoder *coder = kann_coder(source->index.desc, 0);
	const size_t stride = cell->layout->column[KANN_RECORDS].row_bytes;
	const int count = cell->head->count;

	for (int row = 0, run; row < count; row += run)
	{
		const char *record = kann_cell_read(cell, KANN_RECORDS, row, &run);
		const char *next = record != NULL && row + run < count
							   ? kann_cell_prefetch(cell, KANN_RECORDS, row + run, NULL)
							   : NULL;

		if (record == NULL)
			return false;
		for (int i = 0; i < Min(run, count - row); i++, record += stride)
		{
			const KannHeapTid ref = *(const KannHeapTid *) record;

			if (next != NULL)
				kann_prefetch_bytes(
					next + i * stride,
					Min(sizeof(KannRef) + sizeof(KbCode) + coder->dims, BLCKSZ / 2));
			if (ref.tag != 0)
				kb_tile_add_code(&source->tile, kann_row_key(ref), coder,
								 (const KbCode *) (record + sizeof(KannRef)), source->point);
		}
	}
	return true;
}

/* Copies the open leaf to the tile. False if it has changed. */
static bool
load_tile(IndexSource *source)
{
	kb_tile_start(&source->tile, source->centroid, source->cell.head->ball.radius);
	memset(source->visibility, UNKNOWN, source->cell.head->count);
	return read_centroid(source) && (source->tuples ? load_bits : load_codes)(source);
}

/* A row that the visibility map wrongly vouches for is found out when it is fetched. */
static bool
is_visible(void *argument, int row)
{
	IndexSource *source = argument;

	if (source->visibility[row] == UNKNOWN)
	{
		const KannHeapTid ref = kann_key_row(source->tile.refs[row]);

		source->visibility[row] =
			kann_heap_all_visible(source->heap, ref) || kann_heap_fetch(source->heap, ref)
				? VISIBLE
				: INVISIBLE;
	}
	return source->visibility[row] == VISIBLE;
}

static void
scan_leaves(void *argument, KbBatch *batch, KbRouter *router, bool last)
{
	IndexSource *source = argument;
	KannCell *cell = &source->cell;

	source->pass++;
	for (KannWalk walk = kann_walk(&source->index.store, 0); kann_walk_next(&walk, cell);)
	{
		Leaf *leaf = hash_search(source->leaves, &cell->block, HASH_FIND, NULL);
		const bool listed = leaf != NULL && leaf->stamp == cell->stamp && leaf->routed;
		KbTileScan scan = {0};

		if (listed ? leaf->pass < source->pass : last)
			scan = kb_router_scan(router, listed ? leaf->cell : -1);
		if (scan.count > 0 && !load_tile(source))
		{
			kann_walk_again(&walk);
			scan.count = 0;
		}
		kann_cell_release(cell);
		if (scan.count == 0)
			continue;
		if (listed)
			leaf->pass = source->pass;
		((JoinRun *) batch)->repeats |= !listed;
		kb_batch_scan(batch, &(KbTileScan){&source->tile, scan.cell, scan.queries, scan.count,
										   is_visible, source, !listed});
	}
}

/* A row of the irregular list has no bounds, and so is a candidate of every query. */
static bool
add_irregular(void *argument, KannHeapTid ref)
{
	JoinRun *join = argument;
	const bool visible = kann_heap_fetch(((IndexSource *) join->source)->heap, ref);

	join->repeats = true;
	for (int i = 0; visible && i < join->batch.count; i++)
		kb_batch_add(&join->batch, &join->batch.queries[i], kann_row_key(ref), -INFINITY);
	return true;
}

static void
search(JoinRun *join)
{
	IndexSource *source = (IndexSource *) join->source;
	KannStore *store = &source->index.store;
	const double missed =
		store->meta.depth > 1 && store->meta.cells[0] > KANN_FEW_CELLS ? join->missed : 0;

	pgstat_count_index_scan(store->index);
	join->batch.approximate = missed > 0;
	list_leaves(source);
	kb_batch_search(&join->batch, &source->cells, join->plan->k, missed);
	kann_visit_rows(store, KANN_IRREGULAR_LIST, add_irregular, join);
	kb_batch_flush(&join->batch);
}

static bool
fetch(JoinRun *join, uint64 ref, JoinRow *row)
{
	KannHeap *heap = ((IndexSource *) join->source)->heap;
	const AttrNumber id = join->plan->id_column;
	bool null;

	if (!kann_heap_fetch(heap, kann_key_row(ref)))
		return false;
	row->id.value = id > 0 ? slot_getattr(heap->slot, id, &row->id.isnull)
						   : slot_getsysattr(heap->slot, id, &row->id.isnull);
	row->vector = slot_getattr(heap->slot, join->plan->vector_column, &null);
	if (!null)
		row->vector = PointerGetDatum(PG_DETOAST_DATUM(row->vector));
	return !null;
}

static void
prefetch(JoinRun *join, uint64 key, bool soon)
{
	Relation table = ((IndexSource *) join->source)->index.heap;
	const KannHeapTid ref = kann_key_row(key);

	if (!kann_is_heap(table) || ref.tag == InvalidOffsetNumber || ref.tag > MaxHeapTuplesPerPage)
		return;
	if (soon)
		kann_prefetch_tuple(table, ref.block, (OffsetNumber) ref.tag, true);
	else
		kann_prefetch_row(table, ref.block, (OffsetNumber) ref.tag);
}

static void
close_index(JoinRun *join)
{
	IndexSource *source = (IndexSource *) join->source;

	kann_heap_close(source->heap);
	index_close(source->index.store.index, NoLock);
	table_close(source->index.heap, NoLock);
}

JoinSource *
join_open_index(JoinRun *join)
{
	IndexSource *source = palloc0(sizeof *source);
	Relation table = table_open(join->plan->table, AccessShareLock);
	KannIndex *index = &source->index;
	const KannLayout *layout;

	*index = kann_index_open(index_open(join->plan->index, AccessShareLock), table);
	index->store.snapshot = GetActiveSnapshot();
	PredicateLockRelation(index->store.index, index->store.snapshot);
	layout = &index->desc->layout[0];
	source->source =
		(JoinSource){index->store.meta.cells[0], 1, search, fetch, prefetch, close_index};
	source->heap = kann_heap_open(index, index->store.snapshot);
	source->cell = kann_cell_cursor(&index->store);
	source->tile =
		kb_tile_new(&kb_palloc, index->desc->metric, join->plan->length, layout->capacity);
	source->visibility = palloc(layout->capacity);
	source->centroid = palloc0(sizeof(double) * index->desc->dims);
	source->point = palloc(sizeof(double) * index->desc->dims);
	if (kann_holds_bits(index->desc, 0))
		source->tuples = palloc((size_t) layout->capacity * layout->tuple_bytes);
	source->cells = (KbCells){.dims = index->desc->dims,
							  .curve = &index->store.meta.curve,
							  .pass = scan_leaves,
							  .argument = source};
	return &source->source;
}
