/*
 * Changing the tree of cells: inserts, splits and merges. As in a B-link tree (Lehman and Yao,
 * 1981), a change to one level is complete in itself, and its parent is updated afterwards.
 * storage/README.md has the protocol. Except where it says otherwise, each function here needs the
 * structure lock. Those that take it themselves may be called under it for the levels above the
 * leaves.
 */
#include "postgres.h"

#include "index/cell_builder.h"
#include "index/ladder.h"
#include "index/search/route.h"
#include "index/tree.h"
#include "index/weights.h"
#include "storage/meta.h"

/* A small cell merges only with one of this many nearest. */
#define MERGE_RANK 16

static bool
has_parents(const KannIndex *index, int level)
{
	return level + 1 < (int) index->store.meta.depth;
}

/* The rows at which a cell of this level splits. */
static int
row_limit(const KannIndex *index, int level)
{
	int capacity = index->desc->layout[level].capacity;

	return level > 0 && has_parents(index, level) ? Min(capacity, KANN_BRANCH_ROWS) : capacity;
}

static KannCell
open_cell(KannIndex *index, BlockNumber block, int level)
{
	KannCell cell = kann_cell_cursor(&index->store);

	kann_cell_open_locked(&cell, block, level);
	return cell;
}

static KannRef *
read_refs(KannCell *cell)
{
	KannRef *refs = palloc(sizeof(KannRef) * cell->head->count);

	if (!kann_cell_refs(cell, refs))
		kann_corrupt(cell->store->index, cell->block, "a cell changed under its lock");
	return refs;
}

/* What a parent holds for a cell. */
static KannValue
downlink_to(KannIndex *index, BlockNumber block, int level)
{
	KannCell cell = open_cell(index, block, level);

	return (KannValue){.ref = {block, cell.head->split},
					   .point = kann_routing_centroid(index, &cell)};
}

/* Encodes a value into a row of a cell whose lock the caller holds. */
static void
put_value(KannIndex *index, KannCell *cell, int row, const KannValue *value)
{
	char *tuple = palloc(cell->layout->tuple_bytes);
	const double *centroid = kann_stored_centroid(cell);

	kann_cell_release(cell);
	kann_encode(index->desc, cell->head->level, centroid, &cell->head->ball, value, tuple);
	kann_encode_rungs(index->desc, cell->head->variant, tuple, 1);
	kann_cell_put(cell, row, tuple);
}

/* Where a downlink is stored. */
typedef struct Place
{
	KannCell parent;
	int row;
} Place;

/*
 * `hint` is the parent where the downlink was last seen. If that has split since, the downlink is
 * just right of it.
 */
static Place
find_downlink(KannIndex *index, BlockNumber child, int level, BlockNumber hint)
{
	Place place = {kann_cell_cursor(&index->store)};
	const KannWalk whole = kann_walk(&index->store, level + 1);
	KannWalk walks[] = {whole, whole};

	if (hint != KANN_NO_BLOCK && kann_cell_open(&place.parent, hint, level + 1))
		walks[0].next = (KannRef){hint, place.parent.head->id};
	for (size_t i = 0; i < lengthof(walks); i++)
		while (kann_walk_next(&walks[i], &place.parent))
		{
			KannRef *refs = read_refs(&place.parent);

			for (place.row = 0; place.row < place.parent.head->count; place.row++)
				if (refs[place.row].block == child && refs[place.row].tag != 0)
					return place;
			pfree(refs);
		}
	kann_corrupt(index->store.index, child, "a cell has no parent");
}

static void
replace_downlink(KannIndex *index, BlockNumber child, int level, BlockNumber hint,
				 const KannValue *downlink)
{
	Place place = find_downlink(index, child, level, hint);

	put_value(index, &place.parent, place.row, downlink);
}

/* The cells of a level, as downlinks to them should be. */
static List *
list_cells(KannIndex *index, int level)
{
	KannCell cell = kann_cell_cursor(&index->store);
	List *cells = NIL;

	for (KannWalk walk = kann_walk(&index->store, level); kann_walk_next(&walk, &cell);)
	{
		KannRef *ref = palloc(sizeof(KannRef));

		*ref = (KannRef){cell.block, cell.head->split};
		cells = lappend(cells, ref);
	}
	return cells;
}

static void
create_root(KannIndex *index, KannValue *downlinks, int count)
{
	const int level = (int) index->store.meta.depth;
	KannCellBuilder root;

	if (level == KANN_MAX_DEPTH || count > KANN_BRANCH_ROWS / 2)
		kann_corrupt(index->store.index, KANN_META_BLOCK, "the tree's top is impossible");
	root = kann_builder_make(index, level, downlinks, count);
	kann_cell_create(&index->store, &root);
}

