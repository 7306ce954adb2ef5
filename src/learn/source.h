/* Labelled vectors in a user's table, read through SPI with the caller's rights. */
#ifndef KB_LEARN_SOURCE_H
#define KB_LEARN_SOURCE_H

#include "access/reader.h"
#include "core/math/distance.h"
#include "core/math/rowset.h"
#include "access/classes.h"
#include "access/names.h"

/* A float8[] or a bitvec, wherever it lies. */
typedef struct KnnPoint
{
	const void *data;
	int bytes;
	int length; /* in dimensions, or in bits */
} KnnPoint;

/* The `char *` fields are SQL text. */
typedef struct KnnSource
{
	Oid table;
	const char *table_name; /* not SQL */
	List *columns;          /* the features' names */
	const char *schema;     /* the extension's */
	Oid bitvec_type;
	bool bits;
	const char *vector;
	const char *label; /* NULL::float8 where there is no label */
	const char *id;    /* or NULL */
	const char *filter;
	KbClasses *classes; /* NULL for regression targets */
} KnnSource;

/* `features` is one vector column, or a list of numeric columns; it lists KbColumn pointers. */
extern KnnSource *knn_source_of_columns(FunctionCallInfo fcinfo, Oid table, List *features);
extern KnnSource *knn_source(FunctionCallInfo fcinfo, Oid table, const char *features);
extern void knn_source_set_label(KnnSource *source, const char *label, bool target);

extern Oid knn_vector_type(const KnnSource *source);
extern KnnPoint knn_point(const KnnSource *source, Datum vector);
extern Datum knn_point_array(const double *x, int dims);

/* Raises an error that names the column, for NaN or infinity. */
extern void knn_check_number(const char *column, double x);

/* Until the caller pops it, adds the source's table and column to any error. */
extern void knn_push_error_context(ErrorContextCallback *entry, const KnnSource *source);

/* A query given as text, as a datum of the source's vector type. */
extern Datum knn_parse_vector(const KnnSource *source, const text *literal);

/* A label as the core holds it: its class number, or the target itself. */
extern double knn_value(const KnnSource *source, Datum label);

/* SELECT `first`, the label and the id, if any, from the rows that can vote. */
extern char *knn_source_sql(const KnnSource *source, const char *first);

/* A source's rows in memory. */
typedef struct KnnRows
{
	KbRowSet *set; /* NULL if there are none */
	int length;
	int64 seen;
} KnnRows;

/*
 * Reads the source into the current context. If it has more than `most` distinct rows, or they
 * need more than `memory` bytes to search, the set is a sample, which is good only if `sample`.
 */
extern KnnRows knn_source_load(const KnnSource *source, size_t memory, int most, bool sample);

#endif
