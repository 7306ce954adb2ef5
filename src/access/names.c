/* Resolves the tables and columns that a user names, and writes them as SQL. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "access/names.h"

char *
kb_table_sql(Oid table)
{
	char *name = get_rel_name(table);
	char kind = get_rel_relkind(table);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table or a view", name));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)), name);
}

bool
kb_find_column(Oid table, const char *name, KbColumn *column)
{
	AttrNumber number = get_attnum(table, name);
	int32 typmod;
	List *parts;

	if (number == InvalidAttrNumber)
		number = get_attnum(table, downcase_truncate_identifier(name, (int) strlen(name), false));
	if (number == InvalidAttrNumber && SplitIdentifierString(pstrdup(name), ',', &parts) &&
		list_length(parts) == 1)
		number = get_attnum(table, linitial(parts));
	if (number == InvalidAttrNumber)
		return false;

	column->table = table;
	column->name = get_attname(table, number, false);
	column->sql = quote_identifier(column->name);
	get_atttypetypmodcoll(table, number, &column->type, &typmod, &column->collation);
	column->base_type = getBaseType(column->type);
	column->vector = kb_vector_type(column->base_type);
	return true;
}

KbColumn
kb_column(Oid table, const char *name)
{
	KbColumn column;

	if (!kb_find_column(table, name, &column))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist", name, get_rel_name(table)));
	return column;
}

void
kb_wrong_column_type(const KbColumn *column, const char *wanted)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of relation \"%s\" has type %s, not %s", column->name,
				   get_rel_name(column->table), format_type_be(column->type), wanted));
}

bool
kb_is_number_type(Oid base_type)
{
	return base_type == FLOAT8OID || base_type == FLOAT4OID || base_type == INT2OID ||
		   base_type == INT4OID || base_type == INT8OID || base_type == NUMERICOID;
}

char *
kb_vector_sql(FunctionCallInfo fcinfo, const KbColumn *column)
{
	if (column->vector->bits)
		return psprintf("%s::%s.bitvec", column->sql, kb_schema_sql(fcinfo));
	/* pgvector's types have a cast only to real[]. */
	return psprintf("%s%s::pg_catalog.float8[]", column->sql,
					column->vector == &kb_array_type ? "" : "::pg_catalog.float4[]");
}

const char *
kb_schema_sql(FunctionCallInfo fcinfo)
{
	return quote_identifier(get_namespace_name(get_func_namespace(fcinfo->flinfo->fn_oid)));
}

Oid
kb_own_type(FunctionCallInfo fcinfo, const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_func_namespace(fcinfo->flinfo->fn_oid)));
}

Oid
kb_argument_type(FunctionCallInfo fcinfo, int argument)
{
	Oid *types;
	int count;

	get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
	return types[argument];
}
