#include "core/quantize/parity_table.h"

#include <stdbool.h>
#include <string.h>

#define MAX_TABLE_BYTES (8 << 20)

typedef uint64_t Chunk __attribute__((vector_size(16), aligned(8), may_alias));

struct KbParityTable
{
	const KbAllocator *allocator;
	const KbParity *parity;
	int bytes;
	int chunks; /* in a row */
	int kept;   /* this many rows; the rest are drawn at each use */
	Chunk *rows;
	Chunk *sum;
	bool *drawn;
};

KbParityTable *
kb_parity_table_create(const KbAllocator *allocator, const KbParity *parity, int bytes)
{
	const int chunks = (parity->bits + 127) / 128;
	const int most = MAX_TABLE_BYTES / (chunks * (int) sizeof(Chunk));
	const int kept = 8 * bytes < most ? 8 * bytes : most;
	KbParityTable *table = allocator->alloc(
		sizeof(KbParityTable) + (size_t) (kept + 1) * chunks * sizeof(Chunk) + (size_t) kept);

	*table = (KbParityTable){allocator, parity, bytes, chunks, kept, (Chunk *) (table + 1)};
	table->sum = table->rows + kept * chunks;
	table->drawn = (bool *) (table->sum + chunks);
	return table;
}

/* Rows are numbered here as kb_code_word orders their bits. */
static void
draw(const KbParityTable *table, int row, Chunk *sketch)
{
	table->allocator->check_interrupts();
	kb_parity_add_row(table->parity, row ^ 7, (uint8_t *) sketch);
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
	for (int i = 0; i < t.bytes; i += 8)
		for (uint64_t word = kb_code_word(code, i, t.bytes); word != 0; word &= word - 1)
		{
			const int row = i * 8 + __builtin_ctzll(word);

			if (row >= t.kept)
				draw(table, row, t.sum);
			else
			{
				if (!t.drawn[row])
					draw(table, row, t.rows + row * t.chunks);
				t.drawn[row] = true;
				add(t.sum, t.rows + row * t.chunks, t.chunks);
			}
		}
	memcpy(sketch, t.sum, (size_t) (t.parity->bits + 7) / 8);
}
