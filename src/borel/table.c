/* SQL text for queries on a table that has a key column. */
#include "postgres.h"

#include "borel/table.h"

char *
borel_key_sql(Oid table, const char *name)
{
	KbColumn key = kb_column(table, name);

	if (!kb_is_number_type(key.base_type))
		kb_wrong_column_type(&key, "double precision");
	return psprintf("t.%s::pg_catalog.float8", key.sql);
}

char *
borel_line_sql(const char *table, const char *key, const char *columns, const char *condition,
			   int k, const char *ties)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int down = 0; down < 2; down++)
		appendStringInfo(&sql,
						 "%s(SELECT %s FROM %s t WHERE %s AND %s OPERATOR(pg_catalog.%s) $1"
						 " ORDER BY %s %s FETCH FIRST %d ROWS %s)",
						 down ? " UNION ALL " : "", columns, table, condition, key,
						 down ? "<" : ">=", key, down ? "DESC" : "ASC", k, ties);
	return sql.data;
}
