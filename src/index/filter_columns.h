/*
 * How a row's filter columns, the index's columns after the first, are stored: as 32-bit words. The
 * first word has two flags for each column. Then each column has a key, and if its type is passed
 * by reference a copy of the value. The key is the value itself, or else a hash of its bytes.
 */
#ifndef KB_INDEX_FILTER_COLUMNS_H
#define KB_INDEX_FILTER_COLUMNS_H

#include "utils/rel.h"

#define KANN_MAX_FILTER_COLUMNS 16

/* The most words that one column takes. */
#define KANN_MAX_COLUMN_WORDS 27

typedef struct KannFilterColumn
{
	int16 typlen;
	bool byval;
	uint32 null_flag;
	uint32 omitted_flag; /* the value is too long to copy */
	int first_word;
	int key_words; /* 1, or 2 with the low one first */
	int words;     /* the key's and the copy's */
} KannFilterColumn;

/* Column 1 is the first filter column. */
extern KannFilterColumn kann_filter_column(Relation index, int column);

/* Of a row; 0 if the index has no filter column. */
extern int kann_filter_words(Relation index);

/* The key of a value that is not NULL, sign-extended. */
extern int64 kann_filter_key(const KannFilterColumn *column, Datum value);

/* Returns a row's words, in the current context. `values` and `isnull` include the vector. */
extern uint32 *kann_encode_filters(Relation index, const Datum *values, const bool *isnull);

/* A value that is neither NULL nor omitted, from its column's words. `copy` is MAXALIGNed. */
extern Datum kann_decode_filter(const KannFilterColumn *column, const uint32 *words, void *copy);

#endif
