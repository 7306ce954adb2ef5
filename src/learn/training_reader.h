/* The training reader: labelled vectors in a user's table, read with the caller's rights. */
#ifndef KB_LEARN_TRAINING_READER_H
#define KB_LEARN_TRAINING_READER_H

#include "access/call.h"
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
typedef struct KnnReader
{
	Oid table;
	const char *table_name; /* not SQL */
	const char *column;     /* the features' name; not SQL */
	const char *table_sql;
	const char *schema; /* the extension's */
	Oid bitvec_type;
	bool bits;
	const char *vector;
	const char *label;   /* NULL::float8 where there is no label */
	const char *details; /* NULL, or two expressions of type text to show with each neighbour */
	const char *filter;
	KbClasses *classes; /* NULL for regression targets */
} KnnReader;

/* `features` names a vector column, or a numeric one. */
extern KnnReader *knn_reader(FunctionCallInfo fcinfo, Oid table, const char *features);
extern void knn_reader_set_label(KnnReader *reader, const char *label, bool target);

extern Oid knn_vector_type(const KnnReader *reader);
extern KnnPoint knn_view_point(const KbVectorType *type, Datum vector);
extern KnnPoint knn_point(const KnnReader *reader, Datum vector);

/* A bitvec or float8[], from its text. */
extern KnnPoint knn_parse_point(bool bits, const char *string);

/* A point as a new bitvec or float8[]. */
extern Datum knn_point_datum(bool bits, KnnPoint point);
extern Datum knn_point_array(const double *x, int dims);

/* Raises an error that names the column, for NaN or infinity. */
extern void knn_check_number(const char *column, double x);

/* Until the caller pops it, adds the reader's table and column to any error. */
extern void knn_push_error_context(ErrorContextCallback *entry, const KnnReader *reader);

/* A label as the core holds it: its class number, or the target itself. */
extern double knn_value(const KnnReader *reader, Datum label);

/* SELECT `first`, the label and the details, if any, from the rows that can vote. */
extern char *knn_reader_sql(const KnnReader *reader, const char *first);

/* A table's rows in memory. */
typedef struct KnnRows
{
	KbRowSet *set; /* NULL if there are none */
	int length;
} KnnRows;

/*
 * Reads the table into the current context. If it has rows that need more than `memory` bytes to
 * search, the set is a sample, which is good only if `sample`.
 */
extern KnnRows knn_reader_load(const KnnReader *reader, size_t memory, bool sample);

#endif
