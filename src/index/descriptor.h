/*
 * What follows from an index's shape: its layouts, its random maps, and how a value becomes a
 * row of a cell. Cells above the leaves hold real vectors whatever the indexed type.
 */
#ifndef KB_INDEX_DESCRIPTOR_H
#define KB_INDEX_DESCRIPTOR_H

#include "core/quantize/cube.h"
#include "core/math/distance.h"
#include "core/quantize/parity_table.h"
#include "storage/write.h"

#define KANN_MAX_REPEATS 8
#define KANN_MAX_SKETCH_BITS 2048
#define KANN_AUTOMATIC (-1)

/* Cells between the root and the leaves split early, so that a search reads few rows of them. */
#define KANN_BRANCH_ROWS 768

/* In the tag of a row set aside: it is a zero vector, not NULL. */
#define KANN_ZERO_VECTOR (1U << 16)

typedef struct KannDescriptor
{
	KannParams params;
	KbMetric metric;
	int dims;            /* of the points that rows are routed by */
	int cell_rows;       /* in a leaf that a build makes; one splits at twice as many */
	KbCoder inner_coder; /* above the leaves */
	KbCoder coder;       /* in leaves of real vectors */
	KannLayout layout[KANN_LEVELS];

	/* Bit vectors. A short one is its own fold, and has no other code and no ladder. */
	int code_bytes;
	bool is_short;
	int fold_words;
	int rung_words;         /* all repetitions, side by side */
	bool weighted;          /* is each sketch followed by the vector's count of ones? */
	KbParityTable **parity; /* [rung * repeats + repeat], each made when it is first needed */
} KannDescriptor;

typedef struct KannIndex
{
	KannStore store;
	const KannDescriptor *desc;
	Relation heap; /* NULL where rows must not be read from it */
} KannIndex;

/* A vector as the index sees it. */
typedef struct KannValue
{
	KannRef ref;
	const void *data;    /* its doubles or bits; NULL for doubles decoded from a cell */
	const double *point; /* where it is routed; NULL if it belongs aside */
	double recon_error;  /* how far the point may be from where it should be */
} KannValue;

extern KannIndex kann_index_open(Relation relation, Relation heap);

/* Reads the metapage again. */
extern void kann_index_refresh(KannIndex *index);

/* These give the index, in memory, the space of a shape, or for vectors like its first. */
extern void kann_index_set_params(KannIndex *index, KannParams given);
extern void kann_index_set_length(KannIndex *index, int length, const void *data);

/* Do cells of this level hold bit vectors? */
static inline bool
kann_holds_bits(const KannDescriptor *desc, int level)
{
	return level == 0 && kb_metric_on_bits(desc->metric);
}

static inline size_t
kann_data_bytes(const KannDescriptor *desc)
{
	return kb_metric_on_bits(desc->metric) ? (size_t) desc->code_bytes
										   : sizeof(double) * desc->dims;
}

/* Checks a datum, and returns its doubles or bits, detoasted in the current context. */
extern const void *kann_datum_data(KbMetric metric, Datum datum, int *length);

/* The same, for a datum that must have the index's length. */
extern const void *kann_index_data(const KannIndex *index, Datum datum);

/* The value may point into `data`, and into `buffer`, which has room for a point. */
extern KannValue kann_value(const KannDescriptor *desc, const void *data, double *buffer);

extern uint32 kann_hash(const KannDescriptor *desc, const void *data);
extern double kann_distance(KbMetric metric, const void *a, const void *b, int length);

/* Writes a row's image, but for its rungs, and widens the cell's ball. */
extern void kann_encode(const KannDescriptor *desc, int level, const double *centroid, KbBall *ball,
						const KannValue *value, char *tuple);

/* The value points into the image and the buffer. */
extern KannValue kann_decode(const KannDescriptor *desc, int level, const double *centroid,
							 const char *tuple, double *buffer);

/* The bits in a leaf's image. */
extern const uint8 *kann_tuple_bits(const KannDescriptor *desc, const char *tuple);

/* Writes rung_words words. */
extern void kann_sketch(const KannDescriptor *desc, int rung, const uint8 *bits, uint32 *sketch);

/* Completes a leaf's image for a cell whose ladder starts at `first_rung`, if it has one. */
extern void kann_encode_rungs(const KannDescriptor *desc, int first_rung, char *tuple);

#endif
