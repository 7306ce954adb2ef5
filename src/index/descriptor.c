#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "core/simd/kernels.h"
#include "core/math/random.h"
#include "index/descriptor.h"
#include "storage/meta.h"
#include "types/bitvec.h"
#include "types/allocator.h"
#include "types/vector.h"

/* The numbers in this file decide the layout of stored pages. */
#define SHORT_BITS 1024
#define FOLD_WORDS 16
#define DEFAULT_SKETCH_BITS 512
/* More signs than these cost more to scan than they save in codes to read. */
#define SIGN_WORDS 16

/* A vector this long is compressed or toasted, so telling two rows' order from it is slow. */
#define SQ12_DIMS 250

/* Spaces hold nothing from any index's rows, and stay for the life of the process. */
static List *descriptors;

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
	desc->parity = palloc0(sizeof(KbParityTable *) * (KB_LAST_RUNG + 1) * params->repeats);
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
	int branch_bytes[KANN_COLUMNS] = {0}, leaf_bytes[KANN_COLUMNS] = {0};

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
find_descriptor(const KannParams *params)
{
	const int list_bytes[KANN_COLUMNS] = {[KANN_RECORDS] = sizeof(KannRef)};
	MemoryContext caller;
	KannDescriptor *desc;
	ListCell *item;

	foreach (item, descriptors)
		if (memcmp(&((KannDescriptor *) lfirst(item))->params, params, sizeof *params) == 0)
			return lfirst(item);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	desc = palloc0(sizeof(KannDescriptor));
	desc->params = *params;
	desc->metric = params->metric;
	kann_layout_init(&desc->layout[KANN_NULL_LIST], 4096, list_bytes);
	if (params->length > 0)
		describe_cells(desc);
	descriptors = lappend(descriptors, desc);
	MemoryContextSwitchTo(caller);
	return desc;
}

static bool
may_use_sq12(const KannParams *params)
{
	return !kb_metric_on_bits(params->metric) && params->length >= SQ12_DIMS;
}

void
kann_index_set_params(KannIndex *index, KannParams given)
{
	const KannParams *params = &given;
	const int length = params->length;

	if (params->metric > KB_JACCARD || length < 0 ||
		length > (kb_metric_on_bits(params->metric) ? BITVEC_MAX_BITS : KB_MAX_DIMS) ||
		kb_metric_on_bits(params->metric) ==
			(index->store.index->rd_opcintype[0] == FLOAT8ARRAYOID) ||
		params->sketch_bits < KANN_AUTOMATIC || params->sketch_bits > KANN_MAX_SKETCH_BITS ||
		params->repeats < 1 || params->repeats > KANN_MAX_REPEATS ||
		params->sq12 > may_use_sq12(params))
		kann_corrupt(index->store.index, KANN_META_BLOCK, "the vectors' shape is impossible");
	index->store.meta.params = given;
	index->desc = find_descriptor(params);
	index->store.layout = index->desc->layout;
}

void
kann_index_set_length(KannIndex *index, int length, const void *data)
{
	KannParams params = index->store.meta.params;

	params.length = length;
	params.sq12 = may_use_sq12(&params) && !kb_on_grid(data, length);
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

const void *
kann_datum_data(KbMetric metric, Datum datum, int *length)
{
	KbVector vector;

	if (kb_metric_on_bits(metric))
	{
		KbBits bits = kb_bits(datum);

		*length = bits.bits;
		return bits.data;
	}
	vector = kb_vector(datum);
	*length = vector.dims;
	return vector.x;
}

const void *
kann_index_data(const KannIndex *index, Datum datum)
{
	const KannDescriptor *desc = index->desc;
	int length;
	const void *data = kann_datum_data(desc->metric, datum, &length);

	if (desc->params.length > 0 && length != desc->params.length)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("vector has length %d, but index \"%s\" holds length %d", length,
					RelationGetRelationName(index->store.index), desc->params.length),
			 errhint(
				 "One index holds one length, that of its first vector, until it is rebuilt.")));
	return data;
}

/* Angles become chords of the unit sphere. Returns NULL for a zero vector. */
static const double *
normalise(const KannDescriptor *desc, const double *x, double *out)
{
	double widest = kb_kernels->widest_gap(x, desc->inner_coder.zeros, desc->dims);
	double scale = 1 / kb_unit_of(Min(widest, KB_LARGEST));

	if (widest == 0)
		return NULL;
	for (int i = 0; i < desc->dims; i++)
		out[i] = x[i] * scale;
	scale = 1 / sqrt(kb_kernels->dot(out, out, desc->dims));
	for (int i = 0; i < desc->dims; i++)
		out[i] *= scale;
	return out;
}

