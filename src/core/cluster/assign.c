/* The assignment step of k-means, tiled like a matrix product. */
#include "core/cluster/assign.h"

#include "core/simd/blocks.h"

/* Points that meet a block at a time. */
#define TILE 64

/* From this many dimensions, points are quantized to bytes: the rounding errors average out. */
#define BYTE_DIMS 48

/* Past the end, the last centroid is repeated to fill its block. */
static int
listed(const int *list, int at, int count)
{
	at = at < count ? at : count - 1;
	return list ? list[at] : at;
}

/* Writes a point as block_distances takes it: as floats, or as bytes measured from `origin`. */
static void
prepare(bool bytes, const float *x, const float *origin, int dims, bool for_block, float *out)
{
	if (bytes)
		kb_kernels->to_bytes(x, origin, dims, for_block, out);
	else
		memcpy(out, x, sizeof(float) * dims);
}

void
kb_label_nearest(const KbAllocator *allocator, KbPoints points, const float *centroids,
				 const int *list, int count, int *label)
{
	const int dims = points.dims, padded = (int) kb_padded(count);
	const bool bytes = dims >= BYTE_DIMS;
	const KbBlockScore score = bytes             ? KB_BYTES_L2
							   : points.portable ? KB_POINTS_L2
												 : KB_POINTS_L2_FUSED;
	const int words = bytes ? (dims + 3) / 4 + KB_BYTE_TRAILER : dims;
	char *memory = allocator->alloc(sizeof(float) * ((size_t) words * (padded + TILE) + dims) + 64);
	float *blocks = (float *) (memory + -(uintptr_t) memory % 64);
	float *tile = blocks + (size_t) words * padded;
	float *origin = tile + (size_t) words * TILE;
	const int step = count / 16 + 1, used = (count + step - 1) / step;

	/* The mean of a few centroids is a good enough origin for quantizing. */
	for (int c = 0; c < count && bytes; c += step)
		for (int i = 0; i < dims; i++)
			origin[i] += centroids[(size_t) listed(list, c, count) * dims + i] / (float) used;
	for (int c = 0; c < padded; c++)
	{
		if (c < count)
			prepare(bytes, centroids + (size_t) listed(list, c, count) * dims, origin, dims, true,
					tile);
		kb_block_put(blocks, words, c, tile);
	}

	for (int first = 0; first < points.count; first += TILE)
	{
		const int rows = points.count - first < TILE ? points.count - first : TILE;
		float distances[TILE * KB_BLOCK_POINTS];
		int32_t least[TILE];

		allocator->check_interrupts();
		for (int r = 0; r < rows; r++)
			prepare(bytes, kb_point(&points, first + r), origin, dims, false,
					tile + (size_t) r * words);
		for (int c = 0; c < count; c += KB_BLOCK_POINTS)
		{
			kb_kernels->block_distances(score, tile, rows, blocks + (size_t) c * words, words,
										distances);
			kb_kernels->keep_nearest(distances, rows, c, least, label + first);
		}
	}
	for (int i = 0; i < points.count; i++)
		label[i] = listed(list, label[i], count);
	allocator->release(memory);
}
