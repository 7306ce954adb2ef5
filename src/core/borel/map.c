/* Checking a stored map, and computing keys and key ranges from it. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/borel/map.h"
#include "core/simd/blocks.h"

_Static_assert(sizeof(KbMap) == 32, "the header is stored");

/* A position in a cell: its relative distance to the two adjacent cells, then a Z-order key. */
#define SLAB_BITS 4
#define BOX_BITS 34

static size_t
float_count(const KbMap *map)
{
	return ((map->mixed ? kb_padded(map->dims) : 0) + 2 * kb_padded(map->count)) * map->dims +
		   map->count;
}

size_t
kb_map_bytes(const KbMap *header)
{
	if (header->kind == KB_MAP_QUANTILES)
		return sizeof(KbMap) + sizeof(double) * header->dims * header->count;
	return sizeof(KbMap) + sizeof(double) * 2 * header->dims + sizeof(float) * float_count(header);
}

KbMapParts
kb_map_parts(const KbMap *map)
{
	KbMapParts parts = {.origin = (double *) map->data};

	parts.unit = parts.origin + map->dims;
	parts.centroids = (float *) (parts.unit + map->dims);
	if (map->mixed)
	{
		parts.mix = parts.centroids;
		parts.centroids += kb_padded(map->dims) * map->dims;
	}
	parts.means = parts.centroids + kb_padded(map->count) * map->dims;
	parts.spread = parts.means + kb_padded(map->count) * map->dims;
	return parts;
}

static bool
header_is_valid(const KbMap *map)
{
	if (map->dims < 1 || map->dims > KB_MAP_MAX_DIMS)
		return false;
	if (map->kind == KB_MAP_QUANTILES)
		return map->count >= 2 && map->count <= KB_MAX_KNOTS && !map->mixed && map->classes == 0;
	return map->kind == KB_MAP_CELLS && map->count >= 1 && map->count <= KB_MAP_MAX_CELLS &&
		   map->mixed <= (map->dims <= KB_MAP_MAX_MIXED_DIMS) && map->classes >= 0 &&
		   map->visits[KB_SPACE_PLAIN] > 0 && map->visits[KB_SPACE_FITTED] > 0;
}

static bool
knots_are_valid(const KbMap *map)
{
	for (int i = 0; i < map->dims * map->count; i++)
		if (!isfinite(map->data[i]) || (i % map->count > 0 && map->data[i] < map->data[i - 1]))
			return false;
	return true;
}

static bool
cells_are_valid(const KbMap *map)
{
	const KbMapParts parts = kb_map_parts(map);
	const float *floats = map->mixed ? parts.mix : parts.centroids;
	bool valid = map->plain_unit > 0 && map->plain_unit <= DBL_MAX;

	for (int i = 0; i < map->dims; i++)
		valid &= isfinite(parts.origin[i]) && parts.unit[i] > 0 && parts.unit[i] <= DBL_MAX;
	for (size_t i = 0, count = float_count(map); i < count; i++)
		valid &= fabsf(floats[i]) <= kb_map_clamp(DBL_MAX);
	for (int cell = 0; cell < map->count; cell++)
		valid &= parts.spread[cell] > 0;
	return valid;
}

const char *
kb_map_fault(const KbMap *map, size_t bytes)
{
	if (bytes < sizeof(KbMap))
		return "The value is cut short.";
	if (map->format != KB_MAP_FORMAT)
		return "The value has a format version that this release cannot read.";
	if (!header_is_valid(map))
		return "A header field is out of range.";
	if (bytes != kb_map_bytes(map))
		return "The length does not match the header.";
	if (!(map->kind == KB_MAP_QUANTILES ? knots_are_valid(map) : cells_are_valid(map)))
		return "A number is out of range or out of order.";
	return NULL;
}

void
kb_map_mix(const float *mix, int dims, const float *x, float *out)
{
	if (mix == NULL)
	{
		memcpy(out, x, dims * sizeof(float));
		return;
	}
	kb_block_scores(KB_POINTS_DOT, x, mix, dims, dims, out);
	for (int i = 0; i < dims; i++)
		out[i] = kb_map_clamp(out[i]);
}

/* x, scaled and mixed. The result is followed by `extra` free floats. */
static float *
embed(const KbMap *map, const double *x, size_t extra, const KbAllocator *allocator)
{
	const KbMapParts parts = kb_map_parts(map);
	const size_t width = kb_padded(map->dims);
	float *point = allocator->alloc((2 * width + extra) * sizeof(float));
	float *scaled = point + width + extra;

	for (int i = 0; i < map->dims; i++)
		scaled[i] = kb_map_scale(x[i], parts.origin[i], parts.unit[i]);
	kb_map_mix(parts.mix, map->dims, scaled, point);
	return point;
}

