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
#define FINE_DIMS 250

/* Spaces hold nothing from any index's rows, and stay for the life of the process. */
static List *spaces;

static int
rows_in(int bytes, int row_bytes, int least, int most)
{
	return Min(Max(bytes / row_bytes, least), most) / KB_BLOCK_ROWS * KB_BLOCK_ROWS;
}

static void
describe_bit_leaves(KannSpace *space, int *row_bytes)
{
	const KannShape *shape = &space->shape;
	const int bits =
		shape->sketch_bits == KANN_AUTOMATIC ? DEFAULT_SKETCH_BITS : shape->sketch_bits;

	space->code_bytes = (shape->length + 7) / 8;
	space->is_short = shape->length <= SHORT_BITS && shape->sketch_bits <= 0;
	space->fold_words = (space->code_bytes + 3) / 4;
	space->weighted = space->metric == KB_JACCARD;
	row_bytes[KANN_RECORDS] = sizeof(KannRef);
	if (!space->is_short)
	{
		space->fold_words = Min(space->fold_words, FOLD_WORDS);
		space->rung_words = (bits + 31) / 32 * shape->repeats;
		row_bytes[KANN_RECORDS] += (int) TYPEALIGN(8, space->code_bytes);
	}
	row_bytes[KANN_SKETCHES] = 4 * (space->fold_words + space->weighted);
	if (space->rung_words == 0)
		return;
	for (int i = 0; i < KANN_RUNGS; i++)
		row_bytes[KANN_RUNG + i] = 4 * (space->rung_words + space->weighted);
	space->parity = palloc0(sizeof(KbParityTable *) * (KB_LAST_RUNG + 1) * shape->repeats);
}

static void
describe_reals(const KbCoder *coder, int *row_bytes)
{
	row_bytes[KANN_RECORDS] = (int) sizeof(KannRef) + kb_code_bytes(coder);
	row_bytes[KANN_SKETCHES] = 4 * (coder->words + 2);
	row_bytes[KANN_CENTRE] = 8 * coder->dims;
}

static void
describe_cells(KannSpace *space)
{
	const bool bits = kb_metric_on_bits(space->metric);
	const int dims = bits ? Min(space->shape.length, KB_CUBE_DIMS) : space->shape.length;
	const KbRotation *rotation = kb_rotation_create(&kb_palloc, dims, space->shape.seed);
	int branch_bytes[KANN_COLUMNS] = {0}, leaf_bytes[KANN_COLUMNS] = {0};

	space->dims = dims;
	space->router = (KbCoder){.dims = dims,
							  .words = Min(rotation->padded / 32, SIGN_WORDS),
							  .rotation = rotation,
							  .zeros = palloc0(sizeof(double) * dims)};
	space->coder = space->router;
	space->coder.l1 = space->metric == KB_L1;
	space->coder.fine = space->shape.fine;
	describe_reals(&space->router, branch_bytes);
	if (bits)
		describe_bit_leaves(space, leaf_bytes);
	else
		describe_reals(&space->coder, leaf_bytes);

	/* Enough sketches in a leaf to be worth finding its pages, and rotating the query for it. */
	space->cell_rows =
		rows_in(18432, leaf_bytes[KANN_SKETCHES],
				bits ? 256 : rows_in(1280 * 1024, leaf_bytes[KANN_RECORDS], 256, 512), 1024);
	kann_layout_init(&space->layout[0], 2 * space->cell_rows, leaf_bytes);
	for (int level = 1; level < KANN_MAX_DEPTH; level++)
		kann_layout_init(&space->layout[level],
						 rows_in(2 << 20, branch_bytes[KANN_RECORDS], 512, 4096), branch_bytes);
}

