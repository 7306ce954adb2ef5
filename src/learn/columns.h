/*
 * A model's columns, and the one way to read them: training rows, test rows and queries all become
 * points here. A point has a double for each number or category, with NaN for NULL.
 */
#ifndef KB_LEARN_COLUMNS_H
#define KB_LEARN_COLUMNS_H

#include "learn/training_reader.h"

/* Stored in models: append only. */
typedef enum KnnKind
{
	KNN_UNUSED,
	KNN_NUMBER,
	KNN_CATEGORY,
	KNN_DATE, /* days, the day of the week and of the year, and the time of day */
	KNN_VECTOR,
	KNN_BITS /* packed if it is the only feature, or else a 0 or 1 for each */
} KnnKind;

#define KNN_DATE_WIDTH 4

typedef struct KnnColumn
{
	const char *name;
	const char *type;   /* for knn_features */
	const char *reason; /* likewise */
	double importance;  /* likewise */
	KnnKind kind;
	int width;      /* its coordinates in a point */
	bool constant;  /* it keeps its place in a vector query, but a row need not have it */
	bool from_text; /* trained on text, so that text which is no number or date is NULL */
	bool european;  /* text has decimal commas, or dates with the day first */
} KnnColumn;

typedef struct KnnSchema
{
	KnnColumn *columns; /* the features among them are in the order of a point's coordinates */
	int count;
	KnnColumn label;
	bool skips_nulls; /* a row with a NULL feature is no point */

	/* Set by knn_measure_schema. */
	int features;
	int dims;
	bool bits; /* are points packed bits? */
} KnnSchema;

extern void knn_measure_schema(KnnSchema *schema);

/* The number of values in a query: a date counts as one. */
extern int knn_query_length(const KnnSchema *schema);

/* Reads a schema's features from rows of one type. */
typedef struct KnnBinding KnnBinding;

/* Matches the features by name. Lives in the current memory context. */
extern KnnBinding *knn_bind(const KnnSchema *schema, TupleDesc descriptor);

/* The place in the row of the schema's column i, or -1. */
extern int knn_bound_position(const KnnBinding *binding, int i);

/* The point lasts until the next call, and while the row does. Its data is NULL if there is none.
 */
extern KnnPoint knn_read_point(KnnBinding *binding, const Datum *values, const bool *nulls);

/* A row of a training or test table. */
typedef struct KnnExample
{
	KnnPoint point;
	Datum label; /* a regression's is a float8 */
	NullableDatum id;
} KnnExample;

typedef struct KnnExampleScan
{
	Oid table;
	bool regression;
	const char *label; /* SQL, or NULL for the schema's label column */
	const char *id;    /* SQL, or NULL */

	/* Runs in a memory context that is reset after each row. */
	void (*callback)(void *state, const KnnExample *example);
	void *state;
} KnnExampleScan;

/* Reads every row that has a label. */
extern void knn_scan_examples(const KnnSchema *schema, const KnnExampleScan *scan);

/* Can the type be read as KNN_NUMBER, other than through its text? */
extern bool knn_is_quantity_type(Oid base_type);

#endif
