/* Arithmetic on a distance, as a chain of steps, analysed by interval arithmetic. */
#ifndef KB_CORE_MATH_MONOTONE_H
#define KB_CORE_MATH_MONOTONE_H

#include "core/math/distance.h"

/* What a step makes of x, with its operand c. */
typedef enum KbStepKind
{
	KB_STEP_ADD,           /* x + c */
	KB_STEP_SUBTRACT,      /* x - c */
	KB_STEP_SUBTRACT_FROM, /* c - x */
	KB_STEP_MULTIPLY,      /* x * c */
	KB_STEP_DIVIDE,        /* x / c */
	KB_STEP_DIVIDE_INTO,   /* c / x */
	KB_STEP_POWER,         /* x ^ c */
	KB_STEP_ROUND,         /* x, rounded in any direction to c decimal places */
	KB_STEP_NEGATE,
	KB_STEP_SQRT,
	KB_STEP_EXP,
	KB_STEP_LOG,
	KB_STEP_CONVERT /* x, in another type of number */
} KbStepKind;

typedef struct KbStep
{
	KbStepKind kind;
	bool single; /* is its result rounded to single precision? */
	double operand;
} KbStep;

typedef struct KbChain
{
	KbStep *steps;
	int count;
	KbBounds domain; /* of the distance */
} KbChain;

/* The distances that a metric can give. */
extern KbBounds kb_metric_range(KbMetric metric);

/* 1 if the chain never falls over its domain, -1 if it never rises, and 0 if that is not certain.
 */
extern int kb_chain_direction(const KbChain *chain);

/*
 * For the condition that the chain's value lies in `allowed`: no distance above `high` meets it,
 * and every distance up to `low` does, however the steps round and whether or not the ends of
 * `allowed` are included.
 */
extern KbBounds kb_chain_radius(const KbChain *chain, KbBounds allowed);

#endif
