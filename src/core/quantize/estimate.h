/* Distances from a query to the sketches and codes of quantize.h, one cell at a time. */
#ifndef KB_CORE_QUANTIZE_ESTIMATE_H
#define KB_CORE_QUANTIZE_ESTIMATE_H

#include "core/math/distance.h"
#include "core/simd/kernels.h"
#include "core/quantize/quantize.h"

/* The z that asks for certain bounds. Any other is a count of standard deviations. */
#define KB_CERTAIN (-1.0)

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
	double rounding;  /* the relative error of the operator whose distances are bounded */
	double underflow; /* and its absolute error */
	double drift;     /* the relative error of a sum in single precision */

	KbNarrowed whole;    /* from zero; its unit is 0 until it is needed */
	KbNarrowed residual; /* from the cell's centroid */
	KbBall ball;
	double shift;       /* inner product: the distance to the centroid */
	double shift_error; /* and its rounding error */

	double shift_allowed, square_allowed; /* for the reconstruction error, by the last filter */

	double prefix_margin; /* a prefix should sum to this many times the squared limit */

	float *rotated;
	uint32_t *planes;
	bool planes_ready;
	double plane_step;
	double plane_gain;  /* undoes the shortening of the query by rounding */
	double plane_error; /* the squared length of what the planes leave out */
} KbEstimator;

/* With `single`, bounds hold for an operator that sums in single precision, in any order. */
extern void kb_estimator_init(KbEstimator *estimator, const KbAllocator *allocator,
							  const KbCoder *coder, bool single);

/* The query must outlive its use. */
extern void kb_estimator_start(KbEstimator *estimator, KbMetric metric, const double *query);

/* Moves to a cell. Returns false if no row of it can be within `limit`. */
extern bool kb_estimator_enter(KbEstimator *estimator, const double *centroid, const KbBall *ball,
							   double limit);

/*
 * A filter that keeps the cell's rows within `limit`, but for a normal tail beyond z. With
 * `worst_case`, the rows' reconstruction errors are not assumed to be isotropic.
 */
extern KbSignFilter kb_estimator_filter(KbEstimator *estimator, double z, bool worst_case,
										double limit);

/* The highest score, from the last filter, of a row within a limit. */
extern float kb_estimator_cutoff(const KbEstimator *estimator, double limit);

/* Its inverse: the cutoff of this or any greater limit is at least `score`. */
extern double kb_estimator_floor(const KbEstimator *estimator, float score);

/* How many dimensions of the cell's codes kb_prefix_filter should read. */
extern int kb_prefix_length(const KbEstimator *estimator, double limit);

/*
 * Partial distance elimination (Bei and Gray, 1985), for L2 and cosine: copies to `kept` the hits
 * that the first `prefix` dimensions of their codes do not put beyond the limit, and returns their
 * count. `codes` is the first hit's code. The same offsets from `ahead` are prefetched.
 */
extern int kb_prefix_filter(KbEstimator *estimator, int prefix, double limit, const char *codes,
							const char *ahead, size_t stride, const KbHit *hits, int count,
							KbHit *kept);

/* Certain bounds. Returns false, and may leave them unset, if the row is beyond `limit`. */
extern bool kb_estimate(KbEstimator *estimator, const KbCode *code, double limit, KbBounds *bounds);

/* Narrows the bounds from kb_estimate to those that fail only for a normal tail beyond z. */
extern KbBounds kb_likely_bounds(const KbEstimator *estimator, KbBounds certain, double z);

/* The distance to what the code's bytes stand for, by inner product or L2; never NaN. */
extern double kb_guess(KbEstimator *estimator, const KbCode *code);

#endif
