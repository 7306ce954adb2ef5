/* The parity sketch for many codes of one length: each row of the matrix is drawn only once. */
#ifndef KB_CORE_QUANTIZE_PARITY_TABLE_H
#define KB_CORE_QUANTIZE_PARITY_TABLE_H

#include "core/quantize/parity.h"

typedef struct KbParityTable KbParityTable;

/* For codes of `bytes` bytes. Takes at most 9 MB, and keeps the pointer to `parity`. */
extern KbParityTable *kb_parity_table_create(const KbAllocator *allocator, const KbParity *parity,
											 int bytes);

/* Writes (bits + 7) / 8 bytes. Both bit strings start at their first byte's high bit. */
extern void kb_parity_table_sketch(KbParityTable *table, const uint8_t *code, uint8_t *sketch);

#endif
