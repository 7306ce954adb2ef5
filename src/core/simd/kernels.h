/*
 * The kernel table: the inner loops, compiled once for each instruction set. kernels.c is the only
 * place that tests the CPU.
 */
#ifndef KB_CORE_SIMD_KERNELS_H
#define KB_CORE_SIMD_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum KbIsa
{
	KB_ISA_PLAIN,
	KB_ISA_NEON,
	KB_ISA_AVX2,
	KB_ISA_AVX512,
	KB_ISA_COUNT
} KbIsa;

#define KB_TARGET_AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
#define KB_TARGET_AVX512                                                                           \
	__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx512vpopcntdq,avx512vnni,"         \
						  "avx2,fma,bmi,bmi2,popcnt")))

/*
 * For a loop that is private to one module: compiles an always-inline `void function(Type)` for
 * each instruction set. Call it as function_for[kb_kernels->isa](argument).
 */
#define KB_VARIANT(function, Type, suffix, target)                                                 \
	static target void function##suffix(Type argument)                                             \
	{                                                                                              \
		function(argument);                                                                        \
	}
#ifdef __x86_64__
#define KB_VARIANTS(function, Type)                                                                \
	KB_VARIANT(function, Type, _avx2, KB_TARGET_AVX2)                                              \
	KB_VARIANT(function, Type, _avx512, KB_TARGET_AVX512)                                          \
	static void (*const function##_for[])(Type) = {function, NULL, function##_avx2,                \
												   function##_avx512}
#else
#define KB_VARIANTS(function, Type)                                                                \
	static void (*const function##_for[])(Type) = {function, function}
#endif

/* A block of codes holds this many rows, interleaved by 32-bit word: word w of row r is [w * 16 +
 * r]. */
#define KB_BLOCK_ROWS 16

/* A query is cut into this many bit planes before it meets RaBitQ codes. */
#define KB_PLANES 4

/* For each 32 coordinates the planes take at most this many words, in a form that is the table's.
 */
#define KB_PLANE_WORDS 32

/* An SQ12 code has this many more bits below each byte. */
#define KB_FINE_BITS 4
#define KB_FINE_MASK ((1 << KB_FINE_BITS) - 1)

/* A block of points (blocks.h) holds this many: coordinate i of point p is [i * 32 + p]. */
#define KB_BLOCK_POINTS 32

/*
 * A point quantized to bytes is its levels, four to a word, and this many floats: its squared
 * length, the step between its levels, and their sum. A block of them is interleaved by word.
 */
#define KB_BYTE_TRAILER 3

/* How a query is scored against a block. A block of boxes has a low and a high row per coordinate.
 */
typedef enum KbBlockScore
{
	KB_POINTS_L2, /* squared */
	KB_POINTS_L1,
	KB_BOXES_L2, /* squared, to the box's nearest point */
	KB_BOXES_L1,
	KB_POINTS_DOT,
	KB_BYTES_L2,       /* squared, between points from to_bytes */
	KB_POINTS_L2_FUSED /* faster, but its last bits depend on the table */
} KbBlockScore;

/*
 * Scores the blocks that hold `count` points or boxes, and returns a bit for each lane of the last
 * block whose score is at most `limit`. A block with no such lane may leave its scores unset.
 */
typedef uint32_t (*KbBlockScorer)(const float *query, const float *blocks, int dims, int count,
								  float limit, float *scores);

/* A row that passed a block filter. */
typedef struct KbHit
{
	uint32_t row;
	float score;
} KbHit;

/* Keeps rows whose Hamming distance to `query`, the score, is at most base + slope * weight. */
typedef struct KbBitFilter
{
	const uint32_t *query;
	int words;
	bool weighted; /* does a float, the row's weight, follow its words? */
	float base;
	float slope;
	const char *ahead; /* as many bytes as are scored are prefetched from here, if not NULL */
} KbBitFilter;

/*
 * A RaBitQ code (a sign per coordinate) is followed by two floats, `along` and `across`: the
 * lengths of the row's residual along its sign vector and across it. With `agreement` the query's
 * planes times the signs, and norm2 = along^2 + across^2,
 *
 *     score = square * norm2 - cross - margin
 *
 * For a certain bound, cross = gain * (agreement + lift) * along, and margin = spread * across.
 * For an estimate, cross = gain * agreement * norm2 / along, and
 *
 *     margin = across / along * sqrt(norm2 * (spread + slope * gap2))
 *
 * where gap2 = query2 + norm2 - cross, the estimated squared distance, clamped to [0, query2].
 * Keeps rows whose score is at most `limit`, on which no score depends.
 */
typedef struct KbSignFilter
{
	const uint32_t *planes; /* from cut_planes */
	int words;              /* at most 136 */
	bool certain;
	float unit; /* multiplies the two stored floats */
	float square;
	float gain;
	float lift;
	float spread;
	float slope;
	float query2;
	float limit;
	const char *ahead; /* as in KbBitFilter */
} KbSignFilter;

/* In a block of SQ8 codes, a row's levels, four to a word, are followed by these floats. */
enum
{
	KB_CODE_LOW,
	KB_CODE_STEP,
	KB_CODE_BASE,
	KB_CODE_ERROR,
	KB_CODE_TRAILER
};

/* The most queries that meet such a block at once. */
#define KB_GROUP_QUERIES 8

/*
 * Queries in signed bytes, from round_query. With x[i] = low + step * level[i] a row,
 *
 *     cross = scale * (query . x)
 *     score = square * base - cross - spread * error
 *
 * A pair passes unless its score is over the limit.
 */
typedef struct KbCodeFilter
{
	const uint32_t *levels; /* KB_GROUP_QUERIES queries, one after another, whatever `count` is */
	int words;
	int count;
	float scale[KB_GROUP_QUERIES];
	float sum[KB_GROUP_QUERIES]; /* of the levels */
	float square[KB_GROUP_QUERIES];
	float spread[KB_GROUP_QUERIES];
	float limit[KB_GROUP_QUERIES];

	const char *ahead; /* prefetched from here on, so many bytes for each word: */
	size_t ahead_step;

	/* The output, for one block. */
	uint32_t passed[KB_GROUP_QUERIES]; /* a bit for each row */
	float cross[KB_GROUP_QUERIES][KB_BLOCK_POINTS];
} KbCodeFilter;

/* A query's coordinate is about step * level. */
typedef struct KbRounded
{
	float step;
	float sum;    /* of the levels */
	float square; /* and of their squares */
	float error;  /* the Euclidean length of what rounding left out, in steps */
} KbRounded;

/* What a code kernel adds up, over query[i] and x[i] = low + step * code[i]. */
typedef enum KbCodeSum
{
	KB_SUM_SQUARES,
	KB_SUM_PRODUCTS,
	KB_SUM_GAPS
} KbCodeSum;

typedef struct KbKernels
{
	KbIsa isa;
	const char *name;

	/* Sums in double precision, in an order that is the same for every table. No alignment. */
	double (*squared_gaps)(const double *a, const double *b, int n);
	double (*absolute_gaps)(const double *a, const double *b, int n);
	double (*dot)(const double *a, const double *b, int n);

	uint32_t (*hamming)(const uint8_t *a, const uint8_t *b, int bytes);
	uint32_t (*ones)(const uint8_t *a, int bytes);

	/* These score `rows` rows of whole blocks, number them from `first`, and count the hits. */
	int (*filter_bits)(const KbBitFilter *filter, const uint32_t *blocks, int first, int rows,
					   KbHit *hits);
	int (*filter_signs)(const KbSignFilter *filter, const uint32_t *blocks, int first, int rows,
						KbHit *hits);

	/* The largest |a[i] - b[i]|. */
	double (*widest_gap)(const double *a, const double *b, int n);
	/* out = (a - b) * scale; returns its squared length. */
	float (*narrow)(const double *a, const double *b, double scale, int n, float *out);
	/* Multiplies by `signs`, then applies the Walsh-Hadamard transform. n = 32, 64, 128... */
	void (*hadamard)(float *x, const float *signs, int n);
	/*
	 * Rounds x / step to odd numbers below 2^KB_PLANES; returns the squared error, in steps.
	 * *shortening gets the sum of the magnitudes before rounding, divided by that after.
	 */
	float (*cut_planes)(const float *x, float step, int words, uint32_t *planes, float *shortening);
	/* Sets a bit for each x[i] > 0, and returns the sum of |x[i]|. */
	float (*cut_signs)(const float *x, int words, uint32_t *signs);
	/* The least and greatest a[i] - b[i]. */
	void (*gap_range)(const double *a, const double *b, int n, double range[2]);
	/*
	 * Rounds (a - b - low) / step into `code`, and if `rest` is given says there, a byte each, in
	 * which part of its step a coordinate lies. errors[] gets the L1 and squared error, in steps
	 * or in those parts.
	 */
	void (*round_code)(const double *a, const double *b, double low, double step, int n,
					   uint8_t *code, uint8_t *rest, double errors[2]);
	/* out[i] = base[i] + (low + step * code[i]), with the same bits from every table. */
	void (*expand_code)(const uint8_t *code, const double *base, double low, double step, int n,
						double *out);
	/*
	 * If `fine` is given, n is 32 or more, and a step is of the longer levels. Their last bits are
	 * the low halves of its bytes for the first (n + 1) / 2 coordinates, then the high halves.
	 */
	float (*code_sum)(KbCodeSum sum, const float *query, const uint8_t *code, const uint8_t *fine,
					  float low, float step, int n);
	/* Rounds x, padded with zeros to a multiple of 16, to as many levels as filter_codes takes. */
	KbRounded (*round_query)(const float *x, int n, uint32_t *levels);
	/* Scores a group of queries against one block of codes. Returns whether any pair passed. */
	bool (*filter_codes)(KbCodeFilter *filter, const float *block);

	/*
	 * The rest give the same bits from every table, as stored Borel keys need: a lane serves one
	 * point and adds in coordinate order, with no fused multiply-add unless asked.
	 */
	KbBlockScorer score_blocks[KB_POINTS_DOT + 1];
	/*
	 * out[q * KB_BLOCK_POINTS + p] = the squared distance from query q to point p of the block.
	 * The queries lie one after another, `words` words each. `score` is an L2 between points.
	 */
	void (*block_distances)(KbBlockScore score, const float *queries, int count, const float *block,
							int words, float *out);
	/* Quantizes x - origin to signed bytes, or for a block to 7 bits with 64 added. */
	void (*to_bytes)(const float *x, const float *origin, int dims, bool for_block, float *out);
	/* Updates each row's nearest from block_distances. `least` need not be set if `first` is 0. */
	void (*keep_nearest)(const float *distances, int rows, int first, int32_t *least, int *nearest);
	/* The position of the first least of count >= 1 values, none of them negative or NaN. */
	int (*argmin)(const float *values, int count);
	/* Z-order: spreads levels[i] over the set bits of `mask`, shifts it right by i, and ORs all. */
	uint64_t (*interleave)(const uint64_t *levels, int count, uint64_t mask);
	/* The inverse for one level: gathers the bits of `key` that are set in `mask`. */
	uint64_t (*extract_bits)(uint64_t key, uint64_t mask);
} KbKernels;

extern const KbKernels kb_kernels_plain, kb_kernels_neon, kb_kernels_avx2, kb_kernels_avx512;

/* The table in use: plain C until kann.kernel is assigned. */
extern const KbKernels *kb_kernels;

/* NULL if this CPU cannot run the table. */
extern const KbKernels *kb_kernels_for(KbIsa isa);
extern const KbKernels *kb_kernels_best(void);

#endif
