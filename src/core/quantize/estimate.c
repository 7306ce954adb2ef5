/*
 * Distance estimates from RaBitQ codes (Gao and Long, SIGMOD 2024), with their error bars, and
 * certain bounds from scalar-quantized codes.
 */
#include "core/quantize/estimate.h"

/* Half the spacing of the 16 levels that best fit a unit normal variable. */
#define PLANE_STEP 0.168

/* Covers single-precision rounding in the rotation and the filter, relative to squared lengths. */
#define SKETCH_MARGIN 3e-4

/* Covers squares that underflow in single precision, as a length in the query's unit. */
#define LOST_SQUARES 1e-16

/* The share of a coordinate's square that its sign accounts for: 2 / pi, and a little. */
#define SIGN_SHARE 0.667

void
kb_estimator_init(KbEstimator *estimator, const KbAllocator *allocator, const KbCoder *coder,
				  bool single)
{
	size_t padded = coder->rotation->padded;
	char *memory = allocator->alloc(sizeof(float) * 3 * padded +
									sizeof(uint32_t) * KB_PLANE_WORDS * coder->words + 64);
	float *floats = (float *) (memory + (64 - (uintptr_t) memory % 64));

	*estimator = (KbEstimator){
		.coder = coder,
		.diagonal = kb_diagonal(coder),
		.rounding = (single ? 0x1.1p-23 : 4e-16) * (coder->dims + 8),
		.underflow = single ? 0x1p-66 : 0,
		.drift = 1.2e-7 * (coder->dims / 8.0 + 24),
		.whole.x = floats,
		.residual.x = floats + padded,
		.rotated = floats + 2 * padded,
		.planes = (uint32_t *) (floats + 3 * padded),
	};
}

/* Narrows query - base, in a unit of at least `least`. */
static void
narrow_query(const KbEstimator *e, const double *base, double least, KbNarrowed *out)
{
	out->unit = kb_unit_of(fmax(kb_kernels->widest_gap(e->query, base, e->coder->dims), least));
	out->norm2 = kb_kernels->narrow(e->query, base, 1 / out->unit, e->coder->dims, out->x);
}

void
kb_estimator_start(KbEstimator *estimator, KbMetric metric, const double *query)
{
	estimator->metric = metric;
	estimator->query = query;
	estimator->whole.unit = 0;
	estimator->planes_ready = false;
	estimator->prefix_margin = 1.5;
	if (metric == KB_INNER)
		narrow_query(estimator, estimator->coder->zeros, 0, &estimator->whole);
}

/* No row within `limit` by the operator is further than this in the Euclidean sense. */
static inline double
euclidean_limit(const KbEstimator *e, double limit)
{
	return e->metric == KB_COSINE ? sqrt(2 * (limit + e->rounding))
								  : limit * (1 + 1e-11 + e->rounding) + e->underflow;
}

static inline double
whole_length(const KbEstimator *e)
{
	return sqrt(e->whole.norm2) * (1 + 1e-6) * e->whole.unit;
}

bool
kb_estimator_enter(KbEstimator *e, const double *centroid, const KbBall *ball, double limit)
{
	const int dims = e->coder->dims;
	KbNarrowed *residual = &e->residual;

	e->ball = *ball;
	if (e->metric == KB_INNER)
	{
		double size = kb_float_distance(KB_L2, centroid, e->coder->zeros, dims) + ball->radius;

		residual->unit = kb_unit_of(ball->unit);
		e->shift = kb_float_distance(KB_INNER, e->query, centroid, dims);
		e->shift_error = whole_length(e) * (e->rounding * size + LOST_SQUARES * residual->unit) +
						 0x1p-1040 + e->underflow * e->underflow;
		if (!isfinite(e->shift))
			e->shift = NAN;
		return !(e->shift - e->shift_error - whole_length(e) * ball->radius > limit);
	}

	/* The cell's own unit nearly always suits the query too, and saves a pass. */
	residual->unit = kb_unit_of(ball->unit);
	residual->norm2 = kb_kernels->narrow(e->query, centroid, 1 / residual->unit, dims, residual->x);
	if (!(residual->norm2 < KB_FLOAT_REACH * KB_FLOAT_REACH))
		narrow_query(e, centroid, ball->unit, residual);
	e->planes_ready = false;
	return !(sqrt(residual->norm2) * (1 - 1e-6) * residual->unit - ball->radius >
			 euclidean_limit(e, limit));
}

/* Rotates the query and rounds it to KB_PLANES bits a coordinate. */
static void
cut_into_planes(KbEstimator *e, const KbNarrowed *query)
{
	const double padded = e->coder->rotation->padded, bits = 32.0 * e->coder->words;
	float shortening;

	memcpy(e->rotated, query->x, sizeof(float) * e->coder->dims);
	kb_rotate(e->coder->rotation, e->rotated);
	e->plane_step = PLANE_STEP * sqrt(query->norm2 / padded) + 1e-20;
	e->plane_error = kb_kernels->cut_planes(e->rotated, (float) e->plane_step, e->coder->words,
											e->planes, &shortening) *
					 e->plane_step * e->plane_step;

	/*
	 * On average, rounding shortens the query by its relative squared error. But rows whose
	 * residuals are parallel to the query's, as all are when the centroid is far from them, share
	 * its signs. They all see one shortening, which does not average out.
	 */
	e->plane_gain =
		fmax(1 + e->plane_error / (query->norm2 * bits / padded + e->plane_error), shortening);
	e->planes_ready = true;
}

