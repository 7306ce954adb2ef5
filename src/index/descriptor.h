/*
 * The index descriptor: the layouts and random maps that follow from an index's parameters. Cells
 * above the leaves hold real vectors whatever the indexed type.
 */
#ifndef KB_INDEX_DESCRIPTOR_H
#define KB_INDEX_DESCRIPTOR_H

#include "core/quantize/cube.h"
#include "storage/write.h"
#include "types/distance_functions.h"

#define KANN_MAX_REPEATS 8
#define KANN_MAX_SKETCH_BITS 2048
#define KANN_AUTOMATIC (-1)

/* Cells between the root and the leaves split early, so that a search reads few rows of them. */
#define KANN_BRANCH_ROWS 768

/* An operator class has its distance as its one support function. */
#define KANN_DISTANCE_PROC 1

typedef struct KannDescriptor
{
	KannParams params;
	const KbDistanceFunction *function;
	int filter_words; /* that a row's filter columns take */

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
	int rung_words;                 /* all repetitions, side by side */
	bool weighted;                  /* is each sketch followed by the vector's count of ones? */
	const KbSubstrings *substrings; /* NULL if there are no substring tables */
} KannDescriptor;

typedef struct KannIndex
{
	KannStore store;
	const KannDescriptor *desc; /* valid to the end of the transaction */
	Relation heap;              /* NULL where rows must not be read from it */
} KannIndex;

/* Called once, when the library loads. */
extern void kann_init_descriptor_cache(void);

/* The descriptor of the operator class. Raises an error, with the remedy, if there is none. */
extern const KbDistanceFunction *kann_index_function(Relation index);

extern KannIndex kann_index_open(Relation relation, Relation heap);

/* Reads the metapage again. */
extern void kann_index_refresh(KannIndex *index);

/* These change the parameters, and so the descriptor, in memory only. */
extern void kann_index_set_params(KannIndex *index, KannParams params);
extern void kann_index_set_length(KannIndex *index, int length);

/* Do cells of this level hold bit vectors? */
static inline bool
kann_holds_bits(const KannDescriptor *desc, int level)
{
	return level == 0 && kb_metric_on_bits(desc->metric);
}

/* For a cell of real vectors. */
static inline const KbCoder *
kann_coder(const KannDescriptor *desc, int level)
{
	return level == 0 ? &desc->coder : &desc->inner_coder;
}

/* Of a vector's doubles or bits. */
static inline size_t
kann_data_bytes(const KannDescriptor *desc)
{
	return kb_metric_on_bits(desc->metric) ? (size_t) desc->code_bytes
										   : sizeof(double) * desc->dims;
}

#endif
