/* From a table's datum to a value, and between values and the index tuples of a cell. */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "core/math/random.h"
#include "index/filter_columns.h"
#include "index/tuple.h"
#include "types/vector.h"

/*
 * Between vectors whose largest coordinates are at most the second of these, no single-precision
 * sum overflows. From the first up, underflow leaves a cosine within its rounding error.
 */
#define SINGLE_LEAST 0x1p-50
#define SINGLE_MOST 0x1p54

void
kann_wrong_length(const KannIndex *index, int length)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("vector has length %d, but index \"%s\" holds length %d", length,
						   RelationGetRelationName(index->store.index), index->desc->params.length),
					errhint("One index holds one length. Make a partial index for each length.")));
}

static KannValue
real_value(const KannDescriptor *desc, const double *x, double *buffer)
{
	const double widest = kb_kernels->widest_gap(x, desc->inner_coder.zeros, desc->dims);
	const bool cosine = desc->metric == KB_COSINE;

	if (cosine && widest == 0)
		return (KannValue){.data = x, .list = KANN_NULL_LIST};
	if (desc->function->external && (widest > SINGLE_MOST || (cosine && widest < SINGLE_LEAST)))
		return (KannValue){.data = x, .list = KANN_IRREGULAR_LIST};
	if (cosine)
		return (KannValue){.data = x, .point = kb_normalise(desc->dims, x, widest, buffer)};
	if (widest <= KB_LARGEST)
		return (KannValue){.data = x, .point = x};

	/* With no bound on its error, only the table can say how far this row is. */
	for (int i = 0; i < desc->dims; i++)
		buffer[i] = Min(Max(x[i], -KB_LARGEST), KB_LARGEST);
	return (KannValue){.data = x, .point = buffer, .recon_error = INFINITY};
}

KannValue
kann_value(const KannDescriptor *desc, const void *data, double *buffer)
{
	if (!kb_metric_on_bits(desc->metric))
		return real_value(desc, data, buffer);
	if (buffer != NULL)
		kb_cube_embed(data, desc->code_bytes, buffer, desc->dims);
	if (buffer != NULL && desc->metric == KB_JACCARD)
		kb_normalise(desc->dims, buffer,
					 kb_kernels->widest_gap(buffer, desc->inner_coder.zeros, desc->dims), buffer);
	return (KannValue){.data = data, .point = buffer};
}

const void *
kann_row_data(const KannIndex *index, Datum *values, const bool *isnull, bool alive, int *length)
{
	const KbVectorType *type = index->desc->function->type;
	const int own = index->desc->params.length;
	const void *data;

	*length = 0;
	if (isnull[0] || (!alive && type->is_valid != NULL && !type->is_valid(values[0])))
		return NULL;
	data = type->view(values[0], length);
	return alive || own == 0 || *length == own ? data : NULL;
}

KannValue
kann_row_value(const KannIndex *index, ItemPointer tid, Datum *values, const bool *isnull,
			   const void *data, int length, double *buffer)
{
	KannValue value = {.list = KANN_NULL_LIST};

	if (data != NULL && length != index->desc->params.length)
		kann_wrong_length(index, length);
	if (data != NULL)
		value = kann_value(index->desc, data, buffer);
	value.ref = kann_heap_ref(tid);
	if (value.list == KANN_NULL_LIST && !isnull[0])
		value.ref.tag |= data != NULL ? KANN_ZERO_VECTOR : KANN_UNPLACED;
	if (value.list == 0 && index->desc->filter_words > 0)
		value.filters = kann_encode_filters(index->store.index, values, isnull);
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
	const KannColumn *filters = &layout->column[KANN_FILTERS];
	static float scratch[TYPEALIGN(32, KB_MAX_DIMS)] pg_attribute_aligned(64);

	memset(tuple, 0, layout->tuple_bytes);
	*(KannRef *) tuple = value->ref;
	if (filters->row_bytes > 0)
		memcpy(tuple + filters->tuple_offset, value->filters, filters->row_bytes);
	if (kann_holds_bits(desc, level))
		encode_bits(desc, value->data, tuple);
	else if (!kann_is_list(level))
		kb_encode(kann_coder(desc, level), centroid, value->point, value->recon_error, ball,
				  (KbCode *) (tuple + sizeof(KannRef)),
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
	const KannColumn *filters = &desc->layout[level].column[KANN_FILTERS];
	KannValue value = {.point = buffer};

	Assert(!kann_is_list(level));
	if (kann_holds_bits(desc, level))
		value = kann_value(desc, kann_tuple_bits(desc, tuple), buffer);
	else
		value.recon_error = kb_decode(kann_coder(desc, level), centroid,
									  (const KbCode *) (tuple + sizeof(KannRef)), buffer);
	value.ref = *(const KannRef *) tuple;
	value.filters = (const uint32 *) (tuple + filters->tuple_offset);
	return value;
}
