/*
 * The distance functions that kann knows, its own and pgvector's. An operator class names one as
 * its support function, and so supplies the descriptor of its type and metric.
 */
#ifndef KB_TYPES_DISTANCE_FUNCTIONS_H
#define KB_TYPES_DISTANCE_FUNCTIONS_H

#include "core/math/distance.h"
#include "types/vector_type.h"

/* What a function returns, in terms of the metric's distance d. */
typedef enum KbDistanceForm
{
	KB_DISTANCE,  /* d */
	KB_NEGATED,   /* -d */
	KB_COMPLEMENT /* 1 - d */
} KbDistanceForm;

typedef struct KbDistanceFunction
{
	const char *symbol; /* in C */
	const KbVectorType *type;
	KbMetric metric;

	/*
	 * Is it another extension's? Then it rounds otherwise than kb_distance, with real numbers in
	 * single precision, and must be called for every distance that is returned or decides an order.
	 */
	bool external;
	KbDistanceForm form;
} KbDistanceFunction;

/* NULL for any other function. */
extern const KbDistanceFunction *kb_distance_function(Oid function);

#endif
