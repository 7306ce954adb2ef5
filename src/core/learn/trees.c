/* The boosted encoding: evaluates the trees. boost.c fits them. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "core/learn/trees.h"

/* e^x for x <= 0, to 4 digits, with the same bits on every CPU. It is at least e^-30. */
static inline float
exp_negative(float x)
{
	const float power = (x > -30 ? x : -30) * 1.442695F + 127;
	const int32_t whole = (int32_t) power, bits = whole << 23;
	const float f = power - (float) whole;
	float scale;

	memcpy(&scale, &bits, sizeof scale);
	return scale * (1 + f * (0.695502F + f * (0.226270F + f * 0.078024F)));
}

void
kb_softmax(const float *restrict outputs, int count, float *restrict probabilities)
{
	float greatest = outputs[0], total = 0;

	if (count == 1)
	{
		const float odds = exp_negative(-fabsf(greatest));

		*probabilities = (greatest > 0 ? 1 : odds) / (1 + odds);
		return;
	}
	for (int c = 1; c < count; c++)
		greatest = outputs[c] > greatest ? outputs[c] : greatest;
	for (int c = 0; c < count; c++)
		probabilities[c] = exp_negative(outputs[c] - greatest);
	for (int c = 0; c < count; c++)
		total += probabilities[c];
	total = 1 / total;
	for (int c = 0; c < count; c++)
		probabilities[c] *= total;
}

static void
add_trees(const KbTrees *trees, const uint8_t *bins, float *restrict sums)
{
	const size_t size = (size_t) 1 << trees->depth, outputs = trees->outputs;
	float lanes[KB_TREE_LANES] = {0};

	assert(trees->count % KB_TREE_LANES == 0);
	for (size_t first = 0; first < (size_t) trees->count; first += KB_TREE_LANES)
	{
		uint32_t nodes[KB_TREE_LANES];

		kb_find_leaves(trees->splits + first * size, size, bins, 0, trees->depth, nodes);
		for (int lane = 0; lane < KB_TREE_LANES; lane++)
		{
			const float *restrict leaf =
				trees->leaves + ((first + lane) * size + nodes[lane] - size) * outputs;

			if (outputs == 1)
				lanes[lane] += *leaf;
			else
				for (size_t c = 0; c < outputs; c++)
					sums[c] += leaf[c];
		}
	}
	for (int lane = 0; lane < KB_TREE_LANES; lane++)
		sums[0] += lanes[lane];
}

void
kb_trees_encode(const KbTrees *trees, const double *x, double *out)
{
	uint8_t bins[KB_MAX_TREE_INPUTS];
	float sums[KB_MAX_TREE_OUTPUTS] = {0}, p[KB_MAX_TREE_OUTPUTS];

	kb_bin_row(trees->binnings, trees->dims, x, bins);
	add_trees(trees, bins, sums);
	if (trees->regression)
		*out = trees->mean + trees->unit * sums[0];
	else
	{
		/* Roots of probabilities give the Hellinger distance, which spreads out the rare cases. */
		kb_softmax(sums, trees->outputs, p);
		for (int c = 0; c < trees->outputs; c++)
			out[c] = sqrtf(p[c]);
		if (trees->outputs == 1)
			*out -= sqrtf(1 - *p);
	}
	for (int i = 0; i < trees->kept_count; i++)
	{
		const int level = bins[trees->kept[i].input] / trees->kept[i].step;

		out[trees->outputs + i] = trees->kept[i].gain * level;
	}
}