/* Puts a root over the top level, whose first cell has split. */
static void
grow_root(KannIndex *index)
{
	const int level = (int) index->store.meta.depth - 1;
	List *cells = list_cells(index, level);
	KannValue *downlinks = palloc(sizeof(KannValue) * list_length(cells));
	ListCell *item;

	foreach (item, cells)
		downlinks[foreach_current_index(item)] =
			downlink_to(index, ((KannRef *) lfirst(item))->block, level);
	create_root(index, downlinks, list_length(cells));
}

/* Visits the downlinks to a level: adds them to `found`, or deletes those not in `valid`. */
static void
visit_downlinks(KannIndex *index, int level, kann_set_hash *found, kann_set_hash *valid)
{
	KannCell parent = kann_cell_cursor(&index->store);

	for (KannWalk walk = kann_walk(&index->store, level + 1); kann_walk_next(&walk, &parent);)
	{
		KannRef *refs = read_refs(&parent);

		for (int row = 0; row < parent.head->count; row++)
			if (found != NULL)
				kann_set_add(found, kann_downlink_key(refs[row]));
			else if (refs[row].tag != 0 &&
					 kann_set_lookup(valid, kann_downlink_key(refs[row])) == NULL)
				kann_cell_delete(&parent, &row, 1);
		pfree(refs);
	}
}

/*
 * Makes a level's parents agree with it. Stale downlinks go last: until then, searches follow them
 * to the cells that have no parent.
 */
static void
repair_downlinks(KannIndex *index, int level)
{
	List *cells = list_cells(index, level);
	kann_set_hash *found = kann_set_create(CurrentMemoryContext, list_length(cells), NULL);
	kann_set_hash *valid = kann_set_create(CurrentMemoryContext, list_length(cells), NULL);
	ListCell *item;

	visit_downlinks(index, level, found, NULL);
	foreach (item, cells)
	{
		const KannRef *ref = lfirst(item);

		kann_set_add(valid, kann_downlink_key(*ref));
		if (kann_set_lookup(found, kann_downlink_key(*ref)) == NULL)
		{
			KannValue downlink = downlink_to(index, ref->block, level);

			kann_tree_insert(index, level + 1, &downlink);
		}
	}
	visit_downlinks(index, level, NULL, valid);
}

/* Finishes the splits and merges that a crash or an error cut short, on this level and above. */
static void
finish_splits(KannIndex *index, int level)
{
	for (int at = (int) index->store.meta.depth - 1; at >= level; at--)
	{
		if (kann_is_settled(&index->store, at))
			continue;
		if (has_parents(index, at))
			repair_downlinks(index, at);
		else
			grow_root(index);
		kann_settle(&index->store, at);
	}
}

/* Takes the structure lock, and leaves this level and those above it settled. */
static void
lock_settled(KannIndex *index, int level)
{
	kann_lock_structure(index->store.index);
	kann_index_refresh(index);
	finish_splits(index, level);
}

/* The lock that covers a cell. Above the leaves it is the structure lock. */
static BlockNumber
lock_of(BlockNumber block, int level)
{
	return kann_holds_rows(level) ? block : KANN_META_BLOCK;
}

/* Rewrites a locked cell from its live rows. Takes the structure lock, for the last step only. */
static void
compact(KannIndex *index, KannCell *cell)
{
	KannCellBuilder rows = kann_builder_load(cell);
	KannStaged staged;

	kann_order_by_weight(index->desc, &rows);
	staged = kann_cell_stage(cell, &rows, NULL);
	kann_lock_structure(index->store.index);
	kann_cell_install(cell, staged);
	kann_unlock_structure(index->store.index);
	kann_cell_free_pages(cell);
}

/* Splits a locked cell, in the same way. `parent` is a hint. */
static void
split(KannIndex *index, KannCell *cell, BlockNumber parent)
{
	const int level = cell->head->level;
	const KannCellBuilder rows = kann_builder_load(cell);
	KannCellBuilder left = rows, right = rows;
	KannStaged staged;

	if (kann_is_list(level))
		left.count = 0;
	else
	{
		KannValue *values = palloc(sizeof(KannValue) * rows.count);
		int first;

		kann_builder_values(index, &rows, values);
		first = kann_bisect(index, level, values, rows.count);
		left = kann_builder_make(index, level, values, first);
		right = kann_builder_make(index, level, values + first, rows.count - first);
	}
	staged = kann_cell_stage(cell, &left, &right);

	lock_settled(index, level);
	kann_cell_install(cell, staged);
	if (!kann_is_list(level))
	{
		KannValue halves[] = {
			{.ref = kann_staged_downlink(staged.left), .point = left.routing_centroid},
			{.ref = kann_staged_downlink(staged.right), .point = right.routing_centroid}};

		if (!has_parents(index, level))
			create_root(index, halves, lengthof(halves));
		else
		{
			kann_tree_insert(index, level + 1, &halves[1]);
			replace_downlink(index, cell->block, level, parent, &halves[0]);
		}
		kann_settle(&index->store, level);
	}
	kann_unlock_structure(index->store.index);
	kann_cell_free_pages(cell);
}

