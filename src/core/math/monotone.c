/* Interval arithmetic with outward rounding (Moore, 1966) over a chain of monotone steps. */
#include "core/math/monotone.h"

#include <math.h>
#include <string.h>

/* Relative errors that cover a step: in double precision or in 15 decimal digits, and in single. */
#define DOUBLE_ERROR 1e-13
#define SINGLE_ERROR 1e-5

KbBounds
kb_metric_range(KbMetric metric)
{
	return (KbBounds){metric == KB_INNER ? -INFINITY : 0, metric == KB_COSINE    ? 2
														  : metric == KB_JACCARD ? 1
																				 : INFINITY};
}

static double
apply(KbStep step, double x)
{
	const double c = step.operand;

	switch (step.kind)
	{
		case KB_STEP_ADD:
			return x + c;
		case KB_STEP_SUBTRACT:
			return x - c;
		case KB_STEP_SUBTRACT_FROM:
			return c - x;
		case KB_STEP_MULTIPLY:
			return x * c;
		case KB_STEP_DIVIDE:
			return x / c;
		case KB_STEP_DIVIDE_INTO:
			return c / (x + 0.0);
		case KB_STEP_POWER:
			return pow(x, c);
		case KB_STEP_NEGATE:
			return -x;
		case KB_STEP_SQRT:
			return sqrt(x);
		case KB_STEP_EXP:
			return exp(x);
		case KB_STEP_LOG:
			return log(x);
		default:
			return x;
	}
}

/* The step's direction over an interval, or 0 if it is not monotone there. */
static int
step_direction(KbStep step, KbBounds x)
{
	const int sign = (step.operand > 0) - (step.operand < 0);

	if (!isfinite(step.operand))
		return 0;
	switch (step.kind)
	{
		case KB_STEP_SUBTRACT_FROM:
		case KB_STEP_NEGATE:
			return -1;
		case KB_STEP_MULTIPLY:
		case KB_STEP_DIVIDE:
			return sign;
		case KB_STEP_DIVIDE_INTO:
			return x.low >= 0 || x.high < 0 ? -sign : 0;
		case KB_STEP_POWER:
			return x.low >= 0 ? sign : 0;
		case KB_STEP_SQRT:
		case KB_STEP_LOG:
			return x.low >= 0;
		default:
			return 1;
	}
}

/* Moves y away from the interval by the most that the step may have erred. */
static double
widen(KbStep step, double y, int side)
{
	const bool adds = step.kind <= KB_STEP_SUBTRACT_FROM;
	double error =
		(fabs(y) + (adds ? fabs(step.operand) : 0)) * (step.single ? SINGLE_ERROR : DOUBLE_ERROR);

	if (step.kind == KB_STEP_ROUND)
		error += pow(10, -step.operand);
	return isinf(y) ? y : y + side * error;
}

/* Replaces x with an interval that holds its image, and returns the direction. */
static int
image(const KbChain *chain, KbBounds *x)
{
	int direction = 1;

	for (int i = 0; i < chain->count && direction != 0; i++)
	{
		const KbStep step = chain->steps[i];
		const int own = step_direction(step, *x);
		const double low = apply(step, own > 0 ? x->low : x->high),
					 high = apply(step, own > 0 ? x->high : x->low);

		*x = (KbBounds){widen(step, low, -1), widen(step, high, 1)};
		direction *= own;
	}
	return direction;
}

int
kb_chain_direction(const KbChain *chain)
{
	KbBounds x = chain->domain;

	return image(chain, &x);
}

/* Doubles are ordered as these integers are. The map is its own inverse. */
static int64_t
flip(int64_t bits)
{
	return bits < 0 ? bits ^ INT64_MAX : bits;
}

static int64_t
ordinal(double x)
{
	int64_t bits;

	memcpy(&bits, &x, sizeof bits);
	return flip(bits);
}

static double
from_ordinal(int64_t ordinal)
{
	double x;

	ordinal = flip(ordinal);
	memcpy(&x, &ordinal, sizeof x);
	return x;
}

/* With `inner`, do all distances up to d meet the condition? Otherwise, may one from d up? */
static bool
holds(const KbChain *chain, KbBounds allowed, bool inner, double d)
{
	KbBounds x = inner ? (KbBounds){chain->domain.low, d} : (KbBounds){d, chain->domain.high};

	if (image(chain, &x) == 0)
		return !inner;
	return inner ? (x.low > allowed.low || allowed.low == -INFINITY) &&
					   (x.high < allowed.high || allowed.high == INFINITY)
				 : !(x.high < allowed.low || x.low > allowed.high);
}

/* Bisects for where `holds` turns false, to about seven digits, and errs on the safe side. */
static double
boundary(const KbChain *chain, KbBounds allowed, bool inner)
{
	int64_t low = ordinal(chain->domain.low), high = ordinal(chain->domain.high);

	if (!holds(chain, allowed, inner, chain->domain.low))
		return -INFINITY;
	if (holds(chain, allowed, inner, chain->domain.high))
		return inner ? chain->domain.high : INFINITY;
	while ((uint64_t) high - (uint64_t) low > 1 << 28)
	{
		const int64_t middle = low + (int64_t) (((uint64_t) high - (uint64_t) low) / 2);

		*(holds(chain, allowed, inner, from_ordinal(middle)) ? &low : &high) = middle;
	}
	return from_ordinal(inner ? low : high);
}

KbBounds
kb_chain_radius(const KbChain *chain, KbBounds allowed)
{
	if (isnan(allowed.low) || isnan(allowed.high))
		return (KbBounds){-INFINITY, INFINITY};
	if (chain->count == 0)
		return (KbBounds){allowed.low == -INFINITY ? nextafter(allowed.high, -INFINITY) : -INFINITY,
						  allowed.high};
	return (KbBounds){boundary(chain, allowed, true), boundary(chain, allowed, false)};
}
