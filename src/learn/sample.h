/* The sample of a training table on which a model is chosen. */
#ifndef KB_LEARN_SAMPLE_H
#define KB_LEARN_SAMPLE_H

#include "core/learn/examples.h"
#include "learn/columns.h"

typedef struct KnnSample
{
	MemoryContext context; /* holds all of it */
	KbRowSet *set;
	KbExamples examples;
	KbDuplicates duplicates;
	double sampled_rows;

	/* Of the whole table. */
	int64 rows;
	KbClasses *classes; /* NULL for a regression */
	double *class_rows; /* by class number */
} KnnSample;

/* What the sample may take, and as much again for each step of the choice. */
extern size_t knn_training_memory(void);

/* Raises an error if the table has no row to learn from. */
extern KnnSample *knn_sample(Oid table, const KnnSchema *schema, bool regression);

#endif
