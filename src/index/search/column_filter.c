/* Testing a compiled condition on the filter columns of a cell, a page of blocks at a time. */
#include "postgres.h"

#include "access/stratnum.h"
#include "executor/executor.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "index/search/condition.h"
#include "storage/recent.h"

/* Bloom filter bits for each key of a set, at least. */
#define BITS_PER_KEY 4096
#define MOST_LOG_BITS 24

#define CACHE_ENTRIES 512

/* The most blocks that a page holds: each has a word of flags and a key. */
#define PAGE_BLOCKS (KANN_PAYLOAD_BYTES / (2 * 4 * KB_BLOCK_ROWS) + 1)

/* Blocks that lie together, and the rows of each that are still to be tested. */
typedef struct Run
{
	KannColumnFilter *filter;
	const uint32 *blocks;
	int stride; /* in words */
	int count;
} Run;

static void
bind_range(KannCondition *test, int64 key)
{
	const int64 most = test->column.key_words == 1 ? PG_INT32_MAX : PG_INT64_MAX, least = -most - 1;
	const StrategyNumber strategy = test->strategy;

	if ((strategy == BTLessStrategyNumber && key <= least) ||
		(strategy == BTGreaterStrategyNumber && key >= most))
	{
		test->never = true;
		return;
	}
	test->low = strategy < BTEqualStrategyNumber
					? least
					: Max(key + (strategy == BTGreaterStrategyNumber), least);
	test->high = strategy > BTEqualStrategyNumber
					 ? most
					 : Min(key - (strategy == BTLessStrategyNumber), most);
	test->never = test->low > test->high;
}

static void
bind_set(KannCondition *test)
{
	test->bloom =
		kann_bloom(Min((int) pg_ceil_log2_64((uint64) BITS_PER_KEY * test->count), MOST_LOG_BITS));
	for (int i = 0; i < test->count; i++)
		kann_bloom_add(&test->bloom, kann_filter_key(&test->operand_type, test->values[i]));
}

/* Leaves the operand's values that are not NULL, and whether the test can hold for any row. */
static void
bind_values(KannCondition *test, ExprContext *context)
{
	bool null, *nulls;
	Datum operand = ExecEvalExprSwitchContext(test->operand, context, &null);
	int count = 1;

	nulls = &null;
	test->values = palloc(sizeof(Datum));
	test->values[0] = operand;
	if (test->is_array && !null)
	{
		ArrayType *array = DatumGetArrayTypeP(operand);
		int16 length;
		bool byval;
		char align;

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &byval, &align);
		deconstruct_array(array, ARR_ELEMTYPE(array), length, byval, align, &test->values, &nulls,
						  &count);
	}
	test->count = 0;
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			test->values[test->count++] = test->values[i];
	test->never = test->use_or ? test->count == 0 : test->count < count;
}

static void
bind_condition(KannCondition *test, ExprContext *context)
{
	ListCell *item;

	foreach (item, test->children)
		bind_condition(lfirst(item), context);
	if (test->operand == NULL)
		return;
	bind_values(test, context);
	if (test->never)
		return;
	if (test->kind == KANN_KEY_RANGE)
		bind_range(test, kann_filter_key(&test->operand_type, test->values[0]));
	else if (test->kind == KANN_KEY_SET)
		bind_set(test);
	else
		test->cache = palloc(sizeof(uint32) * (test->column.words + 1) * CACHE_ENTRIES);
}

void
kann_column_filter_bind(KannColumnFilter *filter)
{
	ResetExprContext(filter->context);
	bind_condition(filter->root, filter->context);
	filter->masks = NULL;
}

/* Returns whether any test calls an operator. */
static bool
set_operators(KannCondition *test, bool disabled)
{
	bool any = test->kind == KANN_OPERATOR;
	ListCell *item;

	foreach (item, test->children)
		any |= set_operators(lfirst(item), disabled);
	test->disabled = disabled && test->kind == KANN_OPERATOR;
	for (int i = 0; test->kind == KANN_OPERATOR && !test->never && !disabled && i < CACHE_ENTRIES;
		 i++)
		test->cache[i * (test->column.words + 1)] = 0;
	return any;
}