/*
 * The cell for a value, with a tag of 0 if it has no parent. False if a downlink on the way is
 * stale. Needs no lock.
 */
static bool
choose_cell(KannIndex *index, int level, const KannValue *value, KannNearCell *choice)
{
	const KannMeta *meta = &index->store.meta;
	KannCoarseQuantizer quantizer;
	KannNearCells nearest;

	*choice = (KannNearCell){.ref = {meta->first[level].block, 0}};
	if (kann_is_list(level) || meta->cells[meta->depth - 1] > 1 || !has_parents(index, level))
		return kann_is_list(level) || meta->cells[meta->depth - 1] == 1;
	kann_quantizer_init(&quantizer, index);
	kann_quantizer_start(&quantizer, value, false);
	nearest = kann_nearest_cells(&quantizer, level, 1);
	if (nearest.count > 0)
		*choice = nearest.cell[0];
	return nearest.count > 0 && !quantizer.stale;
}

/* Opens the chosen cell, and says whether it is still the one that its downlink meant. */
static bool
open_choice(KannCell *cell, KannNearCell choice, int level)
{
	const bool current = kann_cell_open(cell, choice.ref.block, level) &&
						 (choice.ref.tag == 0 || choice.ref.tag == cell->head->split);

	kann_cell_release(cell);
	return current;
}

/* choose_cell, after a stale downlink. Takes the structure lock, under which none may remain. */
static KannNearCell
choose_settled_cell(KannIndex *index, int level, const KannValue *value)
{
	KannCell cell = kann_cell_cursor(&index->store);
	KannNearCell choice;

	lock_settled(index, level);
	if (!choose_cell(index, level, value, &choice) || !open_choice(&cell, choice, level))
		kann_corrupt(index->store.index, choice.ref.block, "a pointer leads to no cell");
	kann_unlock_structure(index->store.index);
	return choice;
}

void
kann_tree_insert(KannIndex *index, int level, const KannValue *value)
{
	KannCell cell = kann_cell_cursor(&index->store);

	if (kann_is_list(level) && index->store.meta.cells[level] == 0)
		kann_create_first_cell(index, level, 0, NULL);

	for (bool current = true, done = false; !done;)
	{
		KannNearCell choice;

		if (!current || !choose_cell(index, level, value, &choice))
			choice = choose_settled_cell(index, level, value);
		kann_lock_cell(index->store.index, lock_of(choice.ref.block, level));
		current = open_choice(&cell, choice, level);
		done = current && cell.head->count < row_limit(index, level);
		if (done)
			put_value(index, &cell, cell.head->count, value);
		else if (current && kann_cell_rows(&cell) > row_limit(index, level) * 3 / 4)
			split(index, &cell, choice.parent);
		else if (current)
			compact(index, &cell);
		kann_unlock_cell(index->store.index, lock_of(choice.ref.block, level));
	}
}

void
kann_create_first_cell(KannIndex *index, int level, int length, const void *data)
{
	KannCellBuilder builder = {.level = level};

	kann_lock_structure(index->store.index);
	kann_index_refresh(index);
	if (index->store.meta.cells[level] == 0)
	{
		if (level == 0)
		{
			kann_index_set_length(index, length);
			builder.centroid =
				(double *) kann_value(index->desc, data, palloc(sizeof(double) * index->desc->dims))
					.point;
			builder.centroid =
				builder.centroid ? builder.centroid : (double *) index->desc->inner_coder.zeros;
			kann_add_ladder(index->desc, &builder);
		}
		kann_cell_create(&index->store, &builder);
	}
	kann_unlock_structure(index->store.index);
}

/* The downlink to `wanted`, if it is among the `count` nearest to a cell's centroid, or else zeros.
 */
