/* A table access method for kann_table_am.pl: the heap's callbacks, at another address. */
#include "postgres.h"

#include "access/tableam.h"
#include "fmgr.h"

PG_MODULE_MAGIC;

static TableAmRoutine methods;

/* The heap's own build scan refuses a table of any other method. */
static double
build_scan(Relation table, Relation index, struct IndexInfo *info, bool allow_sync, bool anyvisible,
		   bool progress, BlockNumber start, BlockNumber blocks, IndexBuildCallback callback,
		   void *state, TableScanDesc scan)
{
	double rows;

	table->rd_tableam = GetHeapamTableAmRoutine();
	rows = table->rd_tableam->index_build_range_scan(
		table, index, info, allow_sync, anyvisible, progress, start, blocks, callback, state, scan);
	table->rd_tableam = &methods;
	return rows;
}

PG_FUNCTION_INFO_V1(other_heap_handler);

Datum
other_heap_handler(PG_FUNCTION_ARGS)
{
	methods = *GetHeapamTableAmRoutine();
	methods.index_build_range_scan = build_scan;
	PG_RETURN_POINTER(&methods);
}
