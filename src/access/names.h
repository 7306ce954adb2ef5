/*
 * Tables and columns that a user names, as SQL text. Everything returned is quoted and qualified,
 * so a name stays a name and search_path plays no part. Rights and row security are checked when
 * the text is run, through SPI, as the caller.
 */
#ifndef KB_ACCESS_NAMES_H
#define KB_ACCESS_NAMES_H

#include "fmgr.h"

#include "types/vector_type.h"

typedef struct KbColumn
{
	const char *name;
	const char *sql; /* the quoted name */
	Oid table;
	Oid type;
	Oid base_type; /* beneath any domain */
	Oid collation;
	const KbVectorType *vector; /* NULL unless it is a vector column */
} KbColumn;

/* "schema"."table". Raises an error unless it is something that SELECT can read. */
extern char *kb_table_sql(Oid table);

/* The column of that exact name or, failing that, the one that SQL would read the name as. */
extern bool kb_find_column(Oid table, const char *name, KbColumn *column);

/* The same, with an error that names a missing column. */
extern KbColumn kb_column(Oid table, const char *name);

/* Raises the error for a column of the wrong type. `wanted` completes "..., not %s". */
extern void kb_wrong_column_type(const KbColumn *column, const char *wanted)
	__attribute__((noreturn));

/* Is it an integer, a float or numeric? */
extern bool kb_is_number_type(Oid base_type);

/* A vector column as float8[] or bitvec, by the casts that an expression index on it would have. */
extern char *kb_vector_sql(FunctionCallInfo fcinfo, const KbColumn *column);

/* The extension's schema, quoted, for a call to one of its functions. */
extern const char *kb_schema_sql(FunctionCallInfo fcinfo);

/* One of the extension's types, by name. */
extern Oid kb_own_type(FunctionCallInfo fcinfo, const char *name);

/* As declared: which of a function's overloads is this? */
extern Oid kb_argument_type(FunctionCallInfo fcinfo, int argument);

#endif
