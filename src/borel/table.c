/* SQL text for queries on a table that has a key column. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "borel/table.h"

void
borel_wrong_column(const KbColumn *column, const char *wanted, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of relation \"%s\" has type %s, not %s", column->name,
				   get_rel_name(column->table), format_type_be(column->type), wanted),
			errhint("%s", hint));
}

char *
borel_key_sql(Oid table, const char *name)
{
	KbColumn key = kb_column(table, name);

	if (!kb_is_number_type(key.base_type))
		borel_wrong_column(&key, "double precision", BOREL_KEY_HINT);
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
