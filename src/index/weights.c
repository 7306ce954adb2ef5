/*
 * Pruning by bit counts. A Tanimoto similarity is at most the lesser weight over the greater, so a
 * threshold leaves a range of weights, and in a leaf that is sorted by weight a range of rows.
 */
#include "postgres.h"

#include "core/math/topk.h"
#include "index/weights.h"

static inline int
quantile_row(const KannWeights *weights, int i)
{
	return i * (weights->sorted - 1) / (KANN_QUANTILES - 1);
}

double
kann_tuple_weight(const KannDescriptor *desc, const char *tuple)
{
	return ((const float *) (tuple +
							 desc->layout[0].column[KANN_SKETCHES].tuple_offset))[desc->fold_words];
}

void
kann_order_by_weight(const KannDescriptor *desc, KannCellBuilder *builder)
{
	const size_t size = desc->layout[0].tuple_bytes;
	const char *tuples = builder->tuples;
	KbTopK order = {.k = builder->count};

	if (builder->level != 0 || !desc->weighted)
		return;
	builder->weights = (KannWeights){.sorted = builder->count};
	if (builder->count == 0)
		return;
	order.entries = palloc(sizeof(KbTopKEntry) * builder->count);
	for (int row = 0; row < builder->count; row++)
		kb_topk_push(&order, kann_tuple_weight(desc, tuples + row * size), row);
	kb_topk_sort(&order);
	builder->tuples = palloc(size * builder->count);
	for (int row = 0; row < builder->count; row++)
		memcpy(builder->tuples + row * size, tuples + order.entries[row].item * size, size);
	for (int i = 0; i < KANN_QUANTILES; i++)
		builder->weights.quantile[i] =
			(uint16) Min(order.entries[quantile_row(&builder->weights, i)].key, PG_UINT16_MAX);
}

KannRows
kann_rows_weighing(const KannWeights *weights, double least, double most)
{
	KannRows rows = {0, weights->sorted};

	for (int i = 0; i < KANN_QUANTILES && weights->sorted > 0; i++)
		if (weights->quantile[i] < Min(least, PG_UINT16_MAX))
			rows.first = quantile_row(weights, i) + 1;
		else if (weights->quantile[i] > most)
			rows.end = Min(rows.end, quantile_row(weights, i));
	return rows;
}