static KannNearCell
seek_near(KannIndex *index, const KannCell *cell, BlockNumber wanted, int count)
{
	const KannValue centroid = downlink_to(index, cell->block, cell->head->level);
	KannCoarseQuantizer quantizer;
	KannNearCells nearest;

	kann_quantizer_init(&quantizer, index);
	kann_quantizer_start(&quantizer, &centroid, false);
	nearest = kann_nearest_cells(&quantizer, cell->head->level, count);
	for (int i = 0; i < nearest.count; i++)
		if (nearest.cell[i].ref.block == wanted)
			return nearest.cell[i];
	return (KannNearCell){0};
}

/* A guess at a cell's parent, which spares reading all the parents. */
static BlockNumber
likely_parent(KannIndex *index, const KannCell *cell)
{
	if (index->store.meta.cells[cell->head->level + 1] == 1)
		return KANN_NO_BLOCK;
	return seek_near(index, cell, cell->block, MERGE_RANK).parent;
}

/* Would the rows of the smaller cell still be found in the other? */
static bool
can_merge(KannIndex *index, const KannCell *small, const KannCell *large)
{
	const int level = small->head->level, limit = row_limit(index, level);
	const int rank = Min(MERGE_RANK, (int) index->store.meta.cells[level] / 4 + 2);

	if (kann_cell_rows(small) == 0)
		return true;
	if (kann_cell_rows(small) + kann_cell_rows(large) > limit * 3 / 4)
		return false;
	return kann_is_list(level) || (kann_cell_rows(small) <= limit / 16 &&
								   seek_near(index, small, large->block, rank).ref.tag != 0);
}

static KannCellBuilder
join_builders(KannIndex *index, KannCellBuilder left, KannCellBuilder right)
{
	const size_t size = index->desc->layout[left.level].tuple_bytes;
	KannValue *values;

	if (left.count == 0 || right.count == 0)
	{
		left = left.count > 0 ? left : right;
		kann_order_by_weight(index->desc, &left);
		return left;
	}
	if (kann_is_list(left.level))
	{
		left.tuples = repalloc(left.tuples, size * (left.count + right.count));
		memcpy(left.tuples + size * left.count, right.tuples, size * right.count);
		left.count += right.count;
		return left;
	}
	values = palloc(sizeof(KannValue) * (left.count + right.count));
	kann_builder_values(index, &left, values);
	kann_builder_values(index, &right, values + left.count);
	return kann_builder_make(index, left.level, values, left.count + right.count);
}

/* Merges a locked cell's right neighbour, which is locked too, into it if that pays. */
static bool
try_merge(KannIndex *index, KannCell *cell)
{
	const int level = cell->head->level;
	KannCell right = open_cell(index, cell->head->right.block, level);
	const KannCell *small = kann_cell_rows(cell) < kann_cell_rows(&right) ? cell : &right;
	const KannCell *large = small == cell ? &right : cell;
	BlockNumber small_parent = KANN_NO_BLOCK, large_parent = KANN_NO_BLOCK;
	KannCellBuilder builder;
	KannValue downlink;
	Place place;

	if (!kann_is_list(level) && !has_parents(index, level))
		kann_corrupt(index->store.index, right.block, "a cell has no parent");
	if (!can_merge(index, small, large))
		return false;
	if (!kann_is_list(level))
	{
		small_parent = likely_parent(index, small);
		large_parent = likely_parent(index, large);
	}
	builder = join_builders(index, kann_builder_load(cell), kann_builder_load(&right));
	kann_cell_merge(cell, &right, &builder);
	if (kann_is_list(level))
		return true;

	/* The merged cell lies where the larger one did, so it goes under that one's parent. */
	place = find_downlink(index, small->block, level, small_parent);
	kann_cell_delete(&place.parent, &place.row, 1);
	downlink = downlink_to(index, cell->block, level);
	replace_downlink(index, large->block, level, large_parent, &downlink);
	kann_settle(&index->store, level);
	return true;
}

bool
kann_tree_compact(KannIndex *index, int level, BlockNumber block)
{
	Relation relation = index->store.index;
	KannCell cell;
	BlockNumber neighbour;
	bool merged;

	kann_lock_cell(relation, lock_of(block, level));
	/* With no neighbour, this takes the structure lock twice. */
	neighbour = lock_of(open_cell(index, block, level).head->right.block, level);
	kann_lock_cell(relation, neighbour);
	lock_settled(index, 0);
	cell = open_cell(index, block, level);
	merged = cell.head->right.block != KANN_NO_BLOCK && try_merge(index, &cell);
	kann_unlock_structure(relation);
	kann_unlock_cell(relation, neighbour);
	if (!merged && cell.head->deleted > cell.head->count / 8)
		compact(index, &cell);
	kann_unlock_cell(relation, lock_of(block, level));
	return merged;
}
