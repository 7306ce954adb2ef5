/*
 * The cost model. A leaf of P covers about P^(-1/d) of the rows in each of d coordinates, so a box
 * with shares w meets P * product(w + P^(-1/d)) leaves (Kamel and Faloutsos, 1993). Pages are
 * charged as for the server's own index and bitmap scans, so that the costs compare.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "borel/scan/cost.h"

/* The length that is assumed for vectors until an operand tells it. */
#define ASSUMED_DIMS 3

/* In cpu_operator_cost: testing a key, and passing an entry through the queue of a nearest search.
 */
#define KEY_COST 0.25
#define QUEUE_COST 20

/* The share of the rows that the conditions leave in each coordinate. */
typedef struct Shares
{
	int dims;
	double of[KB_KEY_BITS];
	uint64 bounded; /* a bit for each coordinate with a condition */
	uint64 ordered; /* and for each in the order's distance */
} Shares;

static uint64
coordinates_of(const BorelCondition *condition, int dims)
{
	uint64 used = condition->count == 0 ? ((uint64) 1 << dims) - 1 : 0;

	for (int i = 0; i < condition->count; i++)
		used |= (uint64) 1 << condition->coordinates[i];
	return used;
}

/* Adds a condition to the query, if its operands can be known now. */
static bool
add_if_constant(PlannerInfo *root, const BorelMatch *match, BorelQuery *query)
{
	NullableDatum operands[2] = {{.isnull = true}, {.isnull = true}};

	for (int i = 0; i < 2 && match->operands[i] != NULL; i++)
	{
		const Const *value = (Const *) estimate_expression_value(root, match->operands[i]);

		if (!IsA(value, Const))
			return false;
		operands[i] = (NullableDatum){value->constvalue, value->constisnull};
	}
	borel_query_add(query, &match->condition, operands);
	return true;
}

/* Columns are judged by their statistics, and anything else by the share of the key's levels. */
static Shares
estimate_shares(PlannerInfo *root, const BorelIndex *index, List *matches)
{
	List *comparisons[KB_KEY_BITS] = {0}, *unknown = NIL;
	const BorelCondition *order = NULL;
	Shares shares = {0};
	BorelQuery query;
	ListCell *cell;

	borel_query_begin(&query, index->kind, index->scale, index->dims, index->vector != NULL);
	foreach (cell, matches)
	{
		BorelMatch *match = lfirst(cell);
		const bool known = (match->column == NULL || !IsA(match->column, Var)) &&
						   add_if_constant(root, match, &query);
		const int first = (uint8) match->condition.coordinates[0];

		if (match->condition.kind == BOREL_ORDER)
			order = &match->condition;
		else if (!known && match->condition.kind == BOREL_COMPARISON)
			comparisons[first] = lappend(comparisons[first], match->clause);
		else if (!known)
			unknown = lappend(unknown, &match->condition);
	}

	shares.dims = query.grid.dims > 0 ? query.grid.dims
				  : query.too_long    ? KB_KEY_BITS
									  : ASSUMED_DIMS;
	shares.bounded = query.box.bounded;
	shares.ordered = order != NULL && !query.too_long ? coordinates_of(order, shares.dims) : 0;
	for (int i = 0; i < shares.dims; i++)
	{
		shares.of[i] = query.box.empty ? 0
					   : query.box.bounded >> i & 1
						   ? kb_corners_width(&query.grid, query.box.outer, i)
						   : 1;
		shares.of[i] *= clauselist_selectivity(root, comparisons[i], (int) index->info->rel->relid,
											   JOIN_INNER, NULL);
		shares.bounded |= (uint64) (comparisons[i] != NIL) << i;
		foreach (cell, unknown)
		{
			const uint64 used = coordinates_of(lfirst(cell), shares.dims);

			shares.of[i] *=
				used >> i & 1 ? pow(DEFAULT_RANGE_INEQ_SEL, 1.0 / __builtin_popcountll(used)) : 1;
			shares.bounded |= used;
		}
	}
	return shares;
}

/* The share of cubes of side `side` that meet the box; or with `nearest`, those next to a point in
 * it. */
static double
share_met(const Shares *shares, double side, bool nearest)
{
	double share = 1;

	for (int i = 0; i < shares->dims; i++)
		share *= Min(1, side + (nearest && shares->ordered >> i & 1 ? Min(shares->of[i], side / 2)
																	: shares->of[i]));
	return share;
}

void
borel_estimate_rows(PlannerInfo *root, const BorelIndex *index, List *matches)
{
	RelOptInfo *rel = index->info->rel;
	bool changed = false;
	ListCell *cell;

	foreach (cell, matches)
	{
		BorelMatch *match = lfirst(cell);

		if (match->condition.kind != BOREL_COMPARISON)
		{
			const Shares shares = estimate_shares(root, index, list_make1(match));

			match->clause->norm_selec = share_met(&shares, 0, false);
			changed = true;
		}
	}
	if (!changed)
		return;
	rel->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL)
			((Path *) lfirst(cell))->rows = rel->rows;
}

/* Reads the key's share of NULLs, and its correlation with the table's order, if it has been
 * analyzed. */