float
kb_estimator_cutoff(const KbEstimator *e, double limit)
{
	double reach;

	if (e->metric == KB_INNER)
	{
		reach = (limit - e->shift + e->shift_error + whole_length(e) * e->shift_allowed) /
				e->whole.unit / e->residual.unit;
		return isnan(reach) ? INFINITY : (float) (reach + 1e-6 * fabs(reach));
	}
	reach = (euclidean_limit(e, limit) + e->shift_allowed) / e->residual.unit + LOST_SQUARES;
	return (float) ((reach * reach + e->square_allowed) * (1 + 1e-6) -
					e->residual.norm2 * (1 - SKETCH_MARGIN));
}

double
kb_estimator_floor(const KbEstimator *e, float score)
{
	double floor;

	if (e->metric == KB_INNER)
		floor = score * e->whole.unit * e->residual.unit + e->shift - e->shift_error -
				whole_length(e) * e->shift_allowed;
	else
	{
		floor = (sqrt(score + e->residual.norm2 * (1 - SKETCH_MARGIN) - e->square_allowed) -
				 LOST_SQUARES) *
					e->residual.unit -
				e->shift_allowed;
		floor = e->metric == KB_COSINE ? floor * fabs(floor) / 2 : floor;
	}
	return isfinite(floor) ? floor : -INFINITY;
}

KbSignFilter
kb_estimator_filter(KbEstimator *e, double z, bool worst_case, double limit)
{
	const bool inner = e->metric == KB_INNER, certain = z == KB_CERTAIN;
	const KbNarrowed *query = inner ? &e->whole : &e->residual;
	const double padded = e->coder->rotation->padded, bits = 32.0 * e->coder->words;
	const double twice = inner ? 1 : 2, error = e->ball.recon_error;
	KbSignFilter filter = {
		.planes = e->planes,
		.words = e->coder->words,
		.certain = certain,
		.unit = (float) (e->ball.unit / e->residual.unit),
		.square = inner ? 0 : (float) (1 - SKETCH_MARGIN),
		.query2 = (float) query->norm2,
	};
	double gain, variance;

	/* An isotropic error adds its square, and has 1 / sqrt(dims) of its length along the query. */
	worst_case |= certain || z * z >= e->coder->dims;
	e->shift_allowed = worst_case ? error : error * z / sqrt(e->coder->dims);
	e->square_allowed = worst_case ? 0 : (error / e->residual.unit) * (error / e->residual.unit);
	filter.limit = kb_estimator_cutoff(e, limit);
	if (!e->planes_ready)
		cut_into_planes(e, query);
	gain = twice * e->plane_step / sqrt(bits);
	if (certain)
	{
		/* Cauchy-Schwarz, on what the planes leave out and on what the signs leave out. */
		filter.gain = (float) gain;
		filter.lift = (float) ((sqrt(e->plane_error) + SKETCH_MARGIN * sqrt(query->norm2)) *
							   sqrt(bits) / e->plane_step);
		filter.spread = (float) (twice * sqrt(query->norm2) * (1 + SKETCH_MARGIN));
		return filter;
	}

	/*
	 * The estimate errs by the planes' rounding, and by the part of the query that is across the
	 * row's residual. That part is no longer than the query's residual, or than their distance.
	 */
	variance = e->plane_error / bits / (1 - SIGN_SHARE * bits / padded);
	filter.gain = (float) (gain * e->plane_gain);
	filter.spread =
		(float) (twice * twice * z * z * (variance + (inner ? query->norm2 / (padded - 1) : 0)));
	filter.slope = inner ? 0 : (float) (twice * twice * z * z / (padded - 1));
	return filter;
}

static inline double
to_cosine(double chord)
{
	return chord > 0 ? chord * chord / 2 : 0;
}

static inline double
code_size(const KbCode *code)
{
	return fabs(code->low) + 256 * fabs(code->step);
}

int
kb_prefix_length(const KbEstimator *e, double limit)
{
	const double reach = euclidean_limit(e, limit) / e->residual.unit,
				 radius = e->ball.radius / e->residual.unit;
	const double share = e->prefix_margin * reach * reach / (e->residual.norm2 + radius * radius);

	return (int) fmin(32 * ceil(share * e->coder->dims / 32 + 1e-9), e->coder->dims);
}

