/*
 * A tile: the rows of one cell, in interleaved blocks, as a batch of queries scans them. A real
 * vector is an SQ8 code of its residual from the cell's centroid; a bit vector is itself.
 */
#ifndef KB_CORE_SEARCH_TILE_H
#define KB_CORE_SEARCH_TILE_H

#include "core/math/distance.h"
#include "core/quantize/quantize.h"

#define KB_TILE_MAX_DIMS 16000

/* Never written. As constants they would take space in the library's file. */
extern double kb_zeros[KB_TILE_MAX_DIMS];
extern float kb_float_zeros[KB_TILE_MAX_DIMS];

typedef struct KbTile
{
	KbMetric metric;
	int length;    /* of a vector, in numbers or bits */
	int words;     /* of a code */
	int row_words; /* with its trailer */
	int count;
	uint64_t *refs; /* the caller's name for each row */
	float *blocks;

	/* Real vectors. */
	const double *centroid;
	double radius;       /* no row is further from the centroid */
	double unit;         /* of the floats in the trailers */
	double widest_error; /* in that unit */
	double offset;       /* the centroid's length */

	/*
	 * Are the residuals about as long as the vectors, as in most cells of embeddings? Then a query
	 * is rounded as finely whole as it is as a residual, and lengths are measured from zero.
	 */
	bool loose;
	float *zero; /* if so, the zero vector's residual, in the unit */
} KbTile;

/* The rows of a tile that stays in the processor's cache, for codes of this many bytes. */
static inline int
kb_tile_rows(int code_bytes)
{
	return (384 * 1024 / (code_bytes + 16) / KB_BLOCK_POINTS + 4) * KB_BLOCK_POINTS;
}

/* There is no destructor: the allocator reclaims the memory as a whole. */
extern KbTile kb_tile_new(const KbAllocator *allocator, KbMetric metric, int length, int capacity);

/* Empties the tile. The centroid must outlive its use. */
extern void kb_tile_start(KbTile *tile, const double *centroid, double radius);

/* Adds a row from its bits, or from its point, which is within `error` of the row's own. */
extern void kb_tile_add(KbTile *tile, uint64_t ref, const void *data, double error);

/* Adds a row from a code of this coder, with the tile's centroid. `scratch` holds a point. */
extern void kb_tile_add_code(KbTile *tile, uint64_t ref, const KbCoder *coder, const KbCode *code,
							 double *scratch);

/* Writes the residuals of one block of real vectors, in the tile's unit, as a block of floats. */
extern void kb_tile_expand(const KbTile *tile, int first_row, float *out);

static inline const float *
kb_tile_block(const KbTile *tile, int row)
{
	return tile->blocks + (size_t) (row / KB_BLOCK_POINTS) * KB_BLOCK_POINTS * tile->row_words;
}

/* One of the floats that follow a row's levels, for this row and the rest of its block. */
static inline const float *
kb_tile_trailers(const KbTile *tile, int row, int field)
{
	return kb_tile_block(tile, row) + (size_t) (tile->words + field) * KB_BLOCK_POINTS +
		   row % KB_BLOCK_POINTS;
}

/*
 * Single precision moves a squared distance between residuals by at most this share of the sum of
 * their squared lengths.
 */
static inline double
kb_tile_drift(int dims)
{
	return 1.2e-7 * (dims / 8.0 + 24 + 8 * sqrt(dims));
}

#endif