static void
key_statistics(PlannerInfo *root, const BorelIndex *index, double *nulls, double *correlation)
{
	VariableStatData data;
	AttStatsSlot slot;

	*nulls = *correlation = 0;
	examine_variable(root, index->key, 0, &data);
	if (!HeapTupleIsValid(data.statsTuple))
		return;
	*nulls = ((Form_pg_statistic) GETSTRUCT(data.statsTuple))->stanullfrac;
	if (get_attstatsslot(&slot, data.statsTuple, STATISTIC_KIND_CORRELATION, InvalidOid,
						 ATTSTATSSLOT_NUMBERS))
	{
		*correlation = slot.numbers[0];
		free_attstatsslot(&slot);
	}
	ReleaseVariableStats(data);
}

/* How often a parameterized path runs: as for index paths, the rows of its smallest outer relation.
 */
static double
loop_count(PlannerInfo *root, Relids outer)
{
	double loops = 0;

	for (int id = -1; (id = bms_next_member(outer, id)) >= 0 && id < root->simple_rel_array_size;)
		if (root->simple_rel_array[id] != NULL && root->simple_rel_array[id]->rows > 0 &&
			(loops == 0 || root->simple_rel_array[id]->rows < loops))
			loops = root->simple_rel_array[id]->rows;
	return Max(loops, 1);
}

/* The pages that one of `loops` runs reads, to make `visits` random visits to a relation of
 * `pages`. */
static double
pages_read(PlannerInfo *root, const IndexOptInfo *info, double visits, BlockNumber pages,
		   double loops)
{
	return index_pages_fetched(visits * loops, pages, info->pages, root) / loops;
}

void
borel_cost_scan(PlannerInfo *root, const BorelIndex *index, List *matches, List *clauses,
				bool index_only, Path *path)
{
	const IndexOptInfo *info = index->info;
	const RelOptInfo *rel = info->rel;
	const Shares shares = estimate_shares(root, index, matches);
	const double pages = Max(info->pages, 1), rows = Max(info->tuples, 1),
				 table_pages = Max(rel->pages, 1);
	const double leaf_side = pow(pages, -1.0 / shares.dims),
				 key_side = exp2(-(double) KB_KEY_BITS / shares.dims);
	const double loops = loop_count(root, PATH_REQ_OUTER(path));
	double nulls, correlation, random_cost, sequential_cost, index_cost;
	QualCost quals, distance = {0};
	ListCell *cell;

	get_tablespace_page_costs(rel->reltablespace, &random_cost, &sequential_cost);
	get_tablespace_page_costs(info->reltablespace, &index_cost, NULL);
	key_statistics(root, index, &nulls, &correlation);
	if (index->kind != BOREL_TOTAL && shares.bounded == ((uint64) 1 << shares.dims) - 1)
		nulls = 0;
	cost_qual_eval(&quals, clauses, root);
	foreach (cell, matches)
		if (((BorelMatch *) lfirst(cell))->clause == NULL)
			cost_qual_eval_node(&distance, ((BorelMatch *) lfirst(cell))->distance, root);

	/* Rows in the outer box, and of those the ones on its boundary, which must be fetched. */
	const double leaves = pages * Min(1, share_met(&shares, leaf_side, false) + nulls);
	const double found = clamp_row_est(rows * Min(1, share_met(&shares, key_side, false) + nulls));
	const double boundary = Min(found, 2 * (found - rows * share_met(&shares, 0, false)));
	const double fetched = index_only ? found - Max(found - boundary, 0) * rel->allvisfrac : found;

	/* Batches are sorted by block, as a bitmap is; a nearest search fetches in any order. */
	const double scattered = pages_read(root, info, fetched, rel->pages, loops);
	const double density = path->pathkeys != NIL ? 0 : sqrt(Min(1, scattered / table_pages));
	const Cost worst = scattered * (random_cost - (random_cost - sequential_cost) * density);
	const Cost best =
		Min(worst, leaves * random_cost / loops + fetched / rows * table_pages * sequential_cost);
	const Cost per_leaf =
		cpu_operator_cost * (KEY_COST * rows / pages + 50 * (info->tree_height + 1));
	const Cost per_fetch =
		cpu_tuple_cost + quals.per_tuple +
		(path->pathkeys != NIL ? distance.per_tuple + QUEUE_COST * cpu_operator_cost : 0);

	path->rows = Min(path->param_info != NULL ? path->param_info->ppi_rows : rel->rows, found);
	path->startup_cost = quals.startup + path->pathtarget->cost.startup + per_leaf;
	path->total_cost = path->startup_cost +
					   pages_read(root, info, ceil(leaves), info->pages, loops) * index_cost +
					   leaves * per_leaf + worst + correlation * correlation * (best - worst) +
					   found * cpu_index_tuple_cost + fetched * per_fetch +
					   path->rows * path->pathtarget->cost.per_tuple;

	/* Before its first row, a nearest search reads the leaves and the keys around the origin. */
	if (path->pathkeys != NIL)
	{
		const Cost first = pages * share_met(&shares, leaf_side, true) * (index_cost + per_leaf) +
						   rows * share_met(&shares, key_side, true) * (random_cost + per_fetch);

		path->startup_cost = Min(path->startup_cost + first, path->total_cost);
	}
}