int
kb_prefix_filter(KbEstimator *e, int prefix, double limit, const char *codes, const char *ahead,
				 size_t stride, const KbHit *hits, int count, KbHit *kept)
{
	const double reach = euclidean_limit(e, limit), low_bits = e->coder->sq12 ? 0.5 : 0;
	const double scales[2] = {1 / e->residual.unit, 1 / e->whole.unit};
	const uint32_t first = hits[0].row;
	int found = 0;

	for (int i = 0; i < count; i++)
	{
		const size_t offset = (hits[i].row - first) * stride;
		const KbCode *code = (const KbCode *) (codes + offset);
		const bool on_grid = signbit(code->step);
		const double scale = scales[on_grid], step = fabs(code->step);
		const double most =
			((reach + code->error + (4e-7 * code_size(code) + low_bits * step) * e->diagonal) *
				 scale +
			 LOST_SQUARES * e->diagonal) *
			(1 + 2 * e->drift);
		const float sum =
			kb_kernels->code_sum(KB_SUM_SQUARES, on_grid ? e->whole.x : e->residual.x, code->level,
								 NULL, (float) (code->low * scale), (float) (step * scale), prefix);

		for (size_t at = 0; at < sizeof(KbCode) + prefix + 63; at += 64)
			__builtin_prefetch(ahead + offset + at, 0, 2);
		kept[found] = hits[i];
		found += !(sum > most * most && sum < INFINITY);
	}
	/* It settles where a hundredth of the rows are kept. */
	e->prefix_margin *= 1 + (found - count / 100.0) / 2048;
	return found;
}

/* The distance to a code's point, a chord under cosine, and the unit in which it was summed. */
static inline __attribute__((always_inline)) double
code_distance(KbEstimator *e, const KbCode *code, const uint8_t *low_bits, double *unit)
{
	const bool on_grid = signbit(code->step), inner = e->metric == KB_INNER;
	const KbNarrowed *query = on_grid || inner ? &e->whole : &e->residual;
	const double step = fabs(code->step);
	double scale, sum;

	if (query->unit == 0)
		narrow_query(e, e->coder->zeros, code_size(code), &e->whole);
	*unit = inner ? kb_unit_of(code_size(code)) : query->unit;
	scale = 1 / *unit;
	sum = kb_kernels->code_sum(
		inner                ? KB_SUM_PRODUCTS
		: e->metric == KB_L1 ? KB_SUM_GAPS
							 : KB_SUM_SQUARES,
		query->x, code->level, low_bits,
		(float) ((low_bits ? code->low - KB_FINE_DROP * step : code->low) * scale),
		(float) ((low_bits ? KB_FINE_PART * step : step) * scale), e->coder->dims);
	if (inner)
		return (on_grid ? 0 : e->shift) - sum * *unit * query->unit;
	return (e->metric == KB_L1 ? sum : sqrt(sum)) * *unit;
}

double
kb_guess(KbEstimator *e, const KbCode *code)
{
	double unit, distance = code_distance(e, code, NULL, &unit);

	return isfinite(distance) ? distance : INFINITY;
}

/* From the bytes, and the low bits if given, which are together within `error` of the row. */
static inline __attribute__((always_inline)) bool
estimate(KbEstimator *e, const KbCode *code, const uint8_t *low_bits, double error, double limit,
		 KbBounds *bounds)
{
	const bool inner = e->metric == KB_INNER;
	const double size = code_size(code);
	double unit, value = code_distance(e, code, low_bits, &unit);
	double rounding = (4e-7 * size + LOST_SQUARES * unit) * e->diagonal;

	if (inner)
	{
		double length = whole_length(e);

		rounding = (rounding + e->drift * size * e->diagonal) * length + e->shift_error;
		error *= length;
	}
	else
	{
		rounding += e->drift * value;
		if (value - error - rounding > euclidean_limit(e, limit) && isfinite(value))
			return false;
	}
	error += rounding;

	if (!isfinite(fabs(value) + error))
		*bounds = (KbBounds){-INFINITY, INFINITY};
	else if (e->metric == KB_COSINE)
		*bounds = (KbBounds){to_cosine(value - error) - e->rounding,
							 to_cosine(value + error) + e->rounding};
	else
	{
		error += inner ? 0 : e->rounding * (value + error) + e->underflow;
		*bounds = (KbBounds){value - error, value + error};
	}
	if (bounds->low > limit)
		return false;
	if (!inner && bounds->low < 0)
		bounds->low = 0;
	return true;
}

bool
kb_estimate(KbEstimator *e, const KbCode *code, double limit, KbBounds *bounds)
{
	const uint8_t *low_bits = kb_low_bits(e->coder, code);

	/* The bytes alone reject most rows. */
	if (low_bits != NULL &&
		!estimate(e, code, NULL, code->error + code->step / 2 * e->diagonal, limit, bounds))
		return false;
	return estimate(e, code, low_bits, code->error, limit, bounds);
}

KbBounds
kb_likely_bounds(const KbEstimator *e, KbBounds certain, double z)
{
	const double half = (certain.high - certain.low) / 2, middle = certain.low + half;
	/* An isotropic error has 1 / sqrt(dims) of its length along the query, and adds its square. */
	const double share =
		z / sqrt(e->coder->dims) + (e->metric == KB_INNER ? 0 : half / fabs(middle));

	/* An L1 distance takes the whole error of each coordinate in which the row equals the query. */
	if (e->metric == KB_L1 || !(share < 1 && isfinite(middle)))
		return certain;
	return (KbBounds){middle - half * share, middle + half * share};
}
