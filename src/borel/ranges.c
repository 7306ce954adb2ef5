/* borel_ranges: the key ranges of a box, or of the cells near a query. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "borel/arguments.h"
#include "borel/ranges.h"
#include "access/call.h"
#include "types/allocator.h"

BorelRanges
borel_box_ranges(KbKeyRange corners, int dims, int limit)
{
	KbKeyRange *items = palloc(limit * sizeof(KbKeyRange));

	return (BorelRanges){kb_cover_box(corners, dims, limit, items, &kb_palloc), items};
}

BorelRanges
borel_near_ranges(const KbMap *map, KbMapSpace space, const double *query, int cells)
{
	KbKeyRange *items = palloc(Min(cells, map->count) * sizeof(KbKeyRange));

	return (BorelRanges){kb_map_near(map, space, query, Min(cells, map->count), items, &kb_palloc),
						 items};
}

static Datum
return_ranges(FunctionCallInfo fcinfo, BorelRanges ranges)
{
	kb_begin_rows(fcinfo);
	for (int i = 0; i < ranges.count; i++)
	{
		const Datum values[] = {Float8GetDatum(kb_key_value(ranges.items[i].first)),
								Float8GetDatum(kb_key_value(ranges.items[i].last))};

		kb_add_row(fcinfo, values, (bool[2]){0});
	}
	return (Datum) 0;
}

/* Reads the corners, which are the first two arguments, as finite vectors. Returns their length. */
static int
read_box(FunctionCallInfo fcinfo, int dims, const char *other, double *corners[2])
{
	const int length = borel_read_corner(PG_GETARG_DATUM(0), -INFINITY, &corners[0]);

	borel_check_length(length, dims, other);
	borel_check_length(borel_read_corner(PG_GETARG_DATUM(1), INFINITY, &corners[1]), length,
					   "box_lo");
	borel_check_order(corners[0], corners[1], length, "box_");
	for (int side = 0; side < 2; side++)
		for (int i = 0; i < length; i++)
			corners[side][i] = Max(-DBL_MAX, Min(corners[side][i], DBL_MAX));
	return length;
}

PG_FUNCTION_INFO_V1(borel_ranges_bounded);
Datum
borel_ranges_bounded(PG_FUNCTION_ARGS)
{
	int limit = borel_int_within(fcinfo, 4, "max_ranges", 1, KB_MAX_RANGES);
	double *box[2];
	const BorelBounds *bounds = borel_bounds(fcinfo, 2);
	int dims = read_box(fcinfo, bounds->dims, "lo and hi", box);
	KbKeyRange corners = {kb_key(&bounds->scale, box[0], dims),
						  kb_key(&bounds->scale, box[1], dims)};

	return return_ranges(fcinfo, borel_box_ranges(corners, dims, limit));
}

PG_FUNCTION_INFO_V1(borel_ranges_ranked);
Datum
borel_ranges_ranked(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 2);
	int limit = borel_int_within(fcinfo, 3, "max_ranges", 1, KB_MAX_RANGES);
	double *box[2];

	if (map->kind != KB_MAP_QUANTILES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a map of cells has no ranges for a box"),
				errhint("Fit the map with borel_fit_quantiles."));
	read_box(fcinfo, map->dims, "the map's vectors", box);

	KbKeyRange corners = {kb_map_key(map, box[0], &kb_palloc), kb_map_key(map, box[1], &kb_palloc)};

	return return_ranges(fcinfo, borel_box_ranges(corners, map->dims, limit));
}

PG_FUNCTION_INFO_V1(borel_ranges_near);
Datum
borel_ranges_near(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 0);
	KbVector query = borel_vector(PG_GETARG_DATUM(1), map->dims, "the map's vectors");
	int cells = borel_int_within(fcinfo, 2, "cells", 1, PG_INT32_MAX);

	if (map->kind != KB_MAP_CELLS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a map of quantiles has no cells"),
				errhint("Ask for a box around the query, call borel_neighbors, or fit the map with "
						"borel_fit."));
	return return_ranges(fcinfo, borel_near_ranges(map, borel_space(fcinfo, 3), query.x, cells));
}