static const KannSpace *
find_space(const KannShape *shape)
{
	const int aside_bytes[KANN_COLUMNS] = {[KANN_RECORDS] = sizeof(KannRef)};
	MemoryContext caller;
	KannSpace *space;
	ListCell *item;

	foreach (item, spaces)
		if (memcmp(&((KannSpace *) lfirst(item))->shape, shape, sizeof *shape) == 0)
			return lfirst(item);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	space = palloc0(sizeof(KannSpace));
	space->shape = *shape;
	space->metric = shape->metric;
	kann_layout_init(&space->layout[KANN_ASIDE], 4096, aside_bytes);
	if (shape->length > 0)
		describe_cells(space);
	spaces = lappend(spaces, space);
	MemoryContextSwitchTo(caller);
	return space;
}

static bool
may_be_fine(const KannShape *shape)
{
	return !kb_metric_on_bits(shape->metric) && shape->length >= FINE_DIMS;
}

void
kann_index_set_shape(KannIndex *index, KannShape given)
{
	const KannShape *shape = &given;
	const int length = shape->length;

	if (shape->metric > KB_JACCARD || length < 0 ||
		length > (kb_metric_on_bits(shape->metric) ? BITVEC_MAX_BITS : KB_MAX_DIMS) ||
		kb_metric_on_bits(shape->metric) ==
			(index->store.index->rd_opcintype[0] == FLOAT8ARRAYOID) ||
		shape->sketch_bits < KANN_AUTOMATIC || shape->sketch_bits > KANN_MAX_SKETCH_BITS ||
		shape->repeats < 1 || shape->repeats > KANN_MAX_REPEATS || shape->fine > may_be_fine(shape))
		kann_corrupt(index->store.index, KANN_META_BLOCK, "the vectors' shape is impossible");
	index->store.meta.shape = given;
	index->space = find_space(shape);
	index->store.layout = index->space->layout;
}

void
kann_index_adopt(KannIndex *index, int length, const void *data)
{
	KannShape shape = index->store.meta.shape;

	shape.length = length;
	shape.fine = may_be_fine(&shape) && !kb_on_grid(data, length);
	kann_index_set_shape(index, shape);
}

void
kann_index_refresh(KannIndex *index)
{
	kann_meta_read(&index->store);
	kann_index_set_shape(index, index->store.meta.shape);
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
	const KannSpace *space = index->space;
	int length;
	const void *data = kann_datum_data(space->metric, datum, &length);

	if (space->shape.length > 0 && length != space->shape.length)
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("vector has length %d, but index \"%s\" holds length %d", length,
					RelationGetRelationName(index->store.index), space->shape.length),
			 errhint(
				 "One index holds one length, that of its first vector, until it is rebuilt.")));
	return data;
}

/* Angles become chords of the unit sphere. Returns NULL for a zero vector. */
static const double *
normalise(const KannSpace *space, const double *x, double *out)
{
	double widest = kb_kernels->widest_gap(x, space->router.zeros, space->dims);
	double scale = 1 / kb_unit_of(Min(widest, KB_LARGEST));

	if (widest == 0)
		return NULL;
	for (int i = 0; i < space->dims; i++)
		out[i] = x[i] * scale;
	scale = 1 / sqrt(kb_kernels->dot(out, out, space->dims));
	for (int i = 0; i < space->dims; i++)
		out[i] *= scale;
	return out;
}

KannValue
kann_value(const KannSpace *space, const void *data, double *buffer)
{
	KannValue value = {.data = data, .point = data};
	const double *x = data;

	if (kb_metric_on_bits(space->metric))
	{
		kb_cube_embed(data, space->code_bytes, buffer, space->dims);
		if (space->metric == KB_JACCARD)
			normalise(space, buffer, buffer);
		value.point = buffer;
	}
	else if (space->metric == KB_COSINE)
		value.point = normalise(space, x, buffer);
	else if (kb_kernels->widest_gap(x, space->router.zeros, space->dims) > KB_LARGEST)
	{
		/* With no bound on its slop, only the heap can say how far this row is. */
		for (int i = 0; i < space->dims; i++)
			buffer[i] = Min(Max(x[i], -KB_LARGEST), KB_LARGEST);
		value.point = buffer;
		value.slop = INFINITY;
	}
	return value;
}

