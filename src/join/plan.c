/* Choosing a join's method and its number of workers, from rough times in nanoseconds. */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "index/am.h"
#include "join/join.h"

/* The time that a unit of parallel_setup_cost stands for: 15 ms by default. */
#define SETUP_NANOSECONDS 15000

/* The share of the table that an approximate search scans is about this over sqrt(rows). */
#define SCANNED_ROWS 30

bool
join_is_exact(const JoinPlan *plan)
{
	return plan->kind == JOIN_PAIRS || kann_effort.recall == 1 || kann_effort.slack >= 0;
}

static int
code_bytes(const JoinPlan *plan)
{
	return plan->bits ? (plan->length + 7) / 8 : plan->length;
}

double
join_table_memory(void)
{
	return maintenance_work_mem * 1024.0 * JOIN_TABLE_SHARE;
}

double
join_row_memory(const JoinPlan *plan, double vector_bytes)
{
	return vector_bytes + code_bytes(plan) + 2 * sizeof(JoinRow) + 48;
}

/* Does the index hold every row of the column that this transaction may see, under the metric? */
static bool
index_fits(const JoinPlan *plan, Relation index)
{
	const Form_pg_index form = index->rd_index;

	return index->rd_indam->ambuild == kann_build && form->indisvalid &&
		   form->indkey.values[0] == plan->vector_column &&
		   RelationGetIndexPredicate(index) == NIL &&
		   (!form->indcheckxmin ||
			TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								  TransactionXmin)) &&
		   kann_index_function(index) == kb_distance_function(plan->function);
}

/*
 * Looks for an index whose leaves may be read directly, and returns their number. That bypasses
 * SQL, so it is only for a table with no policy or children. Privileges are checked elsewhere.
 */
static double
find_index(JoinPlan *plan)
{
	const char kind = get_rel_relkind(plan->table);
	double cells = 0;
	Relation table;
	ListCell *item;

	if ((kind != RELKIND_RELATION && kind != RELKIND_MATVIEW) || !enable_indexscan ||
		has_subclass(plan->table) ||
		check_enable_rls(plan->table, InvalidOid, false) == RLS_ENABLED ||
		(plan->id_column > 0 && get_attgenerated(plan->table, plan->id_column) == 'v'))
		return 0;
	table = table_open(plan->table, AccessShareLock);
	foreach (item, RelationGetIndexList(table))
	{
		Relation relation = index_open(lfirst_oid(item), AccessShareLock);

		if (cells == 0 && index_fits(plan, relation))
		{
			const KannIndex index = kann_index_open(relation, table);
			const KannMeta meta = index.store.meta;

			cells = meta.depth > 0 && meta.params.length == plan->length ? meta.cells[0] : 0;
			plan->index = RelationGetRelid(relation);
			plan->rows = cells * index.desc->cell_rows;
		}
		index_close(relation, NoLock);
	}
	table_close(table, NoLock);
	return cells;
}

/* Does a plan for ORDER BY ... LIMIT get its rows in order? A small partition may still be sorted.
 */
static bool
avoids_sort(const Plan *plan)
{
	ListCell *item;

	if (IsA(plan, MergeAppend))
	{
		foreach (item, ((const MergeAppend *) plan)->mergeplans)
			if (avoids_sort(lfirst(item)))
				return true;
		return false;
	}
	if (IsA(plan, SubqueryScan))
		return avoids_sort(((const SubqueryScan *) plan)->subplan);
	return !IsA(plan, Sort) && (plan->lefttree == NULL || avoids_sort(plan->lefttree));
}

void
join_choose_method(JoinPlan *plan)
{
	const KbQuery rows_query = {plan->rows_sql};
	const KbQuery search_query = {plan->search_sql, NULL, {{plan->vector_type}}};
	const double queries = (double) plan->queries, bytes = code_bytes(plan);
	const double cells = plan->kind == JOIN_PAIRS ? 0 : find_index(plan);
	const double rows = plan->kind != JOIN_KNN ? queries
						: cells > 0            ? plan->rows
											   : Max(kb_query_plan(&rows_query)->plan_rows, 1);
	const double share = join_is_exact(plan) ? 1 : Min(SCANNED_ROWS / sqrt(rows), 1);
	const double pair = (bytes + 32) / (plan->bits ? 128 : 512);
	const double answer = 2000 + join_wanted(plan) * (500 + bytes);
	double work;

	if (cells > 0)
	{
		/* Each batch reads the leaves that its queries want, in about two passes. */
		const double batch = maintenance_work_mem * 1024.0 /
							 (16 * bytes + kb_router_query_bytes(cells) + 100.0 * plan->k + 1000);
		const double read = Min(2, Min(queries, batch) * share) * rows * (30 + bytes / 8);

		plan->method = JOIN_BY_INDEX;
		work = ceil(queries / batch) * (read + cells * (1000 + 4 * bytes)) +
			   queries * (answer + rows * share * pair);
	}
	else
	{
		const bool fits = rows * join_row_memory(plan, plan->vector_bytes) <= join_table_memory();

		plan->method = JOIN_BY_TABLE;
		work = rows * (300 + 4 * bytes) + queries * (answer + rows * (fits ? share : 1) * pair);
	}

	/* The planner knows of indexes behind views, policies, partitions and other servers. */
	if (plan->kind != JOIN_PAIRS && (cells > 0 || avoids_sort(kb_query_plan(&search_query))))
	{
		const double alone = queries * (20000 + 2 * answer + rows * share * 12 * pair);

		plan->method = alone < work ? JOIN_BY_QUERY : plan->method;
		work = Min(alone, work);
	}

	plan->rows = rows;
	plan->workers = (int) Min(Min(max_parallel_workers_per_gather, queries - 1),
							  Max(work / (parallel_setup_cost * SETUP_NANOSECONDS) - 1, 0));
	if (plan->workers > 0 && !kb_query_is_parallel_safe(&rows_query))
		plan->workers = 0;
	ereport(DEBUG1, errmsg_internal("k-NN join by %s, with %d workers planned",
									(const char *[]){"query", "index", "table"}[plan->method],
									plan->workers));
}
