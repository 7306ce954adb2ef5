/*
 * A join's rows from the table itself. They are read into memory and coded as tiles: by k-means
 * clusters if there are enough queries to repay that, otherwise in their order. A table that fits
 * is read once. A larger one is read for each batch, a chunk at a time, and searched exactly.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "core/cluster/assign.h"
#include "core/cluster/kmeans.h"
#include "join/join.h"
#include "types/allocator.h"

/* Clustering pays from this many rows and queries. */
#define CLUSTERED_ROWS 2048
#define CLUSTERED_QUERIES 2048

/* In more dimensions than these, an exact search can rule out few clusters. */
#define PRUNING_DIMS 64

#define SAMPLE_PER_CENTROID 32

/* Rows are turned into points this many bytes at a time. */
#define SLICE_BYTES (1 << 20)

/* Labels of rows in no tile. */
#define NO_DISTANCE (-1)
#define IRREGULAR (-2)

typedef struct TableSource
{
	JoinSource source; /* first */
	JoinRun *join;
	bool whole; /* is the chunk the whole table? */

	/* The chunk, all in `context`. A ref is a row's number in the table. */
	MemoryContext context;
	uint64 first;
	JoinRow *rows;
	int count, capacity;
	double bytes;
	int *labels; /* each row's tile */
	KbTile *tiles;
	KbCells cells;
} TableSource;

/* Consecutive or evenly spaced rows as points. A row that has none gets zeros. */
typedef struct Slice
{
	KbPoints points;
	int capacity;
	double *buffer;
	int *labels;
} Slice;