uint32
kann_hash(const KannSpace *space, const void *data)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, kann_data_bytes(space));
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
encode_bits(const KannSpace *space, const uint8 *bits, char *image)
{
	uint32 *fold = (uint32 *) (image + space->layout[0].column[KANN_SKETCHES].image_offset);
	KannRef *ref = (KannRef *) image;

	ref->tag &= PG_UINT16_MAX;
	kb_cube_fold(bits, space->code_bytes, fold, space->fold_words);
	if (!space->is_short)
		memcpy(image + sizeof(KannRef), bits, space->code_bytes);
	if (space->weighted)
	{
		uint32 ones = kb_kernels->ones(bits, space->code_bytes);
		float weight = (float) ones;

		memcpy(fold + space->fold_words, &weight, sizeof weight);
		if (space->is_short)
			ref->tag |= ones << 16;
	}
}

void
kann_encode(const KannSpace *space, int level, const double *centre, KbBall *ball,
			const KannValue *value, char *image)
{
	const KannLayout *layout = &space->layout[level];
	static float scratch[TYPEALIGN(32, KB_MAX_DIMS)] pg_attribute_aligned(64);

	memset(image, 0, layout->image_bytes);
	*(KannRef *) image = value->ref;
	if (kann_holds_bits(space, level))
		encode_bits(space, value->data, image);
	else if (level != KANN_ASIDE)
		kb_encode(level == 0 ? &space->coder : &space->router, centre, value->point, value->slop,
				  ball, (KbCode *) (image + sizeof(KannRef)),
				  (uint32 *) (image + layout->column[KANN_SKETCHES].image_offset), scratch);
}

const uint8 *
kann_image_bits(const KannSpace *space, const char *image)
{
	return (const uint8 *) image +
		   (space->is_short ? (size_t) space->layout[0].column[KANN_SKETCHES].image_offset
							: sizeof(KannRef));
}

KannValue
kann_decode(const KannSpace *space, int level, const double *centre, const char *image,
			double *buffer)
{
	KannValue value = {.point = buffer};

	if (kann_holds_bits(space, level))
		value = kann_value(space, kann_image_bits(space, image), buffer);
	else
		value.slop = kb_decode(level == 0 ? &space->coder : &space->router, centre,
							   (const KbCode *) (image + sizeof(KannRef)), buffer);
	value.ref = *(const KannRef *) image;
	return value;
}

void
kann_sketch(const KannSpace *space, int rung, const uint8 *bits, uint32 *sketch)
{
	const KannShape *shape = &space->shape;
	const int words = space->rung_words / shape->repeats;

	for (int repeat = 0; repeat < shape->repeats; repeat++, sketch += words)
	{
		KbParityTable **table = &space->parity[rung * shape->repeats + repeat];

		if (*table == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			*table =
				kb_parity_table_create(&kb_palloc,
									   kb_parity_create(&kb_palloc, kb_rung_range(rung), words * 32,
														shape->seed + kb_mix(repeat)),
									   space->code_bytes);
			MemoryContextSwitchTo(caller);
		}
		kb_parity_table_sketch(*table, bits, (uint8 *) sketch);
	}
}

void
kann_encode_rungs(const KannSpace *space, int first_rung, char *image)
{
	const KannColumn *column = space->layout[0].column;

	for (int i = 0; first_rung > 0 && i < KANN_RUNGS; i++)
	{
		uint32 *sketch = (uint32 *) (image + column[KANN_RUNG + i].image_offset);

		kann_sketch(space, first_rung + i, kann_image_bits(space, image), sketch);
		if (space->weighted)
			sketch[space->rung_words] =
				((const uint32 *) (image + column[KANN_SKETCHES].image_offset))[space->fold_words];
	}
}
