/* Filling a tile from vectors, or from the codes that an index stores. */
#include "core/search/tile.h"

#include "core/simd/blocks.h"

/* Covers squares that underflow in single precision, as a length in the tile's unit. */
#define LOST_SQUARES 1e-16

/* Up to this error, in the tile's unit, its square fits a float. Beyond it a row has no bounds. */
#define LARGEST_ERROR 1e15

/* In fewer dimensions, rounding a query for each tile costs little. */
#define LOOSE_DIMS 96

double kb_zeros[KB_TILE_MAX_DIMS];
float kb_float_zeros[KB_TILE_MAX_DIMS];

KbTile
kb_tile_new(const KbAllocator *allocator, KbMetric metric, int length, int capacity)
{
	const bool bits = kb_metric_on_bits(metric);
	const int words = bits ? (length + 31) / 32 : (length + 3) / 4;
	const int row_words = words + (bits ? metric == KB_JACCARD : KB_CODE_TRAILER);
	char *memory = allocator->alloc(kb_padded(capacity) * row_words * sizeof(float) + 64);

	return (KbTile){.metric = metric,
					.length = length,
					.words = words,
					.row_words = row_words,
					.refs = allocator->alloc(sizeof(uint64_t) * (capacity + 1)),
					.blocks = (float *) (memory + -(uintptr_t) memory % 64),
					.zero = bits ? NULL : allocator->alloc(sizeof(float) * length)};
}

void
kb_tile_start(KbTile *tile, const double *centroid, double radius)
{
	tile->count = 0;
	tile->widest_error = 0;
	tile->centroid = centroid;
	tile->radius = radius;
	tile->unit = kb_unit_of(fmin(radius, KB_LARGEST));
	tile->loose = false;
	if (tile->zero != NULL)
		tile->offset = kb_float_distance(KB_L2, centroid, kb_zeros, tile->length);
}

/* The first row, whose residual has this length, stands for all. Only speed depends on it. */
static void
choose_origin(KbTile *tile, double length)
{
	tile->loose = tile->metric != KB_L1 && tile->length >= LOOSE_DIMS && length < KB_LARGEST &&
				  length > 1 / KB_LARGEST && tile->offset <= 2 * length &&
				  tile->radius <= 4 * length;
	if (tile->loose)
		kb_kernels->narrow(kb_zeros, tile->centroid, 1 / tile->unit, tile->length, tile->zero);
}

/* Stores `bytes` bytes as the words of the next row, which lie `stride` apart from `lane`. */
static inline void
put_words(float *lane, int stride, const uint8_t *data, int bytes)
{
	uint32_t last = 0;
	int w = 0;

#pragma GCC unroll 8
	for (; w < bytes / 4; w++)
		memcpy(lane + (size_t) w * stride, data + (size_t) 4 * w, 4);
	for (int i = 4 * w; i < bytes; i++)
		((uint8_t *) &last)[i % 4] = data[i];
	if (4 * w < bytes)
		memcpy(lane + (size_t) w * stride, &last, 4);
}

static inline double
square_from(const KbTile *tile, const float *origin, const uint8_t *levels, double low, double step)
{
	return kb_kernels->code_sum(KB_SUM_SQUARES, origin, levels, NULL, (float) low, (float) step,
								tile->length);
}

/* Adds a row that is within `error` of centroid + low + step * levels. */
static void
add_levels(KbTile *tile, uint64_t ref, const uint8_t *levels, double low, double step, double error)
{
	const int dims = tile->length;
	const double scale = 1 / tile->unit, diagonal = tile->metric == KB_L1 ? dims : sqrt(dims);
	float *lane = tile->blocks + kb_block_index(tile->row_words, tile->count, 0);
	float trailer[KB_CODE_TRAILER] = {[KB_CODE_ERROR] = NAN};

	low *= scale;
	step *= scale;
	error = error * scale * 1.001 + (4e-7 * (fabs(low) + 256 * step) + LOST_SQUARES) * diagonal;
	if (tile->count == 0 && error < LARGEST_ERROR)
		choose_origin(tile,
					  sqrt(square_from(tile, kb_float_zeros, levels, low, step)) * tile->unit);
	if (tile->loose)
		error += 4e-7 * tile->offset * scale;
	if (!(error <= tile->widest_error))
		tile->widest_error = error < LARGEST_ERROR ? error : INFINITY;
	if (error < LARGEST_ERROR)
	{
		const double square =
			square_from(tile, tile->loose ? tile->zero : kb_float_zeros, levels, low, step);

		trailer[KB_CODE_LOW] = (float) low;
		trailer[KB_CODE_STEP] = (float) step;
		trailer[KB_CODE_BASE] = (float) (square * (1 - kb_tile_drift(dims)) - error * error);
		trailer[KB_CODE_ERROR] = (float) error;
	}
	put_words(lane, KB_BLOCK_POINTS, levels, dims);
	for (int i = 0; i < KB_CODE_TRAILER; i++)
		lane[(size_t) (tile->words + i) * KB_BLOCK_POINTS] = trailer[i];
	tile->refs[tile->count++] = ref;
}

static void
add_bits(KbTile *tile, uint64_t ref, const uint8_t *bits)
{
	const int bytes = (tile->length + 7) / 8, row = tile->count++;
	float *lane =
		tile->blocks + (size_t) (row - row % KB_BLOCK_ROWS) * tile->row_words + row % KB_BLOCK_ROWS;

	put_words(lane, KB_BLOCK_ROWS, bits, bytes);
	if (tile->metric == KB_JACCARD)
		lane[(size_t) tile->words * KB_BLOCK_ROWS] = (float) kb_kernels->ones(bits, bytes);
	tile->refs[row] = ref;
}

void
kb_tile_add(KbTile *tile, uint64_t ref, const void *data, double error)
{
	union
	{
		KbCode code;
		uint8_t bytes[sizeof(KbCode) + KB_TILE_MAX_DIMS];
	} out;

	if (kb_metric_on_bits(tile->metric))
	{
		add_bits(tile, ref, data);
		return;
	}
	kb_encode_residual(&(KbCoder){tile->length, tile->metric == KB_L1}, tile->centroid, data,
					   &out.code);
	add_levels(tile, ref, out.code.level, out.code.low, out.code.step, out.code.error + error);
}

void
kb_tile_add_code(KbTile *tile, uint64_t ref, const KbCoder *coder, const KbCode *code,
				 double *scratch)
{
	/* A code on a grid is measured from zero, where a query could not be rounded finely enough. */
	if (signbit(code->step))
		kb_tile_add(tile, ref, scratch, kb_decode(coder, tile->centroid, code, scratch));
	else
		add_levels(tile, ref, code->level, code->low, code->step,
				   code->error +
					   (kb_low_bits(coder, code) ? code->step / 2 * kb_diagonal(coder) : 0));
}

void
kb_tile_expand(const KbTile *tile, int first_row, float *restrict out)
{
	const float *block = kb_tile_block(tile, first_row);
	const float *low = kb_tile_trailers(tile, first_row, KB_CODE_LOW);
	const float *step = kb_tile_trailers(tile, first_row, KB_CODE_STEP);

	for (size_t i = 0; i < (size_t) tile->length; i++)
	{
		const uint8_t *levels = (const uint8_t *) (block + i / 4 * KB_BLOCK_POINTS) + i % 4;

		for (size_t row = 0; row < KB_BLOCK_POINTS; row++)
			out[i * KB_BLOCK_POINTS + row] = low[row] + step[row] * (float) levels[4 * row];
	}
}
