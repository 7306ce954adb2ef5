#include "core/parity_table.h"

#include <string.h>

#define MAX_TABLE_BYTES (8 << 20)

typedef uint64_t Chunk __attribute__((vector_size(16), aligned(8), may_alias));

struct KbParityTable
{
	const KbHost *host;
	const KbParity *parity;
	int bytes;
	int chunks;     /* in a row */
	int kept_bytes; /* rows are kept for this much of a code; the rest are drawn at each use */
	Chunk *rows;    /* [byte * 8 + bit], the lowest bit first */
	Chunk *sum;
	uint8_t *drawn; /* a bit for each kept row, placed as in a code */
};

KbParityTable *
kb_parity_table_create(const KbHost *host, const KbParity *parity, int bytes)
{
	const int chunks = (parity->bits + 127) / 128;
	const int most = MAX_TABLE_BYTES / 8 / (chunks * (int) sizeof(Chunk));
	const int kept = bytes < most ? bytes : most;
	KbParityTable *table = host->alloc(
		sizeof(KbParityTable) + (size_t) (kept * 8 + 1) * chunks * sizeof(Chunk) + (size_t) kept);

	*table = (KbParityTable){host, parity, bytes, chunks, kept, (Chunk *) (table + 1)};
	table->sum = table->rows + kept * 8 * chunks;
	table->drawn = (uint8_t *) (table->sum + chunks);
	return table;
}

/* Adds the row for the lowest of these bits of byte i. */
static void
draw(const KbParityTable *table, int i, unsigned bits, Chunk *sketch)
{
	table->host->poll();
	kb_parity_add_row(table->parity, i * 8 + 7 - __builtin_ctz(bits), (uint8_t *) sketch);
}

static inline void
add(Chunk *sum, const Chunk *row, int chunks)
{
	for (int c = 0; c < chunks; c++)
		sum[c] ^= row[c];
}

void
kb_parity_table_sketch(KbParityTable *table, const uint8_t *code, uint8_t *sketch)
{
	const KbParityTable t = *table;

	memset(t.sum, 0, (size_t) t.chunks * sizeof(Chunk));
	for (int i = 0; i < t.kept_bytes; i++)
	{
		for (unsigned missing = code[i] & ~t.drawn[i]; missing != 0; missing &= missing - 1)
			draw(table, i, missing, t.rows + (i * 8 + __builtin_ctz(missing)) * t.chunks);
		t.drawn[i] |= code[i];
	}

	/* A word at a time: a loop over each byte's set bits would mispredict its end eight times. */
	for (int i = 0; i < t.kept_bytes; i += 8)
	{
		uint64_t word = 0;

		for (int j = 0; j < 8 && i + j < t.kept_bytes; j++)
			word |= (uint64_t) code[i + j] << 8 * j;
		for (; word != 0; word &= word - 1)
			add(t.sum, t.rows + (i * 8 + __builtin_ctzll(word)) * t.chunks, t.chunks);
	}

	for (int i = t.kept_bytes; i < t.bytes; i++)
		for (unsigned bits = code[i]; bits != 0; bits &= bits - 1)
			draw(table, i, bits, t.sum);
	memcpy(sketch, t.sum, (size_t) (t.parity->bits + 7) / 8);
}
