/* Nearest neighbours through a B-tree on the key. */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/tuplestore.h"

#include "access/call.h"
#include "borel/ranges.h"
#include "borel/table.h"
#include "types/allocator.h"

/* A map's `visits` were measured for this many neighbours, and are trusted down to MIN_CELLS. */
#define VISITS_K 10
#define MIN_CELLS 8

#define BOX_RANGES 16

typedef struct Search
{
	FunctionCallInfo fcinfo;
	const KbMap *map;
	KbMapSpace space;
	KbVector query;
	int k;

	/* SQL, about the table t. `distance` takes the query from $2 and the map from $3. */
	const char *table;
	const char *key;
	const char *id;
	const char *distance;
	const char *vector;
	const char *has_vector;
	KbQuery sql;
} Search;

static __attribute__((noreturn)) void
wrong_map(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("the stored keys were not made from these vectors by this map"),
		errhint(
			"Pass the map that made the keys, or set each key to borel_reduce(features, map) again."));
}

/* Takes a row of (id, distance, key, vector), and checks that the map gives that key. */
static bool
return_row(void *state, const Datum *values, const bool *nulls)
{
	const Search *search = state;
	const KbVector v = borel_vector(values[3], search->map->dims, "the map's vectors");

	if (kb_key_value(kb_map_key(search->map, v.x, &kb_palloc)) != DatumGetFloat8(values[2]))
		wrong_map();
	kb_add_row(search->fcinfo, values, nulls);
	return true;
}

static bool
take_distance(void *distance, const Datum *values, const bool *nulls)
{
	*(double *) distance = DatumGetFloat8(values[0]);
	return true;
}

/* Makes the k nearest rows of these ranges the result, and returns their number. */
static int64
read_ranges(Search *search, BorelRanges ranges)
{
	double *firsts, *lasts;

	search->sql.parameters[0] = (KbParameter){FLOAT8ARRAYOID, kb_vector_new(ranges.count, &firsts)};
	search->sql.parameters[3] = (KbParameter){FLOAT8ARRAYOID, kb_vector_new(ranges.count, &lasts)};
	for (int i = 0; i < ranges.count; i++)
	{
		firsts[i] = kb_key_value(ranges.items[i].first);
		lasts[i] = kb_key_value(ranges.items[i].last);
	}

	/* OFFSET 0 keeps each range a scan of its own; as a join, it is taken for 1/9 of the table. */
	search->sql.kept = &borel_site(search->fcinfo)->plans[0];
	search->sql.sql =
		psprintf("SELECT s.id::pg_catalog.text, s.distance, s.key, s.v FROM (SELECT n.* FROM"
				 " ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($4)) r(lo, hi),"
				 " LATERAL (SELECT t.%s, %s, %s, %s FROM %s t WHERE %s"
				 " AND %s OPERATOR(pg_catalog.>=) r.lo AND %s OPERATOR(pg_catalog.<=) r.hi"
				 " OFFSET 0) n(id, distance, key, v) ORDER BY 2, 1 LIMIT %d) s",
				 search->id, search->distance, search->key, search->vector, search->table,
				 search->has_vector, search->key, search->key, search->k);
	tuplestore_clear(((ReturnSetInfo *) search->fcinfo->resultinfo)->setResult);
	return kb_read_rows(&search->sql, return_row, search);
}

/* Reads the nearest cells, and more of them for as long as they hold fewer than k rows. */
static void
search_cells(Search *search, int64 cells)
{
	const KbMap *map = search->map;

	if (cells == 0)
		cells = (int64) Max(map->visits[search->space], MIN_CELLS) * Max(search->k, VISITS_K) /
				VISITS_K;
	for (;; cells *= 2)
		if (read_ranges(search, borel_near_ranges(map, search->space, search->query.x,
												  (int) Min(cells, map->count))) == search->k ||
			cells >= map->count)
			return;
}

