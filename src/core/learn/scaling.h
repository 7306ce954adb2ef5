/* The maps that a model applies to features before it measures distances. */
#ifndef KB_CORE_LEARN_SCALING_H
#define KB_CORE_LEARN_SCALING_H

#include "core/learn/examples.h"

/* Stored in models. */
#define KB_KNOTS 32

/* Three steps, in this order. A NULL step is skipped. */
typedef struct KbScaling
{
	int dims;
	int out_dims;
	const double *knots; /* KB_KNOTS quantiles a feature: a value becomes its place among them */
	const double *shift; /* then (value - shift) * gain */
	const double *gain;
	const double *matrix; /* then out_dims rows of dims */
} KbScaling;

/* Finite for finite x. `work` holds 2 * dims; the result lies in it, or is x. */
extern const double *kb_scale(const KbScaling *scaling, const double *x, double *work);

/* Each of these adds a step to `scaling`, or changes one. There must be an example. */
extern void kb_fit_ranks(const KbAllocator *allocator, const KbExamples *examples,
						 KbScaling *scaling);

/* Zero mean and unit variance. A constant feature gets no weight. */
extern void kb_fit_standard(const KbAllocator *allocator, const KbExamples *examples,
							KbScaling *scaling);

/* Multiplies each feature by the root of the share of its variance that lies between groups. */
extern void kb_fit_relevance(const KbAllocator *allocator, const KbExamples *examples,
							 KbScaling *scaling);

#endif
