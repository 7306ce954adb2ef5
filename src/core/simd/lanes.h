/*
 * Vector types of LANES 32-bit lanes, for one kernels_<isa>.c. That file then defines the
 * primitives that C has no operator for, and includes kernels_body.h:
 *
 *   tally(partial, x)   adds x's set bits to per-lane counts, TALLY_RUN times at most
 *   tally_total(p)      those counts as plain numbers
 *   greater(a, b)       a bit for each lane where a > b
 *   negative(x)         a bit for each lane below zero
 *   fused(a, b, c)      a * b + c, rounded once or twice
 *   add_products(s, a, b)  adds each lane's four bytes times the four signed bytes of b; but for
 *                       AVX-512, those of a or those of b have only 7 bits
 *   larger(a, b), greatest(a, b)  the maximum of doubles, and of integers
 *   root(x), widen(bytes)
 */
#include <math.h>
#include <string.h>

#define PRIMITIVE static inline __attribute__((always_inline)) TARGET
#define TALLY_RUN 31
#define HALF (LANES / 2)

typedef uint32_t Word __attribute__((may_alias));
typedef uint32_t Words __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef int32_t Ints __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef float Floats __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef double Doubles __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef int64_t Longs __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef float HalfFloats __attribute__((vector_size(HALF * 4), aligned(1), may_alias));
typedef int32_t HalfInts __attribute__((vector_size(HALF * 4), aligned(1), may_alias));
typedef uint8_t HalfBytes __attribute__((vector_size(HALF), aligned(1), may_alias));

/* A short loop over an array of registers, which stay in registers only if it is unrolled. */
#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

#define WORDS(p) (*(const Words *) (p))
#define FLOATS(p) (*(const Floats *) (p))
#define DOUBLES(p) (*(const Doubles *) (p))

/* Lane i of the result is lane i ^ m of x. */
#define XOR4(i, m) (i) ^ (m), ((i) + 1) ^ (m), ((i) + 2) ^ (m), ((i) + 3) ^ (m)
#if LANES == 4
#define XOR_LANES(m) XOR4(0, m)
#elif LANES == 8
#define XOR_LANES(m) XOR4(0, m), XOR4(4, m)
#else
#define XOR_LANES(m) XOR4(0, m), XOR4(4, m), XOR4(8, m), XOR4(12, m)
#endif
#ifdef __clang__
#define PARTNER(x, m) __builtin_shufflevector(x, x, XOR_LANES((m) % LANES))
#else
#define PARTNER(x, m) __builtin_shuffle(x, (Ints){XOR_LANES((m) % LANES)})
#endif

/* Runs STEP(m) for m = 1, 2, 4... below LANES. */
#define EACH_LANE_BIT(STEP)                                                                        \
	do                                                                                             \
	{                                                                                              \
		STEP(1);                                                                                   \
		STEP(2);                                                                                   \
		if (LANES > 4)                                                                             \
			STEP(4);                                                                               \
		if (LANES > 8)                                                                             \
			STEP(8);                                                                               \
	} while (0)

PRIMITIVE Floats
splat(float x)
{
	return x - (Floats){0};
}

PRIMITIVE Floats
magnitude(Floats x)
{
	return (Floats) ((Ints) x & INT32_MAX);
}

PRIMITIVE Doubles
magnitude_doubles(Doubles x)
{
	return (Doubles) ((Longs) x & INT64_MAX);
}

PRIMITIVE Floats
to_floats(Words x)
{
	return __builtin_convertvector((Ints) x, Floats);
}

#define ADD_PARTNER(m) (x += PARTNER(x, m))

PRIMITIVE float
total(Floats x)
{
	EACH_LANE_BIT(ADD_PARTNER);
	return x[0];
}

PRIMITIVE uint32_t
total_words(Words x)
{
	EACH_LANE_BIT(ADD_PARTNER);
	return x[0];
}