static void
read_slice(TableSource *table, Slice *slice, double first, double step, int count)
{
	const size_t dims = slice->points.dims;
	MemoryContext caller = MemoryContextSwitchTo(table->join->resolve_context);

	slice->points.count = count;
	for (int i = 0; i < count; i++)
	{
		double *point = slice->buffer + i * dims;
		const KannValue value =
			join_value(table->join, table->rows[(int) (first + i * step)].vector, point);

		CHECK_FOR_INTERRUPTS();
		slice->points.item[i] = point;
		slice->labels[i] = join_is_regular(&value)        ? 0
						   : value.list == KANN_NULL_LIST ? NO_DISTANCE
														  : IRREGULAR;
		if (slice->labels[i] < 0)
			memset(point, 0, sizeof(double) * dims);
		else if (value.point != point)
			memcpy(point, value.point, sizeof(double) * dims);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextSwitchTo(caller);
}

/* A slice whose frame is fitted to the chunk. */
static Slice
new_slice(TableSource *table)
{
	const int dims = table->join->desc.dims, bytes = (int) sizeof(double) * dims;
	const int capacity = Min(Max(SLICE_BYTES / bytes, 2 * KB_FRAME_ROWS), table->count);
	const int sampled = Min(KB_FRAME_ROWS, table->count);
	Slice slice = {{KB_DOUBLES, dims, bytes, 0, palloc(sizeof(void *) * capacity)},
				   capacity,
				   palloc((size_t) bytes * capacity),
				   palloc(sizeof(int) * capacity)};

	read_slice(table, &slice, 0, (double) table->count / sampled, sampled);
	kb_points_frame(&kb_palloc, &slice.points, NULL);
	return slice;
}

static KbCentroids *
find_centroids(TableSource *table, Slice *slice, int count)
{
	KbPoints sample = kb_quick_form(slice->points);
	char *floats;
	double step;

	sample.count = Min(count * SAMPLE_PER_CENTROID, table->count);
	sample.item = palloc(sizeof(void *) * sample.count);
	floats = kb_palloc.alloc((size_t) sample.bytes * sample.count);
	step = (double) table->count / sample.count;
	for (int i = 0; i < sample.count; i++, floats += sample.bytes)
	{
		read_slice(table, slice, i * step, 0, 1);
		sample.item[i] = memcpy(floats, kb_point(&slice->points, 0), sample.bytes);
	}
	return kb_kmeans(&kb_palloc, sample, count, 0);
}

/* Gives each row its tile, and each tile its size and radius. With no centroids, rows stay in
 * order. */
static void
label_rows(TableSource *table, Slice *slice, const KbCentroids *centroids)
{
	const int each = (table->count - 1) / table->cells.count + 1;

	for (int first = 0; first < table->count; first += slice->capacity)
	{
		const int count = Min(slice->capacity, table->count - first);
		int *labels = table->labels + first;

		read_slice(table, slice, first, 1, count);
		if (centroids != NULL)
			kb_label_nearest(&kb_palloc, slice->points, centroids->data, NULL, centroids->count,
							 labels);
		for (int i = 0; i < count; i++)
		{
			KbTile *tile;

			labels[i] = slice->labels[i] < 0 ? slice->labels[i]
						: centroids != NULL  ? labels[i]
											 : (first + i) / each;
			if (labels[i] < 0)
				continue;
			tile = &table->tiles[labels[i]];
			tile->count++;
			tile->radius = Max(tile->radius, kb_float_distance(KB_L2, slice->points.item[i],
															   tile->centroid, slice->points.dims));
		}
	}
}

/* Decides the tiles, and leaves in each only its centroid, radius and count. */
static void
divide_rows(TableSource *table, bool cluster)
{
	const KannDescriptor *desc = &table->join->desc;
	const size_t bytes = sizeof(double) * desc->dims;
	const int code_bytes = desc->function->type->bits ? desc->code_bytes : desc->dims;
	KbCells *cells = &table->cells;
	MemoryContext scratch =
		AllocSetContextCreate(table->context, "knn join k-means", ALLOCSET_DEFAULT_SIZES);
	KbCentroids *centroids = NULL;
	Slice slice;

	cells->count =
		(int) ceil(cluster ? sqrt(table->count) : (double) table->count / kb_tile_rows(code_bytes));
	table->labels = kb_palloc.alloc(sizeof(int) * table->count);
	table->tiles = palloc0(sizeof(KbTile) * cells->count);
	cells->centroids = cluster ? palloc(sizeof(double *) * cells->count) : NULL;
	cells->radii = palloc(sizeof(double) * cells->count);

	MemoryContextSwitchTo(scratch);
	slice = new_slice(table);
	if (cluster)
		centroids = find_centroids(table, &slice, cells->count);
	for (int c = 0; c < cells->count; c++)
	{
		double *mean = MemoryContextAlloc(table->context, 2 * bytes);

		table->tiles[c].centroid = memcpy(mean, slice.points.frame->origin, bytes);
		if (!cluster)
			continue;
		cells->centroids[c] = mean + desc->dims;
		kb_centroid_mean(slice.points.frame, centroids, c, mean);
		kb_frame_widen(slice.points.frame, kb_centroid(centroids, c), 1, cells->centroids[c]);
		cells->radii[c] = kb_float_distance(KB_L2, mean, cells->centroids[c], desc->dims);
	}
	label_rows(table, &slice, centroids);
	MemoryContextSwitchTo(table->context);
	MemoryContextDelete(scratch);
}

static void
make_tiles(TableSource *table)
{
	JoinRun *join = table->join;
	const bool bits = join->desc.function->type->bits;
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	double *point = palloc(sizeof(double) * join->desc.dims);

	divide_rows(
		table,
		table->count >= CLUSTERED_ROWS &&
			(table->whole ? join->share_count : join->batch.count) >= CLUSTERED_QUERIES &&
			((table->whole && join->missed > 0) || (!bits && join->desc.dims <= PRUNING_DIMS)));
	for (int c = 0; c < table->cells.count; c++)
	{
		const KbTile outline = table->tiles[c];
		const double radius = outline.radius * (1 + 1e-9);

		table->tiles[c] =
			kb_tile_new(&kb_palloc, join->desc.metric, join->plan->length, outline.count);
		kb_tile_start(&table->tiles[c], outline.centroid, radius);
		table->cells.radii[c] += radius;
	}
	MemoryContextSwitchTo(join->resolve_context);
	for (int row = 0; row < table->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		if (table->labels[row] >= 0)
		{
			const KannValue value = join_value(join, table->rows[row].vector, bits ? NULL : point);

			kb_tile_add(&table->tiles[table->labels[row]], table->first + row,
						bits ? value.data : value.point, 0);
		}
		MemoryContextReset(join->resolve_context);
	}
	MemoryContextSwitchTo(caller);
}

static void
scan_tiles(void *argument, KbBatch *batch, KbRouter *router, bool last)
{
	TableSource *table = argument;

	for (int c = 0; c < table->cells.count; c++)
	{
		KbTileScan scan = kb_router_scan(router, c);

		scan.tile = &table->tiles[c];
		if (scan.count > 0 && scan.tile->count > 0)
			kb_batch_scan(batch, &scan);
	}
}

/* Adds the pairs of a row and a query of which one has no bounds. */
static void
add_unbounded(TableSource *table)
{
	JoinRun *join = table->join;
	KbBatch *batch = &join->batch;

	for (int row = 0; row < table->count; row++)
		for (int i = 0; table->labels[row] == IRREGULAR && i < batch->count; i++)
			if (table->first + row >= batch->queries[i].first_ref && !join->queries[i].alone)
				kb_batch_add(batch, &batch->queries[i], table->first + row, -INFINITY);
	for (int i = 0; i < batch->count && join->plan->kind == JOIN_PAIRS; i++)
		for (int row = 0; join->queries[i].alone && row < table->count; row++)
			if (table->first + row >= batch->queries[i].first_ref)
				kb_batch_add(batch, &batch->queries[i], table->first + row, -INFINITY);
}

static void
search_chunk(TableSource *table)
{
	JoinRun *join = table->join;
	double missed;

	if (table->count == 0)
		return;
	if (table->tiles == NULL)
		make_tiles(table);
	missed = table->whole && table->cells.centroids != NULL ? join->missed : 0;
	join->batch.approximate = missed > 0;
	kb_batch_search(&join->batch, &table->cells, join->plan->k, missed);
	add_unbounded(table);
	kb_batch_flush(&join->batch);
}

static void
start_chunk(TableSource *table, uint64 first)
{
	MemoryContextReset(table->context);
	table->first = first;
	table->count = 0;
	table->bytes = 0;
	table->capacity = 256;
	table->rows = MemoryContextAlloc(table->context, sizeof(JoinRow) * table->capacity);
	table->tiles = NULL;
}

/* Adds a row to the chunk. A full chunk is first searched, and dropped. */
static void
add_row(TableSource *table, JoinRow row)
{
	const JoinRun *join = table->join;
	const struct varlena *vector = PG_DETOAST_DATUM(row.vector);

	if (table->bytes > join_table_memory() || table->count == INT_MAX / 2)
	{
		search_chunk(table);
		start_chunk(table, table->first + table->count);
	}
	if (table->count == table->capacity)
		table->rows = repalloc_huge(table->rows, sizeof(JoinRow) * (table->capacity *= 2));
	row.id = join_copy_id(&join->ids, row.id, table->context);
	row.vector = PointerGetDatum(
		memcpy(MemoryContextAlloc(table->context, VARSIZE(vector)), vector, VARSIZE(vector)));
	table->rows[table->count++] = row;
	table->bytes += join_row_memory(join->plan, VARSIZE(vector));
	if (!row.id.isnull && !join->ids.type->typbyval)
		table->bytes += (double) GetMemoryChunkSpace(DatumGetPointer(row.id.value));
}

static bool
receive_row(void *table, const Datum *values, const bool *nulls)
{
	if (!nulls[1])
		add_row(table, (JoinRow){{values[0], nulls[0]}, values[1]});
	return true;
}

/* Reads the spool through its second pointer. Pairs need no row before the batch's first query. */
static void
read_spool(TableSource *table)
{
	JoinRun *join = table->join;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "knn join spool", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	tuplestore_select_read_pointer(join->spool.store, 1);
	tuplestore_rescan(join->spool.store);
	for (JoinRow row; join_spool_next(join->spool, &row); MemoryContextReset(scratch))
		if (table->first < join->batch.queries->first_ref)
			table->first++;
		else
			add_row(table, row);
	tuplestore_select_read_pointer(join->spool.store, 0);
	MemoryContextSwitchTo(caller);
}

static void
search(JoinRun *join)
{
	TableSource *table = (TableSource *) join->source;

	if (!table->whole)
	{
		start_chunk(table, 0);
		if (join_reads_spool(join->plan))
			read_spool(table);
		else
			kb_read_rows(&(KbQuery){join->plan->rows_sql}, receive_row, table);
		table->whole = table->first <= join->batch.queries->first_ref;
	}
	search_chunk(table);
}

static bool
fetch(JoinRun *join, uint64 ref, JoinRow *row)
{
	const TableSource *table = (TableSource *) join->source;

	*row = table->rows[ref - table->first];
	return true;
}

static void
prefetch(JoinRun *join, uint64 ref, bool soon)
{
	const TableSource *table = (TableSource *) join->source;

	if (soon)
		join_prefetch_vector(join, table->rows[ref - table->first].vector);
	else
		__builtin_prefetch(&table->rows[ref - table->first]);
}

JoinSource *
join_open_table(JoinRun *join)
{
	TableSource *table = palloc0(sizeof *table);

	table->source =
		(JoinSource){sqrt(join->plan->rows), 1 - JOIN_TABLE_SHARE, search, fetch, prefetch};
	table->join = join;
	table->context =
		GenerationContextCreate(CurrentMemoryContext, "knn join rows", ALLOCSET_DEFAULT_SIZES);
	table->cells = (KbCells){.dims = join->desc.dims, .pass = scan_tiles, .argument = table};
	if (join_reads_spool(join->plan))
		tuplestore_alloc_read_pointer(join->spool.store, EXEC_FLAG_REWIND);
	return &table->source;
}
