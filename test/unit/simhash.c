/* Random hyperplanes: the share of differing bits is the angle over pi, on every CPU. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/quantize/simhash.h"

#define BITS 4096
#define SEEDS 16
#define MOST_DIMS 1100

static void
project(const double *x, int dims, int bits, uint64_t seed, uint8_t *code)
{
	KbSimHash *planes = kb_simhash_create(&test_host, dims, bits, seed);

	kb_simhash(planes, x, code);
	free(planes);
}

/* Axis vectors and constant vectors are the hard cases for a Walsh-Hadamard transform. */
static void
tracks_angle(int dims, bool sparse, double share)
{
	double a[MOST_DIMS] = {0}, b[MOST_DIMS] = {0}, differing = 0;

	for (int i = 0; i < (sparse ? 2 : dims); i++)
	{
		a[i] = i % 2 ? 0 : 1;
		b[i] = i % 2 ? sin(share * M_PI) : cos(share * M_PI);
	}
	for (uint64_t seed = 0; seed < SEEDS; seed++)
	{
		uint8_t codes[2][BITS / 8];

		project(a, dims, BITS, seed, codes[0]);
		project(b, dims, BITS, seed, codes[1]);
		differing += kb_kernels->hamming(codes[0], codes[1], BITS / 8) / (double) (BITS * SEEDS);
	}
	CHECK(fabs(differing - share) <= 4 * sqrt(share * (1 - share) / (BITS * SEEDS)) + 1e-9,
		  "%d dims: %g, not %g", dims, differing, share);
}

static void
stored_bits(void)
{
	static const int lengths[] = {1, 3, 256, 257, MOST_DIMS};
	KbRandom random = kb_random(5, 0);
	uint64_t sum = 0;

	for (int l = 0; l < COUNT_OF(lengths); l++)
	{
		double x[MOST_DIMS], scaled[MOST_DIMS];
		uint8_t code[BITS / 8], prefix[38];

		for (int i = 0; i < lengths[l]; i++)
			x[i] = random_signed(&random);
		project(x, lengths[l], BITS, 9, code);
		sum = fold_bytes(sum, code, sizeof code);

		for (int exponent = -960; exponent <= 1020; exponent += 990)
		{
			for (int i = 0; i < lengths[l]; i++)
				scaled[i] = ldexp(x[i], exponent);
			project(scaled, lengths[l], 299, 9, prefix);
			CHECK(memcmp(prefix, code, 37) == 0 && prefix[37] == (code[37] & 0xe0),
				  "%d dims times 2^%d", lengths[l], exponent);
		}
	}
	CHECK(sum == 0x16a1ba9e278bd7a1U, "stored projections changed: %llx", (unsigned long long) sum);
}

int
main(void)
{
	static const int lengths[] = {2, 16, 256, MOST_DIMS};
	static const double shares[] = {0.01, 0.1, 0.25, 0.5, 0.9, 1};

	with_each_kernel_table(stored_bits);
	for (int l = 0; l < COUNT_OF(lengths); l++)
		for (int s = 0; s < 2 * COUNT_OF(shares); s++)
			tracks_angle(lengths[l], s % 2, shares[s / 2]);
	return 0;
}
