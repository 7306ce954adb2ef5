/* Random chains: a direction that is claimed holds, and so do both ends of a radius. */
#include <math.h>

#include "check.h"

#include "core/math/monotone.h"

static double
value_at(const KbChain *chain, double x)
{
	for (const KbStep *step = chain->steps; step < chain->steps + chain->count; step++)
	{
		const double c = step->operand;
		const double results[] = {
			[KB_STEP_ADD] = x + c,      [KB_STEP_SUBTRACT] = x - c, [KB_STEP_SUBTRACT_FROM] = c - x,
			[KB_STEP_MULTIPLY] = x * c, [KB_STEP_DIVIDE] = x / c,   [KB_STEP_DIVIDE_INTO] = c / x,
			[KB_STEP_NEGATE] = -x,      [KB_STEP_SQRT] = sqrt(x),   [KB_STEP_EXP] = exp(x)};

		x = results[step->kind];
	}
	return x;
}

int
main(void)
{
	static const KbStepKind kinds[] = {KB_STEP_ADD,      KB_STEP_SUBTRACT, KB_STEP_SUBTRACT_FROM,
									   KB_STEP_MULTIPLY, KB_STEP_DIVIDE,   KB_STEP_DIVIDE_INTO,
									   KB_STEP_NEGATE,   KB_STEP_SQRT,     KB_STEP_EXP};
	KbRandom random = kb_random(3, 0);
	int directed = 0, bounded = 0;

	for (int trial = 0; trial < 3000; trial++)
	{
		KbStep steps[3];
		const KbChain chain = {steps, 1 + trial % 3, kb_metric_range(KB_COSINE)};
		double bound;
		KbBounds radius;
		int direction;

		for (int i = 0; i < chain.count; i++)
			steps[i] = (KbStep){kinds[kb_random_below(&random, COUNT_OF(kinds))], false,
								3 * random_signed(&random)};
		direction = kb_chain_direction(&chain);
		bound = value_at(&chain, 2 * kb_random_unit(&random));
		if (direction == 0 || isnan(bound))
			continue;
		radius = kb_chain_radius(&chain, direction > 0 ? (KbBounds){-INFINITY, bound}
													   : (KbBounds){bound, INFINITY});
		directed++;
		bounded += radius.high < 2 && radius.high - radius.low < 1e-3;
		for (int step = 0; step < 100; step++)
		{
			const double d = step / 50.0, value = value_at(&chain, d);

			CHECK(!(direction * value_at(&chain, d + 0.02) < direction * value), "trial %d", trial);
			CHECK(direction * value <= direction * bound ? d <= radius.high : d > radius.low,
				  "trial %d at %g", trial, d);
		}
	}
	CHECK(directed > 1500 && bounded > directed / 2, "%d directed, %d tight", directed, bounded);
	return 0;
}