/* Exact: the rows next to the query on the line give a radius, and its box holds the answer. */
static void
search_box(Search *search)
{
	const KbMap *map = search->map;
	KbKeyRange corners = {0, ((uint64) 1 << KB_KEY_BITS) - 1};
	double radius;

	search->sql.parameters[0] = (KbParameter){
		FLOAT8OID, Float8GetDatum(kb_key_value(kb_map_key(map, search->query.x, &kb_palloc)))};
	search->sql.kept = &borel_site(search->fcinfo)->plans[1];
	search->sql.sql = psprintf("SELECT * FROM (%s) s ORDER BY 1 OFFSET %d LIMIT 1",
							   borel_line_sql(search->table, search->key, search->distance,
											  search->has_vector, search->k, "ONLY"),
							   search->k - 1);

	const bool has_k_rows = kb_read_rows(&search->sql, take_distance, &radius) > 0;

	if (has_k_rows)
	{
		double *lo = palloc(2 * sizeof(double) * map->dims), *hi = lo + map->dims;

		radius *= 1 + 1e-9; /* for the distance's rounding */
		for (int i = 0; i < map->dims; i++)
		{
			lo[i] = Max(search->query.x[i] - radius, -DBL_MAX);
			hi[i] = Min(search->query.x[i] + radius, DBL_MAX);
		}
		corners = (KbKeyRange){kb_map_key(map, lo, &kb_palloc), kb_map_key(map, hi, &kb_palloc)};
	}
	if (read_ranges(search, borel_box_ranges(corners, map->dims, BOX_RANGES)) < search->k &&
		has_k_rows)
		wrong_map();
}

static void
describe_table(Search *search, FunctionCallInfo fcinfo)
{
	const Oid table = PG_GETARG_OID(0);
	const char *schema = kb_schema_sql(fcinfo);

	search->table = kb_table_sql(table);
	search->id = kb_column(table, NameStr(*PG_GETARG_NAME(1))).sql;
	search->key = borel_key_sql(table, NameStr(*PG_GETARG_NAME(2)));

	KbColumn key = kb_column(table, NameStr(*PG_GETARG_NAME(2)));
	KbColumn features = kb_column(table, NameStr(*PG_GETARG_NAME(3)));

	/* Any other type rounds the key, which can put a row outside its range. */
	if (key.base_type != FLOAT8OID)
		borel_wrong_column(&key, "double precision", BOREL_KEY_HINT);
	if (features.vector == NULL || features.vector->bits)
		borel_wrong_column(
			&features, "an array of numbers",
			"For separate columns, pass a view that has ARRAY[x, y]; for bits, use a kann index.");

	char *vector = psprintf("t.%s", kb_vector_sql(fcinfo, &features));

	search->vector = vector;
	if (search->space == KB_SPACE_FITTED)
		vector = psprintf("%s.borel_transform(%s, $3)", schema, vector);
	search->distance = psprintf("%s.knn_l2_distance(%s, $2)", schema, vector);
	search->has_vector = psprintf("t.%s IS NOT NULL", features.sql);
}

PG_FUNCTION_INFO_V1(borel_neighbors);
Datum
borel_neighbors(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 4);
	const int cells = borel_int_within(fcinfo, 7, "cells", 0, PG_INT32_MAX);
	Search search = {.fcinfo = fcinfo,
					 .map = map,
					 .space = borel_space(fcinfo, 8),
					 .query = borel_vector(PG_GETARG_DATUM(5), map->dims, "the map's vectors"),
					 .k = borel_int_within(fcinfo, 6, "k", 1, PG_INT32_MAX)};
	double *target;

	if (map->kind == KB_MAP_QUANTILES && search.space == KB_SPACE_FITTED)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a map of quantiles searches only by l2"),
				errhint("Leave out metric, or fit the map with borel_fit."));
	describe_table(&search, fcinfo);
	search.sql.parameters[1] = (KbParameter){FLOAT8ARRAYOID, kb_vector_new(map->dims, &target)};
	search.sql.parameters[2] = (KbParameter){kb_argument_type(fcinfo, 4), PointerGetDatum(map)};
	if (search.space == KB_SPACE_FITTED)
		kb_map_transform(map, search.query.x, target, &kb_palloc);
	else
		memcpy(target, search.query.x, map->dims * sizeof(double));

	kb_begin_rows(fcinfo);
	if (map->kind == KB_MAP_CELLS)
		search_cells(&search, cells);
	else
		search_box(&search);
	return (Datum) 0;
}
