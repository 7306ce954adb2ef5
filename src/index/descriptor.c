/* Computing an index's descriptor from its parameters, and the cache of descriptors. */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "index/descriptor.h"
#include "index/filter_columns.h"
#include "storage/meta.h"
#include "types/allocator.h"
#include "types/bitvec.h"
#include "types/vector.h"

/* The numbers in this file decide the layout of stored pages. */
#define SHORT_BITS 1024
#define FOLD_WORDS 16
#define DEFAULT_SKETCH_BITS 512
/* More signs than these cost more to scan than they save in codes to read. */
#define SIGN_WORDS 16

/* Format 1 gave SQ12 codes to no shorter vector. */
#define SQ12_DIMS 250

/* The cache is emptied at the end of a transaction that leaves it larger than this. */
#define CACHE_BYTES (1024 * 1024)

/* Descriptors hold nothing from any index's rows, so none is ever out of date. */
static MemoryContext cache;
static List *descriptors;

static void
trim_cache(XactEvent event, void *argument)
{
	if ((event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT) &&
		MemoryContextMemAllocated(cache, false) > CACHE_BYTES)
	{
		descriptors = NIL;
		MemoryContextReset(cache);
	}
}

void
kann_init_descriptor_cache(void)
{
	cache = AllocSetContextCreate(TopMemoryContext, "kann descriptors", ALLOCSET_SMALL_SIZES);
	RegisterXactCallback(trim_cache, NULL);
}

/* How many rows fit in `bytes`, between two bounds, in whole blocks. */
static int
rows_in(int bytes, int row_bytes, int least, int most)
{
	return Min(Max(bytes / row_bytes, least), most) / KB_BLOCK_ROWS * KB_BLOCK_ROWS;
}

static void
describe_bit_leaves(KannDescriptor *desc, int *row_bytes)
{
	const KannParams *params = &desc->params;
	const int bits =
		params->sketch_bits == KANN_AUTOMATIC ? DEFAULT_SKETCH_BITS : params->sketch_bits;

	desc->code_bytes = (params->length + 7) / 8;
	desc->is_short = params->length <= SHORT_BITS && params->sketch_bits <= 0;
	desc->fold_words = (desc->code_bytes + 3) / 4;
	desc->weighted = desc->metric == KB_JACCARD;
	if (kann_has_substrings(params))
		desc->substrings =
			kb_substrings_create(&kb_palloc, params->length, params->radii - 1, params->seed);
	row_bytes[KANN_RECORDS] = sizeof(KannRef);
	if (!desc->is_short)
	{
		desc->fold_words = Min(desc->fold_words, FOLD_WORDS);
		desc->rung_words = (bits + 31) / 32 * params->repeats;
		row_bytes[KANN_RECORDS] += (int) TYPEALIGN(8, desc->code_bytes);
	}
	row_bytes[KANN_SKETCHES] = 4 * (desc->fold_words + desc->weighted);
	if (desc->rung_words == 0)
		return;
	for (int i = 0; i < KANN_RUNGS; i++)
		row_bytes[KANN_RUNG + i] = 4 * (desc->rung_words + desc->weighted);
}

static void
describe_reals(const KbCoder *coder, int *row_bytes)
{
	row_bytes[KANN_RECORDS] = (int) sizeof(KannRef) + kb_code_bytes(coder);
	row_bytes[KANN_SKETCHES] = 4 * (coder->words + 2);
	row_bytes[KANN_CENTROID] = 8 * coder->dims;
}

static void
describe_cells(KannDescriptor *desc)
{
	const bool bits = kb_metric_on_bits(desc->metric);
	const int dims = bits ? Min(desc->params.length, KB_CUBE_DIMS) : desc->params.length;
	const KbRotation *rotation = kb_rotation_create(&kb_palloc, dims, desc->params.seed);
	int branch_bytes[KANN_COLUMNS] = {0};
	int leaf_bytes[KANN_COLUMNS] = {[KANN_FILTERS] = 4 * desc->filter_words};

	desc->dims = dims;
	desc->inner_coder = (KbCoder){.dims = dims,
								  .words = Min(rotation->padded / 32, SIGN_WORDS),
								  .rotation = rotation,
								  .zeros = palloc0(sizeof(double) * dims)};
	desc->coder = desc->inner_coder;
	desc->coder.l1 = desc->metric == KB_L1;
	desc->coder.sq12 = desc->params.sq12;
	describe_reals(&desc->inner_coder, branch_bytes);
	if (bits)
		describe_bit_leaves(desc, leaf_bytes);
	else
		describe_reals(&desc->coder, leaf_bytes);

	/* Enough sketches in a leaf to be worth finding its pages, and rotating the query for it. */
	desc->cell_rows =
		rows_in(18432, leaf_bytes[KANN_SKETCHES],
				bits ? 256 : rows_in(1280 * 1024, leaf_bytes[KANN_RECORDS], 256, 512), 1024);
	kann_layout_init(&desc->layout[0], 2 * desc->cell_rows, leaf_bytes);
	for (int level = 1; level < KANN_MAX_DEPTH; level++)
		kann_layout_init(&desc->layout[level],
						 rows_in(2 << 20, branch_bytes[KANN_RECORDS], 512, 4096), branch_bytes);
}

