/* The parity sketch: its bit-disagreement rate, its linearity, and its stored bits. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "core/quantize/parity_table.h"

#define BYTES 128
#define SKETCH_BITS 1001
#define SKETCH_BYTES ((SKETCH_BITS + 7) / 8)
#define SEEDS 40

/* The definition, which the table must match. */
static void
plain_sketch(const KbParity *parity, const uint8_t *code, int bytes, uint8_t *sketch)
{
	memset(sketch, 0, (size_t) (parity->bits + 7) / 8);
	for (int bit = 0; bit < 8 * bytes; bit++)
		if (code[bit / 8] & 0x80 >> bit % 8)
			kb_parity_add_row(parity, bit, sketch);
}

static void
flip_bits(KbRandom *random, const uint8_t *from, uint8_t *to, int distance)
{
	memcpy(to, from, BYTES);
	while (kb_kernels->hamming(from, to, BYTES) < (uint32_t) distance)
	{
		uint32_t bit = kb_random_below(random, 8 * BYTES);

		to[bit / 8] ^= (uint8_t) (1 << bit % 8);
	}
}

/* A sketch's bits are independent, so the count that differ is binomial, in mean and in spread. */
static void
disagreement(int range, int distance)
{
	const double rate = (1 - pow(1 - 2.0 / range, distance)) / 2;
	const double variance = SKETCH_BITS * rate * (1 - rate);
	KbRandom random = kb_random((uint64_t) range, (uint64_t) distance);
	double excess = 0, squares = 0;

	for (uint64_t seed = 0; seed < SEEDS; seed++)
	{
		KbParity *parity = kb_parity_create(&test_host, range, SKETCH_BITS, seed);
		uint8_t a[BYTES] = {0}, b[BYTES], ha[SKETCH_BYTES], hb[SKETCH_BYTES];
		double off;

		random_bytes(&random, a + seed, 2);
		flip_bits(&random, a, b, distance);
		plain_sketch(parity, a, BYTES, ha);
		plain_sketch(parity, b, BYTES, hb);
		off = kb_kernels->hamming(ha, hb, SKETCH_BYTES) - SKETCH_BITS * rate;
		excess += off;
		squares += off * off;
		free(parity);
	}
	CHECK(fabs(kb_parity_rate(range, distance) - rate) < 1e-12, "range %d", range);
	CHECK(fabs(excess) <= 4 * sqrt(SEEDS * variance), "range %d, distance %d: rate %g, not %g",
		  range, distance, rate + excess / SEEDS / SKETCH_BITS, rate);
	CHECK(squares <= 2.2 * SEEDS * variance && squares >= 0.3 * SEEDS * variance,
		  "range %d, distance %d: variance %g, not %g", range, distance, squares / SEEDS, variance);
}

/* Returns a checksum of the sketches. */
static uint64_t
linearity(int range, int bits)
{
	KbParity *parity = kb_parity_create(&test_host, range, bits, 7);
	KbRandom random = kb_random(4, 0);
	const int bytes = (bits + 7) / 8;
	uint8_t codes[3][BYTES], sketches[3][SKETCH_BYTES];

	random_bytes(&random, codes, sizeof codes);
	for (int i = 0; i < BYTES; i++)
		codes[2][i] = codes[0][i] ^ codes[1][i];
	for (int c = 0; c < 3; c++)
		plain_sketch(parity, codes[c], BYTES, sketches[c]);
	for (int i = 0; i < bytes; i++)
		CHECK((sketches[0][i] ^ sketches[1][i]) == sketches[2][i], "range %d, byte %d", range, i);
	CHECK((sketches[0][bytes - 1] & ((1 << (-bits & 7)) - 1)) == 0, "spare bits of %d", bits);
	free(parity);
	return fold_bytes(0, sketches[0], (size_t) bytes);
}

/* The second code meets rows that the first drew, and rows that it did not. */
static void
table_agrees(int bytes, int range, int bits)
{
	KbParity *parity = kb_parity_create(&test_host, range, bits, 3);
	KbParityTable *table = kb_parity_table_create(&test_host, parity, bytes);
	KbRandom random = kb_random(6, 0);
	const size_t size = (size_t) (bits + 7) / 8;
	uint8_t *code = test_alloc((size_t) bytes), *got = test_alloc(size), *want = test_alloc(size);

	for (int round = 0; round < 3; round++)
	{
		random_bytes(&random, code, (size_t) bytes);
		kb_parity_table_sketch(table, code, got);
		plain_sketch(parity, code, bytes, want);
		CHECK(memcmp(got, want, size) == 0, "%d bytes to %d bits", bytes, bits);
	}
	free(want);
	free(got);
	free(code);
	free(table);
	free(parity);
}

int
main(void)
{
	static const int ranges[] = {1, 2, 7, 64, 256, 1000};
	static const int distances[] = {0, 1, 2, 5, 32, 100};
	static const int sizes[] = {1, 9, 256, SKETCH_BITS};
	uint64_t sum = 0;

	for (int r = 0; r < COUNT_OF(ranges); r++)
	{
		for (int d = 0; d < COUNT_OF(distances); d++)
			disagreement(ranges[r], distances[d]);
		for (int s = 0; s < COUNT_OF(sizes); s++)
			sum = kb_mix(sum + linearity(ranges[r], sizes[s]));
	}
	for (int s = 0; s < COUNT_OF(sizes); s++)
		table_agrees(1 + 11 * s, 5, sizes[s]);
	table_agrees(200, 10000, 65536); /* too large to keep whole */
	CHECK(sum == 0x86904ddb24ad1e89U, "stored sketches changed: %llx", (unsigned long long) sum);
	return 0;
}
