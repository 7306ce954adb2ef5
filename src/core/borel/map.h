/*
 * A fitted reduction, as it is stored and used in place.
 *
 *     header   KbMap, 32 bytes
 *
 *     quantiles:
 *     double   knots[dims][count]
 *
 *     cells:
 *     double   origin[dims], unit[dims]   a coordinate is scaled to (x/2 - origin/2) / unit
 *     float    mix                        if `mixed`: a dims x dims matrix, applied next
 *     float    centroids                    `count` points in that space, in key order
 *     float    means                      each cell's mean, scaled by `plain_unit` throughout
 *     float    spread[count]              how far a cell's rows lie from it, per coordinate
 *
 * mix, centroids and means are interleaved blocks (core/simd/blocks.h). A vector belongs to the
 * nearest centroid. Each cell owns an equal run of keys and uses its middle half, so that on the
 * line a row is nearer to its own cell than to the next.
 */
#ifndef KB_CORE_BOREL_MAP_H
#define KB_CORE_BOREL_MAP_H

#include "core/borel/cover.h"
#include "core/borel/key.h"

#define KB_MAP_FORMAT 1
#define KB_MAP_MAX_DIMS 16000
#define KB_MAP_MAX_CELLS 4096
#define KB_MAP_MAX_MIXED_DIMS 256

typedef enum KbMapKind
{
	KB_MAP_QUANTILES = 1,
	KB_MAP_CELLS
} KbMapKind;

/* The two Euclidean distances that a map of cells can search by. */
typedef enum KbMapSpace
{
	KB_SPACE_PLAIN,  /* between the vectors as they are */
	KB_SPACE_FITTED, /* after scaling and mixing */
	KB_SPACES
} KbMapSpace;

typedef struct KbMap
{
	uint32_t varlena_header; /* the server's length word */
	uint16_t format;
	uint8_t kind;
	uint8_t mixed;
	int32_t dims;
	int32_t count;              /* knots or cells */
	uint16_t visits[KB_SPACES]; /* how many cells held the ten nearest rows, in the sample */
	int32_t classes;            /* 0 if fitted without labels */
	double plain_unit;
	double data[];
} KbMap;

/* Where the arrays of a map of cells lie. */
typedef struct KbMapParts
{
	double *origin;
	double *unit;
	float *mix; /* or NULL */
	float *centroids;
	float *means;
	float *spread;
} KbMapParts;

extern size_t kb_map_bytes(const KbMap *header);
extern KbMapParts kb_map_parts(const KbMap *map);

/* NULL if these bytes are a map that is safe to use, and otherwise what is wrong with them. */
extern const char *kb_map_fault(const KbMap *map, size_t bytes);

/* The scale of a quantile map's coordinates from `first` on. */
extern KbUnitScale kb_map_ranks(const KbMap *map, int first);

extern uint64_t kb_map_key(const KbMap *map, const double *x, const KbAllocator *allocator);

/* x in the space where the map keeps neighbours together: ranks in [0, 1), for quantiles. */
extern void kb_map_transform(const KbMap *map, const double *x, double *out,
							 const KbAllocator *allocator);

/* The rest is for maps of cells. */

/* Holds scaled coordinates, and so every sum of squares, inside single precision. */
static inline float
kb_map_clamp(double x)
{
	x = x < 0x1p50 ? x : 0x1p50;
	return (float) (x > -0x1p50 ? x : -0x1p50);
}

/* Halving first keeps the difference finite. */
static inline float
kb_map_scale(double x, double origin, double unit)
{
	return kb_map_clamp((x / 2 - origin / 2) / unit);
}

/* out = x times `mix`, which may be NULL for the identity. out has kb_padded(dims) places. */
extern void kb_map_mix(const float *mix, int dims, const float *x, float *out);

/*
 * The keys of the query's own cell and of the nearest others, `cells` <= map->count in all.
 * Writes at most that many ranges, ascending and with gaps between them, and returns their number.
 */
extern int kb_map_near(const KbMap *map, KbMapSpace space, const double *query, int cells,
					   KbKeyRange *ranges, const KbAllocator *allocator);

#endif