static uint64_t
cell_width(const KbMap *map)
{
	return ((uint64_t) 1 << KB_KEY_BITS) / map->count;
}

static uint64_t
cell_key(const KbMap *map, const double *x, const KbAllocator *allocator)
{
	static const KbUnitScale squeeze = {.kind = KB_UNIT_SQUEEZE};
	const KbMapParts parts = kb_map_parts(map);
	float *point = embed(map, x, kb_padded(map->count), allocator);
	float *distances = point + kb_padded(map->dims);
	double *offset = allocator->alloc(map->dims * sizeof(double));

	kb_block_scores(KB_POINTS_L2, point, parts.centroids, map->dims, map->count, distances);

	int cell = kb_kernels->argmin(distances, map->count);
	double before = distances[cell - (cell > 0)], after = distances[cell + (cell + 1 < map->count)];
	uint64_t slab = (uint64_t) (before / (before + after + DBL_MIN) * (1 << SLAB_BITS));

	slab -= slab >> SLAB_BITS;
	for (int i = 0; i < map->dims; i++)
		offset[i] = ((double) point[i] - parts.centroids[kb_block_index(map->dims, cell, i)]) /
					parts.spread[cell];

	uint64_t place =
		slab << BOX_BITS | kb_key(&squeeze, offset, map->dims) >> (KB_KEY_BITS - BOX_BITS);
	uint64_t width = cell_width(map);

	allocator->release(point);
	allocator->release(offset);
	return cell * width + width / 4 + place * (width >> (SLAB_BITS + BOX_BITS + 1));
}

KbUnitScale
kb_map_ranks(const KbMap *map, int first)
{
	return (KbUnitScale){.kind = KB_UNIT_RANKS,
						 .stride = map->count,
						 .knots = map->data + (size_t) first * map->count};
}

uint64_t
kb_map_key(const KbMap *map, const double *x, const KbAllocator *allocator)
{
	if (map->kind == KB_MAP_CELLS)
		return cell_key(map, x, allocator);

	KbUnitScale scale = kb_map_ranks(map, 0);

	return kb_key(&scale, x, map->dims);
}

void
kb_map_transform(const KbMap *map, const double *x, double *out, const KbAllocator *allocator)
{
	if (map->kind == KB_MAP_QUANTILES)
	{
		for (int i = 0; i < map->dims; i++)
		{
			KbUnitScale scale = kb_map_ranks(map, i);

			out[i] = kb_key_value(kb_key(&scale, x + i, 1));
		}
		return;
	}

	float *point = embed(map, x, 0, allocator);

	for (int i = 0; i < map->dims; i++)
		out[i] = point[i];
	allocator->release(point);
}

int
kb_map_near(const KbMap *map, KbMapSpace space, const double *query, int cells, KbKeyRange *ranges,
			const KbAllocator *allocator)
{
	const KbMapParts parts = kb_map_parts(map);
	const uint64_t width = cell_width(map);
	float *point = embed(map, query, kb_padded(map->count), allocator);
	float *distances = point + kb_padded(map->dims);
	int count = 0;

	/* A stored row must be found by its own vector, in either space. */
	kb_block_scores(KB_POINTS_L2, point, parts.centroids, map->dims, map->count, distances);

	int own = kb_kernels->argmin(distances, map->count);

	if (space == KB_SPACE_PLAIN)
	{
		for (int i = 0; i < map->dims; i++)
			point[i] = kb_map_scale(query[i], parts.origin[i], map->plain_unit);
		kb_block_scores(KB_POINTS_L2, point, parts.means, map->dims, map->count, distances);
	}

	/* No real distance is infinite, so that marks the chosen cells. */
	distances[own] = INFINITY;
	for (int chosen = 1; chosen < cells; chosen++)
		distances[kb_kernels->argmin(distances, map->count)] = INFINITY;
	for (int cell = 0; cell < map->count; cell++)
	{
		if (distances[cell] != INFINITY)
			continue;
		if (count == 0 || ranges[count - 1].last + 1 != cell * width)
			ranges[count++].first = cell * width;
		ranges[count - 1].last = (cell + 1) * width - 1;
	}
	allocator->release(point);
	return count;
}