static const KannDescriptor *
find_descriptor(const KannParams *params, const KbDistanceFunction *function, int filter_words)
{
	const int list_bytes[KANN_COLUMNS] = {[KANN_RECORDS] = sizeof(KannHeapTid)};
	MemoryContext caller;
	KannDescriptor *desc;
	ListCell *item;

	foreach (item, descriptors)
	{
		desc = lfirst(item);
		if (memcmp(&desc->params, params, sizeof *params) == 0 && desc->function == function &&
			desc->filter_words == filter_words)
			return desc;
	}
	caller = MemoryContextSwitchTo(cache);
	desc = palloc(sizeof(KannDescriptor));
	*desc = (KannDescriptor){*params, function, filter_words, params->metric};
	for (int level = KANN_MAX_DEPTH; level < KANN_LEVELS; level++)
		kann_layout_init(&desc->layout[level], 4096, list_bytes);
	if (params->length > 0)
		describe_cells(desc);
	descriptors = lappend(descriptors, desc);
	MemoryContextSwitchTo(caller);
	return desc;
}

const KbDistanceFunction *
kann_index_function(Relation index)
{
	const Oid type = TupleDescAttr(RelationGetDescr(index), 0)->atttypid;
	const KbDistanceFunction *function =
		kb_distance_function(index_getprocid(index, 1, KANN_DISTANCE_PROC));
	const KbVectorType *vector;

	if (function != NULL && function->form == KB_DISTANCE)
		return function;
	vector = kb_vector_type(type);
	ereport(
		ERROR,
		(errcode(ERRCODE_UNDEFINED_OBJECT),
		 errmsg("access method kann has no distance for the first column's type, %s",
				format_type_be(type)),
		 vector == NULL
			 ? errhint("Put the vector first: a float8[], real[], bitvec, vector, halfvec or bit.")
		 : vector == &kb_array_type ? errhint("Index its cast to float8[].")
		 : type == VARBITOID
			 ? errhint("Index its cast to bitvec.")
			 : errhint(
				   "CREATE EXTENSION knn_borel_vector CASCADE adds operator classes for vector, halfvec and bit.")));
}

void
kann_index_set_params(KannIndex *index, KannParams params)
{
	Relation relation = index->store.index;
	const KbDistanceFunction *function =
		index->desc ? index->desc->function : kann_index_function(relation);

	if (params.metric != function->metric || params.length < 0 ||
		params.length > (function->type->bits ? BITVEC_MAX_BITS : KB_MAX_DIMS) ||
		params.sketch_bits < KANN_AUTOMATIC || params.sketch_bits > KANN_MAX_SKETCH_BITS ||
		params.repeats < 1 || params.repeats > KANN_MAX_REPEATS ||
		params.sq12 > (params.metric == KB_HAMMING
						   ? KB_MAX_SUBSTRING_RADIUS + 1
						   : !function->type->bits && params.length >= SQ12_DIMS))
		kann_corrupt(
			relation, KANN_META_BLOCK,
			"its parameters are impossible: found metric %u (expected %d), length %d, sketch_bits %d, repeats %d, sq12 %u",
			params.metric, function->metric, params.length, params.sketch_bits, params.repeats,
			params.sq12);
	index->store.meta.params = params;
	index->desc = find_descriptor(&params, function, kann_filter_words(relation));
	index->store.layout = index->desc->layout;
	index->store.substrings = index->desc->substrings;
}

void
kann_index_set_length(KannIndex *index, int length)
{
	KannParams params = index->store.meta.params;

	params.length = length;
	kann_index_set_params(index, params);
}

void
kann_index_refresh(KannIndex *index)
{
	kann_meta_read(&index->store);
	kann_index_set_params(index, index->store.meta.params);
}

KannIndex
kann_index_open(Relation relation, Relation heap)
{
	KannIndex index = {.store.index = relation, .heap = heap};

	kann_index_refresh(&index);
	return index;
}
