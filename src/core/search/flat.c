/* A flat index of rows in memory: the tiles of batch.h, which every query scans. */
#include "core/search/flat.h"

#include "core/cluster/points.h"

/* A search gives up when its queries have this many candidates, as when very many rows tie. */
#define MAX_CANDIDATES (1 << 22)

struct KbFlat
{
	KbBatch batch; /* first, so that its callback can find the rest */
	int bytes;
	int tile_count;
	KbTile *tiles;

	/* The last search. A slot holds a query, padded to whole words, then its point, and that
	 * rounded. */
	int k;
	size_t slot_bytes;
	char *slots;
	KbBatchQuery queries[KB_FLAT_QUERIES];
	int numbers[KB_FLAT_QUERIES];
	uint32_t *rows[KB_FLAT_QUERIES]; /* each query's candidates */
	int counts[KB_FLAT_QUERIES], capacities[KB_FLAT_QUERIES];
	int total;
	int last; /* the query that was last asked about */
};

/* The vector or, in `buffer`, its direction. NULL if it has no distances that can be bounded. */
static const double *
point_of(KbMetric metric, const double *x, int dims, double *buffer)
{
	const double widest = kb_kernels->widest_gap(x, kb_zeros, dims);

	if (metric == KB_COSINE)
		return kb_normalise(dims, x, widest, buffer);
	return widest <= KB_LARGEST ? x : NULL;
}

static void
keep_candidates(KbBatch *batch, KbBatchCandidate *candidates, int count)
{
	KbFlat *flat = (KbFlat *) batch;

	for (const KbBatchCandidate *c = candidates; c < candidates + count; c++)
	{
		uint32_t *old = flat->rows[c->query];
		const int length = flat->counts[c->query]++;

		if (length == flat->capacities[c->query])
		{
			flat->capacities[c->query] = 2 * length + 64;
			flat->rows[c->query] = batch->allocator->alloc(sizeof *old * (2 * length + 64));
			if (old != NULL)
			{
				memcpy(flat->rows[c->query], old, sizeof *old * length);
				batch->allocator->release(old);
			}
		}
		flat->rows[c->query][length] = (uint32_t) c->ref;
	}
	flat->total += count;
}

/* Fills a tile with these rows. False if one has distances but no bounds on them. */
static bool
fill_tile(KbTile *tile, const KbRow *rows, int first, int count, const double *centre,
		  double *buffer)
{
	const bool bits = kb_metric_on_bits(tile->metric);
	double radius = 0;

	for (int n = first; n < first + count && !bits; n++)
	{
		const double *point = point_of(tile->metric, rows[n].x, tile->length, buffer);

		if (point != NULL)
			radius = fmax(radius, kb_float_distance(KB_L2, point, centre, tile->length));
		else if (tile->metric != KB_COSINE)
			return false;
	}
	kb_tile_start(tile, centre, radius * (1 + 1e-9));
	for (int n = first; n < first + count; n++)
	{
		const void *data =
			bits ? rows[n].point : point_of(tile->metric, rows[n].x, tile->length, buffer);

		if (data != NULL)
			kb_tile_add(tile, n, data, 0);
	}
	return true;
}

/* The medians of a few rows' points. */
static const double *
find_centre(const KbAllocator *allocator, KbMetric metric, const KbRow *rows, int count, int dims)
{
	const void *items[KB_FRAME_ROWS];
	double *buffers = allocator->alloc(sizeof(double) * dims * KB_FRAME_ROWS);
	KbPoints sample = {KB_DOUBLES, dims, dims * (int) sizeof(double), KB_FRAME_ROWS, items};

	for (int64_t i = 0; i < KB_FRAME_ROWS; i++)
	{
		items[i] = point_of(metric, rows[i * count / KB_FRAME_ROWS].x, dims, buffers + i * dims);
		items[i] = items[i] != NULL ? items[i] : kb_zeros;
	}
	kb_points_frame(allocator, &sample, NULL);
	allocator->release(buffers);
	return sample.frame->origin;
}

KbFlat *
kb_flat_new(const KbAllocator *allocator, KbMetric metric, const KbRow *rows, int count, int bytes)
{
	const bool bits = kb_metric_on_bits(metric);
	const int length = bits ? 8 * bytes : bytes / (int) sizeof(double);
	const int each = kb_tile_rows(bits ? bytes : length);
	const double *centre = bits ? NULL : find_centre(allocator, metric, rows, count, length);
	KbFlat *flat = allocator->alloc(sizeof *flat);

	flat->batch = (KbBatch){allocator,
							metric,
							length,
							.ties = true,
							.queries = flat->queries,
							.resolve = keep_candidates};
	flat->bytes = bytes;
	flat->slot_bytes =
		((size_t) bytes + 7) / 8 * 8 * 2 + (bits ? 0 : kb_rounded_point_bytes(length));
	flat->slots = allocator->alloc(flat->slot_bytes * KB_FLAT_QUERIES);
	flat->tiles = allocator->alloc(sizeof(KbTile) * (count / each + 1));
	for (int first = 0; first < count; first += each)
	{
		KbTile *tile = &flat->tiles[flat->tile_count++];
		const int size = count - first < each ? count - first : each;

		allocator->check_interrupts();
		*tile = kb_tile_new(allocator, metric, length, size);
		if (!fill_tile(tile, rows, first, size, centre, (double *) flat->slots))
			return NULL;
	}
	return flat;
}

void
kb_flat_search(KbFlat *flat, const void *const *queries, int count, int k)
{
	KbBatch *batch = &flat->batch;
	const bool bits = kb_metric_on_bits(batch->metric);
	KbTopKEntry *entries;

	batch->count = flat->total = flat->last = 0;
	if (count == 0 || (int64_t) count * k > MAX_CANDIDATES / 4)
		return;
	flat->k = k;
	entries = batch->allocator->alloc(sizeof *entries * count * k);
	batch->candidate_capacity = count * (4 * k + 64);
	batch->candidates =
		batch->allocator->alloc(sizeof(KbBatchCandidate) * batch->candidate_capacity);
	for (int i = 0; i < count; i++)
	{
		const int at = batch->count;
		void *slot = memcpy(flat->slots + at * flat->slot_bytes, queries[i], flat->bytes);
		const double *point =
			bits ? NULL
				 : point_of(batch->metric, slot, batch->length, (double *) slot + batch->length);

		flat->queries[at] =
			(KbBatchQuery){point, NULL, slot, 0, INFINITY, {entries + (size_t) at * k, k}};
		if (point != NULL)
			flat->queries[at].whole =
				kb_round_point(point, batch->length, (char *) slot + 2 * (size_t) flat->bytes);
		flat->numbers[at] = at;
		flat->counts[at] = 0;
		batch->count += bits || point != NULL;
	}
	for (int t = 0; t < flat->tile_count && flat->total < MAX_CANDIDATES; t++)
		kb_batch_scan(batch, &(KbTileScan){&flat->tiles[t], t, flat->numbers, batch->count});
	kb_batch_flush(batch);
	if (flat->total >= MAX_CANDIDATES)
		batch->count = 0;
	batch->allocator->release(batch->candidates);
	batch->allocator->release(entries);
}

int
kb_flat_candidates(KbFlat *flat, const void *query, int k, const uint32_t **rows)
{
	for (int tried = 0; tried < flat->batch.count && k <= flat->k; tried++)
	{
		const int at = (flat->last + tried) % flat->batch.count;

		if (memcmp(flat->slots + at * flat->slot_bytes, query, flat->bytes) == 0)
		{
			flat->last = at;
			*rows = flat->rows[at];
			return flat->counts[at];
		}
	}
	return -1;
}
