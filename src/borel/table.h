/* Queries on a table that has a key column. */
#ifndef KB_BOREL_TABLE_H
#define KB_BOREL_TABLE_H

#include "borel/arguments.h"
#include "access/names.h"

#define BOREL_KEY_HINT "The key is a column of type double precision that holds borel_reduce(...)."

/* As kb_wrong_column_type, with the remedy. */
extern void borel_wrong_column(const KbColumn *column, const char *wanted, const char *hint)
	__attribute__((noreturn));

/* The key column, as SQL of type float8. Raises an error if it is not a number. */
extern char *borel_key_sql(Oid table, const char *name);

/*
 * A query for `columns` of the k rows that meet `condition` on each side of the key $1: two
 * B-tree scans. `ties` is ONLY or WITH TIES.
 */
extern char *borel_line_sql(const char *table, const char *key, const char *columns,
							const char *condition, int k, const char *ties);

#endif
