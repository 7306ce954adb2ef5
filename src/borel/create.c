/* The functions that create objects: borel_index and borel_keep. Both run their DDL as the caller.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/varlena.h"

#include "access/call.h"
#include "access/names.h"
#include "borel/arguments.h"
#include "core/borel/fit.h"
#include "types/allocator.h"

typedef struct Sampler
{
	BorelColumns columns;
	MemoryContext context;
	KbRowSet *rows; /* NULL until a row gives the length */
	int dims;
} Sampler;

static void
run(const char *sql)
{
	SPI_connect();
	if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
}

/* A map as an SQL constant. */
static char *
map_sql(FunctionCallInfo fcinfo, Datum map)
{
	return psprintf("%s::%s.borel_map",
					quote_literal_cstr(DatumGetCString(DirectFunctionCall1(borel_map_out, map))),
					kb_schema_sql(fcinfo));
}

/* The names in `features`: an array, one column's name, or a list with commas. */
static List *
feature_names(FunctionCallInfo fcinfo, Oid table)
{
	Datum array = PG_GETARG_DATUM(1);
	List *names = NIL;
	KbColumn column;

	if (kb_argument_type(fcinfo, 1) == TEXTOID)
	{
		char *features = text_to_cstring(PG_GETARG_TEXT_PP(1));

		if (kb_find_column(table, features, &column))
			return list_make1(features);
		if (features[strspn(features, " ")] != '{')
			return SplitGUCList(pstrdup(features), ',', &names) ? names : list_make1(features);
		array = OidInputFunctionCall(F_ARRAY_IN, features, TEXTOID, -1);
	}

	ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	Datum value;
	bool null;

	while (array_iterate(elements, &value, &null))
		if (!null)
			names = lappend(names, TextDatumGetCString(value));
	return names;
}

static bool
sample_row(void *state, const Datum *values, const bool *nulls)
{
	Sampler *sampler = state;
	NullableDatum columns[KB_TOTAL_MAX_DIMS];
	BorelPoint point;

	for (int i = 0; i < sampler->columns.count; i++)
		columns[i] = (NullableDatum){values[i], nulls[i]};
	borel_read_point(&sampler->columns, columns, &point);
	if (point.dims == 0)
		return true;
	borel_check_length(point.dims, sampler->dims, "earlier rows");

	MemoryContext caller = MemoryContextSwitchTo(sampler->context);

	if (sampler->rows == NULL)
		sampler->rows = kb_fit_rowset(sampler->dims = point.dims, &kb_palloc);
	kb_rowset_add(sampler->rows, point.x, 0, 0);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Fits a map to these columns of the table. `list` is their names as SQL. */
static KbMap *
fit_columns(const char *table, const char *list, BorelColumns columns)
{
	Sampler sampler = {columns, CurrentMemoryContext};
	KbSample sample = {.dims = columns.count};
	KbMap *map;

	kb_read_rows(&(KbQuery){psprintf("SELECT %s FROM %s", list, table)}, sample_row, &sampler);
	if (sampler.rows != NULL)
		sample = kb_rowset_sample(sampler.rows);
	else if (columns.vector != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has no vector to fit a map to", table),
				errhint("Load some rows first."));
	else
		ereport(
			NOTICE, errmsg("table %s has no rows to fit a map to", table),
			errhint(
				"The index gives exact answers, and may be faster if it is made again after loading."));
	map = kb_fit_index_map(&sample, &kb_palloc);
	SET_VARSIZE(map, kb_map_bytes(map));
	return map;
}

PG_FUNCTION_INFO_V1(borel_index);
Datum
borel_index(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("tbl and features cannot be NULL"));

	const Oid table = PG_GETARG_OID(0), schema = get_rel_namespace(table);
	const char *table_sql = kb_table_sql(table), *name = kb_text_argument(fcinfo, 2);
	List *names = feature_names(fcinfo, table), *seen = NIL;
	Oid *types = palloc(sizeof(Oid) * list_length(names));
	char *list = NULL;
	ListCell *cell;

	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("features names no column"));
	foreach (cell, names)
	{
		const KbColumn column = kb_column(table, lfirst(cell));

		if (list_member(seen, makeString(pstrdup(column.name))))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("features names column \"%s\" twice", column.name));
		seen = lappend(seen, makeString(pstrdup(column.name)));
		types[foreach_current_index(cell)] = column.type;
		list = list == NULL ? pstrdup(column.sql) : psprintf("%s, %s", list, column.sql);
	}

	const KbMap *map = fit_columns(table_sql, list, borel_columns(types, list_length(names)));

	if (name == NULL || *name == '\0')
		name = ChooseRelationName(get_rel_name(table), NULL, "borel_idx", schema, false);
	run(psprintf("CREATE INDEX %s ON %s (%s.borel_key(%s, %s))", quote_identifier(name), table_sql,
				 kb_schema_sql(fcinfo), map_sql(fcinfo, PointerGetDatum(map)), list));
	PG_RETURN_OID(get_relname_relid(
		NameStr(*DatumGetName(DirectFunctionCall1(namein, CStringGetDatum(name)))), schema));
}

/*
 * Creates a function of no arguments that returns the map. PL/pgSQL parses its constant once a
 * session, where a constant in a column's expression is parsed by every INSERT.
 */
PG_FUNCTION_INFO_V1(borel_keep);
Datum
borel_keep(PG_FUNCTION_ARGS)
{
	char *name;
	const Oid schema =
		QualifiedNameGetCreationNamespace(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)), &name);
	const char *function =
		psprintf("%s()", quote_qualified_identifier(get_namespace_name(schema), name));

	run(psprintf(
		"CREATE FUNCTION %s RETURNS %s.borel_map LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS %s",
		function, kb_schema_sql(fcinfo),
		quote_literal_cstr(psprintf("BEGIN RETURN %s; END", map_sql(fcinfo, PG_GETARG_DATUM(1))))));
	return DirectFunctionCall1(regprocedurein, CStringGetDatum(function));
}