KannValue
kann_value(const KannDescriptor *desc, const void *data, double *buffer)
{
	KannValue value = {.data = data, .point = data};
	const double *x = data;

	if (kb_metric_on_bits(desc->metric))
	{
		kb_cube_embed(data, desc->code_bytes, buffer, desc->dims);
		if (desc->metric == KB_JACCARD)
			normalise(desc, buffer, buffer);
		value.point = buffer;
	}
	else if (desc->metric == KB_COSINE)
		value.point = normalise(desc, x, buffer);
	else if (kb_kernels->widest_gap(x, desc->inner_coder.zeros, desc->dims) > KB_LARGEST)
	{
		/* With no bound on its slop, only the heap can say how far this row is. */
		for (int i = 0; i < desc->dims; i++)
			buffer[i] = Min(Max(x[i], -KB_LARGEST), KB_LARGEST);
		value.point = buffer;
		value.recon_error = INFINITY;
	}
	return value;
}

uint32
kann_hash(const KannDescriptor *desc, const void *data)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, kann_data_bytes(desc));
	FIN_CRC32C(crc);
	return (uint32) kb_mix(crc);
}

double
kann_distance(KbMetric metric, const void *a, const void *b, int length)
{
	if (kb_metric_on_bits(metric))
		return kb_bit_distance(metric, a, b, (length + 7) / 8);
	return kb_float_distance(metric, a, b, length);
}

static void
encode_bits(const KannDescriptor *desc, const uint8 *bits, char *tuple)
{
	uint32 *fold = (uint32 *) (tuple + desc->layout[0].column[KANN_SKETCHES].tuple_offset);
	KannRef *ref = (KannRef *) tuple;

	ref->tag &= PG_UINT16_MAX;
	kb_cube_fold(bits, desc->code_bytes, fold, desc->fold_words);
	if (!desc->is_short)
		memcpy(tuple + sizeof(KannRef), bits, desc->code_bytes);
	if (desc->weighted)
	{
		uint32 ones = kb_kernels->ones(bits, desc->code_bytes);
		float weight = (float) ones;

		memcpy(fold + desc->fold_words, &weight, sizeof weight);
		if (desc->is_short)
			ref->tag |= ones << 16;
	}
}

void
kann_encode(const KannDescriptor *desc, int level, const double *centroid, KbBall *ball,
			const KannValue *value, char *tuple)
{
	const KannLayout *layout = &desc->layout[level];
	static float scratch[TYPEALIGN(32, KB_MAX_DIMS)] pg_attribute_aligned(64);

	memset(tuple, 0, layout->tuple_bytes);
	*(KannRef *) tuple = value->ref;
	if (kann_holds_bits(desc, level))
		encode_bits(desc, value->data, tuple);
	else if (level != KANN_NULL_LIST)
		kb_encode(level == 0 ? &desc->coder : &desc->inner_coder, centroid, value->point,
				  value->recon_error, ball, (KbCode *) (tuple + sizeof(KannRef)),
				  (uint32 *) (tuple + layout->column[KANN_SKETCHES].tuple_offset), scratch);
}

const uint8 *
kann_tuple_bits(const KannDescriptor *desc, const char *tuple)
{
	return (const uint8 *) tuple +
		   (desc->is_short ? (size_t) desc->layout[0].column[KANN_SKETCHES].tuple_offset
						   : sizeof(KannRef));
}

KannValue
kann_decode(const KannDescriptor *desc, int level, const double *centroid, const char *tuple,
			double *buffer)
{
	KannValue value = {.point = buffer};

	if (kann_holds_bits(desc, level))
		value = kann_value(desc, kann_tuple_bits(desc, tuple), buffer);
	else
		value.recon_error = kb_decode(level == 0 ? &desc->coder : &desc->inner_coder, centroid,
									  (const KbCode *) (tuple + sizeof(KannRef)), buffer);
	value.ref = *(const KannRef *) tuple;
	return value;
}

void
kann_sketch(const KannDescriptor *desc, int rung, const uint8 *bits, uint32 *sketch)
{
	const KannParams *params = &desc->params;
	const int words = desc->rung_words / params->repeats;

	for (int repeat = 0; repeat < params->repeats; repeat++, sketch += words)
	{
		KbParityTable **table = &desc->parity[rung * params->repeats + repeat];

		if (*table == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			*table =
				kb_parity_table_create(&kb_palloc,
									   kb_parity_create(&kb_palloc, kb_rung_range(rung), words * 32,
														params->seed + kb_mix(repeat)),
									   desc->code_bytes);
			MemoryContextSwitchTo(caller);
		}
		kb_parity_table_sketch(*table, bits, (uint8 *) sketch);
	}
}

void
kann_encode_rungs(const KannDescriptor *desc, int first_rung, char *tuple)
{
	const KannColumn *column = desc->layout[0].column;

	for (int i = 0; first_rung > 0 && i < KANN_RUNGS; i++)
	{
		uint32 *sketch = (uint32 *) (tuple + column[KANN_RUNG + i].tuple_offset);

		kann_sketch(desc, first_rung + i, kann_tuple_bits(desc, tuple), sketch);
		if (desc->weighted)
			sketch[desc->rung_words] =
				((const uint32 *) (tuple + column[KANN_SKETCHES].tuple_offset))[desc->fold_words];
	}
}
