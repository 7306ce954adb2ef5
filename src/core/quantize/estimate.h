/* Distances from a query to the sketches and codes of quantize.h, one cell at a time. */
#ifndef KB_CORE_QUANTIZE_ESTIMATE_H
#define KB_CORE_QUANTIZE_ESTIMATE_H

#include "core/math/distance.h"
#include "core/simd/kernels.h"
#include "core/quantize/quantize.h"

/* The z that asks for certain bounds. Any other is a count of standard deviations. */
#define KB_CERTAIN (-1.0)

typedef struct KbBounds
{
	double low, high; /* the distance is certainly between these, */
	double near, far; /* and very likely between these */
} KbBounds;

/* A query in single precision, as x / unit. */
typedef struct KbNarrowed
{
	float *x;
	double unit;
	double norm2;
} KbNarrowed;

typedef struct KbEstimator
{
	const KbCoder *coder;
	KbMetric metric; /* for the cosine, query and rows have length 1 */
	const double *query;
	double diagonal;
	double likely; /* the share of a code's error that is likely to lie along the query */
	double drift;  /* the relative error of a sum in single precision */

	KbNarrowed whole;    /* from zero; its unit is 0 until it is needed */
	KbNarrowed residual; /* from the cell's centre */
	KbBall ball;
	double shift;       /* inner product: the distance to the centre */
	double shift_error; /* and its rounding error */

	float *rotated;
	uint32_t *planes;
	bool planes_ready;
	double plane_step;
	double plane_error; /* the squared length of what the planes leave out */
} KbEstimator;

extern void kb_estimator_init(KbEstimator *estimator, const KbAllocator *allocator,
							  const KbCoder *coder);

/* The query must outlive its use. */
extern void kb_estimator_start(KbEstimator *estimator, KbMetric metric, const double *query);

/* Moves to a cell. Returns false if no row of it can be within `limit`. */
extern bool kb_estimator_enter(KbEstimator *estimator, const double *centroid, const KbBall *ball,
							   double limit);

/* A filter that keeps the cell's rows within `limit`, but for a normal tail beyond z. */
extern KbSignFilter kb_estimator_filter(KbEstimator *estimator, double z, double limit);

/* The highest score, from that filter, of a row within a limit no greater than the filter's. */
extern float kb_estimator_cutoff(const KbEstimator *estimator, double z, double limit);

/* Returns false, and may leave the bounds unset, if the row is certainly beyond `limit`. */
extern bool kb_estimate(KbEstimator *estimator, const KbCode *code, double limit, KbBounds *bounds);

/* The distance to what the code's bytes stand for, by inner product or L2; never NaN. */
extern double kb_guess(KbEstimator *estimator, const KbCode *code);

#endif
