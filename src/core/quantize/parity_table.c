/* The matrix of a parity sketch, held as dense rows or, if it is sparse, as a list of its ones. */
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
	uint32_t *ones; /* or NULL; row << 16 | column, with bits numbered from a byte's high bit */
	int one_count;
};

/* Lists the matrix's ones, if `ones` is given, and returns their count. */
static int
list_ones(const KbParity *parity, int rows, uint32_t *ones)
{
	int count = 0;

	for (int row = 0; row < rows; row++)
	{
		KbRandom random = kb_parity_row(parity, row);

		for (int column = -1; (column = kb_parity_next_one(parity, &random, column)) < parity->bits;
			 count++)
			if (ones != NULL)
				ones[count] = (uint32_t) row << 16 | (uint32_t) column;
	}
	return count;
}

KbParityTable *
kb_parity_table_create(const KbAllocator *allocator, const KbParity *parity, int bytes)
{
	const int chunks = (parity->bits + 127) / 128;
	const int most = MAX_TABLE_BYTES / (chunks * (int) sizeof(Chunk));
	/* With at most one 1 in an average row, the list is shorter than the code. */
	const bool sparse = parity->range >= parity->bits;
	const int kept = sparse ? 0 : 8 * bytes < most ? 8 * bytes : most;
	const int count = sparse ? list_ones(parity, 8 * bytes, NULL) : 0;
	KbParityTable *table =
		allocator->alloc(sizeof(KbParityTable) + (size_t) (kept + 1) * chunks * sizeof(Chunk) +
						 (size_t) kept + sizeof(uint32_t) * count);

	*table = (KbParityTable){allocator, parity, bytes, chunks, kept, (Chunk *) (table + 1)};
	table->sum = table->rows + kept * chunks;
	table->drawn = (bool *) (table->sum + chunks);
	if (sparse)
	{
		table->ones = (uint32_t *) (table->sum + chunks);
		table->one_count = list_ones(parity, 8 * bytes, table->ones);
	}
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
	for (int i = 0; i < t.one_count; i++)
	{
		const uint32_t row = t.ones[i] >> 16, column = t.ones[i] & 0xffff;

		((uint8_t *) t.sum)[column / 8] ^=
			(uint8_t) ((code[row / 8] << row % 8 & 0x80) >> column % 8);
	}
	for (int i = 0; i < t.bytes && t.ones == NULL; i += 8)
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
