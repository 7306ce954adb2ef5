/*
 * Codes decode within their stated error, certain bounds hold the true distance, a sketch or a
 * likely bound errs no more often than its z allows, and the recall curve gives a known
 * distribution's depths.
 */
#include "arena.h"

#include "core/quantize/estimate.h"
#include "core/search/recall_curve.h"

#define ROWS 64
#define MOST_DIMS 300

static int tried, hidden, unlikely, pruned;

/* Does a row's sketch pass the filter for its own distance? */
static bool
passes(KbEstimator *estimator, const uint32_t *sketch, double z, double distance)
{
	static _Alignas(64) uint32_t block[32 * KB_BLOCK_ROWS];
	KbSignFilter filter = kb_estimator_filter(estimator, z, false, distance);
	KbHit hits[2 * KB_BLOCK_ROWS];

	for (int word = 0; word < filter.words + 2; word++)
		block[(size_t) word * KB_BLOCK_ROWS] = sketch[word];
	return kb_kernels->filter_signs(&filter, block, 0, 1, hits) == 1;
}

static bool
within_by_prefix(KbEstimator *estimator, const KbCode *code, int prefix, double limit)
{
	KbHit hit = {0};

	return kb_prefix_filter(estimator, prefix, limit, (const char *) code, (const char *) code, 0,
							&hit, 1, &hit) == 1;
}

static void
check_cell(const KbCoder *coder, KbMetric metric, double scale, KbRandom *random)
{
	static double rows[ROWS][MOST_DIMS], centroid[MOST_DIMS], query[MOST_DIMS], decoded[MOST_DIMS];
	static float scratch[1024];
	const int dims = coder->dims, bytes = kb_code_bytes(coder);
	char *codes = test_alloc((size_t) ROWS * bytes);
	uint32_t sketches[ROWS][32];
	KbBall ball = {0};
	KbEstimator estimator;

	for (int i = 0; i < dims; i++)
	{
		centroid[i] = 3 * scale * random_signed(random);
		query[i] = centroid[i] + scale * random_signed(random);
	}
	for (int r = 0; r < ROWS; r++)
	{
		for (int i = 0; i < dims; i++)
			rows[r][i] =
				centroid[i] + scale * random_signed(random) * (r == 5 && i == 0 ? 1e15 : 1);
		kb_encode(coder, centroid, rows[r], 0, &ball, (KbCode *) (codes + (size_t) r * bytes),
				  sketches[r], scratch);
	}
	kb_estimator_init(&estimator, &arena_host, coder, false);
	kb_estimator_start(&estimator, metric, query);
	CHECK(kb_estimator_enter(&estimator, centroid, &ball, INFINITY), "no limit");
	for (int r = 0; r < ROWS; r++)
	{
		const KbCode *code = (KbCode *) (codes + (size_t) r * bytes);
		const double error = kb_decode(coder, centroid, code, decoded);
		const double distance = kb_float_distance(metric, rows[r], query, dims);
		KbBounds bounds;

		CHECK(kb_float_distance(coder->l1 ? KB_L1 : KB_L2, decoded, rows[r], dims) <= error,
			  "row %d of %d dimensions at scale %g", r, dims, scale);
		CHECK(r == 5 || error < 0.01 * scale * kb_diagonal(coder), "error %g", error);
		CHECK(kb_estimate(&estimator, code, INFINITY, &bounds) && bounds.low <= distance &&
				  distance <= bounds.high,
			  "metric %d, row %d of %d dimensions at scale %g", metric, r, dims, scale);
		CHECK(passes(&estimator, sketches[r], KB_CERTAIN, distance), "metric %d, row %d", metric,
			  r);
		bounds = kb_likely_bounds(&estimator, bounds, 2);
		unlikely += distance < bounds.low || distance > bounds.high;
		for (int prefix = 1; metric == KB_L2 && prefix <= dims; prefix += dims / 2 + 1)
		{
			CHECK(within_by_prefix(&estimator, code, prefix, distance) &&
					  within_by_prefix(&estimator, code, dims, distance),
				  "row %d of %d dimensions at scale %g", r, dims, scale);
			pruned += !within_by_prefix(&estimator, code, prefix, distance / 2);
		}
		tried += metric != KB_L1;
		hidden += metric != KB_L1 && !passes(&estimator, sketches[r], 2, distance);
	}
	free(codes);
}

static void
bounds_hold(void)
{
	static const int lengths[] = {1, 3, 33, 128, MOST_DIMS};
	static const double scales[] = {1e-100, 1, 1e100}, zeros[MOST_DIMS];
	static const KbMetric metrics[] = {KB_L2, KB_L1, KB_INNER};
	KbRandom random = kb_random(1, 0);

	for (int i = 0; i < COUNT_OF(lengths) * 18; i++)
	{
		const KbMetric metric = metrics[i % 3];
		const int dims = lengths[i / 18];
		const KbRotation *rotation = kb_rotation_create(&arena_host, dims, i);
		const KbCoder coder = {dims, metric == KB_L1, i / 3 % 2, rotation->padded / 32, rotation,
							   zeros};

		check_cell(&coder, metric, scales[i / 6 % 3], &random);
		arena_clear();
	}
}

/* Each neighbour is in the cell of rank r with chance 2^-r, so depth d misses 2^-d of them. */
static void
curve_follows_ranks(void)
{
	static KbCalibration calibration;
	static double distance[1000];
	static KbCellVisit visit[1000];
	KbRandom random = kb_random(2, 0);
	KbRecallCurve curve;

	for (uint32_t n = 0; n < KB_CALIBRATION_QUERIES; n++)
	{
		for (int i = 0; i < kb_calibration_k(n); i++)
		{
			distance[i] = 1;
			visit[i].rank = 1 + (uint32_t) -log2(1 - kb_random_unit(&random));
		}
		kb_calibration_add(&calibration, kb_calibration_kind(n), (KbCurveQuery){KB_INNER, 8, 1},
						   distance, visit, kb_calibration_k(n), 100);
	}
	kb_curve_make(&calibration, &curve);
	for (int depth = 2; depth <= 6; depth++)
	{
		const double cells = kb_curve_depth(&curve, KB_RANK, 10, exp2(-depth), 100);

		CHECK(fabs(cells - depth) <= 1.2, "%g cells for depth %d", cells, depth);
		CHECK(kb_curve_depth(&curve, KB_RANK, 10, exp2(-depth), 200) > cells, "after growth");
	}
}

int
main(void)
{
	with_each_kernel_table(bounds_hold);
	/* A normal variable exceeds 2 with chance 0.023. */
	CHECK(unlikely > 0 && unlikely < 0.05 * tried, "%d likely bounds of %d failed", unlikely,
		  tried);
	CHECK(pruned > tried / 4, "%d rows were dropped by a prefix", pruned);
	CHECK(hidden > 0 && hidden < 0.03 * tried, "%d hidden of %d", hidden, tried);
	curve_follows_ranks();
	return 0;
}