void
kann_column_filter_start(KannColumnFilter *filter)
{
	filter->tested = filter->passed = filter->calls = 0;
	filter->calls_operators = set_operators(filter->root, false);
}

/* Loops that select from this, and do not shift, are vectorized on every CPU. */
static const uint32 row_bit[KB_BLOCK_ROWS] = {1,   2,   4,    8,    16,   32,   64,    128,
											  256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

static inline uint16
rows_with_flag(const uint32 *block, uint32 flag)
{
	uint32 rows = 0;

	for (int row = 0; row < KB_BLOCK_ROWS; row++)
		rows |= row_bit[row] & -(uint32) ((block[row] & flag) != 0);
	return (uint16) rows;
}

static inline int64
key_at(const KannCondition *test, const uint32 *keys, int row)
{
	return test->column.key_words == 1
			   ? (int32) keys[row]
			   : (int64) ((uint64) keys[KB_BLOCK_ROWS + row] << 32 | keys[row]);
}

static inline uint16
rows_in_range(const KannCondition *test, const uint32 *keys)
{
	const uint64 low = (uint64) test->low, width = (uint64) test->high - low;
	const uint32 narrow_width = (uint32) Min(width, PG_UINT32_MAX);
	uint32 rows = 0;

	/* A key in the range has its low word in this one. */
	for (int row = 0; row < KB_BLOCK_ROWS; row++)
		rows |= row_bit[row] & -(uint32) (keys[row] - (uint32) low <= narrow_width);
	for (uint32 left = test->column.key_words > 1 ? rows : 0; left != 0; left &= left - 1)
		if ((uint64) key_at(test, keys, pg_rightmost_one_pos32(left)) - low > width)
			rows &= ~(left & -left);
	return (uint16) rows;
}

static inline uint16
rows_in_set(const KannCondition *test, const uint32 *keys)
{
	uint32 rows = 0;

	for (int row = 0; row < KB_BLOCK_ROWS; row++)
		rows |= (uint32) kann_bloom_may_hold(&test->bloom, key_at(test, keys, row)) << row;
	return (uint16) rows;
}

static bool
call_operator(KannCondition *test, Datum value)
{
	for (int i = 0; i < test->count; i++)
	{
		const Datum first = test->column_first ? value : test->values[i],
					second = test->column_first ? test->values[i] : value;

		if ((DatumGetBool(FunctionCall2Coll(&test->function, test->collation, first, second)) !=
			 test->negated) == test->use_or)
			return test->use_or;
	}
	return !test->use_or;
}

/* Of the given rows, none of them NULL, those that pass or whose values are too long to store. */
static uint16
rows_passing_operator(KannColumnFilter *filter, KannCondition *test, const uint32 *block,
					  uint16 rows)
{
	const KannFilterColumn *column = &test->column;
	const uint32 *keys = block + column->first_word * KB_BLOCK_ROWS;
	uint32 passing = rows & rows_with_flag(block, column->omitted_flag);

	for (uint32 left = rows & ~passing; left != 0; left &= left - 1)
	{
		const int row = pg_rightmost_one_pos32(left);
		uint32 *entry = test->cache + (keys[row] * 0x9e3779b1U >> 23) * (column->words + 1),
			   differ = entry[0] == 0;

		StaticAssertStmt(CACHE_ENTRIES == 1 << (32 - 23), "the hash has a value for each entry");
		for (int w = 0; w < column->words; w++)
		{
			differ = differ || entry[1 + w] != keys[w * KB_BLOCK_ROWS + row];
			entry[1 + w] = keys[w * KB_BLOCK_ROWS + row];
		}
		if (differ)
		{
			uint64 copy[KANN_MAX_COLUMN_WORDS / 2 + 1];

			entry[0] = 1 + call_operator(test, kann_decode_filter(column, entry + 1, copy));
			filter->calls++;
		}
		passing |= (entry[0] - 1) << row;
	}
	return (uint16) passing;
}

/* Clears the bits of the rows that fail a test on one column. */
static void
apply_test(const Run *run, KannCondition *test, uint16 *masks)
{
	/* ALL of an empty array holds even for NULL. */
	if (test->disabled || (test->kind == KANN_OPERATOR && !test->never && test->count == 0))
		return;
	for (int b = 0; b < run->count; b++)
	{
		const uint32 *block = run->blocks + b * run->stride,
					 *keys = block + test->column.first_word * KB_BLOCK_ROWS;

		if (masks[b] == 0 || test->never)
			masks[b] = 0;
		else if (test->kind == KANN_KEY_RANGE)
			masks[b] &= rows_in_range(test, keys);
		else if (test->kind == KANN_KEY_SET)
			masks[b] &= rows_in_set(test, keys);
		masks[b] &= rows_with_flag(block, test->column.null_flag) ^
					(test->kind == KANN_IS_NULL && !test->negated ? 0 : PG_UINT16_MAX);
		if (masks[b] != 0 && test->kind == KANN_OPERATOR)
			masks[b] = rows_passing_operator(run->filter, test, block, masks[b]);
	}
}

static void
apply_condition(const Run *run, KannCondition *condition, uint16 *masks)
{
	uint16 passing[PAGE_BLOCKS] = {0}, tried[PAGE_BLOCKS];
	ListCell *item;

	if (condition->children == NIL)
		apply_test(run, condition, masks);
	foreach (item, condition->children)
	{
		if (condition->kind == KANN_AND)
		{
			apply_condition(run, lfirst(item), masks);
			continue;
		}
		for (int b = 0; b < run->count; b++)
			tried[b] = masks[b] & ~passing[b];
		apply_condition(run, lfirst(item), tried);
		for (int b = 0; b < run->count; b++)
			passing[b] |= tried[b];
	}
	if (condition->kind == KANN_OR)
		memcpy(masks, passing, sizeof(uint16) * run->count);
}

int
kann_column_filter_apply(KannColumnFilter *filter, KannCell *cell)
{
	const KannColumn *column = &cell->layout->column[KANN_FILTERS];
	const int rows = cell->head->count, blocks = (rows + KB_BLOCK_ROWS - 1) / KB_BLOCK_ROWS;
	MemoryContext caller = MemoryContextSwitchTo(filter->context->ecxt_per_tuple_memory);
	Run run = {filter, NULL, column->item_bytes / 4};
	int passed = 0;

	if (filter->masks == NULL)
	{
		filter->masks = palloc(sizeof(uint16) * cell->layout->capacity / KB_BLOCK_ROWS);
		filter->blocks = palloc(Max(column->item_bytes, KANN_PAYLOAD_BYTES));
	}
	for (int b = 0; b < blocks; b++)
		filter->masks[b] = (uint16) ((1 << Min(rows - b * KB_BLOCK_ROWS, KB_BLOCK_ROWS)) - 1);
	for (int b = 0; b < blocks; b += run.count)
		kann_prefetch_second_half(kann_cell_prefetch(cell, KANN_FILTERS, b, &run.count));
	MemoryContextSwitchTo(filter->scratch);
	for (int b = 0; b < blocks && passed >= 0; b += run.count)
	{
		run.blocks = kann_cell_read(cell, KANN_FILTERS, b, &run.count);
		run.count = Min(run.count, blocks - b);
		if (run.blocks == NULL)
			passed = -1;
		else
		{
			/* An operator may read the catalogs, so it is called with no buffer locked. */
			if (filter->calls_operators)
			{
				run.blocks =
					memcpy(filter->blocks, run.blocks, (size_t) column->item_bytes * run.count);
				kann_cell_release(cell);
			}
			apply_condition(&run, filter->root, filter->masks + b);
			passed += (int) pg_popcount((const char *) (filter->masks + b),
										(int) sizeof(uint16) * run.count);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(filter->scratch);
	if (passed < 0)
		return -1;
	filter->tested += rows;
	filter->passed += passed;

	/* Where most rows need a call and many pass, testing only the candidates costs less. */
	if (filter->calls_operators && filter->calls > filter->tested / 2 &&
		filter->passed > filter->tested / 8)
	{
		set_operators(filter->root, true);
		filter->calls_operators = false;
	}
	return passed;
}
